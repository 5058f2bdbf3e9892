"""Builds `armnn-run`, and runs files through it on a real Arm NN: here, emulated, or on a board."""

from armnnc.runner.client import Runner
from armnnc.runner.command import check_command
from armnnc.runner.errors import RejectedError, RunnerError
from armnnc.runner.options import RunnerOptions

__all__ = ["RejectedError", "Runner", "RunnerError", "RunnerOptions", "check_command"]
