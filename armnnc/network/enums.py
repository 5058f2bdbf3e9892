"""The enumerations of the descriptors, under Arm NN's names and with their values on the wire."""

from enum import IntEnum


class ActivationFunction(IntEnum):
    Sigmoid = 0
    TanH = 1
    Linear = 2
    ReLu = 3
    BoundedReLu = 4
    SoftReLu = 5
    LeakyReLu = 6
    Abs = 7
    Sqrt = 8
    Square = 9
    Elu = 10
    HardSwish = 11
    Gelu = 12


class ArgMinMaxFunction(IntEnum):
    Min = 0
    Max = 1


class BinaryOperation(IntEnum):
    Add = 0
    Div = 1
    Maximum = 2
    Minimum = 3
    Mul = 4
    Sub = 5
    SqDiff = 6
    Power = 7
    FloorDiv = 8


class ComparisonOperation(IntEnum):
    Equal = 0
    Greater = 1
    GreaterOrEqual = 2
    Less = 3
    LessOrEqual = 4
    NotEqual = 5


class DataLayout(IntEnum):
    NHWC = 0
    NCHW = 1
    NDHWC = 2
    NCDHW = 3


class LogicalBinaryOperation(IntEnum):
    LogicalAnd = 0
    LogicalOr = 1


class NormalizationAlgorithmChannel(IntEnum):
    Across = 0
    Within = 1


class NormalizationAlgorithmMethod(IntEnum):
    LocalBrightness = 0
    LocalContrast = 1


class OutputShapeRounding(IntEnum):
    Floor = 0
    Ceiling = 1


class PaddingMethod(IntEnum):
    IgnoreValue = 0
    Exclude = 1


class PaddingMode(IntEnum):
    Constant = 0
    Reflect = 1
    Symmetric = 2


class PoolingAlgorithm(IntEnum):
    Max = 0
    Average = 1
    L2 = 2


class ReduceOperation(IntEnum):
    Sum = 0
    Max = 1
    Mean = 2
    Min = 3
    Prod = 4


class ResizeMethod(IntEnum):
    NearestNeighbor = 0
    Bilinear = 1


class ScatterNdFunction(IntEnum):
    Update = 0
    Add = 1
    Sub = 2
    Max = 3
    Min = 4


class UnaryOperation(IntEnum):
    Abs = 0
    Rsqrt = 1
    Sqrt = 2
    Exp = 3
    Neg = 4
    LogicalNot = 5
    Log = 6
    Sin = 7
    Ceil = 8
