"""Whether an application that was written for the source finds the same inputs and outputs in the file."""

import shlex
from collections.abc import Sequence

from armnnc.builder.draft import Note
from armnnc.network import Binding, DataType, Network
from armnnc.network.names import NEW_ROWS, NEW_ROWS_ID, read_name
from armnnc.network.tensor import UNSCALED
from armnnc.options.model import Cuts
from armnnc.parsers.bound_tensors import find_tensor
from armnnc.parsers.source import Graph
from armnnc.verification.pairing.pairs import MismatchError, Pairing


def cuts_of(pairing: Pairing, stated: Cuts) -> Cuts:
    """As the user states them, or as the file records them, or as far as an older file shows them."""
    graph, recorded = pairing.graph, pairing.departures.record
    inputs = [find_tensor(graph, name, graph.inputs) for name in stated.cut_inputs] or recorded.cut_inputs
    outputs = [find_tensor(graph, name, graph.outputs) for name in stated.cut_outputs] or recorded.cut_outputs
    # A cut keeps the outputs that are fed back.
    outputs = (
        recorded.cut_outputs
        if set(outputs) < set(recorded.cut_outputs) and pairing.network.contract.fed_back
        else outputs
    )
    if inputs or outputs:
        return Cuts(cut_inputs=list(dict.fromkeys(inputs)), cut_outputs=outputs)
    given = [key for key in pairing.inputs.values() if key not in pairing.departures.random]
    made = list(pairing.outputs.values())
    last_cut = max((position for position, key in enumerate(given) if key not in graph.inputs), default=-1)
    # Only a cut gives an inner tensor in place of an output. One output more or fewer may as well be a fault.
    ends_inside = not set(made) <= set(graph.outputs) and not set(graph.outputs) <= set(made)
    return Cuts(cut_inputs=given[: last_cut + 1], cut_outputs=made if ends_inside else ())


def _expected_ids(graph: Graph, keys: Sequence[str]) -> list[int]:
    ids: list[int] = []
    for position, key in enumerate(keys):
        ids.append(graph.binding_id(key, position))
        while ids[-1] in ids[:-1]:
            ids[-1] += 1
    return ids


def _check_members(role: str, found: Sequence[str], expected: Sequence[str]) -> None:
    missing = [key for key in expected if found.count(key) < expected.count(key)]
    extra = [key for key in found if found.count(key) > expected.count(key)]
    if missing or extra:
        problem = f"lacks the {role} {missing[0]!r}" if missing else f"has an extra {role} {extra[0]!r}"
        flags = " ".join(f"--cut-output {shlex.quote(key)}" for key in found)
        advice = f"; if it was cut on purpose, add: {flags}" if role == "output" else ""
        raise MismatchError(f"the file {problem}{advice}")


def _placement_problem(
    graph: Graph,
    role: str,
    bindings: Sequence[Binding],
    found: Sequence[str],
    expected: Sequence[str],
    ids: Sequence[int],
) -> str:
    for position, (binding, key, right_key) in enumerate(zip(bindings, found, expected)):
        if key != right_key:
            return f"{role} {position} is {binding.name!r} in the file, {graph.port(right_key).name!r} in the source"
    for binding, right_id in zip(bindings, ids):
        if binding.id != right_id + NEW_ROWS_ID * binding.name.endswith(NEW_ROWS):
            return f"{role} {binding.name!r} has the binding id {binding.id}, where the source's is {right_id}"
    return ""


def _check_type(graph: Graph, role: str, binding: Binding, key: str) -> None:
    value, port = binding.value, graph.port(key)
    narrowed = port.type_name == "int64" and value.data_type is DataType.Signed32
    # An ONNX output's declared type is optional, so outputs are held against the tensors themselves.
    if (
        role == "input"
        and port.data_type is not None
        and port.data_type.dtype != value.data_type.dtype
        and not narrowed
    ):
        raise MismatchError(
            f"input {binding.name!r} is {value.data_type.name} in the file, {port.type_name} in the source"
        )
    stated = port.quantization if role == "input" else graph.quantization(key)
    # ONNX tensors carry no scale, so a file need not state the one that their operators use.
    allowed = (stated,) if graph.format == "tflite" else (stated, UNSCALED)
    if stated and value.data_type.is_quantized and value.quantization not in allowed:
        raise MismatchError(f"{role} {binding.name!r} has {value.quantization} in the file, {stated} in the source")


def _only_fills_caches(network: Network) -> bool:
    decoding = network.contract.decoding
    return decoding is not None and decoding.last_only and decoding.tokens_per_run > 1


def check_interface(pairing: Pairing, cuts: Cuts) -> list[Note]:
    """Raises MismatchError. Arm's converter has an order and ids of its own, so for its files those are notes.

    So they are for an int8 form of a float source that another quantiser made.
    """
    graph, network, notes = pairing.graph, pairing.network, []
    is_ours = not network.layers or any(map(read_name, network.layers))
    is_ours = is_ours and (not pairing.is_requantized or pairing.departures.record.int8 is not None)
    outputs = list(cuts.cut_outputs or graph.outputs)
    inputs = list(dict.fromkeys([*cuts.cut_inputs, *graph.inputs]))
    if cuts.cut_inputs or cuts.cut_outputs:
        read = {*outputs, *(key for node in pairing.nodes for key in node.reads)}
        inputs = [key for key in inputs if key in read]
    for role, bindings, keys, usual in (
        ("output", network.outputs, pairing.outputs, outputs),
        ("input", network.inputs, pairing.inputs, inputs),
    ):
        expected = pairing.departures.expected(role, usual, keys)
        paired = [binding for binding in bindings if binding.name in keys]
        found = [keys[binding.name] for binding in paired]
        is_partial = role == "output" and _only_fills_caches(network)
        wanted = [key for key in expected if key in found or not is_partial]
        _check_members(role, found, wanted)
        ids = [each for key, each in zip(expected, _expected_ids(graph, expected)) if key in wanted]
        if problem := _placement_problem(graph, role, bindings, found, wanted, ids):
            if is_ours:
                raise MismatchError(problem)
            notes.append(Note("warning", f"{problem}; bind by name"))
        for binding, key in zip(paired, found):
            takes_frames = role == "input" and binding.name in pairing.network.contract.frames
            is_narrowed = pairing.is_requantized and binding.info.quantization and not graph.port(key).quantization
            if not (takes_frames or is_narrowed):
                _check_type(graph, role, binding, key)
    for taken, given in pairing.state.items():
        if taken.value.size != given.value.size or taken.info != given.info.with_shape(taken.info.shape):
            raise MismatchError(f"output {given.name!r} ({given.info}) cannot be fed to {taken.name!r} ({taken.info})")
    return notes
