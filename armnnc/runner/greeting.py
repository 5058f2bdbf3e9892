"""The first line of an armnn-run, in which it says what it runs on."""

import re
from typing import NamedTuple

from armnnc.platforms import LIBRARY_VERSIONS
from armnnc.runner.errors import RunnerError

OPENING = b"armnn-run protocol "
_PROTOCOL = "2"


class Greeting(NamedTuple):
    """`device` is native, emulated or software; `counts` is what the runner's profile measures."""

    library: str
    device: str
    counts: str
    backends: tuple[str, ...]

    @classmethod
    def of(cls, line: bytes, runner: str) -> "Greeting":
        if line.endswith(b"\r\n"):
            raise RunnerError(f"{runner} runs on a terminal, which garbles tensors; leave out ssh's -t")
        protocol, *fields = line.removeprefix(OPENING).decode(errors="replace").split() or [""]
        if protocol != _PROTOCOL or len(fields) != len(cls._fields):
            raise RunnerError(
                f"{runner} belongs to another release of armnnc; build it again, with `armnnc runner build` or from "
                "`armnnc runner source`"
            )
        library, device, counts, backends = fields
        return cls(library, device, counts, tuple(sorted(backends.split(","))))

    @property
    def _version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"[0-9]{1,9}", self.library)[:2]))

    @property
    def release(self) -> str | None:
        """Arm NN knows only its library's version."""
        return next((release for release, version in LIBRARY_VERSIONS.items() if version == self._version), None)

    @property
    def runtime(self) -> str:
        return f"Arm NN {self.release or f'with library version {self.library}'}"

    def is_before(self, release: str) -> bool:
        return self._version < LIBRARY_VERSIONS[release]
