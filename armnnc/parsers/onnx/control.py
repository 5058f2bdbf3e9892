"""Control flow that can be decided at conversion time, and sequences of a known length."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import onnx

from armnnc.builder import Builder
from armnnc.builder.emitter import I64
from armnnc.limits import MAX_UNROLLED_STEPS, check_node_count, check_unrolled_steps
from armnnc.network import TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.parsers.branches import Results, either_branch, repeats
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.operands import size_along
from armnnc.parsers.registry import Ints, known
from armnnc.parsers.traits import OpTrait

_CONTROLS = OpTrait.VERBATIM | OpTrait.HAS_SUBGRAPHS
_KNOWN_TRIPS = f"a trip count known at conversion time, up to {MAX_UNROLLED_STEPS}"


@onnx_op("If", traits=_CONTROLS | OpTrait.OPEN_LENGTHS, limits="a condition on data needs branches of equal shapes")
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


def _certain_trips(node: Context, trips: int) -> Iterator[int]:
    """Unrolling up to the limit takes half a minute, so the second trip speaks for the rest. The first may differ."""
    conversion = node.scope.conversion
    for trip in range(trips):
        before = conversion.nodes_visited
        yield trip
        if trip == 1:
            check_unrolled_steps(trips)
            check_node_count(conversion.nodes_visited + (conversion.nodes_visited - before) * (trips - 2))


@onnx_op("Loop", traits=_CONTROLS, limits=_KNOWN_TRIPS)
def loop(
    b: Builder, trips: int | None, condition: Value | None, *initial: Value, node: Context, body: onnx.GraphProto
) -> list[Value]:
    run, carried = node.body(body), list(initial)
    gathered: list[list[Value]] = []
    going = condition or b.constant(True)
    if trips is None:
        numbers: Iterable[int] = count()
    else:
        numbers = range(trips) if condition and _may_stop_early(body) else _certain_trips(node, trips)
    for trip in numbers:
        if condition and not repeats(going):
            break
        check_unrolled_steps(trip + 1)
        outputs = run([b.constant(trip, I64), going, *carried])
        require(len(outputs) > len(initial), "its body must give a condition and each carried value")
        going, *results = outputs
        carried = results[: len(initial)]
        gathered.append(results[len(initial) :])
    return [*carried, *(b.stack(parts, 0) for parts in zip(*gathered))]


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
    for step in _certain_trips(node, steps):
        results = run(
            [*carried, *(b.pick(x, axis, -1 - step if backwards else step) for x, axis, backwards in scanned)]
        )
        carried = results[: len(carried)]
        gathered.append(results[len(carried) :])
    ordered = [parts[:: -1 if entry(scan_output_directions, at) else 1] for at, parts in enumerate(zip(*gathered))]
    return [*carried, *(b.stack(parts, entry(scan_output_axes, at)) for at, parts in enumerate(ordered))]


class _Listed(Value):
    """An ONNX sequence. It exists only while building."""

    def __init__(self, items: Sequence[Value]) -> None:
        super().__init__(TensorInfo((0,)))
        self.items = list(items)


def _items(sequence: Value) -> list[Value]:
    require(isinstance(sequence, _Listed), "the input is no sequence")
    return sequence.items if isinstance(sequence, _Listed) else []


@onnx_op("SequenceConstruct", "SequenceEmpty", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_construct(b: Builder, *items: Value, dtype: int = 1) -> Value:
    return _Listed(items)


@onnx_op("SequenceInsert", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_insert(b: Builder, sequence: Value, item: Value, position: int | None = None) -> Value:
    items = _items(sequence).copy()
    items.insert(len(items) if position is None else position, item)
    return _Listed(items)


@onnx_op("SequenceAt", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def sequence_at(b: Builder, sequence: Value, position: int) -> Value:
    items = _items(sequence)
    require(-len(items) <= position < len(items), f"position {position} is outside a sequence of {len(items)}")
    return items[position]


@onnx_op("SequenceLength", traits=OpTrait.VERBATIM)
def sequence_length(b: Builder, sequence: Value) -> Value:
    return b.constant(len(_items(sequence)), I64)


@onnx_op("SplitToSequence", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS, limits="constant split")
def split_to_sequence(b: Builder, x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    require(split is None or (split.rank <= 1 and not split.data_type.is_float), "split must list integers")
    total, sizes = size_along(x, axis), known(split, "split").tolist() if split else 1
    if isinstance(sizes, list):
        return _Listed(b.split(x, axis, sizes))
    require(sizes > 0, "split must be positive")
    check_unrolled_steps(total // sizes)
    if not (split or keepdims):
        return _Listed([b.pick(x, axis, index) for index in range(total)])
    return _Listed([b.slice(x, axis, start, start + sizes) for start in range(0, total, sizes)])


@onnx_op("ConcatFromSequence", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def concat_from_sequence(b: Builder, sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    return (b.stack if new_axis else b.concat)(_items(sequence), axis)
