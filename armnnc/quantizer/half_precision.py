"""--fp16: returns to float32 the nodes whose rounding costs the outputs most, until the accuracy floor holds."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.network import Network
from armnnc.network.graph import Origin
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.progress import Progress
from armnnc.quantizer.floor import LEAST_GAIN_KEPT, Meter, measured_part
from armnnc.quantizer.gradients import Site, backpropagate, output_noise, random_seeds
from armnnc.quantizer.running import DraftRunner, energy
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# Takes a draft through the remaining passes, with the layers of these nodes in float32.
Finish = Callable[[Draft, frozenset[Origin]], Draft]

# The default floor is checked on so many runs. --min-snr is a promise, and is checked on all.
_RUNS = 4


def narrow(
    draft: Draft,
    feed: Feed,
    finish: Finish,
    keep_float: frozenset[Origin],
    min_snr: float | None,
    progress: Progress,
) -> Draft:
    """From a simplified draft to a finished one in float16."""
    whole = finish(_with_own_notes(draft), keep_float)
    measured, feed = measured_part(draft, feed)
    runner, few = DraftRunner(measured.network), feed.at_most(_RUNS)
    meter = Meter(runner, few if min_snr is None else feed, min_snr, partial(progress, "measuring accuracy"))

    def holds(nodes: Sequence[Origin]) -> bool:
        trial = whole if measured is draft and not nodes else finish(_with_own_notes(measured), keep_float.union(nodes))
        return meter.shortfall(trial.network, {}) <= 0

    if not meter.signal.any() or holds([]):
        return whole
    gains = _gains(whole.network)
    noise = _noise(runner, few)
    nodes = sorted(gains, key=lambda node: -noise[node] / gains[node])
    if min_snr is None:
        given_up = accumulate(gains[node] for node in nodes)
        nodes = [node for node, loss in zip(nodes, given_up) if loss <= (1 - LEAST_GAIN_KEPT) * gains.total()]
    count = bisect_left(range(len(nodes)), True, 1, key=lambda count: holds(nodes[:count]))
    return finish(draft, keep_float.union(nodes[:count]))


def _with_own_notes(draft: Draft) -> Draft:
    return Draft(draft.target, draft.network, dict(draft.notes), draft.marks)


def _gains(narrowed: Network) -> Counter[Origin]:
    """How much work each node does in float16."""
    gains: Counter[Origin] = Counter()
    for layer in narrowed.layers:
        if layer.outputs[0].data_type is F16 and layer.inputs[0].data_type is F16:
            gains[layer.origin] += multiply_accumulates(layer) + layer.outputs[0].size
    return gains


def _rounded(array: Array) -> Array:
    return array.clip(-FLOAT16_MAX, FLOAT16_MAX).astype(np.float16).astype(np.float32)


def _error(runner: DraftRunner, site: Site) -> Array:
    """What rounding its operands and its result does to a layer."""
    operands = zip(site.layer.inputs, site.operands)
    rounded = {value: _rounded(array) if value.data_type is F32 else array for value, array in operands}
    with np.errstate(invalid="ignore"):
        return np.asarray(_rounded(runner.compute(site.layer, rounded)[0]) - site.result)


def _noise(runner: DraftRunner, feed: Feed) -> dict[Origin, float]:
    """What each node's rounding adds to the outputs' relative errors."""
    outputs, rng = [each.value for each in runner.network.outputs], np.random.default_rng(0)
    energies = np.sum([[energy(array) for array in arrays] for arrays in feed.play(runner.run)], 0)
    weights = 1 / np.where(energies > 0, energies, np.inf)
    noise: dict[Origin, float] = defaultdict(float)

    def run(sample: Sample) -> list[Array]:
        tensors = runner.all_tensors(sample)
        for site, _ in backpropagate(runner, tensors, random_seeds(outputs, weights, rng)):
            if site.layer.outputs[0].data_type is F32:
                noise[site.layer.origin] += output_noise(site.gradient, _error(runner, site))
        return runner.outputs(tensors)

    for _ in feed.play(run):
        pass
    return noise
