"""Moves the scale of attention scores into Softmax's beta, or else into the weights that make the queries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import BinaryOperation, Layer, Value
from armnnc.passes.affine_form import moderate_scale
from armnnc.passes.matching import operand_pairs, weighs_last_axis
from armnnc.passes.rewriter import Rewriter

_MAX_DEPTH = 8
_REARRANGING = nn.ReshapeDescriptor | nn.TransposeDescriptor


def has_scaled_scores(draft: Draft) -> bool:
    layers = draft.network.layers
    has_softmax = any(isinstance(layer.descriptor, nn.SoftmaxDescriptor) for layer in layers)
    return has_softmax and any(moderate_scale(layer.outputs[0]) for layer in layers)


class MoveAttentionScale(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        descriptor = layer.descriptor
        if isinstance(descriptor, nn.SoftmaxDescriptor):
            scores, scale = self._unscaled(layer.inputs[0], _MAX_DEPTH)
            return self.b.like(layer.output, replace(descriptor, beta=descriptor.beta * scale), scores)
        # A mask that is made at run time stands between the scale and the Softmax.
        for scores, mask in operand_pairs(layer.outputs[0], BinaryOperation.Add):
            if not mask.is_constant and (product := self._with_scaled_queries(scores)):
                return self.b.add(product, self.new[mask])
        return self.keep(layer, inputs)

    def _maker(self, value: Value) -> Layer | None:
        """The layer that makes the value, if it may change. A float16 model scales early to stay in range."""
        layer = value.producer
        return layer if layer and self.uses[value] == 1 and not (layer.pinned or layer.in_float16) else None

    def _again(self, layer: Layer, inputs: Sequence[Value]) -> Value:
        with self.b.replacing(layer):
            return self.keep(layer, inputs)[0]

    def _unscaled(self, value: Value, depth: int) -> tuple[Value, float]:
        """A new value, and the number by which to multiply it to get this old one."""
        as_it_is = self.operand(None, value), 1.0
        if not depth or not (layer := self._maker(value)):
            return as_it_is
        if found := moderate_scale(value):
            inner, scale = self._unscaled(found[0], depth - 1)
            return inner, scale * found[1]
        if isinstance(layer.descriptor, _REARRANGING | nn.BatchMatMulDescriptor):
            operands, scales = zip(*(self._unscaled(operand, depth - 1) for operand in layer.inputs))
            return self._again(layer, operands), float(np.prod(scales))
        for scores, bias in operand_pairs(value, BinaryOperation.Add):
            if bias.is_constant:
                inner, scale = self._unscaled(scores, depth - 1)
                if inner is not self.operand(None, scores) and (larger := self._divided(bias, scale)):
                    with self.b.replacing(layer):
                        return self.b.add(inner, larger), scale
        return as_it_is

    def _divided(self, bias: Value, scale: float) -> Value | None:
        """None if a finite mask would turn infinite: a row that is all masked would then give NaN."""
        finite = np.abs(bias.data[np.isfinite(bias.data)])
        if float(finite.max(initial=0)) / scale > 1e30:
            return None
        return self.b.remember((bias, scale), lambda: self.b.derived(bias.info, lambda: bias.data / scale, bias))

    def _with_scaled_queries(self, scores: Value) -> Value | None:
        """The scores, with their scale in the weights and bias that make the queries."""
        if not (self._maker(scores) and (found := moderate_scale(scores)) and (product := self._maker(found[0]))):
            return None
        if not isinstance(product.descriptor, nn.BatchMatMulDescriptor):
            return None
        queries, keys = product.inputs
        path: list[Layer] = []
        while (layer := self._maker(queries)) and isinstance(layer.descriptor, _REARRANGING):
            path.insert(0, layer)
            queries = layer.inputs[0]
        if not (layer and weighs_last_axis(layer) and self.uses[layer.inputs[1]] == 1):
            return None
        x, *parameters = layer.inputs
        result = self._again(layer, [self.operand(None, x), *(self.b.mul(each, found[1]) for each in parameters)])
        for layer in path:
            result = self._again(layer, [result])
        return self._again(product, [result, self.operand(None, keys)])
