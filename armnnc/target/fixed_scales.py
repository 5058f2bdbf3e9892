"""The output scales that CpuAcc and GpuAcc demand of a quantised Sigmoid, TanH or Softmax. They are TfLite's."""

from armnnc.network import ActivationFunction, DataType, Quantization

_FIXED: dict[tuple[ActivationFunction | None, DataType], Quantization] = {
    (ActivationFunction.Sigmoid, DataType.QAsymmU8): Quantization.per_tensor(1 / 256, 0),
    (ActivationFunction.Sigmoid, DataType.QAsymmS8): Quantization.per_tensor(1 / 256, -128),
    (ActivationFunction.Sigmoid, DataType.QSymmS16): Quantization.per_tensor(1 / 32768),
    (ActivationFunction.TanH, DataType.QAsymmU8): Quantization.per_tensor(1 / 128, 128),
    (ActivationFunction.TanH, DataType.QAsymmS8): Quantization.per_tensor(1 / 128, 0),
    (ActivationFunction.TanH, DataType.QSymmS16): Quantization.per_tensor(1 / 32768),
}


def fixed_quantization(function: ActivationFunction | None, data_type: DataType) -> Quantization | None:
    """None where any will do. Softmax has Sigmoid's."""
    return _FIXED.get((function, data_type))
