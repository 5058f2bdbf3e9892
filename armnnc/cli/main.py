"""The armnnc command."""

import sys
from importlib import import_module
from typing import Annotated

import typer
from typer import Option

from armnnc.cli import flags
from armnnc.cli.outcomes import run_command
from armnnc.cli.terminal import results
from armnnc.options.text import with_optional_values
from armnnc.version import __version__

_COMMANDS = ("convert", "verify", "check", "inspect", "diff", "run", "header", "profile", "ops", "runner")


def _examples(*lines: str) -> str:
    return "Examples:\n\n" + "\n\n".join(lines)


app = typer.Typer(
    help="Converts TfLite and ONNX models to Arm NN's .armnn format, and verifies the result.",
    epilog=_examples(
        "armnnc convert model.tflite",
        "armnnc convert model.onnx --shape 1,3,224,224 --report model.html",
        "cat model.onnx | armnnc convert - -o - | armnnc inspect - --json",
        "Exit codes: 0 done, 1 verification failed, 2 usage, 3 unsupported "
        "model, 4 unreadable input or unwritable output, 70 internal error.",
    ),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        results().line(f"armnnc {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: flags.Debug = False,
) -> None:
    """Holds the options that come before a command."""


def _add_command(name: str) -> None:
    module = import_module(f"armnnc.cli.commands.{name}")
    if group := getattr(module, "app", None):
        app.add_typer(group, name=name)
    else:
        examples = getattr(module, "EXAMPLES", ())
        command = flags.with_flags(getattr(module, name), getattr(module, "COMMON_FLAGS", ()))
        app.command(epilog=_examples(*examples) if examples else None)(command)


def _run_app() -> None:
    # Typer expands wildcards on Windows only if it reads the arguments itself.
    sys.argv[1:] = with_optional_values(sys.argv[1:])
    # Typer takes time to build each command, and only help and completion need them all.
    chosen = [word for word in sys.argv[1:2] if word in _COMMANDS]
    for name in chosen or _COMMANDS:
        _add_command(name)
    if chosen and {"-h", "--help"}.isdisjoint(sys.argv):
        # Deep among other imports it is slow: Python maps and frees a piece of its stack for each of many calls.
        import_module("numpy")
    app(prog_name="armnnc")


def main() -> None:
    run_command(_run_app)
