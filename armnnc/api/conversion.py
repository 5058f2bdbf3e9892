"""Source to file: parse, optimise, write, read back, verify, and only then replace the destination."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

from armnnc.api.building import build
from armnnc.api.costs import summarize
from armnnc.api.loading import opened_source, read_graph, refuse_to_replace_model
from armnnc.api.recording import record_network, recording, refuse_declined
from armnnc.api.verifying import check_labels, check_runner, started_runtime, verify_network
from armnnc.errors import VerificationError
from armnnc.files import PathLike, StagedFile, map_file, refuse_to_overwrite
from armnnc.options.conversion import Options
from armnnc.platforms import ACCELERATED
from armnnc.progress import Progress, no_progress
from armnnc.reports.report import FileRecord, Report
from armnnc.serializer.reader import read_network
from armnnc.serializer.writer import write_network

if TYPE_CHECKING:
    from armnnc.quantizer.recipe import Recipe


def convert_file(
    source: PathLike,
    destination: PathLike,
    options: Options,
    progress: Progress = no_progress,
    *,
    temporary_name: str | None = None,
    recipe: "Recipe | None" = None,
) -> Report:
    check_runner(options)
    check_labels(options, is_converting=True)
    with recording("convert", source, options) as report, ExitStack() as stack:
        file = stack.enter_context(opened_source(source, report, options))
        # The runtime's imports take as long as a small conversion, so they go on alongside it.
        process = started_runtime(stack, file) if options.verify else None
        graph = read_graph(file, report, options)
        refuse_to_overwrite(destination, [source, *graph.data_files()])
        for path in options.data_paths:
            from armnnc.samples.folders import data_files

            refuse_to_overwrite(destination, data_files(path))
        refuse_to_replace_model(destination)
        staged = stack.enter_context(StagedFile(destination, temporary_name))
        network = build(graph, options, report, progress, to_write=True, recipe=recipe)
        record_network(report, network, ACCELERATED)
        if options.backend in ACCELERATED:
            refuse_declined(report, options.backend)
        progress("writing", 0, 0)
        with staged.writing(), staged.path.open("wb") as stream:
            write_network(network, stream, options.target)
        del network
        written = map_file(staged.path)
        report.verdict, report.reason = "not verified", "verification was turned off"
        if process or options.provenance:
            network = read_network(written)
            report.summary = summarize(network) if options.provenance else None
        if process:
            verify_network(graph, network, staged.path, process, options, report, progress)
        is_accepted = report.verified or (report.verdict == "not verified" and not options.is_strict)
        if is_accepted or options.keep:
            staged.commit()
            report.file = FileRecord.of(os.fspath(destination), "armnn", written, digest=options.provenance)
        if not is_accepted:
            if report.verdict == "not verified" and not options.keep:
                report.reason += "; --no-strict writes the file all the same"
            raise VerificationError(f"{report.verdict}: {report.reason}")
    return report
