"""A file, ours or one that Arm's tools wrote, to a network in today's weight scheme."""

import struct
from dataclasses import replace
from graphlib import TopologicalSorter

from armnnc.errors import InvalidModelError
from armnnc.network import (
    Binding,
    ConcatDescriptor,
    ConstantDescriptor,
    ConstTensor,
    DataType,
    DequantizeDescriptor,
    Layer,
    Network,
    OutputDescriptor,
    ReshapeDescriptor,
    SliceDescriptor,
    Value,
)
from armnnc.network.names import origin_by_name
from armnnc.network.narrow import WidenedTensor, can_be_widened
from armnnc.network.shapes import require
from armnnc.serializer.decoder import Decoder
from armnnc.serializer.record_format import read_record
from armnnc.serializer.records import WIDENING, Contents, Record, boolean_as_bytes
from armnnc.serializer.weight_schemes import extract_weights


def read_network(content: memoryview, name: str = "the file") -> Network:
    """The layers' shapes are as the file states them; `Network.validate` holds them against inference."""
    try:
        contents = Decoder(content).read()
        network = _assemble(contents)
        network.variants = list(map(_assemble, contents.variants))
    except (ValueError, TypeError, LookupError, OverflowError, struct.error) as error:
        cause = "an offset is out of range" if isinstance(error, struct.error | TypeError | LookupError) else error
        raise InvalidModelError(f"{name} is a truncated or damaged .armnn file: {cause}") from error
    try:
        for graph, stored in zip((network, *network.variants), (contents, *contents.variants)):
            graph.record = read_record(stored.conversion, graph)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidModelError(f"{name} has a damaged or unknown record of its conversion: {error}") from error
    return network


def _running_order(records: list[Record]) -> list[int]:
    sources = {index: [source for source, _ in record.inputs] for index, record in enumerate(records)}
    require(all(source < len(records) for listed in sources.values() for source in listed), "a connection dangles")
    if all(source < index for index, listed in sources.items() for source in listed):
        return list(sources)
    return list(TopologicalSorter(sources).static_order())


def _operands(network: Network, record: Record, made: dict[int, tuple[Value, ...]]) -> list[Value]:
    operands = [made[layer][slot] for layer, slot in record.inputs]
    for slot, seen in record.overrides.items():
        info = operands[slot].info
        if seen != info and not (info.data_type is DataType.Boolean and seen == boolean_as_bytes(info)):
            require(seen == info.with_shape(seen.shape), "an input slot overrides more than a shape")
            operands[slot] = network.add_layer(ReshapeDescriptor(seen.shape), operands[slot]).output
    return operands


def _widened_by(record: Record, operands: list[Value]) -> ConstTensor | None:
    """The narrow constant, if the record is the Dequantize that the writer puts after one."""
    if record.name != WIDENING or not isinstance(record.descriptor, DequantizeDescriptor):
        return None
    (narrow,) = operands
    fits = narrow.is_constant and can_be_widened(narrow.info)
    require(fits and record.outputs[0] == narrow.info.with_type(DataType.Float32), "a constant cannot be widened")
    return narrow.constant


def _restored(layer: Layer) -> Layer:
    layer.origin = origin_by_name(layer)
    is_copy = isinstance(layer.descriptor, ReshapeDescriptor | SliceDescriptor)
    layer.pinned = is_copy and layer.inputs[0].shape == layer.outputs[0].shape
    return layer


def _assemble(contents: Contents) -> Network:
    network = Network()
    schemes = contents.schemes
    made: dict[int, tuple[Value, ...]] = {}
    inputs: dict[int, Binding] = {}
    outputs: dict[int, Binding] = {}
    # By the identity of the stored tensor, which the writer may have given several layers.
    constants: dict[int, Value] = {}
    widened: dict[int, Value] = {}
    for index in _running_order(contents.records):
        record = contents.records[index]
        layer = record.descriptor
        operands = _operands(network, record, made)
        if record.binding_id is not None:
            is_output = isinstance(layer, OutputDescriptor)
            (value,) = made[index] = tuple(operands if is_output else map(Value, record.outputs))
            key = record.binding_id if schemes.binding_ids else index
            (outputs if is_output else inputs)[key] = Binding(record.name, record.binding_id, value)
        elif isinstance(layer, ConstantDescriptor) and layer.tensor:
            require(record.outputs[0].shape == layer.tensor.info.shape, "a constant has two shapes")
            made[index] = (constants.setdefault(id(layer.tensor), network.add_constant(layer.tensor)),)
        elif narrow := _widened_by(record, operands):
            made[index] = (widened.setdefault(id(narrow), network.add_constant(WidenedTensor(narrow))),)
        else:
            layer, weights = extract_weights(layer, schemes)
            if isinstance(layer, ConcatDescriptor) and record.overrides:
                layer = replace(layer, copy_inputs=True)
            operands += map(network.add_constant, weights)
            require(operands and record.outputs, f"layer {record.name!r} lacks inputs or outputs")
            network.layers.append(_restored(Layer(layer, operands, record.outputs, record.name)))
            made[index] = network.layers[-1].outputs
    network.inputs = [inputs[key] for key in contents.input_ids]
    network.outputs = [outputs[key] for key in contents.output_ids]
    require(network.outputs, "it has no outputs")
    require(len(network.inputs) == len(inputs), "an input layer is not listed")
    return network
