"""Integers are exact over all of int32 on every back end, small ones cost nothing, and int64 never wraps."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import armnnc
from tests.support.command import command, saved
from tests.support.converting import Converted
from tests.support.oracle import run_real
from tests.support.sources import run_source
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

LOWEST, HIGHEST = -(2**31), 2**31 - 1
EDGES = [LOWEST, LOWEST + 1, -(2**24) - 1, -7, -1, 1, 2, 7, 86400, 2**24, 2**24 + 1, 160784027, HIGHEST - 1, HIGHEST]
SHAPE = (28, 14)


def operands(seed):
    """Every pair of the edges, and then numbers of all sizes with near neighbours."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(EDGES, EDGES)
    y[(x == LOWEST) & (y == -1)] = 3  # no source defines that quotient
    large = rng.integers(LOWEST + 99, HIGHEST - 99, (14, 1)) + rng.integers(-40, 40, (14, 14))
    other = np.where(
        rng.random((14, 14)) < 0.5, large + rng.integers(-1, 2, (14, 14)), large >> rng.integers(0, 31, 14)
    )
    return [np.vstack(pair).astype(np.int32) for pair in ((x, large), (y, np.where(abs(other) < 2, 5, other)))]


def arithmetic(m, x, y):
    binary = (
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Mod",
        "Max",
        "Min",
        "Equal",
        "Greater",
        "Less",
        "LessOrEqual",
        "GreaterOrEqual",
    )
    return [
        *(m.op(name, x, y) for name in binary),
        *(m.op(name, x) for name in ("Abs", "Neg", "Sign")),
        *(m.op(name, x, np.int32(divisor)) for name in ("Div", "Mod") for divisor in (1, 7, -3600, 2**30 + 1)),
        m.op("Mod", x, y, fmod=1),
        m.op("Where", m.op("Less", x, y), x, y),
        m.op("Cast", x, to=TensorProto.UINT8),
        m.op("Cast", x, to=TensorProto.INT16),
    ]


def movement(m, x, y):
    return [
        m.op("Transpose", x),
        m.op("Concat", x, y, axis=1),
        m.op("Gather", x, m.op("Mod", y, np.int32(28))),
        m.op("Gather", x, [3, 1, 20]),
        m.op("Tile", x, [2, 1]),
        m.op("Expand", m.op("Slice", x, [0], [1], [0]), [3, 14]),
        m.op("Slice", x, [20], [2], [0], [-3]),
        m.op("Pad", x, [1, 0, 0, 2], np.int32(-5)),
        m.op("Pad", x, [1, 0, 0, 2], np.int32(HIGHEST - 2)),
        m.op("Pad", x, [1, 0, 0, 2], mode="reflect"),
        *m.op("Split", y, out=2, num_outputs=2, axis=1),
        m.op("Trilu", m.op("Cast", x, to=TensorProto.INT64)),
        m.op("ScatterElements", x, m.op("Mod", y, np.int32(14)), y, axis=1, reduction="max"),
    ]


def reductions(m, x, y):
    part = m.op("Div", x, np.int32(32))
    return [
        *(m.op(name, x, [1]) for name in ("ReduceMax", "ReduceMin")),
        *(m.op(name, x, axis=1) for name in ("ArgMax", "ArgMin")),
        *(m.op(name, part, [0]) for name in ("ReduceSum", "ReduceMean")),
        m.op("CumSum", part, 1),
        m.op("MatMul", part, np.tile(np.int32([[1, -2], [0, 1]]), (7, 1))),
        *m.op("TopK", x, [5], out=2),
        *m.op("TopK", x, [2], out=2, largest=0),
    ]


def onnx_model(family):
    m = OnnxMaker()
    return m.pack(*family(m, m.input("x", SHAPE, "int32"), m.input("y", SHAPE, "int32")))


def tflite_model():
    m = Maker()
    x, y = (m.input(Spec(SHAPE, "int32")) for _ in range(2))
    m.output(*(m.op(name, x, y) for name in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM")))
    return m.pack()


MODELS = {family.__name__: onnx_model(family) for family in (arithmetic, movement, reductions)} | {
    "tflite": tflite_model()
}


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
@pytest.mark.parametrize("name", MODELS)
def test_all_of_int32_is_exact(name, backend, tmp_path):
    model = Converted(tmp_path, MODELS[name], verify=backend == "CpuRef")
    for inputs in map(operands, range(2)):
        results = zip(
            model.network.outputs, run_real(model.file, inputs, backend=backend), run_source(MODELS[name], inputs)
        )
        assert [binding.name for binding, got, want in results if not np.array_equal(got, want)] == []


def test_large_integers_survive_a_broadcast_on_five_axes(tmp_path):
    m, shapes = OnnxMaker(), [(2, 1, 2, 1, 3), (1, 2, 1, 2, 1)]
    model = m.pack(m.op("Max", *(m.input(name, shape, "int32") for name, shape in zip("xy", shapes))))
    inputs = [np.random.default_rng(len(EDGES)).choice(EDGES, shape).astype(np.int32) for shape in shapes]
    Converted(tmp_path, model).assert_gives_the_sources(
        *inputs, backends=("CpuRef", "CpuAcc", "GpuAcc"), rtol=0, atol=0
    )


def test_whole_powers_are_exact(tmp_path):
    m = OnnxMaker()
    content = m.pack(m.op("Pow", m.input("x", (6,), "int32"), m.input("y", (6,), "int32")))
    model = Converted(tmp_path, content, verification=armnnc.VerifyOptions(ranges={"x": (-7, 7), "y": (0, 11)}))
    assert model([7, -7, 3, 0, 1, -1], [11, 11, 0, 4, 9, 10])[0].tolist() == [7**11, -(7**11), 1, 0, 1, 1]


def hashed_pair():
    m = OnnxMaker()
    mixed = m.op("Add", m.op("Mul", m.input("a", (4,), "int64"), 1000003), m.input("b c", (4,), "int64"))
    return m.pack(m.op("Gather", np.arange(1009, dtype="f4"), m.op("Mod", mixed, 1009)))


def elapsed_in_double():
    m = OnnxMaker()
    now, then = (m.op("Cast", m.input(name, (4,), "int64"), to=TensorProto.DOUBLE) for name in ("a", "b c"))
    return m.pack(m.op("Cast", m.op("Sub", now, then), to=TensorProto.FLOAT))


@pytest.mark.parametrize(("make", "highest"), [(hashed_pair, 2048), (elapsed_in_double, 2**24)])
def test_what_could_leave_int32_or_float32_is_refused_with_a_range_that_is_safe(make, highest, tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError) as refusal:
        Converted(tmp_path, make())
    assert refusal.value.advice.endswith(f"--range a=0,{highest} --range 'b c=0,{highest}'")
    ranges = dict.fromkeys(("a", "b c"), (0, highest))
    model = Converted(tmp_path, make(), verification=armnnc.VerifyOptions(ranges=ranges))
    inputs = [np.array([highest, highest - 1, 0, 5]), np.array([highest, highest, 1, 2])]
    assert np.array_equal(model(*inputs)[0], run_source(make(), inputs)[0])
    assert armnnc.verify(model.source, model.file).verified  # the file records the ranges


def test_a_product_that_only_becomes_a_float_may_leave_int32(tmp_path):
    m = OnnxMaker()
    content = m.pack(m.op("Cast", m.op("Mul", m.input("seconds", (2,), "int64"), 1000), to=TensorProto.FLOAT))
    np.testing.assert_allclose(Converted(tmp_path, content)([1700000001, 3])[0], [1700000001000, 3000], rtol=1e-6)


def test_masks_indices_and_positions_cost_nothing_more(tmp_path):
    m = OnnxMaker()
    mask, ids = m.input("attention_mask", (1, 8), "int64"), m.input("input_ids", (1, 8), "int64")
    positions = m.op("Mul", m.op("CumSum", mask, 1), mask)
    table = np.ones((30, 4), "f4")
    looked_up = m.op(
        "Add", m.op("Gather", table, m.op("Transpose", ids)), m.op("Gather", table, m.op("Transpose", positions))
    )
    content = m.pack(looked_up, m.op("ReduceSum", mask), m.op("Equal", ids, 0))
    small = armnnc.VerifyOptions(ranges={"attention_mask": (0, 1), "input_ids": (0, 29)})
    assert Converted(tmp_path, content).kinds == Converted(tmp_path, content, verification=small).kinds


def test_verification_tries_large_integers(tmp_path):
    """The file that takes its integers for small ones stands for those of earlier releases."""
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Mod", m.input("t", (16,), "int64"), 7)))
    command("convert", source, "-o", tmp_path / "m.armnn", "--range", "t=0,1000")
    network = armnnc.load(tmp_path / "m.armnn")
    network.contract = network.contract.with_input("t", limits=())
    armnnc.save(network, tmp_path / "m.armnn")
    assert re.search("failed: .*Mod", command("verify", source, tmp_path / "m.armnn", status=1).errors)
