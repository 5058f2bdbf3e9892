"""The programs in docs/examples, on the real Arm NN."""

import shlex
import subprocess
import sys

import numpy as np
import soundfile
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

import armnnc
from tests.support.command import ONNX, SAMPLES, command, saved
from tests.support.oracle import ROOT, runner
from tests.support.sources import run_source
from tests.support.streaming import HIDDEN, WORDS, int8_lstm, streamed_by_litert
from tools.decoder_maker import Decoder
from tools.onnx_maker import OnnxMaker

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


def save_tokenizer(folder, *special):
    words = [*(f"w{token}" for token in range(WORDS - len(special))), *special]
    tokenizer = Tokenizer(models.WordLevel({word: token for token, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(special))
    tokenizer.save(str(folder / "tokenizer.json"))


def continued(form, tokens, count, heard=None):
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(int(form.logits(tokens, heard)[0, -1].argmax()))
    return tokens


def test_text_is_generated(tmp_path):
    sizes = {"past": 24, "tokens": [1, 4]}
    armnnc.convert(saved(tmp_path, Decoder().pack()), tmp_path / "m.armnn", kv_cache=True, dims=sizes, verify=False)
    save_tokenizer(tmp_path)
    prompt = range(7, 17)
    text = example(
        "generate.py", "m.armnn", "tokenizer.json", text_of(prompt), "--tokens", 100, cwd=tmp_path, text=True
    )
    assert text == f"{text_of(continued(Decoder(), prompt, 16))}\n"  # until the cache is full


def test_sound_is_transcribed(tmp_path):
    """A tone of 1 kHz lies in the 27th of Whisper's 80 bands, and this encoder hears only whether it does."""
    form, m = Decoder(mask=False, positions=False, encoder=True, seed=3), OnnxMaker()
    heard = np.random.default_rng(0).normal(size=(80, 1, 2, form.width)).astype("f4")
    band = m.op("ArgMax", m.op("ReduceMean", m.input("input_features", (1, 80, 100)), [0, 2], keepdims=0), keepdims=0)
    encoder = m.pack(m.op("Gather", heard, band, out="last_hidden_state"))
    armnnc.convert(saved(tmp_path, encoder), tmp_path / "encoder.armnn", verify=False)
    content, sizes = form.pack(), {"past": 9, "tokens": 1, "frames": 2}
    armnnc.convert(content, tmp_path / "decoder.armnn", kv_cache=True, dims=sizes, verify=False)
    save_tokenizer(tmp_path, "<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
    soundfile.write(tmp_path / "tone.wav", np.sin(np.arange(12000) * 2 * np.pi / 16) / 2, 16000)
    text = example(
        "transcribe.py", "encoder.armnn", "decoder.armnn", "tokenizer.json", "tone.wav", cwd=tmp_path, text=True
    )
    tokens = list(range(WORDS - 4, WORDS))
    while len(tokens) <= 10 and tokens[-1] != WORDS - 5:
        tokens.append(int(form.logits(tokens, heard[26])[0, -1, : WORDS - 4].argmax()))
    assert len(tokens) > 6 and text == f"{text_of(token for token in tokens[4:] if token != WORDS - 5)}\n"
