"""Backpropagation through a float draft, or through a narrow file that is run on real numbers.

One backward pass tells, for every tensor at once, how far a small error in it moves the outputs. Following each error
forwards would take a pass for each tensor.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.accuracy.intervals import energy
from armnnc.accuracy.structure import converts
from armnnc.network import ActivationFunction, BinaryOperation, DataType, Layer, Tensor, TensorInfo, Trait, Value
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.shapes import inverse_order
from armnnc.network.tensor import Array, Shape
from armnnc.reference.evaluate import evaluate
from armnnc.reference.evaluator import Evaluator
from armnnc.reference.unrounded import is_real, saturated, unsaturated

# The step of a finite difference, as a share of the operand.
_STEP = np.float32(2**-8)


class Site(NamedTuple):
    """A layer in one run, with the gradient of its first output."""

    layer: Layer
    operands: list[Array]
    result: Array
    gradient: Array

    def with_operand(self, slot: int, array: Array) -> Array:
        """The result, had that operand been different."""
        return unsaturated(self.layer, [*self.operands[:slot], array, *self.operands[slot + 1 :]])[0]


def backpropagate(
    runner: Evaluator, tensors: Mapping[Value, Array], seeds: Mapping[Value, Array]
) -> Iterator[tuple[Site, dict[Value, Array]]]:
    """From last to first, each layer that the seeds depend on, with what it adds to its inputs' gradients.

    The gradients are those of the sum of each seed times its tensor, in the run that gave `tensors`.
    """
    gradients = dict(seeds)
    for layer in reversed(runner.network.layers):
        if isinstance(layer.descriptor, nn.SplitterDescriptor):
            _join_views(layer, layer.descriptor, gradients)
        if (gradient := gradients.pop(layer.outputs[0], None)) is None:
            continue
        site = Site(layer, runner.operands(layer, tensors), tensors[layer.outputs[0]], gradient)
        parts: dict[Value, Array] = {}
        for slot, value in enumerate(layer.inputs):
            if is_real(value) and not value.is_constant:
                part = input_gradient(_unless_clipped(site), slot)
                parts[value] = parts[value] + part if value in parts else part
        for value, part in parts.items():
            gradients[value] = gradients[value] + part if value in gradients else part
        yield site, parts


def _join_views(layer: Layer, splitter: nn.SplitterDescriptor, gradients: dict[Value, Array]) -> None:
    (x,) = layer.inputs
    for value, begin in zip(layer.outputs, splitter.origins.view_origins):
        if value in gradients:
            around = [(start, whole - start - size) for start, size, whole in zip(begin, value.shape, x.shape)]
            gradients[x] = np.pad(gradients.pop(value), around) + gradients.get(x, 0)


def _unless_clipped(site: Site) -> Site:
    """The range of a quantised tensor may do the work of a ReLU."""
    output = site.layer.outputs[0]
    if not (output.info.is_scaled and site.result.dtype.kind == "f") or Trait.PLACES in site.layer.traits:
        return site
    low, high = saturated(output, np.array([-np.inf, np.inf], np.float32))
    return site._replace(gradient=site.gradient * ((low < site.result) & (site.result < high)))


def input_gradient(site: Site, slot: int) -> Array:
    with np.errstate(all="ignore"):
        found = _summed_to(_rule_for(site.layer, slot)(site, slot), site.layer.inputs[slot].shape)
        return found if np.isfinite(found.sum()) else np.nan_to_num(found, posinf=0, neginf=0)


def _summed_to(gradient: Array, shape: Shape) -> Array:
    """Undoes broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return np.asarray(gradient.sum(axes) if axes else gradient, np.float32).reshape(shape)


def _elementwise(site: Site, slot: int) -> Array:
    descriptor, x = site.layer.descriptor, site.operands[slot]
    match descriptor:
        case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.Add):
            return site.gradient
        case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.Sub):
            return -site.gradient if slot else site.gradient
        case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.Mul):
            return np.asarray(site.gradient * site.operands[1 - slot])
        case nn.ActivationDescriptor(function=ActivationFunction.ReLu | ActivationFunction.BoundedReLu):
            return np.asarray(site.gradient * (site.result == x))
        case nn.ActivationDescriptor(function=ActivationFunction.Sigmoid):
            return np.asarray(site.gradient * site.result * (1 - site.result))
    # A function with a pole or an end at 0 must not be asked on the other side.
    is_divisor = descriptor.choice is BinaryOperation.Div and slot == 1
    is_partial = is_divisor or Trait.PARTIAL in descriptor.traits or descriptor.choice is ActivationFunction.Sqrt
    step = _STEP * (np.abs(x) if is_partial else np.abs(x) + np.float32(0.1))
    slope = (site.with_operand(slot, x + step) - site.with_operand(slot, x - step)) / (2 * step)
    return np.asarray(site.gradient * slope)


def _reshape(site: Site, slot: int) -> Array:
    return site.gradient.reshape(site.operands[0].shape)


def _transpose(site: Site, slot: int) -> Array:
    assert isinstance(site.layer.descriptor, nn.TransposeDescriptor)
    return site.gradient.transpose(inverse_order(site.layer.descriptor.dim_mappings))


def _placement(site: Site, slot: int) -> Array:
    """The layer is run on the elements' numbers, from 1 on, to see where each goes."""
    layer, x = site.layer, site.operands[slot]
    inputs = []
    for position, (value, array) in enumerate(zip(layer.inputs, site.operands)):
        if is_real(value):
            numbers = np.arange(1, x.size + 1).reshape(x.shape) if position == slot else np.zeros(array.shape, int)
            inputs.append(Tensor(TensorInfo(value.shape, DataType.Signed64), numbers))
        else:
            inputs.append(Tensor(value.info, array))
    descriptor = layer.descriptor
    descriptor = replace(descriptor, pad_value=0) if isinstance(descriptor, nn.PadDescriptor) else descriptor
    (placed,) = evaluate(descriptor, inputs, [layer.output.info.with_type(DataType.Signed64)], exact_integers=True)
    return np.bincount(placed.ravel(), site.gradient.ravel(), x.size + 1)[1:].reshape(x.shape)


def _dense(site: Site, slot: int) -> Array:
    assert isinstance(site.layer.descriptor, nn.FullyConnectedDescriptor)
    x, weights = site.operands[:2]
    matrix = weights if site.layer.descriptor.transpose_weight_matrix else weights.T
    return np.asarray((site.gradient @ matrix).reshape(x.shape))


def _matrix_product(site: Site, slot: int) -> Array:
    product, (x, y) = site.layer.descriptor, site.operands
    assert isinstance(product, nn.BatchMatMulDescriptor)
    if slot == 0:
        found = site.gradient @ (y if product.transpose_y else y.mT)
        return np.asarray(found.mT if product.transpose_x else found)
    found = (x if product.transpose_x else x.mT) @ site.gradient
    return np.asarray(found.mT if product.transpose_y else found)


def _taps(layer: Any, kernel: Shape, positions: Shape) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
    """Each place in a window, and the elements of the padded image that it meets as the window slides."""
    for tap in np.ndindex(kernel):
        ranges = zip(tap, layer.dilations, layer.strides, positions)
        yield tap, (slice(None), *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in ranges))


def _spread(site: Site, kernel: Shape, share: Callable[[Shape, tuple[slice, ...]], Array]) -> Array:
    """Sums what each place in the window gives back to the image."""
    layer: Any = site.layer.descriptor
    batch, *sizes, channels = site.operands[0].shape
    # The last window of a pool may hang over the padding.
    room = [size + sum(pad) + k for size, pad, k in zip(sizes, layer.pads, kernel)]
    padded = np.zeros((batch, *room, channels), np.float32)
    for tap, region in _taps(layer, kernel, site.gradient.shape[1:-1]):
        padded[region] += share(tap, region)
    return padded[(slice(None), *(slice(before, before + size) for size, (before, _) in zip(sizes, layer.pads)))]


def _convolution(site: Site, slot: int) -> Array:
    weights, gradient = site.operands[1], site.gradient
    rows = gradient.reshape(-1, len(weights))
    shape = (*gradient.shape[:-1], -1)
    return _spread(site, weights.shape[1:3], lambda tap, _: (rows @ weights[:, tap[0], tap[1]]).reshape(shape))


def _depthwise(site: Site, slot: int) -> Array:
    (x, weights, *_), gradient = site.operands, site.gradient

    def share(tap: Shape, region: tuple[slice, ...]) -> Array:
        weighted = gradient * weights[0, *tap]
        is_multiplied = weighted.shape[-1] > x.shape[-1]
        return np.asarray(
            weighted.reshape(*weighted.shape[:-1], x.shape[-1], -1).sum(-1) if is_multiplied else weighted
        )

    return _spread(site, weights.shape[1:3], share)


def _transposed_convolution(site: Site, slot: int) -> Array:
    layer: Any = site.layer.descriptor
    x, weights = site.operands[:2]
    padded = np.pad(site.gradient, [(0, 0), *layer.pads, (0, 0)])
    taps = _taps(layer, weights.shape[1:3], x.shape[1:3])
    return np.asarray(np.sum([padded[region] @ weights[:, row, column] for (row, column), region in taps], 0))


def _pool(site: Site, slot: int) -> Array:
    """An average is taken to count its padding."""
    pool, x = site.layer.descriptor, site.operands[0]
    assert isinstance(pool, nn.Pooling2dDescriptor)
    if pool.pool_type is nn.PoolingAlgorithm.Max:
        pads = [(before, after + k) for (before, after), k in zip(pool.pads, pool.kernel)]
        padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=np.nan)
        return _spread(site, pool.kernel, lambda _, region: site.gradient * (padded[region] == site.result))
    share = site.gradient / prod(pool.kernel)
    if pool.kernel == x.shape[1:3] and share.shape[1:3] == (1, 1):
        return np.broadcast_to(share, x.shape)
    return _spread(site, pool.kernel, lambda *_: share)


def _resize(site: Site, slot: int) -> Array:
    """Resizing an identity matrix gives the weights along one axis."""
    resize, gradient = site.layer.descriptor, site.gradient
    assert isinstance(resize, nn.ResizeDescriptor)
    for axis in (1, 2):
        size, target = site.operands[0].shape[axis], gradient.shape[axis]
        identity = Tensor(TensorInfo((1, size, 1, size)), np.eye(size, dtype=np.float32).reshape(1, size, 1, size))
        along_one = replace(resize, target_height=target, target_width=1)
        (weights,) = evaluate(along_one, [identity], [TensorInfo((1, target, 1, size))])
        gradient = np.moveaxis(np.moveaxis(gradient, axis, -1) @ weights[0, :, 0], -1, axis)
    return gradient


def _reduction(site: Site, slot: int) -> Array:
    layer: Any = site.layer.descriptor
    x = site.operands[0]
    shape = [1 if axis in layer.axis or not layer.axis else size for axis, size in enumerate(x.shape)]
    gradient, result = site.gradient.reshape(shape), site.result.reshape(shape)
    match layer.choice:
        case nn.ReduceOperation.Sum:
            return np.broadcast_to(gradient, x.shape)
        case nn.ReduceOperation.Max | nn.ReduceOperation.Min:
            return np.asarray(gradient * (x == result))
        case nn.ReduceOperation.Prod:
            return np.asarray(gradient * result / x)
    return np.broadcast_to(gradient * (gradient.size / x.size), x.shape)


def _softmax(site: Site, slot: int) -> Array:
    layer: Any = site.layer.descriptor
    gradient, result = site.gradient, site.result
    if isinstance(layer, nn.LogSoftmaxDescriptor):
        return np.asarray(layer.beta * (gradient - np.exp(result) * gradient.sum(layer.axis, keepdims=True)))
    return np.asarray(layer.beta * result * (gradient - (gradient * result).sum(layer.axis, keepdims=True)))


def _l2_normalization(site: Site, slot: int) -> Array:
    layer = site.layer.descriptor_as(nn.L2NormalizationDescriptor)
    gradient, result = site.gradient, site.result
    length = np.sqrt(np.maximum(np.square(site.operands[0]).sum(-1, keepdims=True), layer.eps))
    return np.asarray((gradient - result * (gradient * result).sum(-1, keepdims=True)) / length)


def _probed(site: Site, slot: int) -> Array:
    """For any other layer: noise as strong as the true gradient, found by adding noise to the input."""
    x = site.operands[slot]
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), x.shape)
    step = 4 * _STEP * np.float32(np.sqrt(energy(x) / x.size) or 1)
    change = site.with_operand(slot, x + step * signs) - site.result
    return np.asarray(signs * np.float32(np.sqrt(energy(site.gradient * change) / x.size) / step))


Rule = Callable[[Site, int], Array]
# For the first input, or for any of a product's two.
_RULES: dict[type[nn.Descriptor], Rule] = {
    nn.ReshapeDescriptor: _reshape,
    nn.TransposeDescriptor: _transpose,
    nn.FullyConnectedDescriptor: _dense,
    nn.BatchMatMulDescriptor: _matrix_product,
    nn.MeanDescriptor: _reduction,
    nn.ReduceDescriptor: _reduction,
    nn.SoftmaxDescriptor: _softmax,
    nn.LogSoftmaxDescriptor: _softmax,
}
_CHANNELS_LAST_RULES: dict[type[nn.Descriptor], Rule] = {
    nn.Convolution2dDescriptor: _convolution,
    nn.DepthwiseConvolution2dDescriptor: _depthwise,
    nn.TransposeConvolution2dDescriptor: _transposed_convolution,
    nn.Pooling2dDescriptor: _pool,
    nn.ResizeDescriptor: _resize,
    nn.L2NormalizationDescriptor: _l2_normalization,
}


def _rule_for(layer: Layer, slot: int) -> Rule:
    descriptor: Any = layer.descriptor
    kind = type(descriptor)
    if converts(layer):
        return _reshape
    if Trait.DISCONTINUOUS in layer.traits or len(layer.outputs) > 1 or (slot and Trait.WEIGHTED in layer.traits):
        return _probed
    if kind in _RULES:
        return _RULES[kind]
    if kind in _CHANNELS_LAST_RULES and not is_channels_first(descriptor.data_layout):
        return _CHANNELS_LAST_RULES[kind]
    if layer.traits & (Trait.UNARY | Trait.BINARY):
        return _elementwise
    joins = isinstance(descriptor, nn.ConcatDescriptor | nn.StackDescriptor | nn.PadDescriptor)
    return _placement if joins or Trait.MOVES_DATA in layer.traits else _probed


def output_noise(gradient: Array, error: Array) -> float:
    """The squared change of the seeded sum that this error in a tensor makes.

    Errors along one channel may add up, as when all its values round to 0. Those of different channels are taken to
    be independent, which makes one run say as much as many.
    """
    channels = gradient.shape[-1] if gradient.ndim else 1
    with np.errstate(all="ignore"):
        return energy(np.einsum("rc,rc->c", gradient.reshape(-1, channels), error.reshape(-1, channels)))
