"""Between stored elements and real values, rounding as Arm NN does."""

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network.tensor import UNSCALED, Array, DataType, TensorInfo

FLOAT_MAX, FLOAT16_MAX = float(np.finfo(np.float32).max), float(np.finfo(np.float16).max)

_BELOW_HALF = np.nextafter(np.float32(0.5), np.float32(0))
# Looking them up is over twice as fast as NumPy's conversion.
_FLOAT16_VALUES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def round_half_away(x: Array) -> Array:
    # Adding a full half would round 0.49999997 up.
    return np.asarray(np.trunc(x + np.copysign(_BELOW_HALF, x)))


def decode(info: TensorInfo, stored: Array) -> Array:
    if stored.dtype == np.float16 and stored.ndim:
        return np.asarray(_FLOAT16_VALUES.take(stored.view(np.uint16), mode="wrap"))
    if (quantization := info.quantization) is None:
        return stored.astype(np.float32, copy=False)
    real = stored.astype(np.float32)
    if quantization.offset:
        real -= np.float32(quantization.offset)
    real *= quantization.broadcast_scales(stored.ndim) if any(quantization.scales) else np.float32(1)
    return real


def encode(info: TensorInfo, real: Array) -> Array:
    dtype = info.data_type.dtype
    if info.data_type.is_quantized:
        if np.isnan(real).any():
            raise NetworkError("a NaN reaches a quantised tensor, which aborts Arm NN")
        quantization = info.quantization or UNSCALED
        limits = np.iinfo(dtype)
        with np.errstate(over="ignore"):
            steps = round_half_away(real / quantization.broadcast_scales(real.ndim))
        steps += np.float32(quantization.offset)
        return np.asarray(np.clip(steps, limits.min, limits.max).astype(dtype))
    if info.data_type is DataType.Signed32 and info.quantization:
        real = round_half_away(real / info.quantization.broadcast_scales(real.ndim))
    if info.data_type is DataType.Float16:
        real = real.clip(-FLOAT16_MAX, FLOAT16_MAX)  # Arm NN never writes an infinite Float16
    return real.astype(dtype, copy=False)
