"""The steps of ai.onnx.ml that prepare a pipeline's features."""

from typing import Literal

import numpy as np
from onnx import TensorProto

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import BOOL, F32, I32, I64
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.predictions import Floats, Texts, samples_in
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait

_NO_TEXT = "it works on text, which Arm NN lacks; encode the categories as integers"


@onnx_op("ai.onnx.ml.Scaler")
def scaler(b: Builder, x: Value, *, offset: Floats = (0.0,), scale: Floats = (1.0,)) -> Value:
    return b.reshape(b.mul(b.sub(b.cast(x, F32), np.array(offset)), np.array(scale)), x.shape)


@onnx_op("ai.onnx.ml.Normalizer")
def normalizer(b: Builder, x: Value, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Value:
    """A row whose norm is 0 stays as it is. MAX divides by the largest element, not the largest magnitude."""
    rows = samples_in(b, x)
    if norm == "MAX":
        sizes = reductions.reduce(b, rows, ReduceOperation.Max, [1])
    elif norm == "L1":
        sizes = reductions.sum_over(b, b.abs(rows), [1])
    else:
        sizes = b.sqrt(reductions.sum_over(b, b.square(rows), [1]))
    return b.reshape(b.div(rows, b.add(sizes, b.cast(b.equal(sizes, 0.0), F32))), x.shape)


@onnx_op("ai.onnx.ml.Binarizer", traits=OpTrait.ELEMENTWISE)
def binarizer(b: Builder, x: Value, *, threshold: float = 0.0) -> Value:
    return b.cast(b.greater(b.cast(x, F32), threshold), x.data_type)


@onnx_op("ai.onnx.ml.Imputer")
def imputer(
    b: Builder,
    x: Value,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    """As in ONNX Runtime, the first value serves all features unless each has its own."""
    fills = imputed_value_floats if x.data_type.is_float else imputed_value_int64s
    replaced = replaced_value_float if x.data_type.is_float else replaced_value_int64
    require(fills and x.rank, f"it has no values to impute into {x.info}")
    fills = fills if len(fills) == x.shape[-1] else fills[:1] * x.shape[-1]
    if not np.isnan(replaced):
        return b.select(b.equal(x, replaced), np.array(fills), x)
    # It gathers, since arithmetic would keep the NaN. Each row is followed by the values for it.
    rows = b.reshape(x, (-1, len(fills)))
    both = b.concat([rows, b.broadcast_to(b.constant(fills, F32), rows.shape)], 1)
    offsets = b.cast(b.linear(b.cast(b.not_equal(rows, rows), F32), len(fills)), I32)
    return b.reshape(gathering.gather_elements(b, both, b.add(offsets, np.arange(len(fills))), 1), x.shape)


@onnx_op("ai.onnx.ml.ArrayFeatureExtractor", traits=OpTrait.STORED)
def array_feature_extractor(b: Builder, x: Value, indices: Value) -> Value:
    require(x.rank, "the input must not be a scalar")
    return gathering.gather(b, b.with_rank(x, 2), b.reshape(indices, [-1]), -1)


@onnx_op("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(b: Builder, *inputs: Value, inputdimensions: Ints) -> Value:
    """Each input is cut or filled up to its number of features."""
    require(0 < len(inputs) == len(inputdimensions), "inputdimensions must have an entry for each input")
    rows = [b.reshape(b.cast(x, F32), (b.with_rank(x, max(x.rank, 2)).shape[0], -1)) for x in inputs]
    return b.concat([b.pad_axis(x, 1, 0, size - x.shape[1]) for x, size in zip(rows, inputdimensions)], 1)


@onnx_op("ai.onnx.ml.OneHotEncoder", limits="no text; an unknown category gives zeros")
def one_hot_encoder(b: Builder, x: Value, *, cats_int64s: Ints = (), cats_strings: Texts = (), zeros: int = 1) -> Value:
    if cats_strings:
        raise UnsupportedModelError(_NO_TEXT)
    require(cats_int64s, "it has no categories")
    return b.cast(b.equal(b.expand_dims(b.cast(x, I64), -1), np.array(cats_int64s)), F32)


@onnx_op("ai.onnx.ml.LabelEncoder", since=2, limits="no text")
def label_encoder(
    b: Builder,
    x: Value,
    *,
    node: Context,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "",
    default_tensor: TensorProto | None = None,
    keys_floats: Floats = (),
    keys_int64s: Ints = (),
    keys_strings: Texts = (),
    keys_tensor: TensorProto | None = None,
    values_floats: Floats = (),
    values_int64s: Ints = (),
    values_strings: Texts = (),
    values_tensor: TensorProto | None = None,
) -> Value:
    if keys_strings or values_strings:
        raise UnsupportedModelError(_NO_TEXT)
    keys = node.model.constant(b, keys_tensor) if keys_tensor else b.constant(keys_floats or keys_int64s)
    values = node.model.constant(b, values_tensor) if values_tensor else b.constant(values_floats or values_int64s)
    require(keys.shape == values.shape == (keys.size,) and keys.size, "it must list as many values as keys")
    usual = default_float if values.data_type.is_float else default_int64
    default = node.model.constant(b, default_tensor) if default_tensor else b.constant(usual, values.data_type)
    column = b.reshape(x, (-1, 1))
    matches = b.equal(column, b.constant(np.nan_to_num(keys.data, posinf=np.inf, neginf=-np.inf), x.data_type))
    if np.isnan(keys.data).any():
        matches = b.select(b.constant(np.isnan(keys.data), BOOL), b.not_equal(column, column), matches)
    # The default comes first, and wins where no key matches.
    scores = b.pad_axis(b.cast(matches, F32), 1, 1, 0, 0.5)
    table = b.concat([b.reshape(default, [1]), values], 0)
    return b.reshape(gathering.gather(b, table, reductions.arg_extreme(b, scores, 1, largest=True), 0), x.shape)
