"""Draws ONNX nodes. In a quantised graph, each real result passes through QuantizeLinear and DequantizeLinear."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tools.campaign.drawing import Draw, Form
from tools.campaign.formats import ONNX
from tools.campaign.graph import Kind, Tensor


class OnnxDraw(Draw):
    format = ONNX
    reshape = "Reshape"
    forms: ClassVar[list[Form]] = []

    def is_real(self, tensor: Tensor) -> bool:
        return tensor.dtype == "float32"

    def bare(self, operator: str, *inputs: Any, count: int = 1, exact: bool = False, **attributes: Any) -> Any:
        """A node whose results are not quantised, and not offered to later forms."""
        return self.node(operator, inputs, attributes, [Kind()] * count, exact)

    def op(self, operator: str, *inputs: Any, count: int = 1, exact: bool = False, **attributes: Any) -> Any:
        made = self.bare(operator, *inputs, count=count, exact=exact, **attributes)
        first = inputs[0].kind if isinstance(inputs[0], Tensor) else Kind()
        keeps_steps = exact and first.scale and self.chance(0.7)
        results = [
            self.offer(result, self._stored_as(first) if keeps_steps else None, moved=exact)
            for result in (made if count > 1 else [made])
        ]
        return results if count > 1 else results[0]

    def move(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        return self.op(operator, *inputs, exact=True, **attributes)

    def with_axes(self, operator: str, x: Tensor, axes: list[int], **attributes: Any) -> Tensor:
        if self.graph.opset >= 18 or operator == "ReduceSum":
            return self.op(operator, x, axes, **attributes)
        return self.op(operator, x, axes=axes, **attributes)

    def offer(self, x: Tensor, steps: Kind | None = None, *, moved: bool = False) -> Tensor:
        if not x.is_finite:
            return x
        if self.quantized and self.is_real(x) and self.chance(0.93):
            x = self.dequantize(self.quantize(x, steps or self.steps(), moved=moved))
        self.pool.append(x)
        return x

    def quantize(self, x: Tensor, steps: Kind, *, moved: bool = False) -> Tensor:
        # Values that were only moved, and are on the steps already, are not rounded.
        in_steps = x.data / np.float32(steps.scale)
        exact = moved and bool(np.abs(in_steps - np.round(in_steps)).max() < 1e-3)
        return self.node("QuantizeLinear", [x, *self._parameters(steps)], {}, [steps], exact)

    def dequantize(self, stored: Tensor) -> Tensor:
        real = stored.kind._replace(dtype="float32")
        return self.node("DequantizeLinear", [stored, *self._parameters(stored.kind)], {}, [real], False)

    def fresh(self, shape: Sequence[int], like: Tensor | str | None = None, *, constant: bool = False) -> Tensor:
        dtype = like.dtype if isinstance(like, Tensor) else like or "float32"
        if dtype != "float32" or not self.quantized:
            return self.tensor(self.values(shape, dtype), constant=constant)
        steps = self._stored_as(like.kind) if isinstance(like, Tensor) and like.kind.scale else self.steps()
        if constant or self.chance(0.6):
            return self.dequantize(self.tensor(self.values(shape, self.number), steps, constant=constant))
        return self.dequantize(self.quantize(self.tensor(self.values(shape, dtype)), steps))

    def parameters(
        self, x: Tensor, shape: Sequence[int], axis: int, fan_in: int, *, at_run_time: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Weights that keep x's magnitude, and a bias for their output channels, which lie along `axis`."""
        self.require_room(shape)
        channels = shape[axis]
        if not (self.quantized and x.kind.scale):
            weights = self.tensor(self.floats(shape, fan_in**-0.5), constant=not at_run_time)
            return weights, self.tensor(self.floats([channels]), constant=not at_run_time or self.chance(0.6))
        scale = np.float32(2.0 ** round(np.log2(fan_in**-0.5 / 90)))
        stored = self.rng.integers(-127, 128, shape)
        if at_run_time or self.chance(0.5):
            steps = Kind(*self.choose((self.number, scale, 128 * (self.number == "uint8")), ("int8", scale, 0)))
            stored = self.tensor((stored + steps.zero).astype(steps.dtype), steps, constant=not at_run_time)
            weights, along = self.dequantize(stored), {}
        else:
            scale, along = (scale * self.rng.uniform(0.5, 1.2, channels)).astype(np.float32), {"axis": 0}
            weights = self.bare("DequantizeLinear", stored.astype("i1"), scale, np.zeros(channels, "i1"), axis=axis)
        product = scale * np.float32(x.kind.scale)
        bias = np.round(self.floats([channels], 0.5) / product).astype(np.int32)
        return weights, self.bare("DequantizeLinear", bias, product, **along)

    def _stored_as(self, real: Kind) -> Kind:
        limits = np.iinfo(self.number)
        return Kind(self.number, real.scale, int(np.clip(real.zero, limits.min, limits.max)))

    @staticmethod
    def _parameters(steps: Kind) -> tuple[np.ndarray, np.ndarray]:
        return np.array(steps.scale, np.float32), np.array(steps.zero, steps.dtype)


form = OnnxDraw.form
