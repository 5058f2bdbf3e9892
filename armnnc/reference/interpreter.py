"""Runs a network, holding each tensor only until its last use."""

from collections.abc import Callable, Sequence

from armnnc.errors import NetworkError
from armnnc.limits import MAX_TENSOR_BYTES
from armnnc.network import Network, Tensor, Value
from armnnc.network.graph import blaming
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate
from armnnc.reference.faults import CPU_REF, Faults

# Sees each computed tensor, and returns what later layers get in its place.
Observer = Callable[[Value, Array], Array]


class Interpreter:
    """Made only for a network that CpuRef would load. A `draft` is yet to be steered round CpuRef's wrong results."""

    def __init__(self, network: Network, *, draft: bool = False) -> None:
        self._is_draft = draft
        self._network = live = Network()
        live.inputs, live.layers, live.outputs = network.inputs, network.live_layers(), network.outputs
        self._faults = Faults(live)
        uses = live.uses()
        for binding in live.inputs:
            require(uses[binding.value], f"input {binding.name!r} reaches no output, so Arm NN fails when it is fed")
        for layer in live.layers:
            with blaming(layer):
                for rule in CPU_REF.broken_rules(layer):
                    raise NetworkError(f"{rule.sentence} (it takes {', '.join(str(v.info) for v in layer.inputs)})")
                self._faults.reject_unpredictable(layer)
                require(all(v.info.num_bytes <= MAX_TENSOR_BYTES for v in layer.outputs), "a tensor exceeds 4 GiB")
        self._last_reader = {value: layer for layer in live.layers for value in layer.inputs}
        for binding in live.outputs:
            self._last_reader.pop(binding.value, None)

    def run(self, inputs: Sequence[Array], observe: Observer | None = None) -> list[Array]:
        network = self._network
        held = {
            binding.value: Tensor(binding.info, array) for binding, array in zip(network.inputs, inputs, strict=True)
        }
        for layer in network.layers:
            with blaming(layer):
                descriptor, infos = self._faults.as_run(layer)
                results = evaluate(descriptor, [value.constant or held[value] for value in layer.inputs], infos)
            results = results if self._is_draft else self._faults.spoiled(layer, results)
            for value, info, array in zip(layer.outputs, infos, results):
                held[value] = Tensor(info, observe(value, array) if observe else array)
            for value in layer.inputs:
                if self._last_reader.get(value) is layer:
                    held.pop(value, None)
        return [(binding.value.constant or held[binding.value]).data for binding in network.outputs]
