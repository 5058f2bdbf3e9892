"""How outputs are read. Each float file is set against itself with known errors, so the right figures are known."""

import numpy as np
import pytest

from armnnc.accuracy.account import Account
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.objects import Objects, as_table
from armnnc.accuracy.results import Counts, OutputAccuracy
from tests.quantizer.support import Net, snr_of_what_varies
from tests.support.converting import Converted

MAP = (1, 4, 16, 16)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.fixture
def read(tmp_path):
    def accuracy(make, got, want):
        """`make` gives the layers before the outputs. The arrays have a sample in each row."""
        m = Net()
        made = make(m, m.input("x", MAP))
        network = Converted(tmp_path, m.pack(*made if isinstance(made, tuple) else [made]), verify=False).network
        account, outputs = Account(network, {}), [each.value for each in network.outputs]
        for sample in zip(*(zip(*side) if isinstance(side, tuple) else zip(side) for side in (want, got))):
            account.add(
                *({value: np.float32(x).reshape(value.shape) for value, x in zip(outputs, side)} for side in sample)
            )
        return account.outputs(Floor())[0]

    return accuracy


def dense(width, **name):
    return lambda m, x: m.op("MatMul", m.op("Flatten", x), m.normal(1024, width), **name)


def channels(count):
    return lambda m, x: m.conv(x, 4, count)


@pytest.mark.parametrize("offset", [0, 1013, np.arange(4).reshape(4, 1, 1) * 300])
def test_an_offset_is_no_signal(read, offset):
    """There are more samples than in one block, and the later ones are unlike the first."""
    want = normal(150, 4, 16, 16) + np.linspace(0, 3, 150).reshape(-1, 1, 1, 1) + offset
    got = want + 0.3 * normal(150, 4, 16, 16, seed=1)
    found = read(channels(4), got, want)
    assert found.snr_db == pytest.approx(snr_of_what_varies(got, want), abs=0.1) and found.is_poor


def test_the_columns_of_a_table_are_judged_apart(read):
    want = normal(40, 3) * [1e5, 2e5, 1]
    found = read(dense(3), want + 0.5 * normal(40, 3, seed=1), want)
    assert found.is_poor and found.worst.part == "[:, 2:3]"


@pytest.mark.parametrize("name", ["logits", "feature_scores", "embedding"])
def test_a_name_changes_nothing(read, name):
    want = normal(200, 10)
    got = want + normal(200, 10, seed=1) / 10
    assert read(dense(10, out=name), got, want).top1_agreement == np.mean(got.argmax(1) == want.argmax(1)) < 1


def test_a_long_row_with_no_clear_winner_may_be_an_embedding(read):
    plain, peaked = normal(20, 256), normal(20, 256) + 8 * np.eye(20, 256)
    assert read(dense(256), plain + 0.01, plain).cosine > 0.999
    assert read(dense(256), 1.01 * peaked, peaked).cosine is None


def boxes_and_scores(m, x):
    return m.op("Concat", m.conv(x, 4, 4), m.op("Sigmoid", m.conv(x, 4, 2)), axis=1)


def scenes():
    """With three objects in each."""
    want = np.concatenate([320 + 50 * normal(10, 4, 16, 16), np.full((10, 2, 16, 16), 0.001)], 1)
    want[:, 4, 3, 3:6] = [0.9, 0.52, 0.27]
    return want


def test_confident_scores_are_counted_and_near_ties_are_kept(read):
    got = scenes()
    got[:, 4, 3, 3:6] = [0.88, 0.48, 0.23]
    got[0, 4, 3, 3] = 0.3
    got[:2, 5, 9, 9] = 0.3
    found = read(boxes_and_scores, got, scenes())
    assert found.scores == Counts(kept=29, lost=1, invented=2)


def test_boxes_do_not_drown_the_scores(read):
    got = scenes()
    got[:, 4:] = got[:, 4:].clip(max=0.01)
    found = read(boxes_and_scores, got, scenes())
    assert found.is_poor and found.scores == Counts(0, 30, 0) and "30 lost" in str(found)


def test_faint_scores_may_be_off(read):
    want = scenes()
    want[:, 4:] = 0.001
    assert not read(boxes_and_scores, want * np.reshape([1, 1, 1, 1, 3, 3], (6, 1, 1)), want).is_poor


def anchors(m, x, width):
    return m.op("Reshape", m.op("Transpose", m.conv(x, 4, width), perm=[0, 2, 3, 1]), [1, 256, width])


def test_the_background_of_a_softmax_is_no_object(read):
    faces = np.full((10, 256, 1), 0.01)
    faces[:, 7] = 0.9
    want, got = (np.concatenate([1 - each, each], 2) for each in (faces, faces / 9))
    assert read(lambda m, x: m.op("Softmax", anchors(m, x, 2)), got, want).scores == Counts(0, 10, 0)


def test_logits_are_scores_only_beside_boxes(read):
    want, boxes = normal(10, 256) - 9, normal(10, 256, 4)
    want[:, 7] = 3
    got = want.clip(max=-3)
    assert read(lambda m, x: (anchors(m, x, 1), anchors(m, x, 4)), (got, boxes), (want, boxes)).scores == Counts(
        0, 10, 0
    )
    assert read(lambda m, x: anchors(m, x, 1), got, want).scores is None


def test_logits_are_scores_though_many_are_nearly_confident(read):
    """As around the faces of a close-up."""
    want, boxes = normal(10, 256) - 9, normal(10, 256, 4)
    want[:, :20], want[:, 20:60] = 3, -1.5
    found = read(lambda m, x: (anchors(m, x, 1), anchors(m, x, 4)), (want + 0.01, boxes), (want, boxes))
    assert found.scores == Counts(200, 0, 0)


def test_less_may_be_asked_of_boxes_but_not_of_scores(tmp_path):
    m = Net()
    network = Converted(tmp_path, m.pack(boxes_and_scores(m, m.input("x", MAP))), verify=False).network
    want = np.concatenate([normal(10, 4, 16, 16), np.zeros((10, 2, 16, 16), np.float32)], 1)
    want[:, 4:, 0, 0] = 0.9

    def relief(channels):
        account, y, got = Account(network, {}), network.outputs[0].value, want.copy()
        got[:, channels] *= 0.8
        for theirs, ours in zip(want, got):
            account.add({y: theirs[None]}, {y: ours[None]})
        return account.lacking(Floor()) - account.lacking(Floor(), less_for_boxes=5)

    assert (relief(slice(4)), relief(slice(4, 6))) == pytest.approx((5, 0))


def masks():
    """A large square of class 1, and a small one of class 2."""
    classes = np.zeros((8, 16, 16), int)
    classes[:, :8, :8] = 1
    classes[:, 12:14, 12:] = 2
    return 5 * np.eye(3)[classes].transpose(0, 3, 1, 2) + 10 * normal(8, 3, 1, 1).clip(-0.1, 0.1)


def test_a_segmentation_that_loses_a_small_class_is_poor(read):
    got = masks()
    got[:, 2] = got[:, 2].clip(max=-2)
    found = read(channels(3), got, masks())
    figures = {(each.name, each.part): each for each in found.figures}
    assert figures["pixel_agreement", ""].value == 1 - 8 / 256 and figures["pixel_agreement", ""].standing == "kept"
    assert figures["class_overlap", "class 2"].value == 0 and figures["class_overlap", "class 2"].standing == "poor"


def test_a_picture_is_no_segmentation(read):
    want = masks()[:, :1] * np.reshape([1, 0.9, 0.8], (3, 1, 1)) + normal(8, 3, 1, 1) / 4
    assert [each.name for each in read(channels(3), want + 0.01, want).figures] == ["snr_db"]


CAT, DOG, NOTHING = [10, 10, 50, 50, 0.9, 15], [60, 10, 90, 70, 0.7, 16], [0] * 6


@pytest.mark.parametrize("columns", [range(6), [6, 0, 1, 2, 3, 5, 4]])
@pytest.mark.parametrize(
    ("got", "counts"),
    [
        ([DOG, [12, 11, 51, 50, 0.8, 15], NOTHING], (2, 0, 0)),
        ([CAT, NOTHING, NOTHING], (1, 1, 0)),
        ([CAT, [*DOG[:5], 17], NOTHING], (1, 1, 1)),
        ([CAT, [80, 10, 110, 70, 0.7, 16], NOTHING], (1, 1, 1)),
        ([CAT, DOG, [11, 10, 50, 50, 0.6, 15]], (2, 0, 1)),
    ],
)
def test_objects_are_matched_by_class_and_overlap(got, counts, columns):
    """The second layout starts with the number of the item in its batch."""
    objects = Objects()
    objects.add(
        *(np.pad(np.float32([side]), [(0, 0), (0, 0), (0, 1)])[..., columns] for side in (got, [CAT, DOG, NOTHING]))
    )
    assert OutputAccuracy.of("found", list(objects.figures())).objects == Counts(*counts)


def test_boxes_may_be_whole_pixels():
    objects, want = Objects(), np.array([[0, 0, 10, 10], [20, 20, 30, 30]])
    objects.add(*(as_table([side])[None] for side in (want + np.array([[1], [9]]), want)))
    assert OutputAccuracy.of("found", list(objects.figures())).objects == Counts(1, 1, 1)
