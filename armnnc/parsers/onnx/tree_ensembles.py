"""The tree ensembles of ai.onnx.ml, as scikit-learn, XGBoost and LightGBM export them."""

from typing import Literal, NamedTuple

import numpy as np
from onnx import TensorProto

from armnnc.builder import Builder, gathering, products, reductions, trees
from armnnc.builder.emitter import F32
from armnnc.builder.trees import Forest, Test
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_TREE_NODES
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx import predictions
from armnnc.parsers.onnx.context import Context, note_runtime_behaviour, onnx_op
from armnnc.parsers.onnx.predictions import Floats, Texts, Transform
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait
from armnnc.reference.numbers import FLOAT_MAX

Aggregate = Literal["AVERAGE", "SUM", "MIN", "MAX"]

_SIZE = f"up to {MAX_TREE_NODES:,} nodes"
_TESTS = {test.name if test is Test.LEAF else f"BRANCH_{test.name}": test for test in Test if test is not Test.MEMBER}
# By their numbers in opset 5, as ONNX Runtime reads them.
_AGGREGATES: tuple[Aggregate, ...] = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS: tuple[Transform, ...] = ("NONE", "LOGISTIC", "SOFTMAX")


class _Votes(NamedTuple):
    """Each entry is a weight that a leaf gives to one of `width` targets or classes."""

    leaves: Array
    targets: Array
    weights: Array
    width: int
    # The tree of each entry, if the model says.
    trees: Array | None = None


def _floats(node: Context, listed: Floats, tensor: TensorProto | None) -> Array:
    return np.array(node.model.array(tensor) if tensor else listed, np.float32).ravel()


def _require_lengths(what: str, *lists: Ints | Texts | Array) -> None:
    lengths = {len(each) for each in lists}
    require(len(lengths) == 1 and 0 not in lengths, f"the lists of its {what} are empty, or differ in length")


def _positions(known: Array, wanted: Array) -> Array:
    order = np.argsort(known)
    found = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(known) - 1)]
    require((known[found] == wanted).all(), "it refers to a node that its tree lacks")
    return np.asarray(found)


def _key(tree_ids: Ints | Array, node_ids: Ints | Array) -> Array:
    return np.asarray((np.array(tree_ids, np.int64) << 32) + np.array(node_ids, np.int64))


def _forest_by_ids(
    tree_ids: Ints,
    node_ids: Ints,
    modes: Texts,
    features: Ints,
    thresholds: Array,
    branches: tuple[Ints, Ints],
    nan: Ints,
) -> Forest:
    """Before opset 5, a node goes by its tree and its id there. A tree's first node is its root."""
    nan = nan or (0,) * len(modes)
    _require_lengths("nodes", tree_ids, node_ids, modes, features, thresholds, *branches, nan)
    require(set(modes) <= _TESTS.keys(), "a node has an unknown mode")
    tests = np.array([_TESTS[mode] for mode in modes])
    keys = _key(tree_ids, node_ids)
    children = [_positions(keys, np.where(tests == Test.LEAF, keys, _key(tree_ids, ids))) for ids in branches]
    roots = np.sort(np.unique(tree_ids, return_index=True)[1])
    return Forest(roots, tests, np.array(features), thresholds, np.stack(children, 1), np.array(nan, bool), {})


def _votes_by_ids(nodes: Array, tree_ids: Ints, node_ids: Ints, targets: Ints, weights: Array, width: int) -> _Votes:
    _require_lengths("leaves", tree_ids, node_ids, targets, weights)
    leaves = _positions(nodes, _key(tree_ids, node_ids))
    # Trees are numbered in the order of their roots.
    ids, firsts = np.unique(nodes >> 32, return_index=True)
    numbers = np.argsort(np.argsort(firsts))
    return _Votes(leaves, np.array(targets), weights, width, numbers[np.searchsorted(ids, tree_ids)])


def _target_of_each_tree(forest: Forest, votes: _Votes) -> Array | None:
    """If each has only one, as in boosting."""
    if votes.trees is None:
        return None
    targets = np.zeros(len(forest.roots), np.int64)
    targets[votes.trees] = votes.targets
    return targets if (targets[votes.trees] == votes.targets).all() else None


def _scores(b: Builder, x: Value, forest: Forest, votes: _Votes, aggregate: Aggregate = "SUM") -> Value:
    """As [samples, width]. A target that gets no vote has 0."""
    require(
        0 <= votes.targets.min() <= votes.targets.max() < votes.width, f"a leaf's target is not below {votes.width}"
    )
    positions, listed = trees.leaves_reached(b, predictions.samples_in(b, x), forest)

    def over_trees(table: Array, operation: ReduceOperation) -> Value:
        """Along the first axis, every back end adds in the order of the trees, and so rounds as ONNX Runtime does."""
        read = gathering.gather(b, b.constant(table[listed]), positions, 0)
        return b.reshape(reductions.reduce(b, b.reshape(read, (len(forest.roots), -1)), operation, [0]), read.shape[1:])

    def table_of(combine: np.ufunc, start: float, columns: Array | int, width: int) -> Array:
        b.charge(4 * width * max(len(forest.tests), len(listed)))
        table = np.full((len(forest.tests), width), start, np.float32)
        combine.at(table.ravel(), votes.leaves * width + columns, votes.weights)
        return table

    if aggregate in ("MIN", "MAX"):
        combine, start = (np.minimum, FLOAT_MAX) if aggregate == "MIN" else (np.maximum, -FLOAT_MAX)
        extremes = over_trees(table_of(combine, start, votes.targets, votes.width), ReduceOperation[aggregate.title()])
        return b.mul(extremes, b.cast(b.not_equal(extremes, start), F32))
    if votes.width == 1:
        totals = b.expand_dims(over_trees(table_of(np.add, 0, 0, 1).ravel(), ReduceOperation.Sum), 1)
    elif (targets := _target_of_each_tree(forest, votes)) is not None:
        weights = gathering.gather(b, b.constant(table_of(np.add, 0, 0, 1)[listed, 0]), positions, 0)
        b.charge(4 * votes.width * len(targets))
        totals = products.dense(
            b, b.transpose(weights, (1, 0)), b.constant(np.arange(votes.width)[:, None] == targets, F32)
        )
    else:
        totals = over_trees(table_of(np.add, 0, votes.targets, votes.width), ReduceOperation.Sum)
    return b.div(totals, len(forest.roots)) if aggregate == "AVERAGE" else totals


def _always_voted_for(forest: Forest, votes: _Votes) -> Array:
    """For each target, whether some tree gives it a weight at every leaf."""
    assert votes.trees is not None
    leaves, first = np.unique(votes.leaves, return_index=True)
    if not np.isin(np.flatnonzero(forest.is_leaf), leaves).all():
        return np.zeros(votes.width, bool)
    distinct = np.unique(votes.leaves * votes.width + votes.targets, return_index=True)[1]
    counts = np.zeros((len(forest.roots), votes.width), np.int64)
    np.add.at(counts, (votes.trees[distinct], votes.targets[distinct]), 1)
    return np.asarray((counts == np.bincount(votes.trees[first])[:, None]).any(0))


def _got_votes(b: Builder, x: Value, forest: Forest, votes: _Votes) -> Value:
    """For each sample and target: 1 if some leaf has given it a weight, and otherwise 0."""
    return b.clamp(_scores(b, x, forest, votes._replace(weights=np.ones_like(votes.weights))), 0, 1)


def _with_base(b: Builder, scores: Value, base: Array) -> Value:
    require(len(base) in (0, scores.shape[1]), f"{len(base)} base values do not fit {scores.shape[1]} scores")
    return b.add(scores, base) if base.size else scores


@onnx_op("ai.onnx.ml.TreeEnsembleRegressor", limits=f"{_SIZE}; {predictions.REGRESSOR_LIMITS}")
def tree_regressor(
    b: Builder,
    x: Value,
    *,
    node: Context,
    n_targets: int,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_modes: Texts,
    nodes_nodeids: Ints,
    nodes_treeids: Ints,
    nodes_truenodeids: Ints,
    target_ids: Ints,
    target_nodeids: Ints,
    target_treeids: Ints,
    aggregate_function: Aggregate = "SUM",
    base_values: Floats = (),
    base_values_as_tensor: TensorProto | None = None,
    nodes_hitrates: Floats = (),
    nodes_hitrates_as_tensor: TensorProto | None = None,
    nodes_missing_value_tracks_true: Ints = (),
    nodes_values: Floats = (),
    nodes_values_as_tensor: TensorProto | None = None,
    post_transform: Transform = "NONE",
    target_weights: Floats = (),
    target_weights_as_tensor: TensorProto | None = None,
) -> Value:
    forest = _forest_by_ids(
        nodes_treeids,
        nodes_nodeids,
        nodes_modes,
        nodes_featureids,
        _floats(node, nodes_values, nodes_values_as_tensor),
        (nodes_falsenodeids, nodes_truenodeids),
        nodes_missing_value_tracks_true,
    )
    weights = _floats(node, target_weights, target_weights_as_tensor)
    nodes = _key(nodes_treeids, nodes_nodeids)
    votes = _votes_by_ids(nodes, target_treeids, target_nodeids, target_ids, weights, n_targets)
    base = _floats(node, base_values, base_values_as_tensor)
    scores = _with_base(b, _scores(b, x, forest, votes, aggregate_function), base)
    if n_targets > 1 and base.any() and not _always_voted_for(forest, votes).all():
        note_runtime_behaviour(b, "adds no base value to a target that gets no weight")
        scores = b.mul(scores, _got_votes(b, x, forest, votes))
    return predictions.transformed(b, scores, post_transform)


def _of_two_classes(
    b: Builder, x: Value, forest: Forest, votes: _Votes, labels: Ints, base: Array, transform: Transform
) -> tuple[Value, Value]:
    """The specification leaves this open. Exporters give all weights to the first class, and mean the second."""
    if len(base) > 1:
        raise UnsupportedModelError("two base values for two classes are not supported")
    are_shares = (votes.weights >= 0).all()
    if not votes.targets.any():
        score = _with_base(b, _scores(b, x, forest, votes._replace(width=1)), base)
        both = predictions.both_classes(b, score, transform, 1 if are_shares else 0)
        return predictions.label_at(b, labels, b.greater(score, 0.5 if are_shares else 0)), both
    scores = _with_base(b, _scores(b, x, forest, votes), np.pad(base, (0, len(base))))
    if not (votes.targets.min() == 0 and _always_voted_for(forest, votes).all()):
        raise UnsupportedModelError("of two classes, its leaves must give weights to the first alone, or to both")
    note_runtime_behaviour(b, "gives the label 1 if the second score is positive, and otherwise 0")
    label = predictions.label_at(b, (0, 1), b.greater(b.slice(scores, 1, 1), 0))
    return label, predictions.transformed(b, scores, transform)


@onnx_op(
    "ai.onnx.ml.TreeEnsembleClassifier", traits=OpTrait.CLASSIFIES, limits=f"{_SIZE}; {predictions.CLASSIFIER_LIMITS}"
)
def tree_classifier(
    b: Builder,
    x: Value,
    *,
    node: Context,
    class_ids: Ints,
    class_nodeids: Ints,
    class_treeids: Ints,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_modes: Texts,
    nodes_nodeids: Ints,
    nodes_treeids: Ints,
    nodes_truenodeids: Ints,
    base_values: Floats = (),
    base_values_as_tensor: TensorProto | None = None,
    class_weights: Floats = (),
    class_weights_as_tensor: TensorProto | None = None,
    classlabels_int64s: Ints = (),
    classlabels_strings: Texts = (),
    nodes_hitrates: Floats = (),
    nodes_hitrates_as_tensor: TensorProto | None = None,
    nodes_missing_value_tracks_true: Ints = (),
    nodes_values: Floats = (),
    nodes_values_as_tensor: TensorProto | None = None,
    post_transform: Transform = "NONE",
) -> tuple[Value, Value]:
    labels = predictions.class_labels(node, classlabels_int64s, classlabels_strings)
    forest = _forest_by_ids(
        nodes_treeids,
        nodes_nodeids,
        nodes_modes,
        nodes_featureids,
        _floats(node, nodes_values, nodes_values_as_tensor),
        (nodes_falsenodeids, nodes_truenodeids),
        nodes_missing_value_tracks_true,
    )
    weights = _floats(node, class_weights, class_weights_as_tensor)
    nodes = _key(nodes_treeids, nodes_nodeids)
    votes = _votes_by_ids(nodes, class_treeids, class_nodeids, class_ids, weights, len(labels))
    base = _floats(node, base_values, base_values_as_tensor)
    if len(labels) == 2:
        return _of_two_classes(b, x, forest, votes, labels, base, post_transform)
    scores = candidates = _with_base(b, _scores(b, x, forest, votes), base)
    if not (base.size or (weights > 0).all() or _always_voted_for(forest, votes).all()):
        # A class that gets no weight cannot win, though its score of 0 may be the largest.
        candidates = b.add(scores, b.linear(_got_votes(b, x, forest, votes), FLOAT_MAX, -FLOAT_MAX))
    return predictions.best_label(b, labels, candidates), predictions.transformed(b, scores, post_transform)


@onnx_op("ai.onnx.ml.TreeEnsemble", since=5, limits=f"{_SIZE}; {predictions.REGRESSOR_LIMITS}")
def tree_ensemble(
    b: Builder,
    x: Value,
    *,
    node: Context,
    leaf_targetids: Ints,
    leaf_weights: TensorProto,
    n_targets: int,
    nodes_falseleafs: Ints,
    nodes_falsenodeids: Ints,
    nodes_featureids: Ints,
    nodes_modes: TensorProto,
    nodes_splits: TensorProto,
    nodes_trueleafs: Ints,
    nodes_truenodeids: Ints,
    tree_roots: Ints,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    membership_values: TensorProto | None = None,
    nodes_hitrates: TensorProto | None = None,
    nodes_missing_value_tracks_true: Ints = (),
    post_transform: Literal[0, 1, 2] = 0,
) -> Value:
    """It lists the inner nodes and the leaves apart. Here the leaves follow the inner nodes."""
    tests = node.model.array(nodes_modes).astype(np.int64).ravel()
    thresholds, weights = _floats(node, (), nodes_splits), _floats(node, (), leaf_weights)
    nan = nodes_missing_value_tracks_true or (0,) * len(tests)
    branches = nodes_falsenodeids, nodes_truenodeids
    are_leaves = nodes_falseleafs, nodes_trueleafs
    _require_lengths("nodes", tests, thresholds, nodes_featureids, nan, *branches, *are_leaves)
    _require_lengths("leaves", weights, leaf_targetids)
    require(((tests >= 0) & (tests < Test.LEAF)).all(), "a node has an unknown mode")
    leaves = len(tests) + np.arange(len(weights))
    ids, is_leaf = np.array(branches).T, np.array(are_leaves, bool).T
    is_listed = ((ids >= 0) & (ids < np.where(is_leaf, len(leaves), len(tests)))).all()
    require(is_listed and tree_roots and 0 <= min(tree_roots) <= max(tree_roots) < len(tests), "it lacks a node")
    values = _floats(node, (), membership_values)
    sets = [part[~np.isnan(part)] for part in np.split(values, np.flatnonzero(np.isnan(values)))]
    asking = np.flatnonzero(tests == Test.MEMBER).tolist()
    require(all(map(len, sets[: len(asking)])) and len(sets) >= len(asking), "a test for membership has no members")

    def with_leaves(entries: Ints | Array, fill: int = 0) -> Array:
        return np.pad(entries, (0, len(leaves)), constant_values=fill)

    forest = Forest(
        roots=np.array(tree_roots),
        tests=with_leaves(tests, Test.LEAF),
        features=with_leaves(nodes_featureids),
        thresholds=with_leaves(thresholds),
        children=np.concatenate([ids + len(tests) * is_leaf, np.stack([leaves, leaves], 1)]),
        holds_for_nan=with_leaves(nan).astype(bool),
        members=dict(zip(asking, sets)),
    )
    if post_transform and n_targets > 1:
        note_runtime_behaviour(b, f"takes the post_transform {post_transform} for {_TRANSFORMS[post_transform]}")
    votes = _Votes(leaves, np.array(leaf_targetids), weights, n_targets)
    scores = _scores(b, x, forest, votes, _AGGREGATES[aggregate_function])
    return predictions.transformed(b, scores, _TRANSFORMS[post_transform])
