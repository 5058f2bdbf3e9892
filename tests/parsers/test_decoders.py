"""A decoder whose caches are fed back, and the advice for models that are refused."""

import re

import numpy as np
import pytest

import armnnc
from tests.support.command import command, saved
from tests.support.converting import Converted
from tests.support.oracle import ROOT, runner
from tests.support.sources import run_source
from tests.support.streaming import CACHES, WIDTH, decoder, generated_by_the_source
from tools.decoder_maker import Decoder
from tools.onnx_maker import OnnxMaker


def test_twenty_tokens_on_the_real_arm_nn_equal_the_sources(tmp_path):
    room = 24
    model = Converted(tmp_path, decoder(), dims={"past": room}, kv_cache=True)
    tokens, caches = [7], np.zeros((len(CACHES), 1, room, WIDTH))
    for position in range(20):
        mask = np.isin(np.arange(room + 1), [*range(position), room])
        logits, *rows = model(tokens[-1], mask, position, *caches)
        for cache, row in zip(caches, rows):
            cache[:, position] = row
        tokens.append(int(logits.argmax()))
    assert tokens == generated_by_the_source([7], 20)
    assert len(set(tokens)) > 8
    assert armnnc.verify(model.source, model.file).verified


def test_the_loops_in_the_docs_give_the_same_tokens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner("CpuAcc")
    form = Decoder()
    model = Converted(tmp_path, form.pack(), dims={"past": 255, "tokens": [1, 32]}, kv_cache=True, verify=False)
    model.file.rename("decoder.armnn")
    loops = re.findall(r"```py\n(.*?)```", (ROOT / "docs/decoders.md").read_text(), re.S)
    assert len(loops) == 2
    for loop in loops:
        exec(loop, names := {"armnnc": armnnc, "np": np, "prompt": list(range(35))})
        assert names["tokens"][35:] == form.logits(names["tokens"])[0, 34:54].argmax(1).tolist()


def test_the_closing_table_folds_the_caches_and_the_report_pairs_them(tmp_path):
    line = [
        "convert",
        saved(tmp_path, decoder()),
        "-o",
        tmp_path / "m.armnn",
        "--dim=past=4",
        "--kv-cache",
        "--no-verify",
    ]
    brief = command(*line, "--report", tmp_path / "r.json").errors
    assert ("input_ids" in brief, "1.value" in brief, "carried: 4 more outputs" in brief) == (True, False, True)
    assert command(*line, "--verbose").errors.count("1.value") == 4
    outputs = armnnc.read_reports(tmp_path / "r.json")[0].outputs
    assert [each.fed_to for each in outputs] == [None, *(f"past_key_values.{name}" for name in CACHES)]


def test_without_the_flag_a_note_says_that_the_cache_cannot_be_fed_back(tmp_path):
    model = Converted(tmp_path, decoder(), dims={"past": 16}, verify=False)
    assert model.shapes[1] == [1, 17, WIDTH]
    assert "--kv-cache" in model.notes("note")


@pytest.mark.parametrize(
    "names", [("past_{}", "present_{}"), ("past_key_values.{}", "present_key_values.{}"), ("cache_{}", "new_cache_{}")]
)
def test_the_usual_names_are_paired(names, tmp_path):
    model = Converted(tmp_path, decoder(*names), dims={"past": 4}, kv_cache=True, verify=False)
    assert model.network.conversion["kv_cache"] == {
        f"{names[1].format(name)}:new": names[0].format(name) for name in CACHES
    }


def test_other_names_are_paired_by_hand(tmp_path):
    content, options = decoder("a{}", "b{}"), {"dims": {"past": 4}}
    model = Converted(tmp_path, content, kv_cache={"b0.key": "a0.key"}, **options)
    assert [shape[1] for shape in model.shapes[1:]] == [4, 5, 5, 5]
    for choice, words in ((True, "OUT=IN"), ({"logits": "a0.key"}, "more positions"), ({"b0": "a0.key"}, "no output")):
        with pytest.raises(armnnc.UsageError, match=words):
            Converted(tmp_path, content, kv_cache=choice, **options)


def test_one_dim_is_suggested_for_all_the_inputs_that_share_it(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(tmp_path, decoder())
    assert caught.value.advice.split("add: ")[1] == "--dim past=SIZE"


def test_no_cut_is_suggested_that_keeps_only_casts(tmp_path):
    m = OnnxMaker()
    x = m.op("Unsqueeze", m.op("Cast", m.input("ids", (4,), "int64"), to=1), [0])
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(tmp_path, m.pack(m.op("Relu", m.op("com.microsoft.Unheard", x, out="made"))))
    assert caught.value.advice.split("add: ")[1] == "--cut-input made"


def test_the_tensor_that_two_nodes_write_is_named(tmp_path):
    m = OnnxMaker()
    m.op("Relu", m.input("x", (2,)), out="twice")
    with pytest.raises(armnnc.InvalidModelError, match=r"'twice': node 0 .*\(Relu\) and node 1 .*\(Tanh\)"):
        Converted(tmp_path, m.pack(m.op("Tanh", "x", out="twice")))


def one_head(*, mask=None, counts=False, past="past"):
    """`mask` says which kind it takes. One that `counts` takes its position from the cache's length."""
    m = OnnxMaker()
    x, cache = m.input("x", (1, 1, 4)), m.input("past_key", (1, past, 4))
    if counts:
        length = m.op("Shape", cache, start=1, end=2)
        x = m.op("Add", x, m.op("Gather", np.random.default_rng(0).normal(size=(9, 4)).astype("f4"), length))
    keys = m.op("Concat", cache, x, axis=1, out="present_key")
    scores = m.op("MatMul", x, m.op("Transpose", keys, perm=[0, 2, 1]))
    if mask == "added":
        scores = m.op("Add", scores, m.input("bias", (1, 1, "past + 1")))
    elif mask == "hiding":
        scores = m.op("Where", m.input("is_padding", (1, 1, "past + 1"), "bool"), -1e9, scores)
    return m.pack(m.op("MatMul", m.op("Softmax", scores), keys, out="y"), keys)


@pytest.mark.parametrize("room", [1, 6])
@pytest.mark.parametrize("mask", [None, "added", "hiding"])
def test_a_decoder_is_told_its_caches_length_only_if_no_mask_hides_the_rest(room, mask, tmp_path):
    model = Converted(tmp_path, one_head(mask=mask), dims={"past": room}, kv_cache=True)
    assert f"a stream of {room + 1} tokens" in model.report.reason
    assert ("cache:length" in model.network.contract.inputs) == (mask is None or room == 1)  # too short to try


def test_a_decoder_that_counts_its_cache_counts_only_the_filled_rows(tmp_path):
    model = Converted(tmp_path, one_head(mask="added", counts=True), dims={"past": 6}, kv_cache=True)
    assert "a stream of 7 tokens" in model.report.reason and "cache:length" in model.network.contract.inputs


def test_a_decoder_whose_cache_cannot_be_opened_is_refused(tmp_path):
    m = OnnxMaker()
    keys = m.op("Concat", m.input("past_key", (1, 2, "past")), m.input("x", (1, 2, 1)), axis=2, out="present_key")
    content = m.pack(m.op("ReduceSum", m.op("Exp", m.op("Flatten", keys))), keys)
    with pytest.raises(armnnc.UnsupportedModelError, match="no mask") as refusal:
        Converted(tmp_path, content, dims={"past": 3}, kv_cache=True)
    assert "Flatten" in refusal.value.blockers[1].location


def test_a_cache_of_fixed_length_starts_from_zeros_in_the_source_too(tmp_path):
    assert Converted(tmp_path, one_head(past=6), kv_cache=True).report.verified


@pytest.mark.parametrize("capacity", [3, 5])
def test_a_sliding_cache_streams_as_a_whole_one_does(capacity, tmp_path):
    def layer(room, **attributes):
        m = OnnxMaker()
        x, caches = m.input("x", (1, 1, 16)), [m.input(name, (1, 1, room, 16)) for name in "kv"]
        operands = x, x, x, *caches, m.input("last", (1,), "int32"), np.int32(12)
        heads = {"num_heads": 1, "kv_num_heads": 1, "local_window_size": 3}
        return m.pack(*m.op("com.microsoft.GroupQueryAttention", *operands, **heads, **attributes, out=3))

    sliding, whole = Converted(tmp_path, layer(capacity, sliding_window_cache=1), verify=False), layer(12)
    ours, theirs = ([np.zeros((1, 1, room, 16), np.float32)] * 2 for room in (capacity, 12))
    for position, x in enumerate(np.random.default_rng(0).normal(size=(12, 1, 1, 16)).astype(np.float32)):
        got, *ours = sliding(x, *ours, position)
        want, *theirs = run_source(whole, [x, *theirs, np.int32([position])])
        np.testing.assert_allclose(got, want, atol=1e-5)
    for last in range(12):  # with each number of unused rows
        stated = armnnc.VerifyOptions(ranges={"last": (last, last)})
        assert armnnc.verify(sliding.source, sliding.file, verification=stated).verified
