"""The passes that bring types, ranks and inputs within what Arm NN runs."""

import numpy as np
import pytest

from armnnc import UnsupportedModelError
from armnnc import network as nn
from armnnc.builder import products, reductions
from armnnc.builder.emitter import BOOL, F32, I32, I64
from tests.passes.support import Sketch, after, computed, variants


def test_int64_becomes_int32():
    b = Sketch()
    network = after("data_types", b.giving(b.add(b.input(3, data_type=I64), 1))).network
    assert [binding.info.data_type for binding in network.inputs + network.outputs] == [I32, I32]


def test_an_integer_transpose_goes_through_float():
    b = Sketch()
    draft = b.giving(b.transpose(b.input(2, 3, data_type=I32), (1, 0)))
    assert variants(after("data_types", draft)) == ["Cast", "Transpose", "Cast"]


def test_an_integer_that_int32_cannot_hold_is_refused():
    b = Sketch()
    draft = b.giving(b.concat([b.input(1, data_type=I64), b.constant([2**31], I64)], 0))
    with pytest.raises(UnsupportedModelError, match="2,147,483,648"):
        after("data_types", draft)


def test_a_comparison_becomes_a_number_in_three_layers():
    b = Sketch()
    draft = b.giving(b.cast(b.equal(b.input(4), b.input(4)), F32))
    assert variants(after("data_types", draft)) == ["Comparison.Equal", "Cast", "Activation.BoundedReLu"]


def test_a_boolean_output_holds_1_for_true():
    b = Sketch()
    draft = after("data_types", b.giving(b.less(b.input(4), 0.0)))
    assert variants(draft) == ["Comparison.Less", *["ElementwiseUnary.LogicalNot"] * 2]


@pytest.mark.parametrize("fill", [0.0, -1e4, 7.5, np.finfo("f4").min, -np.inf, np.inf])
@pytest.mark.parametrize("fill_first", [False, True])
def test_a_masked_fill_takes_at_most_two_layers_of_full_size(fill, fill_first):
    b = Sketch()
    mask, scores = b.input(1, 3, data_type=BOOL), products.dense(b, b.input(2, 3), b.constant(np.eye(3)))
    draft = b.giving(b.select(mask, fill, scores) if fill_first else b.select(mask, scores, fill))
    assert sum(layer.output.size == 6 for layer in draft.network.layers[1:]) <= 2
    chosen, x = np.array([[True, False, True]]), np.array([[1, -2e4, 3], [-4, 5, 1e30]], "f4")
    wanted = np.where(chosen, np.float32(fill), x) if fill_first else np.where(chosen, x, np.float32(fill))
    np.testing.assert_array_equal(computed(draft, chosen, x)[0], wanted)


@pytest.mark.parametrize(("first", "second"), [(0, -1e9), (1, 1e9), (3e38, -3e38), (0, -np.inf)])
def test_a_choice_between_two_numbers_is_exact(first, second):
    b = Sketch()
    draft = b.giving(b.select(b.input(2, data_type=BOOL), float(first), float(second)))
    np.testing.assert_array_equal(computed(draft, [True, False])[0], np.array([first, second], "f4"))


def test_rank_5_is_merged_down():
    b = Sketch()
    draft = after("ranks", b.giving(reductions.softmax(b, b.input(2, 3, 4, 5, 6), 2)))
    assert variants(draft) == ["Reshape", "Softmax", "Reshape"]
    assert draft.network.layers[1].output.shape == (6, 4, 30)


def test_a_scalar_gets_one_axis():
    b = Sketch()
    network = after("ranks", b.giving(b.neg(b.input()))).network
    assert [binding.info.shape for binding in network.inputs + network.outputs] == [(1,), (1,)]


def test_an_unused_input_is_tied_to_an_output():
    b = Sketch()
    used, unused = b.input(3), b.input(2)
    draft = after("unused_inputs", b.giving(b.neg(used)))
    assert all(draft.network.uses()[binding.value] for binding in draft.network.inputs)
    assert unused.shape == draft.network.inputs[1].info.shape
    np.testing.assert_array_equal(computed(draft, [1, 2, 3], [np.nan, 9])[0], [-1, -2, -3])


def test_2008_gets_the_layers_that_it_has():
    b = Sketch("20.08")
    draft = after("release_2008", b.giving(b.mul(b.abs(b.tile(b.input(2), [2])), 3.0)))
    assert variants(draft) == ["Concat", "Activation.Abs", "ElementwiseBinary.Mul"]
    assert variants(after("names_2008", draft))[-1] == "Multiplication"


def test_2008_refuses_what_it_lacks():
    b = Sketch("20.08")
    with pytest.raises(UnsupportedModelError, match=r"20\.08 has no"):
        after("release_2008", b.giving(b.sin(b.input(2))))


def test_2008_finds_the_second_output_in_a_second_slot():
    b = Sketch("20.08")
    x = b.input(2)
    value = after("names_2008", b.giving(b.relu(x), b.sigmoid(x))).network.outputs[1].value
    assert isinstance(value.made_by, nn.SplitterDescriptor) and value.producer.outputs.index(value) == 1
