"""Which layers `--fp16` narrows."""

import itertools

import numpy as np

from armnnc.builder import products, reductions
from armnnc.builder.emitter import F16, I32
from armnnc.network.extents import Extent
from armnnc.network.graph import Origin
from tests.passes.support import Sketch, after, variants


class Nodes(Sketch):
    """Each layer is a source node of its own."""

    numbers = itertools.count()

    def append(self, *arguments):
        with self.lowering(Origin(f"node {next(self.numbers)}")):
            return super().append(*arguments)

    def dense(self, x):
        return products.dense(self, x, self.constant(np.ones((x.shape[-1],) * 2)))


def narrowed(draft, peak=1.0):
    """The layers that compute in float16, and the number of Casts."""
    peaks = {value: Extent(peak, peak) for layer in draft.network.layers for value in layer.inputs + layer.outputs}
    draft = after("float16", draft, float16_peaks=lambda _: peaks)
    narrow = [layer for layer in draft.network.layers if layer.inputs[0].data_type is F16 and layer.kind != "Cast"]
    return [layer.kind for layer in narrow], variants(draft).count("Cast")


def test_a_short_softmax_is_narrowed_and_a_long_one_is_not():
    for size, wanted in (
        (1024, (["FullyConnected", "Softmax", "FullyConnected"], 2)),
        (1025, (["FullyConnected"] * 2, 4)),
    ):
        b = Nodes()
        assert narrowed(b.giving(b.dense(reductions.softmax(b, b.dense(b.input(1, size)))))) == wanted


def test_a_log_softmax_stays_wide():
    b = Nodes()
    assert narrowed(b.giving(reductions.log_softmax(b, b.dense(b.input(1, 4)))))[0] == ["FullyConnected"]


def test_a_mean_is_narrowed_only_if_its_sum_fits():
    for peak, fits in ((100, True), (1000, False)):
        b = Nodes()
        draft = b.giving(b.dense(reductions.mean(b, b.dense(b.input(200, 4)), [0])))
        assert ("Mean" in narrowed(draft, peak)[0]) == fits


def test_layers_that_would_only_add_casts_stay_wide():
    b = Nodes()
    draft = b.giving(b.dense(b.exp(b.relu(b.exp(b.input(1, 4))))))
    assert narrowed(draft) == (["FullyConnected"], 2)


def test_both_sides_of_a_comparison_see_the_same_rounding():
    b = Nodes()
    x = b.dense(b.input(1, 4))
    assert narrowed(b.giving(b.greater_equal(x, b.minimum(x, 0.1))))[0] == ["FullyConnected"]


def test_arithmetic_on_indices_stays_wide():
    b = Nodes()
    assert narrowed(b.giving(b.cast(b.add(b.dense(b.input(1, 4)), 3001.0), I32)))[0] == ["FullyConnected"]


def test_a_mask_stays_wide_though_no_sample_set_it():
    b = Nodes()
    scores = b.add(b.dense(b.input(1, 4)), b.linear(b.input(1, 4), -1e9))
    assert narrowed(b.giving(reductions.softmax(b, scores)))[0] == ["FullyConnected"]
