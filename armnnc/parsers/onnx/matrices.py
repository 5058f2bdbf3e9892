"""Matrix products, determinants, distances and Einsum."""

from itertools import combinations
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from armnnc.builder import Builder, products, reductions
from armnnc.builder.lengths import Size
from armnnc.builder.padded import broadcast_sizes, sizes_of
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import require_shape, size_along
from armnnc.parsers.traits import OpTrait, at_least

# Beyond this, minors lose more digits than elimination does.
_LARGEST_DETERMINANT = 4


@onnx_op("MatMul", traits=OpTrait.OPEN_LENGTHS)
def matmul(b: Builder, x: Value, y: Value) -> Value:
    return products.matmul(b, x, y)


@onnx_op("Gemm", traits=OpTrait.OPEN_LENGTHS)
def gemm(
    b: Builder,
    x: Value,
    y: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    x = b.move_axis(x, -1, -2) if transA and x.rank > 1 else x
    weights = y if transB else b.transpose(y, (1, 0))
    bias = b.mul(c, beta) if c and beta else None
    if alpha == 1:
        return products.dense(b, x, weights, bias)
    scaled = b.mul(products.dense(b, x, weights), alpha)
    return b.add(scaled, bias) if bias else scaled


@onnx_op("Det", limits=f"up to {_LARGEST_DETERMINANT} rows", ranks=(at_least(2),))
def determinant(b: Builder, x: Value) -> Value:
    """Row by row, it expands the minors of all sets of columns."""
    size = x.shape[-1]
    require(x.shape[-2] == size, f"the matrices of {x.info} are not square")
    if size > _LARGEST_DETERMINANT:
        raise UnsupportedModelError(f"its matrices have {size} rows, and the limit is {_LARGEST_DETERMINANT}")
    entries = b.transpose(b.reshape(x, (-1, size * size)), (1, 0))
    minors = b.slice(entries, 0, 0, size)
    for row in range(1, size):
        earlier, sets = (list(combinations(range(size), count)) for count in (row, row + 1))
        without = [[earlier.index(columns[:at] + columns[at + 1 :]) for at in range(row + 1)] for columns in sets]
        terms = b.mul(b.take(entries, row * size + np.array(sets), 0), b.take(minors, np.array(without), 0))
        signs = (-1) ** (row + np.arange(row + 1))
        minors = b.pick(reductions.sum_over(b, b.mul(terms, signs[:, None]), [1]), 1, 0)
    return b.reshape(minors, x.shape[:-2])


@onnx_op("com.microsoft.CDist", ranks=(2, 2))
def distances(b: Builder, x: Value, y: Value, *, metric: Literal["euclidean", "sqeuclidean"] = "sqeuclidean") -> Value:
    """From each row of `x` to each row of `y`."""
    require_shape(y, "B", None, x.shape[1])
    squares = b.squared_difference(b.expand_dims(x, 2), b.transpose(y, (1, 0)))
    sums = b.pick(reductions.sum_over(b, squares, [1]), 1, 0)
    return b.sqrt(sums) if metric == "euclidean" else sums


class _Term(NamedTuple):
    """A value with one label for each axis. Axes under an ellipsis get characters that no equation has."""

    value: Value
    labels: str

    def sizes(self, labels: str) -> list[Size]:
        return [sizes_of(self.value)[self.labels.index(label)] for label in labels]


def _spelled_out(labels: str, count: int) -> str:
    return labels.replace("...", "".join(chr(0x100 + axis) for axis in reversed(range(count))))


def _arranged(b: Builder, term: _Term, labels: str) -> Value:
    return b.transpose(term.value, [term.labels.index(label) for label in labels])


def _simplified(b: Builder, term: _Term, needed: str) -> _Term:
    """Takes diagonals, then sums over the labels that nothing else needs."""
    value, labels = term
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first = labels.index(repeated)
        second, size = labels.index(repeated, first + 1), size_along(value, first)
        others = [axis for axis in range(value.rank) if axis not in (first, second)]
        pairs = b.reshape(
            b.transpose(value, [*others, first, second]), (*(sizes_of(value)[axis] for axis in others), -1)
        )
        value, labels = (
            b.take(pairs, np.arange(size) * (size + 1), -1),
            "".join(labels[axis] for axis in others) + repeated,
        )
    kept = "".join(label for label in labels if label in needed)
    summed = reductions.sum_over(b, value, [axis for axis, label in enumerate(labels) if label not in needed])
    return _Term(b.reshape(summed, _Term(value, labels).sizes(kept)), kept)


def _contracted(b: Builder, left: _Term, right: _Term, needed: str) -> _Term:
    left, right = _simplified(b, left, needed + right.labels), _simplified(b, right, needed + left.labels)
    shared = [label for label in left.labels if label in right.labels]
    batch = "".join(label for label in shared if label in needed)
    inner = "".join(label for label in shared if label not in needed)
    rows, columns = ("".join(label for label in term.labels if label not in shared) for term in (left, right))
    sizes = broadcast_sizes(b, left.sizes(inner), right.sizes(inner))
    x = b.broadcast_to(_arranged(b, left, batch + rows + inner), sizes)
    y = b.broadcast_to(_arranged(b, right, batch + inner + columns), [*sizes, *[1] * len(columns)])
    x = b.reshape(x, (*left.sizes(batch), prod(left.sizes(rows)), -1))
    y = b.reshape(y, (*right.sizes(batch), -1, prod(right.sizes(columns))))
    product = products.matmul(b, x, y) if inner else b.mul(x, y)
    shape = (*sizes_of(product)[:-2], *left.sizes(rows), *right.sizes(columns))
    return _Term(b.reshape(product, shape), batch + rows + columns)


@onnx_op("Einsum", traits=OpTrait.OPEN_LENGTHS)
def einsum(b: Builder, *operands: Value, equation: str) -> Value:
    given, arrow, output = equation.replace(" ", "").partition("->")
    spelled = given.split(",")
    require(len(spelled) == len(operands), f"{equation!r} does not fit {len(operands)} inputs")
    hidden = [value.rank - len(labels.replace("...", "")) for value, labels in zip(operands, spelled)]
    terms = [_Term(value, _spelled_out(labels, count)) for value, labels, count in zip(operands, spelled, hidden)]
    require(all(len(term.labels) == term.value.rank for term in terms), f"{equation!r} does not fit the inputs' ranks")
    if not arrow:
        output = "..." + "".join(sorted(label for label in given if label.isalpha() and given.count(label) == 1))
    output = _spelled_out(output, max(hidden))
    known = {label for term in terms for label in term.labels}
    require(known >= set(output) and len(set(output)) == len(output), f"{equation!r} has an impossible output")
    result = terms[0]
    for position, term in enumerate(terms[1:], 2):
        result = _contracted(b, result, term, output + "".join(later.labels for later in terms[position:]))
    return _arranged(b, _simplified(b, result, output), output)
