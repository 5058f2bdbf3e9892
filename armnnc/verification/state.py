"""Carries a file's exposed state from one frame to the next."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armnnc.network import Binding, Network
from armnnc.options.model import Cuts, ParseOptions
from armnnc.parsers.driver import Driver
from armnnc.reference.evaluator import Tensors
from armnnc.samples.streams import Carried, Stream
from armnnc.verification.execution.executors import Computed, Executor
from armnnc.verification.execution.unrounded import as_stored
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.trial import Trial


def initial_state(pairing: Pairing, cuts: Cuts) -> Tensors:
    """As the source has it. Raises MismatchError if the file records another, from which applications would start."""
    if not pairing.state:
        return {}
    graph, departures = pairing.graph, pairing.departures
    shapes: dict[str | int, Any] = {
        graph.port(pairing.inputs[binding.name]).name: pairing.source_shape(binding)
        for binding in pairing.network.inputs
        if pairing.inputs.get(binding.name) not in (None, *departures.random)
    }
    fixed: dict[str | int, Any] = {graph.port(key).name: array for key, array in departures.fixed.items()}
    options = ParseOptions(
        shapes=shapes, cut_inputs=cuts.cut_inputs, cut_outputs=cuts.cut_outputs, set_inputs=fixed, max_rows=1
    )
    driver = Driver(graph, options)
    driver.run()
    initial, state = driver.state.initial_inputs(), {}
    recorded = Stream(pairing.network).initial_state() if departures.record.initial_state else {}
    for name, _, value in pairing.state:
        if name not in initial or initial[name].size != value.size:
            raise MismatchError(f"the file's input {name!r} is no state of the source")
        state[value] = as_stored(value, initial[name]).reshape(value.shape)
        if name in recorded and not np.array_equal(recorded[name], state[value], equal_nan=True):
            raise MismatchError(f"the file records another initial value for {name!r} than the source has")
    return state


class CarriedState:
    """The values for the state's inputs in the next frame.

    `of_file` is what the file has carried by itself, as it does in use. `of_source` is the source's own, so that no
    frame inherits another's rounding. The file's bindings say which tensor goes to which input, so a wrong feedback
    gives wrong tensors in the next frame.
    """

    def __init__(self, outputs: Mapping[Binding, Binding], executor: Executor, initial: Tensors) -> None:
        """`outputs` has the one for each input."""
        self._executor, self._initial = executor, initial
        self._outputs = {taken.value: given.value for taken, given in outputs.items()}
        self.of_source = self.of_file = initial
        self._has_changed = {value: np.zeros(value.shape, bool) for value in initial}
        # Whether the last frame was the first to reach some element, as it is while a buffer of frames fills up.
        self.is_filling = False

    def of_caches(self, caches: Sequence[Carried], network: Network) -> "CarriedState":
        """The same for a decoder's caches, empty."""
        by_name = {each.name: each for each in network.outputs}
        outputs = {each.input: by_name[each.output.name] for each in caches}
        return CarriedState(outputs, self._executor, {each.input.value: each.initial for each in caches})

    def _next_inputs(self, computed: Computed, known: Tensors) -> Tensors:
        outputs = set(self._outputs.values())
        made = {value: array for value, array in computed if value in outputs} | known
        return {taken: made[given].reshape(taken.shape).copy() for taken, given in self._outputs.items()}

    def advance(self, trial: Trial) -> None:
        if not self._outputs:
            return
        self.of_file = self._next_inputs(self._executor.run(trial.streamed_inputs), {})
        # What the source does not show, the file computes from the nearest tensors that it does.
        is_shown = all(value in trial.fed for value in self._outputs.values())
        computed = iter(()) if is_shown else self._executor.run_layers(trial.inputs, trial.fed)
        self.of_source = self._next_inputs(computed, trial.fed)
        self.is_filling = False
        for value, has_changed in self._has_changed.items():
            differs = self.of_source[value] != self._initial[value]
            self.is_filling |= bool((differs & ~has_changed).any())
            has_changed |= differs
