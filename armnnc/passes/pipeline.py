"""The passes in their order, and the loop that runs them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import NetworkError, internal_errors
from armnnc.passes.legalize.broadcast_constants import ShrinkConstants, has_large_constants
from armnnc.passes.legalize.data_types import LegalTypes, has_plain_integers
from armnnc.passes.legalize.float16 import Narrow
from armnnc.passes.legalize.float16_choice import Peaks, narrowable_layers
from armnnc.passes.legalize.quantization import StayQuantized
from armnnc.passes.legalize.ranks import LegalRanks, has_other_ranks
from armnnc.passes.legalize.release_2008 import ExpressIn2008, NameAs2008
from armnnc.passes.legalize.unused_inputs import TieUnusedInputs, unused_inputs
from armnnc.passes.marks import name_layers, prune
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.simplify.affine import MergeAffine, has_affine_work
from armnnc.passes.simplify.attention import MoveAttentionScale, has_scaled_scores
from armnnc.passes.simplify.dynamic_quantization import DropDynamicQuantization, has_dynamic_quantization
from armnnc.passes.simplify.fusion import FuseIntoWeights
from armnnc.passes.simplify.gelu import RebuildGelu, spelled_out_gelus
from armnnc.passes.simplify.layout import SinkLayoutChanges
from armnnc.passes.simplify.normalization import SimplifyNormalizations, has_normalizations
from armnnc.passes.simplify.tied_weights import TieWeights, tied_weights
from armnnc.passes.tune.data_movement import MergeMoves, has_slow_moves
from armnnc.passes.tune.first_convolution import WidenStems, stems
from armnnc.passes.tune.long_rows import LengthenRows, on_short_rows
from armnnc.passes.tune.shared_shapes import ShareRowShapes, better_shapes
from armnnc.passes.tune.slow_kernels import ExchangeKernels, has_slow_kernels
from armnnc.passes.tune.split_and_stack import SharePieces, has_pieces
from armnnc.passes.workarounds.applying import AvoidTraps, has_traps

# While this logger traces, as under --debug and in the tests, the graph is also validated after each pass.
_log = logging.getLogger("armnnc.passes")


@dataclass(frozen=True)
class Settings:
    # Leaves an ArgMax that is an output Signed64.
    keep_wide_arg: bool = False
    # Asks for float16, and measures the ranges for it.
    float16_peaks: Peaks | None = None


Run = Callable[[Draft, Settings], Draft]
Condition = Callable[[Draft, Settings], object]


class Pass(NamedTuple):
    """Replaying a large graph takes time, so a pass runs only `when` it may have work."""

    name: str
    run: Run
    when: Condition


def replay(rewriter: Callable[[Draft], Rewriter]) -> Run:
    return lambda draft, _: rewriter(draft).run()


def has(*kinds: type[nn.Descriptor]) -> Condition:
    return lambda draft, _: any(isinstance(layer.descriptor, kinds) for layer in draft.network.layers)


def finds(work: Callable[[Draft], object]) -> Condition:
    return lambda draft, _: work(draft)


def _is_for_2008(draft: Draft, settings: Settings) -> bool:
    return draft.target.is_oldest


def _wants_float16(draft: Draft, settings: Settings) -> bool:
    return bool(settings.float16_peaks) or any(layer.in_float16 for layer in draft.network.layers)


# The rewrites on real values. A network is quantised after these, if it is quantised here at all.
_SIMPLIFYING = (
    # First, while its layers are as the parser made them.
    Pass("dynamic_quantization", replay(DropDynamicQuantization), finds(has_dynamic_quantization)),
    # Before any pass that changes weights which only one layer reads.
    Pass("tied_weights", replay(TieWeights), finds(tied_weights)),
    # Early, so that no later pass has to look through the transposes round ONNX's convolutions.
    Pass("layout", replay(SinkLayoutChanges), has(nn.TransposeDescriptor, nn.ReshapeDescriptor)),
    # Before the passes that take its factors into their neighbours.
    Pass("gelu", replay(RebuildGelu), finds(spelled_out_gelus)),
    Pass("normalization", replay(SimplifyNormalizations), finds(has_normalizations)),
    # Before quantisation, which can only keep a layer in 8 bits if its scale is already in the weights.
    Pass(
        "fusion",
        replay(FuseIntoWeights),
        has(nn.ElementwiseBinaryDescriptor, nn.ActivationDescriptor, nn.BatchToSpaceNdDescriptor),
    ),
    # After fusion, which makes one layer of a product and its bias.
    Pass("attention", replay(MoveAttentionScale), finds(has_scaled_scores)),
    # After fusion, since a scale is better in the weights before it, whatever reads the result.
    Pass("affine", replay(MergeAffine), finds(has_affine_work)),
)
_FINISHING = (
    # Before the number types are settled, since those depend on which layers stay quantised.
    Pass(
        "quantization", replay(StayQuantized), has(nn.QuantizeDescriptor, nn.DequantizeDescriptor, nn.GatherDescriptor)
    ),
    # After the passes that can drop an input's last reader, and before those that make its new layers legal.
    Pass("unused_inputs", replay(TieUnusedInputs), finds(unused_inputs)),
    Pass(
        "data_types", lambda draft, settings: LegalTypes(draft, settings.keep_wide_arg).run(), finds(has_plain_integers)
    ),
    # After data_types, which turns Boolean masks into float constants; before ranks, which must see its Tiles.
    Pass("constants", replay(ShrinkConstants), finds(has_large_constants)),
    # After constants, which would tile its indices at run time; before ranks, which lengthens the chains.
    Pass("moves", replay(MergeMoves), finds(has_slow_moves)),
    # Late, because merged axes hide what the passes above look for.
    Pass("ranks", replay(LegalRanks), finds(has_other_ranks)),
    # After ranks, because ranges are measured in the reference pass, which takes only a legal network.
    Pass(
        "float16",
        lambda draft, settings: Narrow(draft, narrowable_layers(draft, settings.float16_peaks)).run(),
        _wants_float16,
    ),
    # After the passes that settle the number types, on which the choice of kernel depends.
    Pass("kernels", replay(ExchangeKernels), finds(has_slow_kernels)),
    # After kernels, which makes plain convolutions of transposed ones.
    Pass("stems", replay(WidenStems), finds(stems)),
    # After ranks and the other passes that add Reshapes.
    Pass("rows", replay(ShareRowShapes), finds(better_shapes)),
    # After rows, which would take its Reshapes out again.
    Pass("long_rows", replay(LengthenRows), finds(on_short_rows)),
    # Last of the rewrites for speed, because the others take each layer to have one output.
    Pass("pieces", replay(SharePieces), finds(has_pieces)),
    Pass("release_2008", replay(ExpressIn2008), _is_for_2008),
    # After every pass that changes which layers are neighbours, since that is what most faults depend on.
    Pass("traps", replay(AvoidTraps), finds(has_traps)),
    # Last, because no other pass knows the old layers.
    Pass("names_2008", replay(NameAs2008), _is_for_2008),
)
PIPELINE = _SIMPLIFYING + _FINISHING


def simplify(draft: Draft, settings: Settings = Settings()) -> Draft:
    return _apply(_SIMPLIFYING, draft, settings)


def finish(draft: Draft, settings: Settings = Settings()) -> Draft:
    """From a simplified draft to what Arm NN runs."""
    draft = _apply(_FINISHING, draft, settings)
    name_layers(draft)
    return draft


def optimize(draft: Draft, settings: Settings = Settings()) -> Draft:
    return finish(simplify(draft, settings), settings)


def _apply(passes: Sequence[Pass], draft: Draft, settings: Settings) -> Draft:
    draft = prune(draft)
    for each in passes:
        if each.when(draft, settings):
            count = len(draft.network.layers)
            with internal_errors(f"in the pass {each.name!r}"):
                draft = each.run(draft, settings)
                if _log.isEnabledFor(logging.DEBUG):
                    _log.debug("pass %s: %d layers to %d", each.name, count, len(draft.network.layers))
                    _validate(draft)
    return draft


def _validate(draft: Draft) -> None:
    network = draft.network
    made = {binding.value for binding in network.inputs}
    for layer in network.layers:
        assert all(value.is_constant or value in made for value in layer.inputs), f"{layer} reads an unknown value"
        made.update(layer.outputs)
    assert all(end.value.is_constant or end.value in made for end in network.outputs), "an output is never made"
    try:
        network.validate()
    except NetworkError as error:
        raise AssertionError(error) from error
