"""What lets a PC run the accelerated back ends: an emulated Arm core, and a software GPU that poses as a Mali."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from armnnc.runner.programs import call
from armnnc.runner.sources import NATIVE
from armnnc.runner.toolchain import Installation

_CROSS = "aarch64-linux-gnu-"
EMULATION_PACKAGES = {"qemu-aarch64": "qemu-user", f"{_CROSS}g++": "g++-aarch64-linux-gnu"}
# With these in its environment, Mesa builds a kernel three times as fast and runs it slower, which suits tiny graphs.
QUICK_KERNEL_BUILDS = {"GALLIVM_PERF": "nopt", "LP_NATIVE_VECTOR_WIDTH": "128"}
_GPU_ACC_INCLUDES = (
    *(f"src/{name}" for name in ("armnn", "armnnUtils", "backends", "profiling")),
    *(f"profiling{name}" for name in ("", "/common/include", "/client/include")),
    "third-party",
    "third-party/fmt/include",
)


class Device(NamedTuple):
    """What a program is built with, the shell text before its path in the launcher, and what only armnn-run needs."""

    compiler: str = "g++"
    extras: tuple[str | Path, ...] = ()
    launch: str = "exec"
    instruments: tuple[str | Path, ...] = ()


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def emulated_core(home: Path, armnn: Installation) -> Device:
    qemu_release = int(re.findall(r"version (\d+)", call("qemu-aarch64", "--version"))[0])
    clock, plugin = NATIVE / "instruction_clock.c", home / "counter.so"
    call("gcc", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={2 if qemu_release >= 9 else 1}", clock, "-o", plugin)
    call(f"{_CROSS}gcc", "-O2", "-c", clock, "-o", home / "clock.o")
    launch = (
        "export ARMNN_RUN_DEVICE=emulated\n"
        f'[ "$1" = profile ] && export ARMNN_RUN_COUNTS=instructions QEMU_PLUGIN={_quoted(plugin)}\n'
        f"exec qemu-aarch64 -cpu cortex-a76 -E LD_LIBRARY_PATH={_quoted(armnn.libraries)}"
    )
    return Device(f"{_CROSS}g++", (), launch, (home / "clock.o", "-Wl,--export-dynamic-symbol=clock_gettime"))


def _compile_gpu_acc(source: Path, headers: list[Path], output: Path) -> None:
    """As one unit, which is many times quicker. A few file-local names clash, and are renamed."""
    folders = [source / "src/backends" / name for name in ("aclCommon", "cl", "cl/workloads")]
    lines = []
    for number, file in enumerate(file for folder in folders for file in sorted(folder.glob("*.cpp"))):
        if "SequenceLstm" in file.name:
            lines.append("#define CalcAclAxis LstmAxis")
        lines += ["#undef g_AclConvertPolicy", f"#define g_AclConvertPolicy policy{number}", f'#include "{file}"']
    unit, unfinished = output.with_suffix(".cpp"), output.with_suffix(".part")
    unit.write_text("\n".join(lines) + "\n")
    includes = [f"-I{folder}" for folder in (*headers, *(source / name for name in _GPU_ACC_INCLUDES))]
    defines = ["-DNDEBUG", "-DARMCOMPUTECL_ENABLED", "-DFMT_HEADER_ONLY"]
    call("g++", "-std=c++17", "-w", "-c", unit, "-o", unfinished, *defines, *includes)
    unfinished.replace(output)


def software_gpu(home: Path, armnn: Installation, say: Callable[[str], None]) -> Device:
    root, include, libraries = home / "root", home / "gpu-include", armnn.libraries
    include.mkdir(exist_ok=True)
    for pattern in ("armnn*", "flatbuffers", *(f"*/{name}" for name in ("arm_compute", "support", "half", "CL"))):
        for folder in armnn.headers.glob(pattern):
            (include / folder.name).unlink(missing_ok=True)
            (include / folder.name).symlink_to(folder)
    backend, shim = home / "gpu_acc.o", libraries / "libOpenCL.so"
    if not backend.exists():
        say("Compiling GpuAcc, which takes about a minute.")
        _compile_gpu_acc(root / "source", [include], backend)
    clang_headers = max(root.glob("usr/lib/**/opencl-c-base.h")).parent
    defines = [f'-DROOT="{root}"', f'-DCLANG_HEADERS="{clang_headers}"']
    loader = ["-Wl,--no-as-needed,--allow-shlib-undefined", f"{shim}.1"]
    call("gcc", "-shared", "-fPIC", NATIVE / "as_mali.c", "-o", shim, f"-I{include}", *defines, *loader)
    launch = (
        "export ARMNN_RUN_DEVICE=software RUSTICL_ENABLE=llvmpipe RUSTICL_FEATURES=fp16\n"
        f"export OCL_ICD_VENDORS={_quoted(root / 'etc/OpenCL/vendors/rusticl.icd')}\n"
        '[ "$1" = profile ] && export ARMNN_RUN_COUNTS=launches\n'
        "exec"
    )
    extras = (backend, libraries / "libarm_compute.so", libraries / "libflatbuffers.a", "-Wl,--no-as-needed", shim)
    return Device("g++", extras, launch)
