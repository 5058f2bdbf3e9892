"""Offsets, lengths and rounds that a run tells: a file gives the source's answer, or a Session stops."""

import numpy as np
import onnx
import pytest

import armnnc
from armnnc.network import UnaryOperation
from tests.cases import CASES
from tests.support.converting import Converted
from tests.support.sources import run_source
from tests.support.three_ways import convert_case

WITH_OFFSETS = [case for case in CASES if case.name.split("-")[1] in ("offset", "loop")]


def answer_of(session, inputs):
    try:
        return list(session.run(dict(enumerate(inputs))).values())
    except armnnc.UsageError:
        return None


@pytest.mark.parametrize("case", WITH_OFFSETS, ids=lambda case: case.name)
def test_every_offset_gives_the_sources_answer_or_stops(case, tmp_path):
    source, file = convert_case(case, tmp_path)
    x, usual = case.inputs(armnnc.load(file))
    answered = []
    with armnnc.Session(file) as session:
        for number in [*range(-15, 16), 100, 70_000]:
            offset = usual.copy()
            offset.flat[0] = number
            if (got := answer_of(session, [x, offset])) is not None:
                answered.append(number)
                for ours, theirs in zip(got, run_source(source.read_bytes(), [x, offset]), strict=True):
                    np.testing.assert_allclose(ours.ravel(), theirs.ravel(), rtol=1e-4, atol=1e-5, err_msg=f"{number}")
    assert usual.flat[0] in answered


def model(signature, nodes):
    header = '<ir_version: 10, opset_import: ["" : 20]>'
    constants = """yes = Constant<value = bool {1}>() zero = Constant<value_ints=[0]>()
        four = Constant<value_ints=[4]>() five = Constant<value_int=5>() one = Constant<value_float=1.0>()"""
    return onnx.parser.parse_model(f"{header} g ({signature}) => (y) {{ {constants} {nodes} }}").SerializeToString()


def refusal(folder, content, **options):
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(folder, content, **options)
    return caught.value


def stating(**ranges):
    return {"verification": armnnc.VerifyOptions(ranges=ranges)}


WINDOW = "stop = Add(at, four) part = Slice(x, at, stop)"
WITH_AN_OFFSET = "float[10] x, int64[1] at"
X = np.arange(10, dtype=np.float32)


def test_a_window_limits_its_offset_and_a_stated_range_lifts_that(tmp_path):
    content = model(WITH_AN_OFFSET, f"{WINDOW} y = ReduceMean(part)")
    fitting = Converted(tmp_path, content)
    assert fitting.network.contract.input("at").range == (0, 6)
    assert not fitting.network.variants
    with pytest.raises(armnnc.UsageError, match="7 in input 'at' is outside 0 to 6"):
        armnnc.run(fitting.network, {"x": X, "at": [7]})
    fitting.assert_gives_the_sources(X, np.int64([-7]))
    cut = Converted(tmp_path, content, **stating(at=(-12, 9)))
    for offset in (-12, -6, 3, 9):
        cut.assert_gives_the_sources(X, np.int64([offset]))


def test_an_output_that_the_model_may_cut_short_needs_room(tmp_path):
    content = model("float[10] x", f"at = ArgMax(x) {WINDOW} y = Neg(part)")
    assert refusal(tmp_path, content).advice.endswith("--max-rows 4")
    assert [each.tolist() for each in Converted(tmp_path, content, max_rows=4)(X)] == [[-9, 0, 0, 0], [1]]


@pytest.mark.parametrize("options", [{}, {"max_rows": 2}, {"max_rows": 50}, stating(n=(1, 10))])
def test_a_mask_is_as_long_as_what_it_masks_whatever_the_flags(options, tmp_path):
    nodes = """n_max = ReduceMax<keepdims=0>(n) first = Constant<value_int=0>() step = Constant<value_int=1>()
        places = Range(first, n_max, step) f = Cast<to=1>(places) y = Add(x, f)"""
    converted = Converted(tmp_path, model("float[10] x, int64[3] n", nodes), **options)
    assert converted.shapes == [[10]]
    with pytest.raises(armnnc.UsageError, match=r"9 in .* is outside 10 to 10"):
        armnnc.run(converted.network, {"x": X, "n": [9, 2, 3]})


def test_two_selections_are_taken_to_be_equally_long(tmp_path):
    nodes = "a = Compress(x, first) b = Compress(x, second) sum = Add(a, b) y = ReduceSum(sum)"
    network = Converted(tmp_path, model("float[4] x, bool[4] first, bool[4] second", nodes)).network
    given = {"x": X[:4], "first": [True, True, False, False]}
    assert armnnc.run(network, given | {"second": [False, True, False, True]})["y"] == 5
    with pytest.raises(armnnc.UsageError, match="two lengths differ by"):
        armnnc.run(network, given | {"second": [True, True, False, True]})


def halving(trips, results="y, all"):
    return f"""{results} = Loop<body = b (int64 i, bool c, float[1] v) => (bool go, float[1] w, float[1] s) {{
        two = Add(one, one) w = Div(v, two) s = Identity(w)
        large = Greater(w, one) go = Squeeze(large) }}>({trips}, yes, x)"""


def test_a_loop_without_a_bound_gets_its_rounds_from_max_rows(tmp_path):
    content = model("float[1] x", halving('""'))
    assert refusal(tmp_path, content).advice == "To give the loop room for 100 rounds, add: --max-rows 100"
    network = Converted(tmp_path, content, max_rows=4).network
    assert armnnc.run(network, {"x": [12]})["y"] == 0.75
    with pytest.raises(armnnc.UsageError, match="goes on to round 5, and the file has 4"):
        armnnc.run(network, {"x": [17]})


def test_what_a_loop_gathers_is_padded_and_counted(tmp_path):
    content = model("float[1] x", halving("five", "last, y"))
    assert refusal(tmp_path, content).advice.endswith("--max-rows 5")
    rows, count = Converted(tmp_path, content, max_rows=5)(6)
    assert (rows.ravel().tolist(), count.tolist()) == ([3, 1.5, 0.75, 0, 0], [3])


def test_a_stated_range_bounds_the_rounds(tmp_path):
    nodes = """y = Loop<body = b (int64 i, bool c, float[2] v) => (bool go, float[2] w) {
        go = Identity(c) w = Sin(v) }>(n, yes, x)"""
    content = model("float[2] x, int64 n", nodes)
    assert "--set n=VALUE" in refusal(tmp_path, content).advice
    converted = Converted(tmp_path, content, **stating(n=(2, 7)))
    assert sum(layer.descriptor.choice is UnaryOperation.Sin for layer in converted.network.layers) == 7
    converted.assert_gives_the_sources(X[:2], np.int64(4))


@pytest.mark.parametrize(
    ("signature", "nodes", "advice"),
    [
        ("int64[2] shape", "y = ConstantOfShape(shape)", ""),
        ("int64[3] shape", "y = ConstantOfShape(shape)", ""),
        ("float[4] x", "u = Unique(x) y = Identity(u)", ""),
        ("float[4] x", "u = Unique(x) v = Tanh(u) w = Unique(v) y = Add(v, w)", "--cut-input u --cut-input w"),
        ("float[4] x", "u = Unique(x) v = Tanh(u) y = Unique(v)", ""),
        ("float[4] x", "t = Tanh(x) u = Unique(t) v = Sin(u) y = Cos(v)", "--cut-input u"),
        ("float[4] x", "s = Sin(x) t = Tanh(s) u = Unique(t) y = Cos(u)", "--cut-output t"),
        ("float[4] x, int64[1] n", "m = Add(n, four) y = ReduceSum(x, m)", "--set n=VALUE fixes it."),
    ],
)
def test_advice_is_given_only_where_it_leaves_a_model(signature, nodes, advice, tmp_path):
    given = refusal(tmp_path, model(signature, nodes)).advice
    assert given.endswith(advice)
    assert len(given.splitlines()) == bool(advice)


def test_data_beyond_the_offsets_that_the_file_takes_is_named(tmp_path):
    np.savez(tmp_path / "late.npz", x=X, at=[9])
    with pytest.raises(armnnc.VerificationError, match="does not take sample 0: 9 in input 'at' is outside 0 to 6"):
        Converted(
            tmp_path,
            model(WITH_AN_OFFSET, f"{WINDOW} y = ReduceSum(part)"),
            verification=armnnc.VerifyOptions(data=tmp_path / "late.npz"),
        )


@pytest.mark.parametrize(
    "nodes",
    [
        """size = Shape(x) stop = Add(at, size)
        table = Constant<value_floats=[1., 2., 3., 4., 5., 6., 7., 8., 9., 0.]>()
        part = Slice(table, at, stop) y = Add(x, part)""",
        """first = Constant<value_int=0>() step = Constant<value_int=1>() last = Squeeze(at)
        places = Range(first, last, step) f = Cast<to=1>(places) y = Add(x, f)""",
    ],
)
def test_offsets_and_masks_follow_an_input_that_is_shorter_than_its_room(nodes, tmp_path):
    content = model("float[T] x, int64[1] at", nodes)
    with armnnc.Session(Converted(tmp_path, content, dims={"T": [4, 8]}).file) as session:
        for inputs in ([X[:3], np.int64([3])], [X[:5], np.int64([5])]):
            np.testing.assert_array_equal(*answer_of(session, inputs), *run_source(content, inputs))


def test_a_guessed_room_is_not_blamed_for_its_size(tmp_path):
    nodes = "rest = Constant<value_ints=[1, 3]>() times = Concat<axis=0>(n, rest) y = Tile(x, times)"
    content = model("float[1,600,600] x, int64[1] n", nodes)
    error = refusal(tmp_path, content)
    assert ["without --max-rows" in blocker.reason for blocker in error.blockers] == [True]
    assert "add: --max-rows" in error.advice
