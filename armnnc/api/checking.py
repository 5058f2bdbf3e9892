"""Finds what blocks a conversion, and what a back end would decline."""

from armnnc.api.building import build
from armnnc.api.costs import summarize
from armnnc.api.loading import network_in, opened_source, read_graph
from armnnc.api.recording import record_network, recording
from armnnc.errors import UnsupportedModelError
from armnnc.files import PathLike
from armnnc.options.conversion import Options
from armnnc.platforms import ACCELERATED
from armnnc.progress import no_progress
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.report import Report


def check_file(path: PathLike, options: Options) -> Report:
    """Writes nothing. A model that cannot be converted is a finding here, not an error."""
    try:
        with recording("check", path, options) as report, opened_source(path, report, options) as file:
            asked = (options.backend,) if options.backend else ACCELERATED
            if report.source.format == "armnn":
                network = network_in(file)
                Interpreter(network)
            else:
                network = build(read_graph(file, report, options), options, report, no_progress, to_write=False)
            record_network(report, network, asked)
            report.summary = summarize(network)
    except UnsupportedModelError:
        return report
    if declining := [backend for backend in asked if report.declined[backend]]:
        report.verdict, report.reason = "declined", f"not every layer runs on {' or '.join(declining)}"
        report.exit_code = UnsupportedModelError.exit_code
    else:
        provisos = "".join(f", but on {backend} {condition}" for backend, condition in report.conditions.items())
        report.verdict, report.reason = "accepted", f"every layer runs on {' and '.join(asked)}{provisos}"
    return report
