"""Bad input, through the real command: one message that names the cause, and nothing lost."""

import gzip
import io
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import onnx
import pytest

import armnnc
from tests.support.command import BIN, ONNX, SAMPLES, TFLITE, command, relu_model, saved
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"x" * 99)
    return content.getvalue()


def onnx_text(body):
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]> g (float[2] x) => (float[2] y) ' + body
    ).SerializeToString()


def damaged_tflite(damage):
    m = Maker()
    m.output(m.op("ADD", m.input(Spec((2,))), [1.0, 2.0]))
    damage(m)
    return m.pack()


def short_weights():
    m = OnnxMaker()
    y = m.op("Add", m.input("x", (2,)), [1.0, 2.0])
    m.graph.initializer[0].raw_data = bytes(7)
    return m.pack(y)


BAD_FILES = {
    "is empty": lambda: b"",
    "git lfs pull": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n",
    "HTML page": lambda: b"\n\n<!DOCTYPE html>\n<html>",
    "archive": lambda: zipped("model.onnx"),
    "unpack it": lambda: gzip.compress(ONNX.read_bytes()),
    "torch.onnx.export": lambda: zipped("model/data.pkl"),
    "PyTorch checkpoint": lambda: pickle.dumps({"weight": 1}, 2),
    "from_keras_model": lambda: b"\x89HDF\r\n\x1a\n" + bytes(99),
    "Keras model": lambda: zipped("metadata.json"),
    "TensorFlow graph or checkpoint": lambda: bytes(99) + b"\x57\xfb\x80\x8b\x24\x75\x47\xdb",
    "safetensors": lambda: (2).to_bytes(8, "little") + b'{"w":1}',
    "is a .armnn file already": (SAMPLES.parent / "tests/data/stored-0.1.armnn").read_bytes,
    "truncated or damaged TfLite": lambda: TFLITE.read_bytes()[:2000],
    "truncated or damaged ONNX": lambda: ONNX.read_bytes()[:2000],
    "not a TfLite, ONNX or .armnn file": lambda: b"hello, world\n",
    "on a cycle": lambda: onnx_text("{ a = Add(x, y) y = Relu(a) }"),
    "nothing makes the tensor 'ghost'": lambda: onnx_text("{ y = Add(x, ghost) }"),
    "two nodes write the same tensor": lambda: onnx_text("{ y = Relu(x) y = Tanh(x) }"),
    "does not fit float [2]": short_weights,
    "needs 12 bytes, but its buffer has 8": lambda: damaged_tflite(lambda m: setattr(m.raw.tensors[1], "shape", [3])),
    "tensor index is out of range": lambda: damaged_tflite(lambda m: setattr(m.raw.operators[0], "inputs", [0, 9])),
    "past the end of the file": lambda: damaged_tflite(
        lambda m: vars(m.raw_model.buffers[1]).update(data=None, offset=9999, size=8)
    ),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_for_what_it_is(cause, tmp_path):
    source, existing = saved(tmp_path, BAD_FILES[cause](), "m.onnx"), saved(tmp_path, b"precious", "m.armnn")
    (line,) = command("convert", source, status=4).errors.splitlines()
    assert cause in line
    assert existing.read_bytes() == b"precious"
    assert sorted(os.listdir(tmp_path)) == ["m.armnn", "m.onnx"]


def test_missing_files_and_folders(tmp_path):
    assert "No such file" in command("convert", tmp_path / "nothing.onnx", status=4).errors
    saved(tmp_path, b"", "saved_model.pb")
    assert "from_saved_model" in command("convert", tmp_path, status=4).errors


@pytest.mark.parametrize("verb", [["inspect"], ["check"], ["verify", TFLITE], ["run", "-o", os.devnull]])
def test_a_truncated_armnn_file(verb, tmp_path):
    armnnc.convert(TFLITE, file := tmp_path / "m.armnn", verify=False)
    file.write_bytes(file.read_bytes()[:-100])
    assert "truncated or damaged .armnn" in command(*verb, file, status=4).errors


@pytest.fixture
def external(tmp_path):
    """A function that saves a model whose weights are said to lie at some location."""
    (folder := tmp_path / "model").mkdir()
    for path in (folder / "weights.bin", tmp_path / "secret.bin"):
        np.array([5, 7], "f4").tofile(path)

    def save(location, **entries):
        m = OnnxMaker()
        tensor = m.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1)
        for key, value in {"location": location, **entries}.items():
            tensor.external_data.add(key=key, value=str(value))
        return saved(folder, m.pack(m.op("Add", m.input("x", (2,)), "w")), "m.onnx")

    return save


def test_external_data(external, tmp_path):
    command("convert", external("weights.bin"), "-o", tmp_path / "m.armnn")
    assert next(iter(armnnc.run(tmp_path / "m.armnn", {"x": [1, 1]}).values())).tolist() == [6, 8]
    assert "is missing" in command("convert", external("gone.bin"), status=4).errors
    assert "too short" in command("convert", external("weights.bin", offset=4, length=8), status=4).errors
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "secret.bin")
    for location in ("../secret.bin", tmp_path / "secret.bin", "link.bin"):
        assert "outside the model's folder" in command("convert", external(location), status=4).errors
    assert (
        "from a pipe"
        in command("convert", "-", "-o", os.devnull, input=external("weights.bin").read_bytes(), status=4).errors
    )
    assert (
        "itself" in command("convert", external("weights.bin"), "-o", tmp_path / "model/weights.bin", status=4).errors
    )


def test_destinations_that_cannot_be_written(tmp_path):
    source = saved(tmp_path, TFLITE.read_bytes())
    (tmp_path / "link").symlink_to(source)
    causes = {
        tmp_path / "no/such.armnn": "No such file",
        tmp_path: "is a directory",
        "/dev/full": "No space left",
        source: "itself",
        tmp_path / "link": "itself",
    }
    for destination, cause in causes.items():
        assert cause in command("convert", source, "-o", destination, "--no-verify", status=4).errors
    assert source.read_bytes() == TFLITE.read_bytes()


def test_a_disk_that_fills_up_leaves_the_old_file(tmp_path):
    existing = saved(tmp_path, b"precious")
    done = command(
        "convert",
        TFLITE,
        "-o",
        existing,
        "--no-verify",
        status=4,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)),
    )
    assert "cannot write" in done.errors
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]


def chain(length):
    m = OnnxMaker()
    x = m.input("x", (1, 4))
    for position in range(length):
        x = m.op(("Tanh", "Neg")[position % 2], x)
    return m.pack(x)


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_partial_file(interruption, tmp_path):
    source = saved(tmp_path, chain(20_000))
    process = subprocess.Popen(
        [BIN / "armnnc", "convert", source],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(os.listdir(tmp_path)) == 1 and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(interruption)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, os.listdir(tmp_path)) == (130, ["model"])


def test_a_chain_of_50000_layers_converts(tmp_path):
    command("convert", saved(tmp_path, chain(50_000)), "--no-verify")
    assert len(armnnc.load(tmp_path / "model.armnn").layers) == 50_000


def terabyte_fill():
    m = Maker()
    m.output(m.op("ADD", m.input(Spec((1,))), m.op("FILL", [2**20, 2**18], 1.0, out=Spec())))
    return m.pack()


HUGE = (
    "big = Constant<value_ints=[1048576, 262144]>() n = Constant<value_int=274877906944>() "
    "one = Constant<value_int=1>()"
)
GREEDY = {
    "fill": terabyte_fill,
    "constant": lambda: onnx_text(f"{{ {HUGE} c = ConstantOfShape(big) y = ReduceSum(c) }}"),
    "range": lambda: onnx_text(f"{{ {HUGE} y = Range(one, n, one) }}"),
    "tile": lambda: onnx_text(f"{{ {HUGE} c = Constant<value = float[2,1] {{1,2}}>() y = Tile(c, big) }}"),
    "pad": lambda: onnx_text('{ p = Constant<value_ints=[0, 274877906944]>() y = Pad<mode="edge">(x, p) }'),
    "outer product": lambda: onnx_text(
        "{ n = Constant<value_int=999999>() one = Constant<value_int=1>() r = Range(one, n, one) s = "
        "Constant<value_ints=[-1,1]>() c = Reshape(r, s) y = Mul(r, c) }"
    ),
    "window": lambda: onnx_text(f"{{ {HUGE} y = HannWindow(n) }}"),
    "loop": lambda: onnx_text(
        f"{{ {HUGE} y = Loop<body = b (int64 i, bool c, float[2] v) => (bool c, float[2] w) "
        '{ w = Neg(v) }>(n, "", x) }'
    ),
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_tiny_model_that_asks_for_too_much_is_refused_before_allocating(name, tmp_path):
    source = saved(tmp_path, GREEDY[name]())
    assert source.stat().st_size < 1024
    done = command(
        "convert", source, status=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    )
    assert "limit" in done.errors


def test_an_input_too_large_for_arm_nn(tmp_path):
    assert "too large" in command("convert", saved(tmp_path, relu_model(shape=(2**20, 2**20))), status=3).errors


def test_an_input_that_the_model_declares_empty_is_left_out(tmp_path):
    m = Maker()
    m.input(Spec((0, 3)))
    m.output(m.op("RELU", m.input(Spec((2,)))))
    assert "leaves out input 't0'" in command("convert", saved(tmp_path, m.pack())).errors


def test_fuzzing_finds_no_fault():
    done = subprocess.run(
        [sys.executable, "-m", "tools.fuzz", "--rounds", "400"], cwd=SAMPLES.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(
        f"{reader:8}{outcome}" in done.stdout
        for reader in ("tflite", "onnx", "armnn")
        for outcome in ("accepted", "InvalidModelError")
    )
