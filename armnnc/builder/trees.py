"""Finds the leaf that each sample reaches in each tree of a forest, in all trees at once.

The top levels take a matrix product, which tries every test in them. Below, each level takes a round of Gathers,
which tries one test in each tree. The costs on CpuAcc decide where the one ends and the other begins.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from armnnc.builder import Builder, gathering, products, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_TREE_DEPTH, MAX_TREE_NODES
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.target import costs

_MAX_TOP_LEVELS = 8


class Test(IntEnum):
    """What a node asks about its feature and its threshold. The numbers are ONNX's."""

    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6
    LEAF = 7


@dataclass(frozen=True)
class Forest:
    """The arrays but `roots` have an entry for each node. Both children of a leaf are the leaf itself."""

    roots: Array
    tests: Array
    features: Array
    thresholds: Array
    # As [nodes, 2]: where the test fails, and where it holds.
    children: Array
    holds_for_nan: Array
    # For each node that tests for membership.
    members: Mapping[int, Array]

    @cached_property
    def is_leaf(self) -> Array:
        return np.asarray(self.tests == Test.LEAF)

    @cached_property
    def depth(self) -> int:
        level = self.roots
        for depth in range(MAX_TREE_DEPTH + 1):
            inner = level[~self.is_leaf[level]]
            if not inner.size:
                return depth
            level = np.unique(self.children[inner])
        raise UnsupportedModelError(f"a tree has a cycle, or more levels than the limit of {MAX_TREE_DEPTH}")


@dataclass(frozen=True)
class _Splits:
    """Each node goes to its second child if its row of `table` is at least its threshold, which NaN is not."""

    table: Value  # as [rows, samples]
    rows: Array
    thresholds: Array
    children: Array


def _memberships(b: Builder, samples: Value, forest: Forest, nodes: Array) -> tuple[Value, Array]:
    """A column for each set of values that those nodes ask for, which is 1 for a member; and each node's column."""
    # None stands for NaN, which equals nothing.
    sets: dict[frozenset[tuple[int, float | None]], int] = {}
    columns = []
    for node in nodes.tolist():
        values = forest.members.get(node, forest.thresholds[node : node + 1]).tolist()
        values += [None] if forest.holds_for_nan[node] and forest.tests[node] != Test.NEQ else []
        columns.append(sets.setdefault(frozenset((int(forest.features[node]), value) for value in values), len(sets)))
    pairs = {pair: position for position, pair in enumerate(sorted(set().union(*sets), key=str))}
    b.charge(4 * len(sets) * len(pairs))
    contains = np.zeros((len(sets), len(pairs)), np.float32)
    for members, row in sets.items():
        contains[row, [pairs[pair] for pair in members]] = 1
    read = b.take(samples, [feature for feature, _ in pairs], 1)
    is_for_nan = np.array([value is None for _, value in pairs])
    matches = b.mul(b.cast(b.equal(read, np.array([value or 0 for _, value in pairs])), F32), ~is_for_nan)
    if is_for_nan.any():
        matches = b.add(matches, b.mul(b.cast(b.not_equal(read, read), F32), is_for_nan))
    return products.dense(b, matches, b.constant(contains)), np.array(columns)


def _splits(b: Builder, samples: Value, forest: Forest) -> _Splits:
    """Brings all tests to one form. The table has a row of zeros, the features, their negatives, and the sets."""
    tests = forest.tests
    count = samples.shape[1]
    is_ordering = tests <= Test.GT
    # Where a test holds for NaN, its opposite is made.
    is_opposite = is_ordering & forest.holds_for_nan
    is_negated = np.isin(tests, (Test.LEQ, Test.LT)) ^ is_opposite
    is_strict = np.isin(tests, (Test.LT, Test.GT)) ^ is_opposite
    limits = np.where(is_negated, -forest.thresholds, forest.thresholds)
    # A GPU takes the numbers between 0 and the least normal one for 0.
    just_above = np.where(limits == 0, np.finfo(np.float32).tiny, np.nextafter(limits, np.float32(np.inf)))
    thresholds = np.where(is_strict, just_above, limits)
    never_holds = forest.is_leaf | (is_ordering & (np.isnan(limits) | (is_strict & (limits == np.inf))))
    rows = 1 + forest.features + count * is_negated
    parts = [b.full((samples.shape[0], 1), 0), samples, b.neg(samples)]
    if (asking := np.flatnonzero(~is_ordering & ~forest.is_leaf)).size:
        sets, set_rows = _memberships(b, samples, forest, asking)
        parts.append(sets)
        rows[asking] = 1 + 2 * count + set_rows
        thresholds[asking] = 0.5
    rows[never_holds] = 0
    thresholds[never_holds] = 1
    is_swapped = is_opposite | (tests == Test.NEQ)
    children = np.where(is_swapped[:, None], forest.children[:, ::-1], forest.children)
    return _Splits(b.transpose(b.concat(parts, 1), (1, 0)), rows, thresholds, children)


def _cost(top: int, depth: int, trees: int, samples: int) -> float:
    """In instructions, with that many levels in the matrix product."""
    walks = trees * samples
    per_level = 9 * costs.PER_LAYER + walks * (4 * costs.PER_GATHERED_ELEMENT + 5 * costs.PER_FLOAT_ELEMENT)
    if not top:
        return depth * per_level
    ends = 1 << top
    reading = trees * (ends - 1) * (costs.PER_ROW if samples > 1 else costs.PER_GATHERED_ELEMENT)
    arithmetic = walks * ends * (6 * costs.PER_FLOAT_ELEMENT + ends * costs.PER_FLOAT_PRODUCT)
    return 12 * costs.PER_LAYER + reading + arithmetic + (depth - top) * per_level


def _through_the_top(b: Builder, splits: _Splits, roots: Array, levels: int) -> tuple[Value, Array]:
    """Which of its tree's ends each sample comes to, as [trees, samples]; and the nodes there, as [trees, ends].

    With the leaves repeated, all trees have the same shape. So one matrix counts the right turns for every end.
    """
    ends = roots[:, None]
    tested, turns = [], []
    paths = np.arange(2**levels)[:, None]
    for level in range(levels):
        tested.append(ends.T)
        ends = splits.children[ends].reshape(len(roots), -1)
        passes = paths >> (levels - level) == np.arange(2**level)
        turns.append(passes * np.where(paths >> (levels - level - 1) & 1, 1, -1))
    nodes = np.concatenate(tested)
    signs = np.concatenate(turns, 1)
    samples = splits.table.shape[1]
    # The copy keeps the transposition before the Gather, which then moves whole rows.
    table = b.copy(splits.table) if samples > 1 else b.reshape(splits.table, [-1])
    read = b.take(table, splits.rows[nodes].ravel(), 0)
    holds = b.greater_equal(read, splits.thresholds[nodes].reshape(-1, *(1,) * (read.rank - 1)))
    agreements = products.matmul(b, b.constant(signs, F32), b.reshape(b.cast(holds, F32), (len(nodes), -1)))
    right_turns = b.add(agreements, (signs < 0).sum(1, keepdims=True))
    return b.reshape(reductions.arg_extreme(b, right_turns, 0, largest=True), (len(roots), samples)), ends


def leaves_reached(b: Builder, samples: Value, forest: Forest) -> tuple[Value, Array]:
    """For floats of [samples, features]: positions of [trees, samples], and the node that each position stands for."""
    if (nodes := len(forest.tests)) > MAX_TREE_NODES:
        raise UnsupportedModelError(
            f"its trees have {nodes:,} nodes, and the limit is {MAX_TREE_NODES:,}; train fewer or shallower trees"
        )
    count, width = samples.shape
    used = forest.features[~forest.is_leaf]
    require(((used >= 0) & (used < width)).all(), f"a tree tests a feature outside the input's {width}")
    trees = len(forest.roots)
    splits = _splits(b, samples, forest)
    top = min(range(min(forest.depth, _MAX_TOP_LEVELS) + 1), key=lambda top: _cost(top, forest.depth, trees, count))
    if top:
        choices, starts = _through_the_top(b, splits, forest.roots, top)
    else:
        choices, starts = b.full((trees, count), 0, I32), forest.roots[:, None]
    positions = b.add(choices, np.arange(trees)[:, None] * starts.shape[1])
    if top == forest.depth:
        return positions, starts.ravel()

    # After the starts come the children of each inner node side by side, so that a test's result is an offset.
    inner = np.flatnonzero(~forest.is_leaf)
    listed = np.concatenate([starts.ravel(), splits.children[inner].ravel()])
    first_children = np.where(
        forest.is_leaf[listed], np.arange(len(listed)), starts.size + 2 * np.searchsorted(inner, listed)
    )
    row_starts = b.constant(splits.rows[listed] * count, I32)
    thresholds = b.constant(splits.thresholds[listed], F32)
    onwards = b.constant(first_children, F32)
    table = b.reshape(splits.table, [-1])
    own_columns = np.tile(np.arange(count), trees)
    positions = b.reshape(positions, [-1])
    for _ in range(top, forest.depth):
        read = gathering.gather(b, table, b.add(gathering.gather(b, row_starts, positions, 0), own_columns), 0)
        holds = b.greater_equal(read, gathering.gather(b, thresholds, positions, 0))
        positions = b.cast(b.add(gathering.gather(b, onwards, positions, 0), b.cast(holds, F32)), I32)
    return b.reshape(positions, (trees, count)), listed
