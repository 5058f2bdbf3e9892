"""A network to a file."""

from collections import Counter
from typing import BinaryIO

from armnnc.network import (
    Binding,
    CastDescriptor,
    ConcatDescriptor,
    ConstantDescriptor,
    ConstTensor,
    DataType,
    DepthwiseConvolution2dDescriptor,
    DequantizeDescriptor,
    InputDescriptor,
    Network,
    OutputDescriptor,
    ReshapeDescriptor,
    Value,
)
from armnnc.network.narrow import WidenedTensor
from armnnc.network.shapes import require
from armnnc.platforms import DEFAULT_RELEASE
from armnnc.serializer.encoder import Encoder
from armnnc.serializer.record_format import record_as_json
from armnnc.serializer.records import WIDENING, Contents, OutputSlot, Record, Schemes, boolean_as_bytes
from armnnc.serializer.weight_schemes import embed_weights
from armnnc.target import Target

# Loading takes Arm NN the cube of a constant's readers, as in a recurrence. So each so many get a Constant layer of
# their own. Those share their bytes in the file, but not in memory.
_MAX_READERS, _MAX_REPEATED_BYTES = 64, 1 << 20


def write_network(network: Network, stream: BinaryIO, release: str = DEFAULT_RELEASE) -> None:
    plain, *variants = (_Flattener(each, Target(release)).contents() for each in (network, *network.variants))
    Encoder().write(plain._replace(variants=variants), stream)


def _binding_ids(bindings: list[Binding]) -> list[int]:
    ids = [binding.id for binding in bindings]
    require(len(set(ids)) == len(ids), f"binding ids {ids} repeat")
    return ids


class _Flattener:
    def __init__(self, network: Network, target: Target) -> None:
        self._network, self._target = network, target
        self._records: list[Record] = []
        self._slots: dict[Value, OutputSlot] = {}
        self._reads: Counter[Value] = Counter()
        self._stored: dict[Value, ConstantDescriptor] = {}
        self._schemes = Schemes()
        if not target.takes_weights_as_inputs:
            has_depthwise = any(
                isinstance(layer.descriptor, DepthwiseConvolution2dDescriptor) for layer in network.layers
            )
            self._schemes = Schemes(weights_layout=0 if has_depthwise else 1, constants_as_inputs=0)

    def contents(self) -> Contents:
        network = self._network
        for name, binding_id, value in network.inputs:
            self._slots[value] = self._add(Record(InputDescriptor(), name, (), (value.info,), binding_id))
        for layer in network.layers:
            descriptor, inputs = embed_weights(layer.descriptor, layer.inputs, self._schemes)
            infos = tuple(value.info for value in layer.outputs)
            record = Record(descriptor, layer.name, tuple(map(self._connect, inputs)), infos)
            if isinstance(descriptor, CastDescriptor) and inputs[0].data_type is DataType.Boolean:
                record = record._replace(overrides={0: boolean_as_bytes(inputs[0].info)})
            if isinstance(descriptor, ConcatDescriptor) and descriptor.copy_inputs:
                # Arm NN copies all inputs if a slot overrides its tensor's info, even with the same one.
                record = record._replace(overrides={0: inputs[0].info})
            index = self._add(record).layer
            self._slots.update((value, OutputSlot(index, slot)) for slot, value in enumerate(layer.outputs))
        for name, binding_id, value in network.outputs:
            self._add(Record(OutputDescriptor(), name, (self._connect(value),), (), binding_id))
        ids = _binding_ids(network.inputs), _binding_ids(network.outputs)
        return Contents(self._records, *ids, self._schemes, record_as_json(network.record))

    def _add(self, record: Record) -> OutputSlot:
        self._target.require_loads(record.descriptor, record.outputs)
        for info in record.outputs:
            require(info.num_dimensions <= 5, f"{record.name!r} has rank {info.num_dimensions}; Arm NN allows 5")
        self._records.append(record)
        return OutputSlot(len(self._records) - 1, 0)

    def _connect(self, value: Value) -> OutputSlot:
        if value.constant:
            is_due = self._reads[value] % _MAX_READERS == 0 and value.info.num_bytes <= _MAX_REPEATED_BYTES
            self._reads[value] += 1
            if is_due or value not in self._slots:
                self._slots[value] = self._add_constant(value, value.constant)
        require(value in self._slots, "a value is used that no earlier layer of this network makes")
        return self._slots[value]

    def _add_constant(self, value: Value, tensor: ConstTensor) -> OutputSlot:
        info = tensor.info
        if isinstance(tensor, WidenedTensor) and self._target.widens_constants:
            narrow = self._add_constant(value, tensor.narrow)
            return self._add(Record(DequantizeDescriptor(), WIDENING, (narrow,), (info,)))
        if self._schemes.weights_layout:
            return self._add_stored(value, tensor)
        # Under the old layout 23.08 permutes every constant like depthwise weights. One row survives that.
        row = self._add_stored(value, ConstTensor(info.with_shape((1, 1, 1, info.num_elements)), tensor.data.ravel()))
        return self._add(Record(ReshapeDescriptor(info.shape), "", (row,), (info,)))

    def _add_stored(self, value: Value, tensor: ConstTensor) -> OutputSlot:
        """Each time with the same descriptor, by which the encoder knows to share the bytes."""
        descriptor = self._stored.setdefault(value, ConstantDescriptor(tensor))
        return self._add(Record(descriptor, "", (), (tensor.info,)))
