"""Vectors that CpuAcc and GpuAcc fail to copy in or out."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder.emitter import BOOL, F32, I64
from armnnc.passes import Settings, optimize
from armnnc.target.bindings import overflows_copy
from tests.passes.support import Sketch
from tests.support.faults import complaints, is_right
from tests.support.oracle import run_real


@pytest.mark.parametrize(
    ("shape", "throws"),
    [((32767,), False), ((32768,), True), ((46340,), False), ((46341,), True), ((98304,), True), ((32768, 1), False)],
)
def test_only_the_lengths_that_throw_get_an_axis(shape, throws, tmp_path):
    b = Sketch()
    draft, x = b.giving(b.relu(b.input(*shape))), np.ones(shape, "f4")
    armnnc.save(draft.network, naive := tmp_path / "naive.armnn")
    assert is_right(naive, "CpuAcc", [x], x) != throws
    assert ("cannot copy" in " ".join(complaints(naive, "CpuAcc"))) == throws
    draft = optimize(draft)
    armnnc.save(draft.network, mended := tmp_path / "mended.armnn")
    bound = (1, *shape) if throws else shape
    assert [each.info.shape for each in draft.network.inputs + draft.network.outputs] == [bound, bound]
    assert sum(f"has shape [1, {x.size}]" in note.text for note in draft.notes) == 2 * throws
    assert is_right(mended, "CpuAcc", [x.reshape(bound)], x.reshape(bound))


def test_a_mask_and_wide_indices_get_the_axis_too(tmp_path):
    b, length = Sketch(), 65536
    mask, scores = b.input(length, data_type=BOOL), b.input(length, 2)
    best = b.emit(nn.ArgMinMaxDescriptor(nn.ArgMinMaxFunction.Max, 1, I64), scores)
    draft = optimize(b.giving(b.cast(mask, F32), b.logical_not(mask), best), Settings(keep_wide_arg=True))
    assert not any(overflows_copy(each.info) for each in draft.network.inputs + draft.network.outputs)
    armnnc.save(draft.network, tmp_path / "m.armnn")
    rng = np.random.default_rng(0)
    bits, numbers = rng.random((1, length)) < 0.5, rng.random((length, 2), "f4")
    results = run_real(tmp_path / "m.armnn", [bits, numbers], backend="CpuAcc")
    for got, wanted in zip(results, [bits, ~bits, numbers.argmax(1)[None]], strict=True):
        np.testing.assert_array_equal(got, wanted)
