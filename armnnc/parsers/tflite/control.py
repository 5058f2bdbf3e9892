"""Control flow, composites, and resource variables."""

from armnnc.builder import Builder
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.parsers import loops
from armnnc.parsers.branches import Results, either_branch
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait


@tflite_op(
    "IF",
    traits=OpTrait.VERBATIM | OpTrait.HAS_SUBGRAPHS | OpTrait.OPEN_LENGTHS,
    limits="a condition on data needs branches of equal ranks and no side effects",
)
def if_(
    b: Builder, condition: Value, *arguments: Value, node: Context, then_subgraph_index: int, else_subgraph_index: int
) -> Results:
    def branch(holds: bool) -> Results:
        return node.results_of(then_subgraph_index if holds else else_subgraph_index, arguments)

    return either_branch(node.scope, condition, branch)


@tflite_op("WHILE", traits=OpTrait.VERBATIM | OpTrait.HAS_SUBGRAPHS | OpTrait.OPEN_LENGTHS, limits=loops.LIMITS)
def while_(b: Builder, *initial: Value, node: Context, cond_subgraph_index: int, body_subgraph_index: int) -> Results:
    def goes_on(number: int, carried: list[Value]) -> Value:
        conditions = node.call(cond_subgraph_index, carried)
        require(len(conditions) == 1, f"its condition has {len(conditions)} outputs")
        return conditions[0]

    loop = loops.Loop(goes_on, lambda number, carried: node.call(body_subgraph_index, carried))
    return loops.unrolled(node.scope, node.node, loop, initial)


@tflite_op("STABLEHLO_COMPOSITE", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS, limits="through its decomposition")
def composite(
    b: Builder,
    *arguments: Value,
    node: Context,
    decomposition_subgraph_index: int,
    name: bytes | None,
    composite_attributes: Ints | None,
    composite_attributes_format: int,
    version: int,
) -> Results:
    return node.results_of(decomposition_subgraph_index, arguments)


@tflite_op("CALL_ONCE", traits=OpTrait.VERBATIM | OpTrait.SIDE_EFFECTS)
def call_once(b: Builder, *, node: Context, init_subgraph_index: int) -> list[Value]:
    state = node.scope.conversion.state
    state.initializing = True
    try:
        return node.call(init_subgraph_index, [])
    finally:
        state.initializing = False


@tflite_op("VAR_HANDLE", traits=OpTrait.VERBATIM)
def var_handle(b: Builder, *, node: Context, container: bytes | None = None, shared_name: bytes | None = None) -> Value:
    handle = Value(TensorInfo((), DataType.Signed32))
    name = b"/".join(filter(None, (container, shared_name))).decode(errors="surrogateescape")
    node.scope.conversion.state.handles[handle] = name
    return handle


def _variable_name(handle: Value, node: Context) -> str:
    names = node.scope.conversion.state.handles
    require(handle in names, "its first input is no variable's handle")
    return names[handle]


@tflite_op("READ_VARIABLE", traits=OpTrait.VERBATIM | OpTrait.READS_STATE)
def read_variable(b: Builder, handle: Value, *, node: Context) -> Value:
    state = node.scope.conversion.state
    name = _variable_name(handle, node)
    if (initial := state.current.get(name, state.initial.get(name))) is None:
        raise UnsupportedModelError(f"the variable {name!r} is read before anything is assigned to it")
    return initial if state.initializing else state.read(b, name, initial)


@tflite_op("ASSIGN_VARIABLE", traits=OpTrait.VERBATIM | OpTrait.SIDE_EFFECTS)
def assign_variable(b: Builder, handle: Value, value: Value, *, node: Context) -> list[Value]:
    node.scope.conversion.state.write(_variable_name(handle, node), value)
    return []
