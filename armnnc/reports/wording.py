"""Phrases that the terminal and all documents share."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armnnc.verification.results import Coverage, TensorResult

# Controls, invisible formatting such as direction overrides, line separators, and bytes that were not UTF-8.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Cn", "Zl", "Zp")

# What a note is about, as the parsers and passes name it.
_SUBJECT = re.compile(r"node \d+ (?P<long>'.*?') \((?P<operator>[\w.]+)\)|(?:in|out)put (?P<name>'.*?')(?=[ ,;:]|$)")
_LONGEST_NAME = 40
_OTHERS_NAMED = 3

# docs/reports.md has the measurements.
RUNTIME_MEMORY = (
    "Arm NN holds several copies of the weights; `armnnc inspect` estimates the resident memory on CpuAcc, "
    "and `armnnc profile` measures it"
)


def printable(text: object) -> str:
    """Text from a model, with anything that a terminal or document would act on written as an escape."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) in _UNPRINTABLE else letter for letter in text)


def blocker_lines(blockers: Iterable[tuple[str, str]], *, in_full: bool = False) -> list[str]:
    """From locations and reasons, one line for each reason."""
    places: dict[str, list[str]] = {}
    for location, reason in blockers:
        places.setdefault(reason, []).extend([location] if location else [])
    lines = []
    for reason, locations in places.items():
        is_cut = len(locations) > 3 and not in_full
        where = f"{', '.join(locations[:2])} and {len(locations) - 2} more" if is_cut else ", ".join(locations)
        lines.append(f"{where}: {reason}" if where else reason)
    return lines


def _shortened(found: re.Match[str]) -> str:
    """TfLite names a node after all those that were fused into it."""
    name = found["long"] or ""
    return found[0].replace(name, f"{name[:_LONGEST_NAME]}...'") if len(name) > _LONGEST_NAME + 4 else found[0]


def folded_notes(texts: Iterable[str]) -> list[str]:
    """One line for those that say the same of different nodes or bindings."""
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(_SUBJECT.sub("", text, 1), []).append(text)
    lines = []
    for first, *others in alike.values():
        names = list(
            dict.fromkeys(found["operator"] or found["name"] for found in map(_SUBJECT.search, others) if found)
        )
        listed = ", ".join(names[:_OTHERS_NAMED]) + (", ..." if len(names) > _OTHERS_NAMED else "")
        lines.append(_SUBJECT.sub(_shortened, first) + (f" (and {len(others)} more: {listed})" if others else ""))
    return lines


def type_text(name: str | None) -> str:
    """As NumPy, ONNX and TfLite call it. JSON has Arm NN's names."""
    from armnnc.network import DataType

    return DataType[name].dtype.name if name and name in DataType.__members__ else name or ""


def by_type(totals: Mapping[str, Mapping[str, int]]) -> dict[str, Counter[str]]:
    """Several of Arm NN's number formats are int8."""
    joined: dict[str, Counter[str]] = {}
    for name, figures in totals.items():
        joined.setdefault(type_text(name), Counter()).update(figures)
    return joined


def shape_text(shape: Any) -> str:
    return "?" if shape is None else f"[{', '.join(str(size) or '?' for size in shape)}]"


def quantization_text(quantization: dict[str, Any] | None) -> str:
    if quantization is None:
        return ""
    if "scales" in quantization:
        return f"{len(quantization['scales'])} scales on axis {quantization['axis']}"
    return f"scale {quantization['scale']:.6g}, offset {quantization['offset']}"


def binding_scale_text(quantization: dict[str, Any] | None, pixels: dict[str, Any] | None) -> str:
    """For an input that takes frames, what the file does with them."""
    if pixels is None:
        return quantization_text(quantization)
    mean, std = (",".join(f"{number:.6g}" for number in pixels[key]) for key in ("mean", "std"))
    return f"{pixels['order'].upper()} pixels, mean {mean}, std {std}"


def _scaled(number: float, units: Sequence[str]) -> str:
    power = 0
    while number >= 999.5 and power < len(units) - 1:
        number, power = number / 1000, power + 1
    return f"{number:.3g} {units[power]}".rstrip()


def size_text(size: float) -> str:
    return _scaled(size, ("bytes", "kB", "MB", "GB", "TB"))


def count_text(count: float) -> str:
    return f"{count:,}" if count < 10**6 else _scaled(count, ("", "thousand", "million", "billion", "trillion"))


def is_unjudged(tensor: "TensorResult") -> bool:
    return tensor.status == "not judged"


def coverage_text(coverage: "Coverage") -> str:
    arithmetic = f", with {count_text(coverage.macs_judged)} of {count_text(coverage.macs)} multiply-accumulates"
    return f"{coverage.layers_judged:,} of {coverage.layers:,} layers were judged{arithmetic if coverage.macs else ''}."


def number_text(number: float | None, digits: int = 3) -> str:
    return "" if number is None else f"{number:.{digits}g}"
