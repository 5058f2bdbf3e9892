"""Checks of a node's operands that both formats share."""

from collections.abc import Sequence

from armnnc.builder.lengths import Size, fixed
from armnnc.builder.padded import sizes_of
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
