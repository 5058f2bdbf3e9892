"""The reference pass: it runs a network as CpuRef does, faults included."""

from collections.abc import Mapping, Sequence

from armnnc.errors import NetworkError
from armnnc.limits import MAX_TENSOR_BYTES
from armnnc.network import Layer, Network, Tensor, Value
from armnnc.network.graph import blaming
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate
from armnnc.reference.evaluator import Evaluator, Observer
from armnnc.reference.faults import CPU_REF, Faults


class Interpreter(Evaluator):
    """Made only for a network that CpuRef would load. A `draft` has yet to get the workarounds for CpuRef's faults."""

    def __init__(self, network: Network, *, draft: bool = False) -> None:
        self._is_draft = draft
        live = Network()
        live.inputs = network.inputs
        live.layers = network.live_layers()
        live.outputs = network.outputs
        super().__init__(live)
        self._faults = Faults(live)
        uses = live.uses()
        for binding in live.inputs:
            require(uses[binding.value], f"input {binding.name!r} reaches no output, so Arm NN fails when it is fed")
        for layer in live.layers:
            with blaming(layer):
                if rule := next(iter(CPU_REF.broken_rules(layer)), None):
                    raise NetworkError(f"{rule.sentence} (it takes {', '.join(str(v.info) for v in layer.inputs)})")
                self._faults.reject_unpredictable(layer)
                require(all(v.info.num_bytes <= MAX_TENSOR_BYTES for v in layer.outputs), "a tensor exceeds 4 GiB")
        # A fault can give a tensor another scale than it states.
        self._infos = {
            value: info for layer in live.layers for value, info in zip(layer.outputs, self._faults.as_run(layer)[1])
        }

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        operands = [
            value.constant or Tensor(self._infos.get(value, value.info), self.tensor(value, *given))
            for value in layer.inputs
        ]
        with blaming(layer):
            descriptor, infos = self._faults.as_run(layer)
            results = evaluate(descriptor, operands, infos)
        return results if self._is_draft else self._faults.spoiled(layer, results)

    def run(self, inputs: Sequence[Array], observe: Observer | None = None) -> list[Array]:
        """Inputs and outputs are in the order of the bindings."""
        bound = zip(self.network.inputs, inputs, strict=True)
        return self.outputs_from({binding.value: Tensor(binding.info, array).data for binding, array in bound}, observe)
