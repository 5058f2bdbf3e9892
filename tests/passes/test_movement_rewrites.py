"""The passes that move less data: layout, constants, moves, rows and pieces."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import products, reductions
from armnnc.passes import optimize
from tests.passes.rewriting import convolved, numbers, rewritten
from tests.passes.support import Sketch, after, variants
from tests.support.oracle import run_real


def test_transposes_sink_until_they_cancel():
    b = Sketch()
    first = b.channels_first(b.input(1, 4, 5, 3))
    y = b.concat([b.relu(first), b.mul(first, numbers(b, 3, 1, 1))], 1)
    assert rewritten("layout", b.giving(b.channels_last(y))) == "ReLu Mul Concat"


def test_a_reshape_sinks_through_elementwise_layers():
    b = Sketch()
    y = b.add(b.tanh(b.reshape(b.input(6, 4), (2, 3, 4))), numbers(b, 4))
    assert rewritten("layout", b.giving(b.reshape(y, (6, 4)))) == "TanH Add"


def test_a_channel_shuffle_stays_channels_last():
    b = Sketch()
    groups = b.reshape(b.channels_first(b.input(1, 4, 5, 6)), (1, 2, 3, 4, 5))
    shuffled = b.reshape(b.transpose(groups, (0, 2, 1, 3, 4)), (1, 6, 4, 5))
    assert rewritten("layout", b.giving(b.channels_last(b.slice(shuffled, 1, 3)))) == "Reshape Transpose Reshape Slice"


def test_a_pad_between_1d_convolutions_needs_no_reshape():
    b = Sketch()
    padded = b.pad_axis(b.reshape(b.input(1, 1, 6, 4), (1, 6, 4)), 1, 2, 0)
    assert rewritten("layout", b.giving(b.expand_dims(padded, 1))) == "Pad"


@pytest.mark.parametrize(("last", "expected"), [(4, "Transpose Mean"), (16, "Mean Transpose")])
def test_a_mean_stays_after_the_transpose_that_makes_its_rows_long(last, expected):
    b = Sketch()
    y = reductions.mean(b, b.transpose(b.input(16, 3, last), (2, 1, 0)), [2])
    assert rewritten("layout", b.giving(y)) == expected


@pytest.mark.parametrize(("rows", "expected"), [(64, "Add"), (1, "Tile Add")])
def test_a_constant_is_stored_without_its_repeats(rows, expected):
    b = Sketch()
    draft = b.giving(b.add(b.input(rows, 64), np.tile(np.arange(64.0), (64, 1))))
    assert rewritten("broadcast_constants", draft) == expected
    assert [value.size for value in after("broadcast_constants", draft).network.constants()] == [64]


def heads(b, x, order):
    return b.transpose(b.reshape(x, (1, 8, 2, 32)), order)


def test_heads_are_gathered_and_the_product_transposes_its_keys():
    b = Sketch()
    q, k = b.split(b.tanh(b.input(8, 128)), 1, 2)
    draft = b.giving(products.matmul(b, heads(b, q, (0, 2, 1, 3)), heads(b, k, (0, 2, 3, 1))))
    assert rewritten("data_movement", draft) == "TanH Reshape Gather Gather BatchMatMul"


def test_a_roll_and_its_windows_are_one_gather():
    b = Sketch()
    x = b.tanh(b.input(1, 4, 4, 32))
    rolled = b.concat([b.slice(x, 2, 1), b.slice(x, 2, 0, 1)], 2)
    windows = b.reshape(b.transpose(b.reshape(rolled, (2, 2, 2, 2, 32)), (0, 2, 1, 3, 4)), (16, 32))
    assert rewritten("data_movement", b.giving(windows)) == "TanH Reshape Gather"


def test_short_rows_stay_in_a_transpose():
    b = Sketch()
    assert rewritten("data_movement", b.giving(b.transpose(b.tanh(b.input(9, 8, 2)), (1, 0, 2)))) == "TanH Transpose"


def test_20_08_gets_no_gather():
    b = Sketch("20.08")
    assert (
        rewritten("data_movement", b.giving(heads(b, b.tanh(b.input(8, 64)), (0, 2, 1, 3)))) == "TanH Reshape Transpose"
    )


@pytest.mark.parametrize(
    ("before", "expected"),
    [("relu", "ReLu Convolution2d Convolution2d"), ("exp", "Exp StridedSlice StridedSlice Convolution2d")],
)
def test_weights_absorb_a_shuffle_unless_they_could_spread_an_infinity(before, expected):
    b = Sketch()
    x = getattr(b, before)(convolved(b, b.input(1, 16, 16, 2), 16))
    kept, worked_on = (b.slice(x, 3, start, None, 2) for start in (0, 1))
    assert rewritten("data_movement", b.giving(kept, convolved(b, worked_on, 4))) == f"Convolution2d {expected}"


def shuffled_bytes(data_type):
    b, steps = Sketch(), nn.Quantization.per_tensor(0.07, 11)
    x = b.input(1, 16, 16, 16, data_type=data_type, quantization=steps)
    kept, worked_on = (b.slice(x, 3, start, None, 2) for start in (0, 1))
    weights = b.constant(np.arange(32).reshape(4, 1, 1, 8) % 9, data_type, nn.Quantization.per_tensor(0.05, 4))
    convolution = nn.Convolution2dDescriptor(data_layout=nn.DataLayout.NHWC)
    return b.giving(kept, b.like(x, convolution, worked_on, weights))


BYTES = [nn.DataType.QAsymmS8, nn.DataType.QAsymmU8]


@pytest.mark.parametrize("data_type", BYTES)
def test_weights_absorb_a_shuffle_of_bytes(data_type):
    assert rewritten("data_movement", shuffled_bytes(data_type), tolerance=0) == "Convolution2d Convolution2d"


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
@pytest.mark.parametrize("data_type", BYTES)
def test_a_convolution_that_picks_channels_keeps_every_byte(tmp_path, data_type, backend):
    armnnc.save(optimize(shuffled_bytes(data_type)).network, file := tmp_path / "shuffle.armnn")
    x = (np.arange(4096) // 2).astype(data_type.dtype).reshape(1, 16, 16, 16)
    assert np.array_equal(run_real(file, [x], backend=backend)[0], x[..., ::2])


def test_a_dense_layer_absorbs_the_transpose_before_its_flattening():
    b = Sketch()
    flat = b.reshape(b.channels_first(b.tanh(b.input(2, 3, 4, 5))), (2, 60))
    assert (
        rewritten("data_movement", b.giving(products.dense(b, flat, numbers(b, 7, 60))))
        == "TanH Reshape FullyConnected"
    )


def test_a_block_of_dense_layers_takes_one_shape():
    b = Sketch()
    x = b.input(1, 5, 8)
    y = b.add(x, products.dense(b, reductions.softmax(b, products.dense(b, x, numbers(b, 6, 8))), numbers(b, 8, 6)))
    draft = b.giving(products.dense(b, b.sub(y, reductions.mean(b, y, [2])), numbers(b, 3, 8)))
    assert (
        rewritten("shared_shapes", draft)
        == "Reshape FullyConnected Softmax FullyConnected Add Mean Sub FullyConnected Reshape"
    )


def test_a_dense_layer_between_images_is_a_convolution():
    b = Sketch()
    x = b.input(1, 3, 3, 8)
    assert rewritten("shared_shapes", b.giving(b.add(x, products.dense(b, x, numbers(b, 8, 8))))) == "Convolution2d Add"


def test_a_constant_that_varies_with_the_rows_keeps_their_shape():
    b = Sketch()
    y = b.add(b.reshape(b.input(6, 4), (2, 3, 4)), numbers(b, 3, 1))
    assert rewritten("shared_shapes", b.giving(b.reshape(y, (6, 4)))) == "Reshape Add Reshape"


@pytest.mark.parametrize(
    ("shape", "used", "splits"),
    [((1, 12), 3, True), ((1, 12), 2, False), ((2, 12), 3, False)],
    ids=["whole", "a piece unused", "gaps"],
)
def test_slices_become_a_splitter(shape, used, splits):
    b = Sketch()
    pieces = b.split(b.tanh(b.input(*shape)), 1, 3)[:used]
    assert ("Splitter" in rewritten("split_and_stack", b.giving(*map(b.relu, pieces)))) == splits


@pytest.mark.parametrize(("reader", "marks"), [("relu", []), ("floor", [["first"]])])
def test_a_slice_keeps_its_mark_only_for_a_decision(reader, marks):
    b = Sketch()
    pieces = b.split(b.tanh(b.input(1, 12)), 1, 3)
    b.draft.mark(pieces[0], "first")
    draft = after("split_and_stack", b.giving(*map(getattr(b, reader), pieces)))
    assert list(map(list, draft.marks.values())) == marks
    assert ("Splitter" in variants(draft)) == (not marks)


def test_the_steps_of_a_sequence_are_stacked():
    b = Sketch()
    steps = [b.relu(b.input(1, 1, 2, 3)) for _ in range(4)]
    assert rewritten("split_and_stack", b.giving(b.concat(steps, 2))) == "ReLu ReLu ReLu ReLu Stack Reshape"
