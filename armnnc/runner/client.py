"""Loads files on a real Arm NN, and runs samples through them."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from armnnc.files import PathLike
from armnnc.network import Binding, Network, TensorInfo
from armnnc.network.contract import compacted
from armnnc.network.tensor import Array
from armnnc.platforms import DEFAULT_RELEASE, OLDEST_RELEASE
from armnnc.runner.command import command_line, program_of
from armnnc.runner.connection import Connection, Part
from armnnc.runner.errors import RejectedError, RunnerError
from armnnc.runner.greeting import Greeting
from armnnc.runner.options import RunnerOptions
from armnnc.serializer.compatibility import is_too_new
from armnnc.serializer.reader import read_network
from armnnc.streams.stream import Carried

_DEVICES = {"emulated": " (emulated)", "software": " (software GPU)"}


def can_bind_by_name(bindings: Sequence[Binding]) -> bool:
    """Applications bind by name, so we do wherever the names allow it."""
    names = [each.name for each in bindings]
    return len(set(names)) == len(names) and not any("\0" in name for name in names)


def _keys(bindings: Sequence[Binding]) -> list[bytes]:
    if can_bind_by_name(bindings):
        return [b"=" + each.name.encode(errors="surrogateescape") for each in bindings]
    return [b"#%d" % each.id for each in bindings]


def _raw(array: Array, info: TensorInfo) -> Part:
    return np.ascontiguousarray(array, info.data_type.dtype).reshape(-1).view(np.uint8).data


def _array(raw: bytearray, info: TensorInfo) -> Array:
    dtype = info.data_type.dtype
    # CpuAcc writes 255 for true.
    flat = np.frombuffer(raw, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(raw, dtype)
    return flat.reshape(info.shape)


class _Loaded(NamedTuple):
    """A graph's inputs, and those of its outputs that are not carried. It holds no weights."""

    inputs: list[tuple[str, TensorInfo]]
    outputs: list[tuple[str, TensorInfo]]


class Runner:
    """One armnn-run, for any number of files in turn. It starts when first needed, and again after a crash.

    `command` is a path, "auto" for the runner that was built here, or a command line such as `ssh board armnn-run`.
    """

    _verb = "serve"

    def __init__(self, command: PathLike, options: RunnerOptions | None = None) -> None:
        self.command, self.options = command, options or RunnerOptions()
        self.name = "the runner" if command == "auto" else program_of(command)
        self.greeting: Greeting | None = None
        self._connection: Connection | None = None
        self._graphs: dict[int, _Loaded] = {}
        self._input_keys: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._graphs = {}

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def describe(self) -> str:
        backends = ", ".join(self.options.backends)
        if not self.greeting:
            return f"Arm NN on {backends}"
        idle_gpu = self.greeting.device == "software" and "GpuAcc" not in self.options.backends
        return f"{self.greeting.runtime} on {backends}{'' if idle_gpu else _DEVICES.get(self.greeting.device, '')}"

    def load(self, content: Part, network: Network | None = None) -> None:
        """The graph that any host gets, in place of the file loaded before. `network` spares reading it again."""
        self._replace_file(content, network or read_network(memoryview(content)))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Of the file that `load` took. Inputs and outputs are in its order and types."""
        if len(inputs) != len(self._loaded(0).inputs):
            raise ValueError(f"the file takes {len(self._loaded(0).inputs)} inputs, not {len(inputs)}")
        return self._run(0, dict(enumerate(inputs)), 0)

    def load_graph(self, content: Part, graph: int, network: Network, carried: Sequence[Carried]) -> None:
        """One more graph of a file. The `carried` outputs stay in the runner."""
        self._load(content, graph, network)
        if not carried:
            return
        names = [each.name for each in network.outputs]
        parts: list[Part] = [b"%d" % graph]
        for each in carried:
            parts += [b"%d %d %d %d" % (names.index(each.output.name), *each.storage), self._key_of(each.input)]
        self._ask("carry", parts)
        kept = {each.output.name for each in carried}
        inputs, outputs = self._graphs[graph]
        self._graphs[graph] = _Loaded(inputs, [each for each in outputs if each[0] not in kept])

    def unload_graph(self, graph: int) -> None:
        self._ask("unload", [b"%d" % graph])
        del self._graphs[graph]

    def run_graph(self, graph: int, changed: Mapping[str, Array], position: int) -> dict[str, Array]:
        """The other inputs stay as they were. `position` says how many rows the caches have been given."""
        inputs, outputs = self._loaded(graph)
        given = {at: changed[name] for at, (name, _) in enumerate(inputs) if name in changed}
        return dict(zip((name for name, _ in outputs), self._run(graph, given, position)))

    def get_inputs(self, inputs: Sequence[Binding]) -> list[Array]:
        """As the next run will get them."""
        parts = [part for each in inputs for part in (b"%d" % each.info.num_bytes, self._key_of(each))]
        return self._arrays(self._ask("get", parts), [each.info for each in inputs]) if inputs else []

    def set_inputs(self, inputs: Sequence[Binding], arrays: Sequence[Array]) -> None:
        """They stay until they are set or carried again."""
        parts: list[Part] = []
        for each, array in zip(inputs, arrays, strict=True):
            parts += [b"%d" % each.info.num_bytes, self._key_of(each), _raw(compacted(array), each.info)]
        if parts:
            self._ask("set", parts)

    def _key_of(self, binding: Binding) -> bytes:
        return self._input_keys.get(binding.name) or _keys([binding])[0]

    def _loaded(self, graph: int) -> _Loaded:
        if graph not in self._graphs:
            raise RunnerError("the runner has no file loaded")
        return self._graphs[graph]

    def _run(self, graph: int, changed: Mapping[int, Array], position: int) -> list[Array]:
        inputs, outputs = self._graphs[graph]
        parts: list[Part] = [b"%d %d" % (graph, position)]
        for at, array in changed.items():
            parts += [b"%d" % at, _raw(array, inputs[at][1])]
        return self._arrays(self._ask("run", parts), [info for _, info in outputs])

    def _arrays(self, results: Sequence[bytearray], infos: Sequence[TensorInfo]) -> list[Array]:
        try:
            return [_array(result, info) for result, info in zip(results, infos, strict=True)]
        except ValueError as error:
            raise self._nonsense("outputs") from error

    def _nonsense(self, what: str) -> RunnerError:
        return RunnerError(f"{self.name} wrote no usable {what}; is it armnn-run?")

    def _replace_file(self, content: Part, network: Network, graph: int = 0) -> list[bytearray]:
        if self._graphs:
            self._ask("close")
            self._graphs = {}
        return self._load(content, graph, network)

    def _load(self, content: Part, graph: int, network: Network) -> list[bytearray]:
        self.start()
        assert self.greeting is not None
        greeting, options = self.greeting, self.options
        if greeting.release and is_too_new(greeting.release, network, memoryview(content)):
            raise self._too_new(greeting.release)
        limit = min(math.ceil(options.timeout) + 5, 2**31)
        settings = f"{graph} {limit} {','.join(options.backends)} {options.fp16:d} {options.fast_math:d}".encode()
        keys = [*(b"i" + key for key in _keys(network.inputs)), *(b"o" + key for key in _keys(network.outputs))]
        try:
            answer = self._ask("load", [settings, content, *keys])
        except RejectedError as error:
            # A release between two targets loads some files of the later one, so it has had its chance.
            is_older = not error.declined and greeting.is_before(DEFAULT_RELEASE)
            if is_older and is_too_new(OLDEST_RELEASE, network, memoryview(content)):
                raise self._too_new(OLDEST_RELEASE) from error
            raise
        self._input_keys = dict(zip((each.name for each in network.inputs), _keys(network.inputs)))
        self._graphs[graph] = _Loaded(
            [(each.name, each.info) for each in network.inputs], [(each.name, each.info) for each in network.outputs]
        )
        return answer

    def _too_new(self, target: str) -> RejectedError:
        assert self.greeting is not None
        return RejectedError(
            f"the file is too new for {self.greeting.runtime}, which {self.name} has; "
            f"convert the source with --target {target}"
        )

    def start(self) -> None:
        """Unless it is running."""
        if self._connection:
            return
        options = self.options
        connection = Connection(command_line(self.command, options.backends), self._verb, options.timeout)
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

    def _ask(self, word: str, parts: Sequence[Part] = ()) -> list[bytearray]:
        assert self._connection is not None
        try:
            answer, results = self._connection.ask(word, parts)
        except BaseException:
            self._connection = None
            self._graphs = {}
            raise
        if answer == "ok":
            return results
        reason = b" ".join(results).decode(errors="replace")
        raise RejectedError.of(self.options.backends, reason, declined=answer == "declined")
