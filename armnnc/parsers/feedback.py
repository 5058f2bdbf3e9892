"""The outputs that a later run takes as inputs: a decoder's caches, and the state that a source leaves to its host."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.lengths import kinds_of
from armnnc.builder.padded import Padded, open_axes, plain, sizes_of
from armnnc.errors import UsageError
from armnnc.network import Binding, ConcatDescriptor, Value
from armnnc.network.contract import Cache, State
from armnnc.network.graph import ancestors, only_passes_through
from armnnc.network.names import NEW_ROWS, NEW_ROWS_ID
from armnnc.network.shapes import with_size
from armnnc.options.model import ParseOptions
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Graph
from armnnc.samples.names import find_by_name

_CACHE = re.compile(r"past|cache|kv", re.I)
_IN_PLACE = "GroupQueryAttention fills its cache from the start, so make the mask as long as the past"
_ROLE_WORDS = {"past", "present", "presents", "new", "next", "updated", "in", "out", "input", "output"}
Ends = Mapping[str, Value]


def identity(name: str) -> tuple[str, ...]:
    """What is left of past_key_values.0.key and of present.0.key alike."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"key_values?|(?<=past)s\b", "_", name.lower()))
    return tuple(word for word in words if word not in _ROLE_WORDS)


def usual_pairs(inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    """The input for each output, where their names say that they are one cache."""
    pasts: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in filter(_CACHE.search, inputs):
        pasts[identity(name)].append(name)
    return {present: found[0] for present in outputs if len(found := pasts[identity(present)]) == 1}


def _continues(given: Value, made: Value) -> bool:
    """Whether the output is like the input, but for more positions on one axis."""
    axes = [axis for axis, (before, after) in enumerate(zip(given.shape, made.shape)) if before != after]
    is_longer = len(axes) <= 1 and all(made.shape[axis] > given.shape[axis] for axis in axes)
    is_alike = given.rank == made.rank and given.info.with_shape(made.shape) == made.info
    return is_longer and is_alike and kinds_of(*open_axes(made).values()) <= {"given"}


def _usual_caches(inputs: Ends, outputs: Ends) -> dict[str, str]:
    pairs = usual_pairs(list(inputs), list(outputs))
    return {present: past for present, past in pairs.items() if _continues(inputs[past], outputs[present])}


def _named_pairs(choice: Mapping[str, str], graph: Graph, inputs: Ends, outputs: Ends) -> dict[str, str]:
    """By the bindings' names. The user may give a signature's, or positions."""

    def bound(name: str, ends: Ends, signature: Mapping[str, str], role: str) -> str:
        name = graph.port(signature[name]).name if name in signature and name not in ends else name
        return list(ends)[find_by_name(name, list(ends), role)]

    of_inputs, of_outputs = graph.signature()
    pairs = {
        bound(output, outputs, of_outputs, "output"): bound(given, inputs, of_inputs, "input")
        for output, given in choice.items()
    }
    if len(set(pairs.values())) < len(pairs):
        raise UsageError("two outputs cannot go to one input")
    return pairs


class Feedback:
    """`pairs` has the input for each such output. Those inputs get their roles in the contract."""

    def __init__(
        self, scope: Scope, options: ParseOptions, keys: Mapping[str, str], outputs: Ends, *, new_rows: bool
    ) -> None:
        self._scope, self._outputs, self._new_rows = scope, outputs, new_rows
        self._inputs = {binding.name: binding.value for binding in scope.b.draft.network.inputs}
        self._state = self._chosen_state(options.state)
        self._caches = self._chosen_caches(options.kv_cache)
        self.pairs = self._caches | self._state
        self._check_growth(keys)
        if not self.pairs:
            self._suggest_state(is_asked=bool(options.expose_state))

    def _chosen_state(self, choice: Mapping[str, str]) -> dict[str, str]:
        pairs = _named_pairs(choice, self._scope.graph, self._inputs, self._outputs)
        for output, given in pairs.items():
            made, taken = self._outputs[output], self._inputs[given]
            if made.size != taken.size or taken.info != made.info.with_shape(taken.shape) or open_axes(made):
                way_out = "; for a cache that grows, use --kv-cache" if _continues(taken, made) else ""
                raise UsageError(
                    f"output {output!r} ({made.info}) cannot go to input {given!r} ({taken.info}){way_out}"
                )
        return pairs

    def _chosen_caches(self, choice: bool | Mapping[str, str]) -> dict[str, str]:
        inputs = {name: value for name, value in self._inputs.items() if name not in self._state.values()}
        if isinstance(choice, bool):
            if choice and not _usual_caches(inputs, self._outputs):
                raise UsageError(
                    "no output and input look like a cache's present and past; name them with --kv-cache OUT=IN"
                )
            return _usual_caches(inputs, self._outputs) if choice else {}
        pairs = _named_pairs(choice, self._scope.graph, inputs, self._outputs)
        for present, past in pairs.items():
            if not _continues(inputs[past], self._outputs[present]):
                raise UsageError(
                    f"output {present!r} ({self._outputs[present].info}) is not input {past!r} ({inputs[past].info}) "
                    "with more positions on one axis"
                )
        return pairs

    def _check_growth(self, keys: Mapping[str, str]) -> None:
        # This operator writes each new position after the last one that its mask has.
        attentions = (node for node in self._scope.graph.nodes if node.operator.endswith("GroupQueryAttention"))
        in_place = {key for node in attentions for key in node.writes}
        for present, past in (self._caches or _usual_caches(self._inputs, self._outputs)).items():
            made, taken = self._outputs[present], self._inputs[past]
            if made.shape == taken.shape:
                continue
            problem = f"output {present!r} ({made.info}) is longer than input {past!r} ({taken.info})"
            if not self._caches:
                way_out = _IN_PLACE if keys[present] in in_place else "--kv-cache makes a decoder of it"
                self._scope.b.draft.note("note", f"{problem}, so it cannot be fed back; {way_out}")
                return
            if keys[present] in in_place:
                raise UsageError(f"{problem}, and cannot be shortened: {_IN_PLACE}")
            added = np.subtract(made.shape, taken.shape)
            self._scope.conversion.cache_growth[past] = int(added.argmax()), int(added.max())

    def _mirrored(self) -> dict[str, str]:
        """Each of these outputs is made from an input of its very type and shape, and of a like name."""
        reads = {name: ancestors([value]) for name, value in self._outputs.items()}
        pairs: dict[str, str] = {}
        for name, made in self._outputs.items():
            alike = [
                given
                for given, value in self._inputs.items()
                if value.info == made.info
                and value in reads[name]
                and value is not made
                and given not in pairs.values()
            ]
            if named := [given for given in alike if _is_named_as_state(given, name)]:
                pairs[name] = max(named, key=lambda given: len(identity(given)))
        # The first input and output are the signal, which a filter also gives in the shape that it takes.
        signal = next(iter(self._outputs)), next(iter(self._inputs))
        pairs = {output: given for output, given in pairs.items() if (output, given) != signal}
        return pairs if len(pairs) < len(self._outputs) else {}

    def _suggest_state(self, *, is_asked: bool) -> None:
        if self._scope.conversion.state.is_used:
            return
        pairs = self._mirrored() if min(len(self._inputs), len(self._outputs)) > 1 else {}
        flags = " ".join(f"--state {shlex.quote(f'{output}={given}')}" for output, given in pairs.items())
        if is_asked:
            self._scope.b.draft.note(
                "warning" if pairs else "note",
                "--expose-state has no effect, since the model keeps no state inside. "
                f"To carry an output to an input, add: {flags or '--state OUT=IN'}",
            )
        elif pairs:
            self._scope.b.draft.note("note", f"if the model is recurrent, a Session carries its state with: {flags}")

    def as_bound(self, output: Binding) -> Binding:
        """A cache that grows keeps its newest rows: those of this run, or as many as its input has."""
        b, network = self._scope.b, self._scope.b.draft.network
        if (name := self.pairs.get(output.name)) is None:
            return output
        if output.name in self._state:
            network.contract = network.contract.with_input(name, role=State(output.name), is_supplied=True)
            return output
        past, present = self._inputs[name], output.value
        axis, rows = self._scope.conversion.cache_growth.get(name, (0, 0))
        role = Cache(output.name)
        if rows and self._new_rows:
            output = Binding(output.name + NEW_ROWS, output.id + NEW_ROWS_ID, _newest(b, present, axis, rows))
            role = Cache(output.name, axis)
        elif rows:
            output = output._replace(value=b.slice(present, axis, rows))
        is_carried = not only_passes_through(network, past, plain(b, present))
        network.contract = network.contract.with_input(name, role=role, is_supplied=is_carried)
        return output


def _is_named_as_state(given: str, output: str) -> bool:
    """As h and hn are, or state and stateN. Keras only numbers its inputs, so such a name passes."""
    is_numbered = all(word.isdecimal() for word in identity(given))
    return is_numbered or "".join(identity(output)).startswith("".join(identity(given)))


def _newest(b: Builder, present: Value, axis: int, rows: int) -> Value:
    last = present.newest if isinstance(present, Padded) else None
    last = present.operands[-1] if isinstance(present.made_by, ConcatDescriptor) else last
    if last and last.shape == with_size(present.shape, axis, rows):
        return last
    length = sizes_of(present)[axis]
    return b.slice(present, axis, length - rows, length)
