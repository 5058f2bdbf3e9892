"""The public functions that work on files. Their keywords are the fields of the commands' groups of options."""

import inspect as signatures
import json
from collections.abc import Callable
from dataclasses import MISSING
from functools import wraps
from typing import Any, TypeVar, cast

from armnnc.api.checking import check_file
from armnnc.api.comparing import diff_files
from armnnc.api.conversion import convert_file
from armnnc.api.inspection import inspect_file
from armnnc.api.verifying import verify_file
from armnnc.errors import InvalidModelError
from armnnc.files import PathLike, opened
from armnnc.options.conversion import Options
from armnnc.options.flags import Group, flags_of
from armnnc.options.model import AccuracyFloor, BackendOptions, Cuts, ParseOptions, PrecisionOptions, SizeOptions
from armnnc.options.verification import Acceptance, VerifyOptions
from armnnc.reports.comparison import Comparison
from armnnc.reports.report import Report

F = TypeVar("F", bound=Callable[..., Any])


def _with_keywords(*groups: type[Group]) -> Callable[[F], F]:
    """The function's `**keywords` are the fields of these groups, and no others. None stands for the default."""

    def decorate(function: F) -> F:
        *own, _ = signatures.signature(function).parameters.values()
        added = [
            signatures.Parameter(
                field.name,
                signatures.Parameter.KEYWORD_ONLY,
                default=None if field.default is MISSING else field.default,
                annotation=field.type,
            )
            for group in groups
            for field, _ in flags_of(group)
        ]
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
    source: PathLike, destination: PathLike, *, verification: VerifyOptions | None = None, **keywords: Any
) -> Report:
    """Converts a TfLite or ONNX model. The destination is replaced only on success.

    Raises UnsupportedModelError, InvalidModelError or VerificationError, each with the `report` so far.
    """
    return convert_file(source, destination, Options(**keywords, verification=verification or VerifyOptions()))


@_with_keywords(BackendOptions, Cuts, AccuracyFloor)
def verify(source: PathLike, file: PathLike, *, verification: VerifyOptions | None = None, **keywords: Any) -> Report:
    """Holds a .armnn file against its source. Raises VerificationError unless it is verified."""
    return verify_file(source, file, Options(**keywords, verification=verification or VerifyOptions()))


@_with_keywords(ParseOptions, PrecisionOptions)
def check(model: PathLike, *, verification: VerifyOptions | None = None, **keywords: Any) -> Report:
    """What blocks a model's conversion, and which layers of it, or of a .armnn file, a back end would decline."""
    return check_file(model, Options(**keywords, verification=verification or VerifyOptions()))


@_with_keywords(SizeOptions)
def inspect(model: PathLike, **keywords: Any) -> dict[str, Any]:
    """A TfLite, ONNX or .armnn file's bindings, layers, weights and costs, as `armnnc inspect --json` gives them."""
    return inspect_file(model, SizeOptions(**keywords))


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
