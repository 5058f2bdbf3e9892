"""Option values as people type them."""

import os
import re
from collections.abc import Sequence

from armnnc.errors import UsageError


def _named(text: str) -> tuple[str, str]:
    """A name may hold any character, so the value is what follows the last equals sign."""
    name, _, value = text.rpartition("=")
    return name, value


def _unique(pairs: Sequence[tuple[str, str]], flag: str) -> dict[str, str]:
    found = dict(pairs)
    if len(found) < len(set(pairs)):
        raise UsageError(f"{flag} is given twice for the same name")
    return found


def parse_shape(text: str) -> tuple[int, ...]:
    """1,3,224,224 or 1x3x224x224 or [1, 3, 224, 224]."""
    sizes = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", text.strip().strip("[]()").strip().removesuffix(","))
    if not all(re.fullmatch(r"[0-9]{1,10}", size) and int(size) for size in sizes):
        raise UsageError(f"{text!r} is not a shape; give positive sizes as in 1,3,224,224, or as NAME=1,3,224,224")
    return tuple(map(int, sizes))


def parse_shapes(texts: list[str] | None) -> dict[str | int, Sequence[int]]:
    return {name: parse_shape(value) for name, value in _unique(list(map(_named, texts or ())), "--shape").items()}


def parse_dims(texts: list[str] | None) -> dict[str, int]:
    dims = _unique(list(map(_named, texts or ())), "--dim")
    if not all(name and re.fullmatch(r"\s*[0-9]{1,10}\s*", size) for name, size in dims.items()):
        raise UsageError("--dim takes a symbol and a size, as in batch=1")
    return {name: int(size) for name, size in dims.items()}


def parse_settings(texts: list[str] | None) -> dict[str, str]:
    """Here the value, which may be a path, is the likelier to hold an equals sign."""
    if not all("=" in text for text in texts or ()):
        raise UsageError("--set takes an input and a value, as in use_cache=1")
    return _unique([text.partition("=")[::2] for text in texts or ()], "--set")


def with_optional_values(words: Sequence[str]) -> list[str]:
    """Typer has no flag whose value may be left out, so a bare --kv-cache gets an empty one."""

    def is_pair(word: str) -> bool:
        return "=" in word and not word.startswith("-") and not os.path.exists(word)

    followed = zip(words, [*words[1:], ""])
    return [f"{word}=" if word == "--kv-cache" and not is_pair(after) else word for word, after in followed]


def parse_caches(texts: list[str] | None) -> bool | dict[str, str]:
    pairs = [_named(part.strip()) for text in texts or () for part in text.split(",") if part.strip()]
    if not all(output and given for output, given in pairs):
        raise UsageError("--kv-cache takes nothing, or an output and its input, as in present=past")
    return _unique(pairs, "--kv-cache") or bool(texts)


def parse_roles(texts: list[str] | None) -> dict[str, str]:
    return _unique(list(map(_named, texts or ())), "--role")


def parse_pixels(texts: list[str] | None) -> dict[str, str]:
    return _unique(list(map(_named, texts or ())), "--pixels")


def parse_names(text: str | None) -> tuple[str, ...]:
    return tuple((text or "").replace(",", " ").split())


def parse_numbers(text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        return tuple(map(float, re.split(r"\s*,\s*|\s+", text.strip().strip("[]()").strip())))
    except ValueError:
        raise UsageError(f"{text!r} is not a list of numbers, such as 0.5,0.5,0.5") from None


def parse_ranges(texts: list[str] | None) -> dict[str, tuple[float, float]]:
    ranges = {
        name: parse_numbers(value) or () for name, value in _unique(list(map(_named, texts or ())), "--range").items()
    }
    if any(len(ends) != 2 for ends in ranges.values()):
        raise UsageError("--range takes a name and two numbers, as in input=0,255")
    return {name: (ends[0], ends[1]) for name, ends in ranges.items()}


def listed(texts: list[str] | None) -> tuple[str, ...]:
    return tuple(texts or ())


def as_typed(text: str | None) -> str | None:
    return text
