"""armnnc.Session on the real Arm NN: its bindings, its errors, its settings, and the state that it carries."""

import gc
import multiprocessing
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc import RunnerError, Session, SessionState, UsageError
from armnnc import network as nn
from tests.cases.onnx.selection import rows_where
from tests.support.command import SAMPLES, TFLITE, command
from tests.support.converting import Converted
from tests.support.fake_runners import script
from tests.support.oracle import runner
from tests.support.sources import run_source
from tests.support.ssh import board
from tests.support.stored import with_record
from tests.support.streaming import HIDDEN, centred_convolution, int8_lstm, running_total, streamed_by_litert
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

IMAGES, LABELS = np.load(SAMPLES / "digits.npz")["image"], np.load(SAMPLES / "labels.npy")
FRAMES = np.random.default_rng(0).integers(-128, 128, (12, 1, 1, 5), np.int8)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    file = tmp_path_factory.mktemp("digits") / "digits.armnn"
    armnnc.convert(TFLITE, file, verify=False)
    return file


@pytest.fixture
def total(tmp_path):
    return Converted(tmp_path, running_total(), verify=False).file


def has_ended(pid):
    return not Path(f"/proc/{pid}").exists()


def test_it_takes_and_gives_arrays_as_the_reference_pass_does(digits):
    runner()
    with Session(digits) as session:
        described = [(each.name, each.shape, each.dtype) for each in (*session.inputs, *session.outputs)]
        assert described == [("image", [1, 8, 8, 1], np.float32), ("digit", [1, 10], np.float32)]
        assert "on CpuRef" in session.runtime
        for inputs in ({"image": IMAGES[3]}, {0: IMAGES[3].squeeze().tolist()}, {"image": IMAGES[::-2]}):
            got, wanted = session.run(inputs)["digit"], armnnc.run(digits, inputs)["digit"]
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_wrong_inputs_are_named_and_leave_the_state_as_it_was(total):
    with Session(total, runner=runner()) as session:
        (name,), (output,) = ([each.name for each in listed] for listed in (session.inputs, session.outputs))
        for inputs, told in (
            ({f"{name}x": np.ones(3)}, f"no input '{name}x'; did you mean '{name}'"),
            ({}, f"lacks the input '{name}'"),
            ({name: np.ones(4)}, r"has shape \[3\], but the data has \[4\]"),
            ({name: [[1, 2, 3], [4]]}, "rows of different lengths"),
            ({name: ["a", "b", "c"]}, "takes numbers"),
            ({name: np.ones(3), 0: np.ones(3)}, "given twice"),
            ({name: np.ones(3), 1: np.ones(3)}, "carried from run to run"),
            (np.ones(3), "dictionary"),
        ):
            with pytest.raises(UsageError, match=told):
                session.run(inputs)
        assert session.run({name: np.ones(3)})[output].tolist() == [2, 3, 4]
    with pytest.raises(UsageError, match="closed"):
        session.run({name: np.ones(3)})


@pytest.mark.parametrize(
    ("keywords", "error", "told"),
    [
        ({"threads": 0}, UsageError, "from 1 to 64"),
        ({"tune": True}, UsageError, "needs a folder"),
        ({"sliding_window": True}, UsageError, "needs a decoder"),
        ({"runner": "no-such-runner"}, UsageError, "does not exist"),
        ({"backend": "GpuAcc"}, RunnerError, "has no GpuAcc"),
        ({"file": TFLITE}, armnnc.InvalidModelError, "convert it first"),
    ],
)
def test_what_cannot_be_opened_says_why(keywords, error, told, digits):
    with pytest.raises(error, match=told):
        Session(**{"file": digits, "runner": runner()} | keywords)


def test_a_variable_starts_at_its_initial_value_and_can_be_reset_and_restored(total):
    def add(number):
        return next(iter(session.run({0: np.full(3, number)}).values())).tolist()

    with Session(total, runner=runner()) as session:
        assert [add(10), add(100)] == [[11, 12, 13], [111, 112, 113]]
        state = session.get_state()
        session.reset()
        assert (add(1), session.position) == ([2, 3, 4], 1)
        session.set_state(state)
        assert (add(1), session.position) == ([112, 113, 114], 3)
        (name,) = state.tensors
        for tensors, told in (({}, "lacks"), ({name: np.ones(4)}, "has shape")):
            with pytest.raises(UsageError, match=told):
                session.set_state(SessionState(tensors))


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
def test_a_quantised_stream_follows_litert(backend, tmp_path):
    content = int8_lstm()
    file, wanted = Converted(tmp_path, content, verify=False).file, streamed_by_litert(content, FRAMES).astype(int)
    with Session(file, backend=backend, runner=runner(backend)) as session:
        got = np.stack([session.run({"frame": frame})["result"] for frame in FRAMES])
        assert got.dtype == np.int8 and np.abs(got - wanted).max() <= 2
        session.reset()
        alone = session.run({"frame": FRAMES[-1]})["result"]
        assert np.abs(alone - wanted[-1]).max() > 5


def test_a_file_without_a_record_of_its_state_starts_as_tflite_does(tmp_path):
    """As armnnc 0.2 wrote them."""
    model = Converted(tmp_path, int8_lstm(), verify=False)
    with_record(model.network, {}, tmp_path / "older.armnn")
    with Session(tmp_path / "older.armnn", runner=runner()) as older, Session(model.file, runner=runner()) as newer:
        assert not any(array.any() for array in older.get_state().tensors.values())
        assert np.array_equal(older.run({0: FRAMES})["result"], newer.run({0: FRAMES})["result"])


def test_real_values_for_quantised_bindings(tmp_path):
    file = Converted(tmp_path, int8_lstm(), verify=False).file
    with Session(file, runner=runner()) as plain, Session(file, runner=runner(), dequantize=True) as real:
        steps = real.inputs[0].quantization
        got = real.run({"frame": (FRAMES.astype(float) - steps["offset"]) * steps["scale"]})["result"]
        stored = plain.run({"frame": FRAMES})["result"]
        with pytest.raises(UsageError, match="QAsymmS8, which cannot hold"):
            plain.run({"frame": np.full(5, 200)})
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, (stored.astype(float) - HIDDEN.zero) * HIDDEN.scale, atol=1e-6)


def test_a_padded_output_is_trimmed_to_its_count(tmp_path):
    m = OnnxMaker()
    content = m.pack(m.op("Neg", rows_where(m, m.input("x", (6, 2))), out="rows"))
    x = np.outer([1, -1, 1, -1, -1, 1], [1, 2]) * np.arange(1, 7)[:, None]
    with Session(Converted(tmp_path, content, max_rows=5, verify=False).file, runner=runner()) as session:
        assert session.run({"x": x})["rows"].tolist() == (-x[x[:, 0] > 0]).tolist()
        assert session.run({"x": -np.abs(x)})["rows"].shape == (0, 2)
        several = session.run({"x": [x, -np.abs(x)]})
    assert (several["rows"].shape, several["rows:count"].tolist()) == ((2, 5, 2), [[3], [0]])


def test_the_file_is_sent_once_and_the_state_never(tmp_path):
    m, size = Maker(), 50_000

    def handle(subgraph):
        return subgraph.op("VAR_HANDLE", out=Spec((), "resource"), shared_name="memory")

    index, start = m.subgraph()
    start.op("ASSIGN_VARIABLE", handle(start), start.op("FILL", [size], 1.0, out=Spec((size,))), out=[])
    m.op("CALL_ONCE", out=[], init_subgraph_index=index)
    grown = m.op("ADD", m.op("READ_VARIABLE", memory := handle(m), out=Spec((size,))), m.input(Spec((1,), name="x")))
    m.op("ASSIGN_VARIABLE", memory, grown, out=[])
    m.output(m.op("SLICE", grown, [0], [1], out=Spec((1,), name="y")))
    file = Converted(tmp_path, m.pack(), verify=False).file
    with Session(file, runner=script(tmp_path, f'tee requests | "{runner()}" "$@" | tee answers')) as session:
        assert [session.run({"x": [2]})["y"].item() for _ in range(3)] == [3, 5, 7]
    sent, received = ((tmp_path / name).stat().st_size for name in ("requests", "answers"))
    assert sent < file.stat().st_size + 500 and received < 500


def test_over_ssh(total, tmp_path):
    with board(tmp_path) as ssh, Session(total, runner=f"{ssh} {shlex.quote(runner())}") as session:
        (totals,) = session.run({0: np.ones((2, 3))}).values()
    assert totals.tolist() == [[2, 3, 4], [3, 4, 5]]


def test_sizes_over_ssh(tmp_path):
    armnnc.convert(centred_convolution(), file := tmp_path / "m.armnn", dims={"T": [4, 9]}, verify=False)
    with board(tmp_path) as ssh, Session(file, runner=f"{ssh} {shlex.quote(runner())}") as session:
        for x in (np.float32(np.arange(2 * length).reshape(1, 2, -1)) for length in (3, 8)):
            np.testing.assert_allclose(session.run({"x": x})["y"], run_source(centred_convolution(), [x])[0], atol=1e-4)


def test_the_runner_ends_with_its_session_and_a_lost_one_is_not_replaced_silently(total, tmp_path):
    path = script(tmp_path, f'echo $$ > pid; exec "{runner()}" "$@"')
    Session(total, runner=path)
    gc.collect()
    assert has_ended(int((tmp_path / "pid").read_text()))
    with Session(total, runner=path) as session:
        os.kill(int((tmp_path / "pid").read_text()), 9)
        for told in ("was killed", "any state is lost"):
            with pytest.raises(RunnerError, match=told):
                session.run({0: np.ones(3)})


def test_the_number_of_threads_reaches_cpu_acc(digits, tmp_path):
    path, counts = script(tmp_path, f'echo $$ > pid; exec {shlex.quote(runner("CpuAcc"))} "$@"'), []
    for threads in (1, 4):
        with Session(digits, backend="CpuAcc", runner=path, threads=threads) as session:
            assert session.run({0: IMAGES[3]})["digit"].argmax() == LABELS[3]
            counts.append(len(os.listdir(f"/proc/{int((tmp_path / 'pid').read_text())}/task")))
    assert counts[1] == counts[0] + 3


def test_float16_reaches_the_runner(tmp_path):
    network = nn.Network()
    network.add_output("y", network.add_layer(nn.FloorDescriptor(), network.add_input("x", nn.TensorInfo((1,)))).output)
    armnnc.save(network, tmp_path / "m.armnn")
    with Session(tmp_path / "m.armnn", runner=runner(), fp16=True) as session:
        assert session.run({"x": [2049]})["y"].item() in (2048, 2050)


def test_the_gpu_keeps_its_kernels_and_its_tuning_in_the_folder(total, tmp_path):
    folder = tmp_path / "new/my kernels"

    def started(**keywords):
        with Session(total, backend="GpuAcc", runner=runner("GpuAcc"), kernel_folder=folder, **keywords) as session:
            assert [totals.tolist() for totals in session.run({0: np.ones(3)}).values()] == [[2, 3, 4]]
        return {path.name: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.iterdir()}

    first = started()
    (kernels,) = first
    tuned = started(tune=True)
    assert tuned[kernels] == first[kernels] and "elementwise" in (folder / "tuning.csv").read_text()
    (folder / kernels).write_bytes(b"damaged")
    assert started()[kernels][0] > 1000
    assert len(started(fast_math=True)) == 3


def test_it_needs_neither_onnx_nor_litert(digits):
    program = (
        "import sys, armnnc\n"
        f"armnnc.Session({str(digits)!r}, runner={runner()!r}).run({{0: [[0] * 8] * 8}})\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "numpy" in loaded and not loaded & {"onnx", "onnxruntime", "ai_edge_litert", "tflite", "typer", "jinja2"}


def test_the_command_streams_on_a_runner_and_in_the_reference_pass(tmp_path):
    content = int8_lstm()
    file, wanted = Converted(tmp_path, content, verify=False).file, streamed_by_litert(content, FRAMES).astype(int)
    np.save(tmp_path / "frames.npy", FRAMES)
    flags = ["--data", tmp_path / "frames.npy", "-o", tmp_path / "out.npz"]
    command("run", file, *flags, "--runner", runner("CpuAcc"), "--backend", "CpuAcc", "--threads", 2, "--dequantize")
    with np.load(tmp_path / "out.npz") as outputs:
        assert list(outputs) == ["result"]
        assert np.abs(outputs["result"] / HIDDEN.scale + HIDDEN.zero - wanted).max() < 2.01
    command("run", file, *flags)
    assert np.abs(np.load(tmp_path / "out.npz")["result"] - wanted).max() <= 2
    assert "need a runner" in command("run", file, *flags, "--threads", 2, status=2).errors


def test_data_that_has_the_state_is_taken_as_it_is(total, tmp_path):
    inputs = {each.name: np.full(3, 5.0) for each in armnnc.load(total).inputs}
    np.savez(tmp_path / "in.npz", **inputs)
    command("run", total, "--data", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--runner", runner())
    for outputs in (np.load(tmp_path / "out.npz"), armnnc.run(total, inputs)):
        assert [array.tolist() for array in outputs.values()] == [[10, 10, 10]] * 2


def test_a_forked_process_cannot_use_or_end_the_session(tmp_path):
    def work():
        with pytest.raises(UsageError, match="open one in each process"):
            session.run({0: np.ones(3)})
        session.close()

    with Session(Converted(tmp_path, running_total(), verify=False).file, runner=runner()) as session:
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        (total,) = session.run({0: np.ones(3)}).values()
    assert (worker.exitcode, total.tolist()) == (0, [2, 3, 4])


def test_ctrl_c_leaves_an_idle_sessions_runner_alone(tmp_path):
    program = """import armnnc, os, signal, sys, time
with armnnc.Session(sys.argv[1], runner=sys.argv[2]) as session:
    try:
        os.killpg(0, signal.SIGINT)
        time.sleep(60)
    except KeyboardInterrupt:
        print(*session.run({0: [1, 1, 1]}).values())"""
    file = Converted(tmp_path, running_total(), verify=False).file
    printed = subprocess.check_output(
        [sys.executable, "-c", program, file, runner()], start_new_session=True, text=True
    )
    assert printed == "[2. 3. 4.]\n"
