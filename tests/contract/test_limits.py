"""A host stops at an input that the file was not made for, and names it."""

import numpy as np
import pytest

import armnnc
from armnnc import UnsupportedModelError, UsageError
from tests.contract.support import Model, normal
from tests.support.command import command
from tests.support.converting import Converted
from tools.tflite_maker import Maker, Spec

TABLE = {"table": normal(10, 2)}
LOOKUP = "(int64[3] ids) => (float[3,2] y) {y = Gather(table, ids)}"
COUNTING = """(float[1] d) => (float[1] y) {c = Cast<to=7>(d) n = Squeeze(c) r = Range(start, n, one)
    t = Cast<to=1>(r) y = ReduceSum(t)}"""


def test_an_id_beyond_its_table_is_named_before_anything_runs(tmp_path):
    model = Model(tmp_path, LOOKUP, TABLE)
    assert model.report.inputs[0].range == [-10, 9] and not model.network.variants
    with model.session("CpuAcc") as session:
        assert np.array_equal(session.run({"ids": [-10, 0, 9]})["y"], TABLE["table"][[0, 0, 9]])
        with pytest.raises(UsageError, match="10 in input 'ids' is outside -10 to 9, the size of its table"):
            session.run({"ids": [[1, 2, 3], [1, 10, 2]]})
        assert session.position == 1
    with model.session("CpuAcc", check=False) as session:
        assert session.run({"ids": [1, 10, 2]})["y"].shape == (3, 2)


def test_tflite_counts_no_index_from_the_end(tmp_path):
    m = Maker()
    m.output(m.op("GATHER", normal(10, 2), m.input(Spec((3,), "int32", name="ids")), out=Spec((3, 2))))
    with pytest.raises(UsageError, match="-1 in input 'ids' is outside 0 to 9"):
        armnnc.run(Converted(tmp_path, m.pack()).file, {"ids": [0, -1, 2]})


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("(int64[2] x) => (float[2,2] y) {i = Add(x, offsets) y = Gather(table, i)}", [9, 3], [3, 5]),
        (
            "(float[2] x) => (float[1,2] y) {f = Slice(x, zero, one) i = Cast<to=7>(f) y = Gather(table, i)}",
            [9, 70],
            [12, 0],
        ),
        ("(int64[1,2] x) => (float[1] y) {y = GatherND(table, x)}", [[9, 1]], [[0, 2]]),
    ],
    ids=["shifted", "one column of floats", "coordinates"],
)
def test_an_index_that_is_computed_from_inputs_has_a_guard(text, good, bad, backend, tmp_path):
    model = Model(tmp_path, text, TABLE | {"offsets": [0, 5], "zero": [0], "one": [1]})
    good = np.array(good, "f4" if text.startswith("(float") else "i8")
    assert len(model.network.outputs) == 1
    with model.session(backend) as session:
        assert np.array_equal(session.run({"x": good})["y"], model.in_source({"x": good})["y"])
        assert [each.name for each in session.outputs] == ["y"]
        with pytest.raises(UsageError, match=r"\(Gather"):
            session.run({"x": bad})


def test_an_index_counts_only_in_the_branch_that_is_taken(tmp_path):
    text = """(int64[1] id) => (float[1,2] y) {known = Less(id, size) y = If(known)<
        then_branch = a() => (float[1,2] p) {p = Gather(table, id)},
        else_branch = b() => (float[1,2] q) {q = Identity(other)}>}"""
    model = Model(tmp_path, text, TABLE | {"size": 12, "other": normal(1, 2)})
    assert np.array_equal(armnnc.run(model.file, {"id": [5000]})["y"], normal(1, 2))
    with pytest.raises(UsageError, match=r"11 in a tensor that .*If"):
        armnnc.run(model.file, {"id": [11]})


def test_a_stated_range_holds_at_its_ends_and_no_further(tmp_path):
    model = Model(tmp_path, "(float[2] x) => (float[2] y) {y = Neg(x)}", ranges={"": (-0.1, 0.3)})
    assert np.allclose(armnnc.run(model.file, {"x": [-0.1, 0.3]})["y"], [0.1, -0.3])
    np.save(tmp_path / "x.npy", np.float32([0, 0.5]))
    line = ["run", model.file, "--data", tmp_path / "x.npy", "-o", tmp_path / "out.npz"]
    assert "0.5 in input 'x' is outside -0.1 to 0.3, as --range stated" in command(*line, status=2).errors
    command(*line, "--no-check")


def test_a_float16_file_takes_what_it_has_room_for(tmp_path):
    weights = {"w": 8 * abs(normal(64, 16)), "v": normal(16, 4) / 1000}
    np.save(tmp_path / "x.npy", normal(12, 1, 64))
    text = "(float[1,64] x) => (float[1,4] y) {a = MatMul(x, w) b = Relu(a) y = MatMul(b, v)}"
    model = Model(tmp_path, text, weights, fp16=True, data=tmp_path / "x.npy")
    _, most = model.contract.input("x").range
    loudest = {"x": np.full((1, 64), most, "f4")}
    assert most > 8
    np.testing.assert_allclose(armnnc.run(model.file, loudest)["y"], model.in_source(loudest)["y"], rtol=0.02, atol=0.5)
    with pytest.raises(UsageError, match=r"255 in input 'x' is outside .* float16 has room"):
        armnnc.run(model.file, {"x": np.full((1, 64), 255)})
    hidden = {"x": np.float32([[-np.inf, *normal(63)]])}
    np.testing.assert_array_equal(armnnc.run(model.file, hidden)["y"], model.in_source(hidden)["y"])
    with pytest.raises(UsageError, match=r"255 in input 'x' is outside"):
        armnnc.run(model.file, {"x": np.float32([[-np.inf, *[255] * 63]])})


def test_data_must_not_contradict_a_fixed_input(tmp_path):
    text = "(float[2] x, float[1] gain) => (float[2] y) {y = Mul(x, gain)}"
    model = Model(tmp_path, text, set_inputs={"gain": 0.1})
    assert model.report.terms == ["input 'gain' is fixed at 0.1"]
    with model.session() as session:
        assert np.allclose(session.run({"x": [10, 20], "gain": 0.1})["y"], [1, 2])
        with pytest.raises(UsageError, match=r"'gain' differs from the file, in which it is fixed at 0.1"):
            session.run({"x": [10, 20], "gain": 0.2})
    np.savez(tmp_path / "in.npz", x=normal(3, 2), gain=[0.1, 0.1, 0.2])
    assert "'gain' differs" in command("run", model.file, "--data", tmp_path / "in.npz", "-o", "-", status=2).errors


def test_a_length_that_no_output_shows_must_fit_its_room(tmp_path):
    model = Model(tmp_path, COUNTING, {"start": 0, "one": 1}, max_rows=50)
    assert [each.tolist() for each in model([4])] == [[6]]  # a plain host meets no further output
    with model.session("CpuAcc") as session:
        assert session.run({"d": [50]})["y"] == 1225
        with pytest.raises(UsageError, match=r"reached 51, and the file has room for 50 at .*Range"):
            session.run({"d": [51]})
    assert armnnc.run(model.file, {"d": [600]}, truncate=True)["y"] == 1225


def test_more_detections_than_rows_are_an_error_and_the_advice_has_room_for_all(tmp_path):
    text = "(float[1,20,4] b, float[1,2,20] s) => (int64[n,3] y) {y = NonMaxSuppression(b, s, most, overlap, least)}"
    constants = {"most": [12], "overlap": np.float32([0.5]), "least": np.float32([0.25])}
    with pytest.raises(UnsupportedModelError) as caught:
        Model(tmp_path, text, constants)
    assert caught.value.advice.endswith("--max-rows 24")
    model = Model(tmp_path, text, constants, max_rows=5, verify=False)
    left = np.arange(20) * 10
    boxes = np.stack([left, 0 * left, left + 5, 0 * left + 5], 1)

    def found(count, **options):
        scores = np.float32([np.arange(20) < count, np.zeros(20)])
        return armnnc.run(model.file, {"b": boxes, "s": scores}, **options)["y:count"]

    assert found(5) == found(6, truncate=True) == 5
    with pytest.raises(UsageError, match="room for 5 at output 'y'"):
        found(6)


def test_a_float_that_becomes_an_integer_may_be_as_large_as_int32_allows(tmp_path):
    model = Model(tmp_path, "(float[2] x) => (int64[2] y) {c = Cast<to=7>(x) y = Mul(c, k)}", {"k": 1000})
    assert armnnc.run(model.file, {"x": [5, 2**21]})["y"].tolist() == [5000, 2**21 * 1000]
    with pytest.raises(UsageError, match="2592000 in input 'x'"):
        armnnc.run(model.file, {"x": [5, 30 * 86400]})


def test_an_integer_at_the_end_of_int32_does_not_wrap_unseen(tmp_path):
    model = Model(tmp_path, "(int64[1] t) => (int64[1] y) {y = Add(t, day)}", {"day": 86400})
    assert armnnc.run(model.file, {"t": [1_700_000_000]})["y"] == 1_700_086_400
    with pytest.raises(UsageError, match="input 't'"):
        armnnc.run(model.file, {"t": [2**31 - 5]})


def test_doubles_do_not_cancel_in_a_product(tmp_path):
    text = "(double[1,3] x) => (double[1,1] y) {y = MatMul(x, w)}"
    with pytest.raises(UnsupportedModelError, match="more digits"):
        Model(tmp_path, text, {"w": np.array([[2.0], [-1.0], [-1.0]])})
    model = Model(tmp_path, text, {"w": np.array([[2.0], [-1.0], [0.0]])})
    with pytest.raises(UsageError, match="input 'x'"):
        armnnc.run(model.file, {"x": [1.7e9, 3.4e9 + 30, 0]})


def test_inspect_and_the_closing_table_show_the_contract(tmp_path):
    model = Model(tmp_path, LOOKUP, TABLE)
    assert "data; -10 to 9" in command("convert", model.source, "-o", model.file, "--report", tmp_path / "r.md").errors
    assert "data; -10 to 9" in (tmp_path / "r.md").read_text()
    assert b"data; -10 to 9" in command("inspect", model.file).stdout
    assert b"// 'ids': Signed32 [3]; data; -10 to 9" in command("header", model.file, "-o", "-").stdout
