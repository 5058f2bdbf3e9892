"""Holds a written file against its source, and records the outcome."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from armnnc.accuracy.structure import swallowing_outputs
from armnnc.api.costs import summarize
from armnnc.api.loading import opened_source, read_graph, unchecked_network_in
from armnnc.api.recording import record_bindings, recording, warn_of_faults
from armnnc.errors import NetworkError, UsageError, VerificationError
from armnnc.files import STANDARD_STREAM, InputFile, PathLike, opened, reading
from armnnc.network import Network
from armnnc.options.conversion import Options
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.formats import source_format
from armnnc.parsers.scope import Lowerable
from armnnc.platforms import ACCELERATED
from armnnc.progress import Progress, no_progress
from armnnc.reports.report import FileRecord, Remark, Report
from armnnc.target import Target

if TYPE_CHECKING:
    from armnnc.verification.source.process import SourceProcess
    from armnnc.verification.verdict import Outcome


_RUNTIME_PACKAGES = {"tflite": "ai-edge-litert", "onnx": "onnxruntime"}


def _record_outcome(report: Report, outcome: "Outcome", seed: int, *, with_versions: bool) -> None:
    report.verdict, report.reason, report.first_divergence = outcome.verdict, outcome.reason, outcome.first_divergence
    report.seed, report.samples, report.tensors = seed, outcome.samples, outcome.tensors
    report.coverage, report.accuracy = outcome.coverage, outcome.accuracy
    report.notes += [Remark(*note) for note in outcome.notes]
    if with_versions:
        from importlib.metadata import PackageNotFoundError, version

        for package in ("numpy", _RUNTIME_PACKAGES[report.source.format]):
            try:
                report.versions[package] = version(package)
            except PackageNotFoundError:
                report.versions[package] = "not installed"


def check_runner(options: Options) -> None:
    """Before any work is done. Which build `auto` stands for depends on the back ends, and is known later."""
    runner = options.verification.runner
    if runner is not None and runner != "auto":
        from armnnc.runner import check_command

        check_command(runner)


def check_labels(options: Options, *, is_converting: bool) -> None:
    """Before any work is done."""
    labels = options.verification.labels
    if labels is None:
        return
    if os.fspath(labels) != STANDARD_STREAM:
        with reading(labels):
            os.stat(labels)
    if is_converting and not (options.verify and (options.int8 or options.fp16)):
        raise UsageError("--labels gives the accuracy of a file that is converted with --int8 or --fp16, and verified")


def _account_for_labels(report: Report, options: VerifyOptions) -> None:
    from armnnc.samples.folders import data_files
    from armnnc.samples.labels import have_two_orders

    outputs = report.accuracy.outputs if report.accuracy else []
    if any(each.top1_accuracy is not None for each in outputs):
        return
    if options.labels is not None:
        raise UsageError(
            f"--labels {os.fspath(options.labels)} is of no use here: it needs an int8 or float16 file of a float "
            "source, with an output that has one row of class scores for each sample"
        )
    is_classifier = any(each.top1_agreement is not None for each in outputs)
    if is_classifier and have_two_orders([Path(file) for path in options.data for file in data_files(path)]):
        text = (
            "the folders' numbers may be the classes, or may have been sorted as text for training, with 10 before 2. "
            "For the top-1 accuracy, give --labels a file with the folders' names in the model's order, one to a line"
        )
        report.notes.append(Remark("warning", text))


def started_runtime(stack: ExitStack, file: InputFile) -> "SourceProcess":
    from armnnc.verification.source.process import source_process

    return stack.enter_context(source_process(source_format(file)))


def verify_network(
    graph: Lowerable,
    network: Network,
    path: Path,
    process: "SourceProcess",
    options: Options,
    report: Report,
    progress: Progress,
) -> None:
    from armnnc.samples.folders import describe_data
    from armnnc.verification.graphs import verify

    outcome = verify(graph, network, path, process, options, progress)
    _record_outcome(report, outcome, options.verification.seed, with_versions=options.provenance)
    report.notes += [Remark("note", text) for text in describe_data(options.verification.data)]
    if report.verified:
        _account_for_labels(report, options.verification)


def verify_file(source: PathLike, converted: PathLike, options: Options, progress: Progress = no_progress) -> Report:
    if options.backend not in (None, "CpuRef") and options.verification.runner is None:
        raise UsageError("--backend needs --runner, since the reference pass computes as CpuRef does")
    check_runner(options)
    check_labels(options, is_converting=False)
    with recording("verify", source, options) as report, ExitStack() as stack:
        file = stack.enter_context(opened_source(source, report, options))
        process, written = started_runtime(stack, file), stack.enter_context(opened(converted))
        report.file = FileRecord.of(os.fspath(converted), "armnn", written.content, digest=options.provenance)
        network = unchecked_network_in(written)
        record_bindings(report, network)
        if options.provenance:
            with suppress(NetworkError):  # verification will blame the layer
                network.validate()
                report.summary = summarize(network)
        # A TfLite binding id ends in its subgraph's index.
        subgraph = network.outputs[0].id % 256 if report.source.format == "tflite" else 0
        graph = read_graph(file, report, options, subgraph)
        report.notes += [Remark("warning", text) for text in swallowing_outputs(network)]
        verify_network(graph, network, written.path, process, options, report, progress)
        if not report.verified:
            raise VerificationError(f"{report.verdict}: {report.reason}")
        warn_of_faults(report, network, Target(backends=ACCELERATED), is_stored=True)
    return report
