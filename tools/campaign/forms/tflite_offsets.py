"""TfLite: offsets and lengths that are inputs."""

import numpy as np

from tools.campaign.graph import Kind
from tools.campaign.tflite_drawing import form

RANKED = range(1, 5)


@form(0.8)
def slice_at_an_offset(d):
    x = d.anything(RANKED)
    sizes = [d.choose(size, d.between(1, size)) for size in x.shape]
    begin = d.tensor(np.int32([d.between(0, whole - size) for whole, size in zip(x.shape, sizes)]))
    if d.chance(0.5):
        d.move("SLICE", x, begin, sizes)
    else:
        end = d.node("ADD", [begin, sizes], {}, [Kind("int32")], exact=True)
        d.move("STRIDED_SLICE", x, begin, end, [d.choose(1, 1, 2) for _ in sizes])


@form(0.6)
def part_up_to_an_offset(d):
    x = d.pick(ranks=RANKED)
    axis = d.between(0, x.rank - 1)
    ends = [d.tensor(np.int32([d.between(-size, size + 1)]), constant=at != axis) for at, size in enumerate(x.shape)]
    end = d.node("CONCATENATION", ends, {"axis": 0}, [Kind("int32")], exact=True)
    whole = {"end_mask": 2**x.rank - 1 - 2**axis}
    part = d.node("STRIDED_SLICE", [x, [0] * x.rank, end, [1] * x.rank], whole, [x.kind], exact=True)
    d.move("REDUCE_MAX", part, [axis]) if d.chance(0.5) else d.op("SUM", part, [axis])
