"""Takes a source graph to a draft: cuts it, fixes its shapes, lowers its nodes, and lists all that blocks it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.assumptions import Assumptions
from armnnc.builder.draft import Draft
from armnnc.builder.lengths import FewerLengthsError, OpenLengthError
from armnnc.builder.rooms import learned_rooms
from armnnc.errors import Blocker, NetworkError, UnsupportedModelError, UsageError
from armnnc.limits import MAX_SOURCE_RANK, MAX_TENSOR_BYTES
from armnnc.network import TensorInfo, Value
from armnnc.network.contract import StoredArray
from armnnc.network.graph import ancestors
from armnnc.network.intervals import Interval
from armnnc.network.tensor import Shape
from armnnc.options.conversion import Options
from armnnc.options.model import ParseOptions
from armnnc.parsers import advice, fixed_inputs
from armnnc.parsers.bindings import (
    OpenSizesError,
    StaticShapes,
    note_doubles,
    note_left_out,
    require_symbols,
    static_shapes,
)
from armnnc.parsers.bound_tensors import BoundTensors, unique_ids
from armnnc.parsers.opening import Opening, OpenInputs
from armnnc.parsers.outputs import add_outputs
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Conversion, Lowerable, Scope, tensors_read
from armnnc.parsers.selection import Place, Selection
from armnnc.parsers.source import Dimension, Node, Port
from armnnc.parsers.state import State
from armnnc.parsers.traits import OpTrait
from armnnc.samples.generated import stated_ranges
from armnnc.target import Target


def _fits_arm_nn(info: TensorInfo) -> bool:
    return min(info.shape, default=0) >= 0 and info.num_bytes <= MAX_TENSOR_BYTES and len(info.shape) <= MAX_SOURCE_RANK


class Driver:
    """Lowers one graph of a file. Of a symbol with several sizes it takes the one `at`, or else the largest."""

    def __init__(
        self,
        graph: Lowerable,
        options: ParseOptions,
        at: Mapping[str, int] | None = None,
        opening: Opening | None = None,
    ) -> None:
        self.dims = {symbol: sizes[-1] for symbol, sizes in options.sizes.items()} | dict(at or {})
        self.opening = opening or Opening()
        self.source, self.options = graph, options
        self._conditions: dict[str, bool] = {}
        self._unused: list[str] = []
        self._take(graph)

    def _take(self, graph: Lowerable) -> None:
        options = self.options
        self.graph, self._tensors = graph, BoundTensors(graph, options)
        self._shapes = self._tensors.by_input(options.shapes)
        self._fixed = {
            name: fixed_inputs.array_of(name, value)
            for name, value in self._tensors.by_input(options.set_inputs).items()
        }

    def run(self, *, inlines: bool = False) -> Draft:
        """If it `inlines`, `graph` becomes one without the Ifs whose branch is known, and each node has its marks."""
        draft = self._attempt(None)
        while inlines and (decided := self._decided_conditions()):
            self._conditions |= decided
            self._take(self.source.with_branches(self._conditions))
            draft = self._attempt(None)
        needed = self.scope.conversion.selection.needed()
        self._unused = self._unread_inputs(draft) if inlines else []
        return self._attempt(needed or None) if needed or self._unused else draft

    def _unread_inputs(self, draft: Draft) -> list[str]:
        if not (self.opening.drops_unused or self.options.cut_inputs or self.options.cut_outputs):
            return []
        read = ancestors(binding.value for binding in draft.network.outputs)
        unread = [name for name, _, value in draft.network.inputs if value not in read and name in self._bound]
        return unread if len(unread) < len(self._bound) else []

    def _decided_conditions(self) -> dict[str, bool]:
        keys = (node.reads[0] for node in self._tensors.nodes if node.operator == "If")
        values = {key: self.scope.value(key) for key in keys if key not in self._conditions}
        return {key: bool(value.data.all()) for key, value in values.items() if value.is_constant}

    def _attempt(self, rows_needed: dict[Place, float] | None) -> Draft:
        """Assumes more of the numbers that the model reads only where it would otherwise be refused."""
        max_rows = self.options.max_rows
        assumed = Assumptions(max_rows, guesses_rooms=max_rows is None)
        try:
            return self._with_learned_rooms(rows_needed, assumed)
        except UnsupportedModelError:
            tried = self.scope.b.assumptions
            # An output that the model itself may cut short must get its room from --max-rows.
            may_fit = tried.cuts_slices and (self.blocked or not tried.model_cuts_slices)
            if max_rows and any(room.is_cut for room in tried.rooms):
                with suppress(UnsupportedModelError):
                    return self._with_learned_rooms(rows_needed, replace(assumed, guesses_rooms=True))
            if not may_fit:
                raise
        draft = self._with_learned_rooms(rows_needed, replace(assumed, slices_fit=True))
        draft.note("note", "the file's shapes are static only while each slice at an offset lies inside its tensor")
        return draft

    def _with_learned_rooms(self, rows_needed: dict[Place, float] | None, assumed: Assumptions) -> Draft:
        while True:
            try:
                draft = self._lower_all(rows_needed, assumed)
                if not (learned := learned_rooms(assumed)):
                    return draft
            except FewerLengthsError as fewer:
                self.opening = replace(self.opening, lengths={**self.opening.lengths, fewer.name: fewer.numbers})
                learned = {}
            except UnsupportedModelError:
                if not (learned := learned_rooms(assumed)):
                    raise
            assumed = replace(assumed, known_rooms={**assumed.known_rooms, **learned})

    def _lower_all(self, rows_needed: dict[Place, float] | None, assumed: Assumptions) -> Draft:
        options, b = self.options, Builder(Draft(Target(self.options.target, preferred=self.options.backend)))
        b.assumptions = assumed
        self.state = State(options.exposes_state)
        selection = Selection(b, options.max_candidates, rows_needed)
        read = tensors_read(self._tensors.nodes, self._tensors.outputs.values())
        self.scope = Scope(Conversion(b, self.state, selection, options.backend), self.graph, read)
        if not self._tensors.outputs:
            raise UnsupportedModelError("the model has no outputs")
        self._open = OpenInputs(b, self.opening)
        self._blockers: list[Blocker] = []
        self.blocked: list[Node] = []
        # Tensors downstream of a refused node, whose own errors would only follow from it.
        self._tainted: set[str] = set()
        for remark in self.graph.remarks():
            b.draft.note("note", remark)
        if options.signature_names and not any(self.graph.signature()):
            b.draft.note("warning", "the model has no signature, so the bindings keep the names of its tensors")
        self._add_inputs()
        assumed.stated = self._stated_ranges()
        for node in self._tensors.nodes:
            self._lower(node)
        self._refuse_what_is_blocked()
        try:
            add_outputs(self.scope, self._tensors.outputs, options, self.opening)
        except OpenLengthError as error:
            advised = [error.advice, advice.set_advice(self.scope, self._tensors.outputs.values())]
            raise UnsupportedModelError(error.blockers, "\n".join(filter(None, advised))) from None
        self.state.finish(b)
        self._open.bind()
        self._tensors.record(b.draft.network, self._bound)
        b.draft.network.record = b.draft.network.record.but(conditions=self._conditions)
        return b.draft

    def _stated_ranges(self) -> dict[Value, Interval]:
        """A range without a name need not bind every float input, so it counts only for an input of integers."""
        network, found = self.scope.b.draft.network, {}
        inputs = {name: value for name, _, value in network.inputs}
        for given, limits in self.options.verification.ranges.items() if isinstance(self.options, Options) else ():
            with suppress(UsageError):  # it may name an input that conversion adds later
                for name in stated_ranges(network, {given: limits}):
                    if given or inputs[name].data_type.is_wide_integer:
                        found[inputs[name]] = Interval(*limits)
        return found

    def _cut_port(self, key: str) -> Port:
        """A cut tensor as the nodes before it make it or, if those cannot be lowered, as the source declares it."""
        port, ports = self.graph.port(key), [self.graph.port(given) for given in self.graph.inputs]
        names: set[str | int] = {name for each in ports for name in (each.name, each.signature_name) if name}
        shapes: Mapping[str | int, Sequence[Dimension]] = {
            name: shape for name, shape in self.options.shapes.items() if name in names
        }
        fixed = {name: value for name, value in self.options.set_inputs.items() if name in names}
        options = replace(self.options, shapes=shapes, set_inputs=fixed, cut_inputs=(), cut_outputs=[key])
        try:
            info = (
                Driver(self.graph, replace(options, kv_cache=False, state={}, max_rows=None), self.dims)
                .run()
                .network.outputs[0]
                .info
            )
        except (UnsupportedModelError, UsageError):
            return port
        return Port(
            port.name,
            info.shape,
            port.type_name if port.is_double else info.data_type.name,
            info.data_type,
            info.quantization,
        )

    def _static_shapes(self, ports: dict[str, Port]) -> StaticShapes:
        shapes: dict[str, Sequence[Dimension]] = {}
        for name, array in self._fixed.items():
            if ports[name].shape is None and not array.ndim and name not in self._shapes:
                ports[name] = ports[name]._replace(shape=())
            elif shape := fixed_inputs.implied_shape(ports[name], array):
                shapes[name] = shape
        # Options may still name the symbols that a cut has removed.
        is_whole = all(key in self._tensors.inputs.values() for key in self.graph.inputs)
        if is_whole:
            require_symbols(self.dims, [*(port.shape for port in ports.values()), *self._shapes.values()])
        varying = [symbol for symbol, sizes in self.options.sizes.items() if len(sizes) > 1]
        try:
            return static_shapes(self.scope.b.draft, ports, shapes | self._shapes, self.dims, varying)
        except OpenSizesError as error:
            self._tainted.update(self._tensors.inputs.values())
            for node in self._tensors.nodes:
                self._lower(node)
            if self._blockers:
                raise UnsupportedModelError([*error.blockers, *self._blockers], error.advice) from None
            raise

    def _add_inputs(self) -> None:
        graph, b, keys = self.graph, self.scope.b, self._tensors.inputs
        self.ports = ports = {
            name: (graph.port(key) if key in graph.inputs else self._cut_port(key))._replace(name=name)
            for name, key in keys.items()
        }
        self.chosen = self._static_shapes(ports)
        shapes = self.chosen.shapes
        empty = [name for name, shape in shapes.items() if 0 in shape]
        self._bound = [name for name in keys if name not in (*self._fixed, *empty, *self._unused)]
        ids = dict(zip(self._bound, unique_ids(graph, [keys[name] for name in self._bound])))
        note_left_out(b.draft, "input", empty)
        for name, port in ports.items():
            self._add_input(port, shapes[name], ids.get(name))
        doubles = [name for name in self._bound if ports[name].is_double]
        b.draft.network.record = b.draft.network.record.but(double_inputs=doubles)
        note_doubles(b.draft, "input", doubles)

    def _add_input(self, port: Port, shape: Shape, binding_id: int | None) -> None:
        """Without an id, the input is unused, or it is empty or fixed and becomes a constant."""
        b, key = self.scope.b, self._tensors.inputs[port.name]
        info = TensorInfo(shape, port.data_type, port.quantization) if port.data_type is not None else None
        if info is None or not _fits_arm_nn(info):
            too_large = f"shape {list(shape)} is negative or too large for Arm NN"
            reason = too_large if info else f"Arm NN has no {port.type_name} tensors"
            self._blockers.append(Blocker(f"input {port.name!r}", reason))
            self._tainted.add(key)
        elif binding_id is not None:
            self.scope.values[key] = self._open.opened(
                port.name, b.draft.network.add_input(port.name, info, binding_id)
            )
        elif port.name in self._unused:
            zeros = np.broadcast_to(np.zeros((), info.data_type.dtype), shape)
            contract = b.draft.network.contract
            b.draft.network.contract = contract.but(unused=contract.unused | {key: StoredArray.of(zeros)})
            self.scope.values[key] = self._open.opened(port.name, Value(info))
        elif info.num_elements:
            self.scope.values[key] = self._fixed_value(port.name, info)
        else:
            nothing = np.empty(shape, info.data_type.dtype)
            fixed_inputs.record(b.draft.network, key, nothing)
            self.scope.values[key] = b.constant(nothing, info.data_type, info.quantization)

    def _fixed_value(self, name: str, info: TensorInfo) -> Value:
        b, array = self.scope.b, fixed_inputs.fitted(name, info, self._fixed[name])
        fixed_inputs.record(b.draft.network, self._tensors.inputs[name], array)
        shown = f"{array.flat[0]!s}" if self._fixed[name].size == 1 else f"the given {list(array.shape)} values"
        b.draft.note("note", f"input {name!r} is fixed at {shown}, and is no input of the file")
        return b.constant(array, info.data_type, info.quantization)

    def _lower(self, node: Node) -> None:
        scope, b = self.scope, self.scope.b
        tainted = self._tainted.intersection(node.reads)
        try:
            if tainted <= scope.values.keys():
                with b.lowering(node.origin):
                    scope.lower(node)
            else:
                self.graph.check(node)
        except (UnsupportedModelError, NetworkError) as error:
            if not (
                (tainted and isinstance(error, NotConstantError | NetworkError)) or advice.is_the_guess(scope, error)
            ):
                self._blockers.append(Blocker(node.location, advice.explained(scope, error)))
                self.blocked.append(node)
            tainted = {*node.writes}
        if tainted:
            self._tainted.update(node.writes)
        for key in node.writes:
            if key in scope.values:
                if key == node.writes[0] or OpTrait.PRIVATE_INDICES not in node.traits:
                    b.draft.mark(self._open.as_in_the_source(scope.values[key]), key)
            elif self._blockers and not self.options.shapes and (stand_in := self.graph.placeholder(b, key)):
                scope.values[key] = stand_in

    def _refuse_what_is_blocked(self) -> None:
        scope, tensors = self.scope, self._tensors
        outputs = list(tensors.outputs.values())
        unbounded = [Blocker(room.place[0], advice.without_room(scope, room)) for room in scope.b.assumptions.guessed]
        if not (self._blockers or unbounded):
            return
        inputs_are_sound = self._tainted.isdisjoint(tensors.inputs.values())
        advised = [
            advice.room_advice(scope, outputs, len(self._blockers)),
            advice.set_advice(scope, (key for node in self.blocked for key in node.reads)),
            advice.cut_advice(
                tensors.nodes, self.blocked, self._tainted, scope.values, outputs, inputs_are_sound=inputs_are_sound
            ),
        ]
        raise UnsupportedModelError([*dict.fromkeys(unbounded), *self._blockers], "\n".join(filter(None, advised)))
