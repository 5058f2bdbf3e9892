"""Where an input's scale or range shapes the file, it is stated and never guessed."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import armnnc
from tests.cases.weights import W
from tests.support.command import ONNX, SAMPLES, command
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

PICTURES = SAMPLES / "pictures"


@pytest.mark.parametrize("flags", [["--int8", "--data", PICTURES], ["--fp16", "--data", PICTURES], ["--pixels", "rgb"]])
def test_pictures_need_a_stated_scale(flags, tmp_path):
    line = ["convert", ONNX, "-o", tmp_path / "m.armnn", "--no-verify", *flags]
    assert "--mean 127.5 --std 127.5" in command(*line, status=2).errors
    command(*line, "--mean", 0, "--std", 255)


def test_the_tables_show_the_scale_and_the_order(tmp_path):
    file, report = tmp_path / "m.armnn", tmp_path / "r.md"
    closing = command(
        "convert", ONNX, "-o", file, "--pixels", "bgr", "--mean", 3, "--std", 50, "--report", report
    ).errors
    for text in (closing, command("inspect", file).stdout.decode(), report.read_text()):
        assert "BGR pixels, mean 3, std 50" in text


def metadata(mean, std):
    """One subgraph, with one input, whose one processing step is a normalisation."""
    builder = flatbuffers.Builder()

    def table(fields, kind=0):
        builder.StartObject(max(fields) + 1)
        for slot, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        builder.PrependUint8Slot(0, kind, 0)
        return builder.EndObject()

    inner = table(
        {1: table(dict(enumerate(builder.CreateNumpyVector(np.float32(each)) for each in (mean, std))))}, kind=1
    )
    for slot in (4, 2, 3):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = table({slot: builder.EndVector()})
    builder.Finish(inner, b"M001")
    return bytes(builder.Output())


def with_metadata(content):
    m = Maker()
    m.output(m.op("NEG", m.input(Spec((1, 2, 2, 3)))))
    m.raw_model.metadata = [schema.MetadataT("TFLITE_METADATA", len(m.raw_model.buffers))]
    m.raw_model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))
    return m.pack()


def test_tflites_metadata_states_the_scale(tmp_path):
    source = with_metadata(metadata([100, 110, 120], [50]))
    assert Converted(tmp_path, source, pixels="rgb")(np.full((2, 2, 3), 200))[0][0, 0, 0] == pytest.approx(
        [-2, -1.8, -1.6]
    )
    Image.new("RGB", (2, 2), (200, 200, 200)).save(picture := tmp_path / "grey.png")
    model = Converted(tmp_path, source, fp16=True, verification=armnnc.VerifyOptions(data=picture))
    command("run", model.file, "--data", picture, "-o", tmp_path / "out.npz")
    assert next(iter(np.load(tmp_path / "out.npz").values()))[0, 0, 0] == pytest.approx([-2, -1.8, -1.6], 1e-3)


def test_damaged_metadata_states_nothing(tmp_path):
    with pytest.raises(armnnc.UsageError, match="does not say"):
        Converted(tmp_path, with_metadata(metadata([1], [2])[:30]), pixels="rgb")


def test_float16_holds_at_the_ends_of_a_stated_range(tmp_path):
    m = OnnxMaker()
    sums = m.op("MatMul", m.input("x", (1, 1024)), np.ones((1024, 8), "f4"))
    content = m.pack(m.op("MatMul", m.op("Abs", sums), abs(W(8, 4)) / 1000))
    with pytest.raises(armnnc.UsageError, match="--range x=0,255"):
        Converted(tmp_path, content, fp16=True)
    model = Converted(tmp_path, content, fp16=True, verification=armnnc.VerifyOptions(ranges={"": (-100, 100)}))
    np.testing.assert_allclose(model(np.full(1024, 100))[0], 100 * model(np.ones(1024))[0], rtol=0.01)
