"""What is known so far about each pair of a value in the file and a tensor of the source."""

from dataclasses import dataclass, field
from math import inf

import numpy as np

from armnnc.network import Value
from armnnc.network.tensor import UNSCALED, Array
from armnnc.parsers.source import Node
from armnnc.verification.judges.figures import Gap, Tally
from armnnc.verification.judges.systematic import Bias, judge_bias
from armnnc.verification.pairing.pairs import Pairing, Probe
from armnnc.verification.results import TensorResult

_PLOTTED = 200
# For the judging of systematic errors: the elements taken from each sample, and the rows that are judged together.
_ELEMENTS_TAKEN, _LEAST_ROWS_TAKEN, _MOST_ELEMENTS_KEPT = 1 << 14, 64, 1 << 18


@dataclass(eq=False)
class Record:
    value: Value
    probe: Probe
    node: Node | None
    local: Tally = field(default_factory=Tally)
    accumulated: Tally = field(default_factory=Tally)
    tolerance: str = ""
    problem: str = ""
    # Why it could not be judged on some sample.
    obstacle: str = ""
    # Whether any sample gave something to compare.
    compared: bool = False
    # The source's lowest and highest real value, and the limits that its node clamps them to.
    seen: tuple[float, float] = (inf, -inf)
    limits: tuple[float, float] = (-inf, inf)
    points: list[list[float]] = field(default_factory=list)
    _rows: list[tuple[Array, Array]] = field(default_factory=list)
    bias: Bias | None = None

    @property
    def is_output(self) -> bool:
        return self.probe.output is not None

    @property
    def subject(self) -> str:
        name = f"output {self.probe.output!r}" if self.is_output else f"tensor {self.probe.key!r}"
        return f"{name} of {self.node.location}" if self.node else name

    @property
    def unjudged(self) -> str:
        """Why there is no verdict on it, if there is none."""
        if self.problem:
            return ""
        return self.obstacle or ("" if self.compared else "the source gave it no finite value")

    @property
    def classes(self) -> int:
        """The length of a row, for an output that looks like a classifier's scores."""
        value = self.value
        is_scores = value.data_type.is_float or value.info.is_scaled
        rows = [size for size in value.shape[1:] if size != 1] if value.rank > 1 else value.shape
        return rows[0] if self.is_output and is_scores and len(rows) == 1 and rows[0] > 1 else 0

    def restart(self) -> None:
        """Forgets the local comparison, for a closer one."""
        self.local, self.tolerance, self.obstacle = Tally(), "", ""

    def fail(self, problem: str) -> None:
        self.problem = self.problem or problem

    def plot(self, gap: Gap) -> None:
        if self.is_output and not self.points:
            stride = max(1, gap.want.size // _PLOTTED)
            points = np.column_stack([gap.real(side.ravel()[::stride][:_PLOTTED]) for side in (gap.want, gap.got)])
            self.points = points[np.isfinite(points).all(1)].tolist()

    def collect(self, gap: Gap) -> None:
        """Keeps some rows for `judge_collected`, since one sample may hold too few."""
        assert self.bias
        want, got = (side.reshape(-1, self.bias.channels) for side in (gap.want, gap.got))
        count = min(len(want), max(_LEAST_ROWS_TAKEN, _ELEMENTS_TAKEN // self.bias.channels))
        taken = np.random.default_rng(len(self._rows)).choice(len(want), count, replace=False)
        self._rows.append((want[taken], got[taken]))
        if len(self._rows) * count * self.bias.channels > _MOST_ELEMENTS_KEPT:
            self.judge_collected()

    def judge_collected(self) -> None:
        if self._rows and self.bias:
            want, got = (np.concatenate(side) for side in zip(*self._rows))
            self.fail(judge_bias(want, got, (self.value.quantization or UNSCALED).offset, self.bias))
            self._rows.clear()

    def result(self) -> TensorResult:
        tolerance = f"{self.tolerance}, {self.bias}" if self.bias else self.tolerance
        return TensorResult(
            name=self.probe.key,
            node=self.node.location if self.node else "",
            layer=self.value.producer.kind if self.value.producer else "",
            shape=list(self.value.shape),
            data_type=self.value.data_type.name,
            output=self.probe.output,
            passed=not self.problem,
            problem=self.problem,
            tolerance=f"not judged: {self.unjudged}" if self.unjudged else tolerance,
            local=self.local.figures(),
            accumulated=self.accumulated.figures(),
            points=self.points,
        )


def records_of(pairing: Pairing) -> list[Record]:
    """In running order."""
    values = dict.fromkeys([*(value for layer in pairing.layers for value in layer.outputs), *pairing.probes])
    return [
        Record(value, probe, pairing.makers.get(probe.key))
        for value in values
        for probe in pairing.probes.get(value, ())
    ]
