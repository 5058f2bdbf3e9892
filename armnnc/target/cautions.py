"""What a user must know before running a network that the back ends accept."""

from collections.abc import Collection, Iterator

import numpy as np

from armnnc import network as nn
from armnnc.network import DataType, Layer, Network
from armnnc.network.ranges import is_masked

_FLOAT16 = np.finfo(np.float16)
_LARGEST_EXACT_INTEGER = 2048
_MAX_NAMED = 5


def conditions(network: Network, backends: Collection[str]) -> dict[str, str]:
    """For a back end that takes the layers only in some builds of Arm NN: in which."""
    computed = (value for layer in network.layers for value in (*layer.inputs, *layer.outputs))
    if "CpuAcc" in backends and any(value.data_type is DataType.Float16 for value in computed):
        return {"CpuAcc": "only in a build for Armv8.2 or later"}
    return {}


def float16_build(network: Network, backends: Collection[str]) -> Iterator[str]:
    if conditions(network, backends):
        yield "the file has float16 layers, for which CpuAcc needs a build for Armv8.2 or later; Debian's is not one"


def softmax_on_sme(network: Network, backends: Collection[str]) -> Iterator[str]:
    """How large an input must be is not known, and so neither is a form that avoids the fault."""
    softmaxes = (layer for layer in network.layers if isinstance(layer.descriptor, nn.SoftmaxDescriptor))
    masked = (layer for layer in softmaxes if layer.output.data_type is DataType.Float32 and is_masked(*layer.inputs))
    if "CpuAcc" in backends and (layer := next(masked, None)):
        yield (
            "on a core with SME, use Arm NN 25.11 or later: before it, a float32 Softmax of large inputs can be wrong, "
            f"and a mask reaches that of {layer.origin.location}"
        )


def _breaks_in_float16(layer: Layer) -> bool:
    """Whether it carries an integer in a float, or counts on a number that float16 cannot hold."""
    if isinstance(layer.descriptor, nn.CastDescriptor) and layer.inputs[0].data_type is DataType.Signed32:
        (source,) = layer.inputs
        made_by = layer.inputs[0].made_by
        if isinstance(made_by, nn.ArgMinMaxDescriptor):
            return source.operands[0].shape[made_by.axis] > _LARGEST_EXACT_INTEGER
        return layer.output.data_type is DataType.Float32
    if isinstance(layer.descriptor, nn.CastDescriptor):
        return layer.inputs[0].data_type is DataType.Float32 and layer.output.data_type is DataType.Signed32
    if layer.outputs[0].data_type is not DataType.Float32 or nn.Trait.WEIGHTED in layer.traits:
        return False
    parameters = np.array(layer.descriptor.real_parameters)
    constants = (value.data for value in layer.inputs if value.is_constant and value.data_type is DataType.Float32)
    return any(np.abs(numbers).max(initial=0) > _FLOAT16.max for numbers in (parameters, *constants))


def host_float16(network: Network) -> Iterator[str]:
    places = list(dict.fromkeys(layer.origin.location for layer in network.layers if _breaks_in_float16(layer)))
    if places:
        more = f" and {len(places) - _MAX_NAMED} more" if len(places) > _MAX_NAMED else ""
        yield (
            "do not run the file in a host's own float16 mode (ReduceFp32ToFp16); convert with --fp16 instead. "
            f"Integers above {_LARGEST_EXACT_INTEGER} or numbers above {_FLOAT16.max:.0f} would go wrong in "
            f"{', '.join(places[:_MAX_NAMED])}{more}"
        )
