"""Layers that treat each element on its own."""

from armnnc.network.descriptor import Descriptor, descriptor, f32
from armnnc.network.enums import (
    ActivationFunction,
    BinaryOperation,
    ComparisonOperation,
    LogicalBinaryOperation,
    UnaryOperation,
)
from armnnc.network.shapes import broadcast_shape
from armnnc.network.tensor import DataType, TensorInfo
from armnnc.network.traits import Trait


class KeepsShape(Descriptor):
    """One input, and an output like it."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x


class Broadcasts(Descriptor):
    """Two inputs that broadcast against each other."""

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        return x.with_shape(broadcast_shape(x.shape, y.shape))


class Compares(Broadcasts):
    """Two inputs that broadcast, and a Boolean output."""

    def infer(self, x: TensorInfo, y: TensorInfo) -> TensorInfo:
        return super().infer(x, y).with_type(DataType.Boolean)


@descriptor(layer_type=9, tag=1)
class ActivationDescriptor(KeepsShape):
    """Linear is a*x + b, TanH is a*tanh(b*x), BoundedReLu clamps to [b, a]; LeakyReLu and Elu use a."""

    traits = Trait.UNARY | Trait.FLOAT16_SAFE

    function: ActivationFunction = ActivationFunction.Sigmoid
    a: f32 = 0.0
    b: f32 = 0.0


@descriptor(layer_type=54, tag=55)
class ElementwiseUnaryDescriptor(KeepsShape):
    """A function of one operand."""

    operation: UnaryOperation = UnaryOperation.Abs

    @property
    def traits(self) -> Trait:
        match self.operation:
            case UnaryOperation.Abs | UnaryOperation.Neg:
                return Trait.UNARY | Trait.FLOAT16_SAFE
            case UnaryOperation.Exp | UnaryOperation.Log | UnaryOperation.Rsqrt | UnaryOperation.Sqrt:
                return Trait.UNARY | Trait.PARTIAL
            case UnaryOperation.Ceil:
                return Trait.UNARY | Trait.DISCONTINUOUS
        return Trait.UNARY


@descriptor(layer_type=22, tag=24)
class FloorDescriptor(KeepsShape):
    """Rounds down."""

    traits = Trait.UNARY | Trait.DISCONTINUOUS


@descriptor(layer_type=61, tag=62, since="21.05")
class CastDescriptor(KeepsShape):
    """Converts stored numbers to the type that the output states."""

    traits = Trait.UNARY | Trait.CHANGES_TYPE


@descriptor(layer_type=35, tag=37)
class QuantizeDescriptor(KeepsShape):
    """Quantises, or requantises, as the output states."""

    traits = Trait.UNARY | Trait.CHANGES_TYPE | Trait.DISCONTINUOUS


@descriptor(layer_type=36, tag=38)
class DequantizeDescriptor(Descriptor):
    """Gives the real values of a quantised tensor."""

    traits = Trait.UNARY | Trait.CHANGES_TYPE

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_type(DataType.Float32)


@descriptor(layer_type=69, tag=70, since="23.08")
class ElementwiseBinaryDescriptor(Broadcasts):
    """Arithmetic on two operands."""

    operation: BinaryOperation = BinaryOperation.Add

    @property
    def traits(self) -> Trait:
        match self.operation:
            case BinaryOperation.Add | BinaryOperation.Sub | BinaryOperation.Mul:
                return Trait.BINARY | Trait.FLOAT16_SAFE
            case BinaryOperation.Maximum | BinaryOperation.Minimum:
                return Trait.BINARY | Trait.FLOAT16_SAFE | Trait.COMPARES
            case BinaryOperation.Power:
                return Trait.BINARY | Trait.PARTIAL
        return Trait.BINARY


@descriptor(layer_type=52, tag=53)
class ComparisonDescriptor(Compares):
    """Compares two operands."""

    traits = Trait.BINARY | Trait.COMPARES | Trait.CHANGES_TYPE | Trait.DISCONTINUOUS

    operation: ComparisonOperation = ComparisonOperation.Equal


@descriptor(layer_type=59, tag=60, since="23.08")
class LogicalBinaryDescriptor(Compares):
    """And or Or of two Boolean operands."""

    traits = Trait.BINARY

    operation: LogicalBinaryOperation = LogicalBinaryOperation.LogicalAnd


@descriptor(layer_type=41, tag=43)
class PreluDescriptor(Broadcasts):
    """The first input where it is positive, and elsewhere its product with the second."""

    traits = Trait.BINARY | Trait.FLOAT16_SAFE
