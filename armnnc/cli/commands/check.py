"""armnnc check."""

import sys
from typing import Annotated

from typer import Argument

from armnnc.cli import summaries
from armnnc.cli.delivery import Delivery
from armnnc.cli.outcomes import require_piped
from armnnc.cli.terminal import results
from armnnc.options.conversion import Options
from armnnc.options.model import ParseOptions, PrecisionOptions
from armnnc.options.verification import SampleOptions

EXAMPLES = ("armnnc check model.onnx --backend GpuAcc",)


def check(
    model: Annotated[str, Argument(metavar="MODEL_OR_FILE", help="A TfLite, ONNX or .armnn file.")],
    parsing: ParseOptions,
    precision: PrecisionOptions,
    samples: SampleOptions,
    delivery: Delivery,
) -> None:
    """List what blocks a conversion, and the layers that CpuAcc or GpuAcc would decline. Writes no model."""
    from armnnc.api.checking import check_file

    options = Options.of(parsing, precision, samples, provenance=delivery.has_documents)
    require_piped(model, *samples.data)
    delivery.check(model, data=options.data_paths)
    with delivery.reporting_errors():
        found = check_file(model, options)
    delivery.write(found)
    if not delivery.as_json:
        summaries.show_check(results(), found, delivery.verbosity)
    sys.exit(found.exit_code)
