"""Runs the source in its own runtime, and gives the tensors that verification asks for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from armnnc.allocator import KEPT_BYTES
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample
from armnnc.samples.pixels import as_the_source_takes
from armnnc.verification.pairing.dynamic import dynamic_nodes
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.source.process import CannotRunError, SourceProcess, TimeLimitError

# By the source's keys.
SourceTensors = dict[str, Array]


class SourceRunner:
    """With `in_float`, its dynamic-range nodes get their weights as floats, and so quantise nothing at run time."""

    def __init__(
        self, pairing: Pairing, process: SourceProcess, wanted: Sequence[str], *, keep_state: bool, in_float: bool
    ) -> None:
        process.require_runtime()
        self._pairing, self._process, self._wanted = pairing, process, wanted
        self._keep_state, self._in_float = keep_state, in_float
        self._outputs, self._loaded = list(pairing.outputs.values()), False
        self._begun: SourceTensors | None = None
        self._sample_bytes = 0

    def _as_the_source_takes(self, sample: Sample) -> SourceTensors:
        converted, frames = dict(self._pairing.departures.fixed), self._pairing.departures.record.pixels
        for name, key in self._pairing.inputs.items():
            port = self._pairing.graph.port(key)
            array = sample[name]
            if name in frames:
                array = as_the_source_takes(frames[name], array, port.data_type, port.quantization)
            array = array if port.data_type is None else array.astype(port.data_type.dtype, copy=False)
            converted[key] = array.reshape(()) if port.shape == () and array.shape == (1,) else array
        return converted

    def _load(self, example: SourceTensors) -> None:
        graph: Any = self._pairing.graph
        nodes, wanted = self._pairing.nodes, [key for key in self._wanted if key not in example]
        if graph.format == "tflite":
            from armnnc.verification.source.tflite_job import tflite_job

            job = tflite_job(
                graph, nodes, example, self._outputs, wanted, keep_state=self._keep_state, in_float=self._in_float
            )
        else:
            from armnnc.verification.source.onnx_job import onnx_job

            in_float = list(dynamic_nodes(self._pairing).values()) if self._in_float else []
            try:
                job = onnx_job(graph, nodes, example, wanted or self._outputs, self._process, in_float)
            except ValueError as error:
                raise CannotRunError("ONNX Runtime takes only names and paths in UTF-8") from error
        self._process.ask("load", graph.format, *job)
        self._loaded = True

    def _run(self, given: SourceTensors) -> SourceTensors:
        if self._begun is None:
            self._process.begin_run(given)
        self._begun = None
        tensors = given | self._process.finish_run()
        self._sample_bytes = sum(array.nbytes for array in tensors.values())
        hidden = [key for key in self._wanted if key not in tensors and key not in self._outputs]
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
        self._process.begin_run(self._begun)
        return chain([first], attempts)

    def first_usable(
        self, attempts: Iterable[Sample], is_good: Callable[[SourceTensors], bool]
    ) -> tuple[Sample, SourceTensors, bool]:
        """The first inputs on which the source's tensors are good, or else the first that it takes; and which it is."""
        taken, refusal = None, None
        for sample in attempts:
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
            if self._keep_state or is_good(tensors):
                return sample, tensors, True
            taken = taken or (sample, tensors, False)
        if taken is None:
            assert refusal
            raise refusal
        return taken

    def has_usable_outputs(self, tensors: SourceTensors) -> bool:
        outputs = (tensors[key] for key in self._pairing.outputs.values())
        return all(
            not np.isnan(array).any() and np.isfinite(array).any() for array in outputs if array.dtype.kind == "f"
        )
