"""What to try when nodes cannot be lowered. A flag is advised only if it leads to a file that is worth having."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from armnnc import network as nn
from armnnc.builder.assumptions import Room
from armnnc.builder.lengths import symbols_in
from armnnc.builder.padded import open_axes, plain
from armnnc.errors import TooLargeError
from armnnc.network import Binding, Trait, Value
from armnnc.network.graph import ancestors
from armnnc.network.ranges import is_learned
from armnnc.parsers.loops import UnboundedLoopError
from armnnc.parsers.outputs import found_axes
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node
from armnnc.parsers.traits import OpTrait

# An input with more elements is data, and no setting.
_SMALL = 16
# A cut that takes more flags leaves no model that anyone wants.
_MAX_CUTS = 4
_CONVERSIONS = (nn.CastDescriptor, nn.QuantizeDescriptor, nn.DequantizeDescriptor)


def _inputs_behind(scope: Scope, value: Value) -> list[Binding]:
    sources = ancestors([plain(scope.b, value)])
    return [binding for binding in scope.b.draft.network.inputs if binding.value in sources]


def explained(scope: Scope, error: Exception) -> str:
    """Why a node is refused. What had to be constant is kept for the advice."""
    if not isinstance(error, NotConstantError):
        return str(error)
    scope.conversion.undecided.append(error.value)
    scope.conversion.unbounded_loops += isinstance(error, UnboundedLoopError)
    names = [repr(binding.name) for binding in _inputs_behind(scope, error.value)]
    return f"{error}, but depends on input {', '.join(names)}" if names else str(error)


def without_room(scope: Scope, room: Room) -> str:
    return explained(scope, NotConstantError("without --max-rows, its length", room.number))


def is_the_guess(scope: Scope, error: Exception) -> bool:
    """Whether a node may be too large only for a room that was guessed."""
    is_too_large = isinstance(error, TooLargeError) or isinstance(error.__cause__, TooLargeError)
    return is_too_large and bool(scope.b.assumptions.guessed)


def room_advice(scope: Scope, outputs: Iterable[str], blockers: int) -> str:
    """Room helps only if nothing else is in the way."""
    loops = scope.conversion.unbounded_loops
    open_sizes = [len(found_axes(scope.values[key])) for key in outputs if key in scope.values]
    # No tensor is left of a node that the guess has made too large, so its rooms tell.
    open_sizes = open_sizes or list(Counter(room.place[0] for room in scope.b.assumptions.guessed).values())
    if blockers > loops or max(open_sizes, default=0) > 1:
        return ""
    if loops:
        return "To give the loop room for 100 rounds, add: --max-rows 100"
    return "To give that length room for 500 entries, add: --max-rows 500"


def set_advice(scope: Scope, keys: Iterable[str]) -> str:
    """For what had to be constant, or makes those tensors' lengths open, if settings decide it and data is left."""
    lengths = (size for key in keys if key in scope.values for size in open_axes(scope.values[key]).values())
    numbers = [symbol.value for symbol in symbols_in(*lengths) if symbol.kind in ("read", "predicted")]
    settings: set[str] = set()
    for value in (*scope.conversion.undecided, *numbers):
        causes = _inputs_behind(scope, value)
        if not is_learned([value]) and all(_is_a_setting(binding.value) for binding in causes):
            settings.update(binding.name for binding in causes)
    inputs, told = scope.b.draft.network.inputs, scope.b.draft.network.contract.length_inputs
    if not settings or all(name in settings or name in told for name, _, _ in inputs):
        return ""
    flags = " ".join(f"--set {shlex.quote(f'{name}=VALUE')}" for name, _, _ in inputs if name in settings)
    return f"If an input is always the same, {flags} fixes it."


def _is_a_setting(value: Value) -> bool:
    """Several real numbers with a batch axis are data, however few they are."""
    is_real = value.data_type.is_float or value.quantization is not None
    return value.size <= _SMALL and not (is_real and value.rank > 1 and value.size > 1)


def _work_behind(values: Iterable[Value]) -> int:
    """How many nodes lead to them with more than casts, moves, and arithmetic on offsets."""

    def computes(value: Value) -> bool:
        is_offset = value.size <= _SMALL and not any(
            each.data_type.is_float or each.quantization for each in value.operands
        )
        return not (is_offset or Trait.PLACES in value.made_by_traits or isinstance(value.made_by, _CONVERSIONS))

    return len({value.producer.origin for value in ancestors(values) if value.producer and computes(value)})


def _computes(node: Node) -> bool:
    return OpTrait.HAS_SUBGRAPHS in node.traits or not node.traits & (OpTrait.STORED | OpTrait.VERBATIM)


def _part_after(nodes: Sequence[Node], blocked: Sequence[Node], outputs: Iterable[str]) -> tuple[list[str], int]:
    """Where it begins, and how many nodes compute in it. Nothing, if a refused node gives an output."""
    refused = {key for node in blocked for key in node.writes}
    needed, work = set(outputs), 0
    if refused & needed:
        return [], 0
    for node in reversed(nodes):
        if refused.isdisjoint(node.writes) and needed.intersection(node.writes):
            needed.update(node.reads)
            work += _computes(node)
    return [key for node in blocked for key in node.writes if key in needed], work


def cut_advice(
    nodes: Sequence[Node],
    blocked: Sequence[Node],
    tainted: Collection[str],
    values: Mapping[str, Value],
    outputs: Sequence[str],
    *,
    inputs_are_sound: bool,
) -> str:
    """The tensors where the convertible part ends or, if more of the model lies after the refused nodes, begins."""
    if not blocked:
        return ""
    unusable = {*tainted, *(key for key, value in values.items() if type(value) is not Value)}
    positions = {node.position for node in blocked}
    beyond = [node for node in nodes if node.position in positions or not unusable.isdisjoint(node.writes)]
    last = dict.fromkeys([*(key for node in beyond for key in node.reads), *outputs])
    before = [key for key in last if key not in unusable and key in values and values[key].producer]
    before = [key for key in before if values[key].rank <= 5]
    work_before = _work_behind(values[key] for key in before) if len(before) <= _MAX_CUTS else 0
    after, work_after = _part_after(nodes, blocked, outputs)
    # An input needs a static shape, and what is made of an open length has none.
    is_static = not any(open_axes(values[key]) for node in blocked for key in node.reads if key in values)
    if work_after > work_before and 0 < len(after) <= _MAX_CUTS and inputs_are_sound and is_static:
        return "To convert the part after that, add: " + " ".join(f"--cut-input {shlex.quote(key)}" for key in after)
    if work_before:
        return "To convert the part before that, add: " + " ".join(f"--cut-output {shlex.quote(key)}" for key in before)
    return ""
