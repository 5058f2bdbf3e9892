"""Steers round sound layers that a back end would decline, or that it or Arm NN's optimiser would get wrong."""

from collections.abc import Callable, Sequence

from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.errors import InternalError
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.workarounds import layers, quantized, special_values
from armnnc.target.fault import WayRound

# Each takes the layer and its inputs in the new draft, and gives what stands for its output.
_DETOURS: dict[WayRound, Callable[[Builder, Layer, list[Value]], Value]] = {
    WayRound.COPY_INPUT: layers.after_a_copy,
    WayRound.SEPARATE: layers.after_a_reshape,
    WayRound.SWAP: layers.swapped,
    WayRound.COPY_PARTS: layers.copying_concat,
    WayRound.JOIN_ROWS: layers.concat_of_rows,
    WayRound.PAD_APART: layers.padded_apart,
    WayRound.CROP_APART: layers.cropped_apart,
    WayRound.WIDEN_WINDOW: layers.pool_with_a_wider_window,
    WayRound.SUM_OF_SLICES: layers.depthwise_by_slices,
    WayRound.MERGE_AXES: layers.mean_over_one_axis,
    WayRound.REQUANTIZE_PARTS: quantized.concat_of_requantized,
    WayRound.UNSIGNED: quantized.in_uint8,
    WayRound.TABLE: quantized.quantized_by_table,
    WayRound.MEASURE_ZERO: quantized.dequantized_beside_zero,
    WayRound.RESCALE: quantized.within_int32,
    WayRound.CONSTANT_TENSOR: special_values.with_constant_tensors,
    WayRound.GUARD: special_values.guarded,
}
# One way round can lead to another fault, as a Pad that is taken out of a convolution would be folded back in.
_MAX_ROUNDS = 6


def _ways_round(draft: Draft) -> dict[Layer, WayRound]:
    """20.08 has no Cast to make a table's indices with, so there the layer stays, for CpuRef."""
    found = draft.target.ways_round(draft.network)
    return {layer: way for layer, way in found.items() if not (way is WayRound.TABLE and draft.target.is_oldest)}


def has_traps(draft: Draft) -> bool:
    return bool(_ways_round(draft))


class AvoidTraps(Rewriter):
    def __init__(self, old: Draft, rounds_left: int = _MAX_ROUNDS) -> None:
        super().__init__(old)
        self._ways_round = _ways_round(old)
        self._rounds_left = rounds_left

    def run(self) -> Draft:
        if not self._ways_round:
            return self.old
        if not self._rounds_left:
            raise InternalError(f"no way round for {next(iter(self._ways_round)).origin.location}")
        return AvoidTraps(super().run(), self._rounds_left - 1).run()

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if way_round := self._ways_round.get(layer):
            return _DETOURS[way_round](self.b, layer, inputs)
        return self.keep(layer, inputs)
