"""Takes a seed through a trial, and a failure through the shrinker to a folder."""

import faulthandler
import logging
import os
import random
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armnnc.runner import Runner, RunnerOptions
from armnnc.runner.building import debian_runner
from armnnc.runner.devices import QUICK_KERNEL_BUILDS
from tools.campaign.drawing import Style
from tools.campaign.generator import draw_graph, matching
from tools.campaign.graph import Graph
from tools.campaign.jobs import draw_job
from tools.campaign.shrinking import shrink
from tools.campaign.trial import Choices, Outcome, Target, Trial, outcome_of

TARGETS = {
    "CpuRef": Target("CpuRef"),
    "20.08": Target("CpuRef", "20.08"),
    "CpuAcc": Target("CpuAcc"),
    "GpuAcc": Target("GpuAcc"),
}
_HANG_SECONDS = 1200


@dataclass(frozen=True)
class Plan:
    """`fp16`, `verify` and `int8` are shares of the graphs."""

    output: Path
    only: Sequence[str] = ()
    without: Sequence[str] = ()
    fp16: float = 0.2
    verify: float = 0.02
    shrinks: bool = True
    refusal: str | None = None
    int8: float = 0.05
    large: bool = False
    whole_jobs: bool = False


class Result(NamedTuple):
    seed: int
    outcome: Outcome
    flags: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()


def _save(graph: Graph, outcome: Outcome, target: Target, choices: Choices, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (model := folder / f"model.{graph.format.suffix}").write_bytes(graph.pack())
    np.savez(folder / "inputs.npz", *(tensor.data for tensor in graph.inputs))
    np.savez(folder / "expected.npz", *(tensor.data for tensor in graph.outputs))
    flags = ["--target", target.release, *graph.flags, "--data", folder / "inputs.npz"]
    flags += [f"--range={name}={low},{high}" for name, (low, high) in graph.integer_ranges.items()]
    flags += ["--backend" if choices.names_backend else "--runner-backends", target.backend]
    command = shlex.join(map(str, ["armnnc", "convert", model, *flags, "--runner", debian_runner(*target)]))
    (folder / "failure.txt").write_text(f"{outcome.kind}: {outcome.detail}\n\n{graph}\n\n{command}\n")


def _style(name: str, dice: random.Random, plan: Plan) -> Style:
    # Debian's CpuAcc is built without float16, and 20.08 refuses nearly all of it.
    fp16_share = plan.fp16 * {"CpuAcc": 0, "20.08": 0.1}.get(name, 1)
    few_sizes = dice.random() < 0.75 and name == "GpuAcc" and not plan.large
    reals_only = dice.random() < 0.85 and name == "20.08"
    share = dice.random()
    int8 = share > 1 - plan.int8
    large_integers = dice.random() < 0.2
    return Style(share < fp16_share and not int8, few_sizes, reals_only, int8, plan.large, large_integers)


def _run_job(name: str, seed: int, plan: Plan) -> Result:
    job = draw_job(seed)
    with tempfile.TemporaryDirectory() as folder:
        outcome = outcome_of(lambda: job.outcome(TARGETS[name], Path(folder) / "model.armnn"), plan.refusal)
    if outcome.failed:
        (kept := plan.output / f"{name}-{seed}").mkdir(parents=True, exist_ok=True)
        (kept / "model.onnx").write_bytes(job.source)
        (kept / "failure.txt").write_text(f"{outcome.kind}: {outcome.detail}\n\n{job.traits}\n\n{job.options}\n")
    return Result(seed, outcome, operators=job.traits)


def run_seeds(name: str, seeds: Sequence[int], plan: Plan) -> list[Result]:
    """One Arm NN process serves them all, since starting one costs more than most graphs do."""
    logging.getLogger("armnnc.passes").setLevel(logging.DEBUG)  # validates the graph after each pass
    os.environ.update(QUICK_KERNEL_BUILDS)
    if plan.whole_jobs:
        return [_run_job(name, seed, plan) for seed in seeds]
    target, forms, results = TARGETS[name], matching(plan.only, plan.without), []
    options = RunnerOptions(backends=(target.backend,), timeout=300)
    with Runner(debian_runner(*target), options) as runner, tempfile.TemporaryDirectory() as folder:
        trial = Trial(target, runner, Path(folder))
        for seed in seeds:
            faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
            dice = random.Random(f"choices {seed}")
            graph = draw_graph(seed, _style(name, dice, plan), forms)
            choices = Choices(dice.random() < 0.5, dice.random() < plan.verify, plan.refusal)
            outcome = trial(graph, choices) if graph.outputs else Outcome("unjudged", "no form fits")
            if outcome.failed:
                graph, outcome = _studied(graph, outcome, trial, choices) if plan.shrinks else (graph, outcome)
                _save(graph, outcome, target, choices, plan.output / f"{name}-{seed}")
            results.append(Result(seed, outcome, graph.flags, tuple(sorted({node.operator for node in graph.nodes}))))
    faulthandler.cancel_dump_traceback_later()
    return results


def _studied(graph: Graph, outcome: Outcome, trial: Trial, choices: Choices) -> tuple[Graph, Outcome]:
    choices = choices._replace(verifies=choices.verifies and "verif" in outcome.kind + outcome.detail)
    outcomes = [outcome]

    def still_fails(candidate: Graph) -> bool:
        if (found := trial(candidate, choices)).kind == outcome.kind:
            outcomes.append(found)
        return found.kind == outcome.kind

    smallest = shrink(graph, still_fails)
    if smallest is graph:
        # An earlier file may have damaged the process.
        trial.restart()
        if not still_fails(graph):
            return graph, Outcome(f"{outcome.kind}, but not in a new process", outcome.detail)
    return smallest, outcomes[-1]
