"""Mod, Sin and Cos of operands that are many periods long."""

import numpy as np
import pytest

from armnnc.builder import products
from armnnc.quantizer.placement import Placement
from armnnc.quantizer.recipe import Recipe
from tests.passes.support import Sketch
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

SIZE = 400


def spread(low, high, seed=0):
    rng = np.random.default_rng(seed)
    return (np.exp(rng.uniform(np.log(low), np.log(high), SIZE)) * rng.choice([-1, 1], SIZE)).astype("f4")


def dividends(divisor):
    """Half of them lie next to a multiple, where a rounded quotient gives the wrong one."""
    quotients = spread(0.01, 2**35)
    quotients[::2] = np.round(quotients[::2])
    return quotients * divisor


@pytest.mark.parametrize("divisor", [2 * np.pi, -0.1, 360, 0.25])
def test_the_remainder_by_a_constant_is_exact(divisor, tmp_path):
    x, onnx, tflite = dividends(np.float32(divisor)), OnnxMaker(), Maker()
    tflite.output(tflite.op("FLOOR_MOD", tflite.input(Spec((SIZE,))), np.float32([divisor])))
    for content in (onnx.pack(onnx.op("Mod", onnx.input("x", (SIZE,)), float(divisor), fmod=1)), tflite.pack()):
        Converted(tmp_path, content).assert_gives_the_sources(x, rtol=0, atol=0)


def test_the_remainder_by_an_input_is_exact(tmp_path):
    m, y = OnnxMaker(), spread(1e-6, 1e9, seed=1)
    x = dividends(y)
    x[:4], y[:4] = [5, -5, np.inf, 3], [np.inf, np.inf, 2, 0]
    model = Converted(tmp_path, m.pack(m.op("Mod", m.input("x", (SIZE,)), m.input("y", (SIZE,)), fmod=1)))
    model.assert_gives_the_sources(x, y, backends=("CpuRef", "CpuAcc", "GpuAcc"), rtol=0, atol=0)


@pytest.mark.parametrize("operator", ["SIN", "COS"])
def test_the_sine_and_the_cosine_of_any_timestamp_are_right(operator, tmp_path):
    m = Maker()
    m.output(m.op(operator, m.input(Spec((SIZE,)))))
    Converted(tmp_path, m.pack()).assert_gives_the_sources(spread(0.01, 2**31), rtol=0, atol=3e-5)


def test_a_long_phase_is_rounded_as_in_the_source(tmp_path):
    m = OnnxMaker()
    angles = m.op("MatMul", m.input("t", (SIZE, 1)), np.float32([[1, 0.3, 0.07]]))
    phase = m.op("Add", m.op("Div", m.op("Mul", angles, 2 * np.pi), 7.0), 0.4)
    model = Converted(tmp_path, m.pack(m.op("Sin", phase)))
    model.assert_gives_the_sources(spread(1, 1e7).reshape(SIZE, 1), rtol=0, atol=3e-5)


def test_a_phase_beyond_all_reduction_is_left_to_the_back_end(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("Sin", m.input("x", (SIZE,)))))
    model.assert_gives_the_sources(spread(1e9, 1e38), backends=("CpuRef", "GpuAcc"), rtol=0, atol=1e-4)


def test_the_inverse_hyperbolic_sine_takes_any_size(tmp_path):
    m = OnnxMaker()
    Converted(tmp_path, m.pack(m.op("Asinh", m.input("x", (SIZE,))))).assert_gives_the_sources(spread(1e-40, 1e38))


def test_int8_leaves_the_way_to_a_long_phase_in_float():
    b = Sketch()
    angles = products.dense(b, b.input(4, 1), b.constant(np.ones((8, 1))))
    draft = b.giving(products.dense(b, b.sin(angles), b.constant(np.ones((8, 8)))))
    assert Placement.of(draft, Recipe()).layers == {draft.network.layers[-1]}
