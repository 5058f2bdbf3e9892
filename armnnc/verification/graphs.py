"""Verifies the other graphs of a file, once the one that any host gets has passed."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from armnnc.errors import NetworkError, UsageError
from armnnc.files import map_file
from armnnc.network import DataType, Network
from armnnc.network.contract_text import graph_text
from armnnc.network.graph import without_hidden_outputs
from armnnc.options.conversion import Options
from armnnc.parsers.scope import Lowerable
from armnnc.progress import Progress
from armnnc.runner import Runner, RunnerError, RunnerOptions
from armnnc.runner.hosting import RunnerHost
from armnnc.streams.graphs import Graphs
from armnnc.streams.hosts import Host, ReferenceHost
from armnnc.verification import verdict, verifier
from armnnc.verification.jobs import JobResult, Jobs
from armnnc.verification.pairing.dynamic import dynamic_nodes
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.source.natural import NaturalSource, growing_axes
from armnnc.verification.source.process import CannotRunError, SourceProcess
from armnnc.verification.verdict import Outcome


def verify(
    graph: Lowerable, file: Network, path: Path, process: SourceProcess, options: Options, progress: Progress
) -> Outcome:
    """`file` is the one at `path`, read back."""
    outcome = verifier.verify(graph, file, path, process, options, progress)
    if outcome.verdict != "verified":
        return outcome
    # A real Arm NN runs each graph in the whole jobs.
    alone = replace(options.verification, runner=None, runner_backends=(), runner_fp16=False, runner_fast_math=False)
    others = [without_hidden_outputs(each) for each in file.variants if not _is_like(each, file)]
    for other in others:
        other.variants = file.variants
        chosen = replace(options, verification=alone, cut_inputs=(), cut_outputs=())
        if other.contract.is_primer:  # it is in float, and its data is among the sequences of tokens
            chosen = Options(target=options.target, verification=replace(alone, data=(), labels=None))
        if (own := verifier.verify(graph, other, path, process, chosen, progress)).verdict != "verified":
            return verdict.of_another_graph(own, graph_text(other.contract))
    try:
        jobs = _whole_jobs(graph, file, path, process, options)
    except (CannotRunError, RunnerError) as error:
        return verdict.not_verified(error)
    except (MismatchError, NetworkError, UsageError) as error:
        jobs = JobResult("", f"a Session cannot run it: {error}")
    return verdict.with_jobs(outcome, len(others), *jobs)


def _is_like(variant: Network, file: Network) -> bool:
    return [(each.name, each.info) for each in variant.inputs] == [(each.name, each.info) for each in file.inputs] and (
        variant.contract.lengths == file.contract.lengths
    )


def _whole_jobs(graph: Lowerable, file: Network, path: Path, process: SourceProcess, options: Options) -> JobResult:
    graphs, pairing, verifying = Graphs(file), Pairing(graph, file), options.verification
    if not (growing_axes(graph, pairing) if file.contract.decoding else file.contract.lengths):
        return JobResult("")
    types = {value.data_type for layer in file.layers for value in layer.outputs}
    rounds = any(each.is_quantized or each is DataType.Float16 for each in types) or bool(dynamic_nodes(pairing))
    is_exact = not (rounds or verifying.runner_fp16 or verifying.runner_fast_math)
    with ExitStack() as stack:
        host: Host = ReferenceHost(file)
        if verifying.runner:
            backends = tuple(verifying.runner_backends) or (options.backend or "CpuRef",)
            runner = stack.enter_context(Runner(verifying.runner, RunnerOptions.of(backends, verifying)))
            host = RunnerHost(runner, map_file(path), file, keep=2)
        source = NaturalSource(graph, file, graphs, process)
        return Jobs(file, graphs, host, source, verifying, is_exact=is_exact).result()
