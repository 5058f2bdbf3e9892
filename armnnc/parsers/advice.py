"""What to try when nodes cannot be lowered."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

from armnnc import network as nn
from armnnc.builder.padded import Padded, Sizes
from armnnc.network import Binding, Trait, Value
from armnnc.network.graph import ancestors
from armnnc.parsers.source import Node

# An input with more elements is data, and no setting.
_SMALL = 16
# A cut that takes more flags leaves no model that anyone wants.
_MAX_CUTS = 4
ROOM = "To give the length that the model predicts room for 500 entries, add: --max-rows 500"
_CONVERSIONS = (nn.CastDescriptor, nn.QuantizeDescriptor, nn.DequantizeDescriptor)


def inputs_behind(values: Iterable[Value], inputs: Sequence[Binding]) -> list[Binding]:
    sources = ancestors(values)
    return [binding for binding in inputs if binding.value in sources]


def set_advice(deciding: Iterable[Value], inputs: Sequence[Binding]) -> str:
    """For values that had to be known at conversion time."""
    causes = [inputs_behind([value], inputs) for value in deciding]
    small = {
        binding.name: None
        for bindings in causes
        if all(binding.value.size <= _SMALL for binding in bindings)
        for binding in bindings
    }
    flags = " ".join(f"--set {shlex.quote(f'{name}=VALUE')}" for name in small)
    return f"If an input is always the same, {flags} fixes it." if small else ""


def _computes(values: Iterable[Value]) -> bool:
    """Whether more than casts and moves lead to them."""
    return any(
        value.made_by and Trait.MOVES_DATA not in value.made_by_traits and not isinstance(value.made_by, _CONVERSIONS)
        for value in ancestors(values)
    )


def cut_advice(
    nodes: Sequence[Node],
    blocked: Sequence[Node],
    tainted: Collection[str],
    values: Mapping[str, Value],
    outputs: Iterable[str],
    *,
    inputs_are_sound: bool,
) -> str:
    """The tensors where the convertible part ends or, if the model is blocked at its start, begins."""
    unusable = {*tainted, *(key for key, value in values.items() if isinstance(value, Padded | Sizes))}
    positions = {node.position for node in blocked}
    beyond = [node for node in nodes if node.position in positions or not unusable.isdisjoint(node.writes)]
    last = dict.fromkeys([*(key for node in beyond for key in node.reads), *outputs])
    before = [key for key in last if key not in unusable and key in values and values[key].producer]
    before = [key for key in before if values[key].rank <= 5]
    if len(before) <= _MAX_CUTS and _computes(values[key] for key in before):
        return "To convert the part before that, add: " + " ".join(f"--cut-output {shlex.quote(key)}" for key in before)
    read = {key for node in nodes if node.position not in positions for key in node.reads}
    after = [key for node in blocked for key in node.writes if key in read]
    if 0 < len(after) <= _MAX_CUTS and inputs_are_sound:
        return "To convert the part after that, add: " + " ".join(f"--cut-input {shlex.quote(key)}" for key in after)
    return ""
