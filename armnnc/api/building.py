"""From a source graph to the network that goes into the file."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from armnnc.accuracy.structure import swallowing_outputs
from armnnc.api.costs import savings
from armnnc.api.survey import weight_files
from armnnc.builder.draft import Draft
from armnnc.contract.establish import establish
from armnnc.contract.narrow_inputs import require_known_inputs, with_picture_scale
from armnnc.errors import UnsupportedModelError, UsageError
from armnnc.limits import MAX_LAYERS
from armnnc.network import Network
from armnnc.network.graph import without_hidden_outputs
from armnnc.options.conversion import Options
from armnnc.parsers.scope import Lowerable
from armnnc.passes import Settings, finish, simplify
from armnnc.passes.marks import name_layers
from armnnc.passes.tune.narrow_weights import note_widened_weights
from armnnc.passes.workarounds.applying import ApplyWorkarounds, needed_workarounds
from armnnc.progress import Progress
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.report import Remark, Report

if TYPE_CHECKING:
    from armnnc.quantizer.recipe import Recipe


def _check_combination(options: Options) -> None:
    if options.min_snr is not None and not (options.int8 or options.fp16):
        raise UsageError("--min-snr needs --int8 or --fp16")
    if options.keep_float and not (options.int8 or options.fp16):
        raise UsageError("--keep-float needs --int8 or --fp16")


def _as_hosts_get_it(plain: Draft, hosted: Sequence[Draft]) -> Network:
    """A plain host must not meet the guards, so a graph that has them is a variant even if it is the only one."""
    has_guards = bool(plain.network.contract.guards)
    if len(hosted) == 1 and hosted[0] is plain and not has_guards:
        return plain.network
    root = Draft(plain.target, without_hidden_outputs(plain.network))
    # Without a guard to read a tensor, Arm NN may join the layers on either side of it.
    if has_guards and (work := needed_workarounds(root)):
        root = ApplyWorkarounds(root, work).run()
        name_layers(root)
    shared = set(root.network.layers)
    root.network.variants = [each.network.ending_at(each.network.outputs) for each in hosted]
    for variant in root.network.variants:
        variant.layers.sort(key=lambda layer: layer not in shared)  # the file then holds those once
    return root.network


def build(
    graph: Lowerable,
    options: Options,
    report: Report,
    progress: Progress,
    *,
    to_write: bool,
    recipe: "Recipe | None" = None,
) -> Network:
    """A network that is not `to_write` needs no knowledge of its inputs."""
    progress("converting", 0, 0)
    _check_combination(options)
    settings = Settings(
        keep_wide_arg=graph.format == "tflite",
        pixels=options.pixels or {},
        pixel_scale=options.verification,
        int8=options.int8,
        source_bytes=report.source.bytes + sum(map(os.path.getsize, weight_files(graph, report.source.path))),
    )
    graphs = establish(graph, options)
    simplified = [simplify(each, settings) for each in graphs.drafts]
    is_narrow = options.int8 or options.fp16
    for each in simplified if to_write else ():
        if is_narrow and not each.network.contract.is_primer:
            require_known_inputs(each.network, options)
        each.network.record = with_picture_scale(each.network, options)
    if is_narrow:
        from armnnc.api.narrowing import Narrowing

        drafts = list(map(Narrowing(graph, simplified, settings, options, progress, recipe).finished, simplified))
        report.savings = savings(drafts[0].network, finish(simplified[0], settings).network)
    else:
        drafts = [finish(each, settings) for each in simplified]
    for each in drafts:
        each.network.record = each.network.record.but(min_snr=options.min_snr)
        _require_loadable(each.network)
    plain = drafts[0]
    note_widened_weights(plain, settings.source_bytes)
    for warning in swallowing_outputs(plain.network):
        plain.note("warning", warning)
    # The notes of the other graphs say the same with other sizes.
    notes = [*plain.notes, *(note for each in drafts for note in each.notes if note.kind != "note")]
    report.notes += [Remark(*note) for note in dict.fromkeys(notes)]
    network = _as_hosts_get_it(plain, [drafts[position] for position in graphs.hosted])
    for hosted in (network, *network.variants):
        Interpreter(hosted)  # refuses what CpuRef would reject, with or without verification
    return network


def _require_loadable(network: Network) -> None:
    if len(network.layers) > MAX_LAYERS:
        raise UnsupportedModelError(
            f"the model needs {len(network.layers):,} layers; Arm NN loads about {MAX_LAYERS:,}"
        )
