"""The Fourier transform of audio front ends, and the operators that take its complex result apart."""

from armnnc.builder import Builder, fourier
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Complex, tflite_op
from armnnc.parsers.traits import OpTrait, at_least


@tflite_op(
    "RFFT2D",
    traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS,
    limits="the complex result may only be moved, and taken apart",
    ranks=(at_least(2), 1),
)
def real_fourier(b: Builder, x: Value, lengths: Ints) -> Value:
    require(len(lengths) == 2 and min(lengths) > 0, f"the lengths {list(lengths)} are not a height and a width")
    height, width = lengths
    spectrum = fourier.dft(b, b.expand_dims(x, -1), -2, width, onesided=True)
    spectrum = fourier.dft(b, spectrum, -3, height, onesided=False) if height > 1 else b.slice(spectrum, -3, 0, 1)
    return Complex(b.pick(spectrum, -1, 0), b.pick(spectrum, -1, 1))


def _parts(x: Value) -> tuple[Value, Value]:
    require(isinstance(x, Complex), "the input is not complex")
    assert isinstance(x, Complex)
    return x.real, x.imaginary


@tflite_op("REAL", traits=OpTrait.VERBATIM)
def real_part(b: Builder, x: Value) -> Value:
    return _parts(x)[0]


@tflite_op("IMAG", traits=OpTrait.VERBATIM)
def imaginary_part(b: Builder, x: Value) -> Value:
    return _parts(x)[1]


@tflite_op("COMPLEX_ABS", traits=OpTrait.VERBATIM)
def magnitude(b: Builder, x: Value) -> Value:
    return b.sqrt(b.add(*map(b.square, _parts(x))))
