"""Only the rows that are read, and a norm as one layer. Verification still sees each layer."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import products, reductions
from armnnc.network.names import read_name
from tests.passes.rewriting import S8, numbers, rewritten
from tests.passes.support import Sketch, after, variants
from tests.support.three_ways import Case, check_on_real, convert_case
from tools import networks

WIDTH = 64


def dense(b, x, units=WIDTH):
    """Each with weights of its own."""
    rng = np.random.default_rng(len(b.draft.network.layers))
    return products.dense(b, x, *(b.constant(rng.normal(0.1, 0.2, shape)) for shape in ((units, x.shape[-1]), units)))


def rows_of_products(draft):
    layers = (layer for layer in draft.network.layers if nn.Trait.MULTIPLIES in layer.traits)
    return [layer.output.size // layer.output.shape[-1] for layer in layers]


def narrowed(b, *outputs):
    draft = b.giving(*outputs)
    rewritten("rows", draft)
    return rows_of_products(after("rows", draft))


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("pick", "rows"),
    [
        (lambda b, x: [b.pick(x, 1, 0)], 1),
        (lambda b, x: [b.slice(x, 1, -1)], 1),
        (lambda b, x: [b.slice(x, 1, 30, 3, -9)], 3),
        (lambda b, x: [b.take(x, [7, 1, 1, 3], 1)], 4),
        (lambda b, x: [b.pick(x, 1, 0), b.pick(dense(b, x), 1, 2)], None),
        (lambda b, x: [b.take_ranges(x, [range(x.shape[0]), range(2), range(5, 9)])], 2),
        (lambda b, x: [b.pick(x, 1, 0), x], 40),
        (lambda b, x: [b.pick(reductions.softmax(b, x, 1), 1, 0)], 40),
    ],
)
def test_products_make_only_the_rows_that_are_read(pick, rows, batch):
    b = Sketch()
    x = b.input(batch, 40, WIDTH)
    y = b.add(b.add(dense(b, b.relu(dense(b, x))), x), numbers(b, 40, WIDTH))
    assert narrowed(b, *pick(b, y)) == [batch * count for count in ([rows] * 2 if rows else [2, 2, 1])]


def test_keys_and_values_stay_whole():
    b = Sketch()
    x = b.input(1, 40, WIDTH)
    q, k, v = (b.transpose(b.reshape(dense(b, x), (1, 40, 2, -1)), (0, 2, 1, 3)) for _ in "qkv")
    scores = b.add(products.matmul(b, q, b.transpose(k, (0, 1, 3, 2))), b.input(1, 1, 40, 40))
    mixed = b.transpose(products.matmul(b, reductions.softmax(b, scores), v), (0, 2, 1, 3))
    assert narrowed(b, b.slice(dense(b, b.reshape(mixed, x.shape)), 1, -1)) == [1, 40, 40, 2, 2, 1]


def test_a_quantised_product_still_reads_from_its_dequantize():
    b = Sketch()
    x = b.dequantize(b.input(40, WIDTH, data_type=S8, quantization=nn.Quantization.per_tensor(0.1)))
    assert rewritten("rows", b.giving(b.slice(dense(b, x), 0, 0, 1))) == "Slice Dequantize FullyConnected"


def test_a_small_saving_is_not_worth_a_slice():
    b = Sketch()
    assert narrowed(b, b.slice(dense(b, b.input(4, 8), 8), 0, 0, 1)) == [4]


def turned(b, x, sines):
    first, second = b.split(x, -1, 2)
    return b.mul(b.concat([b.neg(second), first], -1), sines)


def test_the_sines_of_all_blocks_take_their_sign_once_and_halves_are_gathered():
    b = Sketch()
    heads, sines = b.transpose(b.input(1, 5, 3, WIDTH), (0, 2, 1, 3)), b.input(1, 1, 5, WIDTH)
    draft = b.giving(turned(b, b.tanh(turned(b, b.tanh(heads), sines)), sines))
    assert rewritten("rotary", draft, 0) == "Transpose TanH Slice Slice Mul Concat Mul TanH Slice Slice Concat Mul"
    moved = rewritten("data_movement", after("rotary", draft), 0).split()
    assert [moved.count(each) for each in ("Gather", "Concat", "Slice")] == [2, 0, 0]


def test_halves_that_another_layer_reads_keep_their_sign():
    b = Sketch()
    product = turned(b, b.input(1, 3, 5, WIDTH), b.input(1, 1, 5, WIDTH))
    assert rewritten("rotary", b.giving(product, product.operands[0]), 0) == "Slice Slice Neg Concat Mul"


def test_the_reciprocal_of_a_root_is_found_behind_a_reshape():
    b = Sketch()
    x = b.input(1, WIDTH)
    mean = reductions.mean(b, b.reshape(b.mul(x, x), (1, 1, WIDTH)), [2])
    assert rewritten("normalization", b.giving(b.div(1.0, b.sqrt(b.add(mean, 0.25))))) == "Mul Reshape Mean Add Rsqrt"


def norm(b, x, epsilon=0.25):
    return reductions.standardize(b, x, [-1], epsilon)[0]


def block(b, x, epsilon=0.25):
    return b.add(x, dense(b, b.relu(dense(b, norm(b, x, epsilon)))))


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (lambda b, x: block(b, block(b, dense(b, x))), 2),
        (lambda b, x: block(b, block(b, dense(b, x)), 1e-5), 2),
        (lambda b, x: block(b, block(b, b.tanh(x))), 2),
        (lambda b, x: block(b, b.tanh(x)), 0),
        (lambda b, x: block(b, b.concat([numbers(b, 2, 1, WIDTH), block(b, dense(b, x))], 1)), 2),
        (lambda b, x: reductions.mean(b, b.transpose(block(b, dense(b, x)), (1, 0, 2)), [0]), 1),
        (lambda b, x: b.add(block(b, y := dense(b, x)), block(b, y)), 1),
        (lambda b, x: b.relu(block(b, block(b, dense(b, x)))), 0),
        (lambda b, x: b.add(y := norm(b, dense(b, x)), dense(b, y)), 0),
    ],
    ids=["two", "two epsilons", "centred once", "not worth it", "joined", "pooled", "forked", "mean seen", "post-norm"],
)
def test_norms_of_a_residual_stream(build, count):
    b = Sketch()
    draft = b.giving(norm(b, build(b, b.input(2, 5, WIDTH))))
    assert rewritten("residual_stream", draft).count("L2Normalization") == count


def test_weights_that_are_narrow_in_the_source_are_not_centred():
    b = Sketch()
    draft = b.giving(norm(b, block(b, dense(b, b.input(5, WIDTH)))))
    assert "L2Normalization" not in variants(after("residual_stream", draft, source_bytes=6 * WIDTH**2))


def test_a_scale_reaches_the_weights_through_moves_of_rows():
    b = Sketch()
    x = b.add(b.mul(b.input(6, 8), numbers(b, 8)), numbers(b, 1, 8))
    rolled = b.concat([b.slice(x, 0, 2), b.slice(x, 0, 0, 2)], 0)
    assert rewritten("affine", b.giving(dense(b, rolled))) == "Slice Slice Concat FullyConnected"
    b = Sketch()
    x = b.add(b.mul(b.input(6, 8), numbers(b, 8)), numbers(b, 1, 8))
    assert "Mul" in rewritten("affine", b.giving(dense(b, b.concat([x, b.input(1, 8)], 0))))


VIT = Case("", lambda: networks.vit_like(2, 64, 64))


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
def test_on_the_back_ends(backend, tmp_path):
    check_on_real(VIT, *convert_case(VIT, tmp_path), backend=backend, tolerance=1e-4)


@pytest.mark.parametrize("kind", ["rows", "centring"])
def test_a_fault_is_found_at_its_own_layer(kind, tmp_path):
    source, file = convert_case(VIT, tmp_path)
    assert armnnc.verify(source, file).verified
    network = armnnc.load(file)
    named = ((layer, *read_name(layer)) for layer in network.layers if nn.Trait.WEIGHTED in layer.traits)
    layer, tensor = next((layer, tensor) for layer, tensor, view in named if view and getattr(view, kind))
    x, weights, *bias = layer.inputs
    layer.inputs = x, network.add_constant(nn.ConstTensor(weights.info, weights.data * np.float32(1.01))), *bias
    armnnc.save(network, faulty := tmp_path / "faulty.armnn")
    with pytest.raises(armnnc.VerificationError, match=f"first divergence at tensor {tensor!r}"):
        armnnc.verify(source, faulty)
