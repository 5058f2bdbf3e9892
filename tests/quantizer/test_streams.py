"""--int8 on models that carry state or caches from run to run."""

import numpy as np
import pytest

import armnnc
from armnnc.network import DataType
from tests.quantizer.support import in_8_bits, on, quantized, snr, snr_of_what_varies
from tests.support.converting import Converted
from tests.support.streaming import WORDS, decoder, logits_of_the_source, streamed_by_litert
from tools.tflite_maker import Maker, Spec, constant

CACHED = {"dims": {"past": 7}, "kv_cache": True}
SEQUENCES = np.random.default_rng(0).integers(WORDS, size=(18, 8))


def test_a_decoder_calibrates_on_token_sequences(tmp_path):
    file = quantized(tmp_path, decoder(), {"input_ids": SEQUENCES}, int8_bindings=True, **CACHED)
    accuracy = file.report.accuracy
    assert any(in_8_bits(file.network)) and (accuracy.origin, accuracy.samples) == ("held_out", 24)
    assert [output.name for output in accuracy.outputs] == ["logits"]
    assert {end.info.data_type for end in file.network.outputs[1:]} == {DataType.Float32}


def test_a_decoders_account_is_that_of_a_file_with_its_own_caches(tmp_path):
    file, tokens = quantized(tmp_path, decoder(), {"input_ids": SEQUENCES}, **CACHED), SEQUENCES[0, ::-1]
    report = armnnc.verify(file.source, file.file, verification=on(tmp_path, {"ids": tokens}), min_snr=0)
    with armnnc.Session(file.file) as session:
        got = np.stack([session.run({"input_ids": [[token]]})["logits"].ravel() for token in tokens])
    want = logits_of_the_source(tokens)
    (logits,) = (each for each in report.tensors if each.name == "logits" and each.output)
    assert logits.accumulated.snr_db == pytest.approx(snr(got, want), abs=0.01)
    # The slight pattern that all rows share counts as signal too.
    assert report.accuracy.outputs[0].snr_db == pytest.approx(snr_of_what_varies(got, want), abs=0.1)


def test_padding_is_left_out_and_long_sequences_are_cut(tmp_path):
    data = {"input_ids": np.tile(SEQUENCES[:1], (2, 2)), "attention_mask": np.arange(16) < np.array([[11], [3]])}
    report = Converted(tmp_path, decoder(), fp16=True, verification=on(tmp_path, data), **CACHED).report
    assert report.accuracy.samples == 11 + 3


def test_tokens_must_be_integers(tmp_path):
    with pytest.raises(armnnc.UsageError, match="needs integer token ids"):
        quantized(tmp_path, decoder(), {"input_ids": SEQUENCES / 2}, **CACHED)


def leaky_sum():
    """The state grows to ten times a frame, so ranges from first frames alone would clip it."""
    m, rng = Maker(), np.random.default_rng(0)
    x = m.input(Spec((1, 16), name="x"))
    index, start = m.subgraph()
    handle, first = (each.op("VAR_HANDLE", out=Spec((), "resource"), shared_name="sum") for each in (m, start))
    start.op("ASSIGN_VARIABLE", first, np.zeros((1, 16), np.float32), out=[])
    m.op("CALL_ONCE", out=[], init_subgraph_index=index)
    total = m.op("ADD", m.op("MUL", m.op("READ_VARIABLE", handle, out=Spec((1, 16))), np.float32(0.9)), x)
    m.op("ASSIGN_VARIABLE", handle, total, out=[])
    m.output(m.op("FULLY_CONNECTED", total, constant(rng.normal(size=(40, 16)).astype(np.float32)), None))
    return m.pack()


def test_exposed_state_is_carried_through_calibration(tmp_path):
    frames = np.random.default_rng(1).uniform(0, 1, (96, 1, 16)).astype(np.float32)
    file = quantized(tmp_path, leaky_sum(), frames[:, 0], min_snr=20)
    with armnnc.Session(file.file) as session:
        got = np.stack([next(iter(session.run({"x": frame}).values())) for frame in frames])
    assert in_8_bits(file.network) == [True] and snr(got, streamed_by_litert(leaky_sum(), frames)) > 30
