"""Brings the ways in which exporters spell LayerNorm and RMSNorm to one: centre, divide, scale, shift.

The scale and shift then come last, where the pass `affine` can fold them into the weights that follow.
"""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import BinaryOperation, Layer, UnaryOperation, Value
from armnnc.passes.matching import before_reshape, clamp_bounds, operand_pairs
from armnnc.passes.rewriter import Rewriter

_ADD, _SUB, _MUL, _DIV = BinaryOperation.Add, BinaryOperation.Sub, BinaryOperation.Mul, BinaryOperation.Div
_SQRT, _RSQRT = (nn.ElementwiseUnaryDescriptor(each) for each in (UnaryOperation.Sqrt, UnaryOperation.Rsqrt))


def _squared(value: Value) -> Value | None:
    return next((x for x, y in operand_pairs(value, _MUL) if x is y), None)


def _is_mean_of_centred(value: Value) -> bool:
    """Which is zero, but for rounding."""
    if not isinstance(mean := value.made_by, nn.MeanDescriptor):
        return False
    pairs = operand_pairs(value.operands[0], _SUB)
    return any(centre.made_by == mean and centre.operands[0] is x for x, centre in pairs)


def _is_mean_square(value: Value) -> bool:
    if not isinstance(value.made_by, nn.MeanDescriptor):
        return False
    terms = before_reshape(value.operands[0])
    return bool(_squared(terms) or any(operand_pairs(terms, BinaryOperation.SqDiff)))


def _scaled_root(value: Value) -> tuple[Value, Value] | None:
    """The two factors, if the value is an Rsqrt times a constant."""
    return next(((x, y) for x, y in operand_pairs(value, _MUL) if x.made_by == _RSQRT and y.is_constant), None)


def has_normalizations(draft: Draft) -> bool:
    return any(_is_mean_square(layer.outputs[0]) for layer in draft.network.layers)


class SimplifyNormalizations(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        kept = self.keep(layer, inputs)
        simpler = self._simpler(kept[0]) if len(kept) == 1 else None
        return simpler if simpler and simpler.info == kept[0].info else kept

    def _simpler(self, value: Value) -> Value | None:
        b = self.b
        # Keras 3 corrects the variance by the square of the centred mean, and then clamps it.
        for variance, correction in operand_pairs(value, _SUB):
            if _is_mean_square(variance) and (root := _squared(correction)) and _is_mean_of_centred(root):
                return variance
        if clamp_bounds(value) == (0, float("inf")) and _is_mean_square(value.operands[0]):
            return value.operands[0]
        # Traced PyTorch takes the reciprocal of a root.
        for one, root in operand_pairs(value, _DIV):
            if one.is_constant and (one.data == 1).all() and root.made_by == _SQRT:
                return b.rsqrt(root.operands[0])
        # TensorFlow computes x * k + (shift - mean * k), with the scale inside k.
        for product, rest in operand_pairs(value, _ADD):
            for shift, moved in operand_pairs(rest, _SUB):
                for mean, k in operand_pairs(moved, _MUL):
                    if (centred := self._centred(product, mean, k)) and shift.is_constant:
                        return b.add(self._scaled_last(centred, k), shift)
        return next((self._scaled_last(x, k) for x, k in self._scaled_products(value)), None)

    def _scaled_products(self, value: Value) -> list[tuple[Value, Value]]:
        """Only where the tensor is centred: TensorFlow's other form needs its products whole until their sum."""
        pairs = operand_pairs(value, _MUL)
        return [(x, k) for x, k in pairs if _scaled_root(k) and any(operand_pairs(x, _SUB)) and x.shape == value.shape]

    def _centred(self, product: Value, mean: Value, k: Value) -> Value | None:
        for x, factor in operand_pairs(product, _MUL):
            if factor is k and _scaled_root(k) and isinstance(mean.made_by, nn.MeanDescriptor):
                return self.b.sub(x, mean)
        return None

    def _scaled_last(self, x: Value, k: Value) -> Value:
        factors = _scaled_root(k)
        assert factors
        return self.b.mul(self.b.mul(x, factors[0]), factors[1])
