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


def _listed_sizes(text: str) -> list[str]:
    between = r"\s*,\s*|(?<=\d)\s*[xX\N{MULTIPLICATION SIGN}]\s*(?=\d)|\s+"
    return re.split(between, text.strip().strip("[]()").strip().removesuffix(","))


def parse_shape(text: str) -> tuple[int | str, ...]:
    """1,3,224,224 or 1x3x224x224 or [1, 3, 224, 224]. A size may be a symbol for --dim, as in 1,T,80."""
    sizes = _listed_sizes(text)
    if not all(re.fullmatch(r"0*[1-9][0-9]{0,9}|[A-Za-z_]\w*", size) for size in sizes):
        raise UsageError(f"{text!r} is not a shape; give positive sizes as in 1,3,224,224, or as NAME=1,3,224,224")
    return tuple(int(size) if size.isdecimal() else size for size in sizes)


def parse_shapes(texts: list[str] | None) -> dict[str | int, Sequence[int | str]]:
    return {name: parse_shape(value) for name, value in _unique(list(map(_named, texts or ())), "--shape").items()}


def parse_dims(texts: list[str] | None) -> dict[str, int | Sequence[int]]:
    dims = {name: _listed_sizes(text) for name, text in _unique(list(map(_named, texts or ())), "--dim").items()}
    if not all(name and re.fullmatch(r"[0-9]{1,10}", size) for name, sizes in dims.items() for size in sizes):
        raise UsageError("--dim takes a symbol and a size, as in batch=1, or several, as in length=8,32,128")
    return {name: list(map(int, sizes)) if len(sizes) > 1 else int(sizes[0]) for name, sizes in dims.items()}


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


def _pairs(texts: list[str] | None, flag: str, usage: str) -> dict[str, str]:
    pairs = [_named(part.strip()) for text in texts or () for part in text.split(",") if part.strip()]
    if not all(output and given for output, given in pairs):
        raise UsageError(f"{flag} takes {usage}")
    return _unique(pairs, flag)


def parse_caches(texts: list[str] | None) -> bool | dict[str, str]:
    return _pairs(texts, "--kv-cache", "nothing, or an output and its input, as in present=past") or bool(texts)


def parse_state(texts: list[str] | None) -> dict[str, str]:
    return _pairs(texts, "--state", "an output and its input, as in stateN=state")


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
