"""Builds armnn-run: against an installed Arm NN, or against Debian's, unpacked in the user's cache."""

import hashlib
import json
import platform
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from armnnc.errors import UsageError
from armnnc.files import PathLike, writing
from armnnc.platforms import backend_named
from armnnc.runner import debian
from armnnc.runner.cache import INSTALLED, NATIVE_CPU_ACC, backends_in, home_of
from armnnc.runner.connection import Connection
from armnnc.runner.devices import EMULATION_PACKAGES, Device, emulated_core, software_gpu
from armnnc.runner.errors import RunnerError
from armnnc.runner.programs import require
from armnnc.runner.sources import NATIVE, RUNNER_SOURCE
from armnnc.runner.toolchain import SERIALIZER, SYSTEM_PREFIXES, Installation

Say = Callable[[str], None]
_RECIPE = "recipe.json"


class Recipe(NamedTuple):
    """How any program is built against a runner's Arm NN. On an emulated device, `starter` must start it."""

    compiler: str
    flags: list[str]
    starter: str


def recipe_of(runner: Path) -> Recipe:
    return Recipe(*json.loads(runner.with_name(_RECIPE).read_text()))


def _quietly(message: str) -> None:
    """The Say of a caller that shows nothing."""


@contextmanager
def _locked(home: Path) -> Iterator[None]:
    import fcntl  # which Windows lacks

    with writing(home):
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _build_in(home: Path, armnn: Installation, device: Callable[[], Device], say: Say) -> None:
    """Does nothing if the runner there was built from these sources and this Arm NN."""
    library = (armnn.libraries / f"lib{armnn.reader}.so").resolve()
    made_from = [*map(Path.read_bytes, sorted(NATIVE.glob("*.[ch]*"))), f"{home} {armnn} {library}".encode()]
    digest, stamp = hashlib.sha256(b"".join(made_from)).hexdigest(), home / "digest"
    launcher, program = home / "armnn-run", home / "program"
    if backends_in(home) and launcher.exists() and (home / _RECIPE).exists() and stamp.read_text() == digest:
        return
    compiler, extras, launch, instruments = device()
    has_parser = (armnn.libraries / "libarmnnTfLiteParser.so").exists() and (
        armnn.headers / "armnnTfLiteParser"
    ).exists()
    if has_parser and armnn.reader == SERIALIZER:
        instruments += ("-DWITH_TFLITE_PARSER", "-larmnnTfLiteParser")
    say(f"Compiling armnn-run against {armnn.libraries}. `armnnc runner flags` prints the flags for your own C++.")
    armnn.compile(home / "program.part", RUNNER_SOURCE, "-w", *extras, *instruments, compiler=compiler)
    (home / "backends").unlink(missing_ok=True)
    (home / "program.part").replace(program)
    launcher.write_text(f'#!/bin/sh\nulimit -c 0\n{launch} {shlex.quote(str(program))} "$@"\n')
    launcher.chmod(0o755)
    starter = home / "start"
    starter.write_text(f'#!/bin/sh\n{launch} "$@"\n')
    starter.chmod(0o755)
    flags = [*map(str, extras), *armnn.flags(home / "include")]
    (home / _RECIPE).write_text(json.dumps(Recipe(compiler, flags, "" if launch == Device().launch else str(starter))))
    stamp.write_text(digest)
    _list_backends(home)


def _list_backends(home: Path) -> None:
    connection = Connection([str(home / "armnn-run")], "serve", timeout=300)
    connection.close()
    (home / "backends").write_text(" ".join(connection.greeting.backends))


def _against_installed(armnn: Installation, say: Say) -> Path:
    require({"g++": "g++"})
    with _locked(home := home_of(INSTALLED)):
        _build_in(home, armnn, Device, say)
        _list_backends(home)  # one may have been installed since
    return home


def _is_arm64() -> bool:
    """A 32-bit system on a 64-bit kernel is not."""
    return platform.machine() in ("aarch64", "arm64") and sys.maxsize > 2**32


def _system_armnn() -> Installation | None:
    for prefix in SYSTEM_PREFIXES:
        with suppress(RunnerError):
            return Installation.under(prefix)
    return None


def debian_runner(
    backend: str = "CpuRef",
    release: str = "23.08",
    *,
    on_arm64: bool = False,
    mirror: str | None = None,
    say: Say = _quietly,
) -> Path:
    """The runner on Debian's Arm NN, whatever is installed. The first call downloads and builds it.

    CpuAcc is emulated, which also counts instructions, unless it is to run natively `on_arm64`.
    """
    if not (distribution := debian.DISTRIBUTIONS.get((release, backend))):
        offered = ", ".join(f"{name} on {number}" for number, name in debian.DISTRIBUTIONS)
        raise UsageError(f"there is no runner for {backend} on Arm NN {release}; there are {offered}")
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise RunnerError(
            "Arm NN's headers and libraries are missing, and without apt-get and dpkg they cannot be fetched. Give "
            "their folder with --prefix, or compile `armnnc runner source` on a board and use it over ssh"
        )
    is_native = on_arm64 and backend == "CpuAcc"
    packages = {"CpuAcc": EMULATION_PACKAGES, "GpuAcc": {"xz": "xz-utils"}}.get(backend, {})
    require({"g++": "g++"} | ({} if is_native else packages))
    with _locked(home := home_of(NATIVE_CPU_ACC if is_native else f"{release}-{backend}")):
        if not (home / "root").exists():
            debian.unpack(distribution, home / "root", mirror, say)
        armnn = Installation.under(home / "root")
        devices = {"CpuAcc": lambda: emulated_core(home, armnn), "GpuAcc": lambda: software_gpu(home, armnn, say)}
        _build_in(home, armnn, Device if is_native else devices.get(backend, Device), say)
    return _offering(backend, home, "")


def _offering(backend: str, home: Path, advice: str) -> Path:
    if backend not in (found := backends_in(home)):
        raise RunnerError(f"{home / 'armnn-run'} was built, but finds no {backend}, only {', '.join(found)}{advice}")
    return home / "armnn-run"


def build_runner(
    backend: str | None = None,
    *,
    release: str | None = None,
    prefix: PathLike | None = None,
    mirror: str | None = None,
    say: Say = _quietly,
) -> Path:
    """The path of an armnn-run that has the back end. `say` is told of each slow stage before it starts."""
    backend = backend and backend_named(backend)
    if prefix is not None and release:
        raise UsageError("a prefix decides the release, so give only one of them")
    armnn = Installation.under(Path(prefix).resolve()) if prefix is not None else None if release else _system_armnn()
    if armnn:
        home = _against_installed(armnn, say)
        is_board = platform.machine().startswith(("aarch64", "arm"))
        if backend is None:
            return home / "armnn-run"
        # A PC's own Arm NN has no accelerated back end to install.
        if prefix is not None or is_board or backend in backends_in(home):
            return _offering(backend, home, f"; on Debian 13 it is in libarmnn-{backend.lower()}-backend33")
    return debian_runner(backend or "CpuRef", release or "23.08", on_arm64=_is_arm64(), mirror=mirror, say=say)
