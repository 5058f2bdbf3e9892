"""Binds the outputs of a draft: in the source's types, with open lengths padded."""

import shlex
from collections.abc import Mapping

from armnnc.builder import Builder, demands
from armnnc.builder.lengths import Length, OpenLengthError, computed, highest, kinds_of, larger, smaller, symbols_in
from armnnc.builder.padded import filled, open_axes, plain, sizes_of
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.limits import MAX_SELECTED_FROM
from armnnc.network import Binding, Value
from armnnc.network.graph import Origin, ancestors, before_moves
from armnnc.options.model import ParseOptions
from armnnc.parsers.bindings import note_doubles, note_left_out, unique_names
from armnnc.parsers.bound_tensors import unique_ids
from armnnc.parsers.feedback import Feedback
from armnnc.parsers.opening import Opening, given_axes, trim_outputs
from armnnc.parsers.scope import Scope

# A suppression takes a round of layers for each row that it can give.
_MOST_PICKS = 1000
_COSTLY_BYTES = 10**6


def add_outputs(scope: Scope, keys: Mapping[str, str], options: ParseOptions, opening: Opening) -> None:
    """`keys` has the tensor for each binding name."""
    b, graph, network = scope.b, scope.graph, scope.b.draft.network
    keys = _without_empty_ones(scope, keys)
    values = {name: scope.value(key) for name, key in keys.items()}
    note_doubles(b.draft, "output", [name for name, key in keys.items() if graph.port(key).is_double])
    _refuse_open_lengths(values, options.max_rows, picks=scope.conversion.selection.has_trials)
    feedback = Feedback(scope, options, keys, values, new_rows=opening.new_rows)
    padded = [name for name, value in values.items() if found_axes(value)]
    count_names = dict(zip(padded, unique_names([*keys, *(f"{name}:count" for name in padded)])[len(keys) :]))
    ids, counts = unique_ids(graph, [*keys.values(), *(keys[name] for name in padded)]), []
    for (name, key), binding_id in zip(keys.items(), ids):
        port, value = graph.port(key), values[name]
        if port.data_type is None and port.type_name:
            raise UnsupportedModelError([Blocker(f"output {name!r}", f"Arm NN has no {port.type_name} tensors")])
        with b.lowering(Origin(f"output {name!r}", key)):
            if name in padded and options.max_rows:
                value, count = _padded(b, name, value, options.max_rows)
                counts.append(count)
            binding = feedback.as_bound(Binding(name, binding_id, value))
            # A plain host meets the lengths of caches, and so gets zeros beyond them.
            follows_cache = opening.filled in {each.name for each in symbols_in(*sizes_of(binding.value))}
            value = filled(b, binding.value, 0) if follows_cache and opening.filled else plain(b, binding.value)
            if port.data_type is not None and port.data_type is not value.data_type:
                value = b.cast(value, port.data_type)
        network.add_output(binding.name, value, binding.id)
    for name, count, binding_id in zip(count_names.values(), counts, ids[len(keys) :]):
        network.add_output(name, count, binding_id)
    padded_outputs = {name: (*found_axes(values[name]), count_names[name]) for name in padded}
    network.contract = network.contract.but(padded=padded_outputs)
    shown = {name: value for name, value in values.items() if name not in feedback.pairs}
    trim_outputs(b, shown)
    if not (options.cut_outputs or options.state):
        _note_costly_outputs(b, shown)


def _note_costly_outputs(b: Builder, values: Mapping[str, Value]) -> None:
    """Exports often return inner tensors beside the result, as a transformer's attention maps are."""
    sizes = {name: value.info.num_bytes for name, value in values.items()}
    if sum(sizes.values()) < _COSTLY_BYTES:
        return
    data = {name: before_moves(plain(b, value)) for name, value in values.items()}
    behind = ancestors(operand for value in data.values() for operand in value.operands)
    inner = sum(sizes[name] for name, value in data.items() if value in behind)
    results = [name for name, value in data.items() if value not in behind]
    if inner >= max(_COSTLY_BYTES, sum(sizes[name] for name in results)):
        flags = " ".join(f"--cut-output {shlex.quote(name)}" for name in results)
        count = len(values) - len(results)
        text = f"inner tensors make {count} of the outputs, which copy {inner / 1e6:,.0f} MB in each run"
        b.draft.note("note", f"{text}; unless you read them, add: {flags}")


def found_axes(value: Value) -> dict[int, Length]:
    """Those whose length the data decides."""
    return {axis: size for axis, size in open_axes(value).items() if axis not in given_axes(value)}


def _without_empty_ones(scope: Scope, keys: Mapping[str, str]) -> dict[str, str]:
    empty = {name: key for name, key in keys.items() if not scope.value(key).size}
    if len(empty) == len(keys):
        raise UnsupportedModelError("at these sizes every output is empty, and Arm NN has no empty tensors")
    note_left_out(scope.b.draft, "output", list(empty))
    network = scope.b.draft.network
    network.record = network.record.but(empty_outputs=list(empty.values()))
    return {name: key for name, key in keys.items() if name not in empty}


def _refuse_open_lengths(values: Mapping[str, Value], max_rows: int | None, *, picks: bool) -> None:
    lengths = {name: list(found_axes(value).values()) for name, value in values.items() if found_axes(value)}
    if names := [name for name, sizes in lengths.items() if len(sizes) > 1]:
        raise OpenLengthError([Blocker(f"output {names[0]!r}", "more than one of its sizes depends on the data")])
    if lengths and max_rows is None:
        most = max(highest(sizes[0]) for sizes in lengths.values())
        raise OpenLengthError(
            [
                Blocker(
                    f"output{'s' * (len(lengths) > 1)} {', '.join(map(repr, lengths))}",
                    f"the length depends on the data, up to {most:,}, and Arm NN needs static shapes",
                )
            ],
            f"To pad with zeros and get the length as another output, add: --max-rows {most}"
            if most <= (_MOST_PICKS if picks else MAX_SELECTED_FROM)
            else "That is more than a file has room for. To pad with zeros and get the length as another output, "
            f"choose the most that you will read, as in: --max-rows {_MOST_PICKS}",
        )


def _padded(b: Builder, name: str, value: Value, rows: int) -> tuple[Value, Value]:
    ((axis, length),) = found_axes(value).items()
    # The flag has bounded a predicted length already, and all that the model makes of it is kept.
    rows = max(rows, highest(length)) if "predicted" in kinds_of(length) else rows
    count = computed(b, larger(b, smaller(b, length, rows), 0), rows)
    if highest(length) > rows:
        demands.within_room(b, computed(b, length, rows + 1), rows)
    b.draft.note(
        "note",
        f"output {name!r} is padded with zeros to {rows:,} entries on axis {axis} (--max-rows); "
        f"{f'{name}:count'!r} says how many are real",
    )
    kept = filled(b, b.slice(value, axis, 0, rows), 0)
    return b.pad_axis(kept, axis, 0, rows - kept.shape[axis]), b.reshape(count, [1])
