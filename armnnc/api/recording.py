"""Fills in a report as the work goes on, and hands it over with any error that stops the work."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from armnnc.errors import ArmnncError, Blocker, InternalError, NetworkError, UnsupportedModelError, VerificationError
from armnnc.files import PathLike
from armnnc.network import Layer, Network
from armnnc.network.contract_text import other_terms
from armnnc.options.conversion import Options
from armnnc.reports.report import FileRecord, Obstacle, Remark, Report, describe_bindings
from armnnc.target import Target
from armnnc.target.bindings import uncopyable_bindings
from armnnc.target.cautions import conditions

_LISTED_ELEMENTS = 64


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= _LISTED_ELEMENTS else f"{value.dtype} {list(value.shape)}"
    return [_plain(item) for item in value] if hasattr(value, "__len__") else value


def _program_of(runner: Any) -> Any:
    from armnnc.runner.command import program_of

    return program_of(runner)


def _recorded_options(options: Options) -> dict[str, Any]:
    """The report's `options`. They are part of its format, so a new flag does not get there by itself."""
    verifying = options.verification
    recorded = {
        "shapes": options.shapes,
        "dims": options.dims,
        "cut_inputs": options.cut_inputs,
        "cut_outputs": options.cut_outputs,
        "expose_state": options.exposes_state,
        "target": options.target,
        "backend": options.backend,
        "set_inputs": options.set_inputs,
        "max_rows": options.max_rows,
        "max_candidates": options.max_candidates,
        "kv_cache": options.kv_cache,
        "last_logits": options.last_logits,
        "state": options.state,
        "roles": options.roles,
        "signature_names": options.signature_names,
        "signature": options.signature,
        "fp16": options.fp16,
        "int8": options.int8,
        "int8_bindings": options.int8_bindings,
        "min_snr": options.min_snr,
        "keep_float": options.keep_float,
        "pixels": options.pixels,
        "verify": options.verify,
        "strict": options.is_strict,
        "keep": options.keep,
        "provenance": options.provenance,
        "verification": {
            "data": verifying.data,
            "mean": verifying.mean,
            "std": verifying.std,
            "resize": verifying.resize,
            "hop": verifying.hop,
            "skip_columns": verifying.skip_columns,
            "labels": verifying.labels,
            "samples": verifying.samples,
            "seed": verifying.seed,
            "ranges": verifying.ranges,
            "atol": verifying.atol,
            "rtol": verifying.rtol,
            "steps": verifying.steps,
            "runner": verifying.runner and _program_of(verifying.runner),
            "runner_backends": verifying.runner_backends,
            "runner_fp16": verifying.runner_fp16,
            "runner_fast_math": verifying.runner_fast_math,
            "runner_timeout": verifying.runner_timeout,
        },
    }
    return {name: _plain(value) for name, value in recorded.items()}


def new_report(command: str, source: PathLike, options: Options) -> Report:
    return Report(command, FileRecord(os.fspath(source), "", 0, None), options=_recorded_options(options))


@contextmanager
def recording(command: str, source: PathLike, options: Options) -> Iterator[Report]:
    report = new_report(command, source, options)
    try:
        try:
            yield report
        except NetworkError as error:
            raise UnsupportedModelError(str(error)) from error
        except MemoryError as error:
            raise UnsupportedModelError("the model needs more memory than this machine allows") from error
        except ArmnncError:
            raise
        except Exception as error:
            raise InternalError(error) from error
    except ArmnncError as error:
        error.report, report.exit_code = report, error.exit_code
        if isinstance(error, UnsupportedModelError):
            more = len(error.blockers) - 1
            report.verdict, report.reason = "refused", f"{error.blockers[0]}{f' (and {more} more)' if more else ''}"
            report.blockers, report.advice = [Obstacle(*blocker) for blocker in error.blockers], error.advice
        elif not isinstance(error, VerificationError):
            report.verdict, report.reason = "error", str(error)
        raise


def _location(layer: Layer) -> str:
    return layer.origin.location or f"layer {layer.name!r}"


def record_bindings(report: Report, network: Network) -> None:
    report.inputs, report.outputs = describe_bindings(network, "inputs"), describe_bindings(network, "outputs")
    report.terms = other_terms(network)


def warn_of_faults(report: Report, network: Network, target: Target, *, is_stored: bool) -> None:
    """A network that `is_stored` may come from another tool or release."""
    way_out = "; convert the source again with this release of armnnc" if is_stored else ""
    texts = (
        f"the {layer.kind} of {_location(layer)} may be computed wrongly: {fault.sentence}{way_out}"
        for graph in (network, *network.variants)
        for layer, fault in target.miscomputed(graph)
    )
    report.notes += [Remark("warning", text) for text in dict.fromkeys(texts)]
    report.notes += [Remark("warning", text) for text in uncopyable_bindings(network, target.backends)]


def record_network(report: Report, network: Network, asked: Sequence[str]) -> None:
    """The bindings, and what the back ends in `asked` make of the layers."""
    record_bindings(report, network)
    target = Target(report.options["target"], tuple(asked))
    warn_of_faults(report, network, target, is_stored=report.source.format == "armnn")
    report.notes += [Remark("note", text) for text in target.cautions(network, brief=report.command != "check")]
    report.conditions = conditions(network, asked)
    for backend in asked:
        declined = (found for each in (network, *network.variants) for found in target.on(backend).declined(each))
        keys = dict.fromkeys((_location(layer), rule.sentence, layer.kind, rule.way_out) for layer, rule in declined)
        report.declined[backend] = [Obstacle(*key) for key in keys]


def refuse_declined(report: Report, backend: str) -> None:
    if declined := report.declined[backend]:
        blockers = (
            Blocker(each.location, f"{backend} declines its {each.layer} layer: {each.reason}") for each in declined
        )
        ways_out = dict.fromkeys(f"Way out: {each.way_out}." for each in declined if each.way_out)
        raise UnsupportedModelError(list(dict.fromkeys(blockers)), " ".join(ways_out))
