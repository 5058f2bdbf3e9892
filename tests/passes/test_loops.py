"""A source's own loops get the form of a recurrent operator, and long chains load soon."""

from collections import Counter

import numpy as np
import pytest

import armnnc
from armnnc.builder import products, recurrence, scattering
from armnnc.passes import optimize
from armnnc.target import costs
from tests.passes.rewriting import numbers, rewritten
from tests.passes.support import Sketch, after
from tests.support.three_ways import Case, check_on_real, check_three_ways, convert_case
from tools import networks
from tools.onnx_maker import OnnxMaker


def filled(b, array, rows, places):
    for row, place in zip(rows, places):
        array = b.concat([b.slice(array, 0, 0, place), row, b.slice(array, 0, place + 1)], 0)
    return array


@pytest.mark.parametrize(
    ("places", "expected"),
    [([0, 1, 2, 3], "Concat"), ([3, 2, 1, 0], "Concat"), ([1, 2, 1, 3], "Slice Concat")],
)
def test_an_array_that_is_filled_row_by_row_is_joined_once(places, expected):
    b = Sketch()
    rows = [b.input(1, 3) for _ in places]
    array = b.input(4, 3)
    assert rewritten("pieces", b.giving(filled(b, array, rows, places), array, *rows)) == expected


def test_so_is_one_that_is_scattered_into():
    b = Sketch()
    array = b.full((3, 2), 0)
    for place in range(3):
        array = scattering.scatter_rows(b, array, b.constant([place]), b.input(1, 2), None)
    assert rewritten("pieces", b.giving(array)) == "Concat"


def test_a_join_that_is_read_whole_too_stays():
    b = Sketch()
    joined = b.concat([b.input(4, 3), b.input(1, 3)], 0)
    assert rewritten("pieces", b.giving(b.relu(joined), b.slice(joined, 0, 1))) == "Concat ReLu Slice"


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("sigmoid sigmoid tanh", {"Add": 1, "Sigmoid": 1, "TanH": 1}),
        ("sigmoid tanh sigmoid", {"Add": 1, "Sigmoid": 2, "TanH": 1}),
    ],
)
def test_neighbouring_gates_share_their_layers(order, expected):
    b = Sketch()
    totals = map(b.add, *(b.split(b.input(1, 12), 1, 3) for _ in "xh"))
    gates = [getattr(b, function)(total) for function, total in zip(order.split(), totals)]
    counts = Counter(rewritten("gates", b.giving(*gates)).split())
    assert {kind: counts[kind] for kind in expected} == expected


def test_gates_whose_operands_were_not_merged_stay_apart():
    b = Sketch()
    x = b.input(1, 8)
    left, middle, right = (b.abs(b.slice(x, 1, start, start + 4)) for start in (0, 2, 4))
    assert rewritten("gates", b.giving(b.tanh(left), middle, b.tanh(right))).count("TanH") == 2


@pytest.mark.parametrize(("times", "count"), [(range(5), 1), (range(4, 0, -1), 1), ([0, 1, 2, 4], 4)])
@pytest.mark.parametrize("time_axis", [0, 1])
def test_the_steps_of_a_sequence_are_multiplied_together(times, count, time_axis):
    b = Sketch()
    x, hidden = b.input(5, 5, 3), b.input(5, 4)
    for time in times:
        product = products.dense(b, b.pick(x, time_axis, time), numbers(b, 4, 3))
        hidden = b.tanh(b.add(b.add(product, hidden), numbers(b, 4)))
    counts = Counter(rewritten("step_inputs", b.giving(hidden)).split())
    assert counts["FullyConnected"] == count
    assert counts["Add"] == len(times) * (1 if count == 1 else 2)


def test_a_keras_loop_costs_what_the_operator_does(tmp_path):
    def instructions(model):
        _, file = convert_case(Case("", lambda: model), tmp_path)
        return sum(map(costs.instructions, (layer for layer in armnnc.load(file).layers if len(layer.outputs) == 1)))

    assert instructions(networks.lstm_as_a_loop(20, 64)) < 1.15 * instructions(networks.stacked_lstm(20, 64, 1))


def lstm_stack(units, batch=1, *, with_state=False):
    """The initial states are slices of one input, each made just before its LSTM, as PyTorch has them."""
    m, rng = OnnxMaker(), np.random.default_rng(0)
    x, given, last = m.input("x", (6, batch, 3)), 3, []
    state = m.input("state", (len(units), batch, max(units))) if with_state else None
    for level, count in enumerate(units):
        weights = (rng.normal(0, 0.3, (1, *shape)).astype("f4") for shape in ((4 * count, given), (4 * count, count)))
        start = state and m.op("Slice", state, [level, 0], [level + 1, count], [0, 2])
        bias = rng.normal(0, 0.3, (1, 8 * count)).astype("f4")
        sequence, *ends = m.op("LSTM", x, *weights, bias, None, start, start, out=3, hidden_size=count)
        x, given = m.op("Squeeze", sequence, [1]), count
        last += ends
    return m.pack(x, *last)


@pytest.mark.parametrize(
    ("units", "batch", "with_state", "steps"),
    [((4, 4), 1, False, 7), ((5, 3, 4), 2, True, 8), ((128, 128), 1, False, 12)],
)
def test_small_stacked_lstms_share_their_steps(units, batch, with_state, steps, tmp_path):
    check_three_ways(Case("", lambda: lstm_stack(units, batch, with_state=with_state)), tmp_path)
    layers = armnnc.load(tmp_path / "model.armnn").layers
    assert sum(layer.descriptor.variant == "Activation.Sigmoid" for layer in layers) == steps


@pytest.mark.parametrize(("steps", "products"), [(120, 0), (140, 140)])
def test_shared_steps_keep_few_copies_of_their_weights(steps, products, tmp_path):
    check_three_ways(Case("", lambda: networks.stacked_lstm(steps, 32, 2)), tmp_path)
    kinds = Counter(layer.descriptor.variant for layer in armnnc.load(tmp_path / "model.armnn").layers)
    assert (kinds["Activation.Sigmoid"], kinds["BatchMatMul"]) == (steps + 1, products)


def chain(b, steps):
    def step(now, state):
        return [b.tanh(b.add(now[0], b.mul(state[0], scale)))]

    scale = b.sigmoid(b.input(1, 1, 1, 4))
    return recurrence.unroll(b, b.relu(b.input(steps, 1, 4)), [b.input(1, 4)], step)[0]


@pytest.mark.parametrize(("steps", "joins"), [(16, 1), (20, 1), (49, 4), (260, 19)])
def test_many_steps_are_joined_in_a_tree(steps, joins):
    b = Sketch()
    assert rewritten("join_trees", b.giving(chain(b, steps))).count("Concat") == joins


def test_parts_that_are_ready_together_are_joined_at_once():
    b = Sketch()
    assert rewritten("join_trees", b.giving(b.concat([b.relu(b.input(2)) for _ in range(50)], 0))).count("Concat") == 1


def test_what_all_steps_read_is_copied_along_the_way():
    b = Sketch()
    draft = b.giving(b.slice(chain(b, 700), 0, -1))
    rewritten("late_copies", draft)

    def waiting(network):
        depths = costs.depths(network)
        return sum(costs.waiting(layer, depths) for layer in network.layers if len(layer.inputs) == 2)

    assert waiting(after("late_copies", draft).network) < 0.3 * waiting(draft.network)


def test_without_weights_loading_grows_only_with_the_steps():
    def loading(steps):
        b = Sketch()
        return costs.loading(optimize(b.giving(chain(b, steps))).network)

    assert loading(800) < 2.2 * loading(400)


def long_rnn():
    m, rng = OnnxMaker(), np.random.default_rng(0)
    weights = rng.normal(0, 0.3, (2, 1, 4, 4)).astype(np.float32)
    return m.pack(m.op("RNN", m.input("x", (370, 1, 4)), *weights, hidden_size=4))


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
@pytest.mark.parametrize("make", [long_rnn, lambda: networks.lstm_as_a_loop(36, 4), lambda: lstm_stack((2, 2))])
def test_on_the_back_ends(make, backend, tmp_path):
    case = Case("", make)
    check_on_real(case, *convert_case(case, tmp_path), backend=backend, tolerance=1e-4)
