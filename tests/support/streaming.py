"""Models that remember from run to run, and what their own runtimes make of a stream."""

from dataclasses import replace

import numpy as np
import onnxruntime

from tests.cases.tflite.recurrent import accumulator
from tests.cases.tflite.rows import S8, S16, TANH, W8, bias, state
from tests.support.sources import invoke, litert
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

WORDS, WIDTH, LAYERS = 50, 8, 2
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
HIDDEN = S8(scale=1 / 100, zero=-20)


def running_total():
    """Its variable starts at 1, 2, 3."""
    m = Maker()
    m.output(accumulator(m))
    return m.pack()


def int8_lstm():
    """It takes one frame of 5, and its state starts at a zero point that is not 0."""
    m, x = Maker(), replace(S8(1, 1, 5, scale=0.02), name="frame")
    matrices = [W8(4, size) for size in (5, 4) for _ in range(4)]
    result = m.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *[m.input(x), *matrices, None, None, None, *(bias(4, x, w) for w in matrices[:4]), None, None],
        *[state(1, 4, like=HIDDEN), state(1, 4, like=S16(scale=2**-11)), None, None, None, None],
        out=replace(HIDDEN, name="result"),
        intermediates=[*(Spec((0,), "float32") for _ in range(4)), replace(HIDDEN, shape=(0,))],
        fused_activation_function=TANH,
    )
    m.output(result)
    return m.pack()


def streamed_by_litert(content, frames):
    interpreter = litert(content)
    return np.stack([invoke(interpreter, [frame])[0] for frame in frames])


def decoder(past="past_key_values.{}", present="present.{}", *, tokens=1, mask="attention_mask"):
    """One head of attention in each layer, for some new `tokens`.

    It has the inputs of Optimum's exports, unless its `mask` is a "bias" to add to the scores, or "is_padding".
    """
    m, rng, total = OnnxMaker(), np.random.default_rng(1), f"past + {tokens}"

    def weights(*shape):
        return rng.normal(size=shape).astype(np.float32)

    ids = m.input("input_ids", ("batch", tokens), "int64")
    if mask == "bias":
        hidden = m.input(mask, ("batch", tokens, total))
    else:
        given = m.op("Cast", m.input(mask, ("batch", total), "bool" if mask == "is_padding" else "int64"), to=1)
        hidden = m.op("Unsqueeze", m.op("Mul", given if mask == "is_padding" else m.op("Sub", 1.0, given), -1e9), [1])
    if tokens > 1 and mask != "bias":
        later = np.triu(np.full((tokens, tokens), -1e9, np.float32), 1)
        earlier = m.op("Mul", m.op("Slice", hidden, [0], [-tokens], [2]), np.zeros((1, tokens, 1), np.float32))
        hidden = m.op("Add", hidden, m.op("Concat", earlier, later[None], axis=2))
    places = m.op("Gather", weights(64, WIDTH), m.input("position_ids", ("batch", tokens), "int64"))
    x = m.op("Add", m.op("Gather", weights(WORDS, WIDTH), ids), places)
    for names in zip(CACHES[::2], CACHES[1::2]):
        new = [m.op("MatMul", x, weights(WIDTH, WIDTH) / 3) for _ in names]
        keys, values = (
            m.op("Concat", m.input(past.format(name), ("batch", "past", WIDTH)), part, axis=1, out=present.format(name))
            for name, part in zip(names, new)
        )
        scores = m.op("Add", m.op("MatMul", x, m.op("Transpose", keys, perm=[0, 2, 1])), hidden)
        x = m.op("Tanh", m.op("Add", x, m.op("MatMul", m.op("Softmax", scores), values)))
    return m.pack(m.op("MatMul", x, weights(WIDTH, WORDS), out="logits"), *map(present.format, CACHES))


def logits_of_the_source(tokens, window=None):
    """For each token. The caches start empty and grow, and keep the newest `window` positions."""
    session, found = onnxruntime.InferenceSession(decoder()), []
    caches = [np.zeros((1, 0, WIDTH), np.float32)] * len(CACHES)
    for position, token in enumerate(tokens):
        inputs = [np.array([[token]]), np.ones((1, caches[0].shape[1] + 1), np.int64), np.array([[position]]), *caches]
        logits, *caches = session.run(
            None, {binding.name: array for binding, array in zip(session.get_inputs(), inputs)}
        )
        caches = [cache[:, -window:] if window else cache for cache in caches]
        found.append(logits.ravel())
    return np.stack(found)


def generated_by_the_source(prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits_of_the_source(tokens)[-1].argmax()))
    return tokens


def grouped_attention(room):
    """ONNX Runtime's own attention, which fills its caches from the front. One run takes one token's 8 features."""
    m = OnnxMaker()
    x, mask = m.input("x", (1, 1, 8)), m.input("attention_mask", (1, room), "int64")
    last = m.op("Cast", m.op("Sub", m.op("ReduceSum", mask, [1], keepdims=0), 1), to=6)
    caches = [m.input(f"past_{kind}", (1, 1, room, 8)) for kind in ("key", "value")]
    m.op(
        "com.microsoft.GroupQueryAttention", x, x, x, *caches, last, np.int32(room), out=3, num_heads=1, kv_num_heads=1
    )
    m.graph.node[-1].output[:] = made = ["y", "present_key", "present_value"]
    return m.pack(*made)


def centred_convolution(length="T"):
    """It has no mask, its mean runs over the whole length, and its stride halves that."""
    m, rng = OnnxMaker(), np.random.default_rng(0)
    x = m.op("Conv", m.input("x", (1, 2, length)), rng.normal(size=(3, 2, 3)).astype("f4"), pads=[1, 1], strides=[2])
    mean = m.op("ReduceMean", x, [2], out="mean")
    return m.pack(m.op("Sub", x, mean, out="y"), mean)
