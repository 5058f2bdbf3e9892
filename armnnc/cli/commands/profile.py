"""armnnc profile."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from armnnc.cli.delivery import Delivery
from armnnc.cli.outcomes import require_piped
from armnnc.cli.terminal import Terminal, messages, results
from armnnc.files import write_file
from armnnc.options.model import SignatureOptions, SizeOptions
from armnnc.options.text import parse_dims, parse_names
from armnnc.options.verification import RunnerModes, SampleOptions

if TYPE_CHECKING:
    from armnnc.reports.profile import Profile

EXAMPLES = (
    "armnnc profile model.armnn --backend CpuAcc --source model.onnx",
    "armnnc profile model.armnn --runner 'ssh pi@board armnn-run' --backend GpuAcc,CpuAcc --report profile.html",
)
_LAYERS_SHOWN = 10


def _show(out: Terminal, found: "Profile", limit: int | None) -> None:
    out.line(found.runtime, "runtime", "dim")
    for title, text in found.figures():
        out.line(text, title, "bold")
    rows = [
        (found.cost_text(each.cost), f"{each.share:.1%}", each.layer, each.backend, each.source)
        for each in found.ranking[:limit]
    ]
    out.line("")
    cost = "time" if found.unit == "milliseconds" else found.unit
    out.table((cost, "share", "layer", "back end", "count" if found.ranks_kinds else "source"), rows)
    if rest := found.ranking[len(rows) :]:
        out.line(f"{sum(each.share for each in rest):.1%} is in {len(rest):,} more; --verbose lists all")
    for note in found.notes:
        out.line(note, "note", "dim")


def profile(
    file: Annotated[str, Argument(metavar="FILE.armnn", help="The file to measure.")],
    runner: Annotated[
        str, Option("--runner", metavar="RUNNER", help="auto, the path of an armnn-run, or a command that starts one.")
    ] = "auto",
    backend: Annotated[
        str,
        Option("--backend", "--runner-backends", metavar="A,B", help="The back ends, in order of preference."),
    ] = "CpuRef",
    runs: Annotated[
        int | None, Option("--runs", min=1, metavar="N", help="How many inferences to time (20; 1 for counts).")
    ] = None,
    source: Annotated[
        str | None, Option("--source", metavar="MODEL", help="The source model, to name each layer's node.")
    ] = None,
    dims: Annotated[
        list[str] | None,
        Option("--dim", metavar="SYMBOL=SIZE", help="In a file with several sizes, measure the one for this length."),
    ] = None,
    *,
    signature: SignatureOptions,
    modes: RunnerModes,
    samples: SampleOptions,
    delivery: Delivery,
) -> None:
    """Measure a .armnn file on a real Arm NN: load time, latency, memory and the costliest layers."""
    from armnnc.api.profiling import profile_file
    from armnnc.reports.profile import profile_format
    from armnnc.runner import RunnerOptions

    models = [file, *([source] if source else [])]
    formats = {path: profile_format(path) for path in delivery.paths}
    delivery.check(*models, data=samples.data)
    require_piped(*models, *samples.data)
    options = RunnerOptions.of(parse_names(backend), modes)
    sizes = SizeOptions(signature=signature.signature, dims=parse_dims(dims or []))
    with messages().progress(not delivery.quiet) as progress:
        progress("measuring", 0, 0)
        found = profile_file(file, runner, options, samples, runs=runs, source=source, sizes=sizes)
    for path, suffix in formats.items():
        write_file(path, found.render(suffix).encode())
    if delivery.as_json:
        results().write(found.render(".json"))
    elif not delivery.quiet:
        _show(results(), found, None if delivery.verbose else _LAYERS_SHOWN)
