"""Replaces sound layers that a back end would decline, or that it or Arm NN's optimiser would get wrong."""

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import InternalError
from armnnc.network import Layer
from armnnc.passes.rewriter import ReplaceLayers, Replacement
from armnnc.passes.workarounds import layers, quantized, special_values
from armnnc.target.fault import Workaround

_REPLACEMENTS: dict[Workaround, Replacement] = {
    Workaround.COPY_INPUT: layers.after_a_copy,
    Workaround.SEPARATE: layers.after_a_reshape,
    Workaround.SWAP: layers.swapped,
    Workaround.COPY_PARTS: layers.copying_concat,
    Workaround.JOIN_ROWS: layers.concat_of_rows,
    Workaround.PAD_APART: layers.padded_apart,
    Workaround.CROP_APART: layers.cropped_apart,
    Workaround.WIDEN_WINDOW: layers.pool_with_a_wider_window,
    Workaround.SUM_OF_SLICES: layers.depthwise_by_slices,
    Workaround.MERGE_AXES: layers.mean_over_one_axis,
    Workaround.REQUANTIZE_PARTS: quantized.concat_of_requantized,
    Workaround.UNSIGNED: quantized.in_uint8,
    Workaround.TABLE: quantized.quantized_by_table,
    Workaround.MEASURE_ZERO: quantized.dequantized_beside_zero,
    Workaround.RESCALE: quantized.within_int32,
    Workaround.CONSTANT_TENSOR: special_values.with_constant_tensors,
    Workaround.GUARD: special_values.guarded,
    Workaround.KEEP_INFINITY: special_values.log_that_keeps_infinity,
    Workaround.REDUCE_PHASE: special_values.sine_of_reduced_phase,
    Workaround.SQUARE_OF_ROOT: special_values.square_of_root,
    Workaround.OTHER_KERNEL_SHAPE: layers.convolution_without_winograd,
}
# One workaround can lead to another fault, as a Pad that is taken out of a convolution would be folded back in.
_MAX_ROUNDS = 6


def needed_workarounds(draft: Draft) -> dict[Layer, Replacement]:
    """Without a Cast to make a table's indices with, that layer stays, for CpuRef."""
    found = draft.target.workarounds(draft.network)
    has_cast = draft.target.has(nn.CastDescriptor)
    return {layer: _REPLACEMENTS[each] for layer, each in found.items() if has_cast or each is not Workaround.TABLE}


def no_workaround_is_needed(draft: Draft) -> bool:
    return not needed_workarounds(draft)


class ApplyWorkarounds(ReplaceLayers):
    def run(self) -> Draft:
        draft = super().run()
        for _ in range(_MAX_ROUNDS):
            if not (left := needed_workarounds(draft)):
                return draft
            draft = ReplaceLayers(draft, left).run()
        raise InternalError(f"no workaround for {next(iter(left)).origin.location}")
