"""Whole jobs on trained models: through a Session on CpuAcc, beside ONNX Runtime on the same emulated core.

The folder is what `benchmarks.trained_models` writes; the other models come from Hugging Face. Each job must give the
source's answers, or it fails. Our count is of the runner's whole process, so carrying caches and moving tensors count
too. For an int8 file, the peer runs ONNX Runtime's dynamic quantisation. Figures are millions of Arm instructions.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic

import armnnc
from benchmarks.judging import Tensors, noise_share
from benchmarks.peers import peer_instructions
from benchmarks.sources import OnnxSource
from benchmarks.threads import Counter, counted_session

QUERIES = (6, 7, 8, 9, 11, 14, 18, 27, 55, 120)
ROOM, PROMPT, GROUP = 256, 64, 32
LEAST_TOKENS_KEPT = 0.92
# BERT's first and last tokens. Those of words are higher.
START, END = 101, 102


class Figure(NamedTuple):
    what: str
    ours: int
    theirs: int


class WrongAnswerError(Exception):
    pass


def require_near(what: str, got: np.ndarray, want: np.ndarray, share: float) -> None:
    if got.size != want.size or not noise_share(got, want, 0) <= share:
        raise WrongAnswerError(f"{what} is not the source's")


def counted_run(session: armnnc.Session, counter: Counter, inputs: Any) -> tuple[Tensors, int]:
    before = counter.so_far().sum()
    return session.run(inputs), int(counter.so_far().sum() - before)


def convert(source: Path, file: Path, data: Path | None, **options: Any) -> None:
    """With `data`, to int8."""
    verification = armnnc.VerifyOptions(data=[data] if data else [])
    armnnc.convert(source, file, backend="CpuAcc", int8=bool(data), verification=verification, **options)


def for_the_peer(source: Path, file: Path, int8: bool) -> Path:
    if not int8:
        return source
    quantize_dynamic(source, file.with_suffix(".onnx"), op_types_to_quantize=["MatMul", "Gemm"], per_channel=True)
    return file.with_suffix(".onnx")


def empty_caches(source: Path) -> Tensors:
    inputs = onnxruntime.InferenceSession(source).get_inputs()
    return {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), "f4") for each in inputs if "past" in each.name}


def as_past(outputs: Tensors) -> Tensors:
    return {name.replace("present", "past_key_values"): each for name, each in outputs.items() if "present" in name}


def say_memory(file: Path, counter: Counter) -> None:
    print(f"  a file of {file.stat().st_size / 1e6:.0f} MB, and {counter.resident_megabytes():.0f} MB resident")


def search(trained: Path, file: Path, *, int8: bool) -> Iterator[Figure]:
    """Queries and passages of their natural lengths, through MiniLM."""
    source = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def texts(role: str, lengths: tuple[int, ...]) -> Iterator[Tensors]:
        words = np.load(trained / f"minilm.{role}.npz")["input_ids"].ravel()
        for index, length in enumerate(lengths):
            ids = np.array([[START, *np.roll(words[words > END], -37 * index)[: length - 2], END]])
            yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    calibration, data = list(texts("calibration", (6, 11, 19, 40, 75, 128) * 8)), file.with_suffix(".npz")
    rows = {name: [each[name][0] for each in calibration] for name in calibration[0]}
    np.savez(data, **{name: [np.pad(row, (0, 128 - len(row))) for row in each] for name, each in rows.items()})
    convert(source, file, data if int8 else None, dims={"sequence_length": [8, 16, 32, 64, 128]})
    runs, runtime, total = list(texts("test", QUERIES)), OnnxSource(source, {}, tuned=False), 0
    with counted_session(file) as (session, counter):
        for inputs in runs:
            session.run(inputs)  # the first run of a size loads it
            outputs, count = counted_run(session, counter, inputs)
            got, want = outputs["last_hidden_state"], runtime(inputs)["last_hidden_state"]
            require_near("an embedding", *((got.mean(1), want.mean(1), 0.1) if int8 else (got, want, 1e-3)))
            total += count
        say_memory(file, counter)
    yield Figure("ten texts", total, sum(peer_instructions(for_the_peer(source, file, int8), runs)))


def chat(trained: Path, file: Path, *, int8: bool) -> Iterator[Figure]:
    """SmolLM2 reads a prompt, and then one token at a time. Our step costs the same however full the cache is."""
    source = trained / "chat/smollm2.onnx"
    tokens = np.load(source.with_suffix(".test.npz"))["input_ids"][0]
    dims = {"past_sequence_length": ROOM - 1, "sequence_length": [1, GROUP]}
    convert(source, file, source.with_suffix(".calibration.npz") if int8 else None, kv_cache=True, dims=dims)
    runtime, empty = OnnxSource(source, {}, tuned=False), empty_caches(source)

    def step(start: int, end: int, past: Tensors) -> Tensors:
        mask, positions = np.ones((1, end), np.int64), np.arange(start, end)[None]
        return {"input_ids": tokens[None, start:end], "attention_mask": mask, "position_ids": positions, **past}

    want = runtime(step(0, ROOM, empty))["logits"][0]
    with armnnc.Session(file) as session:
        got = np.concatenate([session.run({"input_ids": [token]})["logits"][0] for token in tokens[:ROOM]])
    print(f"  {(kept := np.mean(got.argmax(1) == want.argmax(1))):.1%} of {ROOM} next tokens are the source's")
    if kept < LEAST_TOKENS_KEPT:
        raise WrongAnswerError("too many next tokens differ")
    with counted_session(file) as (session, counter):
        for ids in (tokens[:GROUP], tokens[:1]):  # the first run of a size loads it
            session.run({"input_ids": ids.tolist()})
        session.reset()
        _, prompt = counted_run(session, counter, {"input_ids": tokens[:PROMPT].tolist()})
        # The first token also carries the caches over from the prompt's size, so the second is the typical one.
        for position in (PROMPT, PROMPT + 1):
            outputs, token = counted_run(session, counter, {"input_ids": [tokens[position]]})
            logits = (each - each.mean() for each in (outputs["logits"], want[position]))
            require_near(f"token {position}", *logits, 0.35 if int8 else 1e-3)
        say_memory(file, counter)
    half = ROOM // 2
    runs = [step(half, half + 1, as_past(runtime(step(0, half, empty)))), step(0, PROMPT, empty)]
    their_token, their_prompt = peer_instructions(for_the_peer(source, file, int8), runs)
    yield Figure(f"a prompt of {PROMPT}", prompt, their_prompt)
    yield Figure("a token, with the cache half full", token, their_token)


def transcribe(trained: Path, file: Path) -> Iterator[Figure]:
    """Whisper-tiny's merged decoder, on as much as its encoder makes of half a minute."""
    source = Path(hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"))
    heard = {"encoder_hidden_states": np.random.default_rng(0).standard_normal((1, 1500, 384), np.float32)}
    dims = {"past_decoder_sequence_length": 63, "decoder_sequence_length": 1}
    convert(source, file, None, kv_cache=True, dims=dims, shapes={name: each.shape for name, each in heard.items()})
    runtime, past = OnnxSource(source, {}, tuned=False), empty_caches(source)
    with counted_session(file) as (session, counter):
        session.hold(heard)
        for position, token in enumerate([1, 502, 50, 7, 1999, 13]):
            inputs = {**past, **heard, "input_ids": np.array([[token]]), "use_cache_branch": np.array([position > 0])}
            wanted = runtime(inputs)
            outputs, count = counted_run(session, counter, {"input_ids": inputs["input_ids"]})
            require_near(f"token {position}", outputs["logits"], wanted["logits"], 1e-3)
            past |= {name: each for name, each in as_past(wanted).items() if ".decoder." in name or not position}
        say_memory(file, counter)
    yield Figure("a token", count, *peer_instructions(source, [inputs]))


JOBS: dict[str, Callable[[Path, Path], Iterator[Figure]]] = {
    "search-float": partial(search, int8=False),
    "search-int8": partial(search, int8=True),
    "transcribe": transcribe,
    "chat-float": partial(chat, int8=False),
    "chat-int8": partial(chat, int8=True),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help=f"of {', '.join(JOBS)}")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    chosen, failed = [name for name in JOBS if fnmatch(name, given.only)], False
    print(f"{'':44}{'ours':>10}{'peer':>10}{'ratio':>8}")
    for name in chosen:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            try:
                for what, ours, theirs in JOBS[name](given.folder, Path(folder, "model.armnn")):
                    print(f"  {what:42}{ours / 1e6:10.1f}{theirs / 1e6:10.1f}{ours / theirs:8.2f}", flush=True)
            except (WrongAnswerError, armnnc.ArmnncError) as error:
                print(f"  FAILED: {error}", flush=True)
                failed = True
    return int(failed or not chosen)


if __name__ == "__main__":
    sys.exit(main())
