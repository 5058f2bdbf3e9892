"""What both formats check and assume of a node's operands."""

from collections.abc import Sequence
from math import prod

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.lengths import Length, Size, as_narrowed, assume_equal, can_assume_equal, fixed, highest, is_read
from armnnc.builder.padded import MISMATCH, Padded, Sizes, as_sizes, open_axes, padding_of, plain, sizes_of, with_sizes
from armnnc.builder.size_arithmetic import MAX_ENTRIES, entries_of
from armnnc.limits import MAX_SOURCE_RANK
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, output_shape_of_squeeze, require
from armnnc.parsers.registry import Lowering
from armnnc.parsers.traits import OpTrait, Ranks


def are_plain(inputs: Sequence[Value | None]) -> bool:
    """Whether their types and shapes are the source's. A subclass stands for a sequence or an open length."""
    return all(type(value) is Value for value in inputs if value)


def wrong_rank(inputs: Sequence[Value | None], ranks: Ranks) -> str | None:
    for position, (value, allowed) in enumerate(zip(inputs, ranks)):
        allowed = [allowed] if isinstance(allowed, int) else allowed
        if value and value.rank not in allowed:
            wanted = f"{min(allowed)} or more" if MAX_SOURCE_RANK in allowed else " or ".join(map(str, allowed))
            return f"its input {position} must have rank {wanted}, not shape {list(value.shape)}"
    return None


def empty_operand(lowering: Lowering | None, inputs: Sequence[Value | None]) -> str | None:
    """Empty tensors are often moved, in shape arithmetic and as a first cache, but not computed with."""
    if lowering is None or lowering.traits & (OpTrait.STORED | OpTrait.VERBATIM | OpTrait.TAKES_EMPTY):
        return None
    for position, value in enumerate(inputs):
        if value and not value.size and lowering.takes_data_at(position):
            return f"its input {position} is empty, with shape {list(value.shape)}, and Arm NN has no empty tensors"
    return None


def require_shape(value: Value | None, name: str, *sizes: int | None) -> None:
    """None stands for any size. An absent optional input passes."""
    if value:
        fits = value.rank == len(sizes) and all(wanted in (None, size) for wanted, size in zip(sizes, value.shape))
        shown = ", ".join("?" if size is None else str(size) for size in sizes)
        require(fits, f"{name} must have shape [{shown}], not {list(value.shape)}")


def length_along(x: Value, axis: int) -> Size:
    return sizes_of(x)[normalize_axis(axis, x.rank)]


def size_along(x: Value, axis: int) -> int:
    return fixed(length_along(x, axis), "needs a fixed size for an axis")


def squeezed_sizes(x: Value, axes: Sequence[int] | None) -> Sequence[Size]:
    for axis in axes or range(x.rank):
        fixed(length_along(x, axis), "may or may not remove an axis")
    return output_shape_of_squeeze(sizes_of(x), axes)


def _sizes_stated_by(value: Value | None) -> list[Size]:
    """Its own and, if it may be a shape, those that it lists."""
    if value is None:
        return []
    is_listed = isinstance(value, Sizes) or (value.is_constant and value.size <= MAX_ENTRIES)
    return [*sizes_of(value), *(entries_of(value).flat if is_listed and value.data_type.is_wide_integer else ())]


def _with_size_replaced(b: Builder, value: Value, old: Sequence[Size], new: Size) -> Value:
    def replaced(size: Size) -> Size:
        return new if isinstance(size, Length) and size in old else size

    if isinstance(value, Sizes):
        return as_sizes(b, np.frompyfunc(replaced, 1, 1)(value.entries), value.data_type)
    if isinstance(value, Padded):
        return with_sizes(b, plain(b, value), list(map(replaced, value.sizes)), padding_of(value))
    return value


def with_equal_lengths(
    b: Builder, inputs: Sequence[Value | None], first: Size, second: Size
) -> list[Value | None] | None:
    """The operands of a node that fails unless two of their sizes are equal, under the assumption that they are.

    None if the sizes are a recipe's own, or if one of them may be meant to broadcast.
    """
    stated = list(map(_sizes_stated_by, inputs))
    owners = [{position for position, sizes in enumerate(stated) if size in sizes} for size in (first, second)]
    are_of_two = all(owners) and len(owners[0] | owners[1]) > 1
    if not (are_of_two and can_assume_equal(first, second)) or min(highest(first), highest(second)) <= 1:
        return None
    size = assume_equal(b, first, second, MISMATCH)
    return [value and _with_size_replaced(b, value, (first, second), size) for value in inputs]


def reshaped(b: Builder, x: Value, target: Sequence[Size]) -> Value:
    """A Reshape keeps the number of elements, and that settles one size that is read at run time."""
    target = [as_narrowed(b, size) for size in target]
    own = open_axes(x)
    unmatched = [axis for axis, size in enumerate(target) if is_read(size) and size not in own.values()]
    if len(unmatched) == 1 and -1 not in target:
        (axis,) = unmatched
        size = b.left_over(sizes_of(x), target[:axis] + target[axis + 1 :])
        assume_equal(b, size, target[axis], "splits an axis")
        target[axis] = size
    elif len(own) == 1 and all(isinstance(size, int) and size > 0 for size in target):
        ((axis, length),) = own.items()
        size, rest = divmod(prod(map(highest, target)), x.size // x.shape[axis])
        if not rest and can_assume_equal(length, size):
            x = _with_size_replaced(b, x, [length], assume_equal(b, length, size, "splits an axis"))
    return b.reshape(x, target)
