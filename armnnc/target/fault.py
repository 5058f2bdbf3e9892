"""How a fault of the runtime is written down: a graph that it accepts, and then fails on or computes wrongly."""

from collections.abc import Callable, Collection
from enum import Enum
from typing import NamedTuple

from armnnc.network import Descriptor, Layer
from armnnc.network.graph import Readers


class Workaround(Enum):
    """What conversion does about a fault or a broken rule. passes/workarounds has the functions."""

    NEVER_EMITTED = "never writes this form"
    COPY_INPUT = "puts a copy before the layer"
    SEPARATE = "puts a Reshape before the layer"
    COPY_PARTS = "makes the layer copy its inputs"
    REQUANTIZE_PARTS = "requantises its inputs in layers of their own"
    JOIN_ROWS = "joins on the last axis, between Reshapes"
    PAD_APART = "pads in a layer of its own"
    CROP_APART = "crops in a layer of its own"
    WIDEN_WINDOW = "widens the window into the padding"
    SUM_OF_SLICES = "adds up a product for each position in the kernel"
    MERGE_AXES = "merges the axes into one"
    SWAP = "swaps its operands"
    UNSIGNED = "computes it in uint8"
    TABLE = "looks the result up in a table of all 16-bit numbers"
    MEASURE_ZERO = "subtracts what a stored 0 comes out as"
    RESCALE = "rescales the channel if that is exact to a step, and otherwise computes in float and warns"
    CONSTANT_TENSOR = "puts the number in a constant tensor"
    GUARD = "computes it from layers that are right there"
    KEEP_INFINITY = "takes the larger of it and a line that is lower at every finite number"
    REDUCE_PHASE = "takes whole turns off the operand first, exactly"
    SQUARE_OF_ROOT = "computes the result's square root, and squares it"
    OTHER_KERNEL_SHAPE = "adds a row of zeros to the kernel, or dilates its axis of 1"


class Fault(NamedTuple):
    """One sentence serves `check` and the docs."""

    layers: tuple[type[Descriptor], ...]
    backends: tuple[str, ...]
    sentence: str
    applies: Callable[[Layer, Readers], object]
    workaround: Workaround = Workaround.NEVER_EMITTED
    # The newest release that has the fault, if a later one mends it.
    last_release: str | None = None
    # Where to apply the workaround, if that is in more places than it is known to strike.
    precaution: Callable[[Layer, Readers], object] | None = None

    def concerns(self, oldest_release: str, backends: Collection[str]) -> bool:
        mended = self.last_release is not None and self.last_release < oldest_release
        return not mended and any(name in backends for name in self.backends)
