"""For convolutions that have each filter several times, once for each pixel that they compute together."""

from collections.abc import Sequence

import numpy as np

from armnnc.builder import Builder
from armnnc.network import Quantization, TensorInfo, Value


def repeated_info(constant: Value, shape: Sequence[int], times: int) -> TensorInfo:
    steps = constant.quantization
    if steps and steps.axis is not None:
        steps = Quantization.per_axis(steps.scales * times, 0)
    return TensorInfo(shape, constant.data_type, steps)


def repeated_bias(b: Builder, bias: Value, times: int) -> Value:
    info = repeated_info(bias, [bias.size * times], times)
    return b.constant(np.tile(bias.data.ravel(), times), info.data_type, info.quantization)
