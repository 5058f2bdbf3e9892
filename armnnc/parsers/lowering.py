"""Lowers a source graph, and tries it at other sizes to see that what was assumed about its inputs holds."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from armnnc.builder.draft import Draft
from armnnc.errors import NetworkError, UnsupportedModelError, UsageError
from armnnc.network import Network
from armnnc.network.conversion import ConversionRecord
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Shape
from armnnc.options.model import ParseOptions
from armnnc.parsers import mixing
from armnnc.parsers.bindings import refusal_to_guess
from armnnc.parsers.driver import Driver
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.traits import OpTrait
from armnnc.passes.marks import prune


def _lowered_at(driver: Driver, shapes: Mapping[str, Shape]) -> Network | None:
    """If the model takes these shapes at all."""
    given: dict[str | int, Shape] = {name: shapes[name] for name in driver.ports if name in shapes}
    try:
        network = Driver(driver.graph, replace(driver.options, shapes=given)).run().network
    except (UnsupportedModelError, NetworkError, UsageError):
        return None
    network.layers = network.live_layers()
    return network


def _refuse_wrong_guesses(driver: Driver) -> None:
    shapes, guessed = dict(zip(driver.ports, driver.chosen.shapes)), driver.chosen.guessed
    doubled = {name: with_size(shapes[name], axis, mixing.ITEMS) for name, axis in guessed.items()}
    if not guessed or (network := _lowered_at(driver, shapes | doubled)) is None:
        return
    # A whole batch shares one run-time scale, and one list of detections.
    quantizers = {node.location for node in driver.graph.nodes if OpTrait.DYNAMIC in node.traits}
    padded = ConversionRecord.of(network).padded_outputs
    lists = {*padded, *(count for _, count in padded.values())}
    if mixing.mixes_items(
        network, guessed, quantizers, (binding.value for binding in network.outputs if binding.name not in lists)
    ):
        raise refusal_to_guess(list(driver.ports.values()), driver.chosen)


def _refuse_unmasked_caches(driver: Driver, network: Network) -> None:
    if axes := driver.scope.conversion.cache_axes:
        from armnnc.parsers.unfilled_caches import refuse_if_unfilled_is_seen

        declared = {name: value.shape for name, _, value in network.inputs} | {
            name: ("",) * len(shape) if port.shape is None else port.shape
            for (name, port), shape in zip(driver.ports.items(), driver.chosen.shapes)
        }
        refuse_if_unfilled_is_seen(network, axes, declared, partial(_lowered_at, driver))


def lower(graph: Lowerable, options: ParseOptions) -> Draft:
    driver = Driver(graph, options)
    draft = prune(driver.run())
    _refuse_wrong_guesses(driver)
    _refuse_unmasked_caches(driver, draft.network)
    return draft
