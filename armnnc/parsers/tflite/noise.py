"""Random operators."""

from armnnc.builder import Builder
from armnnc.network import Value
from armnnc.parsers.noise import LIMITS, random_input
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait

_DISTRIBUTIONS = {
    "RANDOM_STANDARD_NORMAL": "normal noise of mean 0 and standard deviation 1",
    "RANDOM_UNIFORM": "uniform noise from 0 to 1",
}


@tflite_op(*_DISTRIBUTIONS, traits=OpTrait.VERBATIM, limits=LIMITS)
def random(b: Builder, shape: Ints, *, node: Context, seed: int = 0, seed2: int = 0) -> Value:
    return random_input(node.scope, node.node, shape, node.output_type(), _DISTRIBUTIONS[node.node.operator])
