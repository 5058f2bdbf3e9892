"""The public functions that work on files. Their keywords are the fields of the commands' groups of options."""

import inspect as signatures
import json
import os
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from armnnc.api.checking import check_file
from armnnc.api.comparing import diff_files
from armnnc.api.conversion import convert_file
from armnnc.api.inspection import inspect_file
from armnnc.api.verifying import verify_file
from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import InMemory, PathLike, opened
from armnnc.options.conversion import Options
from armnnc.options.flags import Group, keywords_of
from armnnc.options.model import AccuracyFloor, BackendOptions, Cuts, ParseOptions, PrecisionOptions, SizeOptions
from armnnc.options.verification import Acceptance, VerifyOptions
from armnnc.reports.comparison import Comparison
from armnnc.reports.report import Report

if TYPE_CHECKING:
    from onnx import ModelProto

F = TypeVar("F", bound=Callable[..., Any])
Model: TypeAlias = "PathLike | bytes | bytearray | memoryview | ModelProto"


def _as_path(model: Model) -> PathLike:
    if isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return InMemory(memoryview(model))
    from google.protobuf.message import EncodeError
    from onnx import ModelProto

    if not isinstance(model, ModelProto):
        raise UsageError(f"a model is a path, bytes or an onnx.ModelProto, not a {type(model).__name__}")
    try:
        return InMemory(model.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise UsageError("a ModelProto holds at most 2 GiB; save it with external data, and pass its path") from error


def _with_keywords(*groups: type[Group]) -> Callable[[F], F]:
    """The function's `**keywords` are the fields of these groups, and no others. None stands for the default."""

    def decorate(function: F) -> F:
        *own, _ = signatures.signature(function).parameters.values()
        added = [keyword for group in groups for keyword in keywords_of(group)]
        signature = signatures.signature(function).replace(parameters=[*own, *added])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **{name: value for name, value in keywords.items() if value is not None})

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return cast(F, checked)

    return decorate


@_with_keywords(ParseOptions, PrecisionOptions, Acceptance)
def convert(
    source: Model, destination: PathLike, *, verification: VerifyOptions | None = None, **keywords: Any
) -> Report:
    """Converts a TfLite or ONNX model: a path, bytes or an onnx.ModelProto.

    The destination is replaced only on success. Raises UnsupportedModelError, InvalidModelError or VerificationError,
    each with the `report` so far.
    """
    return convert_file(
        _as_path(source), destination, Options(**keywords, verification=verification or VerifyOptions())
    )


@_with_keywords(BackendOptions, Cuts, AccuracyFloor)
def verify(source: Model, file: PathLike, *, verification: VerifyOptions | None = None, **keywords: Any) -> Report:
    """Holds a .armnn file against its source. Raises VerificationError unless it is verified."""
    return verify_file(_as_path(source), file, Options(**keywords, verification=verification or VerifyOptions()))


@_with_keywords(ParseOptions, PrecisionOptions)
def check(model: Model, *, verification: VerifyOptions | None = None, **keywords: Any) -> Report:
    """What blocks a model's conversion, and which layers of it, or of a .armnn file, a back end would decline."""
    return check_file(_as_path(model), Options(**keywords, verification=verification or VerifyOptions()))


@_with_keywords(SizeOptions)
def inspect(model: Model, **keywords: Any) -> dict[str, Any]:
    """A TfLite, ONNX or .armnn file's bindings, layers, weights and costs, as `armnnc inspect --json` gives them."""
    return inspect_file(_as_path(model), SizeOptions(**keywords))


def diff(a: PathLike, b: PathLike, *, verification: VerifyOptions | None = None) -> Comparison:
    """What differs between two .armnn files, and how far their outputs differ. `verification` chooses the inputs."""
    return diff_files(a, b, verification or VerifyOptions())


def read_reports(path: PathLike) -> list[Report]:
    """The reports in a JSON file that this or an earlier release wrote: one, or those of a batch."""
    with opened(path) as file:
        try:
            data = json.loads(bytes(file.content))
            return [Report.from_dict(entry) for entry in data.get("reports", [data])]
        except (ValueError, TypeError, AttributeError) as error:
            raise InvalidModelError(f"{file.name} is not a readable report: {error}") from error
