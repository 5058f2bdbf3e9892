"""The record of a conversion: stored files keep their meaning, and a damaged one is bad input."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc.network.conversion import ConversionRecord, amend_record
from tests.support import every_key
from tests.support.command import command, saved

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "stored-0.2.armnn"
KEYS_OF_0_2 = {
    *("set_inputs", "random_inputs", "max_candidates", "padded_outputs", "kv_cache", "cut_inputs", "cut_outputs"),
    *("tensors", "signature_names", "pixels", "mean", "std", "int8"),
}


def test_every_key_of_release_0_2_is_read_whole():
    network = armnnc.load(STORED)
    stored, read = dict(network.conversion), json.loads(json.dumps(asdict(ConversionRecord.of(network))))
    assert stored.keys() == KEYS_OF_0_2
    assert {key: read[key] for key in stored} == stored
    assert network.conversion["kv_cache"] == {"present": "past"}
    amend_record(network)
    assert network.conversion == stored


def test_a_file_of_release_0_2_verifies_as_it_did(tmp_path):
    np.savez(tmp_path / "data.npz", **every_key.data())
    options = armnnc.VerifyOptions(data=tmp_path / "data.npz")
    now = armnnc.verify(saved(tmp_path, every_key.source()), STORED, verification=options)
    (then,) = armnnc.read_reports(DATA / "stored-0.2.json")
    assert [(each.name, each.status) for each in now.tensors] == [(each.name, "passed") for each in then.tensors]
    assert {each.status for each in then.tensors} == {"passed"}
    assert (now.accuracy.origin, now.accuracy.samples) == (then.accuracy.origin, then.accuracy.samples)
    assert now.accuracy.outputs[0].snr_db == pytest.approx(then.accuracy.outputs[0].snr_db, abs=0.01)


def damaged(folder, key, value):
    network = armnnc.load(STORED)
    network.conversion[key] = value
    armnnc.save(network, folder / "damaged.armnn")
    return folder / "damaged.armnn"


DAMAGE = [
    *((key, "text") for key in sorted(KEYS_OF_0_2)),
    ("version", 2),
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
    ("min_snr", [20]),
]


@pytest.mark.parametrize(("key", "value"), DAMAGE, ids=str)
def test_a_damaged_record_is_refused_when_it_is_read(key, value, tmp_path):
    with pytest.raises(armnnc.InvalidModelError, match="record of its conversion"):
        armnnc.load(damaged(tmp_path, key, value))


def test_a_damaged_record_is_exit_4(tmp_path):
    source, file = saved(tmp_path, every_key.source()), damaged(tmp_path, "kv_cache", {"present": "gone"})
    for arguments in (("verify", source, file), ("inspect", file)):
        assert "record of its conversion" in command(*arguments, status=4).errors


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cut_inputs", ["gone"]),
        ("cut_outputs", ["gone"]),
        ("random_inputs", ["gone"]),
        ("set_inputs", {"gone": {"type": "<f4", "shape": [1], "base64": "AAAAQA=="}}),
        ("tensors", {"inputs": {"image": "gone"}}),
    ],
    ids=str,
)
def test_a_record_that_does_not_fit_the_source_fails_verification(key, value, tmp_path):
    with pytest.raises(armnnc.VerificationError) as raised:
        armnnc.verify(saved(tmp_path, every_key.source()), damaged(tmp_path, key, value))
    assert raised.value.report.verdict == "failed"
