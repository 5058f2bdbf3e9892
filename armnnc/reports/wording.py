"""Phrases that the terminal and all documents share."""

import unicodedata
from typing import Any

# Controls, invisible formatting such as direction overrides, line separators, and bytes that were not UTF-8.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")


def printable(text: object) -> str:
    """Text from a model, with anything that a terminal or document would act on written as an escape."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) in _UNPRINTABLE else letter for letter in text)


def shape_text(shape: Any) -> str:
    return "?" if shape is None else f"[{', '.join(str(size) or '?' for size in shape)}]"


def quantization_text(quantization: dict[str, Any] | None) -> str:
    if quantization is None:
        return ""
    if "scales" in quantization:
        return f"{len(quantization['scales'])} scales on axis {quantization['axis']}"
    return f"scale {quantization['scale']:.6g}, offset {quantization['offset']}"


def number_text(number: float | None, digits: int = 3) -> str:
    return "" if number is None else f"{number:.{digits}g}"
