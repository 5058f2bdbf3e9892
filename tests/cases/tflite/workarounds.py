"""Graphs that Arm NN mishandles without a workaround."""

import numpy as np

from tests.cases.tflite.rows import S8, U8, B, F, N, graph
from tests.cases.weights import W

# Inputs that reach no output must still be feedable.
for used, unused in ((F, N), (N, F), (S8, B), (B, U8)):

    @graph("unused-input")
    def _(m, used=used, unused=unused):
        m.input(unused(2, 2))
        return m.op("RESHAPE", m.input(used(2, 3)), [6])


# Sound graphs that CpuAcc gets wrong without a workaround.
for shape, axis in (((1, 9, 2), 2), ((4, 3), 1), ((2, 3, 4, 5), 1)):

    @graph("device-concat")
    def _(m, shape=shape, axis=axis):
        x = m.input(F(*shape))
        return m.op("CONCATENATION", m.op("SUB", x, W(*shape)), m.op("TANH", x), axis=axis)


for axes in ([1, 2], [0, 2]):

    @graph("device-mean", values=(np.arange(288) % 6 * 40 * (np.arange(288) < 48) - 128,))
    def _(m, axes=axes):
        return m.op("MEAN", m.input(S8(2, 6, 6, 4, zero=-128)), axes, out=S8(scale=0.008, zero=-128))
