"""Reports and inspections, as people read them in a terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from armnnc.cli.terminal import Terminal
from armnnc.reports.wording import (
    binding_scale_text,
    blocker_lines,
    is_unjudged,
    number_text,
    quantization_text,
    shape_text,
)

if TYPE_CHECKING:
    from armnnc.reports.report import Report
    from armnnc.verification.accuracy.results import Accuracy

_STYLES = {"verified": "bold green", "accepted": "bold green", "not verified": "bold yellow"}
_CARRIED_SHOWN = 3
_NOTES_OF_A_KIND, _OUTPUTS, _COSTLY_LAYERS = 4, 4, 3


def show_bindings(out: Terminal, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[Mapping[str, Any]]) -> None:
    has_signature = any(binding.get("signature_name") not in (None, binding["name"]) for binding in (*inputs, *outputs))
    out.table(
        (
            "",
            "position",
            "name",
            *(["signature"] if has_signature else []),
            "id",
            "type",
            "shape",
            "quantisation",
            "contract",
        ),
        (
            (
                role,
                binding["position"],
                binding["name"],
                *([binding["signature_name"] or ""] if has_signature else []),
                binding["id"],
                binding["type"],
                shape_text(binding.get("declared_shape", binding["shape"])),
                binding_scale_text(binding["quantization"], binding.get("pixels")),
                binding.get("terms", ""),
            )
            for role, bindings in (("input", inputs), ("output", outputs))
            for binding in bindings
        ),
    )


def _show_closing_table(out: Terminal, report: "Report", verbosity: int) -> None:
    """A decoder has dozens of caches, which would bury the bindings that its user sees to."""
    fed_to = {each.name: each.fed_to for each in report.outputs if each.fed_to}
    folded = fed_to if verbosity <= 0 and len(fed_to) > _CARRIED_SHOWN else {}
    inputs = [vars(each) for each in report.inputs if each.name not in folded.values()]
    outputs = [vars(each) for each in report.outputs if each.name not in folded]
    show_bindings(out, inputs, outputs)
    if folded:
        out.line(f"{len(folded)} more outputs, each fed to one more input; --verbose lists them", "carried", "dim")
    _show_terms(out, report.terms)


def _show_terms(out: Terminal, terms: Sequence[str]) -> None:
    for text in terms:
        out.line(text, "contract", "dim")


def show_verdict(out: Terminal, report: "Report") -> None:
    out.line(report.reason, report.verdict, _STYLES.get(report.verdict, "bold red"))


def _show_notes(out: Terminal, report: "Report", verbosity: int) -> None:
    for kind in ("note", "approximation", "float_fallback", "warning")[0 if verbosity >= 0 else -1 :]:
        texts = [note.text for note in report.notes if note.kind == kind]
        shown = (
            texts
            if verbosity > 0 or len(texts) <= _NOTES_OF_A_KIND + 1
            else [*texts[:_NOTES_OF_A_KIND], f"{len(texts) - _NOTES_OF_A_KIND} more; --verbose lists them"]
        )
        for text in shown:
            out.line(text, kind.replace("_", " "), "bold yellow" if kind == "warning" else "dim")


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
    worst = sorted(accuracy.outputs, key=lambda each: each.rank)[: None if verbosity > 0 else _OUTPUTS]
    for output in (each for each in accuracy.outputs if each in worst):
        out.line(f"{output.name}: {output}", "  output", "bold red" if output.is_poor else "dim")
    if more := len(accuracy.outputs) - len(worst):
        out.line(f"{more} more, none of them worse; --verbose lists them", "  output", "dim")
    if accuracy.caveat:
        out.line(accuracy.caveat, "  note", "dim")
    for layer in accuracy.costly_layers[: None if verbosity > 0 else _COSTLY_LAYERS]:
        out.line(str(layer), "  costs most", "dim")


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
        _show_closing_table(out, report, verbosity)
        if report.accuracy:
            _show_accuracy(out, report.accuracy, verbosity)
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


def show_batch(out: Terminal, reports: Sequence["Report"], verbosity: int) -> None:
    for report in reports:
        for note in report.notes:
            if note.kind == "warning" or verbosity > 0:
                out.line(f"{report.source.path}: {note.text}", note.kind.replace("_", " "), "bold yellow")
    if shown := [report for report in reports if verbosity >= 0 or report.exit_code]:
        rows = (
            (
                each.source.path,
                each.file.path if each.file else "-",
                each.exit_code,
                each.verdict,
                "left alone, since nothing has changed" if each.unchanged else each.reason,
            )
            for each in shown
        )
        out.table(("model", "file", "status", "verdict", "reason"), rows)


def show_inspection(out: Terminal, found: Mapping[str, Any]) -> None:
    def column(layer: Mapping[str, Any], key: str, text: Any = str) -> str:
        return "; ".join(filter(None, (text(output[key]) for output in layer["outputs"])))

    def count(number: int | None) -> str:
        return "unknown" if number is None else f"{number:,}"

    show_bindings(out, found["inputs"], found["outputs"])
    _show_terms(out, found.get("terms", ()))
    out.line("")
    out.table(
        ("#", "operator", "name", "type", "shape", "quantisation", "MACs", "weights"),
        (
            (
                position,
                layer["operator"],
                layer["name"],
                column(layer, "type"),
                column(layer, "shape", shape_text),
                column(layer, "quantization", quantization_text),
                count(layer["multiply_accumulates"]) if layer["multiply_accumulates"] else "",
                (layer["weights_sha256"] or "")[:8],
            )
            for position, layer in enumerate(found["layers"])
        ),
    )
    out.line("")
    if formats := found["number_formats"]:
        out.table(
            ("number format", "layers", "MACs", "weight bytes", "activation bytes"),
            ((name, *map(count, totals.values())) for name, totals in formats.items()),
        )
        out.line("")
    out.line(found["format"], "format", "dim")
    out.line(
        ", ".join(f"{operator} {number}" for operator, number in found["operator_counts"].items()), "operators", "dim"
    )
    out.line(count(found["weight_bytes"]), "weight bytes", "dim")
    out.line(count(found["peak_activation_bytes"]), "peak activation bytes", "dim")
    if resident := found["resident_bytes"]:
        out.line(f"about {resident / 1e6:,.0f} MB resident on CpuAcc; `armnnc profile` measures it", "memory", "dim")
    else:
        out.line("these are the source's tensors; inspect the converted file for Arm NN's", "memory", "dim")
    out.line(count(found["multiply_accumulates"]), "multiply-accumulates", "dim")
