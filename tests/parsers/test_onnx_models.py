"""Whole ONNX models: graph quality, files, types, cuts and refusals."""

import codecs

import numpy as np
import onnx
import pytest

import armnnc
from armnnc.parsers.formats import operator_tables
from tests.cases.onnx import CASES
from tests.cases.weights import W
from tests.support.command import ONNX, ONNX_INT8, relu_model
from tests.support.converting import Converted
from tools.networks import resnet_like, vit_like
from tools.onnx_maker import OnnxMaker


def test_every_operator_has_a_case():
    nodes = [node for case in CASES for node in onnx.load_from_string(case.make()).graph.node]
    # ONNX Runtime does not have the first three yet; they are tested below, and in test_packed_weights.
    # Random operators become inputs, and are in test_fixed_inputs.
    assert operator_tables()["onnx"].keys() - {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes} == {
        "DequantizePacked",
        "Expm1",
        "Log1p",
        *(f"Random{kind}{like}" for kind in ("Normal", "Uniform") for like in ("", "Like")),
    }


@pytest.mark.parametrize(("operator", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_functions_that_are_accurate_near_zero(operator, function, tmp_path):
    m, x = OnnxMaker(29), np.array([1e-9, -1e-6, 0.3, -0.9, 40, np.inf], "f4")
    np.testing.assert_allclose(
        Converted(tmp_path, m.pack(m.op(operator, m.input("x", (6,)))), verify=False)(x)[0], function(x), rtol=1e-6
    )
    m = OnnxMaker(29)
    with pytest.raises(armnnc.UnsupportedModelError, match="may be infinite"):
        Converted(tmp_path, m.pack(m.op(operator, m.input("x", (6,), "float16"))))


def test_where_onnx_runtime_and_the_specification_differ_the_specification_wins(tmp_path):
    m = OnnxMaker()
    y = m.op(
        "AveragePool",
        m.input("x", (1, 1, 4)),
        kernel_shape=[2],
        dilations=[2],
        strides=[2],
        ceil_mode=1,
        count_include_pad=1,
    )
    assert Converted(tmp_path, m.pack(y), verify=False)([2, 0, 4, 0])[0].tolist() == [[[3, 2]]]


def test_padding_comes_before_cropping(tmp_path):
    m = OnnxMaker()
    assert Converted(tmp_path, m.pack(m.op("Pad", m.input("x", (3,)), [-4, 2], -1.0)), verify=False)([1, 2, 3])[
        0
    ].tolist() == [-1]


def test_pytorchs_flatten_idiom_leaves_one_reshape(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (1, 8, 1, 1))
    model = Converted(
        tmp_path,
        m.pack(
            m.op(
                "Reshape", x, m.op("Concat", m.op("Unsqueeze", m.op("Gather", m.op("Shape", x), 0), [0]), [-1], axis=0)
            )
        ),
    )
    assert (model.kinds, model.shapes, model.network.constants()) == (["Reshape"], [[1, 8]], [])


def test_a_resnet_has_one_transpose_and_no_normalisation_or_bias_layers(tmp_path):
    model = Converted(tmp_path, resnet_like([(4, 1), (8, 2)], 16))
    assert (model.kinds[0], model.kinds.count("Transpose"), model.kinds.count("ElementwiseBinary")) == (
        "Transpose",
        1,
        3,
    )
    assert model.kinds[-3:] == ["Pooling2d", "Convolution2d", "Reshape"]


def test_a_transformer_runs_on_both_accelerated_back_ends_at_about_its_size(tmp_path):
    model = Converted(tmp_path, vit_like(1, 128, 32))
    assert model.report.declined == {"CpuAcc": [], "GpuAcc": []}
    assert max(value.rank for layer in model.network.layers for value in layer.outputs) == 4
    assert model.file.stat().st_size < 1.02 * model.source.stat().st_size


def test_a_qdq_model_becomes_quantised_layers(tmp_path):
    layers = Converted(tmp_path, ONNX_INT8.read_bytes()).network.layers
    weights = [layer.inputs[1] for layer in layers if len(layer.inputs) == 3]
    assert [(value.data_type.name, len(value.quantization.scales)) for value in weights] == [
        ("QSymmS8", 8),
        ("QSymmS8", 10),
    ]


def test_a_dense_layer_on_rank_3(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("Add", m.op("MatMul", m.input("x", (1, 20, 8)), W(8, 2)), W(2))))
    assert (model.kinds, model.shapes) == (["Reshape", "FullyConnected", "Reshape"], [[1, 20, 2]])


def test_folding_does_not_inflate_the_file(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (300, 300))
    outputs = (
        m.op("Add", x, m.op("Expand", W(300), [300, 300])),
        m.op("Mul", x, m.op("Tile", W(3, 3), [100, 100])),
        m.op("ConstantOfShape", [300, 300]),
    )
    assert Converted(tmp_path, m.pack(*outputs)).file.stat().st_size < 5000


def test_dynamic_inputs(tmp_path):
    m = OnnxMaker()
    content = m.pack(m.op("Relu", m.op("Conv", m.input("x", ("N", 3, "H", "W")), W(4, 3, 3, 3), pads=[1] * 4)))
    assert Converted(tmp_path, content, shapes={"x": (1, 3, 8, 8)}).shapes == [[1, 4, 8, 8]]
    assert "batch" in Converted(tmp_path, content, dims={"H": 4, "W": 5}).notes("note")
    with pytest.raises(armnnc.UnsupportedModelError, match="open dimensions: 0 "):
        Converted(tmp_path, relu_model(shape=("sequence", "batch", 2)))


def test_int64_becomes_int32_with_a_note_and_constants_that_do_not_fit_are_refused(tmp_path):
    def adding(number):
        m = OnnxMaker()
        return m.pack(m.op("Add", m.input("ids", (2,), "int64"), number))

    model = Converted(tmp_path, adding(2**24))
    assert (
        [binding.type for binding in model.report.inputs + model.report.outputs],
        model.notes("note").count("int32"),
    ) == (
        ["Signed32"] * 2,
        2,
    )
    assert model([1, -1])[0].tolist() == [2**24 + 1, 2**24 - 1]
    with pytest.raises(armnnc.UnsupportedModelError, match="leaves int32"):
        Converted(tmp_path, adding(2**40))


@pytest.mark.parametrize(
    "form", ["typed", "raw", "external", "listed as input", "textproto", "onnxtxt", "json", "windows"]
)
def test_every_way_to_store_a_model_gives_the_same_result(form, tmp_path):
    m, weights = OnnxMaker(), np.arange(6000, dtype="f4").reshape(2, 3000)
    model = onnx.shape_inference.infer_shapes(m.model(m.op("MatMul", m.input("x", (1, 2)), weights)))
    (tensor,) = model.graph.initializer
    if form == "typed":
        tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, 1, weights.shape, weights.ravel()))
    if form == "listed as input":
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, 1, weights.shape))
    encoding = form if form in ("textproto", "onnxtxt", "json") else "textproto" if form == "windows" else "protobuf"
    onnx.save(model, tmp_path / "saved", encoding, save_as_external_data=form == "external", location="weights")
    content = (tmp_path / "saved").read_bytes()
    content = codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n") if form == "windows" else content
    np.testing.assert_array_equal(Converted(tmp_path, content)([1, 1])[0], weights.sum(0, keepdims=True))


def test_cuts_are_verified_also_from_the_file_alone(tmp_path):
    model = Converted(
        tmp_path, ONNX.read_bytes(), cut_inputs=["features"], cut_outputs=["logits", "pooled"], dims={"batch": 2}
    )
    assert ([(binding.name, binding.shape) for binding in model.report.inputs], model.shapes) == (
        [("features", [2, 8, 6, 6])],
        [[2, 10], [2, 8, 3, 3]],
    )
    assert armnnc.verify(model.source, model.file).verified


def test_a_refusal_suggests_the_cut_that_works(tmp_path):
    m = OnnxMaker()
    boxes, scores = (
        m.op("Tanh", m.input("a", (1, 5, 4)), out="box:0"),
        m.op("Sigmoid", m.input("b", (1, 1, 5)), out="my scores"),
    )
    content = m.pack(m.op("Gather", boxes, m.op("com.microsoft.Unheard", boxes, scores)))
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(tmp_path, content)
    assert (len(caught.value.blockers), caught.value.advice.split("add: ")[1]) == (
        1,
        "--cut-output box:0 --cut-output 'my scores'",
    )
    assert Converted(tmp_path, content, cut_outputs=["box:0", "my scores"]).shapes == [[1, 5, 4], [1, 1, 5]]


def test_an_attribute_that_is_not_known_is_refused(tmp_path):
    m = OnnxMaker()
    with pytest.raises(armnnc.UnsupportedModelError, match="the attribute slope is not supported"):
        Converted(tmp_path, m.pack(m.op("Relu", m.input("x", (2,)), slope=2.0)))


def test_the_steps_of_a_loop_share_their_weights(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 20]>
        g (float[1,256] x) => (float[1,256] y) {
            n = Constant<value_int=8>() t = Constant<value = bool {1}>()
            y = Loop<body = b (int64 i, bool c, float[1,256] v) => (bool d, float[1,256] w) {
                d = Identity(c) u = MatMul(v, weights) w = Tanh(u) }>(n, t, x) }"""
    )
    weights = W(256, 256) / 8
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    converted = Converted(tmp_path, model.SerializeToString())
    assert converted.kinds.count("Convolution2d") == 8
    assert converted.file.stat().st_size < 1.1 * weights.nbytes


def test_microsoft_operators_need_no_import_as_tf2onnx_writes_them(tmp_path):
    m = OnnxMaker()
    steps = m.op("com.microsoft.Range", np.float32(0), np.float32(3), np.float32(1))
    model = m.model(m.op("Add", m.input("x", (3,)), steps))
    del model.opset_import[1]
    assert Converted(tmp_path, model.SerializeToString())([10, 10, 10])[0].tolist() == [10, 11, 12]


@pytest.mark.parametrize(("size", "target", "is_one_layer"), [(1920, 224, False), (1920, 640, True), (65, 224, True)])
def test_a_resize_reads_the_sources_positions_far_along_a_long_axis(size, target, is_one_layer, tmp_path):
    m = OnnxMaker()
    resized = m.op("Resize", m.input("x", (1, 1, 4, size)), None, None, [1, 1, 4, target], mode="linear")
    model = Converted(tmp_path, m.pack(resized))
    assert model.report.verified and ("Resize" in model.kinds) == is_one_layer
    model.assert_gives_the_sources(np.random.default_rng(0).random((1, 1, 4, size), np.float32), atol=2e-5)
