"""Checks that a pass which rewrites for speed leaves the results as they are."""

import numpy as np

from armnnc import network as nn
from armnnc.builder.convolution import convolve
from armnnc.builder.windows import Window
from armnnc.reference.interpreter import Interpreter
from tests.passes.support import after

S8 = nn.DataType.QAsymmS8


def numbers(b, *shape):
    return b.constant(np.random.default_rng(shape).normal(0, 0.5, shape))


def convolved(b, x, filters, kernel=1, pad=0):
    window = Window((1, 1), [(pad, pad)] * 2, (1, 1))
    return convolve(b, x, numbers(b, filters, kernel, kernel, x.shape[-1]), numbers(b, filters), window)


def _results(network):
    rng = np.random.default_rng(1)
    inputs = [
        rng.uniform(-3, 3, binding.info.shape)
        if binding.info.data_type.is_float
        else rng.integers(0, 128, binding.info.shape)
        for binding in network.inputs
    ]
    return Interpreter(network).run(
        [x.astype(binding.info.data_type.dtype) for x, binding in zip(inputs, network.inputs)]
    )


def rewritten(name, draft, tolerance=2e-5):
    """The layers after that pass, by the last part of their variant; its results must be those of before."""
    wanted = _results(draft.network)
    network = after(name, draft).network
    for got, want in zip(_results(network), wanted, strict=True):
        np.testing.assert_allclose(got.astype(float), want.astype(float), atol=tolerance * np.abs(want).max())
    return " ".join(layer.descriptor.variant.split(".")[-1] for layer in network.layers)
