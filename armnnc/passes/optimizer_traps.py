"""Steers round rewrites that Arm NN makes when it loads a network, where they would change the result."""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import Rewriter


def is_trapped(layer: Layer) -> bool:
    """A Pad is folded into the pooling after it, which then drops or zeroes windows of padding alone."""
    pool, pad = layer.descriptor, layer.inputs[0].made_by
    if not (isinstance(pool, nn.Pooling2dDescriptor) and isinstance(pad, nn.PadDescriptor)):
        return False
    pairs = zip(pool.pads, pad.pad_list[1:3], pool.kernel)
    return any(own[side] + added[side] >= size for own, added, size in pairs for side in (0, 1))


class AvoidOptimizerTraps(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        return self.keep(layer, [self.identity(inputs[0]), *inputs[1:]] if is_trapped(layer) else inputs)
