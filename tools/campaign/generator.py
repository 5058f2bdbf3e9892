"""Draws a whole graph from a seed."""

import random
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch

from tools.campaign import forms  # noqa: F401  (registers them)
from tools.campaign.drawing import Draw, Form, Style
from tools.campaign.graph import Graph, UnfitError
from tools.campaign.onnx_drawing import OnnxDraw
from tools.campaign.tflite_drawing import TfliteDraw

_NUMBERS = {
    OnnxDraw: ("float32", "float32", "float32", "float32", "int8", "uint8"),
    TfliteDraw: ("float32", "float32", "int8", "int8", "uint8"),
}
FORMS = [form for draw in _NUMBERS for form in draw.forms]


def matching(only: Sequence[str] = (), without: Sequence[str] = ()) -> list[Form]:
    def among(form: Form, patterns: Sequence[str]) -> bool:
        return any(fnmatch(form.name, pattern) for pattern in patterns)

    return [form for form in FORMS if among(form, only or ["*"]) and not among(form, without)]


def _added(d: Draw, form: Form) -> bool:
    lists = d.graph.nodes, d.pool, d.shown
    lengths = list(map(len, lists))
    try:
        form.draw(d)
    except UnfitError:
        for each, length in zip(lists, lengths):
            del each[length:]
        return False
    return True


def draw_graph(seed: int, style: Style, allowed: Sequence[Form] = FORMS) -> Graph:
    """The graph has no nodes if none of the allowed forms would fit."""
    dice = random.Random(f"style {seed}")
    kind = dice.choice([kind for kind in _NUMBERS if set(kind.forms) & set(allowed)])
    number = "float32" if style.int8 or (style.fp16 and dice.random() < 0.7) else dice.choice(_NUMBERS[kind])
    d = kind(seed, number, style)
    # A few forms to a graph meet each other, and themselves, far more often than all of them would.
    offered = [form for form in kind.forms if form in allowed]
    chosen = dice.choices(offered, [form.weight for form in offered], k=dice.choice([2, 3, 4, 8]))
    wanted = dice.randint(1, 4) if style.few_sizes or style.large_sizes else dice.randint(2, 7)
    # --int8 keeps a layer in 8 bits only between products.
    products = [form for form in kind.forms if style.int8 and form.name.endswith((".dense", ".convolution"))]
    for attempt in range(40):
        if products and (not d.graph.nodes or dice.random() < 0.5):
            _added(d, dice.choice(products))
        wanted -= _added(d, dice.choice(chosen if attempt < 20 else offered))
        if not wanted:
            break
    if products:
        _added(d, dice.choice(products))

    made = [tensor for node in d.graph.nodes for tensor in node.outputs]
    read = {tensor for node in d.graph.nodes for tensor in node.operands}
    # Some results are left unused, and some inner tensors and inputs are outputs too.
    last = [tensor for tensor in made if tensor not in read and (tensor is made[-1] or dice.random() < 0.9)]
    share = dice.choice([0, 0, 0.1, 0.4])
    inner = [tensor for tensor in [*made, *d.graph.inputs] if dice.random() < (share if tensor in made else share / 5)]
    d.graph.outputs = []
    for tensor in dict.fromkeys([*last, *inner, *d.shown]):
        with suppress(UnfitError):  # the Reshape that lowers its rank may be one rounding too many
            d.graph.outputs.append(d.bindable(tensor))
    dice.shuffle(d.graph.outputs)
    return d.graph
