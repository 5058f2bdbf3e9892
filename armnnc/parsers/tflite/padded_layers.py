"""TfLite operators in which the positions of a padded tensor meet: reductions, products and convolutions."""

from math import inf

from armnnc.builder.emitter import I32
from armnnc.network import Value
from armnnc.network.shapes import normalize_axes
from armnnc.parsers.padded import mixing, operations
from armnnc.parsers.padded.lengths import highest
from armnnc.parsers.padded.operations import refuse
from armnnc.parsers.padded.rules import RULES, Call, Inputs
from armnnc.parsers.padded.values import filled, open_axes, sizes_of, with_sizes
from armnnc.parsers.tflite.spatial import window_of

rule = RULES["tflite"]


@rule.by_properties
def _reduce(call: Call) -> Inputs | None:
    if call.node.properties.neutral is None:
        return None
    axes, is_mean = normalize_axes(call.numbers(1, "axes") or (), call[0].rank), call.operator == "MEAN"
    if call[0].quantization and call.node.properties.neutral == 1:  # its steps need not have a 1
        return None
    return mixing.reduced(call, axes, keeps=call.attributes.get("keep_dims", False), is_mean=is_mean)


@rule("CUMSUM")
def _cumsum(call: Call) -> Inputs:
    return mixing.accumulated(call, int(call.number(1, "axis")), 0)


@rule("SOFTMAX", "LOG_SOFTMAX")
def _softmax(call: Call) -> Inputs | None:
    x, last = call[0], call[0].rank - 1
    if last in open_axes(x) and (x.quantization or call.attributes.get("beta", 1) <= 0):
        return None
    return call.sized(sizes_of(x), call.ordinary({0: filled(call.b, x, -inf, [last])}))


@rule("BATCH_MATMUL")
def _batch_matmul(call: Call) -> Inputs:
    return mixing.multiplied(call, call.attributes.get("adj_x", False), call.attributes.get("adj_y", False))


@rule("FULLY_CONNECTED")
def _fully_connected(call: Call) -> Value | None:
    x, weights = call[0], call[1]
    *rows, width = sizes_of(x)
    if any(map(open_axes, call.given[1:])) or width != weights.shape[-1]:
        return None
    (result,) = call.ordinary()
    assert result
    kept = with_sizes(call.b, call.b.reshape(result, (*x.shape[:-1], -1)), [*rows, weights.shape[0]])
    return kept if call.attributes.get("keep_num_dims") else operations.reshaped(call.b, kept, [-1, weights.shape[0]])


def _strides(call: Call) -> tuple[int, int]:
    return call.attributes["stride_h"], call.attributes["stride_w"]


@rule("CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(call: Call) -> Value | None:
    b, x, options = call.b, call[0], call.attributes
    if 3 in open_axes(x) or any(map(open_axes, call.given[1:])):
        return None
    kernel, dilations = call[1].shape[1:3], (options["dilation_h_factor"], options["dilation_w_factor"])
    (result,) = call.ordinary({0: mixing.zeroed(b, x, (1, 2), is_pointwise=kernel == (1, 1))})
    assert result
    window = window_of(options["padding"], x.shape[1:3], kernel, _strides(call), dilations)
    sizes = mixing.window_counts(b, sizes_of(x)[1:3], result.shape[1:3], kernel, window, is_plain=options["padding"])
    return with_sizes(b, result, [sizes_of(x)[0], *sizes, result.shape[3]], is_finite=0 not in open_axes(x))


@rule("TRANSPOSE_CONV")
def _transposed_convolution(call: Call) -> Value | None:
    b, x, wanted = call.b, call[2], call.sizes(0, "output_shape") or []
    if open_axes(x).keys() - {1, 2} or open_axes(call[1]):
        return None
    (result,) = call.ordinary({0: b.constant(list(map(highest, wanted)), I32), 2: filled(b, x, 0)})
    assert result
    if wanted[1:3] != mixing.stretched_sizes(sizes_of(x)[1:3], result.shape[1:3], _strides(call)):
        refuse("combines an axis of another length with one")
    return with_sizes(b, result, [result.shape[0], *wanted[1:3], result.shape[3]], is_finite=True)
