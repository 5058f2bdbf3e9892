"""armnnc convert."""

import sys
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from armnnc.cli import summaries
from armnnc.cli.debugging import is_debugging
from armnnc.cli.delivery import Delivery
from armnnc.cli.flags import typed_values
from armnnc.cli.outcomes import refuse_terminal, require_piped
from armnnc.cli.terminal import messages
from armnnc.errors import UsageError
from armnnc.files import STANDARD_STREAM
from armnnc.options.conversion import Options
from armnnc.options.flags import Group, flag, flags_of, group
from armnnc.options.model import ParseOptions, PrecisionOptions
from armnnc.options.verification import Acceptance, VerifyOptions

if TYPE_CHECKING:
    from armnnc.cli.batch import Job

# What -h shows.
COMMON_FLAGS = (
    *("--output", "--shape", "--dim", "--backend", "--int8", "--fp16"),
    *("--data", "--mean", "--std", "--pixels", "--report", "--project"),
)
EXAMPLES = (
    "armnnc convert model.tflite -o model.armnn",
    "armnnc convert bert.onnx --dim sequence=8,32,128 --backend GpuAcc",
    "armnnc convert *.tflite *.onnx --out-dir converted --jobs 4 --report all.xml",
)


def _default_destination(model: str) -> str:
    return model if model == STANDARD_STREAM else str(Path(model).parent / f"{Path(model).stem}.armnn")


@group
class Batches(Group):
    out_dir: str | None = flag(None, "--out-dir DIR", "The folder for the files.", panel="Batches")
    jobs: int = flag(1, "--jobs -j N", "How many to convert at once.", panel="Batches")
    job_timeout: float = flag(3600.0, "--job-timeout SECONDS", "How long one model may take.", panel="Batches")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.jobs < 1 or not self.job_timeout > 0:
            raise UsageError("--jobs and --job-timeout must be positive")


def _convert_many(jobs: Sequence["Job"], batches: Batches, delivery: Delivery) -> None:
    from armnnc.cli.batch import convert_all
    from armnnc.cli.pool import Pool

    pool = Pool(batches.jobs, batches.job_timeout)
    with messages().progress(not (delivery.quiet or is_debugging())) as progress:
        reports = convert_all(jobs, delivery, pool, progress)
    delivery.write(reports)
    summaries.show_batch(messages(), reports, delivery.verbosity)
    sys.exit(max(each.exit_code for each in reports))


def _convert_project(path: str, names: Sequence[str], typed: dict[str, Any], delivery: Delivery) -> None:
    from armnnc.cli.project import read_project, with_absolute_paths

    require_piped(path)
    report_flag = [each for each in flags_of(Delivery) if each[0].name == "paths"]
    jobs, settings = read_project(path, names, with_absolute_paths(typed), [*flags_of(Batches), *report_flag])
    delivery = replace(delivery, paths=settings.pop("paths", ()))
    with chdir(Path(path).parent):
        _convert_many(jobs, Batches(**settings), delivery)


def _convert_one(model: str, destination: str, options: Options, delivery: Delivery) -> None:
    from armnnc.api.conversion import convert_file

    if delivery.as_json and destination == STANDARD_STREAM:
        raise UsageError("--json and -o - both need standard output; use --report FILE.json")
    refuse_terminal(destination)
    require_piped(model, *options.verification.data)
    delivery.check(model, destination, data=options.data_paths)
    delivery.run(lambda progress: convert_file(model, destination, options, progress))


def convert(
    context: Context,
    models: Annotated[
        list[str] | None,
        Argument(metavar="MODEL...", help="TfLite or ONNX files; - is standard input.", show_default=False),
    ] = None,
    *,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="The file to write; - is standard output. By default, the model's path with .armnn.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        Option(
            "--project", metavar="FILE.toml", help="Convert a project's models that have changed: all, or those named."
        ),
    ] = None,
    parsing: ParseOptions,
    precision: PrecisionOptions,
    verification: VerifyOptions,
    acceptance: Acceptance,
    batches: Batches,
    delivery: Delivery,
) -> None:
    """Convert models to .armnn files, and verify them."""
    if project is not None:
        if output is not None:
            raise UsageError("-o names the file of a single model; a project names each model's output")
        typed = typed_values(context, parsing, precision, verification, acceptance, batches, delivery)
        return _convert_project(project, models or (), typed, delivery)
    if not models:
        raise UsageError("name a model, as in `armnnc convert model.onnx`, or a --project; -h shows the flags")
    if parsing.shapes and any(model.strip("[](),").isdecimal() and not Path(model).exists() for model in models):
        raise UsageError("a shape must be one word: write --shape 1,150,40,1, or put it in quotes")
    options = Options.of(parsing, precision, verification, acceptance, provenance=delivery.has_documents)
    if len(models) == 1 and batches.out_dir is None:
        return _convert_one(models[0], _default_destination(models[0]) if output is None else output, options, delivery)
    if output is not None:
        raise UsageError("-o names the file of a single model; for several, use --out-dir")
    from armnnc.cli.batch import jobs_for

    require_piped(*options.verification.data)
    return _convert_many(jobs_for(models, batches.out_dir, options), batches, delivery)
