"""What the user must say about the inputs wherever it shapes the file: their ranges, and the scale of pictures."""

import shlex
from collections.abc import Iterator

from armnnc.errors import UsageError
from armnnc.network import Binding, DataType, Network
from armnnc.network.conversion import ConversionRecord, amend_record
from armnnc.network.names import STATE_IN
from armnnc.options.conversion import Options
from armnnc.samples.folders import data_files
from armnnc.samples.generated import stated_ranges
from armnnc.samples.images import is_image, is_picture
from armnnc.samples.pixels import missing_scale


def record_ranges(network: Network, options: Options) -> None:
    """Those that the file may rely on."""
    stated = stated_ranges(network, options.verification.ranges)
    relied_on = [binding.name for binding in network.inputs if options.fp16 or binding.value.data_type.is_wide_integer]
    relied_on += ConversionRecord.of(network).double_inputs
    amend_record(network, ranges={name: stated[name] for name in relied_on if name in stated})


def _fed_floats(network: Network) -> Iterator[Binding]:
    """State, frames and random numbers have known ranges."""
    record = ConversionRecord.of(network)
    for binding in network.inputs:
        is_known = binding.name.endswith(STATE_IN) or binding.name in (*record.pixels, *record.random_inputs)
        if binding.value.data_type is DataType.Float32 and not is_known:
            yield binding


def _require_picture_scale(network: Network, options: Options) -> None:
    given, record = options.verification, ConversionRecord.of(network)
    if given.mean is not None or given.std is not None:
        # Later commands must prepare pictures as they were for the measurements.
        amend_record(network, mean=list(given.mean or [0.0]), std=list(given.std or [1.0]))
        return
    unscaled = [
        binding for binding in _fed_floats(network) if is_image(binding) and binding.name not in record.picture_scales
    ]
    if unscaled and any(is_picture(file) for path in given.data for file in data_files(path)):
        raise missing_scale("--int8" if options.int8 else "--fp16", unscaled[0].name)


def _require_ranges(network: Network) -> None:
    stated = ConversionRecord.of(network).ranges
    if names := [binding.name for binding in _fed_floats(network) if binding.name not in stated]:
        raise UsageError(
            f"--fp16 saturates on larger values than it has measured, so it needs to know input {names[0]!r}: "
            f"give real inputs with --data, or their limits, as in --range {shlex.quote(names[0] + '=0,255')}"
        )


def require_known_inputs(network: Network, options: Options) -> None:
    """For a file that is narrowed by what its inputs are seen to hold."""
    _require_picture_scale(network, options)
    amend_record(network, resize=options.verification.resize)
    if options.fp16 and not options.verification.data:
        _require_ranges(network)
