"""What the models of ai.onnx.ml share: rows of samples in, and scores and labels out."""

import shlex
from typing import Literal

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import F32, I32, I64
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import Context
from armnnc.parsers.registry import Ints

Floats = tuple[float, ...]
Texts = tuple[str, ...]
Transform = Literal["NONE", "LOGISTIC", "SOFTMAX"]

REGRESSOR_LIMITS = "no PROBIT or SOFTMAX_ZERO"
CLASSIFIER_LIMITS = f"integer labels; {REGRESSOR_LIMITS}"


def samples_in(b: Builder, x: Value) -> Value:
    require(x.rank in (1, 2), f"the input must have rank 1 or 2, not shape {list(x.shape)}")
    return b.with_rank(b.cast(x, F32), 2)


def transformed(b: Builder, scores: Value, transform: Transform) -> Value:
    """As in ONNX Runtime, a single score is not transformed."""
    if transform == "NONE" or scores.shape[1] == 1:
        return scores
    return b.sigmoid(scores) if transform == "LOGISTIC" else reductions.softmax(b, scores)


def both_classes(b: Builder, second: Value, transform: Transform, total: float) -> Value:
    """The scores of two classes from that of the second. Unless they are logits, they add up to `total`."""
    if transform == "LOGISTIC":
        return b.sigmoid(b.concat([b.neg(second), second], 1))
    return b.concat([b.linear(second, -1, total), second], 1)


def class_labels(node: Context, numbers: Ints, texts: Texts) -> Ints:
    """Text does no harm where nothing reads the label, as inside a vote."""
    if texts and node.wants(0):
        scores = [f"keep only its scores with --cut-output {shlex.quote(key)}" for key in node.node.writes[1:]]
        ways = ", or ".join(["train it with integer labels", *scores])
        raise UnsupportedModelError(f"its labels are text, which Arm NN lacks; {ways}")
    return tuple(range(len(texts))) or numbers


def label_at(b: Builder, labels: Ints, positions: Value) -> Value:
    """A position is an integer, or a Boolean that says whether it is the second of two."""
    positions = b.reshape(positions, [-1])
    if labels == tuple(range(len(labels))):
        return b.cast(positions, I64)
    return gathering.gather(b, b.constant(labels, I64), b.cast(positions, I32), 0)


def best_label(b: Builder, labels: Ints, scores: Value) -> Value:
    require(len(labels) == scores.shape[1], f"{len(labels)} labels do not fit {scores.shape[1]} classes")
    return label_at(b, labels, reductions.arg_extreme(b, scores, 1, largest=True))
