"""One plan, decided at one size, serves the model at its others."""

import numpy as np
import onnxruntime
import pytest

import armnnc
from armnnc.network import DataType
from tests.quantizer.support import Net, samples, snr
from tests.support.converting import Converted
from tests.support.oracle import runner
from tools.decoder_maker import Decoder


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


def test_all_sizes_share_one_calibration_on_rows_of_any_length(tmp_path):
    (tmp_path / "data").mkdir()
    for index in range(60):
        np.save(tmp_path / "data" / f"{index}.npy", samples(1, (1, 3 + index % 30, 64), seed=index))
    data = armnnc.VerifyOptions(data=[tmp_path / "data"])
    model = Converted(tmp_path, encoder(), dims={"tokens": [1, 7, 32]}, int8=True, verification=data)
    weights = set(stored_weights(model.network))
    assert len(weights) >= 3 and all(set(stored_weights(each)) == weights for each in model.network.variants)
    with armnnc.Session(model.file, backend="CpuAcc", runner=runner("CpuAcc")) as session:
        for tokens in (1, 5, 20):
            inputs = {"x": samples(1, (1, tokens, 64), seed=99)}
            assert snr(session.run(inputs)["y"], onnxruntime.InferenceSession(model.source).run(None, inputs)[0]) > 20


@pytest.mark.parametrize("has_encoder", [False, True])
def test_a_decoder_is_calibrated_on_sequences_of_tokens(has_encoder, tmp_path):
    form, rng = Decoder(features=16, layers=1, encoder=has_encoder), np.random.default_rng(0)
    arrays = {"input_ids": rng.integers(form.words, size=(24, 12))}
    arrays |= {"heard": samples(24, (1, 5, form.width))} if has_encoder else {}
    np.savez(tmp_path / "data.npz", **arrays)
    sizes = {"past": 11, "tokens": [1, 4]} | ({"frames": 5} if has_encoder else {})
    data = armnnc.VerifyOptions(data=[tmp_path / "data.npz"])
    model = Converted(tmp_path, form.pack(), dims=sizes, kv_cache=True, int8=True, verification=data)
    weights = set(stored_weights(model.network))
    assert weights and set(stored_weights(model.network.variants[-1])) == weights
    first = {name: array[:1] for name, array in arrays.items()}
    with armnnc.Session(model.file, backend="CpuAcc", runner=runner("CpuAcc")) as session:
        assert snr(session.run(first)["logits"], form.logits(first["input_ids"][0], first.get("heard"))) > 20
