"""Loads files on a real Arm NN, and runs samples through them."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from armnnc.files import PathLike
from armnnc.network import Network
from armnnc.network.graph import Binding
from armnnc.network.tensor import Array
from armnnc.runner.command import command_line, program_of
from armnnc.runner.connection import Connection, EndedError, Greeting, Part
from armnnc.runner.errors import RejectedError, RunnerError
from armnnc.runner.options import RunnerOptions
from armnnc.serializer.reader import read_network

# Arm NN knows only its library's version.
_RELEASES = {"22.0.0": "20.08", "33.0.0": "23.08"}
# What the armnn-run of armnnc 0.1 says to a verb that it does not know.
_OLD_USAGE = "usage: see the top of armnn_run.cpp"
_DEVICES = {"emulated": " (emulated)", "software": " (software GPU)"}


def _keys(role: bytes, ends: Sequence[Binding]) -> list[bytes]:
    """Applications bind by name, so that is tested wherever the names allow it."""
    names = [end.name.encode(errors="surrogateescape") for end in ends]
    if len(set(names)) == len(names) and not any(b"\0" in name for name in names):
        return [role + b"=" + name for name in names]
    return [role + b"#%d" % end.id for end in ends]


def _array(raw: bytearray, end: Binding) -> Array:
    dtype = end.info.data_type.dtype
    # CpuAcc writes 255 for true.
    flat = np.frombuffer(raw, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(raw, dtype)
    return flat.reshape(end.info.shape)


class Runner:
    """One armnn-run, for any number of files in turn. It starts when first needed, and again after a crash.

    `command` is a path, "auto" for the runner that was built here, or a command line such as `ssh board armnn-run`.
    """

    _verb = "serve"

    def __init__(self, command: PathLike, options: RunnerOptions | None = None) -> None:
        self.command, self.options = command, options or RunnerOptions()
        self.name = program_of(command)
        self.greeting: Greeting | None = None
        self._connection: Connection | None = None
        self._network: Network | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._network = None

    def describe(self) -> str:
        backends = ", ".join(self.options.backends)
        if not self.greeting:
            return f"Arm NN on {backends}"
        release = _RELEASES.get(self.greeting.library, f"with library version {self.greeting.library}")
        idle_gpu = self.greeting.device == "software" and "GpuAcc" not in self.options.backends
        return f"Arm NN {release} on {backends}{'' if idle_gpu else _DEVICES.get(self.greeting.device, '')}"

    def load(self, content: Part, network: Network | None = None) -> None:
        """Replaces the file loaded before. `network` spares reading `content` again."""
        self._load(content, network or read_network(memoryview(content)))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Inputs and outputs are in the file's order and types."""
        if not (network := self._network):
            raise RunnerError("the runner has no file loaded")
        raw = [
            np.asarray(array, end.info.data_type.dtype).tobytes()
            for array, end in zip(inputs, network.inputs, strict=True)
        ]
        results = self._ask("run", raw)
        try:
            return [_array(result, end) for result, end in zip(results, network.outputs, strict=True)]
        except ValueError as error:
            raise RunnerError(f"{self.name} wrote no usable outputs; is it armnn-run?") from error

    def _load(self, content: Part, network: Network) -> list[bytearray]:
        self._network, options = None, self.options
        if not self._connection:
            self._start()
        limit = min(math.ceil(options.timeout) + 5, 2**31)
        settings = f"{limit} {','.join(options.backends)} {options.fp16:d} {options.fast_math:d}".encode()
        answer = self._ask("load", [settings, content, *_keys(b"i", network.inputs), *_keys(b"o", network.outputs)])
        self._network = network
        return answer

    def _start(self) -> None:
        command = command_line(self.command, self.options.backends)
        try:
            connection = Connection(command, self._verb, self.options.timeout)
        except EndedError as error:
            if _OLD_USAGE in str(error):
                raise RunnerError(
                    f"{self.name} belongs to an older release of armnnc; build it again, "
                    "with `armnnc runner build` or from `armnnc runner source`"
                ) from error
            raise
        self.greeting = connection.greeting
        if missing := [name for name in self.options.backends if name not in self.greeting.backends]:
            connection.close()
            raise RunnerError(
                f"{self.name} has no {' or '.join(missing)}; its back ends are {', '.join(self.greeting.backends)}"
            )
        self._connection = connection

    def _ask(self, word: str, parts: Sequence[Part] = ()) -> list[bytearray]:
        assert self._connection is not None
        try:
            answer, results = self._connection.ask(word, parts)
        except BaseException:
            self._connection = self._network = None
            raise
        if answer != "ok":
            reason = b" ".join(results).decode(errors="replace")
            raise RejectedError.of(self.options.backends, reason, declined=answer == "declined")
        return results
