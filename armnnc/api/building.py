"""From a source graph to the network that goes into the file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

from armnnc.accuracy.structure import swallowing_outputs
from armnnc.api.costs import savings
from armnnc.api.survey import weight_files
from armnnc.builder.draft import Draft
from armnnc.contract.establish import establish
from armnnc.contract.narrow_inputs import require_known_inputs, with_float16_room, with_picture_scale
from armnnc.errors import UnsupportedModelError, UsageError, internal_errors
from armnnc.limits import MAX_LAYERS
from armnnc.network import Network, Value
from armnnc.network.extents import Extent
from armnnc.network.graph import Origin, without_hidden_outputs
from armnnc.options.conversion import Options
from armnnc.parsers.scope import Lowerable
from armnnc.passes import Settings, finish, simplify
from armnnc.passes.marks import name_layers
from armnnc.passes.tune.narrow_weights import note_widened_weights
from armnnc.passes.workarounds.applying import ApplyWorkarounds, needed_workarounds
from armnnc.progress import Progress
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.report import Remark, Report
from armnnc.streams.feed import Feed
from armnnc.streams.peaks import measure_peaks

if TYPE_CHECKING:
    from armnnc.quantizer.recipe import Recipe


def _check_combination(options: Options) -> None:
    if options.min_snr is not None and not (options.int8 or options.fp16):
        raise UsageError("--min-snr needs --int8 or --fp16")
    if options.keep_float and not (options.int8 or options.fp16):
        raise UsageError("--keep-float needs --int8 or --fp16")


def _kept_in_float(graph: Lowerable, options: Options) -> frozenset[Origin]:
    """The nodes whose name, operator or output matches. A name may hold brackets, so it always matches itself."""
    kept: set[Origin] = set()
    for pattern in options.keep_float:
        names = ((node, (node.name, node.operator, *node.writes)) for node in graph.nodes)
        nodes = [node for node, each in names if pattern in each or any(fnmatchcase(name, pattern) for name in each)]
        if not nodes:
            raise UsageError(
                f"--keep-float {pattern!r} matches no node's name, operator or output; see `armnnc inspect --layers`"
            )
        kept.update(node.origin for node in nodes)
    return frozenset(kept)


def _quantized(
    draft: Draft, settings: Settings, options: Options, kept: frozenset[Origin], progress: Progress, recipe: "Recipe"
) -> Draft:
    from armnnc.quantizer.quantizing import Int8Options, apply, decide, refuse_if_quantized

    refuse_if_quantized(draft)
    feed = Feed.of(draft.network, options.verification)
    finishing = partial(finish, settings=settings)
    wishes = Int8Options(finishing, progress, options.int8_bindings, options.min_snr, kept, options.verify, recipe)
    with internal_errors("in the quantiser"):
        return apply(decide(draft, feed, wishes), draft, wishes)


def _in_float16(
    draft: Draft, settings: Settings, options: Options, kept: frozenset[Origin], progress: Progress, recipe: "Recipe"
) -> Draft:
    from armnnc.quantizer.half_precision import narrow
    from armnnc.quantizer.splitting import for_peaks

    def peaks(network: Network) -> dict[Value, Extent]:
        return measure_peaks(network, for_peaks(network, Feed.of(network, options.verification), recipe))

    def finish_keeping(each: Draft, nodes: frozenset[Origin]) -> Draft:
        return finish(each, replace(settings, float16_peaks=peaks, keep_float32=nodes))

    feed = Feed.of(draft.network, options.verification)
    origin = "data" if options.verification.data else "generated"
    with internal_errors("in the choice of float16 layers"):
        return narrow(draft, feed, finish_keeping, kept, options.min_snr, progress, recipe, origin)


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
    drafts = [_finished(graph, each, settings, options, progress, to_write, recipe) for each in simplified]
    plain = drafts[0]
    if options.int8 or options.fp16:
        report.savings = savings(plain.network, finish(simplified[0], settings).network)
    note_widened_weights(plain, settings.source_bytes)
    for warning in swallowing_outputs(plain.network):
        plain.note("warning", warning)
    # The notes of the other graphs say the same with other sizes.
    notes = [*plain.notes, *(note for each in drafts for note in each.notes if note.kind != "note")]
    report.notes += [Remark(*note) for note in dict.fromkeys(notes)]
    network = _as_hosts_get_it(plain, [drafts[position] for position in graphs.hosted])
    for each in (network, *network.variants):
        Interpreter(each)  # refuses what CpuRef would reject, with or without verification
    return network


def _finished(
    graph: Lowerable,
    draft: Draft,
    settings: Settings,
    options: Options,
    progress: Progress,
    to_write: bool,
    recipe: "Recipe | None",
) -> Draft:
    graph = graph.with_branches(draft.network.record.conditions)
    if (options.int8 or options.fp16) and to_write:
        require_known_inputs(draft.network, options)
    if to_write:
        draft.network.record = with_picture_scale(draft.network, options)
    if options.int8 or options.fp16:
        from armnnc.quantizer.recipe import Recipe

        narrowed = _quantized if options.int8 else _in_float16
        draft = narrowed(draft, settings, options, _kept_in_float(graph, options), progress, recipe or Recipe())
    else:
        draft = finish(draft, settings)
    if options.fp16 and options.verification.data:
        draft.network.contract = with_float16_room(draft.network, Feed.of(draft.network, options.verification))
    draft.network.record = draft.network.record.but(min_snr=options.min_snr)
    if len(draft.network.layers) > MAX_LAYERS:
        raise UnsupportedModelError(
            f"the model needs {len(draft.network.layers):,} layers; Arm NN loads about {MAX_LAYERS:,}"
        )
    return draft
