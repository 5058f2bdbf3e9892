"""Runs a file on a real Arm NN, through the `armnn-run` program in tools/oracle."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnnc.errors import NetworkError
from armnnc.files import PathLike
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.verification.source_process import CannotRunError


def run_on_armnn(runner: PathLike, backend: str, path: Path, network: Network, inputs: Sequence[Array]) -> list[Array]:
    names = [
        word
        for flag, ends in (("-i", network.inputs), ("-o", network.outputs))
        for end in ends
        for word in (flag, end.name)
    ]
    with tempfile.TemporaryDirectory(prefix="armnnc-") as folder:
        for position, array in enumerate(inputs):
            array.tofile(Path(folder, f"i{position}.bin"))
        command = [
            os.path.abspath(runner) if os.path.exists(runner) else os.fspath(runner),
            "run",
            str(path),
            folder,
            *names,
        ]
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", env=os.environ | {"ARMNN_BACKEND": backend}
            )
        except (OSError, ValueError) as error:
            raise CannotRunError(f"cannot start {runner}: {getattr(error, 'strerror', error)}") from error
        if done.returncode:
            declined = [line for line in done.stdout.splitlines() if "not supported on requested" in line]
            reason = (declined or done.stderr.strip().splitlines()[-1:] or [f"exit status {done.returncode}"])[0]
            raise NetworkError(f"Arm NN cannot run the file on {backend}: {reason[:400]}")
        try:
            stored = [
                np.fromfile(Path(folder, f"o{position}.bin"), np.uint8) for position in range(len(network.outputs))
            ]
            return [
                (raw != 0 if end.info.data_type.dtype.kind == "b" else raw.view(end.info.data_type.dtype)).reshape(
                    end.info.shape
                )
                for raw, end in zip(stored, network.outputs)
            ]
        except (OSError, ValueError) as error:
            raise CannotRunError(f"{runner} wrote no usable outputs; is it armnn-run?") from error
