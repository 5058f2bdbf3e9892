"""armnnc diff."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from armnnc.cli.delivery import Messages
from armnnc.cli.outcomes import require_piped
from armnnc.cli.terminal import Terminal, messages, results
from armnnc.options.verification import SampleOptions
from armnnc.reports.wording import number_text

if TYPE_CHECKING:
    from armnnc.reports.comparison import Comparison

EXAMPLES = ("armnnc diff last_week.armnn today.armnn", "armnnc diff float.armnn half.armnn --data photos/ --json")
_SHOWN_OF_A_KIND = 20
_STYLES = {"added": "green", "removed": "red", "changed": "yellow"}


def _show_changes(out: Terminal, found: "Comparison", limit: int | None) -> None:
    for title, changes in (("bindings", found.bindings), ("layers", found.layers)):
        for each in changes[:limit]:
            out.line(f"{each.subject}: {'; '.join(each.details)}", each.change, _STYLES[each.change])
        if hidden := len(changes) - len(changes[:limit]):
            out.line(f"{hidden:,} more differ; --verbose lists them", title, "dim")
    for weights in found.weights[:limit]:
        share = "" if weights.max_rel_error is None else f" ({number_text(weights.max_rel_error)} of the peak)"
        counted = f"{weights.changed:,} of {weights.elements:,} values differ"
        text = f"{weights.subject}, {weights.tensor}: {counted}, by up to {number_text(weights.max_abs_error)}{share}"
        out.line(text, "weights", _STYLES["changed"])
    if hidden := len(found.weights) - len(found.weights[:limit]):
        out.line(f"{hidden:,} more differ; --verbose lists them", "weights", "dim")


def _show_outputs(out: Terminal, found: "Comparison") -> None:
    rows = []
    for output in found.outputs:
        gap = output.figures
        result = (
            "identical"
            if output.identical
            else "differs in NaN or infinity"
            if gap.non_finite_mismatches
            else "differs"
        )
        errors = map(number_text, (gap.max_abs_error, gap.max_rel_error, gap.steps))
        rows.append((output.name, found.samples, result, *errors, number_text(gap.cosine, 6)))
    if rows:
        out.table(("output", "samples", "result", "abs. error", "rel. error", "steps", "cosine"), rows)
    for output in found.outputs:
        if output.accuracy and not output.identical:
            out.line(f"{output.name}: {output.accuracy}", "accuracy", "bold red" if output.accuracy.is_poor else "dim")
    for note in found.notes:
        out.line(note, "note", "dim")
    for reason in found.not_compared:
        out.line(reason, "not compared", "bold yellow")


def _show_verdict(out: Terminal, found: "Comparison") -> None:
    if found.equal:
        names = f", though {found.renamed_layers:,} of the layers are named differently" if found.renamed_layers else ""
        out.line(f"the same bindings, layers and weights{names}", "equal", "bold green")
    else:
        counts = {"bindings": len(found.bindings), "layers": len(found.layers), "weight tensors": len(found.weights)}
        out.line(", ".join(f"{title} {count:,}" for title, count in counts.items()), "different", "bold red")


def diff(
    first: Annotated[str, Argument(metavar="A.armnn", help="The file to compare with; the samples are made for it.")],
    second: Annotated[str, Argument(metavar="B.armnn", help="The other file.")],
    samples: SampleOptions,
    told: Messages,
) -> None:
    """Name what differs between two .armnn files, and how far their outputs differ. Exits with 1 unless equal."""
    from armnnc.api.comparing import diff_files
    from armnnc.reports.report import to_json

    require_piped(first, second, *samples.data)
    with messages().progress(not told.quiet) as progress:
        found = diff_files(first, second, samples, progress)
    out = results()
    if told.as_json:
        out.write(to_json(found.to_dict()))
    elif not told.quiet:
        _show_changes(out, found, None if told.verbose else _SHOWN_OF_A_KIND)
        _show_outputs(out, found)
        _show_verdict(out, found)
    sys.exit(0 if found.equal else 1)
