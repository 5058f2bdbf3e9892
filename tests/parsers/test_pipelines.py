"""scikit-learn's exports: what the file cannot do as the source does, and what it says then."""

import numpy as np
import pytest

import armnnc
from armnnc.builder import trees
from armnnc.parsers.onnx import predictions
from tests.cases.onnx.trees import ML, ensemble, one_vote_of_ten, one_weight
from tests.support.command import saved
from tools.onnx_maker import OnnxMaker


def forest(**attributes):
    m = OnnxMaker()
    attributes = ensemble("class", 10, 4, one_vote_of_ten) | (attributes or {"classlabels_int64s": [4, 2, 9]})
    return m, m.op(ML + "TreeEnsembleClassifier", m.input("x", (200, 4)), **attributes, out=2)


def converted(folder, content, **options):
    return armnnc.convert(saved(folder, content), folder / "m.armnn", **options)


def notes(report):
    return " ".join(note.text for note in report.notes)


def test_dictionaries_become_columns(tmp_path):
    m, (label, scores) = forest()
    report = converted(tmp_path, m.pack(label, m.op(ML + "ZipMap", scores, classlabels_int64s=[4, 2, 9], out="p")))
    assert report.verified
    assert "output 'p' is a list of dictionaries in the source; the file has a column for each of 4, 2, 9" in notes(
        report
    )


def test_text_labels_are_refused_with_a_way_to_the_scores(tmp_path):
    m, (label, scores) = forest(classlabels_strings=["a", "b", "c"])
    with pytest.raises(armnnc.UnsupportedModelError, match=f"labels are text.*--cut-output {scores}"):
        converted(tmp_path, m.pack(label, scores))
    assert converted(tmp_path, m.pack(label, scores), cut_outputs=[scores]).verified


def test_an_unknown_category_gives_zeros(tmp_path):
    m = OnnxMaker()
    y = m.op(ML + "OneHotEncoder", m.input("x", (2,), "int64"), cats_int64s=[3, 5], zeros=0, out="y")
    report = converted(tmp_path, m.pack(y))
    assert report.verified and "does not know gives zeros" in notes(report)
    assert armnnc.run(armnnc.load(tmp_path / "m.armnn"), {"x": np.int32([5, 4])})["y"].tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(("bias", "passes"), [(1e-6, True), (0.15, False)])
def test_verification_lets_only_tied_classes_change_places(bias, passes, tmp_path, monkeypatch):
    m, outputs = forest()
    honest = predictions.best_label
    monkeypatch.setattr(
        predictions, "best_label", lambda b, labels, x: honest(b, labels, b.add(x, np.arange(3) * bias))
    )
    if passes:
        assert converted(tmp_path, m.pack(*outputs)).verified
    else:
        with pytest.raises(armnnc.VerificationError, match="labels differ, and not only among ties"):
            converted(tmp_path, m.pack(*outputs))


def regressor(**changes):
    m = OnnxMaker()
    model = ensemble("target", 1, 1, one_weight) | changes
    return m.pack(m.op(ML + "TreeEnsembleRegressor", m.input("x", (1, 4)), **model, n_targets=1))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "a node that its tree lacks"),
        ({"nodes_featureids": [4, 0, 0]}, "a feature outside the input's 4"),
        ({"nodes_values": [0.0]}, "differ in length"),
        ({"target_ids": [0, 1]}, "a leaf's target is not below 1"),
    ],
)
def test_a_damaged_tree_is_refused(changes, reason, tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match=reason):
        converted(tmp_path, regressor(**changes))


def test_too_large_a_forest_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "MAX_TREE_NODES", 2)
    with pytest.raises(armnnc.UnsupportedModelError, match="have 3 nodes, and the limit is 2; train fewer"):
        converted(tmp_path, regressor())
