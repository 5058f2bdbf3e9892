"""Shape rules shared by the descriptors and both parsers."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from math import prod
from typing import TypeVar

from armnnc.errors import NetworkError
from armnnc.network.tensor import Shape

# While building, a size may be an open length.
S = TypeVar("S")


def require(condition: object, message: str) -> None:
    if not condition:
        raise NetworkError(message)


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside a tensor of rank {rank}")
    return int(axis) % rank


def normalize_axes(axes: Iterable[int], rank: int) -> Shape:
    """Non-negative, sorted, and each named once."""
    return tuple(sorted({normalize_axis(axis, rank) for axis in axes}))


def with_size(shape: Sequence[S], axis: int, size: S) -> tuple[S, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def around_axis(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The same elements as [everything before the axis, the axis, everything after it]."""
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def inverse_order(order: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def permuted(items: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(items[axis] for axis in order)


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        stretched = set(sizes) - {1}
        if len(stretched) > 1:
            raise NetworkError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
        result.append(stretched.pop() if stretched else 1)
    return tuple(reversed(result))


def reduced_shape(shape: Shape, axes: Sequence[int], keep_dims: bool) -> Shape:
    """As Arm NN reduces: no axes means all of them, and nothing left means [1]."""
    gone = normalize_axes(axes or range(len(shape)), len(shape))
    return tuple(1 if axis in gone else size for axis, size in enumerate(shape) if keep_dims or axis not in gone) or (
        1,
    )


def output_shape_of_reshape(shape: Sequence[int], target: Sequence[int], *, allow_zero: bool = False) -> Shape:
    """Resolves one -1 and, unless `allow_zero`, copies the input's size wherever the target has 0."""
    sizes = [int(size) for size in target]
    if 0 in sizes and not allow_zero:
        require(0 not in sizes[len(shape) :], f"target {sizes} copies a dimension that shape {list(shape)} lacks")
        sizes = [shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise NetworkError(f"target {sizes} may have one -1 and no other negative size")
    count = prod(shape)
    if -1 in sizes and (known := -prod(sizes)) and count % known == 0:
        sizes[sizes.index(-1)] = count // known
    if -1 in sizes or prod(sizes) != count:
        raise NetworkError(f"cannot reshape {list(shape)} ({count} elements) to {list(map(int, target))}")
    return tuple(sizes)


def output_shape_of_expand_dims(shape: Sequence[S], axes: int | Sequence[int]) -> tuple[S | int, ...]:
    """Inserts a 1 at each axis. Axes count in the output, negative ones from its end."""
    listed = list(axes) if isinstance(axes, Iterable) else [axes]
    rank = len(shape) + len(listed)
    inserted = normalize_axes(listed, rank)
    require(len(inserted) == len(listed), f"axes {listed} name an axis twice")
    sizes = iter(shape)
    return tuple(1 if axis in inserted else next(sizes) for axis in range(rank))


def output_shape_of_squeeze(shape: Sequence[S], axes: Sequence[int] | None = None) -> tuple[S, ...]:
    """Removes the listed axes, which must have size 1, or with none listed every axis of size 1."""
    if not axes:
        return tuple(size for size in shape if size != 1)
    removed = normalize_axes(axes, len(shape))
    require(all(shape[axis] == 1 for axis in removed), f"cannot squeeze axes {list(axes)} of {list(shape)}")
    return tuple(size for axis, size in enumerate(shape) if axis not in removed)
