"""The passes that take a parser's draft to a network that Arm NN runs, in their order."""

from armnnc.backends.hazards import hazards_in
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.passes.constants import ShrinkConstants, may_shrink
from armnnc.passes.data_types import LegalTypes
from armnnc.passes.float16 import Narrow, Peaks, narrowable_layers
from armnnc.passes.fusion import FuseIntoWeights
from armnnc.passes.layout import SinkLayoutChanges
from armnnc.passes.marks import finish, name_layers
from armnnc.passes.quantization import StayQuantized, note_float_fallbacks
from armnnc.passes.ranks import LegalRanks, needs_other_rank
from armnnc.passes.release_2008 import ExpressIn2008, NameAs2008
from armnnc.passes.traps import AvoidTraps
from armnnc.passes.unused_inputs import TieUnusedInputs, unused_inputs
from armnnc.serializer.releases import OLDEST_RELEASE


def _has(draft: Draft, *kinds: str) -> bool:
    return any(layer.kind in kinds for layer in draft.network.layers)


def _has_plain_integers(draft: Draft) -> bool:
    network = draft.network
    values = [binding.value for binding in network.inputs + network.outputs]
    values += [value for layer in network.layers for value in (layer.inputs[0], *layer.outputs)]
    return any(value.data_type is not F32 and not value.quantization for value in values)


def optimize(draft: Draft, *, keep_wide_arg: bool = False, float16_peaks: Peaks | None = None) -> Draft:
    """A pass runs only where it has work. `float16_peaks` asks for float16, and measures ranges for it."""
    draft, is_oldest = finish(draft), draft.release == OLDEST_RELEASE
    if _has(draft, "Transpose", "Reshape"):
        draft = SinkLayoutChanges(draft).run()
    if _has(draft, "ElementwiseBinary", "Activation", "BatchToSpaceNd"):
        draft = FuseIntoWeights(draft).run()
    if _has(draft, "Quantize", "Dequantize", "Gather"):
        draft = StayQuantized(draft).run()
        note_float_fallbacks(draft)
    if unused_inputs(draft):
        draft = TieUnusedInputs(draft).run()
    if _has_plain_integers(draft):
        draft = LegalTypes(draft, keep_wide_arg and not is_oldest).run()
    network = draft.network
    reads = [(layer, value) for layer in network.layers for value in layer.inputs]
    if not is_oldest and any(may_shrink(*read) for read in [*reads, *((None, end.value) for end in network.outputs)]):
        draft = ShrinkConstants(draft).run()
    ends = [binding.value for binding in draft.network.inputs + draft.network.outputs]
    if any(map(needs_other_rank, draft.network.layers)) or not all(1 <= end.rank <= 4 and end.size for end in ends):
        draft = LegalRanks(draft).run()
    if float16_peaks or any(layer.origin.in_float16 for layer in draft.network.layers):
        draft = Narrow(draft, narrowable_layers(draft, float16_peaks)).run()
    if is_oldest:
        draft = ExpressIn2008(draft).run()
    if hazards_in(draft.network):
        draft = AvoidTraps(draft).run()
    if is_oldest:
        draft = NameAs2008(draft).run()
    name_layers(draft)
    return draft
