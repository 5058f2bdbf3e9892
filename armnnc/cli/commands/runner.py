"""armnnc runner build, and armnnc runner source."""

from typing import Annotated

import typer
from typer import Option

from armnnc.cli import flags
from armnnc.cli.terminal import messages, results

app = typer.Typer(help="Build armnn-run, which runs files on the real Arm NN for --runner.", no_args_is_help=True)


@app.command()
def build(
    backend: Annotated[
        str | None,
        Option("--backend", metavar="NAME", help="CpuRef, CpuAcc or GpuAcc. A PC emulates the last two."),
    ] = None,
    prefix: Annotated[
        str | None, Option("--prefix", metavar="DIR", help="Build against the Arm NN installed in this folder.")
    ] = None,
    target: Annotated[
        str | None,
        Option("--target", metavar="RELEASE", help="Take Debian's 23.08 or 20.08, even if an Arm NN is installed."),
    ] = None,
    mirror: Annotated[
        str | None, Option("--mirror", metavar="URL", help="The Debian mirror, if not the one that apt knows.")
    ] = None,
    debug: flags.Debug = False,
) -> None:
    """Build armnn-run and print its path. Where no Arm NN is installed, Debian's is unpacked in the user's cache."""
    from armnnc.runner.building import build_runner

    results().line(str(build_runner(backend, release=target, prefix=prefix, mirror=mirror, say=messages().line)))


@app.command()
def source(debug: flags.Debug = False) -> None:
    """Print armnn-run's one C++ file, to compile on a board. Its first lines say how."""
    from armnnc.runner.sources import runner_source

    results().write(runner_source())
