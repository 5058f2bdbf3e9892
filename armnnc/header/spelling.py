"""A model's names and numbers as C++ spells them. Whatever a name holds, it stays text."""

import re
from collections.abc import Sequence

import numpy as np

from armnnc.errors import UsageError
from armnnc.parsers.bindings import unique_names

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
    delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq
"""
_LOWER_CASE_MACROS = "errno i386 linux math_errhandling st_atime st_ctime st_mtime stderr stdin stdout unix"
# What the class itself has, and the namespaces that it uses.
_MEMBERS = """
    Advance Described GetState Input Inputs Output Outputs Position Reset Run SetState
    armnn armnnc check inputs main outputs slidingWindow std truncate
"""
_RESERVED = frozenset(f"{_KEYWORDS} {_LOWER_CASE_MACROS}".split())
_NO_CLASS_NAMES = _RESERVED | set(_MEMBERS.split())


def literal(text: str) -> str:
    """Safe in a comment too. A question mark is escaped since two of them can start a trigraph."""
    encoded = text.encode(errors="surrogateescape")
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in encoded)
    return f'"{"".join(spelled)}"'


def remark(text: str) -> str:
    """For a comment of one line, which no backslash may continue."""
    return "".join(each if " " <= each <= "~" and each not in "\\?" else literal(each)[1:-1] for each in text)


def braces(*parts: object) -> str:
    return f"{{{', '.join(map(str, parts))}}}"


def float_literal(number: float) -> str:
    """The shortest that gives the same float32."""
    return f"{np.float32(number)!s}f"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def member_names(names: Sequence[str], role: str) -> list[str]:
    """In lower case, which avoids nearly all macros. `role` goes before a name that C++ would not take."""
    members = []
    for words in map(_words, names):
        is_usable = words and not words[0][0].isdigit() and "_".join(words) not in _RESERVED
        members.append("_".join(words if is_usable else [role, *words]))
    return unique_names(members)


def class_name_for(stem: str) -> str:
    name = "".join(word.capitalize() for word in _words(stem))
    is_usable = len(name) > 1 and name[0].isalpha() and name not in _NO_CLASS_NAMES
    return name if is_usable else f"Model{name}"


def check_class_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _NO_CLASS_NAMES:
        raise UsageError(f"{name!r} cannot be the name of the class; choose one such as Classifier")
