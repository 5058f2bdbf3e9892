"""Finds GELU where an exporter spelled it out, and builds it anew in fewer layers.

Exporters order its factors in many ways, so the layers are not matched but tried on a range of numbers.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache

import numpy as np

from armnnc import network as nn
from armnnc.builder import functions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, ConstTensor, Layer, TensorInfo, Trait, Value
from armnnc.network.graph import Origin
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter
from armnnc.reference.evaluate import evaluate

_MAX_LAYERS = 32
_MAX_LAYERS_AFTER_STEP = 5
_POSITIVE = np.concatenate([np.linspace(0, 8, 129), np.geomspace(9, 1e37, 64)])
_PROBES = np.concatenate([-_POSITIVE, _POSITIVE]).astype(np.float32)
_TOLERANCE = 1e-6 * (1 + np.abs(_PROBES))


@cache
def _gelu_of_probes(by_tanh: bool) -> Array:
    x = _PROBES.astype(np.float64)
    if by_tanh:
        step = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    else:
        step = np.vectorize(math.erf)(x / math.sqrt(2))
    return np.asarray(x * (1 + step) / 2)


def _is_tanh(layer: Layer) -> bool:
    return layer.descriptor.choice is ActivationFunction.TanH


def _is_sigmoid(layer: Layer) -> bool:
    return layer.descriptor.choice is ActivationFunction.Sigmoid


def _multiplies_two_tensors(layer: Layer) -> bool:
    return layer.descriptor.choice is nn.BinaryOperation.Mul and not any(value.is_constant for value in layer.inputs)


def _is_scalar_function(layer: Layer) -> bool:
    """Whether it computes the same continuous function at every element."""
    if layer.pinned or not layer.traits & (Trait.UNARY | Trait.BINARY) or Trait.DISCONTINUOUS in layer.traits:
        return False
    shape = layer.output.shape
    return layer.output.data_type is F32 and all(
        value.data_type is F32 and (value.size == 1 if value.is_constant else value.shape == shape)
        for value in layer.inputs
    )


def _last_layers(draft: Draft, is_step: Callable[[Layer], bool]) -> set[Layer]:
    """The layers that follow its smooth step closely enough to end a GELU."""
    distances: dict[Value, int] = {}
    found = set()
    for layer in draft.network.layers:
        near = [distances[value] for value in layer.inputs if value in distances]
        if is_step(layer):
            distances[layer.output] = 0
        elif near and min(near) < _MAX_LAYERS_AFTER_STEP and _is_scalar_function(layer):
            distances[layer.output] = min(near) + 1
            found.add(layer)
    return found


def _on_probes(layers: Sequence[Layer], x: Value) -> Array:
    info = TensorInfo(_PROBES.shape)
    known = {x: _PROBES}
    for layer in layers:
        arrays = [value.data.ravel() if value.is_constant else known[value] for value in layer.inputs]
        tensors = [ConstTensor(info.with_shape(array.shape), array) for array in arrays]
        (known[layer.output],) = evaluate(layer.descriptor, tensors, [info])
    return known[layers[-1].output]


def spelled_out_gelus(draft: Draft, is_step: Callable[[Layer], bool] = _is_tanh) -> dict[Layer, tuple[Value, bool]]:
    """By the last layer of each: its argument, and whether it is the approximation by tanh. Erf has a TanH too."""
    positions = {layer.outputs[0]: position for position, layer in enumerate(draft.network.layers)}
    found = {}
    for last in _last_layers(draft, is_step):
        layers: list[Layer] = []
        needed = {last.output}
        while len(layers) < _MAX_LAYERS and last not in found:
            layer = max(needed, key=lambda value: positions.get(value, -1)).producer
            if layer is None or not _is_scalar_function(layer):
                break
            if is_step(layer) and any(map(is_step, layers)):
                break
            layers.insert(0, layer)
            needed = (needed - {layer.output}) | {value for value in layer.inputs if not value.is_constant}
            if not needed:
                break
            if len(needed) == 1 and any(map(is_step, layers)) and any(map(_multiplies_two_tensors, layers)):
                (x,) = needed
                results = _on_probes(layers, x)
                for by_tanh in (False, True):
                    if (np.abs(results - _gelu_of_probes(by_tanh)) <= _TOLERANCE).all():
                        found[last] = x, by_tanh
    return found


class RebuildGelu(Rewriter):
    work: dict[Layer, tuple[Value, bool]]

    def run(self) -> Draft:
        draft = super().run()
        if not any(map(_is_tanh, draft.network.layers)):
            draft.notes.pop(functions.ERF_NOTE, None)
        return draft

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work:
            return self.keep(layer, inputs)
        x, by_tanh = self.work[layer]
        return functions.gelu(self.b, self.new[x], by_tanh=by_tanh)


def exact_gelus(draft: Draft, kept: Collection[Origin]) -> dict[Layer, tuple[Value, bool]]:
    """Those that `ApproximateGelu` can build by tanh, which takes CpuAcc 17 instructions an element, not 31."""
    found = spelled_out_gelus(draft, _is_sigmoid).items()
    return {last: (x, True) for last, (x, by_tanh) in found if not by_tanh and last.origin not in kept}


class ApproximateGelu(RebuildGelu):
    def run(self) -> Draft:
        draft = super().run()
        if not exact_gelus(draft, ()):
            draft.notes.pop(functions.GELU_NOTE, None)
        draft.note("approximation", "GELU is its approximation by tanh, within 5e-4")
        return draft
