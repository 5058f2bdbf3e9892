"""Says which layers of an int8 file stay in float and why, and what calibration could not show."""

from collections.abc import Collection, Iterator

from armnnc import network as nn
from armnnc.accuracy.readings import Scores
from armnnc.builder.draft import Note
from armnnc.builder.emitter import F32
from armnnc.network.graph import Origin, ancestors
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.placement import Placement, rearranges
from armnnc.quantizer.plan import Choice


def notes_on(calibration: Calibration, choice: Choice, by_hand: Collection[Origin]) -> Iterator[Note]:
    yield from _float_layers(calibration.candidates, choice, by_hand)
    remedy = "give --data some dozens of inputs, as varied as those on the board"
    if (count := calibration.runs) < calibration.recipe.fewest_left:
        yield Note(
            "warning", f"calibration saw only {count} sample{'s' * (count > 1)}, so others may be clipped; {remedy}"
        )
    if calibration.saw_no_object:
        name = calibration.usual.names_of(next(calibration.usual.of_kind(Scores))[0])[0]
        yield Note(
            "warning",
            f"no score in {name!r} was confident on any sample, so nothing has shown that the file keeps objects; "
            "add inputs that have some to --data",
        )


def _float_layers(candidates: Placement, choice: Choice, by_hand: Collection[Origin]) -> Iterator[Note]:
    narrow, gains = choice.in_8_bits | {form.layer for form in choice.row_scaled}, candidates.gains
    if not narrow:
        reason = "none has an accurate 8-bit form that gains"
        if candidates.layers:
            reason = "8 bits would cost the outputs too much; a lower --min-snr allows more"
        yield Note("warning", f"all layers are in float: {reason}")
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
    # Those that cost time come first.
    for location, reason in sorted(reasons.items(), key=lambda each: each[0] not in products):
        yield Note("float_fallback", f"{location} stays in float: {reason}")
