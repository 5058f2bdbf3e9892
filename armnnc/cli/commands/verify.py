"""armnnc verify."""

from typing import Annotated

from typer import Argument

from armnnc.cli.delivery import Delivery
from armnnc.cli.outcomes import require_piped
from armnnc.options.conversion import Options
from armnnc.options.model import AccuracyFloor, BackendOptions, Cuts
from armnnc.options.verification import VerifyOptions

EXAMPLES = ("armnnc verify model.tflite model.armnn --data photos/ --mean 127.5 --std 127.5",)


def verify(
    model: Annotated[str, Argument(metavar="MODEL", help="The TfLite or ONNX source.")],
    file: Annotated[
        str, Argument(metavar="FILE.armnn", help="The converted file, from armnnc or from Arm's converter.")
    ],
    backend: BackendOptions,
    cuts: Cuts,
    floor: AccuracyFloor,
    verification: VerifyOptions,
    delivery: Delivery,
) -> None:
    """Compare a .armnn file with its source, layer by layer."""
    from armnnc.api.verifying import verify_file

    options = Options.of(backend, cuts, floor, verification, provenance=delivery.has_documents)
    require_piped(model, file, *verification.data)
    delivery.check(model, file, data=options.data_paths)
    delivery.run(lambda progress: verify_file(model, file, options, progress))
