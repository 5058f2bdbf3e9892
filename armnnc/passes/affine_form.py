"""Recognises x * scale + shift, however a layer spells it."""

from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, BinaryOperation, Value
from armnnc.network.tensor import Array

_MAX_CONSTANT_SIZE = 1 << 20
_SCALES = (1e-3, 1e3)


class Affine(NamedTuple):
    """x * scale + shift."""

    x: Value
    scale: Array
    shift: Array

    def then(self, later: "Affine") -> "Affine":
        return Affine(self.x, self.scale * later.scale, self.shift * later.scale + later.shift)

    def per_channel(self, channels: int) -> tuple[Array, Array] | None:
        """The scale and the shift of each channel, if they are finite and vary along no other axis."""
        if any(array.size != (array.shape or (1,))[-1] for array in (self.scale, self.shift)):
            return None
        with np.errstate(over="ignore"):
            scale, shift = (np.resize(array, channels).astype(np.float32) for array in (self.scale, self.shift))
        return (scale, shift) if np.isfinite(scale).all() and np.isfinite(shift).all() else None


def affine_form(value: Value) -> Affine | None:
    """If one float32 layer makes the value from another of its shape, and constants."""
    descriptor = value.made_by
    if value.data_type is not F32 or value.is_pinned:
        return None
    if isinstance(descriptor, nn.ActivationDescriptor) and descriptor.function is ActivationFunction.Linear:
        return Affine(value.operands[0], np.array(descriptor.a, float), np.array(descriptor.b, float))
    if not isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
        return None
    constant_first = value.operands[0].is_constant
    x, other = value.operands[::-1] if constant_first else value.operands
    if x.is_constant or not other.is_constant or x.shape != value.shape or other.size > _MAX_CONSTANT_SIZE:
        return None
    numbers = other.data.astype(float)
    one = np.ones(())
    zero = np.zeros(())
    match descriptor.operation:
        case BinaryOperation.Add:
            return Affine(x, one, numbers)
        case BinaryOperation.Sub:
            return Affine(x, -one, numbers) if constant_first else Affine(x, one, -numbers)
        case BinaryOperation.Mul:
            return Affine(x, numbers, zero)
        case BinaryOperation.Div if not constant_first and numbers.all():
            return Affine(x, 1 / numbers, zero)
    return None


def moderate_scale(value: Value) -> tuple[Value, float] | None:
    """If the value is another times one moderate, positive number."""
    step = affine_form(value)
    if step and step.scale.size == 1 and not step.shift.any() and _SCALES[0] < step.scale.item() < _SCALES[1]:
        return step.x, step.scale.item()
    return None
