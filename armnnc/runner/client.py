"""Loads files on a real Arm NN, and runs samples through them."""

import math
import os
from collections.abc import Sequence
from typing import Self

import numpy as np

from armnnc.files import PathLike
from armnnc.network import Binding, Network, TensorInfo
from armnnc.network.tensor import Array
from armnnc.platforms import DEFAULT_RELEASE, OLDEST_RELEASE
from armnnc.runner.command import command_line, program_of
from armnnc.runner.connection import Connection, EndedError, Part
from armnnc.runner.errors import RejectedError, RunnerError
from armnnc.runner.greeting import Greeting
from armnnc.runner.options import RunnerOptions
from armnnc.samples.streams import Carried
from armnnc.serializer.compatibility import is_too_new
from armnnc.serializer.reader import read_network

# What the armnn-run of armnnc 0.1 says to a verb that it does not know.
_OLD_USAGE = "usage: see the top of armnn_run.cpp"
# What that of armnnc 0.2 says to the requests that came later.
_OLD_REFUSALS = {("options", "no file is loaded"), ("carry", "unknown request carry")}
_DEVICES = {"emulated": " (emulated)", "software": " (software GPU)"}


def can_bind_by_name(bindings: Sequence[Binding]) -> bool:
    """Applications bind by name, so we do wherever the names allow it."""
    names = [each.name for each in bindings]
    return len(set(names)) == len(names) and not any("\0" in name for name in names)


def _keys(role: bytes, bindings: Sequence[Binding]) -> list[bytes]:
    if can_bind_by_name(bindings):
        return [role + b"=" + each.name.encode(errors="surrogateescape") for each in bindings]
    return [role + b"#%d" % each.id for each in bindings]


def _raw(arrays: Sequence[Array], infos: Sequence[TensorInfo]) -> list[Part]:
    stored = (np.ascontiguousarray(array, info.data_type.dtype) for array, info in zip(arrays, infos, strict=True))
    return [array.reshape(-1).view(np.uint8).data for array in stored]


def _array(raw: bytearray, info: TensorInfo) -> Array:
    dtype = info.data_type.dtype
    # CpuAcc writes 255 for true.
    flat = np.frombuffer(raw, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(raw, dtype)
    return flat.reshape(info.shape)


class Runner:
    """One armnn-run, for any number of files in turn. It starts when first needed, and again after a crash.

    `command` is a path, "auto" for the runner that was built here, or a command line such as `ssh board armnn-run`.
    """

    _verb = "serve"

    def __init__(self, command: PathLike, options: RunnerOptions | None = None) -> None:
        self.command, self.options = command, options or RunnerOptions()
        self.name = program_of(command)
        self.greeting: Greeting | None = None
        self.is_loaded = False
        self._connection: Connection | None = None
        self._inputs: list[TensorInfo] = []
        self._outputs: list[TensorInfo] = []
        self._carried: list[TensorInfo] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self.is_loaded = False

    def describe(self) -> str:
        backends = ", ".join(self.options.backends)
        if not self.greeting:
            return f"Arm NN on {backends}"
        idle_gpu = self.greeting.device == "software" and "GpuAcc" not in self.options.backends
        return f"{self.greeting.runtime} on {backends}{'' if idle_gpu else _DEVICES.get(self.greeting.device, '')}"

    def load(self, content: Part, network: Network | None = None, carried: Sequence[Carried] = ()) -> None:
        """Replaces the file loaded before. `network` spares reading `content` again.

        The `carried` tensors stay in the runner, and `run` neither takes nor gives them.
        """
        network = network or read_network(memoryview(content))
        self._load(content, network)
        if carried:
            self._carry(network, carried)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Inputs and outputs are in the file's order and types."""
        self._require_loaded()
        return self._arrays(self._ask("run", _raw(inputs, self._inputs)), self._outputs)

    def state(self) -> list[Array]:
        """The carried tensors, as the next run will get them."""
        self._require_loaded()
        return self._arrays(self._ask("state"), self._carried) if self._carried else []

    def restore(self, state: Sequence[Array] | None = None) -> None:
        """Sets the carried tensors; by default to their initial values."""
        self._require_loaded()
        if self._carried:
            self._ask("restore", [] if state is None else _raw(state, self._carried))

    def _require_loaded(self) -> None:
        if not self.is_loaded:
            raise RunnerError("the runner has no file loaded")

    def _arrays(self, results: Sequence[bytearray], infos: Sequence[TensorInfo]) -> list[Array]:
        try:
            return [_array(result, info) for result, info in zip(results, infos, strict=True)]
        except ValueError as error:
            raise self._nonsense("outputs") from error

    def _nonsense(self, what: str) -> RunnerError:
        return RunnerError(f"{self.name} wrote no usable {what}; is it armnn-run?")

    def _load(self, content: Part, network: Network) -> list[bytearray]:
        self.is_loaded = False
        if not self._connection:
            self._start()
        assert self.greeting is not None
        greeting, options = self.greeting, self.options
        if greeting.release and is_too_new(greeting.release, network, memoryview(content)):
            raise self._too_new(greeting.release)
        limit = min(math.ceil(options.timeout) + 5, 2**31)
        settings = f"{limit} {','.join(options.backends)} {options.fp16:d} {options.fast_math:d}".encode()
        keys = [*_keys(b"i", network.inputs), *_keys(b"o", network.outputs)]
        try:
            answer = self._ask("load", [settings, content, *keys])
        except RejectedError as error:
            # A release between two targets loads some files of the later one, so it has had its chance.
            is_older = not error.declined and greeting.is_before(DEFAULT_RELEASE)
            if is_older and is_too_new(OLDEST_RELEASE, network, memoryview(content)):
                raise self._too_new(OLDEST_RELEASE) from error
            raise
        self._inputs = [each.info for each in network.inputs]
        self._outputs = [each.info for each in network.outputs]
        self._carried = []
        self.is_loaded = True
        return answer

    def _too_new(self, target: str) -> RejectedError:
        assert self.greeting is not None
        return RejectedError(
            f"the file is too new for {self.greeting.runtime}, which {self.name} has; "
            f"convert the source with --target {target}"
        )

    def _carry(self, network: Network, carried: Sequence[Carried]) -> None:
        self.is_loaded = False
        parts: list[Part] = []
        for each in carried:
            parts += [b"%d %d" % each.positions_in(network), each.initial_bytes()]
        self._ask("carry", parts)
        inputs, outputs = zip(*(each.positions_in(network) for each in carried))
        self._carried = [self._inputs[position] for position in inputs]
        self._inputs = [info for position, info in enumerate(self._inputs) if position not in inputs]
        self._outputs = [info for position, info in enumerate(self._outputs) if position not in outputs]
        self.is_loaded = True

    def _start(self) -> None:
        options = self.options
        try:
            connection = Connection(command_line(self.command, options.backends), self._verb, options.timeout)
        except EndedError as error:
            if _OLD_USAGE in str(error):
                raise self._outdated() from error
            raise
        self.greeting = connection.greeting
        if missing := [name for name in options.backends if name not in self.greeting.backends]:
            connection.close()
            raise RunnerError(
                f"{self.name} has no {' or '.join(missing)}; its back ends are {', '.join(self.greeting.backends)}"
            )
        self._connection = connection
        if options.threads or options.kernel_folder:
            numbers = f"{options.threads or 0} {options.tune:d}".encode()
            self._ask("options", [numbers, os.fsencode(options.kernel_folder or "")])

    def _outdated(self) -> RunnerError:
        return RunnerError(
            f"{self.name} belongs to an older release of armnnc; build it again, with "
            f"`armnnc runner build --backend {self.options.backends[0]}` or from `armnnc runner source`"
        )

    def _ask(self, word: str, parts: Sequence[Part] = ()) -> list[bytearray]:
        assert self._connection is not None
        try:
            answer, results = self._connection.ask(word, parts)
        except BaseException:
            self._connection = None
            self.is_loaded = False
            raise
        if answer == "ok":
            return results
        reason = b" ".join(results).decode(errors="replace")
        if (word, reason) in _OLD_REFUSALS:
            self.close()
            raise self._outdated()
        raise RejectedError.of(self.options.backends, reason, declined=answer == "declined")
