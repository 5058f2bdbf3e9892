"""From a source graph to the network that goes into the file."""

import os
from dataclasses import replace

from armnnc.api.input_limits import record_ranges, require_known_inputs
from armnnc.builder.draft import Draft
from armnnc.errors import UnsupportedModelError, UsageError, internal_errors
from armnnc.limits import MAX_LAYERS
from armnnc.network import Network, Value
from armnnc.network.graph import Origin
from armnnc.options.conversion import Options
from armnnc.parsers.lowering import lower
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.state import STATE_IN
from armnnc.passes import Settings, finish, simplify
from armnnc.passes.legalize.double_inputs import refuse_rounded_inputs
from armnnc.passes.legalize.overflow import refuse_overflow
from armnnc.passes.tune.narrow_weights import note_widened_weights
from armnnc.progress import Progress
from armnnc.reference.interpreter import Interpreter
from armnnc.reports.report import Remark, Report
from armnnc.target.swallowing import swallowing_outputs


def _peaks(network: Network, options: Options) -> dict[Value, float]:
    from armnnc.samples.choice import samples_for
    from armnnc.samples.peaks import measure_peaks

    return measure_peaks(network, samples_for(network, options.verification))


def _check_combination(options: Options) -> None:
    if options.min_snr is not None and not (options.int8 or options.fp16):
        raise UsageError("--min-snr needs --int8 or --fp16")


def _quantized(draft: Draft, settings: Settings, options: Options, progress: Progress) -> Draft:
    from armnnc.quantizer.quantizing import Int8Options, quantize, refuse_if_quantized
    from armnnc.samples.choice import samples_for

    refuse_if_quantized(draft)
    if any(binding.name.endswith(STATE_IN) for binding in draft.network.inputs):
        raise UsageError("--int8 cannot calibrate a model whose state is exposed; it needs --reset-state")
    samples = samples_for(draft.network, options.verification)
    with internal_errors("in the quantiser"):
        return quantize(
            draft,
            samples,
            Int8Options(lambda each: finish(each, settings), progress, options.int8_bindings, options.min_snr),
        )


def _narrowed(draft: Draft, settings: Settings, options: Options, progress: Progress) -> Draft:
    from armnnc.quantizer.half_precision import narrow
    from armnnc.samples.choice import samples_for

    def finish_keeping(each: Draft, nodes: frozenset[Origin]) -> Draft:
        return finish(each, replace(settings, keep_float32=nodes))

    with internal_errors("in the choice of float16 layers"):
        return narrow(
            draft, samples_for(draft.network, options.verification), finish_keeping, options.min_snr, progress
        )


def build(graph: Lowerable, options: Options, report: Report, progress: Progress) -> Draft:
    progress("converting", 0, 0)
    _check_combination(options)
    peaks = (lambda network: _peaks(network, options)) if options.fp16 else None
    settings = Settings(
        keep_wide_arg=graph.format == "tflite",
        float16_peaks=peaks,
        pixels=options.pixels or {},
        pixel_scale=options.verification,
        int8=options.int8,
        source_bytes=report.source.bytes + sum(map(os.path.getsize, graph.data_files())),
    )
    draft = lower(graph, options)
    record_ranges(draft.network, options)
    refuse_overflow(draft)
    refuse_rounded_inputs(draft)
    draft = simplify(draft, settings)
    if (options.int8 or options.fp16) and report.command == "convert":
        require_known_inputs(draft.network, options)
    if options.int8:
        draft = _quantized(draft, settings, options, progress)
    elif options.fp16:
        draft = _narrowed(draft, settings, options, progress)
    else:
        draft = finish(draft, settings)
    if len(draft.network.layers) > MAX_LAYERS:
        raise UnsupportedModelError(
            f"the model needs {len(draft.network.layers):,} layers; Arm NN loads about {MAX_LAYERS:,}"
        )
    note_widened_weights(draft, settings.source_bytes)
    for warning in swallowing_outputs(draft.network):
        draft.note("warning", warning)
    report.notes += [Remark(*note) for note in draft.notes]
    Interpreter(draft.network)  # refuses what CpuRef would reject, with or without verification
    return draft
