"""The passes in their order, with the reasons for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network.graph import Origin
from armnnc.options.verification import SampleOptions
from armnnc.passes.legalize.broadcast_constants import ShrinkConstants, has_large_constants
from armnnc.passes.legalize.data_types import LegalTypes, has_plain_integers
from armnnc.passes.legalize.float16 import Narrow
from armnnc.passes.legalize.float16_choice import Peaks
from armnnc.passes.legalize.integers import ExactIntegers, exact_forms
from armnnc.passes.legalize.long_vectors import BindAsRows, bindings_can_be_copied, long_vectors
from armnnc.passes.legalize.quantization import StayQuantized
from armnnc.passes.legalize.ranks import LegalRanks, has_other_ranks, ranks_are_legal
from armnnc.passes.legalize.release_2008 import ExpressIn2008, NameAs2008, every_layer_loads, is_for_2008
from armnnc.passes.legalize.unused_inputs import TieUnusedInputs, inputs_are_used, unused_inputs
from armnnc.passes.marks import name_layers
from armnnc.passes.rewriter import ReplaceLayers
from armnnc.passes.running import Pass, has, run_passes
from armnnc.passes.simplify.affine import MergeAffine, has_affine_work
from armnnc.passes.simplify.attention import MoveAttentionScale, has_scaled_scores
from armnnc.passes.simplify.cached_attention import ReadCachesInPlace, cached_factors
from armnnc.passes.simplify.dynamic_quantization import DropDynamicQuantization, has_dynamic_quantization
from armnnc.passes.simplify.fusion import FuseIntoWeights
from armnnc.passes.simplify.gates import MergeGates, neighbouring_gates
from armnnc.passes.simplify.gelu import RebuildGelu, spelled_out_gelus
from armnnc.passes.simplify.layout import SinkLayoutChanges
from armnnc.passes.simplify.normalization import SimplifyNormalizations, has_normalizations
from armnnc.passes.simplify.pieces import JoinOnce, rejoined_pieces
from armnnc.passes.simplify.pixels import FoldPixels, TakePixels, frames, pixel_inputs
from armnnc.passes.simplify.residual_stream import CentreStreams, residual_streams
from armnnc.passes.simplify.rotary import SignSines, rotated_halves
from armnnc.passes.simplify.rows import ComputeReadRows, unread_rows
from armnnc.passes.simplify.stacked_lstms import ShareSteps, stacked_lstms
from armnnc.passes.simplify.step_inputs import ProjectOnce, projected_steps
from armnnc.passes.simplify.tied_weights import TieWeights, tied_weights
from armnnc.passes.tune.cpu_forms import cpu_forms
from armnnc.passes.tune.data_movement import MergeMoves, slow_chains
from armnnc.passes.tune.dense_weights import TransposeWeights, lighter_forms
from armnnc.passes.tune.first_convolution import WidenConvolutions, narrow_convolutions
from armnnc.passes.tune.image_patches import MultiplyPatches, first_convolutions
from armnnc.passes.tune.int16_in_float import RoundInFloat, inner_int16
from armnnc.passes.tune.kept_reshapes import kept_reshapes
from armnnc.passes.tune.loading import CopyLate, late_reads, wide_joins
from armnnc.passes.tune.long_rows import on_short_rows
from armnnc.passes.tune.narrow_tables import narrow_tables
from armnnc.passes.tune.narrow_weights import NarrowWeights, narrow_constants
from armnnc.passes.tune.shared_shapes import ShareRowShapes, better_shapes
from armnnc.passes.tune.slow_kernels import slow_kernels
from armnnc.passes.tune.split_and_stack import SplitAndStack, many_pieces
from armnnc.passes.workarounds.applying import ApplyWorkarounds, needed_workarounds, no_workaround_is_needed
from armnnc.passes.workarounds.discarded_nan import quantized_nans
from armnnc.passes.workarounds.fast_math import AddEightBitConstant, is_narrowed_by_fast_math, is_safe_from_fast_math


@dataclass(frozen=True, kw_only=True)
class Settings:
    # Leaves an ArgMax that is an output Signed64.
    keep_wide_arg: bool = False
    # Asks for float16, and measures the ranges for it.
    float16_peaks: Peaks | None = None
    # The nodes that float16 must leave alone.
    keep_float32: frozenset[Origin] = frozenset()
    # The inputs that are to take frames, with the order of their channels; and the mean and deviation to apply.
    pixels: Mapping[str, str] = field(default_factory=dict)
    pixel_scale: SampleOptions = field(default_factory=SampleOptions)
    # Whether the quantiser comes between `simplify` and `finish`.
    int8: bool = False
    # The size of the source, weights included. Constants that are larger are examined for narrower forms.
    source_bytes: float = inf


def simplifying(settings: Settings) -> list[Pass]:
    """The rewrites of real arithmetic."""
    fusable = has(nn.ElementwiseBinaryDescriptor, nn.ActivationDescriptor, nn.BatchToSpaceNdDescriptor)
    return [
        # First, so that the others simplify the way from the frame to the model's own input.
        Pass("take_pixels", partial(pixel_inputs, orders=settings.pixels, options=settings.pixel_scale), TakePixels),
        # Early, while its layers are as the parser made them.
        Pass("dynamic_quantization", has_dynamic_quantization, DropDynamicQuantization),
        # Before any pass that changes weights which only one layer reads.
        Pass("tied_weights", tied_weights, TieWeights),
        # These three give a source's own loop the form of a recurrent operator, before transposes sink into its steps.
        Pass("gates", neighbouring_gates, MergeGates),
        # After gates, which settles the columns that a step reads; before pieces, which would dissolve its sequence.
        Pass("step_inputs", projected_steps, ProjectOnce),
        Pass("pieces", rejoined_pieces, JoinOnce),
        # Once all recurrences have that form. In 8 bits, each must have its own scales and be verified by itself.
        Pass("stacked_lstms", lambda draft: not settings.int8 and stacked_lstms(draft), ShareSteps),
        # Before layout, which may put a Reshape between its layers.
        Pass("rotary", rotated_halves, SignSines),
        # Early, so that no later pass has to look through the transposes around ONNX's convolutions.
        Pass("layout", has(nn.TransposeDescriptor, nn.ReshapeDescriptor), SinkLayoutChanges),
        # Before the passes that take its factors into their neighbours.
        Pass("gelu", spelled_out_gelus, RebuildGelu),
        Pass("normalization", has_normalizations, SimplifyNormalizations),
        # Before quantisation, which can only keep a layer in 8 bits if its scale is already in the weights.
        Pass("fusion", fusable, FuseIntoWeights),
        # After fusion, which makes one layer of a product and its bias.
        Pass("attention", has_scaled_scores, MoveAttentionScale),
        # After fusion, since a scale is better in the weights before it, whatever reads the result.
        Pass("affine", has_affine_work, MergeAffine),
        # After affine, which takes a norm's scale and shift into the weights that read it.
        Pass("residual_stream", partial(residual_streams, source_bytes=settings.source_bytes), CentreStreams),
        # After the passes that fold into weights, which a slice would stand in the way of.
        Pass("rows", unread_rows, ComputeReadRows),
        # After the passes that look for attention as the source has it, and before the quantiser gives it scales.
        Pass("cached_attention", cached_factors, ReadCachesInPlace),
        # Last, when the transposes between a frame and the first convolution have cancelled.
        Pass("fold_pixels", frames, partial(FoldPixels, for_int8=settings.int8)),
    ]


def finishing(settings: Settings) -> list[Pass]:
    """From a simplified draft to what Arm NN runs."""

    def wants_float16(draft: Draft) -> bool:
        return bool(settings.float16_peaks) or any(layer.in_float16 for layer in draft.network.layers)

    return [
        # After the quantiser, which has its own form for a table; before its new layers' types are settled.
        Pass("narrow_tables", narrow_tables, ReplaceLayers),
        # Before the number types are settled, since those depend on which layers stay quantised.
        Pass("quantization", has(nn.QuantizeDescriptor, nn.DequantizeDescriptor, nn.GatherDescriptor), StayQuantized),
        # Once it is settled what is quantised from float, and while the masks are still Boolean.
        Pass("discarded_nan", quantized_nans, ReplaceLayers),
        # After the passes that can drop an input's last reader, and before those that make its new layers legal.
        Pass("unused_inputs", unused_inputs, TieUnusedInputs, ensures=inputs_are_used),
        # After the passes that move integers about, since moving large ones is not exact.
        Pass("integers", exact_forms, ExactIntegers),
        Pass("data_types", has_plain_integers, lambda draft, _: LegalTypes(draft, settings.keep_wide_arg)),
        # After data_types, which turns Boolean masks into float constants; before ranks, which must see its Tiles.
        Pass("broadcast_constants", has_large_constants, ShrinkConstants),
        # After broadcast_constants, which would tile its indices at run time; before ranks, which lengthens chains.
        Pass("data_movement", slow_chains, MergeMoves),
        # Late, because merged axes hide what the passes above look for.
        Pass("ranks", has_other_ranks, LegalRanks, ensures=ranks_are_legal),
        # After ranks, because ranges are measured in the reference pass, which takes only a legal network.
        Pass("float16", wants_float16, lambda draft, _: Narrow(draft, settings.float16_peaks, settings.keep_float32)),
        # After float16, which leaves the nodes with 16-bit results alone.
        Pass("int16_in_float", inner_int16, RoundInFloat),
        # After the passes that settle the number types, on which the choice of kernel depends.
        Pass("slow_kernels", slow_kernels, ReplaceLayers),
        # Before the passes that have other forms for its Transpose and its convolution.
        Pass("image_patches", first_convolutions, MultiplyPatches),
        # After slow_kernels, which has a better form for a PReLU with one slope.
        Pass("cpu_forms", cpu_forms, ReplaceLayers),
        # After the two above, which make plain convolutions of transposed and depthwise ones.
        Pass("first_convolution", narrow_convolutions, WidenConvolutions),
        # After ranks and the other passes that add Reshapes.
        Pass("shared_shapes", better_shapes, ShareRowShapes),
        # After shared_shapes, which would take its Reshapes out again.
        Pass("long_rows", on_short_rows, ReplaceLayers),
        # After the passes that look for dense layers, which know only weights that are [out, in].
        Pass("dense_weights", lighter_forms, TransposeWeights),
        # After every pass that computes new weights, which would be wide again.
        Pass("narrow_weights", partial(narrow_constants, source_bytes=settings.source_bytes), NarrowWeights),
        # Once it is settled where the Reshapes stand.
        Pass("kept_reshapes", kept_reshapes, ReplaceLayers),
        # Once the depth of the graph is settled, and no pass is left that would see through their copies.
        Pass("late_copies", late_reads, CopyLate),
        Pass("join_trees", wide_joins, ReplaceLayers),
        # Last of the rewrites for speed, because the others take each layer to have one output.
        Pass("split_and_stack", many_pieces, SplitAndStack),
        # Once the types and ranks of the bindings are settled, and before 20.08 must be spared its Reshapes.
        Pass("long_vectors", long_vectors, BindAsRows, ensures=bindings_can_be_copied),
        # After the passes that merge constants, and before the workarounds that its one layer may need.
        Pass("fast_math", is_narrowed_by_fast_math, AddEightBitConstant, ensures=is_safe_from_fast_math),
        Pass("release_2008", is_for_2008, ExpressIn2008),
        # After every pass that changes which layers are neighbours, since that is what most faults depend on.
        Pass("workarounds", needed_workarounds, ApplyWorkarounds, ensures=no_workaround_is_needed),
        # Last, because no other pass knows the old layers.
        Pass("names_2008", is_for_2008, NameAs2008, ensures=every_layer_loads),
    ]


def simplify(draft: Draft, settings: Settings = Settings()) -> Draft:
    return run_passes(simplifying(settings), draft)


def finish(draft: Draft, settings: Settings = Settings()) -> Draft:
    draft = run_passes(finishing(settings), draft)
    name_layers(draft)
    return draft


def optimize(draft: Draft, settings: Settings = Settings()) -> Draft:
    return finish(simplify(draft, settings), settings)
