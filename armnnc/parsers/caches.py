"""A decoder's caches of keys and values, which grow by the new positions in each run and so cannot be fed back."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.padded import open_axes
from armnnc.errors import UsageError
from armnnc.network import Value
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Graph
from armnnc.samples.names import find_by_name

_CACHE = re.compile(r"past|cache|kv", re.I)
_IN_PLACE = "GroupQueryAttention fills its cache from the start, so make the mask as long as the past"
_ROLE_WORDS = {"past", "present", "presents", "new", "next", "updated", "in", "out", "input", "output"}


def _identity(name: str) -> tuple[str, ...]:
    """What is left of past_key_values.0.key and of present.0.key alike."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"key_values?|(?<=past)s\b", "_", name.lower()))
    return tuple(word for word in words if word not in _ROLE_WORDS)


def _continues(given: Value, made: Value) -> bool:
    """Whether the output is like the input, but for more positions on one axis."""
    axes = [axis for axis, (before, after) in enumerate(zip(given.shape, made.shape)) if before != after]
    is_longer = len(axes) <= 1 and all(made.shape[axis] > given.shape[axis] for axis in axes)
    is_alike = given.rank == made.rank and given.info.with_shape(made.shape) == made.info
    return is_longer and is_alike and not open_axes(made)


def _usual_pairs(inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, str]:
    """The input for each output, where their names and shapes say that they are one cache."""
    pasts: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in filter(_CACHE.search, inputs):
        pasts[_identity(name)].append(name)
    return {
        present: found[0]
        for present in outputs
        if len(found := pasts[_identity(present)]) == 1 and _continues(inputs[found[0]], outputs[present])
    }


def _chosen_pairs(
    choice: bool | Mapping[str, str], inputs: Mapping[str, Value], outputs: Mapping[str, Value]
) -> dict[str, str]:
    if isinstance(choice, bool):
        pairs = _usual_pairs(inputs, outputs) if choice else {}
        if choice and not pairs:
            raise UsageError(
                "no output and input look like a cache's present and past; name them with --kv-cache OUT=IN"
            )
        return pairs
    pairs = {}
    for output, given in choice.items():
        present, past = (
            list(ends)[find_by_name(name, list(ends), role)]
            for name, ends, role in ((output, outputs, "output"), (given, inputs, "input"))
        )
        if not _continues(inputs[past], outputs[present]):
            raise UsageError(
                f"output {present!r} ({outputs[present].info}) is not input {past!r} ({inputs[past].info}) "
                "with more positions on one axis"
            )
        pairs[present] = past
    return pairs


def newest_positions(b: Builder, present: Value, past: Value) -> Value:
    return b.take_ranges(present, [range(made - kept, made) for kept, made in zip(past.shape, present.shape)])


def _filled_from_the_start(graph: Graph, keys: Mapping[str, str]) -> set[str]:
    """ONNX Runtime's GroupQueryAttention writes each new position after the last one that its mask has."""
    made = {key for node in graph.nodes if node.operator.endswith("GroupQueryAttention") for key in node.writes}
    return {name for name, key in keys.items() if key in made}


def caches_to_shorten(
    scope: Scope, choice: bool | Mapping[str, str], keys: Mapping[str, str], outputs: Mapping[str, Value]
) -> dict[str, str]:
    """The input for each output that is to take its shape. Notes how to loop, or that it cannot be done."""
    draft, inputs = scope.b.draft, {binding.name: binding.value for binding in scope.b.draft.network.inputs}
    pairs = _chosen_pairs(_by_binding(choice, scope.graph, [*inputs, *outputs]), inputs, outputs)
    in_place = _filled_from_the_start(scope.graph, keys)
    grown = {
        out: past
        for out, past in (pairs or _usual_pairs(inputs, outputs)).items()
        if outputs[out].shape != inputs[past].shape
    }
    for present, past in grown.items():
        problem = f"output {present!r} ({outputs[present].info}) is longer than input {past!r} ({inputs[past].info})"
        if present in in_place and pairs:
            raise UsageError(f"{problem}, and cannot be shortened: {_IN_PLACE}")
        if not pairs:
            way_out = _IN_PLACE if present in in_place else "--kv-cache returns each cache in its input's shape"
            draft.note("note", f"{problem}, so it cannot be fed back; {way_out}")
            break
    if pairs and grown:
        for present, past in grown.items():
            added = np.subtract(outputs[present].shape, inputs[past].shape)
            scope.conversion.cache_growth[past] = int(added.argmax()), int(added.max())
        present, past = next(iter(grown.items()))
        draft.note(
            "note",
            f"{len(pairs)} of the outputs can be fed back, such as {present!r} to {past!r}, which armnnc.Session and "
            "`armnnc header` see to. The newest positions are last, so another host must start from zeros, and mask "
            "the unfilled positions at the front",
        )
    return pairs


def _by_binding(choice: bool | Mapping[str, str], graph: Graph, bound: Sequence[str]) -> bool | Mapping[str, str]:
    """With signature names replaced by the bindings'."""
    if isinstance(choice, bool):
        return choice
    inputs, outputs = (
        {alias: graph.port(key).name for alias, key in names.items() if alias not in bound}
        for names in graph.signature()
    )
    return {outputs.get(present, present): inputs.get(past, past) for present, past in choice.items()}
