"""The account of an int8 file in its user's terms, and the pictures and labels that it rests on."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import armnnc
from armnnc.network import Binding, TensorInfo, Value
from armnnc.samples.files import FileSamples
from tests.quantizer.support import SHAPE, Net, in_8_bits, least_snr, on, quantized, samples
from tests.support.command import command, saved
from tests.support.converting import Converted

COLOURS = {"blue": (20, 20, 220), "green": (20, 220, 20), "red": (220, 20, 20)}
PICTURE = [Binding("x", 0, Value(TensorInfo((1, 4, 4, 3))))]


@pytest.fixture
def photos(tmp_path):
    """Each folder has one picture of another colour."""
    for (name, colour), other in zip(COLOURS.items(), ["red", "red", "blue"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(4):
            Image.new("RGB", (9, 9), colour if index else COLOURS[other]).save(tmp_path / f"photos/{name}/{index}.png")
    return tmp_path / "photos"


def test_folders_named_by_class_give_top1_accuracy(tmp_path, photos):
    m = Net()
    colour = m.op("Flatten", m.op("GlobalAveragePool", m.input("x", SHAPE)))
    model = m.pack(m.op("MatMul", colour, np.eye(3, dtype=np.float32)[::-1]))
    file = Converted(
        tmp_path, model, int8=True, verify=False, verification=armnnc.VerifyOptions(data=photos, std=[255])
    )
    (photos / "red/0.png").unlink()
    shown = command("verify", file.source, file.file, "--data", photos).errors
    figures = "agreement 100% of 11 (74% to 100%); top-1 accuracy 82% (52% to 95%); the source's top-1 accuracy 82%"
    assert figures in " ".join(shown.split())


@pytest.mark.parametrize(
    ("resize", "corner", "rows"), [("stretch", 0, [200] * 4), ("crop", 200, [200] * 4), ("letterbox", 114, [114, 200])]
)
def test_the_ways_to_resize(tmp_path, resize, corner, rows):
    """A wide picture, black at its left end."""
    picture = np.full((20, 80, 3), 200, np.uint8)
    picture[:, :24] = 0
    Image.fromarray(picture).save(tmp_path / "wide.png")
    x = FileSamples(PICTURE, [tmp_path / "wide.png"], armnnc.VerifyOptions(std=[1], resize=resize))[0]["x"][0, ..., 0]
    assert x[0, 0] == pytest.approx(corner, abs=10) and set(x[:, -1]) == set(rows)


def test_a_file_remembers_how_its_pictures_were_resized(tmp_path, photos):
    Image.new("RGB", (40, 10), "white").save(photos / "wide.png")
    m = Net()
    options = armnnc.VerifyOptions(data=photos, std=[255], resize="letterbox")
    file = Converted(
        tmp_path, m.pack(m.conv(m.input("x", SHAPE), 3, 4, out="y")), int8=True, verify=False, verification=options
    )
    command("run", file.file, "--data", photos / "wide.png", "-o", tmp_path / "out.npz")
    column = np.load(tmp_path / "out.npz")["y"].reshape(4, 12, 12)[0, :, 0]
    assert column[0] == column[-1] != column[6]


def test_an_embedding_gets_its_cosine_and_no_top1(tmp_path):
    m = Net()
    x = m.op("Flatten", m.op("GlobalAveragePool", m.op("Tanh", m.conv(m.input("x", SHAPE), 3, 32, 3))), out="y")
    file, data = quantized(tmp_path, m.pack(x)), samples(9, seed=3)
    (output,) = armnnc.verify(file.source, file.file, verification=on(tmp_path, data)).accuracy.outputs
    session = onnxruntime.InferenceSession(file.source)
    pairs = [(armnnc.run(file.file, {"x": x})["y"][0], session.run(None, {"x": x[None]})[0][0]) for x in data]
    cosines = [got @ want / np.linalg.norm(got) / np.linalg.norm(want) for got, want in pairs]
    assert output.top1_agreement is None and output.cosine == pytest.approx(np.mean(cosines), abs=1e-6)


def test_a_language_model_gets_its_share_of_next_tokens(tmp_path):
    m = Net()
    x = m.op("Gather", m.normal(200, 32), m.input("x", (1, 10), "int64"))
    file = quantized(tmp_path, m.pack(m.op("MatMul", x, m.normal(32, 200))), m.rng.integers(200, size=(72, 10)))
    (output,) = file.report.accuracy.outputs
    assert output.answers == 120 and output.next_token_agreement > 0.9 and least_snr(file) > 20
    assert "same next token" in str(output) and not file.report.accuracy.caveat


def test_the_account_of_many_outputs_fits_a_screen(tmp_path):
    m = Net()
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 8))
    source = saved(tmp_path, m.pack(*(m.conv(x, 8, 2) for _ in range(12))))
    shown = command("convert", source, "-o", tmp_path / "m.armnn", "--int8", "--data", *on(tmp_path).data).errors
    assert shown.count("SNR") == 4 and "8 more, none of them worse" in shown


def test_coordinates_from_a_dense_layer_have_no_top1(tmp_path):
    m = Net()
    points = m.op("Gemm", m.input("x", (1, 16)), m.normal(16, 200), np.linspace(0, 100, 200, dtype=np.float32))
    file = quantized(tmp_path, m.pack(points), samples(shape=(1, 16)))
    assert file.report.accuracy.outputs[0].top1_agreement is None and in_8_bits(file.network) == [True]


@pytest.mark.parametrize("heads", [1, 2])
def test_a_score_for_each_anchor_is_no_class_and_no_embedding(tmp_path, heads):
    m = Net()
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 8, 3))
    columns = [m.op("Reshape", m.conv(x, 8, 1), [1, -1, 1]) for _ in range(heads)]
    (output,) = quantized(tmp_path, m.pack(m.op("Concat", *columns, axis=1))).report.accuracy.outputs
    assert (output.top1_agreement, output.cosine) == (None, None)
