"""Runs a narrow file on real numbers: with its own weights and ranges, but rounding no tensor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.network import DataType, Layer, Tensor, TensorInfo, Trait, Value
from armnnc.network.graph import blaming
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate
from armnnc.reference.evaluator import Evaluator
from armnnc.reference.numbers import decode, encode


def is_real(value: Value) -> bool:
    return value.data_type.is_float or value.info.is_scaled


def real_info(value: Value) -> TensorInfo:
    return TensorInfo(value.shape) if value.info.is_scaled or value.data_type is DataType.Float16 else value.info


def as_real(value: Value, array: Array) -> Array:
    """`array` holds the value's stored elements, or real numbers already."""
    if value.info.is_scaled and array.dtype == value.data_type.dtype:
        return decode(value.info, array)
    return array.astype(real_info(value).data_type.dtype, copy=False)


def as_stored(value: Value, array: Array) -> Array:
    """`array` is as for `as_real`."""
    if value.info.is_scaled and array.dtype != value.data_type.dtype:
        return encode(value.info, np.nan_to_num(array.astype(np.float32, copy=False)))
    with np.errstate(all="ignore"):
        return array.astype(value.data_type.dtype, copy=False)


def saturated(value: Value, real: Array) -> Array:
    if not (value.info.is_scaled and value.data_type.is_quantized):
        return real
    limits = np.iinfo(value.data_type.dtype)
    return real.clip(*decode(value.info.with_shape([2]), np.array([limits.min, limits.max])))


def unsaturated(layer: Layer, operands: list[Array]) -> list[Array]:
    """The layer's results on real numbers, before its output's range clips them."""
    descriptor, given, made = layer.descriptor, layer.inputs[0].quantization, layer.outputs[0].quantization
    if isinstance(descriptor, nn.PadDescriptor) and made:
        descriptor = replace(descriptor, pad_value=(descriptor.pad_value - made.offset) * made.scale)
    # Real numbers may stand in for plain integers too, such as weights with a scale of 1.
    tensors = [
        Tensor(TensorInfo(value.shape) if array.dtype == np.float32 else real_info(value), array)
        for value, array in zip(layer.inputs, operands)
    ]
    with blaming(layer):
        results = evaluate(descriptor, tensors, [real_info(value) for value in layer.outputs])
    if layer.traits & (Trait.MOVES_DATA | Trait.SELECTS) and given and made and given != made:
        # These copy the stored numbers, whatever scale their output states.
        return [(results[0] / np.float32(given.scale) + (given.offset - made.offset)) * np.float32(made.scale)]
    return results


class UnroundedEvaluator(Evaluator):
    def constant(self, value: Value) -> Array:
        return as_real(value, value.data)

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        results = unsaturated(layer, self.operands(layer, *given))
        return [saturated(value, array) for value, array in zip(layer.outputs, results)]
