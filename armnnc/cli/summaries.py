"""Reports and inspections, as people read them in a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from armnnc.cli.terminal import Terminal
from armnnc.reports.wording import (
    binding_scale_text,
    blocker_lines,
    by_type,
    folded_notes,
    is_unjudged,
    number_text,
    quantization_text,
    shape_text,
    type_text,
)

if TYPE_CHECKING:
    from armnnc.accuracy.results import Accuracy
    from armnnc.reports.report import Report

T = TypeVar("T")
Bindings = Sequence[Mapping[str, Any]]

_KINDS = ("note", "approximation", "float_fallback", "warning")
_STYLES = {"verified": "bold green", "accepted": "bold green", "not verified": "bold yellow"}
_CARRIED_SHOWN = 3
_BINDINGS_OF_A_SIDE = 6
_TERMS = 2
_NOTES_OF_A_KIND, _OUTPUTS, _COSTLY_LAYERS = 4, 4, 1


def _first(items: Sequence[T], most: int, verbosity: int) -> Sequence[T]:
    """To say that one more is left out would take as much room as to show it."""
    return items if verbosity > 0 or len(items) <= most + 1 else items[:most]


def _show_lines(out: Terminal, texts: Sequence[str], most: int, verbosity: int, label: str, style: str = "dim") -> None:
    shown = _first(texts, most, verbosity)
    for text in shown:
        out.line(text, label, style)
    if len(shown) < len(texts):
        out.line(f"{len(texts) - len(shown)} more; --verbose lists them", label, style)


def _binding_row(side: str, binding: Mapping[str, Any]) -> dict[str, object]:
    signature = binding.get("signature_name")
    return {
        "": side,
        "position": binding["position"],
        "name": binding["name"],
        "signature": "" if signature in (None, binding["name"]) else signature,
        "id": binding["id"],
        "type": type_text(binding["type"]),
        "shape": shape_text(binding.get("declared_shape", binding["shape"])),
        "quantisation": binding_scale_text(binding["quantization"], binding.get("pixels")),
        "contract": "" if binding.get("terms") == "data" else binding.get("terms", ""),
    }


def _show_bindings(out: Terminal, inputs: Bindings, outputs: Bindings, terms: Sequence[str], verbosity: int) -> None:
    """A decoder has dozens of caches, which would bury the bindings that its user sees to."""
    fed_to = {each["name"]: each["fed_to"] for each in outputs if each.get("fed_to")}
    carried = fed_to if verbosity <= 0 and len(fed_to) > _CARRIED_SHOWN else {}
    primed = [each["name"] for each in inputs if each.get("role") == "primed" and verbosity <= 0]
    sides = {
        "input": [each for each in inputs if each["name"] not in (*carried.values(), *primed)],
        "output": [each for each in outputs if each["name"] not in carried],
    }
    shown = {side: _first(bindings, _BINDINGS_OF_A_SIDE, verbosity) for side, bindings in sides.items()}
    if rows := [_binding_row(side, each) for side, bindings in shown.items() for each in bindings]:
        titles = [title for title in rows[0] if any(row[title] != "" for row in rows)]
        out.table(titles, ([row[title] for title in titles] for row in rows))
    if hidden := [f"{more} more {side}s" for side in sides if (more := len(sides[side]) - len(shown[side]))]:
        out.line(f"and {' and '.join(hidden)}; --verbose lists them")
    if carried:
        out.line(f"{len(carried)} more outputs, each fed to one more input; --verbose lists them", "carried", "dim")
    if primed:
        out.line(f"{len(primed)} more inputs, which the first run fills; --verbose lists them", "carried", "dim")
    _show_lines(out, terms, _TERMS, verbosity, "contract")


def show_verdict(out: Terminal, report: "Report") -> None:
    out.line(report.reason, report.verdict, _STYLES.get(report.verdict, "bold red"))


def _note_lines(report: "Report", kind: str, verbosity: int) -> list[str]:
    texts = [note.text for note in report.notes if note.kind == kind]
    return texts if verbosity > 0 else folded_notes(texts)


def _show_notes(out: Terminal, report: "Report", verbosity: int) -> None:
    for kind in _KINDS if verbosity >= 0 else ["warning"]:
        if kind == "float_fallback" and report.savings and verbosity <= 0:
            continue  # the savings sum them up
        most = _NOTES_OF_A_KIND if kind in ("note", "warning") else 1
        style = "bold yellow" if kind == "warning" else "dim"
        _show_lines(out, _note_lines(report, kind, verbosity), most, verbosity, kind.replace("_", " "), style)


def _show_tensors(out: Terminal, report: "Report") -> None:
    rows = []
    for tensor in report.tensors:
        local, whole = tensor.local, tensor.accumulated
        figures = [getattr(local, "max_rel_error", None), getattr(local, "steps", None)]
        figures += [getattr(whole, "max_rel_error", None), getattr(whole, "cosine", None)]
        result = tensor.problem or ("not judged" if is_unjudged(tensor) else "ok")
        rows.append((tensor.name, tensor.layer, *map(number_text, figures), result))
    out.table(("tensor", "layer", "local error", "steps", "accumulated", "cosine", "result"), rows)


def _show_accuracy(out: Terminal, accuracy: "Accuracy", verbosity: int) -> None:
    out.line(accuracy.basis, "accuracy", "dim")
    worst = sorted(accuracy.outputs, key=lambda each: each.worst.rank)[: None if verbosity > 0 else _OUTPUTS]
    for output in (each for each in accuracy.outputs if each in worst):
        out.line(f"{output.name}: {output}", "  output", "bold red" if output.is_poor else "dim")
        for figure in output.figures if verbosity > 0 and len(output.figures) > 1 else ():
            out.line(str(figure), "    figure", "dim")
    if more := len(accuracy.outputs) - len(worst):
        out.line(f"{more} more, none of them worse; --verbose lists them", "  output", "dim")
    if accuracy.caveat:
        out.line(accuracy.caveat, "  note", "dim")
    for layer in accuracy.costly_layers[: None if verbosity > 0 else _COSTLY_LAYERS]:
        out.line(str(layer), "  costs most", "dim")
    for sample in accuracy.worst_samples if verbosity > 0 else ():
        out.line(sample.name, "  differs most", "dim")


def show_report(out: Terminal, report: "Report", verbosity: int) -> None:
    """After a conversion or verification. `verbosity` is -1, 0 or 1."""
    if verbosity > 0 and report.tensors:
        _show_tensors(out, report)
    _show_notes(out, report, verbosity)
    if verbosity >= 0:
        for backend, layers in report.declined.items():
            kinds = ", ".join(dict.fromkeys(each.layer for each in layers))
            out.line(
                f"declines {len(layers)} of the layers ({kinds}); `armnnc check` says why"
                if layers
                else report.acceptance(backend),
                backend,
                "dim",
            )
        if report.command == "convert":
            out.line(f"{report.file.path} ({report.file.bytes:,} bytes)" if report.file else "nothing", "wrote", "dim")
        from msgspec.structs import asdict

        _show_bindings(out, [*map(asdict, report.inputs)], [*map(asdict, report.outputs)], report.terms, verbosity)
        if report.accuracy:
            _show_accuracy(out, report.accuracy, verbosity)
        if report.savings:
            has_list = verbosity == 0 and any(note.kind == "float_fallback" for note in report.notes)
            out.line(f"{report.savings}{'; --verbose lists the float layers' * has_list}", "cost", "dim")
    if verbosity >= 0 or not (report.verified or not report.options["verify"]):
        show_verdict(out, report)
    if verbosity >= 0 and report.verdict != "failed" and report.accuracy and report.accuracy.warning():
        out.line(report.accuracy.warning(), "warning", "bold red")  # again, lest "verified" be the last word


def show_check(out: Terminal, report: "Report", verbosity: int) -> None:
    _show_notes(out, report, verbosity)
    for text in blocker_lines(((each.location, each.reason) for each in report.blockers), in_full=verbosity > 0):
        out.line(text, "blocked", "bold red")
    if report.advice:
        out.line(report.advice)
    for backend, layers in report.declined.items():
        for each in dict.fromkeys(layers):
            out.line(
                f"declines the {each.layer} of {each.location}: {each.reason}. Way out: {each.way_out}",
                backend,
                "bold red",
            )
    if verbosity >= 0 and not report.blockers:
        show_verdict(out, report)


def _batch_reason(report: "Report", verbosity: int) -> str:
    if report.unchanged:
        return "left alone, since nothing has changed"
    return "" if report.verified and verbosity <= 0 else report.reason


def show_batch(out: Terminal, reports: Sequence["Report"], verbosity: int) -> None:
    for report in reports:
        for kind in _KINDS if verbosity > 0 else ["warning"]:
            for text in _note_lines(report, kind, verbosity):
                out.line(f"{report.source.path}: {text}", kind.replace("_", " "), "bold yellow")
    if shown := [report for report in reports if verbosity >= 0 or report.exit_code]:
        rows = (
            (
                each.source.path,
                each.file.path if each.file else "-",
                each.exit_code,
                each.verdict,
                _batch_reason(each, verbosity),
            )
            for each in shown
        )
        out.table(("model", "file", "status", "verdict", "reason"), rows)


def _count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def _show_layers(out: Terminal, layers: Sequence[Mapping[str, Any]]) -> None:
    def column(layer: Mapping[str, Any], key: str, text: Any) -> str:
        return "; ".join(filter(None, (text(output[key]) for output in layer["outputs"])))

    out.table(
        ("#", "operator", "name", "type", "shape", "quantisation", "MACs", "weights"),
        (
            (
                position,
                layer["operator"],
                layer["name"],
                column(layer, "type", type_text),
                column(layer, "shape", shape_text),
                column(layer, "quantization", quantization_text),
                _count(layer["multiply_accumulates"]) if layer["multiply_accumulates"] else "",
                (layer["weights_sha256"] or "")[:8],
            )
            for position, layer in enumerate(layers)
        ),
    )


def show_inspection(out: Terminal, found: Mapping[str, Any], *, in_full: bool) -> None:
    _show_bindings(out, found["inputs"], found["outputs"], found.get("terms", ()), in_full)
    out.line("")
    if in_full:
        _show_layers(out, found["layers"])
        out.line("")
    if formats := found["number_formats"]:
        out.table(
            ("number format", "layers", "MACs", "weight bytes", "activation bytes"),
            ((name, *map(_count, totals.values())) for name, totals in by_type(formats).items()),
        )
        out.line("")
    out.line(found["format"], "format", "dim")
    out.line(f"{len(found['layers']):,}{'' if in_full else '; --layers lists them'}", "layers", "dim")
    out.line(
        ", ".join(f"{operator} {number}" for operator, number in found["operator_counts"].items()), "operators", "dim"
    )
    out.line(_count(found["weight_bytes"]), "weight bytes", "dim")
    out.line(_count(found["peak_activation_bytes"]), "peak activation bytes", "dim")
    if resident := found["resident_bytes"]:
        out.line(f"about {resident / 1e6:,.0f} MB resident on CpuAcc; `armnnc profile` measures it", "memory", "dim")
    else:
        out.line("these are the source's tensors; inspect the converted file for Arm NN's", "memory", "dim")
    out.line(_count(found["multiply_accumulates"]), "multiply-accumulates", "dim")
