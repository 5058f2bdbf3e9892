"""Every operator case, run in its source runtime, in the reference pass and on the real Arm NN."""

import pytest

from tests.cases import CASES
from tests.support.three_ways import check_three_ways


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_three_ways(case, tmp_path):
    check_three_ways(case, tmp_path)
