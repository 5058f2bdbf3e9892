"""The forms that a layer can take. Each says what it costs, what error it makes, and how it is built.

A form holds its own scales and rounded weights, so it builds the same bytes into a draft of any size.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from armnnc import network as nn
from armnnc.accuracy.gradients import Site
from armnnc.accuracy.record import factors_of
from armnnc.builder import Builder
from armnnc.builder.emitter import F32
from armnnc.network import ConstTensor, DataType, Layer, Quantization, Tensor, Trait, Value
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import copy_layer
from armnnc.passes.workarounds.quantized import for_uint8
from armnnc.quantizer.clipping import round_trip
from armnnc.quantizer.placement import INT8
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.weights import RoundedWeights, Weights, rounded_constant, rounded_weights, spanning, weighted_sum
from armnnc.reference.evaluate import evaluate
from armnnc.reference.numbers import decode
from armnnc.target.costs import elementwise_instructions, instructions

# Beyond this range, a Sigmoid is within half a step of 0 or 1.
GATE_STEPS = spanning(-6.3, 6.3)


class Storage(NamedTuple):
    """How a tensor is held: with its channels times factors of these exponents, and rounded to these steps."""

    exponents: Array | None = None
    steps: Quantization | None = None

    @property
    def factors(self) -> Array | None:
        return None if self.exponents is None else factors_of(self.exponents)

    def round_trip(self, real: Array) -> Array:
        assert self.steps
        factors = self.factors
        return round_trip(real, self.steps) if factors is None else round_trip(real * factors, self.steps) / factors


@dataclass(eq=False)
class Form(ABC):
    """It was made for `layer`. Its inputs come as it `takes` them, and its result is held as it `gives` it."""

    layer: Layer
    takes: Sequence[Storage]
    gives: Storage
    is_narrow: ClassVar[bool] = True

    @property
    def instructions(self) -> float:
        return instructions(self.layer, in_8_bits=self.is_narrow)

    @property
    def weight_bytes(self) -> int:
        return sum(value.size for value in self.layer.inputs if value.is_constant) * (1 if self.is_narrow else 4)

    def observe(self, x: Array, result: Array) -> None:  # noqa: B027 (most need nothing)
        """Calibration shows it the layer's first input and its result."""

    def simulate(self, site: Site) -> Array | None:
        """The result with the form's own error, if it has one. The rounding to `takes` and `gives` is counted apart."""
        return None

    @abstractmethod
    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        """In real numbers, as the parsers write a quantised source. `layer` may be its own at another size."""


def rounded(b: Builder, real: Value, steps: Quantization, data_type: DataType = INT8) -> Value:
    return b.dequantize(b.quantize(real, data_type, steps))


def real_constant(b: Builder, tensor: ConstTensor) -> Value:
    return b.dequantize(b.constant(tensor.data, tensor.info.data_type, tensor.info.quantization))


def _with_weights(b: Builder, layer: Layer, x: Value, weights: Value, bias: Array) -> Sequence[Value]:
    descriptor: Any = layer.descriptor
    return [b.emit(replace(descriptor, bias_enabled=True), x, weights, b.constant(bias))]


class InFloat(Form):
    is_narrow = False

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        incoming, outgoing = self.takes[0].factors, self.gives.factors
        if Trait.WEIGHTED not in layer.traits or (incoming is None and outgoing is None):
            return copy_layer(b, layer, inputs)
        weights, bias = Weights.of(layer).between(layer, incoming, outgoing)
        return _with_weights(b, layer, inputs[0], b.constant(weights), bias)


@dataclass(eq=False)
class Weighted(Form):
    """`output_scale` is its own, or that of the clamp which it applies. `mean_input` is over calibration's samples."""

    output_scale: float
    mean_input: Array | None
    recipe: Recipe

    @cached_property
    def weights(self) -> RoundedWeights:
        layer, (x, *_), mean = self.layer, self.takes, self.mean_input
        assert x.steps
        real = Weights.of(layer).between(layer, x.factors, self.gives.factors)
        mean = mean if mean is None or x.factors is None else mean * x.factors
        return rounded_weights(layer, real, (x.steps.scale, self.output_scale), mean, self.recipe)

    def simulate(self, site: Site) -> Array:
        x, incoming, outgoing = site.operands[0], self.takes[0].factors, self.gives.factors
        result = weighted_sum(self.layer, x if incoming is None else x * incoming, self.weights)
        return result if outgoing is None else result / outgoing

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        return _with_weights(b, layer, inputs[0], real_constant(b, self.weights.weights), self.weights.bias)


def _rounded_operands(layer: Layer) -> dict[Value, ConstTensor]:
    """A Concat's constants take its own scale."""
    constants = () if isinstance(layer.descriptor, nn.ConcatDescriptor) else layer.inputs
    return {value: rounded_constant(value.data) for value in constants if value.is_constant and value.data_type is F32}


class Plain(Form):
    """A layer without weights."""

    @cached_property
    def _constants(self) -> dict[Value, ConstTensor]:
        return _rounded_operands(self.layer)

    def simulate(self, site: Site) -> Array | None:
        layer, constants = self.layer, self._constants
        if not constants:
            return None
        operands = [
            constants.get(value) or Tensor(value.info, each) for value, each in zip(layer.inputs, site.operands)
        ]
        if Trait.MOVES_DATA in layer.traits:
            stored = operands[0].info.with_shape(layer.output.shape)
            return decode(stored, evaluate(layer.descriptor, operands, [stored])[0])
        return evaluate(layer.descriptor, operands, [layer.output.info])[0]

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        constants = _rounded_operands(layer)
        inputs = [
            real_constant(b, constants[old]) if old in constants else new for old, new in zip(layer.inputs, inputs)
        ]
        return copy_layer(b, layer, inputs)


class Prelu(Plain):
    """In uint8, because CpuAcc rounds an int8 PReLU towards the stored 0, and those errors add up."""

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        def unsigned(real: Value, steps: Quantization | None) -> Value:
            return rounded(b, real, for_uint8(steps), DataType.QAsymmU8)

        constants = _rounded_operands(layer)
        operands = [
            unsigned(new, constants[old].info.quantization if old in constants else storage.steps)
            for old, new, storage in zip(layer.inputs, inputs, self.takes)
        ]
        return [unsigned(copy_layer(b, layer, operands)[0], self.gives.steps)]


class Gate(Form):
    """A Sigmoid of a tensor with a range for each channel. It tells little apart, so an 8-bit Mul will do."""

    @property
    def instructions(self) -> float:
        return super().instructions + elementwise_instructions(self.layer.output.size)

    def simulate(self, site: Site) -> Array:
        return site.with_operand(0, round_trip(site.operands[0], GATE_STEPS))

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        (x,) = inputs
        if (factors := self.takes[0].factors) is not None:
            x = rounded(b, b.mul(x, real_constant(b, rounded_constant(1 / factors, high=1))), GATE_STEPS)
        return copy_layer(b, layer, [x])
