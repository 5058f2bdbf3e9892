"""Judges a file from outside, without armnnc's own verification: the real Arm NN's outputs against given ones."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

import armnnc
from armnnc.runner import RejectedError, Runner, RunnerError, RunnerOptions
from armnnc.runner.building import debian_runner
from armnnc.streams.stream import Stream

Tensors = Mapping[str, np.ndarray]


class Outcome(NamedTuple):
    """`kind` is right, refused or declined; or WRONG or CRASH, of which there must be none."""

    kind: str
    detail: str = ""


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="for example '*resize*'")
    parser.add_argument("--backend", default="CpuRef", choices=["CpuRef", "CpuAcc", "GpuAcc"], help="with no fallback")
    parser.add_argument("--target", default="23.08", choices=["23.08", "20.08"])
    parser.add_argument("--at-least", type=int, default=0, help="fail with fewer right")
    return parser


def started(options: argparse.Namespace) -> Runner:
    program = debian_runner(options.backend, options.target, say=print)
    return Runner(program, RunnerOptions(backends=(options.backend,), timeout=3600))


def is_stepped(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and array.itemsize <= 2


def noise_share(got: np.ndarray, want: np.ndarray, zero: int) -> float:
    """The error's norm as a share of the signal's; for indices and Booleans, the share that differ."""
    if want.dtype.kind != "f" and not is_stepped(want):
        return float(np.mean(got.ravel() != want.ravel()))
    got, want = got.astype(float).ravel(), want.astype(float).ravel()
    return float(np.linalg.norm(got - want) / (np.linalg.norm(want - zero) + 1e-30))


def difference(got: np.ndarray, want: np.ndarray, noise: float, zero: int) -> str | None:
    """With `noise` 0, floats must be within 1e-3 of the largest value and integers equal. Otherwise the model rounds
    inside: the error's norm may be that share of the signal's, or the gap two steps."""
    is_long_vector = want.ndim == 1 and want.size > 2**14 and got.shape == (1, want.size)
    if (got.shape or (1,)) != (want.shape or (1,)) and not is_long_vector:
        return f"has shape {got.shape}, in the source {want.shape}"
    if got.dtype != want.dtype and (got.dtype, want.dtype) != (np.int32, np.int64):
        return f"is {got.dtype}, in the source {want.dtype}"
    got, want = got.ravel(), want.ravel()
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return "differs in infinities or NaNs"
    got, want = got[finite], want[finite]
    gap = np.abs(got.astype(float) - want.astype(float)).max(initial=0)
    if gap == 0:
        return None
    if want.dtype.kind == "f" and not noise:
        right = gap <= max(1e-3 * np.abs(want).max(), 1e-6)
    elif noise and (want.dtype.kind == "f" or is_stepped(want)):
        right = noise_share(got, want, zero) <= noise or gap <= (2 if is_stepped(want) else 1e-5)
    else:
        right = np.mean(got != want) <= noise / 5
    return None if right else f"is off by up to {gap:.3g}"


def judged(runner: Runner, file: Path, inputs: Tensors, wanted: Tensors, noise: Mapping[str, float]) -> Outcome:
    """Binds by the source's names. `noise` is by output. Exposed state is fed as it starts, and not judged."""
    network = armnnc.load(file)
    state = [each for each in Stream(network).carried if each.input.name not in inputs]
    fed = {**inputs, **{each.input.name: each.initial for each in state}}
    names = [{binding.name for binding in bindings} for bindings in (network.inputs, network.outputs)]
    if names != [set(fed), {*wanted, *(each.output.name for each in state)}]:
        return Outcome("WRONG", "the bindings do not have the source's names")
    try:
        runner.load(file.read_bytes())
        results = runner.run([fed[binding.name] for binding in network.inputs])
    except (RejectedError, RunnerError) as error:
        declined = getattr(error, "declined", False) and runner.options.backends != ("CpuRef",)
        return Outcome("declined" if declined else "WRONG", str(error))
    for binding, got in zip(network.outputs, results):
        zero = binding.info.quantization.offset if binding.info.quantization else 0
        if binding.name in wanted and (found := difference(got, wanted[binding.name], noise[binding.name], zero)):
            return Outcome("WRONG", f"output {binding.name!r} {found}")
    return Outcome("right")


def summarize(outcomes: Iterable[tuple[str, Outcome]], at_least: int) -> int:
    """Prints what is not right, and the tally. Returns the exit code."""
    tally: Counter[str] = Counter()
    for name, (kind, detail) in outcomes:
        tally[kind] += 1
        if kind != "right":
            print(f"{kind:9}{name:56} {' '.join(detail.split())[:160]}", flush=True)
    others = (f"{count} {kind}" for kind, count in sorted(tally.items()) if kind != "right")
    print(f"{tally['right']} of {tally.total()} right", *others, sep=", ")
    return int(not tally or tally["right"] < at_least or tally["WRONG"] + tally["CRASH"] > 0)
