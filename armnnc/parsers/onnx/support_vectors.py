"""The support vector machines of ai.onnx.ml, which follow LIBSVM."""

from itertools import combinations
from typing import Literal

import numpy as np

from armnnc.builder import Builder, functions, products, reductions
from armnnc.builder.emitter import F32
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx import predictions
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.linear_models import linear_scores
from armnnc.parsers.onnx.predictions import Floats, Texts, Transform
from armnnc.parsers.registry import Ints

Kernel = Literal["LINEAR", "POLY", "RBF", "SIGMOID"]

# The terms of a squared distance cancel. While they are smaller than this, a kernel value is right to about 4e-6.
_LARGEST_CANCELLING_TERM = 64
# LIBSVM keeps a pair's probability this far from 0 and 1, and stops at an error of this much in all classes together.
_LEAST_PROBABILITY, _ENOUGH = 1e-7, 0.005


def _radial(b: Builder, rows: Value, vectors: Array, gamma: float) -> Value:
    """exp(-gamma * |x - v|^2), by a matrix product where that is exact enough."""
    centre = vectors.mean(0).astype(np.float32)
    centred = vectors - centre
    lengths = gamma * np.square(centred).sum(1)
    if np.abs(lengths).max() > _LARGEST_CANCELLING_TERM:
        # With the vectors along the last axis, the sum adds whole rows.
        squares = b.squared_difference(b.expand_dims(rows, 2), vectors.T)
        return b.exp(b.linear(reductions.reduce(b, squares, ReduceOperation.Sum, [1], keep_dims=False), -gamma))
    rows = b.sub(rows, centre)
    own = b.linear(reductions.sum_over(b, b.square(rows), [1]), gamma)
    return b.exp(b.sub(products.dense(b, rows, b.constant(2 * gamma * centred), b.constant(-lengths)), own))


def _decisions(
    b: Builder, x: Value, kernel: Kernel, parameters: Floats, listed_vectors: Floats, weights: Array, offsets: Floats
) -> Value:
    """For each row of `weights`: its sum of the kernel's values for the support vectors, and its offset."""
    rows = predictions.samples_in(b, x)
    shape = weights.shape[1], rows.shape[1]
    require(len(listed_vectors) == shape[0] * shape[1], f"it does not list {shape[0]} vectors of {shape[1]} features")
    require(len(offsets) >= len(weights), f"it has {len(offsets)} values of rho for {len(weights)} decisions")
    require(len(parameters) in (0, 3), "kernel_params must list gamma, coef0 and the degree")
    vectors = np.reshape(listed_vectors, shape)
    gamma, shift, degree = parameters or (0, 0, 0)
    if kernel == "LINEAR":
        values, weights = rows, weights @ vectors
    elif kernel == "RBF":
        values = _radial(b, rows, vectors, gamma)
    else:
        inner = b.linear(products.dense(b, rows, b.constant(vectors)), gamma, shift)
        values = b.tanh(inner) if kernel == "SIGMOID" else functions.power(b, inner, b.constant(degree, F32))
    return products.dense(b, values, b.constant(weights), b.constant(offsets[: len(weights)], F32))


@onnx_op("ai.onnx.ml.SVMRegressor", limits=predictions.REGRESSOR_LIMITS)
def svm_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (),
    kernel_type: Kernel = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: Transform = "NONE",
    support_vectors: Floats = (),
) -> Value:
    if n_supports > 0:
        require(len(coefficients) >= n_supports, f"it has fewer coefficients than its {n_supports} vectors")
        weights = np.array([coefficients[:n_supports]])
        score = _decisions(b, x, kernel_type, kernel_params, support_vectors, weights, rho)
    else:
        score = linear_scores(b, x, coefficients, rho[:1])
    return b.select(b.greater(score, 0), 1.0, -1.0) if one_class else score


def _pair_weights(b: Builder, coefficients: Floats, counts: Ints) -> Array:
    """As [pairs of classes, vectors]. Each vector has a coefficient against every class but its own."""
    classes, total = len(counts), sum(counts)
    require(min(counts) >= 0 and len(coefficients) == (classes - 1) * total, "the coefficients do not fit the vectors")
    b.charge(4 * classes**2 * total)
    against = np.reshape(coefficients, (classes - 1, total))
    owners = np.repeat(np.arange(classes), counts)
    pairs = combinations(range(classes), 2)
    return np.array(
        [against[second - 1] * (owners == first) + against[first] * (owners == second) for first, second in pairs]
    )


def _coupled(b: Builder, wins: Value, classes: int) -> Value:
    """Each class's probability, from that of each pair's first class, by Wu, Lin and Weng's second method.

    LIBSVM's iteration stops some 1e-3 short of the solution, so this takes the same steps and stops where it does.
    Samples run along the last axis, so that each sum adds whole rows.
    """
    pairs = np.array(list(combinations(range(classes), 2)))
    places = np.full((classes, classes), 2 * len(pairs))
    places[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    places[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs)) + len(pairs)
    wins = b.transpose(wins, (1, 0))
    listed = b.pad_axis(b.concat([wins, b.linear(wins, -1, 1)], 0), 0, 0, 1)
    beats, loses = b.take(listed, places, 0), b.take(listed, places.T, 0)
    diagonal = reductions.sum_over(b, b.square(beats), [0])
    matrix = b.sub(b.mul(diagonal, np.eye(classes)[..., None]), b.mul(beats, loses))

    def errors(shares: Value) -> Value:
        """Of shares as [1, classes, samples]. At the solution, the matrix makes the same number of each."""
        images = reductions.sum_over(b, b.mul(matrix, b.reshape(shares, (classes, 1, -1))), [0])
        return b.sub(reductions.sum_over(b, b.mul(images, shares), [1]), images)

    shares = b.full(diagonal.shape, 1 / classes)
    rates = [b.div(unit[:, None], diagonal) for unit in np.eye(classes)]
    # One round more than random decisions need, for up to 26 classes.
    for _ in range((classes - 1).bit_length() + 2):
        worst = reductions.reduce(b, b.abs(errors(shares)), ReduceOperation.Max, [1])
        goes_on = b.cast(b.greater_equal(worst, _ENOUGH / classes), F32)
        improved = shares
        for rate in rates:
            improved = b.add(improved, b.mul(errors(improved), rate))
            improved = b.div(improved, reductions.sum_over(b, improved, [1]))
        shares = b.add(b.mul(improved, goes_on), b.mul(shares, b.linear(goes_on, -1, 1)))
    return b.transpose(b.pick(shares, 0, 0), (1, 0))


@onnx_op("ai.onnx.ml.SVMClassifier", limits=predictions.CLASSIFIER_LIMITS)
def svm_classifier(
    b: Builder,
    x: Value,
    *,
    node: Context,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Texts = (),
    kernel_params: Floats = (),
    kernel_type: Kernel = "LINEAR",
    post_transform: Transform = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: Ints = (),
) -> tuple[Value, Value]:
    """Each pair of classes casts a vote. The scores are the pairs' decisions, unless it has probabilities."""
    labels = predictions.class_labels(node, classlabels_ints, classlabels_strings)
    classes = len(labels)
    require(classes > 1, "it must have two or more labels")
    if not sum(vectors_per_class):
        scores = linear_scores(b, x, coefficients, rho[:1] * classes)
        return _linear_label(b, labels, scores, coefficients, prob_a), predictions.transformed(
            b, scores, post_transform
        )
    require(len(vectors_per_class) == classes, f"vectors_per_class does not fit {classes} labels")
    weights = _pair_weights(b, coefficients, vectors_per_class)
    scores = _decisions(b, x, kernel_type, kernel_params, support_vectors, weights, rho)
    firsts, seconds = (np.arange(classes)[:, None] == side for side in zip(*combinations(range(classes), 2)))
    first_wins = b.cast(b.greater(scores, 0), F32)
    votes = products.dense(b, first_wins, b.constant(1.0 * firsts - seconds), b.constant(seconds.sum(1), F32))
    if prob_a and node.wants(1):
        require(len(prob_a) == len(prob_b) == len(weights), "prob_a and prob_b must have an entry for each pair")
        wins = b.sigmoid(b.sub(b.mul(scores, -np.array(prob_a)), np.array(prob_b)))
        scores = _coupled(b, b.clamp(wins, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY), classes)
    elif classes == 2:
        both = predictions.both_classes(b, scores, post_transform, 0 if post_transform == "NONE" else 1)
        return predictions.best_label(b, labels, votes), both
    return predictions.best_label(b, labels, votes), predictions.transformed(b, scores, post_transform)


def _linear_label(b: Builder, labels: Ints, scores: Value, coefficients: Floats, prob_a: Floats) -> Value:
    """Of two classes, ONNX Runtime also takes the second wherever the best score is large."""
    if len(labels) > 2 or prob_a:
        return predictions.best_label(b, labels, scores)
    first, second = b.split(scores, 1, 2)
    is_large = b.greater_equal(first, 0.5) if min(coefficients) >= 0 else b.greater(first, 0)
    return predictions.label_at(b, labels, b.logical_or(is_large, b.greater(second, first)))
