"""Small random graphs in both formats: random operators, shapes, options and types, from a seed."""

import numpy as np

from tests.support.three_ways import Case
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec, constant


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def choose(self, *options):
        return options[self.number(0, len(options) - 1)]

    def weights(self, *shape):
        return self.rng.normal(0, 0.4, shape).astype(np.float32)

    def broadcastable(self, shape):
        return [self.choose(size, 1) for size in shape][self.number(0, len(shape) - 1) :]

    def regrouped(self, shape):
        """Another shape with as many elements."""
        sizes = [1] * self.number(1, 5)
        for size in shape:
            factor = next(divisor for divisor in (2, 3, 1) if size % divisor == 0)
            sizes[self.number(0, len(sizes) - 1)] *= factor
            sizes[self.number(0, len(sizes) - 1)] *= size // factor
        return sizes


def tflite_graph(seed):
    """In int8, each tensor has its own scale, except where TfLite demands the input's."""
    dice, m = Dice(seed), Maker()
    dtype = dice.choose("float32", "float32", "int8", "uint8")
    middle = 128 * (dtype == "uint8")

    def fresh(shape):
        return Spec(
            tuple(shape),
            dtype,
            *(() if dtype == "float32" else (dice.number(4, 8) / 100, middle + dice.number(-20, 20))),
        )

    def like(x, shape):
        return Spec(tuple(shape), dtype, x.scale, x.zero)

    def parameters(x, *shape, channels):
        if dtype == "float32":
            return dice.weights(*shape), dice.weights(channels)
        stored = (dice.rng.integers(-60, 60, shape) + middle).astype(dtype)
        bias = dice.rng.integers(-999, 999, channels).astype(np.int32)
        return constant(stored, scale=0.004, zero=middle), constant(bias, scale=np.float32(x.scale) * np.float32(0.004))

    def step(x, others):
        shape, rank = list(x.shape), len(x.shape)
        axis = dice.number(0, rank - 1)
        kind = dice.choose(
            "unary",
            "binary",
            "reshape",
            "transpose",
            "slice",
            "pad",
            "concat",
            "mean",
            "dense",
            *["image"] * 5 * (rank == 4),
        )
        if kind == "unary":
            return m.op(dice.choose("RELU", "RELU6", "HARD_SWISH"), x, out=fresh(shape))
        if kind == "binary":
            other = dice.choose(*(value for value in others if value.shape == x.shape))
            return m.op(
                dice.choose("ADD", "SUB"), x, other, out=fresh(shape), fused_activation_function=dice.choose(0, 1, 3)
            )
        if kind == "reshape":
            return m.op("RESHAPE", x, shape := dice.regrouped(shape), out=like(x, shape))
        if kind == "transpose":
            order = dice.rng.permutation(rank).tolist()
            return m.op("TRANSPOSE", x, order, out=like(x, [shape[axis] for axis in order]))
        if kind == "slice":
            begin, strides = [dice.number(0, size - 1) for size in shape], [dice.choose(1, 1, 2, -1) for _ in shape]
            sizes = [len(range(size)[start::stride]) for size, start, stride in zip(shape, begin, strides)]
            return m.op("STRIDED_SLICE", x, begin, [0] * rank, strides, out=like(x, sizes), end_mask=2**rank - 1)
        if kind == "pad":
            pads = [[dice.number(0, 1), dice.number(0, 1)] for _ in shape]
            return m.op("PAD", x, pads, out=like(x, [size + sum(pad) for size, pad in zip(shape, pads)]))
        if kind == "concat":
            shape[axis] *= 2
            return m.op(
                "CONCATENATION",
                m.op("RELU", x, out=like(x, x.shape)),
                m.op("MAXIMUM", x, x, out=like(x, x.shape)),
                axis=axis,
                out=like(x, shape),
            )
        if kind == "mean":
            axes = sorted({axis, dice.number(0, rank - 1)})
            return m.op(
                "MEAN",
                x,
                axes,
                out=fresh([1 if axis in axes else size for axis, size in enumerate(shape)]),
                keep_dims=True,
            )
        if kind == "dense":
            return m.op(
                "FULLY_CONNECTED",
                x,
                *parameters(x, 3, shape[-1], channels=3),
                out=fresh([*shape[:-1], 3]),
                keep_num_dims=True,
            )
        kernel, stride, channels = (dice.number(1, 3), dice.number(1, 3)), dice.number(1, 2), shape[3]
        window, sizes = (
            {"padding": 0, "stride_h": stride, "stride_w": stride},
            [shape[0], *(-(-size // stride) for size in shape[1:3])],
        )
        if (kind := dice.choose("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D")).endswith("POOL_2D"):
            return m.op(
                kind, x, out=like(x, [*sizes, channels]), filter_height=kernel[0], filter_width=kernel[1], **window
            )
        if kind == "CONV_2D":
            return m.op(
                kind,
                x,
                *parameters(x, 4, *kernel, channels, channels=4),
                out=fresh([*sizes, 4]),
                **window,
                fused_activation_function=dice.choose(0, 1),
            )
        return m.op(
            kind,
            x,
            *parameters(x, 1, *kernel, channels, channels=channels),
            out=fresh([*sizes, channels]),
            depth_multiplier=1,
            **window,
        )

    values = [m.input(fresh([dice.number(1, 2), *(dice.number(1, 6) for _ in range(dice.choose(1, 2, 3, 3, 3)))]))]
    for _ in range(dice.number(2, 7)):
        values.append(step(dice.choose(*values[-2:]), values))
    m.output(*values[-2:])
    content = m.pack()
    return Case(f"random-tflite-{seed}", lambda: content, steps=4, noise=0.1 * (dtype != "float32"))


def onnx_graph(seed):
    dice, m = Dice(seed), OnnxMaker(opset=(13, 17, 20)[seed % 3])

    def listed(operator, x, axes, **more):
        return m.op(operator, x, axes, **more) if m.opset >= 18 else m.op(operator, x, axes=axes, **more)

    def step(x, shape, others):
        rank, axis = len(shape), dice.number(0, len(shape) - 1)
        kind = dice.choose(
            "unary",
            "constant",
            "binary",
            "reshape",
            "transpose",
            "transpose",
            "slice",
            "gather",
            "pad",
            "concat",
            "reduce",
            "softmax",
            "matmul",
            "where",
            *["image"] * 5 * (3 <= rank <= 4),
        )
        if kind == "unary":
            return m.op(dice.choose("Relu", "Tanh", "Sigmoid", "Abs", "Neg", "Erf"), x), shape
        if kind == "constant":
            return m.op(
                dice.choose("Add", "Mul", "Sub", "Max"),
                *dice.rng.permutation(np.array([x, m.constant(dice.weights(*dice.broadcastable(shape)))])).tolist(),
            ), shape
        if kind == "binary":
            return m.op(
                dice.choose("Add", "Mul", "Min"), x, dice.choose(*(name for name, other in others if other == shape))
            ), shape
        if kind == "where":
            return m.op("Where", m.op("Greater", x, 0.123), x, dice.weights(*dice.broadcastable(shape))), shape
        if kind == "reshape":
            return m.op("Reshape", x, shape := dice.regrouped(shape)), shape
        if kind == "transpose":
            order = dice.rng.permutation(rank).tolist()
            return m.op("Transpose", x, perm=order), [shape[axis] for axis in order]
        if kind == "softmax":
            return m.op("Softmax", x, axis=axis), shape
        if kind == "matmul":
            return m.op("MatMul", x, dice.weights(*dice.choose([], shape[:-2]), shape[-1], 3)), [*shape[:-1], 3]
        if kind == "reduce":
            axes = sorted({axis, dice.number(0, rank - 1)})
            return listed(dice.choose("ReduceMean", "ReduceMax"), x, axes), [
                1 if axis in axes else size for axis, size in enumerate(shape)
            ]
        if kind != "image":
            start, stride, size = dice.number(0, shape[axis] - 1), dice.choose(1, 2, -1), shape[axis]
            node, length = {
                "slice": lambda: (
                    m.op("Slice", x, [start], [999 * stride], [axis], [stride]),
                    len(range(size)[start::stride]),
                ),
                "gather": lambda: (m.op("Gather", x, dice.rng.integers(-size, size, 3), axis=axis), 3),
                "pad": lambda: (
                    m.op(
                        "Pad",
                        x,
                        [int(at % rank == axis) for at in range(2 * rank)],
                        mode=dice.choose("constant", "edge", *["reflect"] * (size > 1)),
                    ),
                    size + 2,
                ),
                "concat": lambda: (m.op("Concat", m.op("Neg", x), m.op("Tanh", x), axis=axis), 2 * size),
            }[kind]()
            return node, [*shape[:axis], length, *shape[axis + 1 :]]
        kernel, strides = [dice.number(1, 3) for _ in shape[2:]], [dice.number(1, 2) for _ in shape[2:]]
        window = {
            "kernel_shape": kernel,
            "strides": strides,
            "pads": [k // 2 for k in kernel] + [(k - 1) // 2 for k in kernel],
        }
        sizes, channels = [-(-size // stride) for size, stride in zip(shape[2:], strides)], shape[1]
        if (kind := dice.choose("Conv", "Conv", "MaxPool", "AveragePool", "Resize")) == "Conv":
            groups = dice.choose(*(count for count in (1, 2, channels) if channels % count == 0))
            return m.op(
                kind,
                x,
                dice.weights(2 * groups, channels // groups, *kernel),
                dice.weights(2 * groups),
                group=groups,
                **window,
            ), [shape[0], 2 * groups, *sizes]
        if kind == "Resize":
            sizes = [*shape[:2], *(dice.number(1, 9) for _ in shape[2:])]
            return m.op(kind, x, None, None, sizes, mode=dice.choose("nearest", "linear")), sizes
        return m.op(kind, x, **window), [*shape[:2], *sizes]

    shape = [dice.number(1, 2), *(dice.number(1, 6) for _ in range(dice.choose(1, 2, 3, 3, 3, 4)))]
    values = [(m.input("x", shape), shape)]
    for _ in range(dice.number(2, 9)):
        values.append(step(*dice.choose(*values[-2:]), values))
    content = m.pack(*(name for name, _ in values[-2:]))
    return Case(f"random-onnx-{seed}", lambda: content)
