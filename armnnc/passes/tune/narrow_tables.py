"""Keeps a table in 8 bits if it has a scale for each row or block, and dequantises only the rows that are read.

The weights of a product cannot stay so: all of them are read in every run, and Arm NN folds only one scale as it loads.
For a matrix of 1024 x 1024 in blocks of 32 on CpuAcc, scaling the weights in each run takes 6.6 times float32's
instructions for one row, a product for each block 2.2 times, and one depthwise layer for all blocks 10 times.
"""

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, block_scales
from armnnc.builder.block_scales import Blocks, BlockTensor
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import Replacement
from armnnc.passes.tune.narrow_weights import TIME_FOR_SCALES
from armnnc.target import costs

# At most: Gathers of the scales and the zero points, two conversions, a Sub and a Mul.
_ADDED_LAYERS = 6
# Reading a table of this many floats from the file takes longer than hundreds of look-ups.
_LARGE_TABLE = 1 << 18


def _blocks_of(b: Builder, table: Value) -> Blocks:
    if isinstance(table.constant, BlockTensor):
        return table.constant.blocks
    assert table.stored and table.stored.quantization
    steps = table.stored.quantization
    zeros = b.full((1,) * table.rank, steps.offset)
    scales = b.constant(steps.broadcast_scales(table.rank))
    return Blocks(b.restate(table.stored, None), scales, zeros, (1,) * table.rank)


def _has_several_scales(table: Value) -> bool:
    if isinstance(table.constant, BlockTensor):
        return table.constant.blocks.stored.data_type.dtype.itemsize == 1
    return table.stored is not None and table.stored.info.is_per_axis and table.stored.data_type.dtype == np.int8


def _looks_up(layer: Layer | None) -> bool:
    return layer is not None and isinstance(layer.descriptor, nn.GatherDescriptor)


def _narrow_look_up(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    table, indices = inputs
    return block_scales.gather(b, _blocks_of(b, table), indices, layer.descriptor_as(nn.GatherDescriptor).axis)


def narrow_tables(draft: Draft) -> dict[Layer, Replacement]:
    """A table that a product reads too is in the file as floats anyway."""
    tables = list(filter(_has_several_scales, draft.network.constants()))
    if not (tables and draft.target.has(nn.CastDescriptor)):
        return {}
    readers = draft.network.readers()
    spare = TIME_FOR_SCALES * sum(map(costs.instructions, draft.network.layers))
    found: dict[Layer, Replacement] = {}
    for table in sorted(tables, key=lambda each: -each.size):
        if not all(map(_looks_up, readers[table])):
            continue
        layers = list(filter(None, readers[table]))
        cost = _ADDED_LAYERS * sum(costs.elementwise_instructions(layer.output.size) for layer in layers)
        if cost <= spare or table.size >= max(_LARGE_TABLE, cost):
            spare -= cost
            found |= dict.fromkeys(layers, _narrow_look_up)
    return found
