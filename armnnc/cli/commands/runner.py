"""armnnc runner build, flags and source."""

import shlex
from pathlib import Path

import typer

from armnnc.cli.flags import with_flags
from armnnc.cli.terminal import messages, results
from armnnc.options.flags import Group, flag, group

app = typer.Typer(help="Build armnn-run, which runs files on the real Arm NN for --runner.", no_args_is_help=True)


@group
class Choice(Group):
    backend: str | None = flag(None, "--backend NAME", "CpuRef, CpuAcc or GpuAcc. A PC emulates the last two.")
    prefix: str | None = flag(None, "--prefix DIR", "Build against the Arm NN installed in this folder.")
    target: str | None = flag(None, "--target RELEASE", "Take Debian's 23.08 or 20.08, even if an Arm NN is installed.")
    mirror: str | None = flag(None, "--mirror URL", "The Debian mirror, if not the one that apt knows.")

    def built(self) -> Path:
        from armnnc.runner.building import build_runner

        say = messages().line
        return build_runner(self.backend, release=self.target, prefix=self.prefix, mirror=self.mirror, say=say)


@app.command()
@with_flags
def build(choice: Choice) -> None:
    """Build armnn-run and print its path. Where no Arm NN is installed, Debian's is unpacked in the user's cache."""
    results().line(str(choice.built()))


@app.command()
@with_flags
def flags(choice: Choice) -> None:
    """Print the flags that build a program against that Arm NN: g++ app.cpp $(armnnc runner flags) -o app"""
    from armnnc.runner.building import recipe_of

    recipe = recipe_of(choice.built())
    results().write(shlex.join(recipe.flags) + "\n")
    if recipe.starter:
        text = f"compile with {recipe.compiler}, and start the program as `{shlex.quote(recipe.starter)} ./app`"
        messages().line(text, "note", "dim")


@app.command()
@with_flags
def source() -> None:
    """Print armnn-run's one C++ file, to compile on a board. Its first lines say how."""
    from armnnc.runner.sources import runner_source

    results().write(runner_source())
