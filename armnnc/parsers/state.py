"""State that a source keeps between runs. A file holds none: it starts afresh, or is passed in and out."""

from msgspec import Struct, field

from armnnc.builder import Builder
from armnnc.network import Value, contract
from armnnc.network.names import STATE_IN, STATE_OUT
from armnnc.network.tensor import Array

# Far above the ids of tensors, which are their index times 256.
_FIRST_BINDING_ID = 2**30


class State(Struct):
    exposed: bool = False
    # While this holds, writes set the initial values.
    initializing: bool = False
    writes: int = 0
    initial: dict[str, Value] = field(default_factory=dict)
    current: dict[str, Value] = field(default_factory=dict)
    handles: dict[Value, str] = field(default_factory=dict)
    _inputs: list[str] = field(default_factory=list)
    _changed: dict[str, None] = field(default_factory=dict)

    @property
    def is_used(self) -> bool:
        return bool(self.current)

    def read(self, b: Builder, name: str, initial: Value) -> Value:
        if name not in self.current:
            self.current[name] = self.initial.setdefault(name, initial)
            if self.exposed and not self.initializing:
                binding_id = _FIRST_BINDING_ID + len(self._inputs)
                self.current[name] = b.draft.network.add_input(name + STATE_IN, self.initial[name].info, binding_id)
                self._inputs.append(name)
        return self.current[name]

    def write(self, name: str, value: Value) -> None:
        self.writes += 1
        if self.initializing:
            self.initial[name] = value
        else:
            self.current[name], self._changed[name] = value, None

    def finish(self, b: Builder) -> None:
        names = ", ".join(map(repr, self._inputs if self.exposed else self._changed))
        network = b.draft.network
        for offset, name in enumerate(self._inputs):
            network.add_output(name + STATE_OUT, self.current[name], _FIRST_BINDING_ID + offset)
            role = contract.State(name + STATE_OUT, contract.StoredArray.of(self.initial[name].data))
            network.contract = network.contract.with_input(name + STATE_IN, role=role, is_supplied=True)
        if self._inputs:
            b.draft.note(
                "note",
                f"the state ({names}) is exposed, as a stream needs: each {STATE_IN} input takes the last run's "
                f"{STATE_OUT} output, which armnnc.Session and `armnnc header` see to. If the model was trained on "
                "whole sequences, and each run is one, choose --reset-state",
            )
        elif names and not self.exposed:
            b.draft.note(
                "warning",
                f"every run starts from the initial state ({names}), which is right only for a model that takes a "
                "whole sequence in one run. For a stream of frames, choose --expose-state",
            )

    def initial_inputs(self) -> dict[str, Array]:
        return {name + STATE_IN: self.initial[name].data for name in self._inputs}
