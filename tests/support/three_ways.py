"""Runs a model in its source runtime, in the reference pass and on the real Arm NN, and compares all three."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import armnnc
from tests.support.oracle import run_real
from tests.support.sources import run_source


@dataclass
class Case:
    """`values` are the limits of each generated input, or its very values; `noise` is for sources that round inside."""

    name: str
    make: Callable[[], bytes]
    values: tuple = ()
    noise: float = 0.0
    steps: int = 1
    kinds: frozenset | None = None
    # For int64 arithmetic, which is refused without them: the ranges to state, by the input's position.
    ranges: tuple = ()

    def inputs(self, network):
        rng, drawn = np.random.default_rng(7), []
        for position, binding in enumerate(network.inputs):
            given = self.values[position] if position < len(self.values) else None
            dtype, shape = binding.info.data_type.dtype, binding.info.shape
            if isinstance(given, list | np.ndarray):
                drawn.append(np.array(given, dtype).reshape(shape))
            elif dtype.kind == "f":
                drawn.append(rng.uniform(*given or (-3, 3), shape).astype(dtype))
            else:
                usual = (
                    (0, 1)
                    if dtype.kind == "b"
                    else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                    if dtype.itemsize <= 2
                    else (-9, 9)
                )
                drawn.append(rng.integers(*given or usual, shape, endpoint=True).astype(dtype))
        return drawn


def assert_close(got, want, binding, *, steps=1, noise=0.0, tolerance=2e-5):
    assert got.shape == (want.shape or (1,))
    assert got.dtype == want.dtype or (got.dtype, want.dtype) == (np.int32, np.int64)
    is_float, is_stepped = want.dtype.kind == "f", want.dtype.kind in "iu" and want.itemsize <= 2
    tolerance = 4e-3 if want.dtype == np.float16 else tolerance
    offset = binding.info.quantization.offset if binding.info.quantization else 0
    got, want = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    if noise and np.linalg.norm(got - want) <= noise * np.linalg.norm(want - offset):
        return
    peak = np.abs(want[np.abs(want) < 1e30]).max(initial=0)
    np.testing.assert_allclose(
        got, want, rtol=tolerance * is_float, atol=tolerance * peak + 1e-6 if is_float else steps * is_stepped
    )


def convert_case(case, folder, **options):
    source, file = folder / "source", folder / "model.armnn"
    source.write_bytes(case.make())
    stated = armnnc.VerifyOptions(ranges={str(position): limits for position, limits in enumerate(case.ranges)})
    armnnc.convert(source, file, verify=False, reset_state=True, **{"verification": stated, **options})
    return source, file


def check_on_real(case, source, file, *, release="23.08", backend="CpuRef", tolerance=2e-5):
    network = armnnc.load(file)
    inputs = case.inputs(network)
    real = run_real(file, inputs, release, backend)
    steps = case.steps + (backend != "CpuRef")
    for got, want, binding in zip(real, run_source(source.read_bytes(), inputs), network.outputs, strict=True):
        assert_close(got, want, binding, steps=steps, noise=case.noise, tolerance=tolerance)


def check_three_ways(case, folder):
    """Whatever needs no Arm NN comes first, so that it also runs where that is missing."""
    source, file = convert_case(case, folder)
    network = armnnc.load(file)
    inputs = case.inputs(network)
    wanted, reference = run_source(source.read_bytes(), inputs), armnnc.run(network, dict(enumerate(inputs))).values()
    for got, want, binding in zip(reference, wanted, network.outputs, strict=True):
        assert_close(got, want, binding, steps=case.steps, noise=case.noise)
    if case.kinds is not None:
        assert {layer.kind for layer in network.layers} - {"Reshape"} == case.kinds
    assert armnnc.verify(source, file).verified
    for real, want, got, binding in zip(run_real(file, inputs), wanted, reference, network.outputs, strict=True):
        assert_close(real, want, binding, steps=case.steps, noise=case.noise)
        assert_close(got, real, binding, noise=case.noise / 4)
