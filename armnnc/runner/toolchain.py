"""Compiles programs against an Arm NN in some folder."""

import shutil
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from armnnc.runner.errors import RunnerError
from armnnc.runner.programs import call

SYSTEM_PREFIXES = (Path("/usr/local"), Path("/usr"))
SERIALIZER = "armnnSerializer"
# A flag with quotation marks in it would not serve both a shell's $(...) and make.
_SETTINGS = "armnnc_settings.h"


def _folder_with(prefix: Path, name: str, places: list[str]) -> Path | None:
    found = (path for top in ("", "usr/") for place in places for path in sorted(prefix.glob(f"{top}{place}{name}")))
    return next((path.parent for path in found), None)


@dataclass(frozen=True)
class Installation:
    """`own_libc` is the folder of a C library that came with Arm NN, and that its programs must run on."""

    headers: Path
    libraries: Path
    # The library that reads files: the serializer's, which has the deserializer in it, or else the deserializer's own.
    reader: str
    backends: Path | None
    own_libc: Path | None

    @classmethod
    def under(cls, prefix: Path) -> "Installation":
        """`prefix` is an installation prefix, a system's root, or an unpacked release with its libraries on top."""
        places = [f"lib/{sysconfig.get_config_var('MULTIARCH')}/", "lib/*-linux-gnu*/", "lib/", "lib64/", ""]
        header = _folder_with(prefix, "armnnDeserializer/IDeserializer.hpp", ["include/"])
        if not header:
            raise RunnerError(f"{prefix} has no include/armnnDeserializer/IDeserializer.hpp")
        for reader in (SERIALIZER, "armnnDeserializer"):
            if libraries := _folder_with(prefix, f"lib{reader}.so", places):
                break
        else:
            raise RunnerError(
                f"the Arm NN in {prefix} cannot load .armnn files: it has neither libarmnnSerializer.so nor "
                "libarmnnDeserializer.so. Build it with -DBUILD_ARMNN_SERIALIZER=1"
            )
        backends = _folder_with(libraries, "*_backend.so", ["", "armnn*/", "armnn*/*/"])
        is_system = prefix in (*SYSTEM_PREFIXES, Path("/"))
        own_libc = None if is_system else _folder_with(prefix, "libc.so.6", places)
        return cls(header.parent, libraries, reader, backends, own_libc)

    def flags(self, include: Path) -> list[str]:
        """To compile and link with, after the sources. `compile` fills the folder `include`."""
        flags = ["-std=c++17", f"-isystem{include}", f"-include{include / _SETTINGS}"]
        flags += [f"-L{self.libraries}", "-larmnn", f"-l{self.reader}", "-pthread"]
        linking = ["--allow-shlib-undefined", "--disable-new-dtags", f"-rpath={self.libraries}"]
        if self.own_libc:
            linking += [f"-rpath={self.own_libc}", f"--dynamic-linker={next(self.own_libc.glob('ld-linux*'))}"]
        return flags + [word for option in linking for word in ("-Xlinker", option)]

    def compile(self, output: Path, *sources: str | Path, compiler: str = "g++") -> None:
        """`sources` may hold further objects and flags. The headers are copied to an `include` beside `output`."""
        # A whole system's headers would shadow the compiler's own.
        include = output.with_name("include")
        for folder in self.headers.glob("armnn*/"):
            shutil.rmtree(include / folder.name, ignore_errors=True)
            shutil.copytree(folder, include / folder.name)
        (include / _SETTINGS).write_text(f'#define ARMNNC_BACKENDS_FOLDER "{self.backends}"\n' if self.backends else "")
        call(compiler, "-O1", *sources, *self.flags(include), "-o", output)
