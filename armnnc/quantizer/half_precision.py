"""--fp16: returns to float32 the nodes whose rounding costs the outputs most, until the accuracy floor holds."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.errors import NetworkError
from armnnc.network import Network
from armnnc.network.graph import Origin
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.progress import Progress
from armnnc.quantizer.floor import DEFAULT_FLOOR, LEAST_GAIN_KEPT, MARGIN_DB, Meter, ending_at, measured_tensors
from armnnc.quantizer.gradients import Site, backpropagate, output_noise, random_seeds
from armnnc.quantizer.running import DraftRunner
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.samples.arrays import Sample, Samples

# Takes a draft through the remaining passes, with the layers of these nodes in float32.
Finish = Callable[[Draft, frozenset[Origin]], Draft]

# The default floor is checked on so many samples. --min-snr is a promise, and is checked on all.
_SAMPLES = 4


def narrow(draft: Draft, samples: Samples, finish: Finish, min_snr: float | None, progress: Progress) -> Draft:
    """From a simplified draft to a finished one in float16."""
    whole = finish(_with_own_notes(draft), frozenset())
    measured = ending_at(draft, measured_tensors(draft))
    indices = range(len(samples)) if min_snr is not None else samples.spread(_SAMPLES)
    usable = list(_usable(measured.network, samples, indices))
    meter = Meter(measured.network, usable, partial(progress, "measuring accuracy"))
    floor = (DEFAULT_FLOOR if min_snr is None else min_snr) + MARGIN_DB

    def holds(nodes: Sequence[Origin]) -> bool:
        trial = whole if measured is draft and not nodes else finish(_with_own_notes(measured), frozenset(nodes))
        return meter.least_snr(trial.network) >= floor

    if not meter.signal.any() or holds([]):
        return whole
    gains = _gains(whole.network)
    noise = _noise(measured.network, usable[:_SAMPLES], meter.signal)
    nodes = sorted(gains, key=lambda node: -noise[node] / gains[node])
    if min_snr is None:
        given_up = accumulate(gains[node] for node in nodes)
        nodes = [node for node, loss in zip(nodes, given_up) if loss <= (1 - LEAST_GAIN_KEPT) * gains.total()]
    count = bisect_left(range(len(nodes)), True, 1, key=lambda count: holds(nodes[:count]))
    return finish(draft, frozenset(nodes[:count]))


def _with_own_notes(draft: Draft) -> Draft:
    return Draft(draft.target, draft.network, dict(draft.notes), draft.marks)


def _usable(network: Network, samples: Samples, indices: Sequence[int]) -> Iterator[Sample]:
    """Generated indices may lie out of range."""
    runner = DraftRunner(network)
    for index in indices:
        for sample in samples.attempts(index):
            try:
                runner.run(sample, lambda _, array: array)
            except NetworkError:
                continue
            yield sample
            break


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


def _noise(network: Network, samples: Sequence[Sample], signal: Array) -> dict[Origin, float]:
    """What each node's rounding adds to the outputs' relative errors."""
    runner, rng = DraftRunner(network), np.random.default_rng(0)
    outputs = [end.value for end in network.outputs]
    weights = 1 / np.where(signal > 0, signal, np.inf)
    noise: dict[Origin, float] = defaultdict(float)
    for sample in samples:
        for site, _ in backpropagate(runner, runner.all_tensors(sample), random_seeds(outputs, weights, rng)):
            if site.layer.outputs[0].data_type is F32:
                noise[site.layer.origin] += output_noise(site.gradient, _error(runner, site))
    return noise
