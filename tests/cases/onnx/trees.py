"""Tree ensembles. Thresholds and inputs come from the same few numbers, so that they often meet."""

from collections import defaultdict

import numpy as np
from onnx import numpy_helper

from tests.cases.onnx.rows import F, L, case, f32, u8
from tests.cases.weights import W, rng

ML = "ai.onnx.ml."
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
THRESHOLDS = [-1.0, -0.5, 0.0, 0.0, 0.5, 1.0]


def samples(count):
    return (rng.choice([*THRESHOLDS, -0.25, 0.75, np.nan, np.inf, -np.inf], (count, 4)),)


def ensemble(role, trees, depth, votes, modes=MODES[:1], thresholds=THRESHOLDS):
    """Random trees. `votes` gives a leaf's weights by their targets, from the number of its tree."""
    lists = defaultdict(list)

    def note(prefix, **entries):
        for name, entry in entries.items():
            lists[f"{prefix}_{name}"].append(entry)

    for tree in range(trees):
        levels = [0]
        for node, level in enumerate(levels):
            is_leaf = level == depth or (level > 1 and rng.random() < 0.25)
            children = (0, 0) if is_leaf else (len(levels), len(levels) + 1)
            levels += [] if is_leaf else [level + 1] * 2
            note("nodes", treeids=tree, nodeids=node, truenodeids=children[0], falsenodeids=children[1])
            note("nodes", featureids=int(rng.integers(4)), values=float(rng.choice(thresholds)))
            note("nodes", modes="LEAF" if is_leaf else str(rng.choice(modes)))
            note("nodes", missing_value_tracks_true=int(rng.integers(2)))
            for target, weight in votes(tree).items() if is_leaf else ():
                note(role, treeids=tree, nodeids=node, ids=target, weights=float(weight))
    return lists


def regressor(rows, model, targets=1, **attributes):
    case(ML + "TreeEnsembleRegressor", F(rows, 4), **model, n_targets=targets, values=samples(rows), **attributes)


def classifier(model, labels, rows=40, **attributes):
    attributes |= {"classlabels_int64s": labels, "values": samples(rows)}
    case(ML + "TreeEnsembleClassifier", F(rows, 4), **model, **attributes, out=2)


def one_weight(tree):
    return {0: W(1)[0]}


def boosted(tree):
    return {tree % 3: W(1)[0]}


def one_vote_of_ten(tree):
    return dict(enumerate(rng.permutation([0.1, 0, 0])))


for rows in (1, 40):
    for depth in (0, 1, 3, 7):
        regressor(rows, ensemble("target", 5, depth, one_weight, MODES[:4]), base_values=[0.5])
regressor(40, ensemble("target", 9, 4, one_weight, MODES))
regressor(40, ensemble("target", 9, 3, one_weight, MODES[:4], [np.inf, -np.inf, 0.0]))
for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
    sparse = ensemble("target", 3, 3, lambda tree: {int(rng.integers(3)): W(1)[0]})
    regressor(20, sparse, 3, aggregate_function=aggregate, base_values=[0.1, 0.2, 0.3])
regressor(9, ensemble("target", 6, 2, boosted), 3, post_transform="SOFTMAX")
case(ML + "TreeEnsembleClassifier", L(20, 4), **ensemble("class", 6, 3, boosted), classlabels_int64s=[0, 1, 2], out=2)

# Ten votes often tie.
classifier(ensemble("class", 10, 5, one_vote_of_ten), [4, -2, 9])
classifier(ensemble("class", 10, 5, lambda tree: {0: rng.choice([0, 0.1])}), [5, 7])
classifier(ensemble("class", 6, 3, boosted), [0, 1, 2], 1, base_values=[0.1, 0.2, -0.1], post_transform="SOFTMAX")
classifier(ensemble("class", 2, 3, lambda tree: {int(rng.integers(3)): -rng.random()}), [3, 4, 5])
for transform in ("NONE", "LOGISTIC"):
    classifier(ensemble("class", 4, 3, one_weight), [5, 7], base_values=[0.2], post_transform=transform)
classifier(ensemble("class", 4, 3, lambda tree: dict(enumerate(W(2)))), [0, 1], post_transform="LOGISTIC")

SETS = {
    "tree_roots": [0, 3],
    "nodes_modes": numpy_helper.from_array(u8([0, 6, 6, 3, 4])),
    "nodes_featureids": [0, 1, 2, 3, 1],
    "nodes_splits": numpy_helper.from_array(f32([0, 0, 0, -0.5, 1])),
    "nodes_truenodeids": [1, 0, 2, 4, 5],
    "nodes_trueleafs": [0, 1, 1, 0, 1],
    "nodes_falsenodeids": [2, 1, 3, 4, 6],
    "nodes_falseleafs": [0, 1, 1, 1, 1],
    "membership_values": numpy_helper.from_array(f32([0, 2, np.nan, 1, 3, 0, np.nan])),
    "leaf_targetids": [0, 1, 0, 1, 1, 0, 1],
    "leaf_weights": numpy_helper.from_array(W(7)),
    "n_targets": 2,
}
for attributes in (
    {},
    {"aggregate_function": 0, "post_transform": 1},
    {"aggregate_function": 3, "post_transform": 2, "nodes_missing_value_tracks_true": [1, 1, 0, 0, 1]},
):
    case(ML + "TreeEnsemble", F(60, 4), **SETS, **attributes, values=(rng.choice([-1, 0, 1, 2, 3, np.nan], (60, 4)),))
