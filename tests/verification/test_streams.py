"""A file with exposed state is verified on a stream of frames."""

from dataclasses import replace

import numpy as np
import pytest

import armnnc
from armnnc.network.contract import State, StoredArray
from tests.cases.tflite.recurrent import lstm_inputs
from tests.cases.tflite.rows import S8, S16, TANH, W8, F, bias, state
from tests.cases.weights import W
from tests.support.oracle import runner
from tests.verification.support import Verified, one_node, rewrite, unchanged
from tools.tflite_maker import Maker, Spec, constant

FLOAT_LSTM = one_node("UNIDIRECTIONAL_SEQUENCE_LSTM", *lstm_inputs(F(2, 1, 5)), out=F(), fused_activation_function=TANH)


def integer_lstm(input_scale, weight_scale, gate_steps=None):
    """With `gate_steps`, it normalises each gate's sum, which counts in those."""
    x, hidden = S8(1, 1, 24, scale=input_scale), S8(1, 1, 32, scale=1 / 128, zero=0)
    matrices = [W8(32, size, scale=weight_scale) for size in (24, 32) for _ in range(4)]
    biases, norms, sums = [bias(32, x, w) for w in matrices[:4]], [None] * 4, [Spec((0,), "float32") for _ in range(4)]
    if gate_steps:
        biases = [constant(np.zeros(32, "i4"), scale=2**-22) for _ in gate_steps]
        norms = [constant(np.full(32, 4096, "i2"), scale=2**-12) for _ in gate_steps]
        sums = [S16(0, scale=step) for step in gate_steps]
    return one_node(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *[x, *matrices, None, None, None, *biases, None, None],
        *[state(1, 32, like=hidden), state(1, 32, like=S16(scale=2**-11)), *norms],
        out=hidden,
        intermediates=[*sums, replace(hidden, shape=(0,))],
        fused_activation_function=TANH,
    )


def delay_line(length):
    """The dot product of its last `length` inputs with weights, from a resource variable."""
    m = Maker()
    index, first_run = m.subgraph()
    handle = {"shared_name": "past", "out": Spec((), "resource")}
    first_run.op("ASSIGN_VARIABLE", first_run.op("VAR_HANDLE", **handle), np.zeros((1, length), "f4"), out=[])
    m.op("CALL_ONCE", out=[], init_subgraph_index=index)
    variable = m.op("VAR_HANDLE", **handle)
    past = m.op(
        "SLICE", m.op("READ_VARIABLE", variable, out=F(1, length)), [0, 1], [1, length - 1], out=F(1, length - 1)
    )
    window = m.op("CONCATENATION", past, m.input(F(1, 1)), axis=1, out=F(1, length))
    m.op("ASSIGN_VARIABLE", variable, window, out=[])
    m.output(m.op("FULLY_CONNECTED", window, 1 + abs(W(2, length)), None, out=F(1, 2)))
    return m.pack()


def stuck(network):
    """The last state never changes."""
    network.outputs[-1] = network.outputs[-1]._replace(value=network.inputs[-1].value)


def crossed(network):
    first, second = network.outputs[-2:]
    network.outputs[-2:] = first._replace(value=second.value), second._replace(value=first.value)


@pytest.mark.parametrize(
    "content", [FLOAT_LSTM, integer_lstm(0.02, 0.004), delay_line(3)], ids=["f32", "int8", "resource"]
)
def test_a_broken_feedback_is_caught(content, tmp_path):
    model = Verified(tmp_path, content)
    assert "on 8 frames" in model.report.reason
    model.failure(stuck)


def test_crossed_state_is_named(tmp_path):
    assert "first divergence at state " in Verified(tmp_path, FLOAT_LSTM).failure(crossed)
    assert "cannot be fed to" in Verified(tmp_path, integer_lstm(0.02, 0.004)).failure(crossed)


@pytest.mark.parametrize("gate_steps", [None, (2**-12, 2**-11, 2**-10, 2**-11)])
def test_the_gates_of_an_integer_lstm_saturate_as_litert_s_do(gate_steps, tmp_path):
    assert Verified(tmp_path, integer_lstm(0.05, 0.02, gate_steps)).report.verified


def test_the_stream_goes_on_until_a_long_state_is_full(tmp_path):
    def misweigh_the_oldest(network):
        weights = next(value for value in network.constants() if value.size == 40)
        changed = np.moveaxis(weights.data.copy(), weights.shape.index(20), 0)
        changed[0] *= 2
        rewrite(weights, np.moveaxis(changed, 0, weights.shape.index(20)))

    model = Verified(tmp_path, delay_line(20))
    assert model.report.samples == 21
    assert "FULLY_CONNECTED" in model.failure(misweigh_the_oldest)


def test_one_sample_of_data_makes_a_stream_too(tmp_path):
    np.save(tmp_path / "x.npy", W(2, 1, 5))
    model = Verified(tmp_path, FLOAT_LSTM)
    assert model.after(unchanged, data=tmp_path / "x.npy").samples == 8
    model.failure(stuck, data=tmp_path / "x.npy")


def test_the_recorded_initial_state_must_be_the_source_s(tmp_path):
    def misrecord(network):
        ((name, state),) = network.contract.roles(State).items()
        network.contract = network.contract.with_input(
            name, role=state.but(initial=StoredArray.of(np.ones((1, 3), "f4")))
        )

    assert "another initial value" in Verified(tmp_path, delay_line(3)).failure(misrecord)


@pytest.mark.parametrize("content", [integer_lstm(0.02, 0.004), delay_line(3)], ids=["int8", "resource"])
def test_a_stream_on_the_real_runtime(content, tmp_path):
    model = Verified(tmp_path, content, verification=armnnc.VerifyOptions(runner=runner()))
    model.failure(stuck, runner=runner())


def test_float16_is_measured_on_the_stream(tmp_path):
    options = armnnc.VerifyOptions(ranges={0: (-1, 1)})
    accuracy = Verified(tmp_path, FLOAT_LSTM, fp16=True, verification=options).report.accuracy
    assert accuracy.samples == 8 and 40 < accuracy.outputs[0].snr_db < 90


def test_state_beside_pixels(tmp_path):
    m = Maker()
    rows = m.op("RESHAPE", m.input(F(1, 2, 2, 3)), [1, 12], out=F(1, 12))
    m.output(m.op("SVDF", rows, W(6, 12), W(6, 4), W(3), state(1, 24), rank=2, out=F(1, 3)))
    options = armnnc.VerifyOptions(mean=[0], std=[255])
    assert "frames" in Verified(tmp_path, m.pack(), pixels="rgb", verification=options).report.reason
