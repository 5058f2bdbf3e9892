"""The shorthand in which ONNX cases are written."""

from typing import NamedTuple

import numpy as np
import onnx

from tests.cases.weights import rng
from tests.support.three_ways import Case
from tools.onnx_maker import OnnxMaker

CASES = []
POSITIVE = ((0.1, 4),)
u8, i8, i32, f32 = np.uint8, np.int8, np.int32, np.float32


class Input(NamedTuple):
    shape: tuple
    dtype: str


def typed(dtype):
    return lambda *shape: Input(shape, dtype)


F, H, N, L, B, U8, S8 = map(typed, ["float32", "float16", "int32", "int64", "bool", "uint8", "int8"])


def W8(*shape):
    return rng.integers(-127, 128, shape).astype(i8)


def add(name, make, **checks):
    if "kinds" in checks:
        checks["kinds"] = frozenset(checks["kinds"].split())
    CASES.append(Case(f"onnx-{name}-{sum(case.name.startswith(f'onnx-{name}-') for case in CASES)}", make, **checks))


def graph(name, opset=20, **checks):
    def decorate(build):
        def make():
            maker = OnnxMaker(opset)
            outputs = build(maker)
            return maker.pack(*(outputs if isinstance(outputs, list) else [outputs]))

        add(name, make, **checks)

    return decorate


def case(operator, *inputs, opset=20, **attributes):
    checks = {key: attributes.pop(key) for key in ("values", "noise", "steps", "kinds", "ranges") if key in attributes}

    @graph(operator.rpartition(".")[2], opset, **checks)
    def _(m):
        names = [m.input(f"x{at}", *given) if isinstance(given, Input) else given for at, given in enumerate(inputs)]
        return m.op(operator, *names, **attributes)


def text(name, body, opset=20, **checks):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    add(name, lambda: onnx.parser.parse_model(header + body).SerializeToString(), **checks)
