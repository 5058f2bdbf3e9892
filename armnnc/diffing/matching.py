"""Finds which layer of one network stands for which layer of another."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from typing import Any

import numpy as np

from armnnc.network import ConstTensor, Layer, Network, Value
from armnnc.network.descriptor import Table
from armnnc.network.work import embedded_weights, weights_of


def settings_of(table: Table) -> dict[str, Any]:
    """A descriptor's fields, those of nested tables too, without its weights."""
    found: dict[str, Any] = {}
    for name, value in vars(table).items():
        if isinstance(value, Table):
            found |= settings_of(value)
        elif value is not None and not isinstance(value, ConstTensor):
            found[name] = value.name if isinstance(value, Enum) else value
    return found


def weights_digest(tensors: Iterable[ConstTensor]) -> str | None:
    """The SHA-256 of the tensors' bytes, one after the other."""
    digest, is_empty = hashlib.sha256(), True
    for tensor in tensors:
        digest.update(np.ascontiguousarray(tensor.data).data)
        is_empty = False
    return None if is_empty else digest.hexdigest()


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class Side:
    """One of the two networks. Values with one fingerprint are computed alike, all the way from the inputs."""

    def __init__(self, network: Network, input_labels: list[str]) -> None:
        self.network = network
        self.fingerprints = {binding.value: _digest(label) for binding, label in zip(network.inputs, input_labels)}
        for value in network.constants():
            assert value.constant
            self.fingerprints[value] = _digest(value.info, weights_digest([value.constant]))
        self._weights: dict[Layer, str] = {}
        for layer in network.layers:
            inside = [(name, t.info, weights_digest([t])) for name, t in embedded_weights(layer.descriptor).items()]
            constants = [self.fingerprints[value] for value in layer.inputs if value.is_constant]
            self._weights[layer] = _digest(inside, constants)
            whole = _digest(_form(layer), inside, [self.fingerprints[value] for value in layer.inputs])
            self.fingerprints |= {value: _digest(whole, slot) for slot, value in enumerate(layer.outputs)}

    def weights(self, layer: Layer) -> str | None:
        return self._weights[layer] if weights_of(layer) else None


def _form(layer: Layer) -> str:
    return repr((layer.kind, settings_of(layer.descriptor), [value.info for value in layer.outputs]))


# What makes two layers the same one, from the surest sign to the weakest. None is no sign.
_SIGNS: tuple[Callable[[Side, Layer], Hashable], ...] = (
    lambda side, layer: side.fingerprints[layer.outputs[0]],
    lambda side, layer: (layer.name, _form(layer), side.weights(layer)),
    lambda side, layer: (layer.name, _form(layer)),
    lambda side, layer: side.weights(layer) and (_form(layer), side.weights(layer)),
    lambda side, layer: (layer.name, layer.kind) if layer.name else None,
    lambda side, layer: _form(layer),
    lambda side, layer: (layer.kind, tuple(value.shape for value in layer.outputs)),
    lambda side, layer: layer.name or None,
    lambda side, layer: side.weights(layer) and (layer.kind, side.weights(layer)),
)


class Matching:
    """`pairs` leads from a layer of A to its counterpart in B. Layers with the same sign pair up in order."""

    def __init__(self, a: Side, b: Side) -> None:
        self._a, self._b = a, b
        self.pairs: dict[Layer, Layer] = {}
        self.only_in_b = dict.fromkeys(b.network.layers)
        for sign in _SIGNS:
            candidates: defaultdict[Hashable, deque[Layer]] = defaultdict(deque)
            for layer in self.only_in_b:
                candidates[sign(b, layer)].append(layer)
            candidates.pop(None, None)
            for layer in a.network.layers:
                if layer not in self.pairs and (found := candidates.get(sign(a, layer))):
                    self.pairs[layer] = found.popleft()
                    del self.only_in_b[self.pairs[layer]]

    def corresponds(self, in_a: Value, in_b: Value) -> bool:
        """Whether two values that are no constants come from the same place."""
        if self._a.fingerprints[in_a] == self._b.fingerprints[in_b]:
            return True
        if not (in_a.producer and in_b.producer and self.pairs.get(in_a.producer) is in_b.producer):
            return False
        return in_a.producer.outputs.index(in_a) == in_b.producer.outputs.index(in_b)
