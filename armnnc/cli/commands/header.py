"""armnnc header."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from armnnc.cli.delivery import Quiet
from armnnc.cli.outcomes import require_piped
from armnnc.cli.terminal import messages
from armnnc.files import STANDARD_STREAM

EXAMPLES = ("armnnc header model.armnn -o model.hpp", "armnnc header model.armnn --class Detector")


def header(
    file: Annotated[str, Argument(metavar="FILE.armnn", help="The file that the class is to run.")],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE.hpp", help="By default beside the file; - is standard output."),
    ] = None,
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="The name of the class; by default it follows the file's.")
    ] = None,
    *,
    told: Quiet,
) -> None:
    """Write a C++ class that loads and runs a .armnn file, with typed bindings and its state carried."""
    from armnnc.api.headers import write_header

    require_piped(file)
    if output is None:
        output = file if file == STANDARD_STREAM else str(Path(file).parent / f"{Path(file).stem}.hpp")
    written = write_header(file, output, class_name=class_name)
    if not told.quiet and output != STANDARD_STREAM:
        messages().line(f"{output}, with the class {written}", "wrote", "dim")
