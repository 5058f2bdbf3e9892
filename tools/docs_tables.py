"""Rewrites the tables that the docs take from the code: python -m tools.docs_tables"""

import re
from pathlib import Path

from armnnc.backends import RULES
from armnnc.backends.hazards import HAZARDS
from armnnc.parsers.formats import operator_tables

DOCS = Path(__file__).parents[1] / "docs"


def _operators(limits: dict[str, str]) -> str:
    unlimited = ", ".join(name for name, text in limits.items() if not text)
    rows = "".join(f"| {name} | {text} |\n" for name, text in limits.items() if text)
    return f"Without limits of their own: {unlimited}.\n\n| operator | limits |\n|---|---|\n{rows}"


def _rules() -> str:
    backends: dict[tuple[str, str], list[str]] = {}
    for backend in ("CpuAcc", "GpuAcc"):
        for rule in RULES[backend].rules:
            backends.setdefault((", ".join(rule.kinds.split()) or "all", rule.sentence), []).append(backend)
    rows = "".join(f"| {kinds} | {sentence} | {', '.join(names)} |\n" for (kinds, sentence), names in backends.items())
    return f"| layers | rule | on |\n|---|---|---|\n{rows}"


def current_pages() -> dict[Path, str]:
    tables = {name: _operators(limits) for name, limits in operator_tables().items()}
    tables |= {
        "rules": _rules(),
        "hazards": "".join(f"- {kind}: {hazard.sentence}.\n" for kind, hazard in HAZARDS.items()),
    }
    section = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)
    return {
        page: section.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text())
        for page in DOCS.glob("*.md")
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
