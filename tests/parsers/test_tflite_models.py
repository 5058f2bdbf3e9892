"""Whole TfLite models: forms on which converters have failed their users, files, refusals and state."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import armnnc
from armnnc.parsers.formats import operator_tables
from tests.cases.tflite import CASES
from tests.cases.tflite.control import ANCHORS, detection_options
from tests.cases.tflite.recurrent import accumulator, lstm_inputs
from tests.cases.tflite.rows import S8, TANH, VALID, W8, B, F, N, bias, state, window
from tests.cases.tflite.spatial import CHANNEL_SCALES
from tests.cases.weights import W
from tests.support.command import command, saved
from tests.support.converting import Converted
from tests.support.sources import invoke, litert
from tools.tflite_maker import Maker, Spec, constant


def built(build):
    m = Maker()
    outputs = build(m)
    m.output(*(outputs if isinstance(outputs, list) else [outputs]))
    return m.pack()


def refusal(folder, build, **options):
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(folder, built(build), **options)
    return caught.value


def test_every_operator_has_a_case():
    names = {number: name for name, number in vars(schema.BuiltinOperator).items()}
    codes = [code for case in CASES for code in schema.ModelT.InitFromPackedBuf(case.make(), 0).operatorCodes]
    assert {
        code.customCode.decode() if code.customCode else names[code.builtinCode] for code in codes
    } == operator_tables()["tflite"].keys() - {"RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}  # see test_fixed_inputs


def test_binding_ids_are_those_of_arms_converter(tmp_path):
    def build(m):
        x, results = m.input(F(1, 4)), [F(), F()]
        for index in range(1, 169):
            m.index({91: results[0], 168: results[1]}.get(index, F(1)))
        return [m.op("RELU", x, out=results[0]), m.op("TANH", x, out=results[1])]

    assert [binding.id for binding in Converted(tmp_path, built(build)).report.outputs] == [23296, 43008]


def test_empty_and_repeated_names(tmp_path):
    def build(m):
        total = m.op("SUB", m.input(Spec((2,), name="x")), m.input(Spec((2,), name="x")), out=Spec(name=""))
        return [total, m.op("NEG", total, out=Spec(name="")), total]

    model = Converted(tmp_path, built(build), shapes={1: (2,)})
    assert [binding.name for binding in model.report.inputs + model.report.outputs] == ["x", "x_1", "", "_1", "_2"]
    assert [output.tolist() for output in model([5, 7], [1, 2])] == [[4, 5], [-4, -5], [4, 5]]


def test_detection_outputs_keep_the_graphs_order(tmp_path):
    def build(m):
        inputs = m.input(F(1, 6, 4)), m.input(F(1, 6, 3)), ANCHORS
        boxes, classes, scores, count = m.op(
            "TFLite_Detection_PostProcess", *inputs, out=[F(), F(), F(), F()], custom=detection_options()
        )
        return [scores, boxes, count, classes]

    model = Converted(tmp_path, built(build))
    assert model.shapes == [[1, 3], [1, 3, 4], [1], [1, 3]]
    assert "--cut-output" in model.report.declined["GpuAcc"][0].way_out


def test_a_loop_on_data_is_refused_with_the_cut_that_works(tmp_path):
    def build(m):
        (test_index, test), (body_index, body) = m.subgraph(), m.subgraph()
        test.output(test.op("LESS", test.op("SUM", test.input(F(1, 4)), [0, 1]), 9.0, out=B()))
        body.output(body.op("EXP", body.input(F(1, 4))))
        x = m.op("RELU", m.input(F(1, 4)), out=Spec(name="relu"))
        return m.op("WHILE", x, cond_subgraph_index=test_index, body_subgraph_index=body_index)

    error = refusal(tmp_path, build)
    assert all(words in str(error) for words in ("(WHILE)", "--max-rows", "--cut-output relu"))
    assert Converted(tmp_path, built(build), cut_outputs=["relu"]).kinds == ["Activation"]


def test_all_blockers_are_listed_and_nothing_that_follows_from_them(tmp_path):
    def build(m):
        x = m.op(
            "A",
            m.op("CONV_2D", m.input(F(1, 4, 4, 2)), W(2, 1, 1, 2), W(2), **window()),
            out=Spec((1, 4, 4, 2), name="a"),
        )
        x = m.op("B", m.op("RELU", x, out=Spec(name="between")))
        return m.op("RESHAPE", x, m.op("SHAPE", x, out=N(4)))

    assert [blocker.location for blocker in refusal(tmp_path, build).blockers] == ["node 1 'a' (A)", "node 3 't6' (B)"]
    assert Converted(tmp_path, built(build), cut_inputs=["a"], cut_outputs=["between"]).shapes == [[1, 4, 4, 2]]


@pytest.mark.parametrize(
    ("operator", "advice"),
    [("ethos-u", "Vela"), ("edgetpu-custom-op", "edgetpu_compiler"), ("FlexErf", "TFLITE_BUILTINS")],
)
def test_compiled_and_flex_models_say_what_to_export(operator, advice, tmp_path):
    assert advice in str(refusal(tmp_path, lambda m: m.op(operator, m.input(F(4)), *[N(99)] * (operator == "ethos-u"))))


def test_operators_and_options_that_are_not_known_are_refused(tmp_path):
    def newer(m):
        result = m.op("RELU", m.input(F(4)))
        m.raw_model.operatorCodes[0] = schema.OperatorCodeT(127, None, 1, 999)
        return result

    assert "newer than" in str(refusal(tmp_path, newer))
    assert "weights_format" in str(
        refusal(tmp_path, lambda m: m.op("FULLY_CONNECTED", m.input(F(1, 4)), W(4, 4), weights_format=1))
    )
    assert "permutation must be constant, but depends on input 't1'" in str(
        refusal(tmp_path, lambda m: m.op("TRANSPOSE", m.input(F(4)), m.input(N(1))))
    )


def test_the_old_opcode_field_and_appended_metadata(tmp_path):
    def build(m):
        result = m.op("RELU", m.input(F(2)))
        m.raw_model.operatorCodes[0].builtinCode = 0
        return result

    assert Converted(tmp_path, built(build) + b"PK\x03\x04labels.txt")([-1, 2])[0].tolist() == [0, 2]


def test_weights_after_the_flatbuffer(tmp_path):
    weights = np.arange(12, dtype="f4").reshape(3, 4)

    def build(m):
        result = m.op("FULLY_CONNECTED", m.input(F(1, 4)), weights, None)
        m.raw_model.buffers[1] = schema.BufferT(offset=1024, size=48)
        return result

    assert Converted(tmp_path, built(build).ljust(1024, b"\0") + weights.tobytes())([1, 1, 1, 1])[0].tolist() == [
        [6, 22, 38]
    ]


def test_signatures(tmp_path):
    m = Maker()
    m.output(m.op("RELU", m.input(F(2))))
    index, other = m.subgraph()
    other.output(other.op("NEG", other.input(F(3))))
    m.raw_model.signatureDefs = [
        schema.SignatureDefT([], [], key, position) for position, key in enumerate(("first", "second"))
    ]
    assert "--signature" in Converted(tmp_path, m.pack()).notes("note")
    second = Converted(tmp_path, m.pack(), signature="second")
    assert (second([1, 2, 3])[0].tolist(), second.report.outputs[0].id) == ([-1, -2, -3], 256 + index)
    assert armnnc.verify(second.source, second.file).verified
    with pytest.raises(armnnc.UsageError, match="did you mean 'second'"):
        Converted(tmp_path, m.pack(), signature="secnod")


def test_dynamic_inputs(tmp_path):
    def build(m):
        x = m.input(Spec((1, 1, 8), signature=(-1, -1, 8), name="x"))
        sizes = [
            m.op("STRIDED_SLICE", m.op("SHAPE", x, out=N(), out_type=2), [axis], [axis + 1], [1], shrink_axis_mask=1)
            for axis in (0, 1)
        ]
        return m.op("RESHAPE", x, m.op("PACK", *sizes, 2, 4, values_count=4))

    assert "--shape x=1,SIZE,8" in str(refusal(tmp_path, build))
    model = Converted(tmp_path, built(build), shapes={"x": (1, 5, 8)})
    assert (model.shapes, model.kinds) == ([[1, 5, 2, 4]], ["Reshape"])
    assert armnnc.verify(model.source, model.file).verified


TARGET = [1, 150, 40, 1]


@pytest.mark.parametrize(
    ("inputs", "option"),
    [([], TARGET), ([TARGET], None), ([TARGET], TARGET), ([[1, -1, 40, 1]], None), ([[[9, 9]]], TARGET)],
)
def test_the_reshape_target_in_all_its_places(inputs, option, tmp_path):
    assert Converted(
        tmp_path, built(lambda m: m.op("RESHAPE", m.input(F(1, 6000)), *inputs, new_shape=option))
    ).shapes == [TARGET]


@pytest.mark.parametrize("axis", [-3, [-3]])
def test_conv1d(axis, tmp_path):
    def build(m):
        wide = m.op("EXPAND_DIMS", m.input(F(1, 8, 2)), axis)
        convolved = m.op("CONV_2D", wide, W(4, 1, 3, 2), W(4), **window(VALID))
        return [wide, convolved, m.op("SQUEEZE", convolved, squeeze_dims=[-3])]

    assert Converted(tmp_path, built(build)).shapes == [[1, 1, 8, 2], [1, 1, 6, 4], [1, 6, 4]]


@pytest.mark.parametrize("axis_type", ["int32", "int64"])
@pytest.mark.parametrize(("dtype", "code", "name"), [("int32", 2, "Signed32"), ("int64", 4, "Signed64")])
def test_arg_max_keeps_its_declared_type(axis_type, dtype, code, name, tmp_path):
    model = Converted(
        tmp_path,
        built(
            lambda m: m.op(
                "ARG_MAX", m.input(F(1, 2, 2, 19)), np.array(-1, axis_type), out=N(dtype=dtype), output_type=code
            )
        ),
    )
    assert (model.shapes, model.report.outputs[0].type) == ([[1, 2, 2]], name)


def test_an_int64_arg_max_into_a_gather_runs_on_the_gpu(tmp_path):
    model = Converted(
        tmp_path,
        built(
            lambda m: m.op("GATHER", W(8, 4), m.op("ARG_MAX", m.input(N(1, 8)), 1, out=N(dtype="int64"), output_type=4))
        ),
        backend="GpuAcc",
        verification=armnnc.VerifyOptions(ranges={"": (0, 1000)}),
    )
    assert [value.data_type.name for layer in model.network.layers for value in layer.outputs] == [
        "Signed32",
        "Float32",
    ]


def test_float16_and_per_axis_weights_are_folded(tmp_path):
    def build(m):
        def half(*shape):
            return m.op("DEQUANTIZE", W(*shape).astype("f2"), out=F())

        x = m.op("PRELU", m.op("CONV_2D", m.input(F(1, 8, 8, 3)), half(4, 3, 3, 3), half(4), **window()), half(1, 1, 4))
        x = m.op("DEPTHWISE_CONV_2D", x, half(1, 3, 3, 4), half(4), depth_multiplier=1, **window())
        x = m.op("CONV_2D", x, m.op("DEQUANTIZE", W8(2, 1, 1, 4, scale=[0.1, 10]), out=F()), W(2), **window())
        return m.op("FULLY_CONNECTED", x, half(2, 128), half(2))

    model = Converted(tmp_path, built(build))
    assert model.kinds == [
        "Convolution2d",
        "Prelu",
        "DepthwiseConvolution2d",
        "Convolution2d",
        "Reshape",
        "FullyConnected",
    ]
    assert {value.data_type.name for value in model.network.constants()} == {"Float32"}


def test_per_channel_scales_are_kept_and_a_wrong_axis_is_warned_of(tmp_path):
    def convolution(axis):
        x, weights = S8(1, 4, 4, 4), W8(4, 1, 1, 4, scale=CHANNEL_SCALES, axis=axis)
        return Converted(
            tmp_path, built(lambda m: m.op("CONV_2D", m.input(x), weights, bias(4, x, weights), **window()))
        )

    for axis in (0, 3):
        model = convolution(axis)
        steps = model.network.layers[0].inputs[1].quantization
        assert (steps.axis, steps.scales, "channel axis" in model.notes("warning")) == (
            0,
            pytest.approx(CHANNEL_SCALES),
            axis == 3,
        )


def test_int8_weights_in_a_float_model_warn_that_the_file_grows(tmp_path):
    assert "grows" in Converted(
        tmp_path, built(lambda m: m.op("CONV_2D", m.input(F(1, 4, 4, 2)), W8(3, 1, 1, 2), W(3), **window()))
    ).notes("warning")


def test_a_float_fallback_is_listed(tmp_path):
    model = Converted(
        tmp_path,
        built(lambda m: m.op("GELU", m.op("RELU", m.input(S8(9))), out=Spec((), "int8", 0.05, 0, name="gelu"))),
    )
    assert model.notes("float_fallback") == "node 1 'gelu' (GELU) is computed in float, between Dequantize and Quantize"


def test_a_scale_that_overflows_tflite_is_warned_of(tmp_path):
    x = S8(99)
    m = Maker()
    m.output(m.op("DEQUANTIZE", m.op("MUL", m.input(x), x, out=S8(scale=1e-35)), out=F()))
    assert "overflows" in Converted(tmp_path, m.pack()).notes("warning")


@pytest.mark.parametrize(
    ("flags", "row"),
    [({"align_corners": True}, [0, 1, 2, 3]), ({"half_pixel_centers": True}, [0, 0.75, 2.25, 3]), ({}, [0, 1.5, 3, 3])],
)
def test_resize_is_not_off_by_a_pixel(flags, row, tmp_path):
    model = Converted(tmp_path, built(lambda m: m.op("RESIZE_BILINEAR", m.input(F(1, 2, 2, 1)), [4, 4], **flags)))
    assert model([0, 3, 6, 9])[0][0, 0, :, 0] == pytest.approx(row)


def test_dilation_is_not_ignored(tmp_path):
    ones = constant(np.ones((1, 3, 3, 1), "f4"))
    model = Converted(
        tmp_path,
        built(
            lambda m: m.op(
                "DEPTHWISE_CONV_2D", m.input(F(1, 5, 5, 1)), ones, [0.0], depth_multiplier=1, **window(VALID, 1, 2)
            )
        ),
    )
    assert model(np.arange(25))[0].item() == 108


def sequence_lstm(m):
    x, *others = lstm_inputs(F(2, 3, 5))
    return m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", m.input(x), *others, fused_activation_function=TANH)


def svdf(m):
    return m.op("SVDF", m.input(F(2, 3)), W(6, 3), W(6, 4), W(3), state(2, 24), rank=2)


@pytest.mark.parametrize(("build", "initial"), [(sequence_lstm, 0), (svdf, 0), (accumulator, [1, 2, 3])])
def test_exposed_state_follows_litert_over_several_steps(build, initial, tmp_path):
    content = built(build)
    assert "--expose-state" in Converted(tmp_path, content, reset_state=True).notes("warning")
    model, source = Converted(tmp_path, content), litert(content)
    first, *exposed = model.network.inputs
    carried = [np.broadcast_to(initial, binding.info.shape) for binding in exposed]
    assert exposed and not model.notes("warning") and "--reset-state" in model.notes("note")
    for _ in range(4):
        x = W(*first.info.shape)
        result, *carried = model(x, *carried)
        np.testing.assert_allclose(result, invoke(source, [x])[0], atol=1e-5)


@pytest.mark.parametrize("quantised", [False, True])
def test_the_steps_of_a_loop_share_their_weights(quantised, tmp_path):
    weights = W8(256, 256) if quantised else constant(W(256, 256) / 8)

    def vector():
        return S8(1, 256) if quantised else F(1, 256)

    def build(m):
        (test_index, test), (body_index, body) = m.subgraph(), m.subgraph()
        test.output(test.op("LESS", test.input(N()), 8, out=B()))
        test.input(vector())
        body.output(body.op("ADD", body.input(N()), 1))
        body.output(body.op("FULLY_CONNECTED", body.input(vector()), weights, None, out=vector()))
        subgraphs = {"cond_subgraph_index": test_index, "body_subgraph_index": body_index}
        return m.op("WHILE", 0, m.input(vector()), out=[N(), vector()], **subgraphs)[1]

    model = Converted(tmp_path, built(build))
    assert model.kinds.count("Convolution2d") + model.kinds.count("FullyConnected") == 8
    assert model.file.stat().st_size < 1.2 * weights.data.nbytes


@pytest.mark.parametrize(("build", "has_state_bindings"), [(sequence_lstm, False), (svdf, True)])
def test_arms_command_keeps_arms_bindings_where_arms_tool_converts(build, has_state_bindings, tmp_path):
    source, file = saved(tmp_path, built(build)), tmp_path / "m.armnn"
    told = command("-f", "tflite-binary", "-m", source, "-p", file, program="ArmnnConverter").errors
    assert (len(armnnc.load(file).inputs) > 1) == has_state_bindings
    assert ("every run starts from the initial state" in told) != has_state_bindings
