"""Lowers the graphs of a file. The first finds what the inputs are, and the others take that over."""

from collections.abc import Mapping

from armnnc.contract import batches, limits, roles
from armnnc.contract.trials import Trials
from armnnc.network.contract import Data, Length, Mask, Positions
from armnnc.options.conversion import Options
from armnnc.parsers.opening import Opening
from armnnc.parsers.scope import Lowerable


def _lowered(graph: Lowerable, options: Options, at: Mapping[str, int], opening: Opening) -> Trials:
    trials = Trials(graph, options, at, opening)
    network = trials.network
    network.contract = roles.as_stated(network, options.roles)
    network.contract = limits.with_tables(trials.draft)
    for name, axes in opening.axes.items():
        if name in network.contract.inputs:
            network.contract = network.contract.with_input(name, axes=tuple(axes))
    return trials


def lowered(graph: Lowerable, options: Options, at: Mapping[str, int], opening: Opening) -> Trials:
    """Each step reads what those before it have put into the contract."""
    trials = _lowered(graph, options, at, opening)
    network = trials.network
    network.contract = roles.found(network, trials, options.roles)
    network.contract = batches.with_rows(network, trials)
    return trials


def lowered_like(
    model: Trials,
    *,
    options: Options | None = None,
    at: Mapping[str, int] | None = None,
    opening: Opening | None = None,
    with_protocol: bool = False,
) -> Trials:
    """With these changes. `with_protocol`, a host supplies what it does for the model."""
    driver = model.driver
    trials = _lowered(driver.source, options or model.options, driver.dims | dict(at or {}), opening or driver.opening)
    contract = trials.network.contract
    for name, known in model.network.contract.inputs.items():
        is_open = name in contract.inputs and not contract.input(name).is_supplied
        if is_open and isinstance(known.role, Data | Mask | Positions | Length):
            is_supplied = known.is_supplied and with_protocol
            contract = contract.with_input(name, role=known.role, mixes_rows=known.mixes_rows, is_supplied=is_supplied)
    trials.network.contract = contract.but(decoding=model.network.contract.decoding if with_protocol else None)
    return trials
