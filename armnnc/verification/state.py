"""Carries a file's exposed state from one frame to the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnnc.network import Network
from armnnc.network.contract import State
from armnnc.options.model import Cuts, ParseOptions
from armnnc.parsers.driver import Driver
from armnnc.reference.evaluator import Tensors
from armnnc.reference.unrounded import as_stored
from armnnc.samples.arrays import Sample
from armnnc.streams.stream import Carried, Memory, Stream
from armnnc.verification.execution.executors import Computed, Executor
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.trial import Trial


def initial_state(pairing: Pairing, cuts: Cuts) -> list[Carried]:
    """As the source has it. Raises MismatchError if the file records another, from which applications would start."""
    if not pairing.state:
        return []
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
    initial, state = driver.state.initial_inputs(), []
    recorded = {each.input.name: each.initial for each in Stream(pairing.network).carried}
    roles = pairing.network.contract.roles(State)
    for taken, given in pairing.state.items():
        name, value = taken.name, taken.value
        if name not in initial or initial[name].size != value.size:
            raise MismatchError(f"the file's input {name!r} is no state of the source")
        state.append(Carried(taken, given, as_stored(value, initial[name]).reshape(value.shape)))
        if (
            name in roles
            and roles[name].initial
            and not np.array_equal(recorded[name], state[-1].initial, equal_nan=True)
        ):
            raise MismatchError(f"the file records another initial value for {name!r} than the source has")
    return state


class CarriedState:
    """The values for the state's inputs in the next frame.

    `of_file` is what the file has carried by itself, as it does in use. `of_source` is the source's own, so that no
    frame inherits another's rounding. The file's bindings say which tensor goes to which input, so a wrong feedback
    gives wrong tensors in the next frame.
    """

    def __init__(self, carried: Sequence[Carried], network: Network, executor: Executor) -> None:
        self._network, self._executor = network, executor
        self.start(carried)

    def start(self, carried: Sequence[Carried]) -> None:
        """From their initial values. A decoder's caches start anew for each sequence."""
        self._carried = carried
        names = {each.output.name for each in carried}
        self._outputs = {each.name: each.value for each in self._network.outputs if each.name in names}
        self.of_source, self.of_file = Memory(carried), Memory(carried)
        self._has_changed = [np.zeros(each.initial.shape, bool) for each in carried]
        # Whether the last frame was the first to reach some element, as it is while a buffer of frames fills up.
        self.is_filling = False

    def by_value(self, memory: Memory) -> Tensors:
        return {each.input.value: memory.tensors[each.input.name] for each in self._carried}

    def _outputs_among(self, computed: Computed, known: Tensors) -> Sample:
        wanted = set(self._outputs.values())
        made = {value: array for value, array in computed if value in wanted} | known
        return {name: made[value] for name, value in self._outputs.items()}

    def advance(self, trial: Trial) -> None:
        if not self._carried:
            return
        own = iter(()) if trial.results else self._executor.run(trial.streamed_inputs)
        self.of_file.keep(self._outputs_among(own, trial.results))
        # What the source does not show, the file computes from the nearest tensors that it does.
        is_shown = all(value in trial.fed for value in self._outputs.values())
        computed = iter(()) if is_shown else self._executor.run_layers(trial.inputs, trial.fed)
        self.of_source.keep(self._outputs_among(computed, trial.fed))
        self.is_filling = False
        for each, has_changed in zip(self._carried, self._has_changed):
            differs = self.of_source.tensors[each.input.name] != each.initial
            self.is_filling |= bool((differs & ~has_changed).any())
            has_changed |= differs
