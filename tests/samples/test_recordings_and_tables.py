"""WAV and CSV files given to --data."""

import wave

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.samples.files import FileSamples


def read(path, **inputs):
    bindings = [nn.Binding(name, at, nn.Value(info)) for at, (name, info) in enumerate(inputs.items())]
    return [{name: array.tolist() for name, array in sample.items()} for sample in FileSamples(bindings, [path])]


def write_wav(path, frames, width, channels=1):
    with wave.open(str(path), "wb") as out:
        out.setparams((channels, width, 16000, 0, "NONE", ""))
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
def test_a_recording_is_cut_into_clips_from_minus_1_to_1(frames, width, channels, tmp_path):
    path = write_wav(tmp_path / "a.WAV", frames, width, channels)
    assert read(path, x=nn.TensorInfo((1, 2))) == [{"x": [[0.5, -1]]}, {"x": [[-0.25, 0]]}]


def test_an_integer_input_gets_16_bit_numbers(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.int16([32767, -7]).tobytes(), 2)
    assert read(path, x=nn.TensorInfo((2,), nn.DataType.Signed32)) == [{"x": [32767, -7]}]


def test_a_recording_is_no_spectrogram(tmp_path):
    with pytest.raises(armnnc.UsageError, match="takes no waveform"):
        read(write_wav(tmp_path / "a.wav", bytes(8), 2), x=nn.TensorInfo((1, 80, 30)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1,2.5\n-3,4e1"),
        ("a.csv", "\ufeffheight, weight\r\n1, 2.5\r\n\r\n-3,40\r\n,\r\n"),
        ("a.csv", ',0,1\n0,"1",2.5\n1,-3,40\n'),
        ("a.tsv", "1\t2.5\r-3\t40\r"),
    ],
)
def test_a_table_has_a_row_for_each_sample(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name, x=nn.TensorInfo((1, 2))) == [{"x": [[1, 2.5]]}, {"x": [[-3, 40]]}]


def test_headings_name_the_inputs(tmp_path):
    (tmp_path / "a.csv").write_text("label,id,age\ncat,2000000001,3.5\n")
    inputs = {"age": nn.TensorInfo((1,)), "id": nn.TensorInfo((1,), nn.DataType.Signed32)}
    assert read(tmp_path / "a.csv", **inputs) == [{"age": [3.5], "id": [2000000001]}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"1,2\n3,\n", "line 2, column 2: '' is not a number"),
        ("a.csv", b"1;2\n3;4\n", "'3;4' is not a number; a .csv file has commas"),
        ("a.csv", b"1,2\n3\n", "line 2 has 1 columns, and line 1 has 2"),
        ("a.csv", "1,2".encode("utf-16"), "not a table in UTF-8"),
        ("a.wav", b"RIFF", "not a plain PCM WAV file"),
        ("a.mp3", b"ID3", "sound file that armnnc does not decode"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(armnnc.InvalidModelError, match=message):
        read(tmp_path / name, x=nn.TensorInfo((1, 2)))


def test_labels_beside_recordings_are_skipped(tmp_path):
    write_wav(tmp_path / "a.wav", bytes(4), 2)
    (tmp_path / "labels.csv").write_text("a.wav,cat")
    assert read(tmp_path, x=nn.TensorInfo((2,))) == [{"x": [0, 0]}]
