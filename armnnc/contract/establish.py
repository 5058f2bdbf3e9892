"""From a source graph to a draft with its contract."""

from armnnc.builder.draft import Draft
from armnnc.contract import batches, decoders, integers, limits, roles
from armnnc.contract.trials import Trials
from armnnc.options.conversion import Options
from armnnc.parsers.driver import Driver
from armnnc.parsers.scope import Lowerable
from armnnc.passes.marks import prune


def establish(graph: Lowerable, options: Options) -> Draft:
    """Each step reads what those before it have put into the contract."""
    driver = Driver(graph, options)
    draft = driver.run(inlines=True)
    network = draft.network
    trials = Trials(driver, options.verification.ranges)
    network.contract = roles.as_stated(network, options.roles)
    network.contract = limits.with_tables(draft)
    network.contract = roles.found(network, trials, options.roles)
    network.contract = batches.with_rows(network, trials)
    network.contract = decoders.with_decoding(draft, trials, options.roles)
    network.contract = limits.with_stated(network, options.verification.ranges)
    network.contract = integers.with_exact_ranges(draft)
    limits.add_guards(draft)
    return prune(draft)
