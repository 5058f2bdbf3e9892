"""The record of a conversion: stored files keep their meaning, and a damaged one is bad input."""

import msgspec
import numpy as np
import pytest

import armnnc
from armnnc.network.contract import Cache, Input, Noise, Picture
from armnnc.network.record import Int8Record
from armnnc.serializer.decoder import Decoder
from tests.support import every_key
from tests.support.command import ONNX, command, saved
from tests.support.oracle import runner
from tests.support.stored import DATA, speech, with_record
from tests.support.streaming import decoder, logits_of_the_source

STORED = DATA / "stored-0.2.armnn"
KEYS_OF_0_2 = {
    *("set_inputs", "random_inputs", "max_candidates", "padded_outputs", "kv_cache", "cut_inputs", "cut_outputs"),
    *("tensors", "signature_names", "pixels", "mean", "std", "int8"),
}


def stored_record(file):
    return Decoder(memoryview(file.read_bytes())).read().conversion


def test_every_key_of_release_0_2_is_migrated():
    old, record = stored_record(STORED), armnnc.load(STORED).record
    assert old.keys() == KEYS_OF_0_2
    unchanged = ("max_candidates", "cut_inputs", "cut_outputs", "tensors", "signature_names")
    assert {key: msgspec.to_builtins(getattr(record, key)) for key in unchanged} == {key: old[key] for key in unchanged}
    assert record.int8 == msgspec.convert(old["int8"], Int8Record) and record.int8.equalized
    assert {name: record.contract.inputs[name] for name in ("image", "noise", "past")} == {
        "image": Input(Picture([127.5] * 3, [127.5] * 3, "bgr")),
        "noise": Input(Noise()),
        "past": Input(Cache("present"), is_supplied=True),
    }
    assert record.contract.padded == {"kept": (0, "kept:count")}
    assert record.contract.fixed["gain"].array().tolist() == [2]


@pytest.mark.parametrize("file", sorted(DATA.glob("stored-*.armnn")), ids=lambda path: path.stem)
def test_a_stored_file_is_saved_whole_in_the_new_version(file, tmp_path):
    armnnc.save(network := armnnc.load(file), tmp_path / "again.armnn")
    assert armnnc.load(tmp_path / "again.armnn").record == network.record
    assert stored_record(tmp_path / "again.armnn").get("version") == (None if file.stem == "stored-0.1" else 2)


def test_a_decoder_of_release_0_3_runs_as_it_did(tmp_path):
    file, tokens = DATA / "stored-0.3-decoder.armnn", [7, 3, 9, 9, 1, 40, 2]
    assert armnnc.load(file).conversion["kv_cache"]["present.0.key"] == "past_key_values.0.key"
    with armnnc.Session(file, runner=runner(), sliding_window=True) as session:
        assert ([each.name for each in session.inputs], session.capacity) == (["input_ids"], 5)
        logits = session.run({"input_ids": tokens})["logits"]
    np.testing.assert_allclose(logits.squeeze(), logits_of_the_source(tokens, window=4), atol=1e-3)
    assert armnnc.verify(saved(tmp_path, decoder()), file).verified


def test_state_of_release_0_3_starts_as_recorded():
    with armnnc.Session(DATA / "stored-0.3-state.armnn", runner=runner()) as session:
        (totals,) = session.run({0: np.full((2, 3), 10)}).values()
    assert totals.squeeze().tolist() == [[11, 12, 13], [21, 22, 23]]


def test_a_file_of_release_0_3_is_held_to_no_contract_but_verifies_within_its_ranges(tmp_path):
    file = DATA / "stored-0.3-speech.armnn"
    record = armnnc.load(file).record
    assert (record.predicted_lengths, record.empty_outputs, record.double_inputs) == ({"steps": 6}, ["nothing"], ["x"])
    assert record.contract.input("noise").role == Noise(is_padded=True)
    assert record.contract.input("ids").stated_range == (0, 2)
    with armnnc.Session(file, runner=runner()) as session:
        outputs = session.run({"x": np.ones(64), "ids": [5, 5, 5], "noise": np.zeros(6)})
    assert outputs["sound"].tolist() == [0, 1, 2, 3, 4, 5]
    assert armnnc.verify(saved(tmp_path, speech()), file).verified


def test_the_scale_of_pictures_is_migrated(tmp_path):
    armnnc.convert(ONNX, tmp_path / "m.armnn", verify=False)
    network = armnnc.load(tmp_path / "m.armnn")
    metadata = {"picture_scales": {"image": [[3.0], [4.0]]}}
    for old, picture in ((metadata, Picture([3], [4])), (metadata | {"mean": [1.0], "std": [2.0]}, Picture([1], [2]))):
        record = armnnc.load(
            with_record(network, old | {"resize": "crop", "min_snr": 9.0}, tmp_path / "old.armnn")
        ).record
        assert (record.contract.input("image").role, record.resize, record.min_snr) == (picture, "crop", 9)


def test_a_file_of_release_0_2_verifies_as_it_did(tmp_path):
    np.savez(tmp_path / "data.npz", **every_key.data())
    options = armnnc.VerifyOptions(data=tmp_path / "data.npz")
    now = armnnc.verify(saved(tmp_path, every_key.source()), STORED, verification=options)
    (then,) = armnnc.read_reports(DATA / "stored-0.2.json")
    assert [(each.name, each.status) for each in now.tensors] == [(each.name, "passed") for each in then.tensors]
    assert {each.status for each in then.tensors} == {"passed"}
    assert (now.accuracy.origin, now.accuracy.samples) == (then.accuracy.origin, then.accuracy.samples)
    # The stored ratio counts the output's offset as signal. Without it, at least what varies between samples is left.
    held_out = [{name: rows[index] for name, rows in every_key.data().items()} for index in range(5, 24, 6)]
    maps = np.stack([armnnc.run(STORED, sample)["map"] for sample in held_out])
    varying_db = 10 * np.log10(maps.var(0).mean() / np.mean(maps**2))
    assert varying_db < now.accuracy.outputs[0].snr_db - then.accuracy.outputs[0].snr_db < 0


def damaged(folder, key, value):
    return with_record(armnnc.load(STORED), stored_record(STORED) | {key: value}, folder / "damaged.armnn")


DAMAGE = [
    *((key, "text") for key in sorted(KEYS_OF_0_2)),
    ("version", 3),
    ("kv_cache", {"present": "gone"}),
    ("padded_outputs", {"kept": [5, "kept:count"]}),
    ("padded_outputs", {"kept": [0]}),
    ("set_inputs", {"gain": {"type": "<f4", "shape": [3], "base64": "AA=="}}),
    ("set_inputs", {"gain": {"type": "<f4"}}),
    ("pixels", {"image": {"order": "bgr", "mean": [0], "std": [0], "channels_first": False}}),
    ("int8", {"equalized": {"inner": [[2], [1], []]}}),
    ("int8", {"equalized": {"t4": [[], [], [1, 2, 3]]}}),
    ("int8", {"equalized": {"t4": [[3, 5], [1, 0], [1, 2, 3]]}}),
    ("std", [0]),
    ("random_inputs", ["gone"]),
    ("min_snr", [20]),
]


@pytest.mark.parametrize(("key", "value"), DAMAGE, ids=str)
def test_a_damaged_record_is_refused_when_it_is_read(key, value, tmp_path):
    with pytest.raises(armnnc.InvalidModelError, match="record of its conversion"):
        armnnc.load(damaged(tmp_path, key, value))


@pytest.mark.parametrize(
    "contract",
    [
        {"inputs": {"gone": {}}},
        {"inputs": {"past": {"role": {"kind": "unheard"}}}},
        {"inputs": {"past": {"role": {"kind": "cache", "output": "gone"}}}},
        {"inputs": {"past": {"limits": [{"low": 1, "high": 0, "reason": "stated"}]}}},
        {"guards": {"gone": {"low": 0, "high": 1, "reason": "room"}}},
        {"decoding": {"tokens_per_run": 0, "capacity": 4}},
    ],
    ids=str,
)
def test_a_damaged_contract_is_refused_when_it_is_read(contract, tmp_path):
    with pytest.raises(armnnc.InvalidModelError, match="record of its conversion"):
        armnnc.load(with_record(armnnc.load(STORED), {"version": 2, "contract": contract}, tmp_path / "m.armnn"))


def test_a_damaged_record_is_exit_4(tmp_path):
    source, file = saved(tmp_path, every_key.source()), damaged(tmp_path, "kv_cache", {"present": "gone"})
    for arguments in (("verify", source, file), ("inspect", file)):
        assert "record of its conversion" in command(*arguments, status=4).errors


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cut_inputs", ["gone"]),
        ("cut_outputs", ["gone"]),
        ("set_inputs", {"gone": {"type": "<f4", "shape": [1], "base64": "AAAAQA=="}}),
        ("tensors", {"inputs": {"image": "gone"}}),
    ],
    ids=str,
)
def test_a_record_that_does_not_fit_the_source_fails_verification(key, value, tmp_path):
    with pytest.raises(armnnc.VerificationError) as raised:
        armnnc.verify(saved(tmp_path, every_key.source()), damaged(tmp_path, key, value))
    assert raised.value.report.verdict == "failed"
