"""Writes decoders as exporters do: with caches that grow, repeated heads, and shapes worked out in the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from armnnc.network.tensor import Array
from tools.onnx_maker import OnnxMaker

_PLACES = 256
_LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Decoder:
    """Without `positions` it counts the rows of its cache. With an `encoder` it is merged, as Optimum's are."""

    layers: int = 2
    heads: int = 4
    key_heads: int = 2
    features: int = 4
    words: int = 50
    mask: bool = True
    positions: bool = True
    causal: bool = True
    encoder: bool = False
    # Each token sees only so many, by their distance in the cache.
    window: int | None = None
    seed: int = 0

    @property
    def width(self) -> int:
        return self.heads * self.features

    def pack(self) -> bytes:
        m = OnnxMaker()
        m.input("input_ids", (1, "tokens"), "int64")
        if self.mask:
            m.input("attention_mask", (1, "past + 1"), "int64")
        if self.positions:
            m.input("position_ids", (1, "tokens"), "int64")
        if self.encoder:
            m.input("heard", (1, "frames", self.width))
        for name in self.caches("past"):
            m.input(name, (1, self.key_heads, "frames_out" if "encoder" in name else "past", self.features))
        names = ["logits", *self.caches("present")]
        if not self.encoder:
            results = _Step(self, m, has_past=True).outputs()
            return m.pack(*(m.op("Identity", result, out=name) for result, name in zip(results, names)))
        branches = {f"{side}_branch": self._branch(m, has_past=side == "then") for side in ("then", "else")}
        m.graph.node.append(helper.make_node("If", [m.input("use_cache_branch", (1,), "bool")], names, **branches))  # type: ignore[arg-type]
        return m.pack(*names)

    def caches(self, time: str) -> list[str]:
        sides = ("decoder", "encoder") if self.encoder else ("decoder",)
        return [
            f"{time}.{layer}.{side}.{kind}"
            for layer in range(self.layers)
            for side in sides
            for kind in ("key", "value")
        ]

    def logits(self, tokens: Sequence[int], heard: Array | None = None) -> Array:
        """What the source makes of all the tokens in one run, from empty caches."""
        inputs: dict[str, Any] = {
            name: np.zeros((1, self.key_heads, 0, self.features), "f4") for name in self.caches("past")
        }
        inputs |= {"input_ids": [tokens], "attention_mask": [[1] * len(tokens)], "position_ids": [range(len(tokens))]}
        inputs |= {"heard": heard, "use_cache_branch": [False]}
        session = onnxruntime.InferenceSession(self.pack())
        taken = {each.name: np.array(inputs[each.name]) for each in session.get_inputs()}
        return np.asarray(session.run(["logits"], taken)[0])

    def _branch(self, m: OnnxMaker, *, has_past: bool) -> onnx.GraphProto:
        first = len(m.graph.node)
        outputs = map(helper.make_empty_tensor_value_info, _Step(self, m, has_past=has_past).outputs())
        branch = helper.make_graph(m.graph.node[first:], "branch", [], list(outputs))
        del m.graph.node[first:]
        return branch


class _Step:
    def __init__(self, form: Decoder, m: OnnxMaker, *, has_past: bool) -> None:
        self._form, self._m, self._has_past = form, m, has_past
        self._rng = np.random.default_rng(form.seed)
        self._tokens = self._size("input_ids", 1)
        self._past = self._size("past.0.decoder.key", 2) if has_past else m.constant(0)

    def _size(self, name: str, axis: int) -> str:
        return str(self._m.op("Gather", self._m.op("Shape", name), axis))

    def _weights(self, rows: int, columns: int) -> Array:
        return (self._rng.normal(size=(rows, columns)) / rows**0.5).astype(np.float32)

    def _heads(self, x: str, count: int) -> str:
        m, form = self._m, self._form
        rows = m.op(
            "Reshape",
            m.op("MatMul", x, self._weights(form.width, count * form.features)),
            [1, -1, count, form.features],
        )
        return str(m.op("Transpose", rows, perm=[0, 2, 1, 3]))

    def _repeated(self, x: str) -> str:
        m, form = self._m, self._form
        copies = m.op("Expand", m.op("Unsqueeze", x, [2]), [1, 1, form.heads // form.key_heads, 1, 1])
        return str(m.op("Reshape", copies, [1, form.heads, -1, form.features]))

    def _attended(self, x: str, keys: str, values: str, offsets: str | None) -> str:
        m, form = self._m, self._form
        scores = m.op("MatMul", self._heads(x, form.heads), m.op("Transpose", self._repeated(keys), perm=[0, 1, 3, 2]))
        scores = m.op("Mul", scores, form.features**-0.5)
        shares = m.op("Softmax", m.op("Add", scores, offsets) if offsets else scores)
        mixed = m.op("Transpose", m.op("MatMul", shares, self._repeated(values)), perm=[0, 2, 1, 3])
        rows = m.op("MatMul", m.op("Reshape", mixed, [1, -1, form.width]), self._weights(form.width, form.width))
        return str(m.op("LayerNormalization", m.op("Add", x, rows), np.ones(form.width, np.float32)))

    def _offsets(self, places: str) -> str:
        m, form = self._m, self._form
        keys = m.op("Range", 0, m.op("Add", self._past, self._tokens), 1)
        distances = m.op("Sub", m.op("Unsqueeze", places, [1]), keys)
        is_seen = m.op("GreaterOrEqual", distances, 0 if form.causal else -_PLACES)
        is_seen = m.op("And", is_seen, m.op("Less", distances, form.window)) if form.window else is_seen
        is_seen = (
            m.op("And", is_seen, m.op("Cast", "attention_mask", to=onnx.TensorProto.BOOL)) if form.mask else is_seen
        )
        return str(m.op("Where", is_seen, 0.0, _LOWEST))

    def outputs(self) -> list[str]:
        m, form = self._m, self._form
        places = m.op("Range", self._past, m.op("Add", self._past, self._tokens), 1)
        tables = (self._rng.normal(size=(rows, form.width)).astype(np.float32) for rows in (form.words, _PLACES))
        indices = "input_ids", "position_ids" if form.positions else places
        x = m.op("Add", *(m.op("Gather", table, each) for table, each in zip(tables, indices)))
        offsets, presents = self._offsets(places), []
        for layer in range(form.layers):
            own = [self._heads(x, form.key_heads) for _ in range(2)]
            if self._has_past:
                own = [
                    m.op("Concat", f"past.{layer}.decoder.{kind}", new, axis=2)
                    for kind, new in zip(("key", "value"), own)
                ]
            x = self._attended(x, own[0], own[1], offsets)
            presents += own
            if form.encoder:
                made = [self._heads("heard", form.key_heads) for _ in range(2)]
                keys, values = [f"past.{layer}.encoder.{kind}" for kind in ("key", "value")] if self._has_past else made
                x = self._attended(x, keys, values, None)
                nothing = np.empty((0, form.key_heads, 1, form.features), np.float32)
                presents += [m.op("Identity", nothing if self._has_past else each) for each in made]
        return [m.op("MatMul", x, self._weights(form.width, form.words)), *presents]
