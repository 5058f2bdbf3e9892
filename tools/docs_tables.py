"""Rewrites the tables that the docs take from the code: python -m tools.docs_tables"""

import re
from pathlib import Path

from armnnc.parsers.formats import operator_tables
from armnnc.target import BACKENDS
from armnnc.target.faults import FAULTS

DOCS = Path(__file__).parents[1] / "docs"


def _operators(limits: dict[str, str]) -> str:
    unlimited = ", ".join(name for name, text in limits.items() if not text)
    rows = "".join(f"| {name} | {text} |\n" for name, text in limits.items() if text)
    return f"Without limits of their own: {unlimited}.\n\n| operator | limits |\n|---|---|\n{rows}"


def _kinds(layers: tuple) -> str:
    return ", ".join(layer.kind for layer in layers) or "all"


def _faults() -> str:
    rows = "".join(
        f"| {_kinds(fault.layers)} | {', '.join(fault.backends)} | {fault.sentence} | {fault.workaround.value} |\n"
        for fault in FAULTS
    )
    return f"| layers | on | fault | armnnc |\n|---|---|---|---|\n{rows}"


def _rules() -> str:
    backends: dict[tuple[str, str], list[str]] = {}
    for backend in ("CpuAcc", "GpuAcc"):
        for rule in BACKENDS[backend].rules:
            backends.setdefault((_kinds(rule.layers), rule.sentence), []).append(backend)
    rows = "".join(f"| {kinds} | {sentence} | {', '.join(names)} |\n" for (kinds, sentence), names in backends.items())
    return f"| layers | rule | on |\n|---|---|---|\n{rows}"


def current_pages() -> dict[Path, str]:
    tables = {name: _operators(limits) for name, limits in operator_tables().items()}
    tables |= {
        "rules": _rules(),
        "hazards": _faults(),
    }
    section = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)
    return {
        page: section.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text())
        for page in DOCS.glob("*.md")
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
