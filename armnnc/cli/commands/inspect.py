"""armnnc inspect."""

from typing import Annotated

from typer import Argument, Option

from armnnc.cli import summaries
from armnnc.cli.delivery import AsJson
from armnnc.cli.outcomes import require_piped
from armnnc.cli.terminal import results
from armnnc.options.model import SizeOptions

EXAMPLES = (
    "armnnc inspect model.onnx --layers",
    "armnnc inspect model.armnn --json | jq .operator_counts",
)


def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A TfLite, ONNX or .armnn file.")],
    sizes: SizeOptions,
    told: AsJson,
    layers: Annotated[bool, Option("--layers", "--verbose", "-v", help="List every layer and binding.")] = False,
) -> None:
    """Show a model's bindings, operators, weights and cost."""
    from armnnc.api.inspection import inspect_file
    from armnnc.reports.report import to_json

    require_piped(file)
    found = inspect_file(file, sizes)
    if told.as_json:
        results().write(to_json(found))
    else:
        summaries.show_inspection(results(), found, in_full=layers)
