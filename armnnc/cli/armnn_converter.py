"""The ArmnnConverter command: takes the flags of Arm's tool, so that existing scripts keep working."""

import argparse
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from armnnc.cli.debugging import set_debugging
from armnnc.cli.outcomes import refuse_terminal, require_piped, run_command
from armnnc.cli.summaries import show_report
from armnnc.cli.terminal import messages
from armnnc.errors import UsageError
from armnnc.options.text import parse_shape
from armnnc.parsers.formats import opened_model


class _Parser(argparse.ArgumentParser):
    """Typer cannot take several values after one flag, which scripts for Arm's tool pass."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see ArmnnConverter --help")


def _arguments() -> argparse.Namespace:
    parser = _Parser(
        prog="ArmnnConverter",
        description="Converts a model to a verified .armnn file. `armnnc convert` has more options.",
    )
    parser.add_argument(
        "-f",
        "--model-format",
        required=True,
        choices=["tflite-binary", "onnx-binary", "onnx-text"],
        help="the content decides",
    )
    parser.add_argument("-m", "--model-path", required=True, help="the model to convert")
    parser.add_argument(
        "-i",
        "--input-name",
        nargs="+",
        action="extend",
        default=[],
        help="the inputs that the shapes are for, in order",
    )
    parser.add_argument(
        "-s",
        "--input-tensor-shape",
        nargs="+",
        action="extend",
        default=[],
        help="one shape for each input, as in 1,3,224,224",
    )
    parser.add_argument(
        "-o", "--output-name", nargs="+", action="extend", default=[], help="accepted; every output is always kept"
    )
    parser.add_argument("-p", "--output-path", required=True, help="the file to write")
    parser.add_argument("--no-strict", action="store_true", help="write the file even if it cannot be verified")
    parser.add_argument("--debug", action="store_true", help="trace the work, and show an internal error's traceback")
    # Further values may follow --flag=value too.
    words = (word.split("=", 1) if word.startswith("--") else [word] for word in sys.argv[1:])
    return parser.parse_args([part for parts in words for part in parts])


def _names(given: Sequence[str], known: Sequence[str], role: str) -> list[str]:
    names = [name for word in given for name in ([word] if word in known else filter(None, re.split(r"[,\s]+", word)))]
    for name in names:
        if name not in known:
            messages().line(
                f"the model has no {role} {name!r}; it has {', '.join(map(repr, known))}", "warning", "bold yellow"
            )
    return names


def _shapes(words: Sequence[str], names: Sequence[str], inputs: Sequence[str]) -> dict[str | int, Sequence[int | str]]:
    shapes = [parse_shape(part) for word in words for part in re.split(r"[:;]|(?<=\d)\s+(?=\d+,)", word) if part]
    if len(inputs) == 1 and len(shapes) > 1 and all(len(shape) == 1 for shape in shapes):
        shapes = [sum(shapes, ())]  # typed with spaces
    if len(shapes) > len(inputs):
        raise UsageError(f"{len(shapes)} shapes are given for {len(inputs)} inputs")
    named = [
        names[position] if position < len(names) and names[position] in inputs else None
        for position in range(len(shapes))
    ]
    others = (name for name in inputs if name not in named)
    return {next(others) if name is None else name: shape for name, shape in zip(named, shapes)}


def _convert() -> None:
    arguments = _arguments()
    set_debugging(arguments.debug)
    from armnnc.api.conversion import convert_file
    from armnnc.cli.arms_operators import arms_tool_converts
    from armnnc.options.conversion import Options
    from armnnc.parsers.bindings import unique_names
    from armnnc.parsers.formats import read_source

    refuse_terminal(arguments.output_path)
    require_piped(arguments.model_path)
    with opened_model(arguments.model_path) as file:
        graph = read_source(file)
        inputs, outputs = (
            unique_names([graph.port(key).name for key in keys]) for keys in (graph.inputs, graph.outputs)
        )
        names = _names(arguments.input_name, inputs, "input")
        _names(arguments.output_name, outputs, "output")
        options = Options(
            shapes=_shapes(arguments.input_tensor_shape, names, inputs),
            # Programs that load the files of Arm's tool know of no bindings for state.
            reset_state=arms_tool_converts(graph),
            strict=not arguments.no_strict,
            provenance=False,
        )
        source = file.path if file.from_stream else file.name
        show_report(messages(), convert_file(source, arguments.output_path, options), 0)


def main() -> None:
    run_command(_convert, failure_code=1)
