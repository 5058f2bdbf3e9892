"""Converts many models, carrying on past failures."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from armnnc.api.conversion import convert_file
from armnnc.api.options import Options
from armnnc.errors import ArmnncError, UsageError
from armnnc.files import STANDARD_STREAM, writing
from armnnc.reports.report import Report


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


def _converted(model: str, destination: str, options: Options) -> Report:
    try:
        return convert_file(model, destination, options)
    except ArmnncError as error:
        report: Report = error.report
        return report


def _in_worker(model: str, destination: str, options: Options) -> Report:
    """Only a busy worker has a file to clear away when it is interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _converted(model, destination, options)
    except KeyboardInterrupt:
        os._exit(1)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _reports(tasks: list[tuple[str, str, Options]], jobs: int) -> Iterator[Report]:
    if jobs == 1:
        yield from (_converted(*task) for task in tasks)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(jobs, len(tasks)), context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        try:
            yield from pool.map(_in_worker, *zip(*tasks))
        except KeyboardInterrupt:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


def convert_all(
    models: Sequence[str], folder: str | None, options: Options, jobs: int, progress: Callable[[str, int, int], None]
) -> list[Report]:
    tasks = [(model, path, options) for model, path in zip(models, destinations(models, folder))]
    if folder:
        with writing(folder):
            os.makedirs(folder, exist_ok=True)
    reports: list[Report] = []
    progress("converting", 0, len(tasks))
    for report in _reports(tasks, jobs):
        reports.append(report)
        progress("converting", len(reports), len(tasks))
    return reports
