"""Converts one graph, runs the file on a real Arm NN, and says what came of it."""

import random
import re
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import armnnc
from armnnc.runner import RejectedError, Runner, RunnerError
from armnnc.runner.building import debian_runner
from armnnc.verification.judges.figures import NO_SIGNAL_DB
from tools.campaign.graph import Evaluator, Graph, Tensor, UnfitError
from tools.campaign.int8_forms import forms_chosen_by

# What the graph's runs spread by is multiplied by this. The Compute Library may be two steps off in one layer.
_MARGINS = {"CpuRef": 1.5, "CpuAcc": 2.05, "GpuAcc": 2.05}
_NO_FAILURES = ("right", "refused", "unjudged", "not verified")


class Target(NamedTuple):
    backend: str
    release: str = "23.08"


class Choices(NamedTuple):
    """Whether the conversion is told the back end, whether armnnc verifies too, and text that no refusal may hold."""

    names_backend: bool = False
    verifies: bool = False
    forbidden_refusal: str | None = None


class Outcome(NamedTuple):
    kind: str
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.kind not in _NO_FAILURES


def mismatch(got: np.ndarray, want: Tensor, margin: float) -> str | None:
    is_long_vector = want.rank == 1 and want.data.size > 2**14 and list(got.shape) == [1, *want.shape]
    if list(got.shape) != (want.shape or [1]) and not is_long_vector:
        return f"has shape {list(got.shape)}, not {want.shape}"
    if got.dtype != want.dtype and (got.dtype, want.dtype) != ("int32", "int64"):
        return f"is {got.dtype}, not {want.dtype}"
    values, truth = got.astype(np.float64).ravel(), want.data.astype(np.float64).ravel()
    allowed = margin * want.spread + 1e-6 * want.peak * (want.dtype == "float32")
    if (close := np.isclose(values, truth, rtol=0, atol=allowed, equal_nan=True)).all():
        return None
    wrong = np.flatnonzero(~close)
    with np.errstate(invalid="ignore"):
        worst = wrong[np.argmax(np.abs(values - truth)[wrong])]
    return (
        f"is off in {len(wrong)} of {truth.size} values: element {worst} is {values[worst]:.6g}, "
        f"not {truth[worst]:.6g} ± {allowed:.3g}"
    )


def _first_mismatch(results: Sequence[np.ndarray], graph: Graph, margin: float) -> str | None:
    if len(results) != len(graph.outputs):
        return f"there are {len(results)} outputs, not {len(graph.outputs)}"
    found = (mismatch(got, want, margin) for got, want in zip(results, graph.outputs))
    return next((f"output {position} {fault}" for position, fault in enumerate(found) if fault), None)


def _is_judgeable(graph: Graph) -> bool:
    """Asked before a result is called wrong: with many more runs, and of the whole model on other kernels."""
    try:
        Evaluator(graph, pairs=16).evaluate_all()
    except UnfitError:
        return False
    try:
        results = graph.format.started(graph.pack(), reference=True)([tensor.data for tensor in graph.inputs])
    except RuntimeError:  # LiteRT has no reference kernel for some operators
        return True
    return not _first_mismatch(list(map(np.atleast_1d, results)), graph, 1.0)


def _without_particulars(reason: str) -> str:
    return re.sub(r"'[^']*'|\[[^\]]*\]|(?<![\w.])-?\d+(?![\w.])", "_", reason)[:200]


def outcome_of(attempt: Callable[[], Outcome], forbidden_refusal: str | None) -> Outcome:
    try:
        return attempt()
    except armnnc.UnsupportedModelError as refusal:
        reason = refusal.blockers[0].reason
        if forbidden_refusal and forbidden_refusal in reason:
            return Outcome("wrongly refused", reason)
        return Outcome("refused", _without_particulars(reason))
    except RejectedError as error:
        return Outcome("declined" if error.declined else "not loaded", str(error))
    except RunnerError as error:
        return Outcome("crash", str(error))
    except Exception:
        return Outcome("internal error", traceback.format_exc(limit=-4))


class Trial:
    def __init__(self, target: Target, runner: Runner, folder: Path) -> None:
        self._target, self._runner, self._folder = target, runner, folder

    def __call__(self, graph: Graph, choices: Choices) -> Outcome:
        source, file = self._folder / f"model.{graph.format.suffix}", self._folder / "model.armnn"
        source.write_bytes(graph.pack())
        return outcome_of(lambda: self._outcome(graph, choices, source, file), choices.forbidden_refusal)

    def restart(self) -> None:
        self._runner.close()

    def _outcome(self, graph: Graph, choices: Choices, source: Path, file: Path) -> Outcome:
        backend, release = self._target
        named = backend if choices.names_backend else None
        inputs = [np.atleast_1d(tensor.data) for tensor in graph.inputs]
        if graph.int8 and inputs and all(np.isfinite(array).all() for array in inputs):
            return self._quantized(source, file, self._as_data(graph, inputs), named)
        # --fp16 measures ranges on the data.
        data = self._as_data(graph, inputs if graph.fp16 or choices.verifies else [])
        report = armnnc.convert(
            source, file, verify=False, fp16=graph.fp16, target=release, backend=named, verification=data
        )
        self._require_accepted(report)
        network = armnnc.load(file)
        inputs = [array.reshape(binding.info.shape) for array, binding in zip(inputs, network.inputs, strict=True)]
        self._runner.load(file.read_bytes(), network)
        runs = {"wrong": self._runner.run(inputs)}
        if backend == "CpuRef":
            runs["wrong in the reference pass"] = list(armnnc.run(network, dict(enumerate(inputs))).values())
        for kind, results in runs.items():
            if _first_mismatch(results, graph, _MARGINS[backend]):
                if not _is_judgeable(graph):
                    return Outcome("unjudged", "ill-conditioned, or the source's kernels disagree")
                if fault := _first_mismatch(results, graph, _MARGINS[backend]):
                    return Outcome(kind, fault)
        if choices.verifies:  # on the inputs for which the file is now known to be right
            return self._verified(source, file, data, "sound, but fails verification")
        return Outcome("right")

    def _require_accepted(self, report: armnnc.Report) -> None:
        backend = self._target.backend
        if declined := report.declined.get(backend):
            raise armnnc.UnsupportedModelError(
                f"{backend} declines its {declined[0].layer} layer: {declined[0].reason}"
            )

    def _quantized(self, source: Path, file: Path, data: armnnc.VerifyOptions, named: str | None) -> Outcome:
        backend, release = self._target
        dice = random.Random(source.read_bytes())
        with forms_chosen_by(dice) if dice.random() < 0.7 else nullcontext():
            report = armnnc.convert(
                source, file, verify=False, int8=True, target=release, backend=named, verification=data
            )
        self._require_accepted(report)
        on_device = replace(data, runner=debian_runner(backend, release), runner_backends=(backend,))
        # Forms that dice have chosen need not be accurate, but each layer must be right for its scales.
        return self._verified(source, file, on_device, "fails verification on the back end", min_snr=NO_SIGNAL_DB)

    def _as_data(self, graph: Graph, inputs: Sequence[np.ndarray]) -> armnnc.VerifyOptions:
        np.savez(archive := self._folder / "inputs.npz", *inputs)
        return armnnc.VerifyOptions(data=[archive] if inputs else [], ranges=graph.integer_ranges)

    def _verified(
        self, source: Path, file: Path, data: armnnc.VerifyOptions, failure: str, min_snr: float | None = None
    ) -> Outcome:
        try:
            armnnc.verify(source, file, verification=data, min_snr=min_snr)
        except armnnc.VerificationError as error:
            # Under --min-snr, a source that its own runtime cannot load fails too.
            if error.report.verdict == "failed" and "cannot load the source" not in error.report.reason:
                return Outcome(failure, error.report.reason)
            return Outcome("not verified", _without_particulars(error.report.reason))
        return Outcome("right", "verified")
