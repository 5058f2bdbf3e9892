"""ONNX: attention, and the blocks of a transformer."""

from tools.campaign.forms.onnx_blocks import dense, inner, mean, moved, sized
from tools.campaign.graph import MOST_ELEMENTS
from tools.campaign.onnx_drawing import form


def tokens(d):
    if d.graph.most_elements > MOST_ELEMENTS:
        return sized(d, d.choose(1, 2), d.choose(64, 131), 128)
    return sized(d, 1, 9, 48) if d.few_sizes else sized(d, d.choose(1, 2), d.choose(1, 5, 9, 30), d.choose(32, 48))


def turned(d, x, cosines, sines):
    """A rotary embedding."""
    width = x.shape[-1]
    first, second = (moved(d, "Slice", x, [start], [start + width // 2], [-1]) for start in (0, width // 2))
    partners = inner(d, "Concat", inner(d, "Neg", second), first, axis=-1)
    return inner(d, "Add", inner(d, "Mul", x, cosines), inner(d, "Mul", partners, sines))


def attended(d, x):
    batch, length, _ = x.shape
    heads, width = 2, x.shape[-1] // 2
    if d.chance(0.5):
        parts = d.move("Split", dense(d, x, 3 * heads * width), [heads * width] * 3, axis=-1, count=3)
    else:
        parts = [dense(d, x, heads * width) for _ in "qkv"]
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    parts = [moved(d, "Reshape", part, [batch, length, heads, width]) for part in parts]
    if d.chance(0.4):
        cosines, sines = (d.fresh([1, length, 1, width], constant=d.chance(0.5)) for _ in range(2))
        parts[:2] = (turned(d, part, cosines, sines) for part in parts[:2])
    q, k, v = (moved(d, "Transpose", part, perm=order) for part, order in zip(parts, orders))
    if d.chance(0.5):
        scores = inner(d, "MatMul", inner(d, "Mul", q, 0.5), inner(d, "Mul", k, 0.5))
    else:
        scores = inner(d, "Div", inner(d, "MatMul", q, k), d.choose(4.0, 4.0, -4.0))
    if d.chance(0.7):
        scores = inner(d, "Add", scores, d.fresh([1, 1, d.choose(1, length), length], constant=d.chance(0.5)))
    mixed = moved(d, "Transpose", inner(d, "MatMul", inner(d, "Softmax", scores), v), perm=[0, 2, 1, 3])
    return d.move("Reshape", mixed, [batch, length, -1])


@form(0.7)
def attention(d):
    attended(d, tokens(d))


def normalized(d, x):
    scale, shift = 1 + d.floats(x.shape[-1:], 0.2), d.floats(x.shape[-1:], 0.2)
    epsilon = d.choose(1e-5, 1e-5, 0.25)
    if d.graph.opset >= 17 and d.chance(0.6):
        return inner(d, "LayerNormalization", x, scale, shift, epsilon=epsilon)
    centred = d.bare("Sub", x, mean(d, x, -1))
    root = d.bare("Sqrt", d.bare("Add", mean(d, d.bare("Mul", centred, centred), -1), epsilon))
    return inner(d, "Add", d.bare("Mul", d.bare("Div", centred, root), scale), shift)


def activated(d, x):
    if d.quantized or d.chance(0.5):
        return d.op("Relu", x)
    step = d.bare("Add", d.bare("Erf", d.bare("Div", x, 2**0.5)), 1.0)
    return inner(d, "Mul", d.bare("Mul", x, step), 0.5)


def some_rows(d, x):
    length = x.shape[1]
    return d.choose(
        lambda: moved(d, "Gather", x, d.choose(0, -1), axis=1),
        lambda: moved(d, "Gather", x, [length // 2, 0, 0], axis=1),
        lambda: moved(d, "Slice", x, [length // 2], [length], [1], [d.choose(1, 3)]),
        lambda: moved(d, "Slice", x, [0, 1], [1, 9], [1, 2]),
    )()


@form(0.7)
def transformer(d):
    """With its norms before each branch, and a head that reads only some rows."""
    x = tokens(d)
    width = x.shape[-1]
    x = dense(d, x, width) if d.chance(0.7) else x
    if d.chance(0.3):
        x = moved(d, "Concat", d.fresh([x.shape[0], 1, width], constant=True), x, axis=1)
    for _ in range(d.between(1, 2)):
        y = x if d.quantized else normalized(d, x)
        y = attended(d, y) if d.chance(0.5) else activated(d, dense(d, y, 2 * width))
        x = inner(d, "Add", x, dense(d, y, width))
    x = x if d.quantized or d.chance(0.5) else normalized(d, x)
    for _ in range(d.choose(1, 1, 2)):
        dense(d, some_rows(d, x), d.size())
