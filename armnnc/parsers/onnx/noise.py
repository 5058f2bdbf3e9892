"""Random operators."""

from onnx import TensorProto

from armnnc.builder import Builder
from armnnc.builder.padded import sizes_of
from armnnc.network import Value
from armnnc.parsers.noise import LIMITS, random_input
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import DATA_TYPES
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait


def _drawn(node: Context, like: Value | None, shape: Ints, dtype: int | None, distribution: str) -> Value:
    data_type = like.data_type if like and dtype is None else DATA_TYPES.get(dtype or TensorProto.FLOAT)
    return random_input(node.scope, node.node, sizes_of(like) if like else shape, data_type, distribution)


@onnx_op("RandomNormal", "RandomNormalLike", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS, limits=LIMITS)
def normal(
    b: Builder,
    like: Value | None = None,
    *,
    node: Context,
    shape: Ints = (),
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float = 0.0,
) -> Value:
    return _drawn(node, like, shape, dtype, f"normal noise of mean {mean:g} and standard deviation {scale:g}")


@onnx_op("RandomUniform", "RandomUniformLike", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS, limits=LIMITS)
def uniform(
    b: Builder,
    like: Value | None = None,
    *,
    node: Context,
    shape: Ints = (),
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float = 0.0,
) -> Value:
    return _drawn(node, like, shape, dtype, f"uniform noise from {low:g} to {high:g}")
