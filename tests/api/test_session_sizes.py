"""Files with several sizes: a Session takes any length up to the largest, and gives what the source would."""

import numpy as np
import onnxruntime
import pytest

import armnnc
from armnnc import Session, UsageError
from armnnc.runner import Runner
from tests.cases.tflite.rows import SAME
from tests.cases.weights import W
from tests.support.command import command
from tests.support.converting import Converted
from tests.support.oracle import runner
from tests.support.sources import invoke, litert, run_source
from tests.support.streaming import centred_convolution
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_like_the_source(model, session, inputs):
    wanted = onnxruntime.InferenceSession(model.source).run(None, inputs)
    for got, want in zip(session.run(inputs).values(), wanted, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, atol=1e-4)


def masked_attention(mask="attention_mask", dtype="int64"):
    m = OnnxMaker()
    x = m.op("Gather", W(30, 8), m.input("ids", ("batch", "T"), "int64"))
    flags = m.op("Cast", m.input(mask, ("batch", "T"), dtype), to=1)
    hidden = m.op("Unsqueeze", m.op("Mul", flags if dtype == "bool" else m.op("Sub", 1.0, flags), -1e9), [1])
    scores = m.op("Add", m.op("MatMul", x, m.op("Transpose", x, perm=[0, 2, 1])), hidden)
    return m.pack(m.op("MatMul", m.op("MatMul", m.op("Softmax", scores), x), W(8, 2000), out="y"))


@pytest.mark.parametrize(("mask", "dtype"), [("attention_mask", "int64"), ("skip", "bool")])
def test_a_models_own_mask_hides_the_padding(mask, dtype, tmp_path):
    model = Converted(tmp_path, masked_attention(mask, dtype), dims={"T": [4, 16, 8], "batch": [1, 3]})
    assert "whole inputs" in model.report.reason and model.shapes == [[3, 16, 2000]]
    assert {tuple(each.name for each in graph.inputs) for graph in model.network.variants} == {("ids", mask)}
    assert model.file.stat().st_size < 2 * model.source.stat().st_size
    with Session(model.file, backend="CpuAcc", runner=runner("CpuAcc")) as session:
        for shape in ((1, 1), (1, 5), (2, 8), (3, 16)):
            flags = np.full(shape, dtype != "bool", dtype)
            assert_like_the_source(model, session, {"ids": RNG.integers(30, size=shape), mask: flags})
        with pytest.raises(UsageError, match="'T', which do not fit where input 'ids' makes it 3"):
            session.run({"ids": [1, 2, 3], mask: [1, 1]})


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_without_a_mask_the_graph_keeps_the_padding_out(backend, tmp_path):
    model = Converted(tmp_path, centred_convolution(), dims={"T": [6, 13]})
    model.assert_gives_the_sources(noise(1, 2, 13), backends=[backend])
    with Session(model.file, backend=backend, runner=runner(backend)) as session:
        assert [each.name for each in (*session.inputs, *session.outputs)] == ["x", "y", "mean"]
        for length in (1, 6, 7, 12, 2):
            assert_like_the_source(model, session, {"x": noise(1, 2, length)})
        with pytest.raises(UsageError, match="too long: its 'T' is 14, and the file takes 1 to 13"):
            session.run({"x": noise(1, 2, 14)})


def test_a_size_is_loaded_when_it_is_needed_and_only_so_many_stay(tmp_path, monkeypatch):
    file, asked, ask = Converted(tmp_path, centred_convolution(), dims={"T": [2, 4, 8]}).file, [], Runner._ask
    monkeypatch.setattr(Runner, "_ask", lambda self, word, parts=(): asked.append(word) or ask(self, word, parts))
    with Session(file, runner=runner(), keep_sizes=2) as session:
        file.unlink()
        for length in (1, 8, 2, 3, 2, 7):
            session.run({"x": noise(1, 2, length)})
    assert " ".join(asked) == "load run load run run unload load run run unload load run"


def in_one(build, shape=(1, 2, "T")):
    m = OnnxMaker()
    return m.pack(build(m, m.input("x", shape)))


def u_net(m, x):
    down = m.op("MaxPool", m.op("Conv", x, W(2, 2, 3), pads=[1, 1]), kernel_shape=[4], strides=[4])
    return m.op("Concat", x, m.op("Resize", down, None, [1.0, 1.0, 4.0], mode="linear"), axis=1)


@pytest.mark.parametrize(
    ("build", "good", "bad", "taken"),
    [
        (u_net, 12, 10, "4 to 16 in steps of 4"),
        (lambda m, x: m.op("ReduceMax", m.op("Conv", x, W(2, 2, 5)), [2]), 5, 4, "5 to 16"),
        (lambda m, x: m.op("Softmax", m.op("Flatten", x)), 8, 7, "8 or 16"),
    ],
    ids=["multiples", "shortest", "exact"],
)
def test_lengths_that_a_model_cannot_take_are_an_error(build, good, bad, taken, tmp_path):
    model = Converted(tmp_path, in_one(build), dims={"T": [8, 16]})
    assert ("must be one of its sizes" in model.notes("warning")) == ("or" in taken)
    with Session(model.file, runner=runner()) as session:
        assert_like_the_source(model, session, {"x": noise(1, 2, good)})
        with pytest.raises(UsageError, match=f"the file takes {taken}"):
            session.run({"x": noise(1, 2, bad)})


def test_a_class_does_not_hide_that_padding_reaches_it(tmp_path):
    content = in_one(lambda m, x: m.op("ArgMax", m.op("ReduceMax", x, [2], keepdims=0), axis=1))
    file = Converted(tmp_path, content, dims={"T": [4, 8]}).file
    assert armnnc.run(file, {"x": [[-3, -2, -3], [-1, -4, -4]]})["argmax1"].item() == 1


def test_a_tflite_model_gets_its_symbol_from_its_shape(tmp_path):
    m = Maker()
    x = m.input(Spec((1, 4, 1, 2), "float32", signature=(1, -1, 1, 2), name="x"))
    strides = {"stride_h": 2, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 1}
    m.output(m.op("MEAN", m.op("CONV_2D", x, W(3, 3, 1, 2), W(3), padding=SAME, **strides), [1, 2]))
    (source := tmp_path / "m.tflite").write_bytes(m.pack())
    command("convert", source, "--shape", "1,T,1,2", "--dim", "T=4,9")
    for length in (3, 8):
        interpreter = litert(source.read_bytes())
        interpreter.resize_tensor_input(0, (1, length, 1, 2))
        interpreter.allocate_tensors()
        (want,) = invoke(interpreter, [frames := noise(1, length, 1, 2)])
        (got,) = armnnc.run(source.with_suffix(".armnn"), {"x": frames}).values()
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_data_of_any_length_serves_each_command(tmp_path):
    for number, length in enumerate((3, 8, 5)):
        np.save(tmp_path / f"{number}.npy", noise(2, length))
    data = [tmp_path / f"{number}.npy" for number in range(3)]
    model = Converted(tmp_path, centred_convolution(), dims={"T": [4, 8]}, verification=armnnc.VerifyOptions(data=data))
    command("run", model.file, *(f"--data={each}" for each in data), "-o", tmp_path / "out.npz")
    outputs = np.load(tmp_path / "out.npz")
    assert (outputs["y"].shape, outputs["y:shape"][:, 2].tolist()) == ((3, 1, 3, 4), [2, 4, 3])
    np.testing.assert_allclose(
        outputs["y"][0, ..., :2], run_source(centred_convolution(), [np.load(data[0])[None]])[0], atol=1e-5
    )


def test_padding_that_shows_fails_verification(tmp_path, monkeypatch):
    monkeypatch.setattr("armnnc.contract.sizes._is_unmoved", lambda *_: True)
    with pytest.raises(armnnc.VerificationError, match="at T=7, output 'softmax0' is off"):
        Converted(tmp_path, in_one(lambda m, x: m.op("Softmax", x)), dims={"T": [4, 8]})


def test_a_fault_in_a_smaller_graph_fails_verification(tmp_path):
    model = Converted(tmp_path, in_one(lambda m, x: m.op("Mul", x, W(2, 1))), dims={"T": [4, 8]})
    layer = model.network.variants[0].layers[0]
    layer.descriptor = type(layer.descriptor)(armnnc.network.BinaryOperation.Add)
    armnnc.save(model.network, model.file)
    with pytest.raises(armnnc.VerificationError, match="in the graph for T=4"):
        armnnc.verify(model.source, model.file)


def test_a_held_input_is_sent_once_and_checked(tmp_path, monkeypatch):
    m = OnnxMaker()
    content = m.pack(
        m.op("Add", m.input("x", (1, "T")), m.op("Gather", np.float32([1, 2]), m.input("id", (1,), "int64")), out="y")
    )
    file, sent, run = Converted(tmp_path, content, dims={"T": [2, 4]}).file, [], Runner.run_graph
    monkeypatch.setattr(
        Runner, "run_graph", lambda self, graph, changed, at: sent.append([*changed]) or run(self, graph, changed, at)
    )
    with Session(file, runner=runner()) as session:
        with pytest.raises(UsageError, match="lacks the input 'id'"):
            session.run({"x": [0]})
        with pytest.raises(UsageError, match="outside -2 to 1"):
            session.hold({"id": 2})
        session.hold({"id": 1})
        runs = [{"x": [0]}, {"x": [0, 0, 0]}, {"x": [0], "id": 0}, {"x": [0]}]
        assert [session.run(each)["y"].max() for each in runs] == [2, 2, 1, 2]
    assert sent == [["x", "id"], ["x"], ["x", "id"], ["x", "id"]]


def test_the_other_commands_know_the_sizes(tmp_path):
    source, files = centred_convolution(), [tmp_path / f"{name}.armnn" for name in "abc"]
    for file, sizes in zip(files, ([4, 64], [8, 64])):
        armnnc.convert(source, file, dims={"T": sizes}, verify=False)
    assert [armnnc.inspect(files[0], dims=dims)["inputs"][0]["shape"][2] for dims in ({}, {"T": 3})] == [64, 4]
    short, long = (armnnc.profile(files[0], runner("CpuAcc"), backend="CpuAcc", dims={"T": n}) for n in (4, 5))
    assert short.median < long.median
    assert b"varies in the file: T" in command("profile", files[0], "--dim", "t=4", status=2).stderr
    changes = [(each.change, each.subject) for each in armnnc.diff(*files[:2]).bindings]
    assert changes == [("removed", "the graph for T=4"), ("added", "the graph for T=8")]
    network = armnnc.load(files[0])
    network.variants[0].outputs.reverse()
    armnnc.save(network, files[2])
    assert armnnc.diff(files[0], files[2]).bindings[0].subject.endswith("of the graph for T=4")
