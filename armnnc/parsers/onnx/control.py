"""Control flow, and sequences."""

import onnx

from armnnc.builder import Builder
from armnnc.builder.emitter import BOOL, I64
from armnnc.builder.padded import as_sizes, sizes_of
from armnnc.limits import MAX_UNROLLED_STEPS, check_node_count, check_unrolled_steps
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.parsers import loops
from armnnc.parsers.branches import Results, either_branch
from armnnc.parsers.lists import Listed, listed
from armnnc.parsers.onnx.context import Context, note_runtime_behaviour, onnx_op
from armnnc.parsers.operands import size_along
from armnnc.parsers.registry import Ints, known
from armnnc.parsers.traits import OpTrait

_CONTROLS = OpTrait.VERBATIM | OpTrait.HAS_SUBGRAPHS
_KNOWN_TRIPS = f"a trip count known at conversion time, up to {MAX_UNROLLED_STEPS}"


@onnx_op("If", traits=_CONTROLS | OpTrait.OPEN_LENGTHS, limits="a condition on data needs branches of equal ranks")
def if_(
    b: Builder, condition: Value, *, node: Context, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto
) -> Results:
    def branch(holds: bool) -> Results:
        return node.scope.call_for(node.node, node.subgraph(then_branch if holds else else_branch), [])

    return either_branch(node.scope, condition, branch)


def _may_stop_early(body: onnx.GraphProto) -> bool:
    """Unless it hands its condition on as it came, as exported `for` loops do."""
    given = {each.name for each in body.input[1:2]}
    given |= {each.output[0] for each in body.node if each.op_type == "Identity" and given.issuperset(each.input)}
    return given.isdisjoint(each.name for each in body.output[:1])


def _check_cost(node: Context, trips: int, visited_before: int) -> None:
    """Unrolling up to the limit takes half a minute, so the second trip speaks for the rest. The first may differ."""
    visited = node.scope.conversion.nodes_visited
    check_unrolled_steps(trips)
    check_node_count(visited + (visited - visited_before) * (trips - 2))


@onnx_op("Loop", traits=_CONTROLS | OpTrait.OPEN_LENGTHS, limits=loops.LIMITS)
def loop(
    b: Builder, trips: Value | None, condition: Value | None, *initial: Value, node: Context, body: onnx.GraphProto
) -> Results:
    """The condition is the first of the carried values."""
    require(all(each.size == 1 for each in (trips, condition) if each), "its trips and condition must be scalars")
    run, true, may_stop = node.body(body), b.constant(True), _may_stop_early(body)

    def goes_on(trip: int, carried: list[Value]) -> Value:
        if carried[0] is not true and condition is None:
            note_runtime_behaviour(b, "heeds the condition that the body gives, though the loop was given none")
        require(carried[0].size == 1 and carried[0].data_type is BOOL, "its condition must be one Boolean")
        going = b.reshape(carried[0], ())
        return b.logical_and(going, b.greater(b.reshape(trips, ()), trip)) if trips else going

    def step(trip: int, carried: list[Value]) -> list[Value]:
        before = node.scope.conversion.nodes_visited
        # A round that runs at all was told to.
        results = run([b.constant(trip, I64), b.reshape(true, carried[0].shape), *carried[1:]])
        if trip == 1 and trips and trips.is_constant and not may_stop:
            _check_cost(node, trips.data.item(), before)
        return results

    return loops.unrolled(node.scope, node.node, loops.Loop(goes_on, step), [condition or true, *initial], hidden=1)


@onnx_op("Scan", since=9, traits=_CONTROLS, limits=_KNOWN_TRIPS)
def scan(
    b: Builder,
    *inputs: Value,
    node: Context,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Value]:
    def entry(listed: Ints, position: int) -> int:
        require(not listed or position < len(listed), "a list of axes or directions is too short")
        return listed[position] if listed else 0

    require(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    run, carried, gathered = node.body(body), list(inputs[:-num_scan_inputs]), []
    scanned = [
        (x, entry(scan_input_axes, at), entry(scan_input_directions, at))
        for at, x in enumerate(inputs[-num_scan_inputs:])
    ]
    steps = size_along(*scanned[0][:2])
    check_unrolled_steps(steps)
    for step in range(steps):
        before = node.scope.conversion.nodes_visited
        results = run(
            [*carried, *(b.pick(x, axis, -1 - step if backwards else step) for x, axis, backwards in scanned)]
        )
        if step == 1:
            _check_cost(node, steps, before)
        carried = results[: len(carried)]
        gathered.append(results[len(carried) :])
    ordered = [parts[:: -1 if entry(scan_output_directions, at) else 1] for at, parts in enumerate(zip(*gathered))]
    return [*carried, *(b.stack(parts, entry(scan_output_axes, at)) for at, parts in enumerate(ordered))]


@onnx_op("SequenceConstruct", "SequenceEmpty", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_construct(b: Builder, *items: Value, dtype: int = 1) -> Value:
    return Listed(items)


@onnx_op("SequenceInsert", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_insert(b: Builder, sequence: Value, item: Value, position: int | None = None) -> Value:
    if (stacked := listed(sequence).stacked) and position is None:
        return Listed(stacked=b.concat([stacked, b.expand_dims(item, 0)], 0))
    items = listed(sequence).items.copy()
    items.insert(len(items) if position is None else position, item)
    return Listed(items)


@onnx_op("SequenceAt", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_at(b: Builder, sequence: Value, position: int) -> Value:
    if stacked := listed(sequence).stacked:
        return b.pick(stacked, 0, position)
    items = listed(sequence).items
    require(-len(items) <= position < len(items), f"position {position} is outside a sequence of {len(items)}")
    return items[position]


@onnx_op("SequenceLength", traits=OpTrait.VERBATIM)
def sequence_length(b: Builder, sequence: Value) -> Value:
    return as_sizes(b, listed(sequence).length, I64)


@onnx_op("SplitToSequence", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS, limits="constant split")
def split_to_sequence(b: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    require(split is None or (split.rank <= 1 and not split.data_type.is_float), "split must list integers")
    total, sizes = size_along(x, axis), known(split, "split").tolist() if split else 1
    if isinstance(sizes, list):
        return Listed(b.split(x, axis, sizes))
    require(sizes > 0, "split must be positive")
    check_unrolled_steps(total // sizes)
    if not (split or keepdims):
        return Listed([b.pick(x, axis, index) for index in range(total)])
    return Listed([b.slice(x, axis, start, start + sizes) for start in range(0, total, sizes)])


@onnx_op("ConcatFromSequence", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def concat_from_sequence(b: Builder, sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    if not (stacked := listed(sequence).stacked):
        return (b.stack if new_axis else b.concat)(listed(sequence).items, axis)
    axis = normalize_axis(axis, stacked.rank if new_axis else stacked.rank - 1)
    moved = b.move_axis(stacked, 0, axis)
    sizes = sizes_of(moved)
    return moved if new_axis else b.reshape(moved, (*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :]))
