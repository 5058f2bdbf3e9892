"""Converts many models, carrying on past failures."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from armnnc.api.conversion import convert_file
from armnnc.api.recording import new_report
from armnnc.api.survey import Survey, survey
from armnnc.cli.debugging import show_traceback
from armnnc.cli.delivery import Delivery
from armnnc.cli.pool import Lost, Pool
from armnnc.cli.sizes import Attempt, attempts_for
from armnnc.errors import ArmnncError, InternalError, OutputError, UnsupportedModelError, UsageError
from armnnc.files import (
    STANDARD_STREAM,
    PathLike,
    StagedFile,
    make_folder_for,
    opened,
    refuse_to_overwrite,
    staging_name,
    would_replace,
)
from armnnc.options.conversion import Options
from armnnc.reports.report import Remark, Report


class Job(NamedTuple):
    model: str
    destination: str
    options: Options
    header: str | None = None
    class_name: str | None = None
    # The inputs and symbols for which it has options of its own, which are never left out.
    own_names: Collection[str] = ()
    # Whether it is left alone while nothing changes.
    is_stamped: bool = False
    # One that is not still has its files protected, and its say in which options fit some model.
    is_wanted: bool = True

    @property
    def outputs(self) -> list[str]:
        return [self.destination, self.header] if self.header else [self.destination]


def jobs_for(models: Sequence[str], folder: str | None, options: Options) -> list[Job]:
    if STANDARD_STREAM in models:
        raise UsageError("standard input cannot be part of a batch; convert it alone, with -o")
    return [Job(each, str(Path(folder or Path(each).parent, f"{Path(each).stem}.armnn")), options) for each in models]


def _refuse_collisions(jobs: Sequence[Job]) -> None:
    found: dict[str, str] = {}
    for job in jobs:
        for path in job.outputs:
            # Some file systems ignore case.
            if (key := os.path.realpath(path).casefold()) in found:
                raise UsageError(
                    f"{found[key]} and {job.model} would both be written to {path}; convert them to different folders"
                )
            found[key] = job.model


def _converted(job: Job, attempt: Attempt, temporary_name: str) -> Report:
    try:
        report = convert_file(job.model, job.destination, attempt.options, temporary_name=temporary_name)
    except ArmnncError as error:
        show_traceback(error)
        report = error.report or _failed(new_report("convert", job.model, attempt.options), error)
    report.notes[:0] = [Remark("note", text) for text in attempt.notes]
    return report


def _failed(report: Report, error: ArmnncError) -> Report:
    report.verdict = "error"
    report.reason = str(error)
    report.exit_code = error.exit_code
    return report


def _made(job: Job, attempts: Sequence[Attempt], temporary_name: str) -> Report:
    """A second attempt counts only if the first is refused and the second succeeds."""
    report = _converted(job, attempts[0], temporary_name)
    if report.exit_code == UnsupportedModelError.exit_code and len(attempts) > 1:
        second = _converted(job, attempts[1], temporary_name)
        report = second if second.file else report
    if job.header and report.file:
        from armnnc.api.headers import write_header

        try:
            write_header(job.destination, job.header, class_name=job.class_name)
        except ArmnncError as error:
            return _failed(report, error)
    return report


def _done(job: Job, found: Survey, attempts: Sequence[Attempt], temporary_name: str) -> Report:
    if not job.is_stamped:
        return _made(job, attempts, temporary_name)
    from armnnc.cli.stamps import Stamp

    stamp = Stamp([job.model, *found.weight_files], job.outputs, job.options, attempts, job.class_name)
    if report := stamp.unchanged_report():
        report.unchanged = True
        return report
    report = _made(job, attempts, temporary_name)
    stamp.save(report)
    return report


def _lost_report(job: Job, lost: Lost) -> Report:
    report = new_report("convert", job.model, job.options)
    report.reason, report.exit_code = f"the conversion {lost.cause}", InternalError.exit_code
    return report


def _discard(destination: str, temporary_name: str) -> None:
    """A worker that is killed cannot remove its own temporary file."""
    with suppress(OutputError, OSError):
        StagedFile(destination, temporary_name).discard()


def _surveys(pool: Pool, jobs: Sequence[Job]) -> list[Survey]:
    found = dict(pool.run([partial(survey, job.model, job.options.signature) for job in jobs]))
    return [each if isinstance(each := found[position], Survey) else Survey() for position in range(len(jobs))]


def _refuse_to_overwrite_others(jobs: Sequence[Job], surveys: Sequence[Survey]) -> None:
    """A model's own inputs are its conversion's concern, and cost that model alone."""
    readers: defaultdict[str, dict[int, PathLike]] = defaultdict(dict)
    for position, (job, found) in enumerate(zip(jobs, surveys)):
        for file in (job.model, *found.weight_files, *job.options.data_paths):
            readers[os.path.realpath(file).casefold()][position] = file
    for position, job in enumerate(jobs):
        alike = readers[os.path.realpath(job.destination).casefold()]
        refuse_to_overwrite(job.destination, (file for reader, file in alike.items() if reader != position))


def _with_data(job: Job, standard_input: PathLike) -> Job:
    verification = job.options.verification
    data = [standard_input if each == STANDARD_STREAM else each for each in verification.data]
    return job._replace(options=replace(job.options, verification=replace(verification, data=data)))


def _needs_survey(job: Job) -> bool:
    options = job.options
    return bool(options.shapes or options.dims or options.set_inputs or job.is_stamped) or would_replace(
        job.destination
    )


def convert_all(
    jobs: Sequence[Job], delivery: Delivery, pool: Pool, progress: Callable[[str, int, int], None]
) -> list[Report]:
    _refuse_collisions(jobs)
    names = [staging_name() for _ in jobs]
    reports: dict[int, Report] = {}
    with ExitStack() as stack:
        for job, name in zip(jobs, names):
            stack.callback(_discard, job.destination, name)
        if any(STANDARD_STREAM in job.options.verification.data for job in jobs):
            saved = stack.enter_context(opened(STANDARD_STREAM)).path
            jobs = [_with_data(job, saved) for job in jobs]
        stack.enter_context(pool)

        is_needed = any(map(_needs_survey, jobs)) or any(map(would_replace, delivery.paths))
        surveys = _surveys(pool, jobs) if is_needed else [Survey()] * len(jobs)
        weights = [file for found in surveys for file in found.weight_files]
        data = dict.fromkeys(path for job in jobs for path in job.options.data_paths)
        delivery.check(data=[*(job.model for job in jobs), *weights, *data])
        _refuse_to_overwrite_others(jobs, surveys)
        wanted = [(job, found, name) for job, found, name in zip(jobs, surveys, names) if job.is_wanted]
        for path in (path for job, _, _ in wanted for path in job.outputs):
            make_folder_for(path)

        progress("converting", 0, len(wanted))
        calls = [
            partial(_done, job, found, attempts_for(found, surveys, job.options, job.own_names), name)
            for job, found, name in wanted
        ]
        for position, result in pool.run(calls):
            reports[position] = _lost_report(wanted[position][0], result) if isinstance(result, Lost) else result
            progress("converting", len(reports), len(wanted))
    return [reports[position] for position in range(len(wanted))]
