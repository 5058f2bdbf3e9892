"""Float32 constants that a file stores in 8 or 16 bits. Arm NN widens them once, as it loads the file."""

from functools import cache

import numpy as np

from armnnc.network.tensor import Array, ConstTensor, DataType, DeferredTensor, TensorInfo

# Widened data up to this size are kept, since an unrolled recurrence reads its weights at every step.
_KEPT_BYTES = 1 << 22


class WidenedTensor(DeferredTensor):
    """`narrow` is Float16, or QAsymmS8 with one scale. Arm NN gets any other type wrong."""

    def __init__(self, narrow: ConstTensor) -> None:
        info = narrow.info.with_type(DataType.Float32)
        super().__init__(info, cache(self._widen) if info.num_bytes <= _KEPT_BYTES else self._widen, narrow.depth + 1)
        self.narrow = narrow

    def _widen(self) -> Array:
        real = self.narrow.data.astype(np.float32)
        if steps := self.narrow.info.quantization:
            real -= np.float32(steps.offset)
            real *= np.float32(steps.scale)
        return real


def can_be_widened(info: TensorInfo) -> bool:
    if info.data_type is DataType.Float16:
        return info.quantization is None
    return info.data_type is DataType.QAsymmS8 and info.quantization is not None and not info.is_per_axis


def as_stored(tensor: ConstTensor) -> ConstTensor:
    return tensor.narrow if isinstance(tensor, WidenedTensor) else tensor
