"""The programs in docs/examples, on the real Arm NN."""

import shlex
import subprocess
import sys

import numpy as np
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import armnnc
from tests.support.command import ONNX, SAMPLES, command, saved
from tests.support.oracle import ROOT, runner
from tests.support.sources import run_source
from tests.support.streaming import HIDDEN, WORDS, decoder, generated_by_the_source, int8_lstm, streamed_by_litert

EXAMPLES = ROOT / "docs/examples"


def example(name, *arguments, **options):
    words = [sys.executable, EXAMPLES / name, *map(str, arguments), "--runner", runner("CpuAcc")]
    return subprocess.check_output(words, **options)


def test_pictures_are_classified_from_their_bytes(tmp_path):
    file, pictures = tmp_path / "classifier.armnn", sorted(SAMPLES.glob("pictures/*.png"))
    command("convert", ONNX, "-o", file, "--pixels", "rgb", "--mean", 0, "--std", 255, "--no-verify")
    command("header", file)
    runner()
    flags = shlex.split(command("runner", "flags", "--target", "23.08").stdout.decode())
    sources = [EXAMPLES / "classify.cpp", f"-I{tmp_path}", "-Wall", "-Werror"]
    subprocess.run(["g++", *sources, *flags, "-o", tmp_path / "classify"], check=True)
    frames = b"".join(Image.open(picture).tobytes() for picture in pictures)
    done = subprocess.run([tmp_path / "classify", file, "CpuRef"], input=frames + b"cut", capture_output=True)
    (scores,) = run_source(ONNX.read_bytes(), [np.frombuffer(frames, np.uint8).reshape(-1, 1, 8, 8) / np.float32(255)])
    printed = np.array(done.stdout.split(), float).reshape(-1, 2)
    np.testing.assert_allclose(printed, np.stack([scores.argmax(1), scores.max(1)], 1), atol=1e-4)
    assert (done.returncode, done.stderr) == (1, b"a frame has 64 bytes\n")


def test_frames_are_streamed(tmp_path):
    content, frames = int8_lstm(), np.random.default_rng(0).integers(-128, 128, (12, 1, 1, 5))
    armnnc.convert(saved(tmp_path, content), tmp_path / "m.armnn", verify=False)
    results = example("stream.py", tmp_path / "m.armnn", input=np.float32((frames + 5) * 0.02).tobytes())
    stored = np.frombuffer(results, np.float32) / HIDDEN.scale + HIDDEN.zero
    assert np.abs(stored - streamed_by_litert(content, frames).ravel()).max() < 2.01


def text_of(tokens):
    return " ".join(f"w{token}" for token in tokens)


def test_text_is_generated_with_and_without_a_reader_for_the_prompt(tmp_path):
    for name, tokens in (("decoder", 1), ("reader", 4)):
        source = saved(tmp_path, decoder(tokens=tokens))
        armnnc.convert(source, tmp_path / f"{name}.armnn", kv_cache=True, dims={"past": 24}, verify=False)
    tokenizer = Tokenizer(models.WordLevel({f"w{token}": token for token in range(WORDS)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    prompt = list(range(7, 17))
    arguments = ["decoder.armnn", "tokenizer.json", text_of(prompt), "--tokens", 100]
    wanted = text_of(generated_by_the_source(prompt, 16))  # until the cache is full
    for flags in ([], ["--reader", "reader.armnn"]):
        assert example("generate.py", *arguments, *flags, cwd=tmp_path, text=True) == f"{wanted}\n"
