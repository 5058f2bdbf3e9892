"""A tensor's status does not depend on the order of the findings."""

from itertools import permutations

import pytest

from armnnc.network import TensorInfo, Value
from armnnc.verification.findings import Failed, Passed, Unjudged
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.ledger import Ledger
from armnnc.verification.pairing.pairs import Pair

PASSES = Passed("2 steps"), Passed("the rest")


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ((), ("not judged", "", "not judged: the source gave it no finite value")),
        (PASSES, ("passed", "", "2 steps, or the rest")),
        ((*PASSES, Unjudged("noise")), ("not judged", "", "not judged: noise")),
        (
            (PASSES[0], Unjudged("noise"), Failed("later", Mode.END_TO_END), Failed("here")),
            ("failed", "here", "2 steps"),
        ),
    ],
)
def test_in_any_order(findings, expected):
    pair = Pair(Value(TensorInfo((1,))), "t", None)
    for order in permutations(findings):
        ledger = Ledger([pair])
        for finding in order:
            ledger.add(pair, finding)
        result = ledger.entries[pair].result()
        assert (result.status, result.problem, result.tolerance) == expected
