"""The loop over the passes, and what every pass must preserve."""

import logging

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import InternalError
from armnnc.network.graph import Origin
from armnnc.passes import optimize
from armnnc.passes.pipeline import Settings, finishing, simplifying
from armnnc.passes.rewriter import ReplaceLayers
from armnnc.passes.running import Pass, run_passes
from armnnc.passes.simplify.layout import SinkLayoutChanges
from tests.passes.support import Sketch, variants
from tests.support.command import ONNX


def transposed_relu():
    b = Sketch()
    with b.lowering(Origin("node 0 'r' (Relu)", "r")):
        return b.giving(b.relu(b.transpose(b.input(2, 3), (1, 0))))


def test_each_pass_has_its_own_name():
    passes = simplifying(Settings()) + finishing(Settings())
    assert len({each.name for each in passes}) == len(passes)


def test_the_trace_gives_layer_counts(caplog):
    with caplog.at_level(logging.DEBUG, "armnnc.passes"):
        optimize(transposed_relu())
    assert "pass layout: 2 layers to 2" in caplog.messages


def test_a_pass_that_states_a_wrong_shape_is_caught_and_named(monkeypatch, caplog):
    def wrong(self, layer, inputs):
        return self.b.append(layer.descriptor, inputs, [nn.TensorInfo((6, 1))])

    monkeypatch.setattr(SinkLayoutChanges, "rewrite", wrong)
    with caplog.at_level(logging.DEBUG, "armnnc.passes"), pytest.raises(InternalError, match="in the pass 'layout'"):
        optimize(transposed_relu())


@pytest.mark.parametrize("culprit", ["idle", "later"])
def test_what_a_pass_ensures_is_checked_after_it_and_after_each_later_one(culprit):
    def has_no_abs(draft):
        return "ElementwiseUnary.Abs" not in variants(draft)

    def to_abs(draft):
        return {draft.network.layers[-1]: lambda b, layer, inputs: b.abs(*inputs)}

    b = Sketch()
    draft = b.giving((b.abs if culprit == "idle" else b.relu)(b.input(3)))
    passes = [Pass("idle", lambda _: {}, ReplaceLayers, ensures=has_no_abs), Pass("later", to_abs, ReplaceLayers)]
    with pytest.raises(InternalError, match=f"in the pass '{culprit}'.*has_no_abs does not hold"):
        run_passes(passes, draft)


def test_a_bug_in_a_pass_names_the_node(monkeypatch):
    monkeypatch.setattr(SinkLayoutChanges, "rewrite", lambda self, layer, inputs: inputs[7])
    with pytest.raises(InternalError, match=r"node 0 'r' \(Relu\): IndexError") as raised:
        optimize(transposed_relu())
    assert raised.value.exit_code == 70


def test_origin_and_precision_end_with_their_blocks():
    b = Sketch()
    x = b.input(3)
    with b.lowering(Origin("outer")):
        with b.lowering(Origin("inner")), b.precision(float16=True):
            x = b.abs(x)
        x = b.neg(x)
    found = [(layer.origin.location, layer.in_float16) for layer in b.giving(b.relu(x)).network.layers]
    assert found == [("inner", True), ("outer", False), ("", False)]


def test_a_pinned_layer_survives_every_pass():
    b = Sketch()
    x = b.reshape(b.input(2, 3), (6,))
    draft = optimize(b.giving(b.reshape(b.copy(b.pinned(nn.ReshapeDescriptor((6,)), [x], x.info)), (3, 2))))
    assert variants(draft) == ["Reshape", "Reshape", "Slice", "Reshape"]


def test_a_loaded_file_keeps_its_names_through_the_passes(tmp_path):
    armnnc.convert(ONNX, tmp_path / "m.armnn", verify=False)
    network = armnnc.load(tmp_path / "m.armnn")
    names = [layer.name for layer in network.layers]
    again = optimize(Draft(network=network)).network
    assert [layer.name for layer in again.layers] == names
    assert sum("#out" in name for name in names) > 2
    armnnc.save(again, tmp_path / "again.armnn")
    assert armnnc.verify(ONNX, tmp_path / "again.armnn").verified


def test_a_file_keeps_how_it_was_converted(tmp_path):
    armnnc.convert(ONNX, tmp_path / "m.armnn", verify=False, cut_outputs=["logits"])
    assert armnnc.load(tmp_path / "m.armnn").conversion["cut_outputs"] == ["logits"]
    assert np.isfinite(armnnc.run(tmp_path / "m.armnn", {0: np.ones((1, 1, 8, 8), "f4")})["logits"]).all()
