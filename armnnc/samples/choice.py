"""The samples that the options ask for."""

from collections.abc import Sequence
from dataclasses import replace

from armnnc.network import Binding, Network
from armnnc.network.conversion import ConversionRecord
from armnnc.options.verification import SampleOptions
from armnnc.samples.arrays import Samples
from armnnc.samples.files import FileSamples
from armnnc.samples.generated import GeneratedSamples


def samples_for(network: Network, options: SampleOptions, inputs: Sequence[Binding] | None = None) -> Samples:
    """For all of the network's inputs, or for those given."""
    inputs = network.inputs if inputs is None else inputs
    names = {binding.name for binding in inputs}
    record = ConversionRecord.of(network)
    aliases = {alias: name for name, alias in record.signature_names.inputs.items() if alias not in names}
    if options.data:
        # Data that was saved for the source may also hold the inputs that have been fixed.
        fixed = dict.fromkeys(record.set_inputs.keys() - names)
        mean, std = options.mean, options.std
        if mean is None and std is None:
            mean, std = record.mean, record.std  # as in its calibration
        return FileSamples(inputs, options.data, mean, std, fixed | aliases, record.pixels)
    ranges = {aliases.get(name, name): limits for name, limits in options.ranges.items()}
    return GeneratedSamples(network, inputs, replace(options, ranges=ranges))
