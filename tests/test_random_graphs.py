"""Seeded random graphs, checked the same three ways as the operator table."""

import pytest

from tests.support.random_graphs import onnx_graph, tflite_graph
from tests.support.three_ways import check_on_real, check_three_ways, convert_case


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("build", [tflite_graph, onnx_graph])
def test_three_ways(build, seed, tmp_path):
    check_three_ways(build(seed), tmp_path)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("build", [tflite_graph, onnx_graph])
def test_on_cpu_acc(build, seed, tmp_path):
    case = build(seed)
    check_on_real(case, *convert_case(case, tmp_path, backend="CpuAcc"), backend="CpuAcc", tolerance=1e-4)
