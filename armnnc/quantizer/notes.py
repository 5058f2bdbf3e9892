"""Says which layers of an int8 file stay in float, and why."""

from collections.abc import Collection

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network.graph import Origin, ancestors
from armnnc.quantizer.placement import Placement, gains, rearranges
from armnnc.quantizer.plan import Choice


def list_float_layers(draft: Draft, candidates: Placement, choice: Choice, by_hand: Collection[Origin]) -> None:
    """In place of the quantization pass's list, which knows no reasons."""
    draft.notes = {note: None for note in draft.notes if note.kind != "float_fallback"}
    narrow = choice.in_8_bits | choice.row_scaled
    if not narrow:
        reason = (
            "none may stay in 8 bits at this --min-snr"
            if candidates.layers
            else "none has an accurate 8-bit form that gains"
        )
        draft.note("warning", f"all layers are in float: {reason}")
        return
    leads_on = ancestors(layer.output for layer in narrow)
    reasons: dict[str, str] = {}
    products = {layer.origin.location for layer in candidates.network.layers if gains(layer) and layer not in narrow}
    for layer in candidates.network.layers:
        is_join = isinstance(layer.descriptor, nn.ConcatDescriptor)
        is_idle = (rearranges(layer) and not is_join) or isinstance(layer.descriptor, nn.DequantizeDescriptor)
        if layer in narrow or (is_idle and not gains(layer)) or layer.outputs[0].data_type is not F32:
            continue
        if layer.origin in by_hand:
            reason = "--keep-float names it"
        elif layer in candidates.layers and gains(layer):
            reason = "8 bits would cost the outputs more than they save here"
        elif gains(layer):
            reason = "it has no accurate 8-bit form here"
        elif leads_on.isdisjoint(layer.outputs):
            reason = "it follows the last 8-bit layer"
        else:
            reason = "it has no accurate 8-bit form, or lies between float layers"
        reasons.setdefault(layer.origin.location, reason)
    # The terminal shows only the first few, so those that cost time come first.
    for location, reason in sorted(reasons.items(), key=lambda each: each[0] not in products):
        draft.note("float_fallback", f"{location} stays in float: {reason}")
