"""Whole jobs through a Session: decoders that read prompts, and models whose inputs have any length.

Verification is off, so that the contract's trials and the open lengths must be right by themselves.
"""

import random
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import armnnc
from armnnc.network.tensor import Array
from armnnc.runner.building import debian_runner
from tools.campaign.trial import Outcome, Target
from tools.decoder_maker import Decoder
from tools.onnx_maker import OnnxMaker

_CHANNELS, _TOLERANCE = 4, 1e-3
# The inputs of a run, and the source's first output.
Run = tuple[dict[str, Array], Array]
Weights = Callable[..., Array]


class Job(NamedTuple):
    traits: tuple[str, ...]
    source: bytes
    options: dict[str, Any]
    runs: list[Run]

    def outcome(self, target: Target, file: Path) -> Outcome:
        report = armnnc.convert(self.source, file, verify=False, backend=target.backend, **self.options)
        takes_fewer = any(note.kind == "warning" for note in report.notes)
        with armnnc.Session(file, backend=target.backend, runner=debian_runner(*target)) as session:
            for number, (inputs, want) in enumerate(self.runs):
                try:
                    got = next(iter(session.run(inputs).values()))
                except armnnc.UsageError:
                    if takes_fewer:
                        return Outcome("refused", "the file does not take every length")
                    raise
                if got.shape != want.shape:
                    return Outcome("wrong", f"run {number} has shape {got.shape}, not {want.shape}")
                if not np.allclose(got, want, rtol=0, atol=_TOLERANCE * max(np.abs(want).max(), 1)):
                    return Outcome("wrong", f"run {number} is off by {np.abs(got - want).max():.3g}")
        return Outcome("right")


def _decoder(dice: random.Random, rng: np.random.Generator) -> Job:
    def toss() -> bool:
        return dice.random() < 0.5

    key_heads = dice.randint(1, 3)
    # Only a large cache is multiplied apart from its new rows.
    features, room = (96, 200) if dice.random() < 0.2 else (dice.choice([2, 4, 8]), dice.randint(6, 20))
    form = Decoder(
        layers=dice.randint(1, 2),
        heads=key_heads * dice.randint(1, 3),
        key_heads=key_heads,
        features=features,
        mask=toss(),
        positions=toss(),
        encoder=toss() and toss(),
        window=dice.choice([None, None, 3]),
        seed=dice.randrange(1000),
    )
    dims = {"past": room, "tokens": dice.choice([[1], [1, 4], [2, 5]])}
    held = {}
    if form.encoder:
        dims["frames"] = dice.choice([[5], [3, 7]])
        held["heard"] = rng.normal(size=(1, 5, form.width)).astype("f4")
    tokens = rng.integers(form.words, size=min(room + 1, 21))
    logits = form.logits(tokens.tolist(), held.get("heard"))
    cuts = range(1, len(tokens)) if dims["tokens"] == [1] else sorted(dice.sample(range(1, len(tokens)), 3))
    parts = [slice(*each) for each in pairwise([0, *cuts, len(tokens)])]
    runs = [(held | {"input_ids": tokens[None, part]}, logits[:, part]) for part in parts]
    traits = [name for name in ("mask", "positions", "encoder", "window") if getattr(form, name)]
    return Job(("decoder", *traits), form.pack(), {"kv_cache": True, "dims": dims}, runs)


def _recurrence(m: OnnxMaker, x: str, w: Weights) -> str:
    steps = m.op("Transpose", x, perm=[2, 0, 1])
    weights = (w(2, 3 * _CHANNELS, _CHANNELS) for _ in range(2))
    both = m.op("GRU", steps, *weights, hidden_size=_CHANNELS, direction="bidirectional")
    return str(m.op("Transpose", m.op("ReduceSum", both, [1], keepdims=0), perm=[1, 2, 0]))


def _attention(m: OnnxMaker, x: str, w: Weights) -> str:
    scores = m.op("MatMul", m.op("Transpose", x, perm=[0, 2, 1]), m.op("Tanh", x))
    return str(m.op("MatMul", x, m.op("Softmax", scores, axis=1)))


# Each takes and gives [1, channels, length].
_STEPS: dict[str, Callable[[OnnxMaker, str, Weights], Any]] = {
    "conv": lambda m, x, w: m.op("Conv", x, w(_CHANNELS, _CHANNELS, 3), w(_CHANNELS), pads=[1, 1]),
    "strided": lambda m, x, w: m.op("Conv", x, w(_CHANNELS, _CHANNELS, 3), pads=[1, 1], strides=[2]),
    "transposed": lambda m, x, w: m.op("ConvTranspose", x, w(_CHANNELS, _CHANNELS, 3), w(_CHANNELS), strides=[2]),
    "max_pool": lambda m, x, w: m.op("MaxPool", x, kernel_shape=[3], pads=[1, 1]),
    "average_pool": lambda m, x, w: m.op("AveragePool", x, kernel_shape=[3], pads=[1, 1]),
    "centred": lambda m, x, w: m.op("Sub", x, m.op("ReduceMean", x, [2])),
    "below_peak": lambda m, x, w: m.op("Sub", x, m.op("ReduceMax", x, [2])),
    "softmax": lambda m, x, w: m.op("Softmax", x, axis=2),
    "sigmoid": lambda m, x, w: m.op("Sigmoid", x),
    "running_sum": lambda m, x, w: m.op("CumSum", x, 2),
    "reversed": lambda m, x, w: m.op("Slice", x, [-1], [-(2**40)], [2], [-1]),
    "beside_last": lambda m, x, w: m.op("Add", x, m.op("Gather", x, [-1], axis=2)),
    "joined": lambda m, x, w: m.op("Concat", x, w(1, _CHANNELS, 2), x, axis=2),
    "padded": lambda m, x, w: m.op("Pad", x, [0, 0, 1, 0, 0, 2], 0.5),
    "recurrence": _recurrence,
    "attention": _attention,
}


def _any_length(dice: random.Random, rng: np.random.Generator) -> Job:
    def weights(*shape: int) -> Array:
        return (rng.normal(size=shape) / 2).astype("f4")

    def runs() -> Iterator[Run]:
        session = onnxruntime.InferenceSession(source)
        for length in (sizes[-1], *dice.choices(range(1, sizes[-1]), k=4)):
            inputs = {"x": weights(1, _CHANNELS, length)}
            yield inputs, session.run(None, inputs)[0]

    m = OnnxMaker()
    x = m.input("x", (1, _CHANNELS, "T"))
    steps = dice.choices(list(_STEPS), k=dice.randint(1, 4))
    for step in steps:
        x = _STEPS[step](m, x, weights)
    source, sizes = m.pack(x), sorted(dice.sample(range(2, 14), 2))
    return Job(tuple(steps), source, {"dims": {"T": sizes}}, list(runs()))


def draw_job(seed: int) -> Job:
    dice = random.Random(f"job {seed}")
    return dice.choice([_decoder, _any_length, _any_length])(dice, np.random.default_rng(seed))
