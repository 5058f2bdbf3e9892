"""The codec against the format's facts, against itself, and against files from Arm's tools."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.network.descriptor import DESCRIPTORS_BY_TAG, Place, Wire, fields_of
from armnnc.network.narrow import WidenedTensor
from armnnc.serializer.decoder import Decoder
from armnnc.serializer.reader import read_network
from armnnc.serializer.writer import write_network
from armnnc.target.releases import VALUES_SINCE
from tests.cases.layers import LAYERS, random
from tests.support.command import TFLITE, TFLITE_INT8, saved
from tests.support.oracle import convert_with_arm, run_real
from tests.support.sources import run_source
from tools.tflite_maker import Maker, Spec, constant

DATA = Path(__file__).parents[1] / "data"
WIRE = json.loads((DATA / "wire.json").read_text())
TYPES = {
    Wire.Bool: "bool",
    Wire.Int32: "int32",
    Wire.Uint32: "uint32",
    Wire.Float32: "float32",
    Wire.Int32s: "[int32]",
    Wire.Uint32s: "[uint32]",
    Wire.Pairs: "[uint32]",
    Wire.Rows: "[UintVector]",
    Wire.Tensor: "ConstTensor",
}
RENAMED = {
    "activationfunction": "function",
    "argminmaxfunction": "function",
    "reduceoperation": "operation",
    "transposeweightsmatrix": "transposeweightmatrix",
    "input": "tensor",
    "inputparams": "params",
}


def assert_declared_as(fields, facts):
    assert [fact["slot"] - facts[0]["slot"] for fact in facts] == list(range(len(fields)))
    for field, fact in zip(fields, facts, strict=True):
        name = re.sub(r"^m_", "", fact["name"]).lower()
        assert field.name.replace("_", "") == RENAMED.get(name, name)
        if field.wire is Wire.Table:
            assert_declared_as(fields_of(field.type), WIRE["tables"][fact["type"]]["fields"])
        elif field.wire is Wire.Choice:
            assert {member.name: member.value for member in field.type} == WIRE["enums"][fact["type"]]["values"]
            assert field.type(field.absent).name == fact["default"]
        else:
            assert (TYPES[field.wire], field.absent) == (fact["type"], fact.get("default", 0))


@pytest.mark.parametrize(("table", "tag"), WIRE["unions"]["Layer"]["members"].items())
def test_declaration_matches_the_wire(table, tag):
    kind, facts = DESCRIPTORS_BY_TAG[tag], WIRE["tables"][table]["fields"][1:]
    assert (f"{kind.kind}Layer", kind.layer_type) == (table, WIRE["enums"]["LayerType"]["values"][kind.kind])
    assert kind.since == WIRE["unions"]["Layer"]["members_since"].get(table, "20.08")
    inner = WIRE["tables"][facts.pop(0)["type"]]["fields"] if facts and facts[0]["name"] == "descriptor" else []
    for place, expected in ((Place.Descriptor, inner), (Place.Layer, facts)):
        assert_declared_as([field for field in fields_of(kind) if field.place is place], expected)


def test_newer_enum_values_are_known():
    dated = {
        f"{name}.{value}": release
        for name, enum in WIRE["enums"].items()
        for value, release in enum.get("values_since", {}).items()
        if name != "LayerType" and release > enum.get("since", "")
    }
    assert dated == VALUES_SINCE


def written(network, release="24.05"):
    write_network(network, stream := io.BytesIO(), release)
    return stream.getvalue()


def test_the_examples_cover_all_73_kinds():
    kinds = {layer.kind for network in LAYERS.values() for layer in network.layers}
    assert len(kinds | {"Input", "Output", "Constant"}) == len(DESCRIPTORS_BY_TAG) == 73


@pytest.mark.parametrize("name", LAYERS)
def test_round_trip(name):
    network = LAYERS[name]
    content = written(network)
    (before,), (after,) = network.layers, read_network(memoryview(content)).layers
    assert (after.descriptor, after.name) == (before.descriptor, before.name)
    assert [(value.info, value.constant) for value in after.inputs + after.outputs] == [
        (value.info, value.constant) for value in before.inputs + before.outputs
    ]
    assert content[4:8] == b"ARMN"
    assert written(read_network(memoryview(content))) == content


@pytest.mark.parametrize("data_type", list(nn.DataType), ids=lambda data_type: data_type.name)
def test_each_constant_gets_a_payload_of_its_width(data_type, tmp_path):
    info = nn.TensorInfo((3, 5), data_type, nn.Quantization.per_tensor(0.5) if data_type.is_quantized else None)
    network, tensor = nn.Network(), nn.ConstTensor(info, random(info))
    network.add_output("y", network.add_constant(tensor))
    armnnc.save(network, path := tmp_path / "constant.armnn")
    assert armnnc.load(path).outputs[0].value.constant == tensor
    if data_type not in (nn.DataType.Boolean, nn.DataType.Signed64):  # CpuRef has no such Constant layer
        np.testing.assert_array_equal(run_real(path, [])[0], tensor.data)


def test_what_a_release_would_misread_is_not_written():
    network = nn.Network()
    x = network.add_input("x", nn.TensorInfo((2,)))
    network.add_output("y", network.add_layer(nn.ActivationDescriptor(nn.ActivationFunction.Gelu), x).output)
    with pytest.raises(armnnc.UnsupportedModelError, match=r"23\.08 has no Gelu"):
        written(network, "23.08")


def test_the_same_source_gives_the_same_bytes(tmp_path):
    for name in "ab":
        armnnc.convert(TFLITE_INT8, tmp_path / name, verify=False)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def depthwise_model(**quantization):
    m, rng = Maker(), np.random.default_rng(0)
    x = m.input(Spec((1, 4, 4, 2), "int8", 0.05, -5) if quantization else Spec((1, 4, 4, 2)))
    weights, bias = rng.integers(-99, 99, (1, 3, 3, 4)), np.arange(4)
    if quantization:
        parameters = (
            constant(weights.astype("i1"), axis=3, **quantization),
            constant(bias.astype("i4"), scale=np.float32(0.05) * np.float32(quantization["scale"])),
        )
    else:
        parameters = weights.astype("f4"), bias.astype("f4")
    m.output(m.op("DEPTHWISE_CONV_2D", x, *parameters, padding=0, stride_h=1, stride_w=1, depth_multiplier=2))
    return m.pack(infer_shapes=True)


@pytest.mark.parametrize("release", ["20.08", "23.08"])
@pytest.mark.parametrize(
    "make", [TFLITE.read_bytes, depthwise_model, lambda: depthwise_model(scale=[1e-3, 2e-3, 3e-3, 4e-3])]
)
def test_reads_files_from_arms_converter(make, release, tmp_path):
    source = saved(tmp_path, make())
    network = armnnc.load(convert_with_arm(source, tmp_path / "arm.armnn", release))
    x = random(network.inputs[0].info)
    (got,), (want,) = armnnc.run(network, {0: x}).values(), run_source(source.read_bytes(), [x])
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1 if want.dtype == np.int8 else 1e-5)
    armnnc.convert(source, tmp_path / "ours.armnn", verify=False)
    ours = armnnc.load(tmp_path / "ours.armnn")
    assert [end[:2] for end in ours.inputs + ours.outputs] == [end[:2] for end in network.inputs + network.outputs]


def assert_holds_all_of(read, stored):
    """Later releases may add fields to a record, and nothing else."""
    if isinstance(stored, dict):
        for key in stored:
            assert_holds_all_of(read[key], stored[key])
    elif isinstance(stored, list):
        for pair in zip(read, stored, strict=True):
            assert_holds_all_of(*pair)
    else:
        assert read == stored


def test_files_stored_by_release_0_1_still_open():
    (report,) = armnnc.read_reports(DATA / "stored-0.1.json")
    assert_holds_all_of(json.loads(json.dumps(report.to_dict())), json.loads((DATA / "stored-0.1.json").read_text()))
    assert len(armnnc.verify(TFLITE_INT8, DATA / "stored-0.1.armnn").tensors) == len(report.tensors) > 1


@pytest.mark.parametrize("narrow", [False, True])
def test_a_constant_with_many_readers_has_several_layers_and_is_stored_once(narrow, tmp_path):
    network = nn.Network()
    info = nn.TensorInfo((4096,))
    ones = nn.ConstTensor(
        info.with_type(nn.DataType.Float16 if narrow else nn.DataType.Float32), np.ones(4096, "f2" if narrow else "f4")
    )
    step = network.add_constant(WidenedTensor(ones) if narrow else ones)
    x = network.add_input("x", info)
    for _ in range(130):
        x = network.add_layer(nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Add), x, step).output
    network.add_output("y", x)
    armnnc.save(network, file := tmp_path / "m.armnn")
    content = file.read_bytes()
    assert sum(record.descriptor.kind == "Constant" for record in Decoder(memoryview(content)).read().records) == 3
    assert content.count(ones.data.tobytes()) == 1
    assert len(armnnc.load(file).constants()) == 1
    assert (run_real(file, [np.zeros(4096, np.float32)])[0] == 130).all()
