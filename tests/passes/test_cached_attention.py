"""Products with keys and values, however their heads are repeated and their caches joined."""

import numpy as np
import pytest

from armnnc import network as nn
from armnnc.builder import products
from armnnc.reference.evaluator import DraftEvaluator
from tests.passes.support import Sketch, after, computed

REPEATS = {
    "tile": lambda b, x: b.reshape(b.tile(b.expand_dims(x, 2), (1, 1, 3, 1, 1)), (1, 6, *x.shape[2:])),
    "gather": lambda b, x: b.take(x, [0, 0, 0, 1, 1, 1], 1),
    # These heads alternate, so their queries are no rows of one matrix.
    "alternate": lambda b, x: b.tile(x, (1, 3, 1, 1)),
}


def attention(repeat, tokens, room):
    b = Sketch()
    queries = b.input(1, 6, tokens, 32)
    keys, values = (REPEATS[repeat](b, b.concat([b.input(1, 2, n, 32) for n in (room, tokens)], 2)) for _ in range(2))
    scores = products.matmul(b, queries, b.mul(b.transpose(keys, (0, 1, 3, 2)), 0.125))
    return b.giving(products.matmul(b, b.emit(nn.SoftmaxDescriptor(), scores), values))


@pytest.mark.parametrize(
    ("repeat", "tokens", "room", "largest"),
    [
        ("tile", 1, 600, 6 * 601),
        ("gather", 2, 600, 12 * 602),
        ("tile", 1, 20, 2 * 21 * 32),
        ("gather", 8, 600, 2 * 608 * 32),
        ("alternate", 1, 600, 6 * 601 * 32),
    ],
)
def test_no_more_is_moved_than_need_be(repeat, tokens, room, largest):
    draft = attention(repeat, tokens, room)
    assert max(layer.output.size for layer in after("cached_attention", draft).network.layers) == largest
    rng = np.random.default_rng(0)
    inputs = {each.value: rng.normal(size=each.info.shape).astype("f4") for each in draft.network.inputs}
    (want,) = DraftEvaluator(draft.network).outputs_from(inputs)
    np.testing.assert_allclose(computed(draft, *inputs.values())[0], want, atol=1e-5)


@pytest.mark.parametrize(("tokens", "count"), [(1, 2), (2, 4)])
def test_one_new_token_needs_no_products_of_its_own(tokens, count):
    layers = after("cached_attention", attention("tile", tokens, 600)).network.layers
    assert sum(layer.kind == "BatchMatMul" for layer in layers) == count
