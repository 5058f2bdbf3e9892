"""What a file records of how it was made from its source. Stored files depend on these names."""

from typing import Literal

from armnnc.network.contract import Contract, Stored


class ByBinding(Stored, frozen=True):
    """A name for some of the inputs and outputs."""

    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}


# By source tensor: a view's shape and order, and the exponents of the factors along that view's last axis.
Equalized = dict[str, tuple[list[int], list[int], list[int]]]


class Int8Record(Stored, frozen=True):
    # The number of calibration samples, and a checksum of them.
    data: list[int] = []
    equalized: Equalized = {}
    # By the name of a layer: the most that its bias was corrected by.
    corrections: dict[str, float] = {}
    # For each output of only a few numbers: the variance of each over those samples.
    variances: dict[str, list[float]] = {}


class Record(Stored, frozen=True):
    """A host needs only the contract. Tensors go by the source's keys, and bindings by their names in the file."""

    contract: Contract = Contract()
    # The source's outputs that have no elements, and so no binding.
    empty_outputs: list[str] = []
    # The inputs that are double in the source.
    double_inputs: list[str] = []
    # For each range whose length the model predicts: the most entries that the file has room for.
    predicted_lengths: dict[str, int] = {}
    # How many boxes some suppression looks at, if not all.
    max_candidates: int | None = None
    # For the condition of each If whose branch has taken its place: whether it holds.
    conditions: dict[str, bool] = {}
    cut_inputs: list[str] = []
    cut_outputs: list[str] = []
    # The tensor behind each binding, where the bindings have a signature's names.
    tensors: ByBinding = ByBinding()
    signature_names: ByBinding = ByBinding()
    # How the pictures that an int8 or float16 file was measured on got their size.
    resize: Literal["stretch", "crop", "letterbox"] | None = None
    int8: Int8Record | None = None
    # The accuracy that the user asked for in place of the usual one.
    min_snr: float | None = None
