"""Converts many models, carrying on past failures."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from armnnc.api.conversion import convert_file
from armnnc.api.recording import new_report
from armnnc.api.survey import Survey, survey
from armnnc.cli.debugging import show_traceback
from armnnc.cli.delivery import Delivery
from armnnc.cli.pool import Lost, Pool
from armnnc.cli.sizes import Attempt, attempts_for_each
from armnnc.errors import ArmnncError, InternalError, OutputError, UnsupportedModelError, UsageError
from armnnc.files import (
    STANDARD_STREAM,
    StagedFile,
    opened,
    refuse_to_overwrite,
    staging_name,
    would_replace,
    writing,
)
from armnnc.options.conversion import Options
from armnnc.reports.report import Remark, Report


def destinations(models: Sequence[str], folder: str | None) -> list[str]:
    if STANDARD_STREAM in models:
        raise UsageError("standard input cannot be part of a batch; convert it alone, with -o")
    found: dict[str, str] = {}
    paths = [str(Path(folder or Path(model).parent, f"{Path(model).stem}.armnn")) for model in models]
    for model, path in zip(models, paths):
        # Some file systems ignore case.
        if (key := os.path.abspath(path).casefold()) in found:
            raise UsageError(
                f"{found[key]} and {model} would both be written to {path}; convert them to different folders"
            )
        found[key] = model
    return paths


def _converted(model: str, destination: str, attempt: Attempt, temporary_name: str) -> Report:
    try:
        report = convert_file(model, destination, attempt.options, temporary_name=temporary_name)
    except ArmnncError as error:
        show_traceback(error)
        report = error.report
    report.notes[:0] = [Remark("note", text) for text in attempt.notes]
    return report


def _job(model: str, destination: str, attempts: Sequence[Attempt], temporary_name: str) -> Report:
    """A second attempt counts only if the first is refused and the second succeeds."""
    report = _converted(model, destination, attempts[0], temporary_name)
    if report.exit_code == UnsupportedModelError.exit_code and len(attempts) > 1:
        second = _converted(model, destination, attempts[1], temporary_name)
        return second if second.file else report
    return report


def _lost_report(model: str, options: Options, lost: Lost) -> Report:
    report = new_report("convert", model, options)
    report.reason, report.exit_code = f"the conversion {lost.cause}", InternalError.exit_code
    return report


def _discard(destination: str, temporary_name: str) -> None:
    """A worker that is killed cannot remove its own temporary file."""
    with suppress(OutputError, OSError):
        StagedFile(destination, temporary_name).discard()


def _surveys(pool: Pool, models: Sequence[str], signature: str | None) -> list[Survey]:
    found = dict(pool.run([partial(survey, model, signature) for model in models]))
    return [each if isinstance(each := found[position], Survey) else Survey() for position in range(len(models))]


def _refuse_to_overwrite_others(models: Sequence[str], surveys: Sequence[Survey], paths: Sequence[str]) -> None:
    """A model's own inputs are its conversion's concern, and cost that model alone."""
    readers: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for position, (model, found) in enumerate(zip(models, surveys)):
        for file in (model, *found.weight_files):
            readers[os.path.realpath(file).casefold()][position] = file
    for position, path in enumerate(paths):
        alike = readers[os.path.realpath(path).casefold()]
        refuse_to_overwrite(path, (file for reader, file in alike.items() if reader != position))


def convert_all(
    models: Sequence[str],
    folder: str | None,
    options: Options,
    delivery: Delivery,
    pool: Pool,
    progress: Callable[[str, int, int], None],
) -> list[Report]:
    paths, names = destinations(models, folder), [staging_name() for _ in models]
    reports: dict[int, Report] = {}
    with ExitStack() as stack:
        for path, name in zip(paths, names):
            stack.callback(_discard, path, name)
        if STANDARD_STREAM in (data := options.verification.data):
            saved = stack.enter_context(opened(STANDARD_STREAM)).path
            data = [saved if each == STANDARD_STREAM else each for each in data]
            options = replace(options, verification=replace(options.verification, data=data))
        stack.enter_context(pool)

        must_fit = options.shapes or options.dims or options.set_inputs
        is_needed = must_fit or any(map(would_replace, [*paths, *delivery.paths]))
        surveys = _surveys(pool, models, options.signature) if is_needed else [Survey()] * len(models)
        weights = [file for found in surveys for file in found.weight_files]
        delivery.check(data=[*models, *weights, *options.data_paths])
        _refuse_to_overwrite_others(models, surveys, paths)
        if folder:
            with writing(folder):
                os.makedirs(folder, exist_ok=True)

        progress("converting", 0, len(models))
        jobs = [partial(_job, *job) for job in zip(models, paths, attempts_for_each(surveys, options), names)]
        for position, result in pool.run(jobs):
            reports[position] = _lost_report(models[position], options, result) if isinstance(result, Lost) else result
            progress("converting", len(reports), len(models))
    return [reports[position] for position in range(len(models))]
