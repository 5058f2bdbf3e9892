"""armnnc run."""

from typing import Annotated

from typer import Argument, Option

from armnnc.cli.delivery import Quiet
from armnnc.cli.outcomes import refuse_terminal, require_piped
from armnnc.cli.terminal import messages
from armnnc.options.running import RunOptions
from armnnc.options.verification import DataOptions

EXAMPLES = (
    "armnnc run model.armnn --data inputs.npz -o outputs.npz",
    "armnnc run model.armnn --data photos/ -o outputs.npz --backend CpuAcc --runner 'ssh pi@board ./armnn-run'",
)


def run(
    file: Annotated[str, Argument(metavar="FILE.armnn", help="The file to run.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT.npz", help="Where the outputs go; - is standard output.")
    ],
    data: DataOptions,
    options: RunOptions,
    told: Quiet,
) -> None:
    """Run a .armnn file in the reference pass, or with --runner on a real Arm NN. Its state is carried along."""
    from armnnc.api.running import run_file
    from armnnc.samples.folders import describe_folders

    refuse_terminal(output)
    require_piped(file, *data.data)
    outputs = run_file(file, data, options, output)
    if not told.quiet:
        for text in describe_folders(data.data):
            messages().line(text, "note", "dim")
        messages().table(
            ("output", "type", "shape"), ((name, array.dtype, list(array.shape)) for name, array in outputs.items())
        )
