"""--fp16: returns to float32 the nodes whose rounding costs the outputs most, until they keep their accuracy."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from armnnc.accuracy.account import Account
from armnnc.accuracy.comparison import comparable_marks
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.gradients import Site, backpropagate, output_noise
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.network import Network
from armnnc.network.graph import Origin
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.progress import Progress
from armnnc.quantizer.meter import SAFETY_DB, Meter
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.running import DraftRunner
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.streams.feed import Feed

# Takes a draft through the remaining passes, with the layers of these nodes in float32.
Finish = Callable[[Draft, frozenset[Origin]], Draft]


def narrow(
    draft: Draft,
    feed: Feed,
    finish: Finish,
    keep_float: frozenset[Origin],
    min_snr: float | None,
    progress: Progress,
    recipe: Recipe,
    origin: str,
) -> Draft:
    """From a simplified draft to a finished one in float16. --min-snr is a promise, and is checked on all samples."""
    whole, few = finish(draft, keep_float), feed.at_most(recipe.float16_samples)
    meter = Meter(draft, few if min_snr is None else feed, progress, origin)
    aim = recipe.aim if min_snr is None else Floor.of(min_snr)

    def holds(nodes: Sequence[Origin]) -> bool:
        trial = finish(draft, keep_float.union(nodes)) if nodes else whole
        return meter.account(trial.network).lacking(aim) + SAFETY_DB <= 0

    gains = _gains(whole.network)
    if not gains or holds([]):
        return whole
    noise = _noise(Account(draft.network, comparable_marks(draft), origin), few)
    nodes = sorted(gains, key=lambda node: -noise[node] / gains[node])
    if min_snr is None:
        given_up = accumulate(gains[node] for node in nodes)
        nodes = [node for node, loss in zip(nodes, given_up) if loss <= (1 - recipe.least_gain_kept) * gains.total()]
    count = bisect_left(range(len(nodes)), True, 1, key=lambda count: holds(nodes[:count]))
    return finish(draft, keep_float.union(nodes[:count]))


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


def _noise(usual: Account, feed: Feed) -> dict[Origin, float]:
    """What each node's rounding adds to the outputs' relative errors."""
    runner, rng = DraftRunner(usual.network, usual.choices.values), np.random.default_rng(0)
    for tensors in runner.play(feed):
        usual.add(tensors, tensors)
    noise: dict[Origin, float] = defaultdict(float)
    for tensors in runner.all_tensors(feed):
        for site, _ in backpropagate(runner, tensors, usual.seeds(tensors, rng)):
            if site.layer.outputs[0].data_type is F32:
                noise[site.layer.origin] += output_noise(site.gradient, _error(runner, site))
    return noise
