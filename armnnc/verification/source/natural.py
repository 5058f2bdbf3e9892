"""Runs the source as an application would: on inputs of their own length, with caches that start empty and grow."""

from collections.abc import Iterable, Mapping

import numpy as np

from armnnc.network import Binding, DataType, Network, TensorInfo, Value
from armnnc.network.contract import Cache, Mask, Primed
from armnnc.network.names import STATE_IN, STATE_OUT
from armnnc.network.tensor import Array
from armnnc.parsers.scope import Lowerable
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import Sample
from armnnc.samples.lengths import shape_at
from armnnc.streams.graphs import Graphs
from armnnc.streams.supplied import supplied_input
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.source.process import SourceProcess
from armnnc.verification.source.runtime import SourceRuntime


def growing_axes(graph: Lowerable, pairing: Pairing) -> dict[str, int]:
    """For each cache that a host fills row by row, and whose length the source leaves open."""
    caches = pairing.network.contract.roles(Cache).items()
    declared = ((name, role.axis, graph.port(pairing.inputs[name]).shape) for name, role in caches)
    return {
        name: axis for name, axis, shape in declared if axis is not None and (not shape or isinstance(shape[axis], str))
    }


class NaturalSource:
    """It takes what a Session takes, and gives real values by the names of the file's outputs."""

    def __init__(self, graph: Lowerable, file: Network, graphs: Graphs, process: SourceProcess) -> None:
        self._graphs = graphs
        self._stream = stream = graphs.largest
        self._flag = stream.decoding.branch if stream.decoding else ""
        primer = graphs.primers[-1] if graphs.primers else None
        self._carried = [
            each
            for each in (*stream.carried, *(primer.carried if primer else ()))
            if not each.input.name.endswith(STATE_IN)
        ]
        self._supplied = [each for each in stream.supplied if each.name not in stream.contract.length_inputs]
        self._pairing = pairing = Pairing(graph, self._bindings(file))
        self.growing = growing_axes(graph, pairing)
        self._runtime = SourceRuntime(pairing, process, list(pairing.outputs.values()), (), any_length=True)
        self.reset()

    def _bindings(self, file: Network) -> Network:
        """Those of all the file's graphs, as the whole source has them."""
        interface, whole = self._graphs.interface, Network()
        inputs = [*interface.inputs, *self._supplied, *(each.input for each in self._carried)]
        inputs += [Binding(self._flag, 0, Value(TensorInfo((1,), DataType.Boolean)))] if self._flag else []
        outputs = [*interface.outputs, *(each.output for each in self._carried)]
        whole.inputs, whole.outputs = inputs, [each for each in outputs if not each.name.endswith(STATE_OUT)]
        whole.record = file.record.but(conditions={}, empty_outputs=[])
        unused = {key: each for key, each in interface.contract.unused.items() if key != self._flag}
        whole.contract = interface.contract.but(unused=unused, decoding=None)
        return whole

    def reset(self) -> None:
        self._position = 0
        self._memory = {each.input.name: self._real(each.input, each.initial) for each in self._carried}
        for name, axis in self.growing.items():
            self._memory[name] = self._memory[name].take([], axis)

    def _real(self, binding: Binding, array: Array) -> Array:
        """If only the file has quantised the input."""
        data_type = self._pairing.graph.port(self._pairing.inputs[binding.name]).data_type
        is_real = data_type is not None and data_type.is_float and binding.name not in self._stream.contract.frames
        return decode(binding.info, array) if is_real and binding.info.is_scaled else array

    def _supply(self, tokens: int) -> Iterable[tuple[str, Array]]:
        contract = self._stream.contract
        for binding in self._supplied:
            role, lengths = contract.input(binding.name).role, contract.rooms | {self._graphs.tokens: tokens}
            shape = shape_at(binding.info.shape, contract.sizes_of(binding.name), lengths)
            if isinstance(role, Mask):
                role, shape = role.but(layout="front"), (*shape[:-1], self._position + tokens)
            natural = binding._replace(value=Value(binding.info.with_shape(shape)))
            yield binding.name, self._real(binding, supplied_input(natural, role, self._position, tokens, {}))

    def run(self, sample: Sample, tokens: int = 1) -> dict[str, Array] | None:
        """None if the source gives no numbers for these inputs. Raises CannotRunError if it rejects them."""
        given = {each.name: self._real(each, sample[each.name]) for each in self._graphs.interface.inputs}
        given |= dict(self._supply(tokens)) | self._memory
        given |= {self._flag: np.array([self._position > 0])} if self._flag else {}
        run = self._runtime.first_usable([given], self._has_numbers)
        made = {name: run.tensors[key] for name, key in self._pairing.outputs.items()}
        primed = self._stream.contract.roles(Primed)
        for each in (each for each in self._carried if not (self._position and each.input.name in primed)):
            self._memory[each.input.name] = made[each.output.name]
        self._position += tokens
        counts = self._pairing.departures.counts
        outputs = (each for each in self._graphs.interface.outputs if each.name not in counts)
        return {each.name: self._as_real(each, made[each.name]) for each in outputs} if run.is_good else None

    def _has_numbers(self, tensors: Mapping[str, Array]) -> bool:
        shown = (tensors[self._pairing.outputs[each.name]] for each in self._graphs.interface.outputs)
        return not self._pairing.departures.misfit(tensors) and not any(np.isnan(each).any() for each in shown)

    @staticmethod
    def _as_real(binding: Binding, array: Array) -> Array:
        return decode(binding.info, array) if binding.info.is_scaled and array.dtype.kind != "f" else array
