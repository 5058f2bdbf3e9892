"""Converts TfLite and ONNX models to verified Arm NN files.

The public API is the names in `__all__` here and in `armnnc.network`. They load on first use, so that the
command's help needs no NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from armnnc.errors import (
    ArmnncError,
    CacheFullError,
    InternalError,
    InvalidModelError,
    NetworkError,
    OutputError,
    UnsupportedModelError,
    UsageError,
    VerificationError,
)
from armnnc.version import __version__

if TYPE_CHECKING:
    from armnnc.api.headers import write_header
    from armnnc.api.networks import load, run, save
    from armnnc.api.profiling import profile
    from armnnc.api.public import check, convert, diff, inspect, read_reports, verify
    from armnnc.api.session import Session, SessionState
    from armnnc.options.verification import VerifyOptions
    from armnnc.reports.comparison import Comparison
    from armnnc.reports.documents import write_report
    from armnnc.reports.profile import Profile
    from armnnc.reports.report import Report
    from armnnc.runner.errors import RunnerError

_MODULES = {
    **dict.fromkeys(("load", "run", "save"), "api.networks"),
    **dict.fromkeys(("check", "convert", "diff", "inspect", "read_reports", "verify"), "api.public"),
    **dict.fromkeys(("Session", "SessionState"), "api.session"),
    "write_header": "api.headers",
    "RunnerError": "runner.errors",
    "profile": "api.profiling",
    "Profile": "reports.profile",
    "write_report": "reports.documents",
    "Comparison": "reports.comparison",
    "Report": "reports.report",
    "VerifyOptions": "options.verification",
}

__all__ = [
    "ArmnncError",
    "CacheFullError",
    "Comparison",
    "InternalError",
    "InvalidModelError",
    "NetworkError",
    "OutputError",
    "Profile",
    "Report",
    "RunnerError",
    "Session",
    "SessionState",
    "UnsupportedModelError",
    "UsageError",
    "VerificationError",
    "VerifyOptions",
    "__version__",
    "check",
    "convert",
    "diff",
    "inspect",
    "load",
    "profile",
    "read_reports",
    "run",
    "save",
    "verify",
    "write_header",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name == "network":
        return import_module("armnnc.network")
    if name not in _MODULES:
        raise AttributeError(f"module 'armnnc' has no attribute {name!r}")
    return getattr(import_module(f"armnnc.{_MODULES[name]}"), name)
