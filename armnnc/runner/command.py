"""Turns what the user gave as `--runner` into a command line."""

import os
import shlex
import shutil
from collections.abc import Sequence

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.runner.cache import built_runner
from armnnc.runner.errors import RunnerError


def _words(command: str) -> list[str]:
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def command_line(runner: PathLike, backends: Sequence[str]) -> list[str]:
    """An existing path is never split into words. No shell is involved."""
    if runner == "auto":
        return [os.fspath(built_runner(backends))]
    if os.path.exists(runner) or not isinstance(runner, str):
        return [os.path.abspath(runner)]
    try:
        program, *arguments = _words(runner)
    except ValueError as error:
        raise UsageError(f"the runner must be auto, a path or a command: {error}") from error
    return [os.path.expanduser(program), *arguments]


def program_of(runner: PathLike) -> str:
    """For messages and reports. The rest of a command may hold a password."""
    if runner == "auto" or os.path.exists(runner) or not isinstance(runner, str):
        return os.fspath(runner)
    try:
        words = _words(runner)
    except ValueError:
        words = runner.split()
    return next((word for word in words if "=" not in word), "")


def check_command(runner: PathLike, backends: Sequence[str] = ("CpuRef",)) -> None:
    """Starts nothing, so a mistake shows before any work is done."""
    try:
        program = command_line(runner, backends)[0]
    except RunnerError as error:
        raise UsageError(str(error)) from error
    if "=" in program and not os.path.exists(program):
        raise UsageError("no shell starts the runner, so put `env` before the variables that it needs")
    if not shutil.which(program):
        raise UsageError(f"the runner {program} {'is no program' if os.path.exists(program) else 'does not exist'}")
