"""Puts a copy beside a Reshape that CpuAcc would run, which lets it drop that Reshape.

It keeps one that reads an input, makes an output or is next to a BatchMatMul. That takes 320 instructions for each
row, all on one thread. A copy takes fewer, and all threads share it. It costs GpuAcc a launch.
"""

from collections.abc import Sequence
from functools import partial

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Value
from armnnc.network.graph import Readers
from armnnc.passes.matching import is_reshape
from armnnc.passes.rewriter import Replacement
from armnnc.target import Target, costs

# The instructions that a copy must save, if a launch on GpuAcc counts too.
_WORTH_A_LAUNCH = 100_000


def _rows(x: Value) -> float:
    return x.size / (x.shape or (1,))[-1]


def _by_rows(x: Value) -> float:
    return costs.copying(x.size) + _rows(x) * costs.PER_ROW


def _by_elements(x: Value) -> float:
    return costs.elementwise_instructions(x.size) if x.data_type is F32 else float("inf")


def copy_instructions(x: Value) -> float:
    return min(_by_rows(x), _by_elements(x))


def _copy(b: Builder, x: Value) -> Value:
    if _by_rows(x) < _by_elements(x):
        return b.copy(x)
    return b.pinned(nn.ActivationDescriptor(nn.ActivationFunction.Linear, 1, -0.0), [x], x.info)


def _beside_copies(b: Builder, layer: Layer, inputs: Sequence[Value], *, before: bool, after: bool) -> Value:
    (x,) = inputs
    x = b.reshape(_copy(b, x) if before else x, layer.output.shape)
    return _copy(b, x) if after else x


def _form_for(reshape: Layer, readers: Readers, target: Target) -> Replacement | None:
    (x,) = reshape.inputs
    output = reshape.output
    if x.is_constant or not (x.data_type.is_float or x.quantization):
        return None
    before = x.producer is None or isinstance(x.made_by, nn.BatchMatMulDescriptor)
    after = any(each is None or isinstance(each.descriptor, nn.BatchMatMulDescriptor) for each in readers[output])
    copied = [x] * before + [output] * after
    if not copied or not all(1 <= value.rank <= 4 for value in copied):
        return None
    saved = costs.PER_LAYER + _rows(x) * costs.PER_RESHAPED_ROW
    saved -= sum(map(copy_instructions, copied))
    least = len(copied) * (_WORTH_A_LAUNCH if target.counts_launches else costs.PER_LAYER)
    return partial(_beside_copies, before=before, after=after) if saved > least else None


def kept_reshapes(draft: Draft) -> dict[Layer, Replacement]:
    if not (draft.target.removes_reshapes and draft.target.counts_instructions):
        return {}
    readers = draft.network.readers()
    reshapes = filter(is_reshape, draft.network.layers)
    return {layer: form for layer in reshapes if (form := _form_for(layer, readers, draft.target))}
