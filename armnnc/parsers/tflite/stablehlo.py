"""The StableHLO operators that LiteRT's own kernels run, and its two operators for parts of them."""

from collections.abc import Callable
from functools import partial

from armnnc.builder import Builder, reductions
from armnnc.builder.emitter import BOOL
from armnnc.builder.movement import Pads
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.branches import Results, either_branch
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait

_BINARY: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "STABLEHLO_ADD": Builder.add,
    "STABLEHLO_MAXIMUM": Builder.maximum,
    "STABLEHLO_MINIMUM": Builder.minimum,
    "STABLEHLO_MULTIPLY": Builder.mul,
}
# By their numbers in the schema.
_WINDOW_FUNCTIONS: dict[int, Callable[[Builder, Value, Value], Value]] = {
    1: Builder.add,
    2: Builder.mul,
    3: Builder.minimum,
    4: Builder.maximum,
    5: Builder.logical_and,
    6: Builder.logical_or,
}


@tflite_op(*_BINARY, traits=OpTrait.ELEMENTWISE | OpTrait.ON_INTEGERS)
def binary(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _BINARY[node.node.operator](b, x, y)


def _padded(b: Builder, x: Value, value: Value, pads: Pads, spacings: Ints) -> Value:
    """With `value` between the elements, to that spacing, and round them. A negative pad crops."""
    require(value.size == 1, "the padding must be a single number")
    require(len(pads) == len(spacings) == x.rank, f"its padding does not fit shape {list(x.shape)}")
    require(min(spacings, default=1) > 0, "elements must be at least 1 apart")

    def spaced(y: Value, fill: float) -> Value:
        for axis, spacing in enumerate(spacings):
            y = b.spread(y, axis, spacing)
        return b.pad(y, pads, value=fill)

    if value.is_constant and (max(spacings, default=1) == 1 or not value.data.any()):
        return spaced(x, value.data.item())
    return b.select(spaced(b.full(x.shape, True, BOOL), False), spaced(x, 0), b.reshape(value, ()))


@tflite_op("STABLEHLO_PAD", traits=OpTrait.ONE_SCALE | OpTrait.BOOLEANS)
def pad(
    b: Builder,
    x: Value,
    value: Value,
    *,
    edge_padding_low: Ints | None,
    edge_padding_high: Ints | None,
    interior_padding: Ints | None,
) -> Value:
    pads = list(zip(edge_padding_low or (), edge_padding_high or ()))
    return _padded(b, x, value, pads, tuple(gap + 1 for gap in interior_padding or ()))


@tflite_op("DILATE", traits=OpTrait.ONE_SCALE)
def dilate(b: Builder, x: Value, spacings: Ints, value: Value) -> Value:
    return _padded(b, x, value, [(0, 0)] * x.rank, spacings)


def _over_windows(b: Builder, x: Value, start: Value, combine: Callable[[Value, Value], Value], *window: Ints) -> Value:
    """`window` has the sizes, the strides and the dilations."""
    require(start.size == 1, "the initial value must be a single number")
    require(all(len(part) == x.rank and min(part, default=1) > 0 for part in window), "the window does not fit")
    for axis, (size, stride, dilation) in enumerate(zip(*window)):
        x = b.slice(reductions.sliding(b, x, axis, combine, size, dilation), axis, 0, None, stride)
    return combine(b.reshape(start, ()), x)


@tflite_op("STABLEHLO_REDUCE_WINDOW", traits=OpTrait.ONE_SCALE | OpTrait.BOOLEANS, limits="one input")
def reduce_window(
    b: Builder,
    x: Value,
    start: Value,
    *,
    node: Context,
    window_dimensions: Ints | None,
    window_strides: Ints | None,
    base_dilations: Ints | None,
    window_dilations: Ints | None,
    padding: Ints | None,
    body_subgraph_index: int,
) -> Value:
    def combine(first: Value, second: Value) -> Value:
        results = node.call(body_subgraph_index, [first, second])
        require(len(results) == 1, f"its body has {len(results)} outputs")
        return results[0]

    ones, pads = (1,) * x.rank, padding or (0,) * 2 * x.rank
    x = _padded(b, x, start, list(zip(pads[::2], pads[1::2])), base_dilations or ones)
    return _over_windows(
        b, x, start, combine, window_dimensions or (), window_strides or ones, window_dilations or ones
    )


@tflite_op("REDUCE_WINDOW", traits=OpTrait.ON_INTEGERS | OpTrait.BOOLEANS)
def plain_reduce_window(
    b: Builder, x: Value, start: Value, sizes: Ints, strides: Ints, dilations: Ints, *, reduce_function: int = 0
) -> Value:
    require(reduce_function in _WINDOW_FUNCTIONS, f"the function {reduce_function} is unknown")
    return _over_windows(b, x, start, partial(_WINDOW_FUNCTIONS[reduce_function], b), sizes, strides, dilations)


@tflite_op(
    "STABLEHLO_CASE",
    traits=OpTrait.VERBATIM,
    limits="an index that depends on data needs branches of equal ranks and no side effects",
)
def case(b: Builder, index: Value, *arguments: Value, node: Context, branch_subgraph_indices: Ints) -> Results:
    """An index that is out of range takes the last branch."""
    require(index.size == 1 and index.data_type.is_wide_integer, "the index must be a single integer")
    require(branch_subgraph_indices, "it has no branches")

    def from_branch(number: int) -> Results:
        own = partial(node.results_of, branch_subgraph_indices[number], arguments)
        if number == len(branch_subgraph_indices) - 1:
            return own()
        return either_branch(
            node.scope, b.equal(index, number), lambda holds: own() if holds else from_branch(number + 1)
        )

    return from_branch(0)
