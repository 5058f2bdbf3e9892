"""Draws TfLite operators. In a quantised graph each result has its own scale, except where TfLite forbids it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tools.campaign.drawing import Draw, Form
from tools.campaign.formats import TFLITE
from tools.campaign.graph import Kind, Tensor
from tools.tflite_maker import constant


class TfliteDraw(Draw):
    format = TFLITE
    reshape = "RESHAPE"
    forms: ClassVar[list[Form]] = []

    def is_real(self, tensor: Tensor) -> bool:
        return tensor.dtype == self.number

    def real(self) -> Kind:
        return self.steps() if self.quantized else Kind()

    def fixed(self, scale: float, signed_zero: int) -> Kind:
        """The quantisation that TfLite prescribes for an operator's result."""
        return Kind(self.number, scale, signed_zero + 128 * (self.number == "uint8")) if self.quantized else Kind()

    def op(
        self, name: str, /, *inputs: Any, out: Kind | list[Kind] | None = None, exact: bool = False, **options: Any
    ) -> Any:
        """By default the result has the first tensor's type, and a quantisation of its own."""
        first = next(given for given in inputs if isinstance(given, Tensor))
        out = out or (self.steps(first.dtype) if first.kind.scale else first.kind)
        made = self.node(name, inputs, options, out if isinstance(out, list) else [out], exact)
        self.pool += [result for result in (made if isinstance(made, list) else [made]) if result.is_finite]
        return made

    def move(self, name: str, /, *inputs: Any, count: int = 1, **options: Any) -> Any:
        first = next(given for given in inputs if isinstance(given, Tensor))
        return self.op(name, *inputs, out=[first.kind] * count, exact=True, **options)

    def fresh(self, shape: Sequence[int], like: Tensor | str | None = None, *, constant: bool = False) -> Tensor:
        kind = like.kind if isinstance(like, Tensor) else Kind(like) if like else self.real()
        return self.tensor(self.values(shape, kind.dtype), kind, constant=constant)

    def activation(self) -> dict[str, int]:
        return {"fused_activation_function": self.choose(0, 0, 0, 1, 1, 2, 3)}

    def parameters(
        self, x: Tensor, shape: Sequence[int], axis: int, fan_in: int, *, at_run_time: bool = False
    ) -> tuple[Any, Any]:
        """Weights that keep x's magnitude, and a bias for their output channels, which lie along `axis`."""
        self.require_room(shape)
        channels = shape[axis]
        if not self.quantized:
            weights = self.tensor(self.floats(shape, fan_in**-0.5), constant=not at_run_time)
            return weights, self.tensor(self.floats([channels]), constant=not at_run_time or self.chance(0.6))
        scale, zero = np.float32(2.0 ** round(np.log2(fan_in**-0.5 / 90))), 127 * (self.number == "uint8")
        stored = (self.rng.integers(-127, 128, shape) + zero).astype(self.number)
        if self.number == "uint8" or at_run_time or self.chance(0.4):
            weights = self.tensor(stored, Kind(self.number, scale, zero), constant=not at_run_time)
        else:
            scale = (scale * self.rng.uniform(0.5, 1.2, channels)).astype(np.float32)
            weights = constant(stored, scale=scale, axis=axis)
        product = scale * np.float32(x.kind.scale)
        return weights, constant(np.round(self.floats([channels], 0.5) / product).astype(np.int32), scale=product)


form = TfliteDraw.form
