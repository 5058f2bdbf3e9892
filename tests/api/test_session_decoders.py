"""A decoder in a Session, which supplies its mask and positions and carries its caches."""

import numpy as np
import pytest

import armnnc
from armnnc import CacheFullError, Session, UsageError
from armnnc.runner import Runner
from tests.support.command import command
from tests.support.converting import Converted
from tests.support.oracle import runner
from tests.support.stored import DATA, with_record
from tests.support.streaming import WORDS, decoder, grouped_attention, logits_of_the_source
from tools.decoder_maker import Decoder
from tools.onnx_maker import OnnxMaker

TOKENS = np.random.default_rng(0).integers(WORDS, size=12)


def converted(folder, room, name="decoder", **form):
    return Converted(folder, decoder(**form), dims={"past": room}, kv_cache=True, verify=False).file.rename(
        folder / f"{name}.armnn"
    )


def assert_logits(outputs, wanted):
    np.testing.assert_allclose(outputs["logits"].reshape(-1, WORDS), wanted, atol=1e-3)


@pytest.mark.parametrize("mask", ["attention_mask", "bias", "is_padding"])
@pytest.mark.parametrize("tokens", [1, 4])
def test_each_kind_of_mask_is_supplied(tokens, mask, tmp_path):
    file, inputs = converted(tmp_path, 12 - tokens, tokens=tokens, mask=mask), {"input_ids": TOKENS.reshape(-1, tokens)}
    with Session(file, runner=runner()) as session:
        assert [each.name for each in (*session.inputs, *session.outputs)] == ["input_ids", "logits"]
        assert_logits(session.run(inputs), logits_of_the_source(TOKENS))
        assert session.position == session.capacity == 12
    assert_logits(armnnc.run(file, inputs), logits_of_the_source(TOKENS))


def test_a_full_cache_is_an_error_before_anything_is_read(tmp_path):
    with Session(converted(tmp_path, 4), runner=runner()) as session:
        session.run({"input_ids": TOKENS[:3]})
        with pytest.raises(CacheFullError, match=r"sees 5 tokens, 3 have been read, and 3 more came.*sliding window"):
            session.run({"input_ids": TOKENS[3:6]})
        assert_logits(session.run({"input_ids": TOKENS[3:5]}), logits_of_the_source(TOKENS)[3:5])
        with pytest.raises(CacheFullError):
            session.run({"input_ids": TOKENS[5]})
        session.reset()
        assert_logits(session.run({"input_ids": TOKENS[5:10]}), logits_of_the_source(TOKENS[5:10]))


def test_a_sliding_window_forgets_the_oldest_tokens(tmp_path):
    file, wanted = converted(tmp_path, 4), logits_of_the_source(TOKENS, window=4)
    with Session(file, backend="CpuAcc", runner=runner("CpuAcc"), sliding_window=True) as session:
        assert_logits(session.run({"input_ids": TOKENS}), wanted)
    np.save(tmp_path / "tokens.npy", TOKENS)
    flags = ["--data", tmp_path / "tokens.npy", "-o", tmp_path / "out.npz", "--runner", runner()]
    assert "the cache is full" in command("run", file, *flags, status=2).errors
    command("run", file, *flags, "--sliding-window")
    assert_logits(np.load(tmp_path / "out.npz"), wanted)


def test_a_mask_and_positions_that_are_given_replace_the_supplied_ones(tmp_path):
    with Session(converted(tmp_path, 4), runner=runner()) as session:
        session.run({"input_ids": TOKENS[:3]})
        outputs = session.run({"input_ids": TOKENS[3], "attention_mask": [0, 0, 0, 0, 1], "position_ids": 0})
    assert_logits(outputs, logits_of_the_source(TOKENS[3:4]))


def test_a_file_without_a_record_of_its_mask_goes_by_names_and_shapes(tmp_path, monkeypatch):
    """As armnnc 0.2 wrote them. The mask is as long as the keys are wide, which must not mislead."""
    monkeypatch.setattr("armnnc.contract.decoders._storing", lambda *_: None)
    monkeypatch.setattr("armnnc.contract.decoders._with_open_caches", lambda *_: None)
    network = armnnc.load(converted(tmp_path, 7))
    with_record(network, {"kv_cache": network.conversion["kv_cache"]}, tmp_path / "older.armnn")
    with Session(tmp_path / "older.armnn", runner=runner()) as session:
        assert_logits(session.run({"input_ids": TOKENS[:8]}), logits_of_the_source(TOKENS[:8]))


def test_caches_that_are_filled_from_the_front(tmp_path):
    file = Converted(tmp_path, grouped_attention(room=5), kv_cache=True, verify=False).file
    x = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    weights = np.tril(np.exp(x @ x.T / np.sqrt(8)))
    with Session(file, runner=runner()) as session:
        np.testing.assert_allclose(
            session.run({"x": x})["y"].squeeze(), weights @ x / weights.sum(1)[:, None], atol=1e-5
        )
        with pytest.raises(CacheFullError, match=r"longer cache$"):
            session.run({"x": x[0]})
    with pytest.raises(UsageError, match="cannot slide"):
        Session(file, runner=runner(), sliding_window=True)


def test_an_onnx_models_state_is_carried_and_a_cache_that_only_passes_through_is_the_users(tmp_path):
    m = OnnxMaker()
    keys = m.input("past_encoder", (1, 3))
    total = m.op("Add", m.input("h_in", (1, 3)), m.op("Mul", m.input("x", (1, 3)), keys), out="h_out")
    content = m.pack(m.op("Neg", total, out="y"), total, m.op("Identity", keys, out="present_encoder"))
    pairs = {"h_out": "h_in", "present_encoder": "past_encoder"}
    with Session(Converted(tmp_path, content, kv_cache=pairs, verify=False).file, runner=runner()) as session:
        assert ([each.name for each in session.inputs], session.capacity) == (["past_encoder", "x"], None)
        results = [session.run({"x": np.ones(3), "past_encoder": [1, 2, 3]})["y"].tolist() for _ in range(2)]
    assert results == [[[-1, -2, -3]], [[-2, -4, -6]]]


FORMS = {
    "with a mask": (Decoder(), "apart"),
    "without a mask": (Decoder(mask=False), None),
    "that counts its cache": (Decoder(positions=False), "front"),
    "with a window": (Decoder(window=3), "front"),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_prompt_is_read_in_groups(name, tmp_path, monkeypatch):
    (form, layout), runs, run = FORMS[name], [], Runner.run_graph
    model = Converted(tmp_path, form.pack(), dims={"past": 19, "tokens": [2, 6]}, kv_cache=True)
    assert "a stream of 20 tokens" in model.report.reason and model.shapes[0] == [1, 1, WORDS]
    assert getattr(model.network.contract.input("attention_mask").role, "layout", None) == layout
    monkeypatch.setattr(Runner, "run_graph", lambda self, graph, *more: runs.append(graph) or run(self, graph, *more))
    tokens = np.resize(TOKENS, 20)
    with Session(model.file, backend="CpuAcc", runner=runner("CpuAcc")) as session:
        assert [each.name for each in session.inputs] == ["input_ids"]
        parts = [session.run({"input_ids": part})["logits"] for part in np.split(tokens, [9, 13, 14])]
        with pytest.raises(CacheFullError):
            session.run({"input_ids": [1]})
    np.testing.assert_allclose(np.concatenate(parts, 1), form.logits(tokens), atol=1e-4)
    assert [(0, 1, 2, 6)[graph] for graph in runs] == [6, 2, 1, 6, 1, 6]


@pytest.mark.parametrize("name", FORMS)
def test_with_last_logits_the_groups_only_fill_the_caches(name, tmp_path):
    form, _ = FORMS[name]
    model = Converted(tmp_path, form.pack(), dims={"past": 19, "tokens": [2, 6]}, kv_cache=True, last_logits=True)
    assert model.report.verified and "runs of prompts" in model.report.reason
    assert all(value.shape[-1] != WORDS for layer in model.network.variants[-1].layers for value in layer.outputs)
    tokens, ends = np.resize(TOKENS, 20), [9, 15, 16, 18, 20]
    with Session(model.file, runner=runner()) as session:
        assert [(each.name, tuple(each.shape)) for each in session.outputs] == [("logits", (1, 1, WORDS))]
        parts = [session.run({"input_ids": part})["logits"] for part in np.split(tokens, ends[:-1])]
    assert_logits({"logits": np.concatenate(parts, 1)}, form.logits(tokens)[0][np.subtract(ends, 1)])


@pytest.mark.parametrize("narrow", ["int8", "fp16"])
def test_last_logits_go_with_narrow_numbers(narrow, tmp_path):
    np.save(tmp_path / "ids.npy", np.random.default_rng(0).integers(WORDS, size=(24, 8)))
    options = {narrow: True, "verification": armnnc.VerifyOptions(data=[tmp_path / "ids.npy"]), "last_logits": True}
    assert Converted(
        tmp_path, Decoder().pack(), dims={"past": 11, "tokens": [1, 4]}, kv_cache=True, **options
    ).report.verified


def test_last_logits_need_groups(tmp_path):
    with pytest.raises(UsageError, match="--last-logits is for a decoder that reads groups"):
        Converted(tmp_path, Decoder().pack(), dims={"past": 7, "tokens": 1}, kv_cache=True, last_logits=True)


def test_a_decoder_whose_tokens_see_later_ones_gets_no_groups(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="see the later ones"):
        Converted(tmp_path, Decoder(causal=False).pack(), dims={"past": 7, "tokens": [1, 4]}, kv_cache=True)
    with pytest.raises(UsageError, match="give 'past' one size"):
        Converted(tmp_path, Decoder().pack(), dims={"past": [7, 15], "tokens": 1}, kv_cache=True)


@pytest.mark.parametrize(("backend", "frames"), [("CpuAcc", [4, 9]), ("GpuAcc", 9)])
def test_a_merged_decoder_makes_the_encoders_caches_in_its_first_run(backend, frames, tmp_path):
    form = Decoder(mask=False, positions=False, encoder=True, layers=1)
    model = Converted(tmp_path, form.pack(), dims={"past": 11, "tokens": 1, "frames": frames}, kv_cache=True)
    with Session(model.file, backend=backend, runner=runner(backend)) as session:
        assert [each.name for each in (*session.inputs, *session.outputs)] == ["input_ids", "heard", "logits"]
        for length in (9, 3) if frames != 9 else (9, 9):
            heard = np.random.default_rng(session.position).normal(size=(1, length, form.width)).astype("f4")
            wanted = form.logits(TOKENS, heard)[0]
            session.reset()
            session.hold({"heard": heard})
            assert_logits(session.run({"input_ids": TOKENS[:5]}), wanted[:5])
            state = session.get_state()
            session.reset()
            session.run({"input_ids": 0, "heard": -heard})
            session.set_state(state)
            assert_logits(session.run({"input_ids": TOKENS[5:]}), wanted[5:])


@pytest.mark.parametrize("seed", range(4))
def test_a_decoder_is_seen_to_count_its_cache_though_its_output_is_coarse(seed, tmp_path):
    # The norm of two features leaves only a sign, so a wrong position often gives the right logits.
    form = Decoder(layers=1, heads=1, key_heads=1, features=2, positions=False, seed=seed)
    model = Converted(tmp_path, form.pack(), dims={"past": 11, "tokens": 1}, kv_cache=True, verify=False)
    with Session(model.file, runner=runner()) as session:
        assert_logits(session.run({"input_ids": TOKENS}), form.logits(TOKENS)[0])


def test_a_host_that_expects_whole_caches_finds_none(tmp_path):
    network = armnnc.load(converted(tmp_path, 4))
    assert not {"present.0.key", 1} & {key for each in network.outputs for key in (each.name, each.id)}
    with Session(DATA / "stored-0.3-decoder.armnn", runner=runner()) as old:
        state = old.get_state()
    with Session(tmp_path / "decoder.armnn", runner=runner()) as new, pytest.raises(UsageError, match="other end"):
        new.set_state(state)


def test_a_cut_keeps_the_caches(tmp_path):
    model = Converted(tmp_path, Decoder().pack(), dims={"past": 3, "tokens": 1}, kv_cache=True, cut_outputs=["logits"])
    assert len(model.network.contract.fed_back) == 4


def test_a_merged_decoder_may_count_its_cache_and_have_as_many_frames_as_tokens(tmp_path):
    form, heard = Decoder(positions=False, encoder=True, layers=1), np.ones((1, 4, 16), "f4")
    model = Converted(tmp_path, form.pack(), dims={"past": 11, "tokens": [1, 4], "frames": 4}, kv_cache=True)
    with Session(model.file, runner=runner()) as session:
        assert_logits(session.run({"input_ids": TOKENS, "heard": heard}), form.logits(TOKENS, heard)[0])
