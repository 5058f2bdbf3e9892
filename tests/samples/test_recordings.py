"""Sound is cut into windows as it is decoded."""

import wave

import numpy as np
import pytest
import soundfile

import armnnc
from armnnc import network as nn
from armnnc.samples import recordings
from tests.samples.support import read, samples_in
from tests.support.command import command, relu_model, saved

CHIRP = 0.4 * np.sin(np.linspace(0, 100, 48000) ** 2)


def write_wav(path, frames, width=2, channels=1, rate=16000):
    with wave.open(str(path), "wb") as out:
        out.setparams((channels, width, rate, 0, "NONE", ""))
        out.writeframes(frames)
    return path


@pytest.mark.parametrize(
    ("frames", "width", "channels"),
    [
        (bytes([192, 0, 96]), 1, 1),
        (np.int16([16384, -32768, -8192]).tobytes(), 2, 1),
        (bytes([0, 0, 64, 0, 0, 128, 0, 0, 224]), 3, 1),
        (np.int16([24576, 8192, -32768, -32768, 0, -16384]).tobytes(), 2, 2),
    ],
)
def test_a_recording_is_cut_into_windows_from_minus_1_to_1(frames, width, channels, tmp_path):
    assert read(write_wav(tmp_path / "a.WAV", frames, width, channels), 1, 2) == [[0.5, -1], [-0.25, 0]]


@pytest.mark.parametrize(
    ("hop", "windows"),
    [
        (None, [[32767, 2, 3], [4, 5, -6]]),
        (2, [[32767, 2, 3], [3, 4, 5], [5, -6, 0]]),
        (4, [[32767, 2, 3], [5, -6, 0]]),
        (6, [[32767, 2, 3]]),
    ],
)
def test_windows_start_a_hop_apart_and_an_integer_input_gets_16_bits(hop, windows, tmp_path):
    path = write_wav(tmp_path / "a.wav", np.int16([32767, 2, 3, 4, 5, -6]).tobytes())
    assert read(path, 3, data_type=nn.DataType.Signed32, hop=hop) == windows


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "FLOAT"), ("a.wav", "GSM610"), *((f"a.{each}", None) for each in ("flac", "ogg", "mp3", "aiff"))],
)
def test_blocks_give_what_the_whole_file_does_and_a_truncated_one_is_refused(name, subtype, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "_BLOCK", 5000)
    soundfile.write(path := tmp_path / name, CHIRP, 16000, subtype)
    whole, _ = soundfile.read(path, len(CHIRP))
    assert np.abs(np.ravel(read(path, 1, 1000))[: len(whole)] - whole).max() < 1e-5
    windows = samples_in(path, {"x": nn.TensorInfo((1000,))})
    for index in (30, 7):
        assert windows[index]["x"] == pytest.approx(whole[1000 * index :][:1000], abs=1e-5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    with pytest.raises(armnnc.InvalidModelError, match="truncated"):
        read(path, 1, 1000)


def test_a_recording_that_went_through_a_pipe_states_no_size(tmp_path):
    content = write_wav(tmp_path / "a.wav", np.int16([16384, 0]).tobytes()).read_bytes()
    assert read(saved(tmp_path, content[:40] + b"\xff" * 4 + content[44:], "take1"), 2) == [[0.5, 0]]


def test_each_of_several_inputs_takes_the_recording_with_its_name(tmp_path):
    write_wav(tmp_path / "far.wav", np.int16([16384, 8192]).tobytes())
    write_wav(tmp_path / "near.wav", np.int16([-8192, 0]).tobytes())
    samples = samples_in(tmp_path, {"near": nn.TensorInfo((2,)), "far": nn.TensorInfo((2,))})
    assert [(each["near"].tolist(), each["far"].tolist()) for each in samples] == [([-0.25, 0], [0.5, 0.25])]


def test_run_says_the_rate_and_refuses_two(tmp_path):
    armnnc.convert(saved(tmp_path, relu_model()), tmp_path / "m.armnn", verify=False)
    (tmp_path / "sounds").mkdir()
    (tmp_path / "sounds/labels.csv").write_text("a.wav,cat")
    write_wav(tmp_path / "sounds/a.wav", bytes(8))
    running = ["run", "m.armnn", "--data", "sounds", "-o", "out.npz"]
    assert "the sound has 16,000 Hz" in command(*running, cwd=tmp_path).errors
    write_wav(tmp_path / "sounds/b.wav", bytes(8), rate=48000)
    assert "b.wav: it has 48,000 Hz, and sounds/a.wav has 16,000" in command(*running, cwd=tmp_path, status=2).errors


def test_what_is_not_for_sound_is_refused(tmp_path):
    path = write_wav(tmp_path / "a.wav", bytes(8))
    with pytest.raises(armnnc.UsageError, match="takes no waveform"):
        read(path, 1, 80, 30)
    with pytest.raises(armnnc.UsageError, match="pictures only"):
        read(path, 1, 4, mean=[0], std=[0.1])
    with pytest.raises(armnnc.InvalidModelError, match="save it as WAV"):
        read(saved(tmp_path, b"\0\0\0\x18ftypM4A ", "a.m4a"), 1, 4)
