"""The user's own inputs are read rightly and as they are needed, and damaged ones get a clear error."""

import io
import re
import struct
import weakref
import zlib

import numpy as np
import onnx
import pytest
from PIL import Image

import armnnc
from armnnc import network as nn
from armnnc.options.verification import SampleOptions
from armnnc.samples.arrays import ArraySamples
from armnnc.samples.choice import samples_for
from armnnc.samples.files import FileSamples
from armnnc.samples.folders import data_files
from armnnc.samples.pixels import in_levels
from armnnc.streams.feed import Feed
from armnnc.streams.peaks import measure_peaks
from tests.support.command import TFLITE, command, relu_model, saved


def negation(*shape, data_type=nn.DataType.Float32):
    network = nn.Network()
    x = network.add_input("x", nn.TensorInfo(shape, data_type))
    network.add_output("y", network.add_layer(nn.ElementwiseUnaryDescriptor(nn.UnaryOperation.Neg), x).output)
    return network


def written(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


def png_claiming(width, height):
    content = written(Image.new("L", (1, 1)).save, "png")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def zipped_by_an_unknown_method():
    content = bytearray(written(np.savez, x=np.zeros(4)))
    content[content.index(b"PK\x01\x02") + 10] = 9
    return bytes(content)


NPY = written(np.save, np.zeros((2, 2), "f4"))
DAMAGED = {
    "huge.png": png_claiming(20000, 10000),
    "short.png": written(Image.effect_noise((64, 64), 50).save, "png")[:200],
    "syntax.npy": NPY.replace(b"(2, 2)", b"(2, 2,"),
    "huge.npy": NPY.replace(b"(2, 2), }" + b" " * 12, b"(2000000000000, 2), }"),
    "method.npz": zipped_by_an_unknown_method(),
    "type.pb": onnx.TensorProto(dims=[4], data_type=99).SerializeToString(),
    "empty.npy": b"",
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_named(name, tmp_path):
    with pytest.raises(armnnc.InvalidModelError, match=f"{name} is not a readable"):
        list(FileSamples(negation(1, 2, 2, 1).inputs, [saved(tmp_path, DAMAGED[name], name)]))


GREYS = np.array([[0, 0.25], [0.5, 1]], "f4")
WORDS = np.rint(GREYS * 65535).astype("u2")
DEEP_IMAGES = {
    "a.pgm": b"P5 2 2 65535\n" + WORDS.astype(">u2").tobytes(),
    "twelve_bits.pgm": b"P5 2 2 4000\n" + (GREYS * 4000).astype(">u2").tobytes(),
    "a.png": written(Image.fromarray(WORDS).save, "png"),
    "words.tif": written(Image.fromarray(WORDS).save, "tiff"),
    "floats.tif": written(Image.fromarray(GREYS).save, "tiff"),
}


@pytest.mark.parametrize("name", DEEP_IMAGES)
def test_images_of_more_than_8_bits(name, tmp_path):
    path = saved(tmp_path, DEEP_IMAGES[name], name)
    assert FileSamples(negation(1, 3, 2, 2).inputs, [path])[0]["x"][0, 2] == pytest.approx(GREYS, abs=1e-4)
    stored = FileSamples(negation(1, 2, 2, 1, data_type=nn.DataType.QAsymmU8).inputs, [path])[0]["x"]
    assert stored.ravel().tolist() == [0, 64, 128, 255]


@pytest.mark.parametrize("values", [GREYS * 900, WORDS.astype("i4")])
def test_an_image_whose_white_is_unknown_is_not_guessed_at(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(armnnc.UsageError, match=r"a\.tif: .* which is white"):
        FileSamples(negation(1, 2, 2, 1).inputs, [tmp_path / "a.tif"])[0]


def test_samples_are_read_as_they_are_needed_and_can_be_read_again(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(12.0).reshape(3, 2, 2))
    for shade in (51, 102):
        Image.new("L", (3, 3), shade).save(tmp_path / f"b{shade:03}.png")
    samples = FileSamples(negation(1, 2, 2, 1).inputs, [tmp_path])
    Image.new("L", (3, 3), 255).save(tmp_path / "b102.png")
    assert len(samples) == 5
    for _ in range(2):
        assert [sample["x"].flat[0] for sample in samples] == pytest.approx([0, 4, 8, 0.2, 1])
    last = weakref.ref(samples[-1]["x"])
    assert last() is None


def test_frames_called_output_are_inputs_but_onnxs_expected_results_are_not(tmp_path):
    for name in ("output_001.png", "output_002.png", "._output_001.png", "input_0.pb", "output_0.pb"):
        (tmp_path / name).touch()
    assert [file.name for file in data_files(tmp_path)] == ["input_0.pb", "output_001.png", "output_002.png"]


@pytest.mark.parametrize("std", [[0.0], [1, float("nan"), 1]])
def test_a_standard_deviation_must_be_usable(std):
    with pytest.raises(armnnc.UsageError, match="standard deviation"):
        armnnc.VerifyOptions(std=std)


def test_peaks_are_measured_over_all_samples():
    network = negation(3)
    samples = ArraySamples(network.inputs, {"x": [[1, -7, np.nan], [-0.5, 2, 0]]})
    x, y = network.inputs[0].value, network.outputs[0].value
    assert {value: each.peak for value, each in measure_peaks(network, Feed(samples)).items()} == {x: 7, y: 7}


def test_generated_samples_follow_the_seed():
    def drawn(seed):
        return [sample["x"].tolist() for sample in samples_for(negation(3), SampleOptions(samples=3, seed=seed))]

    assert drawn(1) == drawn(1) != drawn(2)
    assert len({tuple(values) for values in drawn(1)}) == 3


def test_the_users_own_data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    image = np.linspace(0, 1, 64).reshape(1, 8, 8, 1)
    np.save(folder / "a.npy", image)
    np.savez(folder / "b.npz", np.stack([image, image]))
    onnx.save_tensor(onnx.numpy_helper.from_array(image.astype("f4")), folder / "c.pb")
    Image.new("RGBA", (20, 30), "grey").save(folder / "d.PNG")
    saved(folder, b"not data", "README.md")
    assert "on 5 samples" in command("convert", TFLITE, "-o", tmp_path / "m.armnn", "--data", folder).errors
    np.save(tmp_path / "wrong.npy", np.zeros((3, 3)))
    assert (
        "the data has [3, 3]"
        in command("verify", TFLITE, tmp_path / "m.armnn", "--data", tmp_path / "wrong.npy", status=2).errors
    )
    assert (
        "not a readable"
        in command("verify", TFLITE, tmp_path / "m.armnn", "--data", folder / "README.md", status=4).errors
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--std", "255"], [1, 0.2, 0]),
        (["--mean", "51", "--std", "2"], [102, 0, 0]),
        (["--mean", "0,0.1,-1", "--std", "0.5"], [2, 0.2, 2]),
    ],
)
def test_images_are_normalised(flags, expected, tmp_path):
    armnnc.convert(saved(tmp_path, relu_model(shape=(1, 3, 2, 2), output="file")), tmp_path / "m.armnn")
    Image.new("RGB", (5, 5), (255, 51, 0)).save(tmp_path / "a.png")
    command("run", tmp_path / "m.armnn", "--data", tmp_path / "a.png", *flags, "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["file"][0, :, 0, 0] == pytest.approx(expected)


def test_run_takes_the_scale_that_was_stated_and_guesses_none(tmp_path):
    source = saved(tmp_path, relu_model(shape=(1, 3, 2, 2)))
    Image.new("RGB", (5, 5), (255, 51, 0)).save(tmp_path / "a.png")
    running = ["run", tmp_path / "m.armnn", "--data", tmp_path / "a.png", "-o", tmp_path / "out.npz"]
    armnnc.convert(source, tmp_path / "m.armnn", verify=False)
    need, first_choice, *_ = command(*running, status=2).errors.splitlines()
    assert "pictures need a scale" in need and first_choice.startswith("  --mean 0 --std 255")
    armnnc.convert(source, tmp_path / "m.armnn", verify=False, verification=armnnc.VerifyOptions(mean=[51], std=[2]))
    command(*running)
    assert np.load(tmp_path / "out.npz")["y"][0, :, 0, 0].tolist() == [102, 0, 0]


def test_a_file_from_before_contracts_takes_pictures_from_0_to_1(tmp_path):
    armnnc.save(negation(1, 2, 2, 1), tmp_path / "m.armnn")
    Image.new("L", (2, 2), 51).save(tmp_path / "a.png")
    command("run", tmp_path / "m.armnn", "--data", tmp_path / "a.png", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["y"] == pytest.approx(-0.2)


@pytest.mark.parametrize(
    ("mean", "std", "likely"),
    [
        (0.5, 1, lambda pixel: pixel / 255 - 0.5),
        (0.5, None, lambda pixel: pixel / 255 - 0.5),
        (1, 127.5, lambda pixel: pixel / 127.5 - 1),
        (127.5, 0.0078125, lambda pixel: (pixel - 127.5) / 128),
    ],
)
def test_a_scale_with_two_meanings_is_refused_with_a_spelling_for_each(mean, std, likely):
    with pytest.raises(armnnc.UsageError, match="can mean two things") as refusal:
        armnnc.VerifyOptions(mean=[mean], std=std and [std])
    meant = []
    for spelled in re.findall(r"  --mean (\S+) --std (\S+)", str(refusal.value)):
        options = armnnc.VerifyOptions(mean=[float(spelled[0])], std=[float(spelled[1])])
        (offset,), (divisor,) = in_levels(options.mean, options.std, 1)
        meant.append((200 - offset) / divisor)
    assert meant == pytest.approx([likely(200), (200 - mean) / (std or 1)], 1e-4)
