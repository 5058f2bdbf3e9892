"""What a pass is, and the loop that runs a list of them."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from armnnc.builder.draft import Draft
from armnnc.errors import NetworkError, internal_errors
from armnnc.network import Descriptor, Network
from armnnc.passes.marks import prune
from armnnc.passes.rewriter import Rewriter

# While this logger traces, as under --debug and in the tests, the graph is also checked after each pass.
_log = logging.getLogger("armnnc.passes")


class Pass(NamedTuple):
    """Replaying a large graph takes time, so `apply` runs only if `find` gives some work, which it is then handed.

    What a pass `ensures` holds from then on, whether or not it had work.
    """

    name: str
    find: Callable[[Draft], Any]
    apply: Callable[[Draft, Any], Rewriter]
    ensures: Callable[[Draft], bool] | None = None


def has(*kinds: type[Descriptor]) -> Callable[[Draft], bool]:
    """A `find` for a pass that decides layer by layer, on what it has rewritten so far."""
    return lambda draft: any(isinstance(layer.descriptor, kinds) for layer in draft.network.layers)


def run_passes(passes: Sequence[Pass], draft: Draft) -> Draft:
    draft = prune(draft)
    promises: list[Callable[[Draft], bool]] = []
    for each in passes:
        with internal_errors(f"in the pass {each.name!r}"):
            before = draft
            held = _content(draft) if _log.isEnabledFor(logging.DEBUG) else None
            if work := each.find(draft):
                draft = each.apply(draft, work).run()
            if held is None:
                continue
            assert _content(before) == held, "it has changed its input"
            if draft is not before:
                _log.debug("pass %s: %d layers to %d", each.name, len(before.network.layers), len(draft.network.layers))
                _validate(draft.network)
                _check(promises, draft)
            if each.ensures:
                _check([each.ensures], draft)
                promises.append(each.ensures)
    return draft


def _content(draft: Draft) -> object:
    network = draft.network
    layers = [(layer, layer.descriptor, layer.inputs, layer.name) for layer in network.layers]
    marks = {value: dict(names) for value, names in draft.marks.items()}
    return layers, list(network.inputs), list(network.outputs), network.record, list(draft.notes), marks


def _check(promises: Sequence[Callable[[Draft], bool]], draft: Draft) -> None:
    for promise in promises:
        assert promise(draft), f"{promise.__name__} does not hold"


def _validate(network: Network) -> None:
    made = {binding.value for binding in network.inputs}
    for layer in network.layers:
        assert all(value.is_constant or value in made for value in layer.inputs), f"{layer} reads an unknown value"
        made.update(layer.outputs)
    assert all(each.value.is_constant or each.value in made for each in network.outputs), "an output is never made"
    try:
        network.validate()
    except NetworkError as error:
        raise AssertionError(error) from error
