"""A source graph that knows its values, and how far a sound runtime may stray from them.

Every tensor is held as several runs. Run 0 is what the source computes. In the others, each node that may round
has had its whole allowance added to its result: one step if that is quantised, else a share of its magnitude.
The runs' spread is the tensor's tolerance. A node whose runs disagree on a decision, or spread far, is unfit.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

FLOAT32_ALLOWANCE, FLOAT16_ALLOWANCE = 5e-5, 5e-3
MOST_STEPS = 8
MOST_ELEMENTS, MOST_ELEMENTS_IF_LARGE = 6000, 300_000
# Neither int32 nor float16 may overflow.
LARGEST_INTEGER, LARGEST_FLOAT = 2**30, 4000
_MULTIPLYING = ("MUL", "SQUARE", "POW", "PROD", "GEMM", "L2")


class UnfitError(Exception):
    """The source's runtime does not take the node, or its result cannot be judged."""


class Kind(NamedTuple):
    """A number format. A dequantised float keeps the scale and zero point that it came from."""

    dtype: str = "float32"
    scale: float | None = None
    zero: int = 0


@dataclass(eq=False)
class Tensor:
    kind: Kind
    data: np.ndarray
    constant: bool = False
    runs: np.ndarray = field(init=False)

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    @property
    def rank(self) -> int:
        return self.data.ndim

    @property
    def dtype(self) -> str:
        return self.kind.dtype

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.data).all())

    @property
    def peak(self) -> float:
        return float(np.abs(self.data[np.isfinite(self.data)].astype(np.float64)).max(initial=0))

    @property
    def spread(self) -> float:
        finite = np.isfinite(self.data)
        return float(np.abs(self.runs[:, finite].astype(np.float64) - self.data[finite]).max(initial=0))


@dataclass(eq=False)
class Node:
    """Inputs that are no Tensor go to the format's maker as they are. An `exact` node never rounds."""

    operator: str
    inputs: Sequence[Any]
    attributes: dict[str, Any]
    outputs: list[Tensor]
    exact: bool

    @property
    def operands(self) -> list[Tensor]:
        return list(dict.fromkeys(given for given in self.inputs if isinstance(given, Tensor)))


class Format(NamedTuple):
    """`started` gives a function that runs a packed model; `reference` asks for the runtime's plainest kernels."""

    suffix: str
    pack: Callable[["Graph"], bytes]
    started: Callable[..., Callable[[Sequence[np.ndarray]], list[np.ndarray]]]


@dataclass
class Graph:
    format: Format
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    fp16: bool = False
    opset: int = 20
    int8: bool = False
    most_elements: int = MOST_ELEMENTS

    @property
    def flags(self) -> tuple[str, ...]:
        return ("--fp16",) * self.fp16 + ("--int8",) * self.int8

    @property
    def inputs(self) -> list[Tensor]:
        made = {tensor for node in self.nodes for tensor in node.outputs}
        return [tensor for tensor in dict.fromkeys(self._reads()) if not tensor.constant and tensor not in made]

    @property
    def integer_ranges(self) -> dict[str, tuple[int, int]]:
        """Of the int64 inputs, by name. Without them, arithmetic that could leave int32 is refused."""
        wide = {f"x{at}": tensor.data for at, tensor in enumerate(self.inputs) if tensor.dtype == "int64"}
        return {name: (int(data.min()), int(data.max())) for name, data in wide.items()}

    def pack(self) -> bytes:
        return self.format.pack(self)

    def __str__(self) -> str:
        names: dict[Tensor, str] = {}

        def told(given: Any) -> str:
            if not isinstance(given, Tensor):
                array = np.asarray(getattr(given, "data", given) if hasattr(given, "scale") else given)
                return str(array.tolist()) if array.size <= 12 else f"{array.dtype}{list(array.shape)}"
            if given in names:
                return names[given]
            names[given] = f"{'c' if given.constant else 't'}{len(names)}"
            steps = f"({given.kind.scale:.4g}, {given.kind.zero})" if given.kind.scale else ""
            return f"{names[given]}: {given.dtype}{given.shape}{steps}"

        lines = []
        for node in self.nodes:
            arguments = [*map(told, node.inputs), *(f"{name}={value}" for name, value in node.attributes.items())]
            lines.append(f"{node.operator}({', '.join(arguments)}) -> {', '.join(map(told, node.outputs))}")
        return "\n".join([*lines, f"outputs: {', '.join(map(told, self.outputs))}"])

    def _reads(self) -> Iterator[Tensor]:
        for node in self.nodes:
            yield from node.operands
        yield from self.outputs


class Evaluator:
    """Fills in tensors' runs, one node at a time, on the source's own runtime."""

    def __init__(self, graph: Graph, pairs: int) -> None:
        self._graph, self._pairs = graph, pairs
        self._rng = np.random.default_rng(pairs)

    def evaluate_all(self) -> None:
        constants = {tensor for node in self._graph.nodes for tensor in node.operands if tensor.constant}
        for tensor in [*self._graph.inputs, *filter(lambda tensor: tensor.constant, self._graph.outputs), *constants]:
            self.start(tensor)
        for node in self._graph.nodes:
            self.evaluate(node)

    def start(self, tensor: Tensor) -> None:
        tensor.runs = self._narrowed(np.stack([tensor.data] * (1 + 2 * self._pairs)))

    def evaluate(self, node: Node) -> None:
        alone = Graph(self._graph.format, [node], node.outputs, opset=self._graph.opset)
        fed, count = [tensor.runs for tensor in alone.inputs], 1 + 2 * self._pairs
        differing = any((runs != runs[0]).any() for runs in fed)
        if node.operator.upper() in ("EQUAL", "NOT_EQUAL") and differing:
            self._require_no_crossing(*node.inputs)
        self._require_no_overflow(node)
        try:
            run = alone.format.started(alone.pack())
            results = [run([runs[at, ...] for runs in fed]) for at in range(count if differing else 1)]
        except Exception as error:
            raise UnfitError(f"the source's runtime refuses {node.operator}") from error
        for tensor, column in zip(node.outputs, zip(*results)):
            if not 0 < column[0].size <= self._graph.most_elements or column[0].ndim > 6:
                raise UnfitError("empty, or too large")
            runs = np.stack(column if differing else column * count)
            tensor.data, tensor.kind = runs[0, ...], tensor.kind._replace(dtype=runs.dtype.name)
            tensor.runs = self._narrowed(runs) if node.exact else self._rounded(runs, node, tensor)
            self._require_judgeable(tensor)

    def _require_no_overflow(self, node: Node) -> None:
        """A result that has wrapped round may look like any other."""
        large = [x for x in node.operands if x.data.dtype.kind == "i" and x.peak > 2**15]
        multiplies = any(word in node.operator.upper() for word in _MULTIPLYING)
        sums = "SUM" in node.operator.upper() or node.operator.upper().endswith(("MEAN", "L1"))
        if any(multiplies or (sums and x.peak * x.data.size > LARGEST_INTEGER) for x in large):
            raise UnfitError("an integer may overflow")

    def _require_no_crossing(self, x: Tensor, y: Tensor) -> None:
        """Values that are unequal in every run can still meet on the way from one run to another."""
        above = [np.greater(first, second) for first, second in zip(x.runs, y.runs)]
        if any((each != above[0]).any() for each in above):
            raise UnfitError("an equality depends on rounding")

    def _signs(self, runs: np.ndarray) -> np.ndarray:
        """In opposite pairs, so that a near tie flips in one of them. The first pair pushes all values one way."""
        signs = self._rng.integers(0, 2, (self._pairs, *runs.shape[1:])) * 2 - 1
        signs[0] = 1
        return np.concatenate([np.zeros_like(signs[:1]), signs, -signs])

    def _narrowed(self, runs: np.ndarray) -> np.ndarray:
        if not self._graph.fp16 or runs.dtype.kind != "f":
            return runs
        with np.errstate(all="ignore"):
            rounds = runs.astype(np.float16) != runs
        return (runs * (1 + 2**-10 * rounds * self._signs(runs))).astype(runs.dtype)

    def _rounded(self, runs: np.ndarray, node: Node, tensor: Tensor) -> np.ndarray:
        if runs.dtype.kind == "f":
            # A sum that cancels is only as exact as its terms, and functions such as tanh have an absolute error.
            magnitude = max(0.02, *(each.peak for each in (tensor, *node.operands) if each.dtype == "float32"))
            allowance = FLOAT16_ALLOWANCE if self._graph.fp16 else FLOAT32_ALLOWANCE
            sizes = self._rng.uniform(0.7, 1, runs.shape[1:])
            return (runs + allowance * magnitude * sizes * self._signs(runs)).astype(runs.dtype)
        if tensor.kind.scale:
            limits = np.iinfo(runs.dtype)
            return np.clip(runs + self._signs(runs), limits.min, limits.max).astype(runs.dtype)
        return runs

    def _require_judgeable(self, tensor: Tensor) -> None:
        special = ~np.isfinite(tensor.data)
        if not np.array_equal(tensor.runs[:, special], np.stack([tensor.data[special]] * len(tensor.runs)), True):
            raise UnfitError("an infinity or NaN depends on rounding")
        if tensor.dtype == "float32":
            # Arm NN's float16 has no infinity.
            in_range = tensor.peak <= LARGEST_FLOAT and not (self._graph.fp16 and special.any())
            most = MOST_STEPS * 1.01 * tensor.kind.scale if tensor.kind.scale else 0.08 * tensor.peak
        else:
            in_range, most = tensor.peak <= LARGEST_INTEGER, MOST_STEPS if tensor.kind.scale else 0
        if not in_range or not tensor.spread <= most:
            raise UnfitError("ill-conditioned")
