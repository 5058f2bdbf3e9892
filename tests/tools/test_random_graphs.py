"""A short campaign of random graphs, and the campaign's own judge and shrinker."""

from dataclasses import replace

import numpy as np
import pytest

import armnnc
from tests.support.oracle import runner, started
from tools.campaign.drawing import Style
from tools.campaign.generator import FORMS, draw_graph
from tools.campaign.graph import UnfitError
from tools.campaign.onnx_drawing import OnnxDraw
from tools.campaign.shrinking import shrink
from tools.campaign.tflite_drawing import TfliteDraw
from tools.campaign.trial import Choices, Target, Trial, mismatch
from tools.campaign.worker import TARGETS, Plan, run_seeds


@pytest.mark.parametrize(("name", "count"), [("CpuRef", 120), ("20.08", 30), ("CpuAcc", 50), ("GpuAcc", 8)])
def test_a_short_campaign_is_clean(name, count, tmp_path):
    runner(*TARGETS[name])
    outcomes = {result.seed: result.outcome for result in run_seeds(name, range(count), Plan(tmp_path))}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome.failed} == {}
    assert sum(outcome.kind == "right" for outcome in outcomes.values()) > 0.7 * count


def test_a_few_large_graphs_are_right_on_cpu_acc(tmp_path):
    runner("CpuAcc")
    outcomes = [result.outcome for result in run_seeds("CpuAcc", range(4), Plan(tmp_path, large=True))]
    assert [outcome.kind for outcome in outcomes] == ["right"] * 4


def test_graphs_for_int8_are_quantised_and_verified_on_the_back_end(tmp_path):
    trial, types = Trial(Target("CpuRef"), started(), tmp_path), []
    for seed in range(4):
        assert trial(draw_graph(seed, Style(int8=True)), Choices()) == ("right", "verified")
        types.append({layer.outputs[0].data_type.name for layer in armnnc.load(tmp_path / "model.armnn").layers})
    assert sum("QAsymmS8" in each for each in types) >= 3


def test_every_form_can_be_drawn():
    idle = [form.name for form in FORMS if not any(draw_graph(seed, Style(), [form]).outputs for seed in range(30))]
    assert idle == []


def test_a_seed_gives_the_same_graph():
    assert [draw_graph(seed, Style()).pack() for seed in range(5)] == [
        draw_graph(seed, Style()).pack() for seed in range(5)
    ]


def test_quantised_results_are_judged_by_steps():
    d = TfliteDraw(0, "int8", Style())
    x = d.fresh([4, 17])
    moved, rounded = d.move("RESHAPE", x, [-1]), d.op("HARD_SWISH", x)

    def nudged(tensor, steps):
        values = tensor.data.copy()
        values.flat[np.abs(values.astype(int)).argmin()] += steps
        return mismatch(values, tensor, 1.5)

    assert (nudged(moved, 0), nudged(rounded, 1)) == (None, None)
    assert "off in 1 of 68" in nudged(moved, 1) and "off in 1 of 68" in nudged(rounded, 2)


def test_a_decision_that_rounding_could_flip_is_not_drawn():
    d = OnnxDraw(0, "float32", Style())
    x = d.tensor(np.float32([0.1, 0.5, 2]))
    assert d.op("Greater", x, 0.5).data.tolist() == [False, False, True]
    assert d.op("Greater", d.op("Mul", x, 3.0), 1.0).data.tolist() == [False, True, True]
    with pytest.raises(UnfitError):
        d.op("Greater", d.op("Mul", x, 3.0), 1.5)


def test_a_planted_fault_is_found_and_shrunk(tmp_path):
    d = OnnxDraw(0, "float32", Style())
    x = d.move("Transpose", d.op("Add", d.fresh([2, 17]), 1.0))
    d.graph.outputs = [d.op("Sigmoid", d.op("Tanh", d.move("Abs", x))), x]
    # The model that is converted has Sin where the judged one has Tanh.
    sound = d.graph.format

    def planted(graph):
        nodes = [replace(node, operator="Sin") if node.operator == "Tanh" else node for node in graph.nodes]
        return sound.pack(replace(graph, nodes=nodes))

    class Planting(Trial):
        def _outcome(self, graph, choices, source, file):
            source.write_bytes(planted(graph))
            return super()._outcome(graph, choices, source, file)

    assert Trial(Target("CpuRef"), started(), tmp_path)(d.graph, Choices()).kind == "right"
    trial = Planting(Target("CpuRef"), started(), tmp_path)
    assert trial(d.graph, Choices()).kind == "wrong"
    smallest = shrink(d.graph, lambda graph: trial(graph, Choices()).kind == "wrong")
    assert [node.operator for node in smallest.nodes] == ["Tanh"]
