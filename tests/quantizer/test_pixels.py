"""--pixels: files that take a camera's bytes, on the real Arm NN."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import armnnc
from armnnc.network import DataType
from tests.cases.tflite.rows import bias, window
from tests.quantizer.support import SHAPE, Net, in_8_bits, snr, weighted
from tests.support.command import ONNX, SAMPLES, TFLITE_INT8, command
from tests.support.converting import Converted
from tests.support.oracle import run_real
from tools.tflite_maker import Maker, Spec, constant

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RGB = np.random.default_rng(3).integers(256, size=(25, 1, 12, 12, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for index, (frame,) in enumerate(RGB[1:]):
        Image.fromarray(frame).save(folder / f"{index}.png")
    return folder


def two_layers(pad):
    m = Net()
    return m.pack(m.conv(m.relu(m.conv(m.input("x", SHAPE), 3, 8, 3, pads=[pad] * 4)), 8, 4, out="y"))


def from_the_source(file, mean=MEAN, std=STD):
    x = ((RGB[0] / 255 - mean) / std).astype(np.float32).transpose(0, 3, 1, 2)
    return onnxruntime.InferenceSession(file.source).run(None, {"x": x})[0]


def before_the_first_convolution(file):
    return file.network.layers[: file.network.layers.index(weighted(file.network)[0])]


@pytest.mark.parametrize("pad", [0, 1])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize(("mode", "least"), [({}, 100), ({"fp16": True}, 50), ({"int8": True}, 30)])
def test_frames_give_what_the_source_gives(tmp_path, photos, mode, least, order, pad):
    options = armnnc.VerifyOptions(data=photos, mean=MEAN, std=STD)
    file = Converted(tmp_path, two_layers(pad), pixels=order, verification=options, **mode)
    (info,) = (end.info for end in file.network.inputs)
    assert (info.data_type, info.shape) == (DataType.QAsymmU8, (1, 12, 12, 3))
    frame = np.ascontiguousarray(RGB[0][..., ::-1] if order == "bgr" else RGB[0])
    for backend in ["CpuRef"] if "fp16" in mode else ["CpuRef", "CpuAcc"]:
        assert snr(run_real(file.file, [frame], backend=backend)[0], from_the_source(file)) > least
    before = before_the_first_convolution(file)
    assert [layer.kind for layer in before if not layer.kind.endswith(("uantize", "Cast"))] == [
        "ElementwiseBinary"
    ] * pad
    assert all(layer.output.data_type.is_quantized == ("int8" in mode) for layer in before)


def test_one_mean_for_all_channels_becomes_the_padding(tmp_path, photos):
    options = armnnc.VerifyOptions(data=photos, mean=[127.5], std=[127.5])
    file = Converted(tmp_path, two_layers(1), pixels="rgb", int8=True, verification=options)
    assert [layer.kind for layer in before_the_first_convolution(file)] == ["Quantize", "Pad"]
    for backend in ("CpuAcc", "GpuAcc"):
        assert snr(run_real(file.file, [RGB[0]], backend=backend)[0], from_the_source(file, 0.5, 0.5)) > 30


def test_a_sensitive_first_convolution_returns_to_float(tmp_path, photos):
    m = Net()
    twins = m.op("Conv", m.input("x", SHAPE), np.float32(m.normal(1, 3, 1, 1) + 0.02 * m.normal(2, 3, 1, 1)))
    x = m.op("Conv", twins, np.float32([1, -1]).reshape(1, 2, 1, 1))
    model = m.pack(m.conv(m.relu(m.conv(x, 1, 64, 3)), 64, 64, 3))
    file = Converted(
        tmp_path, model, pixels="rgb", int8=True, verification=armnnc.VerifyOptions(data=photos, std=[255])
    )
    assert file.kinds[:2] == ["Dequantize", "Convolution2d"]
    assert file.network.inputs[0].info.data_type.is_quantized and in_8_bits(file.network)[-1]


def test_without_a_convolution_to_fold_into(tmp_path):
    m = Net()
    model = m.pack(m.op("Mul", m.op("Tanh", m.input("x", SHAPE)), m.input("gain", (1,))))
    file = Converted(tmp_path, model, pixels="bgr", verification=armnnc.VerifyOptions(mean=MEAN, std=STD))
    want = 2 * np.tanh((RGB[0] / 255 - MEAN) / STD).transpose(0, 3, 1, 2)
    assert np.allclose(file(RGB[0][..., ::-1], 2)[0], want, atol=1e-5)


def test_verify_needs_no_flags_and_notices_a_wrong_order(tmp_path, photos):
    file = Converted(tmp_path, two_layers(1), pixels="bgr", verification=armnnc.VerifyOptions(mean=MEAN, std=STD))
    assert armnnc.verify(file.source, file.file, verification=armnnc.VerifyOptions(data=photos, std=[255])).verified
    contract = file.network.contract
    file.network.contract = contract.with_input("x", role=contract.frames["x"].but(order="rgb"))
    armnnc.save(file.network, tmp_path / "wrong.armnn")
    with pytest.raises(armnnc.VerificationError, match="first divergence"):
        armnnc.verify(file.source, tmp_path / "wrong.armnn")


def test_run_gives_a_picture_to_the_file_in_its_order(tmp_path):
    file = Converted(tmp_path, two_layers(1), pixels="bgr", verification=armnnc.VerifyOptions(mean=MEAN, std=STD))
    Image.fromarray(RGB[0, 0]).save(tmp_path / "photo.png")
    command("run", file.file, "--data", tmp_path / "photo.png", "-o", tmp_path / "out.npz")
    assert snr(np.load(tmp_path / "out.npz")["y"], from_the_source(file)) > 100


def test_a_quantised_source_takes_frames_without_a_float_layer(tmp_path):
    file = Converted(tmp_path, TFLITE_INT8.read_bytes(), pixels="rgb")
    assert file(np.asarray(Image.open(SAMPLES / "pictures/03_is_3.png")))[0].argmax() == 3
    assert all(layer.output.data_type.is_quantized for layer in file.network.layers)


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_uint8_sources_first_convolution_stays_quantised(tmp_path, order):
    m, x = Maker(), Spec((1, 12, 12, 3), "uint8", 1 / 128, 128)
    weights = constant(RGB[0, 0, :2, :4].reshape(2, 2, 2, 3), scale=0.001, zero=120)
    m.output(m.op("CONV_2D", m.input(x), weights, bias(2, x, weights), **window()))
    file = Converted(tmp_path, m.pack(), pixels=order)
    assert all(layer.output.data_type.is_quantized for layer in file.network.layers)


def test_the_sample_goes_from_pictures_to_a_file_that_reads_them(tmp_path):
    flags = ["--int8", "--pixels", "image=rgb", "--std", 255, "--data", SAMPLES / "pictures"]
    assert "top-1 agreement 100%" in command("convert", ONNX, "-o", tmp_path / "m.armnn", *flags).errors
    frame = np.asarray(Image.open(SAMPLES / "pictures/07_is_7.png")).reshape(1, 8, 8, 1)
    assert run_real(tmp_path / "m.armnn", [frame], backend="CpuAcc")[0].argmax() == 7


@pytest.mark.parametrize(
    ("pixels", "mean", "message"),
    [
        ("yuv", None, "rgb or bgr"),
        ({"gain": "rgb"}, None, "no image"),
        ({"y": "rgb"}, None, "there is no input 'y'"),
        ("rgb", [1, 2], "one for each of the 3 channels"),
    ],
)
def test_bad_choices(tmp_path, pixels, mean, message):
    m = Net()
    model = m.pack(m.op("Mul", m.input("x", SHAPE), m.input("gain", (1,))))
    with pytest.raises(armnnc.UsageError, match=message):
        Converted(tmp_path, model, pixels=pixels, verification=armnnc.VerifyOptions(mean=mean))
