"""What an input is follows from what the model does with it, whatever it is called."""

import numpy as np
import pytest

import armnnc
from armnnc import UnsupportedModelError, UsageError
from armnnc.network.contract import HIDDEN_SCORE, Data, Length, Mask, Positions
from tests.contract.support import LOWEST, Model, normal

CONSTANTS = {"low": LOWEST, "one": np.float32(1), "large": np.float32(-1e4), "places": np.arange(6), "pad": 0}
RECURRENCE = "(float[%s,1,3] x) => (float[T,1,1,2] y) {y = LSTM<hidden_size=2>(x, w, r)}"
WEIGHTS = {"w": normal(1, 8, 3), "r": normal(1, 8, 2)}


@pytest.mark.parametrize(
    ("declared", "hiding", "role"),
    [
        ("int64[1,6]", "b = Cast<to=9>(given) h = Where(b, s, low)", Mask(1, 0)),
        ("int32[1,6]", "b = Cast<to=9>(given) h = Where(b, low, s)", Mask(0, 1)),
        ("bool[1,6]", "h = Where(given, low, s)", Mask(0, 1)),
        ("float[1,6]", "o = Sub(one, given) m = Mul(o, large) h = Add(s, m)", Mask(1, 0)),
        ("float[1,6,6]", "h = Add(s, given)", Mask(0, HIDDEN_SCORE)),
        ("int64[1]", "b = Less(places, given) h = Where(b, s, low)", Length()),
        ("int64[1,6]", "f = Cast<to=1>(given) h = Sub(s, f)", Data()),
    ],
)
def test_the_kind_of_a_mask_is_found_by_trial(declared, hiding, role, tmp_path):
    text = f"""(float[1,6,4] x, {declared} given) => (float[1,6,4] y) {{t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t)
        {hiding} p = Softmax(h) y = MatMul(p, x)}}"""
    model = Model(tmp_path, text, CONSTANTS)
    assert model.contract.input("given").role == role
    assert "at the edges" in model.report.reason


def test_tokens_that_make_their_own_mask_are_no_mask(tmp_path):
    text = """(int64[1,6] ids) => (float[1,6,4] y) {next = Add(ids, step) x = Gather(table, next) b = Equal(ids, pad)
        t = Transpose<perm=[0,2,1]>(x) s = MatMul(x, t) h = Where(b, low, s) p = Softmax(h) y = MatMul(p, x)}"""
    model = Model(tmp_path, text, CONSTANTS | {"step": 1, "table": normal(900, 4)})
    assert model.contract.input("ids").role == Data()
    ids = np.array([[800, 3, 500, 0, 0, 0]])
    np.testing.assert_allclose(armnnc.run(model.file, {"ids": ids})["y"], model.in_source({"ids": ids})["y"], atol=1e-5)


@pytest.mark.parametrize("name", ["pos", "seq_len", "bit_mask"])
def test_a_name_makes_no_integer_small(name, tmp_path):
    model = Model(
        tmp_path, f"(int64[2] {name}, int64[2] other_{name}) => (bool[2] y) {{y = Equal({name}, other_{name})}}"
    )
    assert model([123456789, 5], [123456790, 5])[0].tolist() == [False, True]


def test_a_flag_states_a_role_and_the_range_that_goes_with_it_is_checked(tmp_path):
    text = "(int64[1] n) => (int64[1] y) {y = Mul(n, hop)}"
    with pytest.raises(UnsupportedModelError, match="leaves int32"):
        Model(tmp_path, text, {"hop": 256})
    model = Model(tmp_path, text, {"hop": 256}, roles={"n": "length"})
    assert armnnc.run(model.file, {"n": [1000]})["y"] == 256000
    with pytest.raises(UsageError, match="input 'n'"):
        armnnc.run(model.file, {"n": [2**24]})
    for word, told in (("long", "a role is one of"), ("additive-mask", "so it is no additive-mask")):
        with pytest.raises(UsageError, match=told):
            Model(tmp_path, text, {"hop": 256}, roles={"n": word})


def test_an_axis_called_batch_is_tried_like_any_other(tmp_path):
    with pytest.raises(UnsupportedModelError, match=r"\('batch'\) is no batch"):
        Model(tmp_path, RECURRENCE % "batch", WEIGHTS)


def test_rows_that_the_model_would_combine_are_not_run_apart(tmp_path):
    model = Model(tmp_path, RECURRENCE % "T", WEIGHTS, dims={"T": 1})
    with pytest.raises(UsageError, match=r"5 rows, which the model would combine.*\[5, 1, 1, 3\]"):
        armnnc.run(model.file, {"x": normal(5, 1, 3)})
    assert armnnc.run(model.file, {"x": normal(5, 1, 1, 3)})["y"].shape == (5, 1, 1, 1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "(float[texts,4] a, float[images,4] b) => (float[texts,images] y) {y = Gemm<transB=1>(a, b)}",
        "(float[batch,4] a) => (float[batch,4] y) {m = ReduceMax(a) d = Sub(a, m) y = Softmax(d)}",
    ],
    ids=["two batches", "a shift that cancels"],
)
def test_batches_that_only_look_mixed_convert(text, tmp_path):
    assert not any(each.mixes_rows for each in Model(tmp_path, text).contract.inputs.values())


def attention(keys, hiding):
    return f"t = Transpose<perm=[0,2,1]>({keys}) s = MatMul(x, t) {hiding} p = Softmax(h) y = MatMul(p, {keys})"


def decodes_as_the_source(model, given, cache=8):
    past = np.zeros((1, cache, 4), "f4")
    with model.session() as session:
        assert [each.name for each in session.inputs] == ["x"] and session.capacity == 8
        for step, x in enumerate(normal(8, 1, 1, 4)):
            want = model.in_source({"x": x, "past": past, **given(step)})
            past = want["present"]
            np.testing.assert_allclose(session.run({"x": x})["y"], want["y"], atol=1e-5)


def test_a_cache_that_the_model_rolls_is_masked_from_its_end(tmp_path):
    text = f"""(float[1,1,4] x, float[1,8,4] past, int64[1,8] valid) => (float[1,1,4] y, float[1,8,4] present) {{
        kept = Slice(past, first, end, first) present = Concat<axis=1>(kept, x)
        {attention("present", "b = Cast<to=9>(valid) h = Where(b, s, low)")}}}"""
    model = Model(tmp_path, text, {"first": [1], "end": [8], "low": LOWEST}, kv_cache=True)
    decodes_as_the_source(model, lambda step: {"valid": np.int64([np.arange(8) >= 7 - step])})


@pytest.mark.parametrize("has_mask", [True, False])
def test_a_position_under_any_name_proves_itself(has_mask, tmp_path):
    hiding = "b = Cast<to=9>(mask) h = Where(b, low, s)" if has_mask else "b = Greater(row, at) h = Where(b, low, s)"
    text = f"""(float[1,1,4] x, float[1,8,4] past, int64[1] at{", int64[8] mask" * has_mask})
        => (float[1,1,4] y, float[1,8,4] present) {{here = Equal(column, at) present = Where(here, x, past)
        {attention("present", hiding)}}}"""
    model = Model(tmp_path, text, {"row": np.arange(8), "column": np.arange(8)[:, None], "low": LOWEST}, kv_cache=True)
    assert model.contract.input("at").role == Positions()
    masks = (lambda step: {"mask": np.int64(np.arange(8) > step)}) if has_mask else lambda step: {}
    decodes_as_the_source(model, lambda step: {"at": np.array([step]), **masks(step)})


def test_a_mask_that_no_trial_settles_is_left_to_the_user(tmp_path):
    """The newest position is at the front of this cache, and its mask counts from the middle."""
    text = f"""(float[1,1,4] x, float[1,8,4] past, int64[1,8] mask) => (float[1,1,4] y, float[1,8,4] present) {{
        kept = Slice(past, zero, last, first) present = Concat<axis=1>(x, kept) turned = Gather<axis=1>(mask, order)
        {attention("present", "b = Cast<to=9>(turned) h = Where(b, s, low)")}}}"""
    constants = {"zero": [0], "last": [7], "first": [1], "order": np.roll(np.arange(8), 4), "low": LOWEST}
    model = Model(tmp_path, text, constants, kv_cache=True)
    assert not model.contract.input("mask").is_supplied and "leaves it to you" in model.notes("note")


def test_a_part_of_speech_is_no_position(tmp_path):
    text = f"""(float[1,1,4] given, float[1,n,4] past, int64[1,m] mask, int64[1,1] pos_tag)
        => (float[1,1,4] y, float[1,m,4] present) {{e = Gather(table, pos_tag) x = Add(given, e)
        present = Concat<axis=1>(past, x) {attention("present", "b = Cast<to=9>(mask) h = Where(b, s, low)")}}}"""
    options = {"constants": {"table": normal(17, 4), "low": LOWEST}, "kv_cache": True, "dims": {"n": 4, "m": 5}}
    assert not Model(tmp_path, text, **options).contract.input("pos_tag").is_supplied
    assert Model(tmp_path, text, **options, roles={"pos_tag": "positions"}).contract.input("pos_tag").is_supplied


BRANCHES = """(float[1,4] x, bool[1] flag) => (float[1,4] y) {y = If(flag)<
    then_branch = a() => (float[1,4] p) {inner = MatMul(x, w) p = If(flag)<
        then_branch = c() => (float[1,4] u) {r = Relu(inner) u = Tanh(r)},
        else_branch = d() => (float[1,4] v) {v = Neg(inner)}>},
    else_branch = b() => (float[1,4] q) {inner = Abs(x) q = Exp(inner)}>}"""


def test_the_tensors_in_a_branch_that_is_taken_are_compared(tmp_path):
    model = Model(tmp_path, BRANCHES, {"w": normal(4, 4)}, set_inputs={"flag": True})
    assert [each.name for each in model.report.tensors] == ["inner", "r", "u", "y"]
    model.network.record = model.network.record.but(conditions={"flag": False})
    armnnc.save(model.network, model.file)
    with pytest.raises(armnnc.VerificationError, match="'flag' is False, and the source does not"):
        armnnc.verify(model.source, model.file)


def test_the_verdict_says_how_many_layers_only_a_branchs_result_judges(tmp_path):
    report = Model(tmp_path, BRANCHES, {"w": normal(4, 4)}).report
    assert report.coverage.layers_in_subgraphs > 0.8 * report.coverage.layers
    assert "in branches and loops only by their results" in report.reason
