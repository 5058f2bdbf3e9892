"""Gives each integer layer a form that is exact over the range of its operands. Small ones cost nothing more."""

from collections.abc import Mapping, Sequence
from functools import partial

from armnnc import network as nn
from armnnc.builder import Builder, integers, reductions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_COMPARED_PAIRS
from armnnc.network import BinaryOperation, ComparisonOperation, Layer, ReduceOperation, Trait, UnaryOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT, IntegerRanges, input_ranges
from armnnc.network.intervals import Interval, as_remainder
from armnnc.passes.legalize.overflow import rounded_results
from armnnc.passes.rewriter import Replacement, Rewriter

_DIVISIONS = (BinaryOperation.Div, BinaryOperation.FloorDiv)


def _moved_in_two_parts(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    descriptor = layer.descriptor
    count = len(inputs) if isinstance(descriptor, nn.ConcatDescriptor) else 1
    nearest, rests = zip(*(integers.split(b, value) for value in inputs[:count]))
    for_rests = descriptor
    if isinstance(descriptor, nn.PadDescriptor) and descriptor.padding_mode is nn.PaddingMode.Constant:
        for_rests = nn.PadDescriptor(descriptor.pad_list)
    moved = b.cast(b.emit(descriptor, *nearest, *inputs[count:]), layer.output.data_type)
    return b.add(moved, b.emit(for_rests, *rests, *inputs[count:]))


def _compared_by_difference(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """A difference that wraps round or saturates is still 0 only for equal numbers."""
    x, y = inputs
    operation = layer.descriptor.choice
    if operation in (ComparisonOperation.Greater, ComparisonOperation.LessOrEqual):
        x = b.maximum(x, y)
    elif operation in (ComparisonOperation.Less, ComparisonOperation.GreaterOrEqual):
        x = b.minimum(x, y)
    is_strict = operation in (ComparisonOperation.Greater, ComparisonOperation.Less, ComparisonOperation.NotEqual)
    return (b.not_equal if is_strict else b.equal)(b.sub(x, y), 0)


def _first_extreme(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    (x,) = inputs
    arg = layer.descriptor_as(nn.ArgMinMaxDescriptor)
    combine = b.maximum if arg.function is nn.ArgMinMaxFunction.Max else b.minimum
    distances = b.abs(b.cast(b.sub(x, integers.reduced_by_halves(b, x, [arg.axis], combine)), F32))
    return reductions.arg_extreme(b, distances, arg.axis, largest=False, data_type=layer.output.data_type)


def _negated_or_absolute(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    (x,) = inputs
    return b.mul(x, b.sign(x) if layer.descriptor.choice is UnaryOperation.Abs else -1)


def _squared_difference(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    return b.square(integers.wrapping(b, BinaryOperation.Sub, *inputs))


def _wrapping(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    assert isinstance(layer.descriptor, nn.ElementwiseBinaryDescriptor)
    return integers.wrapping(b, layer.descriptor.operation, *inputs)


def _reduced(b: Builder, layer: Layer, inputs: list[Value], magnitude: float) -> Value:
    (x,) = inputs
    descriptor = layer.descriptor
    assert isinstance(descriptor, nn.ReduceDescriptor | nn.MeanDescriptor)
    if isinstance(descriptor, nn.MeanDescriptor):
        return integers.mean(b, x, descriptor.axis, magnitude)
    if descriptor.operation is ReduceOperation.Sum:
        return integers.summed(b, x, descriptor.axis, magnitude)
    combine = {ReduceOperation.Max: b.maximum, ReduceOperation.Min: b.minimum, ReduceOperation.Prod: b.mul}
    return integers.reduced_by_halves(b, x, descriptor.axis, combine[descriptor.operation])


def _sum_of_products(b: Builder, layer: Layer, inputs: list[Value], magnitude: float) -> Value:
    x, y, *bias = inputs
    if layer.output.size * x.shape[-1] > MAX_COMPARED_PAIRS:
        return _refused(b, layer, inputs)
    # Only constant weights are transposed, since moving large integers is not exact.
    is_transposed = (
        isinstance(layer.descriptor, nn.FullyConnectedDescriptor) and layer.descriptor.transpose_weight_matrix
    )
    products = b.mul(b.expand_dims(x, -1), b.expand_dims(b.move_axis(y, -1, -2) if is_transposed else y, -3))
    total = b.reshape(integers.summed(b, products, [products.rank - 2], magnitude), layer.output.shape)
    return integers.wrapping(b, BinaryOperation.Add, total, bias[0]) if bias else total


def _refused(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    raise UnsupportedModelError(
        f"Arm NN {b.target.release} computes it in float32, which is exact for integers up to {EXACT_IN_FLOAT:,}; "
        "if the inputs stay well below that, say so with --range NAME=LOW,HIGH"
    )


def _in_float(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """The layer's result is only ever rounded to a float, so its operands may be too."""
    return b.cast(b.emit(layer.descriptor, *(_as_float(b, value) for value in inputs)), layer.output.data_type)


def _cast_of_float(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    return b.cast(_as_float(b, inputs[0]), layer.output.data_type)


def _as_float(b: Builder, x: Value) -> Value:
    was_float = isinstance(x.made_by, nn.CastDescriptor) and x.operands[0].data_type is F32
    return x.operands[0] if was_float else b.cast(x, F32)


def _division_form(layer: Layer, ranges: IntegerRanges) -> Replacement | None:
    remainder = as_remainder(layer.output)
    x, y = remainder[:2] if remainder else layer.inputs
    floors = remainder.floors if remainder else layer.descriptor.choice is BinaryOperation.FloorDiv
    is_positive = min(ranges.possible(x).low, ranges.possible(y).low) >= 0
    is_small = ranges.possible(x).magnitude <= integers.SMALL_DIVIDEND
    if remainder and is_small:
        return None

    def form(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
        if is_small:
            return integers.small_quotient(b, *inputs, floors=floors, is_positive=is_positive)
        quotient, rest = integers.divided(b, *inputs, floors=floors and not is_positive)
        return rest if remainder else quotient

    return form


def _binary_form(layer: Layer, ranges: IntegerRanges) -> Replacement | None:
    operation = layer.descriptor.choice
    output = layer.output
    if operation in _DIVISIONS or as_remainder(output):
        return _division_form(layer, ranges)
    if operation is BinaryOperation.Power:
        is_small = ranges.possible(output).magnitude <= integers.SMALL_POWER
        return lambda b, _, inputs: (integers.small_power if is_small else integers.power)(b, *inputs)
    if operation is BinaryOperation.SqDiff:
        return None if ranges.fits_float(output) else _squared_difference
    adds = operation in (BinaryOperation.Add, BinaryOperation.Sub)
    return _wrapping if adds and output.data_type is I32 and ranges.overflows(output) else None


def _form_for(layer: Layer, ranges: IntegerRanges) -> Replacement | None:
    descriptor = layer.descriptor
    x = layer.inputs[0]
    output = layer.outputs[0]
    if isinstance(descriptor, nn.ReshapeDescriptor | nn.SliceDescriptor | nn.CastDescriptor):
        return None
    magnitudes = [ranges.possible(value).magnitude for value in layer.inputs]
    match descriptor:
        case nn.ElementwiseBinaryDescriptor():
            return _binary_form(layer, ranges)
        case nn.ComparisonDescriptor():
            # Rounding keeps a large number on its side of a small one.
            is_exact = min(magnitudes) < EXACT_IN_FLOAT or all(map(ranges.fits_float, layer.inputs))
            return None if is_exact else _compared_by_difference
        case nn.ArgMinMaxDescriptor():
            return None if ranges.fits_float(x) else _first_extreme
        case nn.MeanDescriptor():
            is_exact = magnitudes[0] * x.size / output.size <= integers.SMALL_DIVIDEND
            return None if is_exact else partial(_reduced, magnitude=magnitudes[0])
    # An index may have been picked from large numbers, but is small itself.
    if ranges.fits_float(output) and (Trait.PLACES in layer.traits or all(map(ranges.fits_float, layer.inputs))):
        return None
    match descriptor:
        case nn.ReduceDescriptor():
            return partial(_reduced, magnitude=magnitudes[0])
        case nn.ElementwiseUnaryDescriptor(operation=UnaryOperation.Abs | UnaryOperation.Neg):
            return _negated_or_absolute
        case nn.FullyConnectedDescriptor() | nn.BatchMatMulDescriptor():
            return partial(_sum_of_products, magnitude=magnitudes[0] * magnitudes[1])
        case nn.SpaceToBatchNdDescriptor() | nn.BatchToSpaceNdDescriptor():
            return _moved_in_two_parts
    if Trait.PLACES in layer.traits:
        return _moved_in_two_parts
    return None if all(map(ranges.fits_float, layer.inputs)) else _refused


def _forms(draft: Draft, ranges: IntegerRanges) -> dict[Layer, Replacement]:
    rounded = rounded_results(draft.network, ranges)
    found: dict[Layer, Replacement] = {}
    for layer in draft.network.layers:
        x = layer.inputs[0]
        if layer.outputs[0] in rounded:
            found[layer] = _in_float
        elif x in rounded:
            found[layer] = _cast_of_float
        elif x.data_type.is_wide_integer and not x.quantization and (form := _form_for(layer, ranges)):
            lacks_cast = form in (_moved_in_two_parts, _first_extreme) and not draft.target.has(nn.CastDescriptor)
            found[layer] = _refused if lacks_cast else form
    return found


def exact_forms(draft: Draft, given: Mapping[Value, Interval] | None = None) -> dict[Layer, Replacement]:
    """For the contract's ranges of the inputs, or for those `given`."""
    network = draft.network
    if not any(layer.inputs[0].data_type.is_wide_integer for layer in network.layers):
        return {}
    return _forms(draft, IntegerRanges(network, input_ranges(network) if given is None else given))


class ExactIntegers(Rewriter):
    work: Mapping[Layer, Replacement]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work:
            return self.keep(layer, inputs)
        if remainder := as_remainder(layer.output):
            inputs = [self.operand(layer, remainder.dividend), self.operand(layer, remainder.divisor)]
        return self.b.reshape(self.work[layer](self.b, layer, inputs), layer.output.shape)
