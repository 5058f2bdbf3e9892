"""What a project's model was last converted from, in a hidden file beside its output."""

import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from armnnc.errors import ArmnncError
from armnnc.files import PathLike, write_file
from armnnc.options.conversion import Options
from armnnc.reports.report import Report, to_json
from armnnc.samples.folders import data_files


def _digest(files: Iterable[PathLike], *texts: object) -> str:
    """Of their names and contents. Times are not trusted, since copies and checkouts set them as they like."""
    digest = hashlib.sha256(ascii(texts).encode())
    for path in files:
        if not os.path.isfile(path):  # a pipe can be read only once
            raise FileNotFoundError(path)
        with open(path, "rb") as stream:
            digest.update(ascii(os.fspath(path)).encode() + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _library_versions() -> Iterator[str]:
    with suppress(metadata.PackageNotFoundError):
        for requirement in metadata.requires("armnnc") or ():
            with suppress(metadata.PackageNotFoundError):
                yield "" if "extra ==" in requirement else metadata.version(re.split(r"[^\w.-]", requirement)[0])


@cache
def _tool() -> str:
    """A checkout changes while its version does not."""
    files = (each for each in Path(__file__).parents[1].rglob("*") if each.is_file() and each.suffix != ".pyc")
    code = [hashlib.sha256(each.read_bytes()).digest() for each in sorted(files) if "__pycache__" not in each.parts]
    return _digest((), code, *_library_versions(), sys.version, platform.machine())


class Stamp:
    """Made before the conversion, so that a file that changes in the meantime counts as changed."""

    def __init__(self, sources: Sequence[str], outputs: Sequence[str], options: Options, *settings: object) -> None:
        self._outputs = outputs
        self._path = Path(outputs[0]).with_name(f".{Path(outputs[0]).name}.stamp")
        self._made_from: str | None = None
        # Nothing tells whether the Arm NN behind a runner has changed.
        if options.verification.runner is None:
            with suppress(OSError, ArmnncError):  # the conversion will report it
                data = [file for path in options.data_paths for file in data_files(path)]
                labels = [options.verification.labels] if options.verification.labels else []
                self._made_from = _digest([*sources, *data, *labels], _tool(), options, *settings)

    def unchanged_report(self) -> Report | None:
        """That of the last conversion, if another would give the same, and its outputs are as it left them."""
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads(self._path.read_bytes())
            if self._made_from and (stored["made_from"], stored["made"]) == (self._made_from, _digest(self._outputs)):
                return Report.from_dict(stored["report"])
        return None

    def save(self, report: Report) -> None:
        """A verification that could not be done is tried again. Without a stamp, the model is only converted again."""
        if self._made_from and report.exit_code == 0 and (report.verified or not report.options["verify"]):
            with suppress(OSError, ArmnncError):
                stored = {"made_from": self._made_from, "made": _digest(self._outputs), "report": report.to_dict()}
                write_file(self._path, to_json(stored).encode())
