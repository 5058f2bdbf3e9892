"""Moves the minus sign of a rotary embedding from half of each head into the sines, which all blocks share.

What is left of `concat(-second, first) * sines` only swaps the halves, which one Gather does.
"""

from collections.abc import Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import BinaryOperation, Layer, UnaryOperation, Value
from armnnc.passes.matching import operand_pairs
from armnnc.passes.rewriter import Rewriter


def _is_negated(value: Value) -> bool:
    return value.made_by == nn.ElementwiseUnaryDescriptor(UnaryOperation.Neg) and not value.is_pinned


def _has_a_negated_part(value: Value) -> bool:
    joins = isinstance(value.made_by, nn.ConcatDescriptor) and value.made_by.concat_axis == value.rank - 1
    return joins and not value.is_pinned and any(map(_is_negated, value.operands))


def rotated_halves(draft: Draft) -> dict[Layer, tuple[Value, Value]]:
    """By each product: the joined halves, and the sines."""
    uses = draft.network.uses()
    return {
        layer: (halves, sines)
        for layer in draft.network.layers
        for halves, sines in operand_pairs(layer.outputs[0], BinaryOperation.Mul)
        if _has_a_negated_part(halves) and uses[halves] == 1 and halves.shape == layer.output.shape
    }


class SignSines(Rewriter):
    work: dict[Layer, tuple[Value, Value]]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work:
            return self.keep(layer, inputs)
        b = self.b
        halves, sines = self.work[layer]
        parts = [self.operand(None, part.operands[0] if _is_negated(part) else part) for part in halves.operands]
        signs = np.concatenate([np.full(part.shape[-1], -1 if _is_negated(part) else 1) for part in halves.operands])
        signed = b.remember((sines, signs.tobytes()), lambda: b.mul(self.operand(None, sines), b.constant(signs, F32)))
        return b.mul(b.concat(parts, -1), signed)
