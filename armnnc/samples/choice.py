"""The samples that the options ask for."""

from collections.abc import Sequence

from armnnc.network import Binding, Network
from armnnc.options.verification import SampleOptions
from armnnc.samples.arrays import Samples
from armnnc.samples.files import FileSamples
from armnnc.samples.generated import GeneratedSamples
from armnnc.samples.names import signature_aliases


def samples_for(
    network: Network, options: SampleOptions, inputs: Sequence[Binding] | None = None, *, as_given: bool = False
) -> Samples:
    """For all of the network's inputs, or for those named. ArraySamples explains `as_given`."""
    inputs = network.inputs if inputs is None else inputs
    if not options.data:
        return GeneratedSamples(network, inputs, options)
    aliases = signature_aliases(network)
    return FileSamples(inputs, options.data, options, aliases, network.record, as_given=as_given)
