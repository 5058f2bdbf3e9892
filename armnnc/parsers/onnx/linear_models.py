"""The linear models of ai.onnx.ml."""

from armnnc.builder import Builder, products
from armnnc.builder.emitter import F32
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx import predictions
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.predictions import Floats, Texts, Transform
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait


def linear_scores(b: Builder, x: Value, coefficients: Floats, intercepts: Floats) -> Value:
    rows = predictions.samples_in(b, x)
    weights = b.reshape(b.constant(coefficients, F32), (-1, rows.shape[1]))
    require(len(intercepts) in (0, weights.shape[0]), f"{len(intercepts)} intercepts do not fit the coefficients")
    return products.dense(b, rows, weights, b.constant(intercepts, F32) if intercepts else None)


@onnx_op("ai.onnx.ml.LinearRegressor", limits=predictions.REGRESSOR_LIMITS)
def linear_regressor(
    b: Builder,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: Transform = "NONE",
    targets: int = 1,
) -> Value:
    scores = linear_scores(b, x, coefficients, intercepts)
    require(scores.shape[1] == targets, f"the coefficients do not fit {targets} targets")
    return predictions.transformed(b, scores, post_transform)


@onnx_op("ai.onnx.ml.LinearClassifier", traits=OpTrait.CLASSIFIES, limits=predictions.CLASSIFIER_LIMITS)
def linear_classifier(
    b: Builder,
    x: Value,
    *,
    node: Context,
    coefficients: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Texts = (),
    intercepts: Floats = (),
    multi_class: int = 0,
    post_transform: Transform = "NONE",
) -> tuple[Value, Value]:
    labels = predictions.class_labels(node, classlabels_ints, classlabels_strings)
    scores = linear_scores(b, x, coefficients, intercepts)
    if scores.shape[1] > 1:
        return predictions.best_label(b, labels, scores), predictions.transformed(b, scores, post_transform)
    # One score decides between two classes by its sign.
    is_positive = b.greater(scores, 0.0)
    if len(labels) != 2:
        return predictions.label_at(b, (0, 1), is_positive), scores
    return predictions.label_at(b, labels, is_positive), predictions.both_classes(b, scores, post_transform, 1)
