"""The linear part of ai.onnx.ml, as scikit-learn's pipelines export it. Each row of an input is one sample."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, gathering, products, reductions
from armnnc.builder.emitter import F32, I64
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait

Floats = tuple[float, ...]
Transform = Literal["NONE", "LOGISTIC", "SOFTMAX"]


def _samples(b: Builder, x: Value) -> Value:
    require(x.rank in (1, 2), f"the input must have rank 1 or 2, not shape {list(x.shape)}")
    return b.with_rank(b.cast(x, F32), 2)


@onnx_op("ai.onnx.ml.Scaler")
def scaler(b: Builder, x: Value, *, offset: Floats = (0.0,), scale: Floats = (1.0,)) -> Value:
    return b.reshape(b.mul(b.sub(b.cast(x, F32), np.array(offset)), np.array(scale)), x.shape)


@onnx_op("ai.onnx.ml.Normalizer")
def normalizer(b: Builder, x: Value, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Value:
    """A row whose norm is 0 stays as it is. MAX divides by the largest element, not the largest magnitude."""
    rows = _samples(b, x)
    if norm == "MAX":
        sizes = reductions.reduce(b, rows, ReduceOperation.Max, [1])
    elif norm == "L1":
        sizes = reductions.sum_over(b, b.abs(rows), [1])
    else:
        sizes = b.sqrt(reductions.sum_over(b, b.square(rows), [1]))
    return b.reshape(b.div(rows, b.add(sizes, b.cast(b.equal(sizes, 0.0), F32))), x.shape)


def _scores(b: Builder, x: Value, coefficients: Floats, intercepts: Floats) -> Value:
    rows = _samples(b, x)
    weights = b.reshape(b.constant(coefficients, F32), (-1, rows.shape[1]))
    require(len(intercepts) in (0, weights.shape[0]), f"{len(intercepts)} intercepts do not fit the coefficients")
    return products.dense(b, rows, weights, b.constant(intercepts, F32) if intercepts else None)


def _transformed(b: Builder, scores: Value, transform: Transform) -> Value:
    """As in ONNX Runtime, a single score is not transformed."""
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    return b.sigmoid(scores) if transform == "LOGISTIC" else reductions.softmax(b, scores)


@onnx_op("ai.onnx.ml.LinearRegressor", limits="no PROBIT or SOFTMAX_ZERO")
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Transform = "NONE",
    targets: int = 1,
) -> Value:
    scores = _scores(b, x, coefficients, intercepts)
    require(scores.shape[1] == targets, f"the coefficients do not fit {targets} targets")
    return _transformed(b, scores, post_transform)


@onnx_op("ai.onnx.ml.LinearClassifier", limits="integer labels; no PROBIT or SOFTMAX_ZERO")
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: tuple[str, ...] = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> tuple[Value, Value]:
    if classlabels_strings:
        raise UnsupportedModelError("its labels are text, which Arm NN lacks; train it with integer labels")
    scores = _scores(b, x, coefficients, intercepts)
    if scores.shape[1] > 1:
        require(len(classlabels_ints) == scores.shape[1], "the labels do not fit the coefficients")
        best = reductions.arg_extreme(b, scores, 1, largest=True)
        return gathering.gather(b, b.constant(classlabels_ints, I64), best, 0), _transformed(b, scores, post_transform)
    # One score decides between two classes by its sign.
    has_two_labels = len(classlabels_ints) == 2
    negative, positive = (b.constant(label, I64) for label in (classlabels_ints if has_two_labels else (0, 1)))
    labels = b.select(b.greater(b.reshape(scores, [-1]), 0.0), positive, negative)
    if not has_two_labels:
        return labels, scores
    second = b.sigmoid(scores) if post_transform == "LOGISTIC" else scores
    return labels, b.concat([b.linear(second, -1, 1), second], 1)


@onnx_op("ai.onnx.ml.ArrayFeatureExtractor", traits=OpTrait.STORED)
def array_feature_extractor(b: Builder, x: Value, indices: Value) -> Value:
    require(x.rank, "the input must not be a scalar")
    return gathering.gather(b, b.with_rank(x, 2), b.reshape(indices, [-1]), -1)
