"""Faults of GpuAcc's pooling kernels, all to do with padding."""

from armnnc import network as nn
from armnnc.network import Layer
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.descriptors.spatial import Pools
from armnnc.network.graph import Readers
from armnnc.target.core_faults import is_folded_as_zeros, pads_before
from armnnc.target.fault import Fault, Workaround


def _pool_of(layer: Layer) -> Pools:
    assert isinstance(layer.descriptor, Pools)
    return layer.descriptor


def _miscounts_padding(layer: Layer, readers: Readers) -> bool:
    """The kernel is told only of the padding at the start of each axis."""
    pool = _pool_of(layer)
    x = layer.inputs[0]
    if not (pool.counts_padding and x.data_type.is_float):
        return False
    axes = zip(x.shape[1:], layer.output.shape[1:], pool.kernel, pool.strides, pool.pads)
    return any(
        before != after and (steps - 1) * stride + k - before > size + min(before, after)
        for size, steps, k, stride, (before, after) in axes
    )


def _passes_for_global(layer: Layer, image: tuple[int, ...]) -> bool:
    """Then the kernel checks no bounds. A window of 2x2 has a kernel of its own."""
    pool = _pool_of(layer)
    if is_channels_first(pool.data_layout) or not layer.output.data_type.is_float:
        return False
    starts_at_the_corner = not any(before for before, _ in pool.pads)
    return pool.kernel == image != (2, 2) and starts_at_the_corner and max(layer.output.shape[1:-1]) > 1


def _passes_for_global_with_a_pad(layer: Layer, readers: Readers) -> bool:
    image = layer.inputs[0].shape[1:-1]
    for pad in pads_before(layer):
        if any(before for before, _ in pad.pad_list):
            return False
        image = tuple(size - after for size, (_, after) in zip(image, pad.pad_list[1:]))
        if _passes_for_global(layer, image):
            return True
    return False


def _has_a_zero_point(layer: Layer) -> bool:
    quantization = layer.inputs[0].quantization
    return bool(quantization and quantization.offset)


def _counts_stored_zeros(layer: Layer, readers: Readers) -> bool:
    pool = _pool_of(layer)
    return _has_a_zero_point(layer) and pool.counts_padding and any(map(any, pool.pads))


def _counts_a_pad_as_stored_zeros(layer: Layer, readers: Readers) -> bool:
    pad = layer.inputs[0].producer
    return _has_a_zero_point(layer) and pad is not None and is_folded_as_zeros(pad, readers)


POOLING_FAULTS = (
    Fault(
        (nn.Pooling2dDescriptor,),
        ("GpuAcc",),
        "in a quantised average, GpuAcc counts the padding as a stored 0 instead of the zero point",
        _counts_stored_zeros,
    ),
    Fault(
        (nn.Pooling2dDescriptor,),
        ("GpuAcc",),
        "GpuAcc folds the Pad before a quantised average in, and then pads with a stored 0 instead of the zero point",
        _counts_a_pad_as_stored_zeros,
        Workaround.SEPARATE,
    ),
    Fault(
        (nn.Pooling3dDescriptor,),
        ("GpuAcc",),
        "where the padding counts, GpuAcc counts as much after the volume as there is before it",
        _miscounts_padding,
        Workaround.PAD_APART,
    ),
    Fault(
        (nn.Pooling2dDescriptor, nn.Pooling3dDescriptor),
        ("GpuAcc",),
        "with a window of the input's size, GpuAcc reads past the input if only its ends are padded",
        lambda layer, _: _passes_for_global(layer, layer.inputs[0].shape[1:-1]),
        Workaround.WIDEN_WINDOW,
    ),
    Fault(
        (nn.Pooling2dDescriptor,),
        ("GpuAcc",),
        "Arm NN folds the Pad before it in, and with a window of the image's size GpuAcc then reads past the image",
        _passes_for_global_with_a_pad,
        Workaround.COPY_INPUT,
    ),
)
