"""A .armnn file that stays loaded on a real Arm NN."""

import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace

from armnnc.api.loading import network_in
from armnnc.errors import UsageError
from armnnc.files import PathLike, opened
from armnnc.network import Binding, Network
from armnnc.network.tensor import Array
from armnnc.options.running import StreamOptions
from armnnc.options.text import parse_names
from armnnc.reference.numbers import decode
from armnnc.reports.report import BindingRecord, describe_bindings
from armnnc.runner import Runner, RunnerError, RunnerOptions, check_command
from armnnc.runner.hosting import RunnerHost
from armnnc.samples.arrays import as_stored
from armnnc.streams.feeder import Feeder
from armnnc.streams.graphs import Graphs


@dataclass(frozen=True)
class SessionState:
    """All that a session remembers. `tensors` has each carried input by its name, with real values if quantised."""

    tensors: dict[str, Array]
    position: int = 0
    # Of the encoder's caches, in a file that has several sizes for them.
    lengths: dict[str, int] = field(default_factory=dict)
    # Whether a decoder's caches fill from the front, if that is known.
    oldest_first: bool | None = None


def _described(interface: Network, side: Literal["inputs", "outputs"], names: Sequence[str]) -> list[BindingRecord]:
    """With the positions by which `run` takes them."""
    records = describe_bindings(interface, side)
    listed = list(dict.fromkeys([*names, *(each.name for each in records)]))
    return [replace(each, position=listed.index(each.name)) for each in records]


def _stored_state(state: SessionState, binding: Binding) -> Array:
    if binding.name not in state.tensors:
        raise UsageError(f"the state lacks the input {binding.name!r}")
    if (shape := np.shape(state.tensors[binding.name])) != binding.info.shape:
        raise UsageError(
            f"input {binding.name!r} has shape {list(binding.info.shape)}, but the state has {list(shape)}"
        )
    return as_stored(binding, state.tensors[binding.name])


def _close(runner: Runner, owner: int) -> None:
    """A forked process must not end its parent's runner."""
    if os.getpid() == owner:
        runner.close()


class Session:
    """Loads a file once on a real Arm NN, on this machine or over ssh, and runs it.

    A model's state and a decoder's caches are carried from run to run, and a decoder's mask and positions are
    supplied. `inputs` and `outputs` describe the bindings that are left, and `runtime` says what runs them.

    A file with several sizes takes any length up to its largest. Each size is loaded when it is first needed, and
    `keep_sizes` says how many stay loaded.

    `backend` may list several, in order of preference. `runner` is "auto", the path of an armnn-run, or a command
    that starts one, such as "ssh pi@board ./armnn-run". `kernel_folder` is a folder on the runner's machine.
    """

    def __init__(
        self,
        file: PathLike,
        *,
        backend: str | Sequence[str] = "CpuRef",
        runner: PathLike = "auto",
        dequantize: bool = False,
        sliding_window: bool = False,
        truncate: bool = False,
        check: bool = True,
        keep_sizes: int | None = None,
        threads: int | None = None,
        kernel_folder: PathLike | None = None,
        tune: bool = False,
        fp16: bool = False,
        fast_math: bool = False,
        timeout: float = 600.0,
    ) -> None:
        options = RunnerOptions(
            backends=parse_names(backend) if isinstance(backend, str) else tuple(backend),
            fp16=fp16,
            fast_math=fast_math,
            timeout=timeout,
            threads=threads,
            kernel_folder=kernel_folder,
            tune=tune,
        )
        streaming = StreamOptions(
            dequantize=dequantize, sliding_window=sliding_window, truncate=truncate, keep_sizes=keep_sizes
        )
        check_command(runner, options.backends)
        self._lock, self._owner = threading.Lock(), os.getpid()
        self._runner = Runner(runner, options)
        self._finalizer = weakref.finalize(self, _close, self._runner, self._owner)
        with opened(file) as model:
            network = network_in(model)
            self._graphs = graphs = Graphs(network, checks=check)
            self._host = RunnerHost(self._runner, model.content, network, keep_sizes)
            self._feeder = Feeder(graphs, self._host, streaming, trims=True)
            try:
                if len(graphs.sizes) == 1:
                    self._host.load(graphs.sizes[0])
                self._host.start(graphs.largest.carried)
            except BaseException:
                self.close()
                raise
        self.inputs = _described(graphs.interface, "inputs", graphs.largest.input_names)
        self.outputs = _described(graphs.interface, "outputs", graphs.answering.output_names)
        self.runtime = self._runner.describe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the runner, which frees the file's memory."""
        if os.getpid() == self._owner:
            with self._lock:
                self._finalizer()

    @property
    def position(self) -> int:
        """How many tokens a decoder has read, or how many runs any other model has made, since the start."""
        return self._feeder.position

    @property
    def capacity(self) -> int | None:
        """How many tokens a decoder can read before its cache is full. None for any other model."""
        decoding = self._graphs.largest.decoding
        return decoding.capacity if decoding else None

    def run(self, inputs: Mapping[Any, Any]) -> dict[str, Array]:
        """Takes arrays by name or position, and returns arrays by name.

        Floats for a quantised input are real values, and integers are the stored ones. Several samples along a
        first axis are run in turn, and their outputs are stacked.
        """
        with self._turn():
            return self._feeder.run(self._feeder.samples_of(inputs))

    def hold(self, inputs: Mapping[Any, Any]) -> None:
        """Later runs need not give these inputs. They stay in the runner until they are held again."""
        with self._turn():
            self._feeder.hold(inputs)

    def reset(self) -> None:
        """Starts again from the initial state, or from empty caches. What is held stays."""
        with self._turn():
            self._host.start(self._graphs.largest.carried)
            self._feeder.position = 0
            self._feeder.primed_lengths = {}

    def get_state(self) -> SessionState:
        with self._turn():
            lengths = dict(self._feeder.primed_lengths)
            inputs = self._graphs.remembered(lengths)
            stored = zip(inputs, self._runner.get_inputs(inputs))
            tensors = {each.name: decode(each.info, array) if each.info.is_scaled else array for each, array in stored}
            return SessionState(tensors, self.position, lengths, self._graphs.largest.stores_rows)

    def set_state(self, state: SessionState) -> None:
        """The state may come from the session of another file, if that has the same carried inputs."""
        if state.position < 0:
            raise UsageError("the position of a state must not be negative")
        if state.oldest_first not in (None, self._graphs.largest.stores_rows):
            raise UsageError("the state comes from a file that fills its caches from the other end")
        with self._turn():
            inputs = self._graphs.remembered(state.lengths)
            self._runner.set_inputs(inputs, [_stored_state(state, each) for each in inputs])
            self._feeder.position = state.position
            self._feeder.primed_lengths = state.lengths

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # Before the lock, which a fork may have copied while it was held.
        if os.getpid() != self._owner:
            raise UsageError("the session belongs to the process that opened it; open one in each process")
        with self._lock:
            if not self._finalizer.alive:
                raise UsageError("the session is closed")
            if not self._runner.is_running:
                raise RunnerError(f"{self._runner.name} has ended, and any state is lost; open a new session")
            yield
