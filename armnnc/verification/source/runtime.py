"""Runs the source in its own runtime, and gives the tensors that verification asks for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from armnnc.allocator import KEPT_BYTES
from armnnc.network.contract import Noise
from armnnc.network.tensor import Array
from armnnc.parsers.source import Node
from armnnc.samples.arrays import Sample
from armnnc.samples.lengths import cut
from armnnc.samples.pixels import as_the_source_takes
from armnnc.verification.pairing.dynamic import dynamic_nodes
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.source.process import CannotRunError, SourceProcess, TimeLimitError

# By the source's keys.
SourceTensors = dict[str, Array]


class SourceRun(NamedTuple):
    sample: Sample
    tensors: SourceTensors
    attempt: int  # the sample's position among those tried
    is_good: bool


def with_a_float_form(pairing: Pairing) -> list[Node]:
    """The dynamic nodes that can be made to compute in float."""
    nodes = list(dynamic_nodes(pairing).values())
    if not nodes or pairing.graph.format == "tflite":
        return nodes
    from armnnc.verification.source.onnx_rewrites import FLOAT_FORMS

    return [node for node in nodes if node.raw.op_type in FLOAT_FORMS]


class SourceRuntime:
    """The nodes `in_float` get their weights as floats, and so quantise nothing at run time."""

    def __init__(
        self,
        pairing: Pairing,
        process: SourceProcess,
        wanted: Sequence[str],
        in_float: Sequence[Node],
        *,
        keep_state: bool = False,
        any_length: bool = False,
    ) -> None:
        process.require_runtime()
        self._pairing, self._process, self._wanted = pairing, process, wanted
        self._keep_state, self._in_float = keep_state, in_float
        self._any_length = any_length
        self._outputs, self._loaded = list(pairing.outputs.values()), False
        self._begun: SourceTensors | None = None
        self._sample_bytes = 0
        # If not all the wanted tensors are needed for now: which.
        self.only: list[str] | None = None

    def _as_the_source_takes(self, sample: Sample) -> SourceTensors:
        pairing = self._pairing
        contract = pairing.network.contract
        converted, pixels = dict(pairing.departures.fixed), contract.frames
        told = {
            symbol: int(sample[name].item()) for name, symbol in pairing.departures.lengths.items() if name in sample
        }
        for binding in (binding for binding in pairing.network.inputs if binding.name in pairing.inputs):
            key, array = pairing.inputs[binding.name], sample[binding.name]
            port = pairing.graph.port(key)
            array = cut(array, [each for each in contract.input(binding.name).axes if each.symbol in told], told)
            if binding.name in pixels:
                array = as_the_source_takes(pixels[binding.name], array, port.data_type, port.quantization)
            else:
                array = array.reshape(array.shape[array.ndim - len(pairing.source_shape(binding)) :])
            converted[key] = array if port.data_type is None else array.astype(port.data_type.dtype, copy=False)
        for key in (key for key in converted if pairing.graph.port(key).is_double):
            converted[key] = converted[key].astype(np.float64)
        return converted

    def _load(self, example: SourceTensors) -> None:
        graph: Any = self._pairing.graph
        nodes, wanted = self._pairing.nodes, [key for key in self._wanted if key not in example]
        if graph.format == "tflite":
            from armnnc.verification.source.tflite_job import tflite_job

            job = tflite_job(
                graph, nodes, example, self._outputs, wanted, keep_state=self._keep_state, in_float=bool(self._in_float)
            )
        else:
            from armnnc.verification.source.onnx_job import onnx_job

            try:
                noise = [key for key, role in self._pairing.network.contract.roles(Noise).items() if role.is_padded]
                job = onnx_job(
                    graph,
                    nodes,
                    example,
                    wanted or self._outputs,
                    self._process,
                    self._in_float,
                    noise,
                    any_length=self._any_length or bool(self._pairing.departures.lengths),
                )
            except ValueError as error:
                raise CannotRunError("ONNX Runtime takes only names and paths in UTF-8") from error
        self._process.ask("load", graph.format, *job)
        self._loaded = True

    def _run(self, given: SourceTensors) -> SourceTensors:
        if self._begun is None:
            self._process.begin_run(given, self.only)
        self._begun = None
        tensors = given | self._process.finish_run()
        self._sample_bytes = sum(array.nbytes for array in tensors.values())
        hidden = [key for key in self.only or self._wanted if key not in tensors and key not in self._outputs]
        if hidden and self._pairing.graph.format == "tflite":
            # Some operators exist only in a delegate, which shows nothing but a model's outputs.
            self._outputs += hidden
            self._load(given)
            return self._run(given)
        return tensors

    def run_ahead(self, attempts: Iterator[Sample]) -> Iterator[Sample]:
        """Has the source begin on the first attempt while the file is judged. The result is for `first_usable`.

        The two processes then hold a sample each, so this is only for those whose memory they would keep anyway.
        """
        if not self._loaded or self._sample_bytes > KEPT_BYTES or (first := next(attempts, None)) is None:
            return attempts
        self._begun = self._as_the_source_takes(first)
        self._process.begin_run(self._begun, self.only)
        return chain([first], attempts)

    def run_all(self, samples: Sequence[Sample]) -> list[SourceRun] | None:
        """In one request, which takes longer than a small model does. None unless all are plainly usable."""
        if not self._loaded:
            return None
        given = list(map(self._as_the_source_takes, samples))
        try:
            runs = [inputs | made for inputs, made in zip(given, self._process.ask("run_all", given, self.only))]
        except CannotRunError:
            self._loaded = not self._process.restart_if_dead()
            return None
        is_good = all(tensors.keys() >= {*(self.only or ())} and self.has_usable_outputs(tensors) for tensors in runs)
        return [SourceRun(sample, tensors, 0, True) for sample, tensors in zip(samples, runs)] if is_good else None

    def first_usable(self, attempts: Iterable[Sample], is_good: Callable[[SourceTensors], bool]) -> SourceRun:
        """The first inputs on which the source's tensors are good, or else the first that it takes."""
        taken, refusal = None, None
        for attempt, sample in enumerate(attempts):
            given = self._begun or self._as_the_source_takes(sample)
            if not self._loaded:
                self._load(given)
            try:
                tensors = self._run(given)
            except TimeLimitError:
                raise
            except CannotRunError as error:
                refusal = refusal or error
                # A crash, such as from an integer division by zero, may be these inputs' doing too.
                self._loaded = not self._process.restart_if_dead()
                continue
            if missing := [key for key in self._pairing.outputs.values() if key not in tensors]:
                raise CannotRunError(f"the source runtime gives no tensor for the output {missing[0]!r}")
            if is_good(tensors):
                return SourceRun(sample, tensors, attempt, True)
            taken = taken or SourceRun(sample, tensors, attempt, False)
        if taken is None:
            raise refusal or CannotRunError("there is no such sample")
        return taken

    def has_usable_outputs(self, tensors: SourceTensors) -> bool:
        outputs = (tensors[key] for key in self._pairing.outputs.values())
        return not self._pairing.departures.misfit(tensors) and all(
            not np.isnan(array).any() and np.isfinite(array).any() for array in outputs if array.dtype.kind == "f"
        )
