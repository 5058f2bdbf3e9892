"""TfLite's kernels that work on the stored integers, whatever the scales and zero points say."""

import numpy as np

from armnnc.builder import Builder
from armnnc.network import Quantization, Value


def warn_of_ignored_scales(b: Builder) -> None:
    b.draft.note(
        "warning",
        f"{b.origin.location} works on the stored integers in TfLite, which ignores their scales and zero points "
        "there, and so does the file",
    )


def _differs(x: Value, quantization: Quantization) -> bool:
    """By enough to change a stored integer."""
    if x.quantization is None or x.info.is_per_axis:
        return False
    levels = 2.0 ** np.iinfo(x.data_type.dtype).bits
    drift = abs(x.quantization.scale - quantization.scale) * levels
    return x.quantization.offset != quantization.offset or drift > quantization.scale / 2


def quantized_as(b: Builder, inputs: list[Value | None], output: Quantization) -> list[Value | None]:
    """Converters give such a kernel's inputs the scale of its output; other tools may not."""
    read = [b.restate(x, output) if x and _differs(x, output) else x for x in inputs]
    if read != inputs:
        warn_of_ignored_scales(b)
    return read
