"""Fills in a report as the work goes on, and hands it over with any error that stops the work."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np

from armnnc.errors import ArmnncError, Blocker, InternalError, NetworkError, UnsupportedModelError, VerificationError
from armnnc.files import PathLike
from armnnc.network import Layer, Network
from armnnc.reports.report import FileRecord, Obstacle, Remark, Report, describe_bindings
from armnnc.target import Target

_LISTED_ELEMENTS = 64


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= _LISTED_ELEMENTS else f"{value.dtype} {list(value.shape)}"
    return [_plain(item) for item in value] if hasattr(value, "__len__") else value


def new_report(command: str, source: PathLike, options: Any) -> Report:
    return Report(command, FileRecord(os.fspath(source), "", 0, None), options=_plain(asdict(options)))


@contextmanager
def recording(command: str, source: PathLike, options: Any) -> Iterator[Report]:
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


def warn_of_faults(report: Report, network: Network, target: Target, *, is_stored: bool) -> None:
    """A network that `is_stored` may come from another tool or release."""
    way_out = "; convert the source again with this release of armnnc" if is_stored else ""
    for layer, fault in target.miscomputed(network):
        text = f"the {layer.kind} of {_location(layer)} may be computed wrongly: {fault.sentence}{way_out}"
        report.notes.append(Remark("warning", text))


def record_network(report: Report, network: Network, asked: Sequence[str]) -> None:
    """The bindings, and what the back ends in `asked` make of the layers."""
    record_bindings(report, network)
    target = Target(report.options["target"], tuple(asked))
    warn_of_faults(report, network, target, is_stored=report.source.format == "armnn")
    report.notes += [Remark("note", text) for text in target.cautions(network, brief=report.command != "check")]
    for backend in asked:
        report.declined[backend] = [
            Obstacle(_location(layer), rule.sentence, layer.kind, rule.way_out)
            for layer, rule in target.on(backend).declined(network)
        ]


def refuse_declined(report: Report, backend: str) -> None:
    if declined := report.declined[backend]:
        blockers = (
            Blocker(each.location, f"{backend} declines its {each.layer} layer: {each.reason}") for each in declined
        )
        ways_out = dict.fromkeys(f"Way out: {each.way_out}." for each in declined if each.way_out)
        raise UnsupportedModelError(list(dict.fromkeys(blockers)), " ".join(ways_out))
