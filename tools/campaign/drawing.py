"""What a form draws with: dice, the tensors so far, and new nodes. Shapes come from running each node."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tools.campaign.graph import MOST_ELEMENTS_IF_LARGE, Evaluator, Format, Graph, Kind, Node, Tensor, UnfitError

INTEGERS = ("int32", "int64")
_NOT_REAL = (*INTEGERS, "bool")
# Inputs and outputs have at most this rank. Inner tensors reach 6.
MOST_BOUND_RANK = 5
# Vector code starts at 16 elements a row, and 17 and 35 leave it a remainder.
_SIZES = (1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 16, 17, 35)
# Powers of two and their neighbours, where block sizes end and 16- and 32-bit counts wrap round.
_LARGE_SIZES = (1, 1, 2, 3, 4, 16, 32, 64, 128, 255, 256, 257)
_LONG_SIZES = (512, 1024, 2048, 4096, 4097, 16384, 32768, 46341, 65535, 65536, 65537, 131072)
_LARGE_TENSOR = range(16384, 140_000)
_MOST_CONSTANTS = 2_000_000
_LARGEST_BROADCAST = 10_000_000
# The GPU's kernels have their sizes compiled in, so a short list lets graphs share them.
_FEW_SHAPES = {
    0: [[]],
    1: [[4], [17]],
    2: [[4, 17], [1, 4]],
    3: [[2, 4, 17], [1, 4, 4]],
    4: [[1, 4, 4, 17], [2, 4, 4, 4]],
    5: [[2, 2, 4, 1, 4]],
}


class Form(NamedTuple):
    name: str
    draw: Callable[[Any], object]
    weight: float


class Style(NamedTuple):
    """`reals_only` leaves out integers and Booleans, most of which Arm NN 20.08 lacks.

    With `fp16` or `int8`, the graph is to be converted with that flag. With `large_integers`, some integers are
    beyond what float32 holds exactly.
    """

    fp16: bool = False
    few_sizes: bool = False
    reals_only: bool = False
    int8: bool = False
    large_sizes: bool = False
    large_integers: bool = False


class Draw:
    """`number` is the graph's number format: float32, int8 or uint8."""

    format: ClassVar[Format]
    forms: ClassVar[list[Form]]
    reshape: ClassVar[str]

    def __init__(self, seed: int, number: str, style: Style) -> None:
        self.dice, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.number = number
        self.few_sizes = style.few_sizes
        self._style = style
        self.graph = Graph(self.format, fp16=style.fp16, opset=self.choose(13, 17, 20), int8=style.int8)
        if style.large_sizes:
            self.graph.most_elements = MOST_ELEMENTS_IF_LARGE
        # What later forms may read, and what must be an output.
        self.pool: list[Tensor] = []
        self.shown: list[Tensor] = []
        self._evaluator = Evaluator(self.graph, pairs=2)

    @classmethod
    def form(cls, weight: float = 1.0) -> Callable[[Callable], Callable]:
        """Registers a function that adds a few nodes. If any of them is unfit, all are taken back."""

        def register(draw: Callable) -> Callable:
            cls.forms.append(Form(f"{cls.format.suffix}.{draw.__name__}", draw, weight))
            return draw

        return register

    @property
    def quantized(self) -> bool:
        return self.number != "float32"

    def require(self, condition: object) -> None:
        if not condition:
            raise UnfitError("the form does not apply")

    def require_room(self, shape: Sequence[int]) -> None:
        self.require(math.prod(shape) <= _MOST_CONSTANTS)

    def choose(self, *options: Any) -> Any:
        return self.dice.choice(options)

    def between(self, low: int, high: int) -> int:
        return self.dice.randint(low, high)

    def chance(self, share: float) -> bool:
        return self.dice.random() < share

    def size(self) -> int:
        if self._style.large_sizes:
            return self.choose(*_LARGE_SIZES)
        return self.choose(4, 17) if self.few_sizes else self.choose(*_SIZES)

    def shape(self, rank: int) -> list[int]:
        if self.few_sizes:
            return self.choose(*_FEW_SHAPES[rank])
        if self._style.large_sizes and rank:
            return self._large_shape(rank)
        while math.prod(shape := [self.size() for _ in range(rank)]) > 1200:
            pass
        return shape

    def _large_shape(self, rank: int) -> list[int]:
        while True:
            shape = [self.size() for _ in range(rank)]
            if self.chance(0.7):
                shape[self.dice.randrange(rank)] = self.choose(*_LONG_SIZES)
            if math.prod(shape) in _LARGE_TENSOR:
                return shape

    def axis(self, x: Tensor) -> int:
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x: Tensor) -> list[int]:
        return sorted(self.dice.sample(range(x.rank), self.between(1, x.rank)))

    def order(self, x: Tensor) -> list[int]:
        return self.dice.sample(range(x.rank), x.rank)

    def pads(self, x: Tensor, most: int = 2) -> list[list[int]]:
        padded = self.axes(x)
        return [[self.between(0, most) * (axis in padded) for _ in "ab"] for axis in range(x.rank)]

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        return [self.choose(size, size, 1) for size in shape][self.choose(0, self.between(0, len(shape))) :]

    def regrouped(self, shape: Sequence[int]) -> list[int]:
        """Another shape with as many elements, mostly by merging and splitting neighbours."""
        factors = [part for size in shape for part in ((2, size // 2) if size % 2 == 0 else (size,))]
        sizes = [1] * self.between(math.prod(shape) > 1, self.choose(4, 4, 6))
        places = [self.dice.randrange(len(sizes)) for _ in factors if sizes]
        for place, factor in zip(sorted(places) if self.chance(0.8) else places, factors):
            sizes[place] *= factor
        return sizes

    def steps(self, dtype: str | None = None) -> Kind:
        """A quantisation of its own."""
        dtype = dtype or self.number
        scales, zeros = ((0.025, 0.04), (-9,)) if self.few_sizes else ((0.02, 0.025, 0.04, 0.06), (0, -9, 20, -128))
        return Kind(dtype, self.choose(*scales), self.choose(*zeros) + 128 * (dtype == "uint8"))

    def floats(self, shape: Sequence[int], deviation: float = 1.0) -> np.ndarray:
        self.require_room(shape)
        drawn = self.rng.normal(0, deviation, shape)
        return np.asarray(drawn, np.float16 if self.graph.fp16 else np.float32).astype(np.float32)

    def values(self, shape: Sequence[int], dtype: str) -> np.ndarray:
        self.require_room(shape)
        if dtype == "float32":
            # Quarters give ties, and are exact in float16.
            drawn = self.rng.integers(-10, 11, shape) / 4 if self.chance(0.3) else self.rng.uniform(-2.5, 2.5, shape)
        elif dtype in INTEGERS:
            limit = self.choose(9, 2**25, 2**29) if self._style.large_integers else self.choose(4, 9, 9, 3000)
            drawn = self.rng.integers(-limit, limit + 1, shape)
        else:
            limits = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            drawn = self.rng.integers(*limits, shape, endpoint=True)
        return np.array(drawn, dtype)

    def tensor(self, data: np.ndarray, kind: Kind | None = None, *, constant: bool = False) -> Tensor:
        """An input with these very values, or a constant that several nodes can share."""
        tensor = Tensor(kind or Kind(data.dtype.name), np.asarray(data), constant or data.ndim > MOST_BOUND_RANK)
        self._evaluator.start(tensor)
        return tensor

    def node(self, operator: str, inputs: Sequence[Any], attributes: dict, kinds: Sequence[Kind], exact: bool) -> Any:
        node = Node(operator, inputs, attributes, [Tensor(kind, np.zeros(())) for kind in kinds], exact)
        self._evaluator.evaluate(node)
        self.require(
            not self._style.reals_only or all(x.dtype not in _NOT_REAL for x in (*node.operands, *node.outputs))
        )
        self.graph.nodes.append(node)
        return node.outputs[0] if len(kinds) == 1 else node.outputs

    def fresh(self, shape: Sequence[int], like: Tensor | str | None = None, *, constant: bool = False) -> Tensor:
        """A new input or constant of a type, or of a tensor's; by default, real numbers in the graph's format."""
        raise NotImplementedError

    def is_real(self, tensor: Tensor) -> bool:
        raise NotImplementedError

    def bindable(self, x: Tensor) -> Tensor:
        if x.rank <= MOST_BOUND_RANK:
            return x
        return self.node(self.reshape, [x, [-1, *x.shape[2:]]], {}, [x.kind], exact=True)

    def pick(self, *dtypes: str, ranks: Sequence[int] = range(7)) -> Tensor:
        """Mostly a recent tensor, else a new input. A type is "real", the default, or NumPy's name."""
        dtypes = dtypes if dtypes and not (self._style.reals_only and "real" in dtypes) else ("real",)
        fitting = [
            tensor
            for tensor in self.pool
            if tensor.rank in ranks and ("real" if self.is_real(tensor) else tensor.dtype) in dtypes
        ]
        if fitting and self.chance(0.95):
            return fitting[-1] if self.chance(0.6) else self.choose(*fitting)
        rank = self.dice.choices(ranks, [(1, 2, 4, 6, 9, 3, 0)[rank] for rank in ranks])[0]
        dtype = dtypes[0] if self.chance(0.6) else self.choose(*dtypes)
        self.pool.append(self.fresh(self.shape(rank), None if dtype == "real" else dtype))
        return self.pool[-1]

    def anything(self, ranks: Sequence[int] = range(7)) -> Tensor:
        return self.pick("real", *INTEGERS, "bool", ranks=ranks)

    def partner(self, x: Tensor, shape: Sequence[int] | None = None, *, same_steps: bool = False) -> Tensor:
        """A second operand of x's type: of that very shape, or else one that broadcasts with x."""

        def fits(other: Tensor) -> bool:
            if other.dtype != x.dtype or (same_steps and other.kind != x.kind):
                return False
            pairs = zip(other.shape[::-1], x.shape[::-1])
            return other.shape == list(shape) if shape is not None else all(a == b or 1 in (a, b) for a, b in pairs)

        fitting = [other for other in self.pool if fits(other) and (other is not x or self.chance(0.25))]
        if fitting and self.chance(0.7):
            other = self.choose(*fitting)
        else:
            like = x if same_steps or not self.is_real(x) else None
            other = self.fresh(self.broadcastable(x.shape) if shape is None else shape, like, constant=self.chance(0.5))
        # A long row and a long column would fill the machine's memory.
        self.require(shape is not None or np.prod(np.broadcast_shapes(x.shape, other.shape)) <= _LARGEST_BROADCAST)
        return other

    def pair(self, x: Tensor, *, same_steps: bool = False) -> list[Tensor]:
        return self.dice.sample([x, self.partner(x, same_steps=same_steps)], 2)

    def neighbour(self, x: Tensor, axis: int, *, same_steps: bool = False) -> Tensor:
        """A tensor that can be joined to x along the axis."""
        shape = x.shape
        shape[axis] = self.choose(shape[axis], shape[axis], self.size())
        return self.partner(x, shape, same_steps=same_steps)

    def indices(self, shape: Sequence[int], low: int, high: int, dtype: str) -> Tensor:
        return self.tensor(np.array(self.rng.integers(low, high, shape), dtype), constant=self.chance(0.4))
