"""armnnc run."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from armnnc.cli.delivery import Messages
from armnnc.cli.outcomes import refuse_terminal, require_piped
from armnnc.cli.terminal import messages, results
from armnnc.errors import UsageError
from armnnc.files import STANDARD_STREAM
from armnnc.options.running import RunOptions
from armnnc.options.verification import DataOptions

EXAMPLES = (
    "armnnc run model.armnn --data inputs.npz -o outputs.npz",
    "armnnc run model.armnn --data photos/ -o outputs.npz --backend CpuAcc --runner 'ssh pi@board ./armnn-run'",
)

_FILES_SHOWN = 12


def _show_rows(files: Sequence[Path], *, in_full: bool) -> None:
    spans = []
    for file, group in groupby(range(len(files)), files.__getitem__):
        first, *others = group
        spans.append((f"{first} to {others[-1]}" if others else first, file))
    if len(spans) > 1:
        messages().table(("row", "file"), spans if in_full else spans[:_FILES_SHOWN])
    if len(spans) > _FILES_SHOWN and not in_full:
        messages().line(f"and {len(spans) - _FILES_SHOWN:,} more files; --verbose and --json list them")


def run(
    file: Annotated[str, Argument(metavar="FILE.armnn", help="The file to run.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT.npz", help="Where the outputs go; - is standard output.")
    ],
    data: DataOptions,
    options: RunOptions,
    told: Messages,
) -> None:
    """Run a .armnn file in the reference pass, or with --runner on a real Arm NN. Its state is carried along."""
    from armnnc.api.running import run_file
    from armnnc.reports.report import FORMAT_VERSION, to_json
    from armnnc.samples.folders import describe_data

    if told.as_json and output == STANDARD_STREAM:
        raise UsageError("--json and -o - both need standard output")
    refuse_terminal(output)
    require_piped(file, *data.data)
    outputs, files = run_file(file, data, options, output)
    described = [{"name": name, "type": str(each.dtype), "shape": list(each.shape)} for name, each in outputs.items()]
    if told.as_json:
        results().write(
            to_json({"format_version": FORMAT_VERSION, "outputs": described, "rows": list(map(str, files))})
        )
    elif not told.quiet:
        for text in describe_data(data.data):
            messages().line(text, "note", "dim")
        _show_rows(files, in_full=told.verbose)
        messages().table(("output", "type", "shape"), (list(each.values()) for each in described))
