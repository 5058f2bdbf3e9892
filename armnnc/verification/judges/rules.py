"""Which rule judges a source node that decides something."""

import numpy as np

from armnnc.parsers.source import Node
from armnnc.parsers.traits import OpTrait
from armnnc.verification.judges.decisions import Decision, judge_comparison, judge_label, judge_position, judge_top_k
from armnnc.verification.judges.detections import candidates_of, judge_post_processing
from armnnc.verification.judges.picks import judge_onnx_picks, judge_tflite_picks, rules_of

FINDS_POSITION = OpTrait.FINDS_LARGEST | OpTrait.FINDS_SMALLEST
CHOOSES = FINDS_POSITION | OpTrait.TOP_K | OpTrait.SUPPRESSES


def has_rule(node: Node) -> bool:
    return bool(node.traits & (CHOOSES | OpTrait.COMPARES | OpTrait.CLASSIFIES))


def _is_post_processing(decision: Decision) -> bool:
    return decision.graph.format == "tflite" and decision.node.raw.is_custom


def judge_decision(decision: Decision) -> str | None:
    """For results that differ from the source's: the problem, or nothing. None if the file holds too few of them."""
    node = decision.node
    if OpTrait.COMPARES in node.traits:
        return judge_comparison(decision)
    if OpTrait.CLASSIFIES in node.traits:
        return judge_label(decision)
    if node.traits & FINDS_POSITION:
        return judge_position(decision)
    if OpTrait.TOP_K in node.traits:
        return judge_top_k(decision)
    if _is_post_processing(decision):
        return judge_post_processing(decision) if all(key in decision.got for key in node.writes) else None
    return judge_tflite_picks(decision) if decision.graph.format == "tflite" else judge_onnx_picks(decision)


def exceeded_bound(decision: Decision, bound: int | None) -> str:
    """Says so if more boxes pass a suppression's score threshold than the file looks at."""
    if bound is None or OpTrait.SUPPRESSES not in decision.node.traits:
        return ""
    if _is_post_processing(decision):
        candidates = candidates_of(decision)
        passing = np.count_nonzero(candidates.scores.max(1) >= candidates.score_threshold)
    else:
        scores = np.array(decision.real(decision.node.reads[1]), ndmin=3)
        passing = (scores > rules_of(decision).threshold).any(1).sum(1).max()
    if passing <= bound:
        return ""
    return f"; {passing:,} boxes pass the score threshold and the file looks at {bound:,}: raise --max-candidates"
