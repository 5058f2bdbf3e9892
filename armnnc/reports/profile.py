"""What `armnnc profile` finds. The fields are its JSON format, documented in docs/reports.md."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.reports.documents import render_template
from armnnc.reports.report import FORMAT_VERSION, FileRecord, as_dict, to_json
from armnnc.reports.wording import count_text, size_text

_TEMPLATES = {".html": "profile.html.jinja", ".md": "profile.md.jinja"}


def profile_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".json", *_TEMPLATES):
        raise UsageError(f"cannot tell a profile's format from {str(path)!r}; use .json, .html or .md")
    return suffix


class LayerCost(Struct, frozen=True):
    """`name` is Arm NN's, which also tells of fusion. `source_node` is known only if the source was given."""

    name: str
    layer: str
    backend: str
    source_tensor: str
    source_node: str | None
    cost: float
    share: float

    @property
    def source(self) -> str:
        return self.source_node or self.source_tensor


class KindCost(Struct, frozen=True):
    """All the layers of one kind on one back end."""

    layer: str
    backend: str
    count: int
    cost: float
    share: float

    @property
    def source(self) -> str:
        return f"{self.count:,} layer{'s' * (self.count != 1)}"


class Profile(Struct, frozen=True):
    """Costs are in `unit`: milliseconds, instructions or launches. `layers` has the costliest first."""

    file: FileRecord
    runtime: str
    backends: list[str]
    unit: str
    runs: int
    load: float | None
    median: float
    worst: float
    peak_memory_bytes: int | None
    network_memory_bytes: int | None
    layers: list[LayerCost]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        kinds = [as_dict(each) for each in self.kinds]
        return {"format_version": FORMAT_VERSION, **as_dict(self), "kinds": kinds}

    @property
    def kinds(self) -> list[KindCost]:
        """The costliest first."""
        groups: dict[tuple[str, str], list[LayerCost]] = defaultdict(list)
        for each in self.layers:
            groups[each.layer, each.backend].append(each)
        kinds = [
            KindCost(*key, len(group), sum(each.cost for each in group), sum(each.share for each in group))
            for key, group in groups.items()
        ]
        return sorted(kinds, key=lambda each: -each.cost)

    @property
    def ranks_kinds(self) -> bool:
        """Each layer has one or two launches, so a ranking of single layers would say nothing."""
        return self.unit == "launches"

    @property
    def ranking(self) -> Sequence[LayerCost | KindCost]:
        return self.kinds if self.ranks_kinds else self.layers

    def cost_text(self, cost: float) -> str:
        if self.unit == "milliseconds":
            return f"{cost:,.0f} ms" if cost >= 100 else f"{cost:.3g} ms"
        return count_text(round(cost))

    def figures(self) -> list[tuple[str, str]]:
        """Titles and texts, for what was measured."""
        if self.unit == "milliseconds":
            costs = {"load time": self.load, "median latency": self.median, "worst latency": self.worst}
        else:
            costs = {f"{self.unit} to load": self.load, f"{self.unit} per inference": self.median}
        memory = {"peak memory": self.peak_memory_bytes, "memory for the network": self.network_memory_bytes}
        return [
            *((title, self.cost_text(cost)) for title, cost in costs.items() if cost is not None),
            *((title, size_text(size)) for title, size in memory.items() if size is not None),
        ]

    def render(self, suffix: str) -> str:
        return to_json(self.to_dict()) if suffix == ".json" else render_template(_TEMPLATES[suffix], profile=self)
