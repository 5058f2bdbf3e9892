"""The shorthand in which TfLite cases are written."""

from dataclasses import replace

import numpy as np

from tests.cases.weights import rng
from tests.support.three_ways import Case
from tools.tflite_maker import Maker, Spec, constant

CASES = []
# The layers round one that is computed in float between 16-bit tensors.
IN_16_BITS = "Dequantize Activation Cast Gather"
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def F(*shape):
    return Spec(shape)


def N(*shape, dtype="int32"):
    return Spec(shape, dtype)


def B(*shape):
    return Spec(shape, "bool")


def S8(*shape, scale=0.05, zero=-5):
    return Spec(shape, "int8", scale, zero)


def U8(*shape, scale=0.05, zero=120):
    return Spec(shape, "uint8", scale, zero)


def S16(*shape, scale=2**-12):
    return Spec(shape, "int16", scale, 0)


def W8(*shape, scale=0.004, axis=0, dtype="int8", zero=0):
    return constant((rng.integers(-127, 128, shape) + zero).astype(dtype), scale=scale, axis=axis, zero=zero)


def bias(count, x, weights, dtype="int32"):
    return constant(
        rng.integers(-3000, 3000, count).astype(dtype), scale=np.float32(x.scale) * np.float32(weights.scale)
    )


def state(*shape, like=None):
    return replace(like or Spec(), shape=shape, variable=True)


def window(padding=SAME, stride=1, dilation=None, **more):
    dilations = {"dilation_h_factor": dilation, "dilation_w_factor": dilation} if dilation else {}
    return {"padding": padding, "stride_h": stride, "stride_w": stride, **dilations, **more}


def graph(name, **checks):
    """Adds the model that the decorated function builds; it returns the outputs."""

    def add(build):
        def make():
            maker = Maker()
            outputs = build(maker)
            maker.output(*(outputs if isinstance(outputs, list | tuple) else [outputs]))
            return maker.pack()

        if "kinds" in checks:
            checks["kinds"] = frozenset(checks["kinds"].split())
        CASES.append(
            Case(f"tflite-{name}-{sum(case.name.startswith(f'tflite-{name}-') for case in CASES)}", make, **checks)
        )
        return build

    return add


def case(operator, *inputs, **options):
    checks = {key: options.pop(key) for key in ("values", "noise", "steps", "kinds", "ranges") if key in options}
    fed = [spec for spec in inputs if isinstance(spec, Spec) and spec.data is None and not spec.variable]
    graph(operator, **checks)(lambda maker: [*map(maker.input, fed)] and maker.op(operator, *inputs, **options))
