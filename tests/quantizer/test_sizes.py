"""One plan, decided at one size, serves the model at its others."""

import numpy as np
import onnxruntime
import pytest

import armnnc
from armnnc.network import DataType
from armnnc.quantizer import quantizing
from tests.quantizer.support import Net, in_8_bits, quantized, samples, snr


def encoder():
    """Its rows and channels differ so much that it needs scales for both."""
    m, sizes = Net(), np.float32(np.geomspace(1, 0.03, 64))
    x = m.op("MatMul", m.input("x", (1, "tokens", 64)), m.normal(64, 64) * sizes)
    x = m.op("MatMul", m.op("Mul", x, m.op("Sigmoid", x)), m.normal(64, 64) / sizes[:, None] / 8)
    x = m.op("LayerNormalization", x, np.ones(64, np.float32))
    return m.pack(
        m.op("MatMul", m.relu(m.op("MatMul", x, m.normal(64, 128) * np.tile(sizes, 2))), m.normal(128, 16), out="y")
    )


def stored_weights(network):
    return [each.data.tobytes() for each in network.constants() if each.data_type is DataType.QSymmS8]


@pytest.mark.parametrize("tokens", [1, 7])
def test_another_size_gets_the_same_weights(tmp_path, monkeypatch, tokens):
    plans, decide = [], quantizing.decide

    def once(*arguments):
        plans.append(plans[0] if plans else decide(*arguments))
        return plans[0]

    monkeypatch.setattr(quantizing, "decide", once)
    first = quantized(tmp_path, encoder(), samples(40, (1, 32, 64)), dims={"tokens": 32})
    weights, data = stored_weights(first.network), samples(40, (1, tokens, 64), seed=2)
    other = quantized(tmp_path, encoder(), data, dims={"tokens": tokens})
    assert sum(in_8_bits(other.network)) >= 3 and stored_weights(other.network) == weights
    (want,) = onnxruntime.InferenceSession(other.source).run(None, {"x": data[:1]})
    assert snr(armnnc.run(other.file, {"x": data[:1]})["y"], want) > 20
