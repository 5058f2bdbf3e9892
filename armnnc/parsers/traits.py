"""What a source operator is like. Each states it where it is registered, so that no other code lists operators."""

from collections.abc import Collection, Sequence
from enum import Flag, auto
from math import inf
from typing import NamedTuple

from armnnc.limits import MAX_SOURCE_RANK

# For each input in turn: its rank, or the ranks that it may have.
Ranks = Sequence[int | Collection[int]]


def at_least(rank: int) -> range:
    return range(rank, MAX_SOURCE_RANK + 1)


ANY = at_least(0)


class OpTrait(Flag):
    NONE = 0

    # What its lowering wants of the driver.

    # It only moves elements, so it gets quantised tensors as they are stored.
    STORED = auto()
    # Its inputs and results are not converted at all.
    VERBATIM = auto()
    # It takes inputs without elements, such as a first cache. All that are STORED or VERBATIM do.
    TAKES_EMPTY = auto()
    # It runs even if no output depends on it.
    SIDE_EFFECTS = auto()
    # It takes tensors of open length. It asks `sizes_of` for their sizes, and leaves the padding to the recipes.
    OPEN_LENGTHS = auto()

    # What it computes.

    # Each element of its result comes from the elements at that place in its broadcast inputs.
    ELEMENTWISE = auto()
    # It treats each item along the first axis of its first input on its own.
    PER_ITEM = auto()
    # It compares two tensors, and gives Booleans.
    COMPARES = auto()
    # It gives the position of the largest element along an axis, or of the smallest.
    FINDS_LARGEST = auto()
    FINDS_SMALLEST = auto()
    # It gives the label of each sample's best class, and then the scores of all classes.
    CLASSIFIES = auto()
    # It gives the first k elements in order, and their positions.
    TOP_K = auto()
    # It is a non-maximum suppression, whose second input holds the scores.
    SUPPRESSES = auto()
    # The data decides how many elements it keeps, and that may be none.
    FILTERS = auto()
    # Its result varies from run to run, whatever its inputs are.
    READS_STATE = auto()
    # It runs subgraphs, whose tensors its runtime does not show.
    HAS_SUBGRAPHS = auto()
    # Its result feeds back into it.
    RECURRENT = auto()

    # How the source runtime computes it.

    # On integers, it is read from a table or approximated in fixed point.
    TABULATED = auto()
    # Each runtime has its own form for the second output, so the file does not claim to hold that tensor.
    PRIVATE_INDICES = auto()
    # TfLite quantises its float input at run time if its weights are integers.
    WEIGHTED = auto()
    # TfLite: its kernel takes the inputs to be quantised as its output is, whatever they state.
    ONE_SCALE = auto()
    # TfLite: its kernel takes the stored integers for the numbers themselves.
    ON_INTEGERS = auto()
    # TfLite: its kernel multiplies the integers of its first two inputs, and scales the product in 32 bits.
    RESCALES_PRODUCT = auto()
    # TfLite: its kernel takes Booleans. All that are STORED or VERBATIM do.
    BOOLEANS = auto()
    # ONNX: it quantises at run time, or multiplies what was quantised so.
    DYNAMIC = auto()
    # ONNX: it only quantises at run time, and gives the integers, their scale and their zero point.
    DYNAMIC_QUANTIZER = auto()
    # ONNX: it multiplies the integers in its first two inputs, and does not round the sums.
    INTEGER_PRODUCT = auto()
    # ONNX: each quantised input is followed by its scale and zero point.
    DEQUANTIZES = auto()
    # ONNX: it rounds its result by its input called `scale` and the zero point after that.
    QUANTIZES = auto()


class Factors(NamedTuple):
    """Where a product has its integer operands, each as the positions of the integers and of their zero point."""

    # Empty if the operator quantises a float input itself.
    data: tuple[int, ...] = ()
    weights: tuple[tuple[int, int], ...] = ()


class OpProperties(NamedTuple):
    """The traits, and the properties that have a value."""

    traits: OpTrait = OpTrait.NONE
    # What the specification demands of its inputs. It is consulted only once a lowering has failed.
    ranks: Ranks = ()
    # It clamps its result to these limits, whatever its attributes are.
    clamp: tuple[float, float] = (-inf, inf)
    factors: Factors = Factors()
