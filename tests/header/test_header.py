"""armnnc header. One program uses all the classes, since compiling takes seconds."""

import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.runner.toolchain import Installation
from tests.cases.weights import reseed
from tests.support.command import TFLITE, command, saved
from tests.support.oracle import runner
from tests.support.sources import run_source
from tests.support.streaming import (
    HIDDEN,
    WORDS,
    centred_convolution,
    decoder,
    grouped_attention,
    int8_lstm,
    logits_of_the_source,
    running_total,
    streamed_by_litert,
)
from tools.decoder_maker import Decoder
from tools.onnx_maker import OnnxMaker

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-Werror"]
TALKER = Decoder(positions=False, encoder=True, layers=1)
TALKING = {"kv_cache": True, "dims": {"past": 11, "tokens": [1, 4], "frames": [3, 6]}}
HOSTILE = '"); exit(1); /* ??/\n\\'


def odd_network():
    """With names that C++ does not take, and each kind of element."""
    network, types = nn.Network(), nn.DataType

    def through(name, info, output):
        given = network.add_input(name, info)
        network.add_output(output, network.add_layer(nn.ReshapeDescriptor(info.shape), given).output)

    through("class", nn.TensorInfo((8,), types.Float16), "errno")
    through("0", nn.TensorInfo((2,), types.Signed32), f"{HOSTILE}n")
    through("a.b", nn.TensorInfo((4,), types.QAsymmU8, nn.Quantization.per_tensor(0.5, 10)), "模型")
    x, zeros = network.add_input("a/b", nn.TensorInfo((2,))), nn.ConstTensor(nn.TensorInfo((2,)), np.zeros(2, "f4"))
    greater = nn.ComparisonDescriptor(nn.ComparisonOperation.Greater)
    network.add_output("isGreater", network.add_layer(greater, x, network.add_constant(zeros)).output)
    return network


def counter():
    """It adds up as many rows of a table as it is told to."""
    m = OnnxMaker()
    count = m.op("Squeeze", m.op("Gather", np.arange(9), m.input("id", (1,), "int64")))
    return m.pack(m.op("ReduceSum", m.op("Cast", m.op("Range", 0, count, 1), to=1), out="total"))


class Program:
    def __init__(self, folder, release):
        self.folder = folder
        reseed()
        self.lstm = int8_lstm()
        caches = {"kv_cache": True, "dims": {"past": 6}}
        for name, content, options in (
            ("total", running_total(), {"target": release}),
            ("lstm", self.lstm, {"target": release}),
            ("decoder", decoder(), caches),
            ("reader", decoder(tokens=4, mask="bias"), caches),
            ("front", grouped_attention(room=3), {"kv_cache": True}),
            ("sized", centred_convolution(), {"dims": {"T": [4, 9]}}),
            ("talker", TALKER.pack(), TALKING),
            ("laconic", TALKER.pack(), TALKING | {"last_logits": True}),
            ("counter", counter(), {"max_rows": 5}),
        ):
            armnnc.convert(saved(folder, content), folder / f"{name}.armnn", verify=False, **options)
        armnnc.save(odd_network(), folder / "odd.armnn")
        for file in folder.glob("*.armnn"):
            armnnc.write_header(file, file.with_suffix(".hpp"))
        armnn = Installation.under(Path(runner(release=release)).with_name("root"))
        armnn.compile(folder / "program", Path(__file__).with_name("program.cpp"), f"-I{folder}", "-O0", *WARNINGS)

    def __call__(self, scene, *numbers):
        """What follows each word, line by line."""
        text = " ".join(map(str, np.concatenate([[], *map(np.ravel, numbers)])))
        printed = subprocess.check_output(["./program", scene], cwd=self.folder, input=text, text=True)
        lines = defaultdict(list)
        for line in printed.splitlines():
            word, _, rest = line.partition(" ")
            lines[word].append(rest)
        return lines


def numbers(lines):
    return np.array(" ".join(lines).split(), float)


def carries_state(program):
    assert program("state")["total"] == ["11 12 13", "21 22 23", "11 12 13"]
    frames = np.random.default_rng(0).integers(-128, 128, (12, 1, 1, 5))
    stored = numbers(program("stream", (frames + 5) * 0.02)["result"]) / HIDDEN.scale + HIDDEN.zero
    assert np.abs(stored - streamed_by_litert(program.lstm, frames).ravel()).max() < 2.01


def decodes(program):
    tokens = np.random.default_rng(0).integers(WORDS, size=10)
    lines = program("decode", tokens)
    np.testing.assert_allclose(numbers(lines["logits"]), logits_of_the_source(tokens, window=6).ravel(), atol=1e-3)
    assert lines["full"] == ["7"] and "the state has nothing" in lines["foreign"][0]

    x = np.random.default_rng(0).normal(size=(3, 8))
    lines = program("front", x)
    wanted = armnnc.run(program.folder / "front.armnn", {"x": x})["y"]
    np.testing.assert_allclose(numbers(lines["y"]), wanted.ravel(), atol=1e-5)
    assert "sees 3 tokens" in lines["full"][0]


def takes_any_length(program):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(1, 2, length)).astype("f4") for length in (9, 3, 6)]
    lines = program("sizes", *(part for x in inputs for part in (x.shape[2], x)), 10)
    wanted = [run_source(centred_convolution(), [x])[0] for x in inputs]
    np.testing.assert_allclose(numbers(lines["y"]), np.concatenate(wanted, None), atol=1e-5)
    assert lines["rows"] == ["5", "2", "3"] and "T may be 1 to 9" in lines["long"][0]

    heard, tokens = rng.normal(size=(1, 5, TALKER.width)).astype("f4"), rng.integers(WORDS, size=12)
    lines = program("prompt", heard, *(part for each in np.split(tokens, [7, 8]) for part in (len(each), each)), 1)
    np.testing.assert_allclose(numbers(lines["logits"]), TALKER.logits(tokens, heard).ravel(), atol=1e-4)
    assert "sees 12 tokens" in lines["full"][0]
    lines = program("last", heard, *(part for each in np.split(tokens, [4, 5]) for part in (len(each), each)))
    wanted = TALKER.logits(tokens, heard)[0, [3, 4, 11]]
    np.testing.assert_allclose(numbers(lines["logits"]), wanted.ravel(), atol=1e-4)


def converts_numbers(program):
    halves = [0, 1 / 3, -2049, 2051, 65519, 1e-7, 6.1e-5, -70000]
    lines = program("names", halves, [2**31 - 1, -7], [-100, 0.25, 0.7, 1000], [-1, 1])
    with np.errstate(over="ignore"):
        assert numbers(lines["half"]).astype("f2").tolist() == np.float16(halves).tolist()
    assert numbers(lines["whole"]) == pytest.approx([2**31 - 1, -7])
    assert (lines["bytes"], lines["greater"]) == (["-5 0.5 0.5 122.5"], ["0 1"])


def keeps_to_the_contract(program):
    lines = program("contract")
    assert lines["total"] == ["6", "10", "10"]
    assert lines["table"][0].startswith("9 in input 'id' is outside -9 to 8")
    assert lines["room"][0].startswith("a length has reached 7, and the file has room for 5")


def explains_mistakes(program):
    network = armnnc.load(program.folder / "lstm.armnn")
    frame = network.inputs[0].value
    frame.info = frame.info.with_type(frame.data_type, nn.Quantization.per_tensor(0.04, -5))
    armnnc.save(network, program.folder / "rescaled.armnn")
    lines = program("mistakes")
    assert lines["missing"] == ["cannot read absent.armnn"] and "new" not in lines
    assert "frame has another shape, type or scale" in lines["other"][0] and "NoSuchAcc" in lines["backend"][0]


def test_the_classes_compile_without_warnings_and_run_on_2308(tmp_path):
    program = Program(tmp_path, "23.08")
    carries_state(program)
    decodes(program)
    takes_any_length(program)
    converts_numbers(program)
    keeps_to_the_contract(program)
    explains_mistakes(program)


def test_the_classes_compile_without_warnings_and_run_on_2008(tmp_path):
    program = Program(tmp_path, "20.08")
    carries_state(program)
    assert "convert the source with --target 20.08" in program("mistakes")["new"][0]


def test_the_command_names_the_header_and_the_class_and_replaces_no_model(tmp_path):
    armnnc.convert(TFLITE, file := tmp_path / "2 my-digits.armnn", verify=False)
    assert "class Model2MyDigits" in command("header", file).errors
    text = file.with_suffix(".hpp").read_text()
    assert "class Model2MyDigits :" in text and "armnnc::Tensor<float, 1, 8, 8, 1> image;" in text
    assert b"class Digits :" in command("header", "-", "--class", "Digits", input=file.read_bytes()).stdout
    assert "cannot be the name" in command("header", file, "--class", "a;b", status=2).errors
    assert "itself" in command("header", file, "-o", file, status=4).errors
    assert "convert it first" in command("header", TFLITE, "-o", tmp_path / "m.hpp", status=4).errors


def test_only_a_header_that_armnnc_wrote_is_replaced(tmp_path):
    armnnc.convert(TFLITE, file := tmp_path / "model.armnn", verify=False)
    for _ in range(2):
        command("header", file)
    (tmp_path / "model.hpp").write_text(mine := "#pragma once\n")
    assert "did not write it" in command("header", file, status=4).errors
    assert (tmp_path / "model.hpp").read_text() == mine
