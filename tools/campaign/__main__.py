"""Converts random graphs, runs them on the real back ends, and saves each failure as a minimal model.

A seed gives the same graph as long as the forms and the flags --only, --without, --fp16 and --int8 stay the same.
Failures are wrong results, crashes, internal errors, a layer that `check` accepts and the back end does not,
and a right file that verification fails. Refusals, and files that verification could not judge, are
counted by reason, and not as right. A graph that --int8 quantises has no
exact answer, so armnnc's own verification judges it, layer by layer on the real back end.
"""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

from armnnc.runner.building import debian_runner
from tools.campaign.generator import matching
from tools.campaign.trial import Outcome
from tools.campaign.worker import TARGETS, Plan, Result, run_seeds

FULL_SIZE = {"CpuRef": 10_000, "20.08": 2_000, "CpuAcc": 4_000, "GpuAcc": 1_000}
# The round of large and power-of-two sizes, which follows the other.
LARGE_SIZE = {"CpuAcc": 600, "GpuAcc": 150}
# The round of decoders and of lengths that vary, through a Session.
JOBS_SIZE = {"CpuRef": 300, "CpuAcc": 100, "GpuAcc": 20}
_SEEDS_PER_PROCESS = {"CpuRef": 200, "20.08": 200, "CpuAcc": 200, "GpuAcc": 25}
_ROUNDS = ("small", "large", "jobs")


def _in_own_process(name: str, seeds: range, plan: Plan) -> list[Result]:
    """A source runtime may abort. The seeds are then halved until the one to blame is alone."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tools.campaign.worker"])
    try:
        with ProcessPoolExecutor(1, context, faulthandler.enable) as process:
            return process.submit(run_seeds, name, seeds, plan).result()
    except BrokenProcessPool:
        if len(seeds) == 1:
            return [Result(seeds[0], Outcome("the campaign's own process died", "see its traceback above"))]
        middle = len(seeds) // 2
        return _in_own_process(name, seeds[:middle], plan) + _in_own_process(name, seeds[middle:], plan)


def _results(name: str, seeds: range, plan: Plan, jobs: int) -> Iterator[Result]:
    size = min(_SEEDS_PER_PROCESS[name], -(-len(seeds) // jobs))
    shares = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with ThreadPoolExecutor(jobs) as pool:
        for share, results in zip(shares, pool.map(lambda share: _in_own_process(name, share, plan), shares)):
            failing = [result.seed for result in results if result.outcome.failed]
            print(f"{name}: seeds {share[0]} to {share[-1]}, failing: {failing}", file=sys.stderr, flush=True)
            yield from results


def _summarise(name: str, results: list[Result], seconds: float, plan: Plan) -> None:
    kinds = Counter(result.outcome.kind for result in results)
    flagged = Counter(flag for result in results if result.outcome.kind == "right" for flag in result.flags)
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    with_flags = f"{flagged['--fp16']} right with --fp16, {flagged['--int8']} with --int8"
    noun = "jobs" if plan.whole_jobs else "graphs"
    print(f"\n{name}: {len(results)}{' large' * plan.large} {noun} in {seconds:.0f} s: {counts} ({with_flags})")
    remarks = Counter(result.outcome for result in results if result.outcome.detail and not result.outcome.failed)
    for outcome, count in remarks.most_common():
        print(f"  {count:5} {outcome.kind}: {outcome.detail}")
    alike = defaultdict(list)
    for result in results:
        if result.outcome.failed:
            operators = [name for name in result.operators if not name.endswith("uantizeLinear")] or result.operators
            quantized = ["(QDQ)"] * (len(operators) < len(result.operators))
            alike[result.outcome.kind, " ".join([*operators, *quantized, *result.flags])].append(result)
    for (kind, operators), group in sorted(alike.items()):
        seeds = " ".join(str(result.seed) for result in group[:8])
        print(f"  {len(group):5} FAILED, {kind}: {operators} ({plan.output}/{name}-SEED for {seeds})")
        print(f"          {group[0].outcome.detail.strip().splitlines()[-1][-260:]}")
    sys.stdout.flush()


def _round(name: str, count: int, plan: Plan, given: argparse.Namespace) -> int:
    start = time.monotonic()
    results = list(_results(name, range(given.seed, given.seed + count), plan, given.jobs))
    _summarise(name, results, time.monotonic() - start, plan)
    return sum(result.outcome.failed for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--on", nargs="+", choices=TARGETS, default=list(TARGETS), help="where to run (default: everywhere)")
    add("--count", type=int, help=f"graphs on each (default: {FULL_SIZE})")
    add("--seed", type=int, default=0, help="the first seed")
    add("--only", nargs="+", default=(), metavar="FORM", help="patterns such as 'onnx.*' or '*.concat'")
    add("--without", nargs="+", default=(), metavar="FORM")
    add("--fp16", type=float, default=Plan.fp16, metavar="SHARE", help="of graphs converted with --fp16")
    add("--int8", type=float, default=Plan.int8, metavar="SHARE", help="of graphs converted with --int8")
    add("--verify", type=float, default=Plan.verify, metavar="SHARE", help="of right files that armnnc verifies too")
    add("--rounds", nargs="+", choices=_ROUNDS, default=_ROUNDS, help="which to run (default: all)")
    add("--refusal", metavar="TEXT", help="treat refusals with this text as failures, to get minimal models of them")
    add("--no-shrink", action="store_true")
    add("--jobs", type=int, default=os.cpu_count())
    add("--output", type=Path, default=Path("build/campaign"), help="the folder for failures")
    given = parser.parse_args()
    if not matching(given.only, given.without):
        parser.error(f"no form is left; there are {', '.join(form.name for form in matching())}")
    shares = {"fp16": given.fp16, "int8": given.int8, "verify": given.verify}
    plan = Plan(given.output, given.only, given.without, shrinks=not given.no_shrink, refusal=given.refusal, **shares)

    failures = 0
    for name in given.on:
        debian_runner(*TARGETS[name], say=print)
        if "small" in given.rounds:
            failures += _round(name, given.count or FULL_SIZE[name], plan, given)
        if "large" in given.rounds and name in LARGE_SIZE:
            large = replace(plan, large=True, output=plan.output / "large")
            failures += _round(name, given.count or LARGE_SIZE[name], large, given)
        if "jobs" in given.rounds and name in JOBS_SIZE and not given.only:
            jobs = replace(plan, whole_jobs=True, output=plan.output / "jobs")
            failures += _round(name, given.count or JOBS_SIZE[name], jobs, given)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
