"""Finds quantised outputs whose one scale is too coarse for a part of them, as for YOLO's scores beside its boxes."""

from collections.abc import Iterator

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, Network, Trait, Value

# A part that spans fewer steps is as good as lost.
_FEWEST_STEPS = 4
_SPANS = {ActivationFunction.Sigmoid: 1.0, ActivationFunction.TanH: 2.0}


def _passes_on(value: Value) -> bool:
    converts = isinstance(value.made_by, nn.QuantizeDescriptor | nn.DequantizeDescriptor)
    return converts or Trait.MOVES_DATA in value.made_by_traits


def rounding_behind(output: Value) -> Value | None:
    """The quantised tensor that an output is, or is a float copy of."""
    while not output.info.is_scaled:
        if not _passes_on(output):
            return None
        output = output.operands[0]
    return None if output.is_constant else output


def _own_span(value: Value) -> float:
    """The most that two of its elements can differ by."""
    maker = value.made_by
    span = np.inf
    if isinstance(maker, nn.SoftmaxDescriptor):
        span = 1.0
    elif isinstance(maker, nn.ActivationDescriptor):
        is_bounded = maker.function is ActivationFunction.BoundedReLu
        span = maker.a - maker.b if is_bounded else _SPANS.get(maker.function, np.inf)
    if value.quantization and value.info.is_scaled and not value.is_constant:
        span = min(span, value.quantization.scale * 256**value.data_type.dtype.itemsize)
    return span


def _parts(output: Value) -> dict[Value, float]:
    """What Concats have put together, each with its span."""
    found = {}
    waiting = [(output, np.inf)]
    seen = set()
    while waiting:
        value, span = waiting.pop()
        span = min(span, _own_span(value))
        if value in seen:
            continue
        seen.add(value)
        if isinstance(value.made_by, nn.ConcatDescriptor):
            waiting += [(part, span) for part in value.operands]
        elif _passes_on(value):
            waiting.append((value.operands[0], span))
        elif not value.is_constant:
            found[value] = span
    return found


def swallowing_warning(output: str, step: float, which: str) -> str:
    return (
        f"output {output!r} is rounded to steps of {step:.3g}, which swallows {which}; "
        "make them an output of their own with --cut-output, or keep that output in float"
    )


def swallowed_by_scales(name: str, output: Value) -> str:
    """The warning, if the scales alone show a cause for one."""
    if (rounded := rounding_behind(output)) and rounded.quantization:
        step = rounded.quantization.scale
        parts = _parts(rounded)
        lost = {part: span for part, span in parts.items() if span < _FEWEST_STEPS * step}
        if lost and len(lost) < len(parts):
            part = min(lost, key=lost.__getitem__)
            source = part.producer.origin.location if part.producer else "an input"
            return swallowing_warning(name, step, f"the channels from {source}, which span only {lost[part]:.3g}")
    return ""


def swallowing_outputs(network: Network) -> Iterator[str]:
    return filter(None, (swallowed_by_scales(name, value) for name, _, value in network.outputs))
