"""The account of accuracy for a float16 file of a float32 source."""

from itertools import takewhile

from armnnc.network import DataType
from armnnc.network.conversion import Int8Record
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.source import Precision
from armnnc.progress import Progress
from armnnc.samples.choice import samples_for
from armnnc.verification.accuracy.account import LayerCosts, source_values
from armnnc.verification.accuracy.results import Accuracy, OutputAccuracy
from armnnc.verification.accuracy.unrounded import UnroundedRunner, as_real
from armnnc.verification.outcome import Outcome
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.records import records_of
from armnnc.verification.source.process import SourceProcess
from armnnc.verification.source.runner import SourceRunner


def _is_narrower_than_its_source(pairing: Pairing) -> bool:
    graph, made = pairing.graph, (layer.outputs[0].data_type for layer in pairing.layers)
    if DataType.Float16 not in made or any(graph.rounds(node) for node in pairing.nodes):
        return False
    ends = (graph.port(key).data_type for key in (*graph.inputs, *graph.outputs))
    return DataType.Float16 not in ends and all(graph.precision(node) is not Precision.Half for node in pairing.nodes)


def float16_accuracy(
    pairing: Pairing, process: SourceProcess, outcome: Outcome, options: VerifyOptions, progress: Progress
) -> Accuracy | None:
    """Verification has measured the outputs; some more runs show where their errors come from."""
    if not (outcome.tensors and _is_narrower_than_its_source(pairing)):
        return None
    figures = ((name, each.accumulated) for name in pairing.outputs for each in outcome.tensors if each.output == name)
    outputs = [
        OutputAccuracy.of(name, whole.snr_db, whole.top1_agreement, outcome.samples) for name, whole in figures if whole
    ]
    network = pairing.network
    costs = LayerCosts(pairing, UnroundedRunner(network))
    if len(pairing.inputs) == len(network.inputs):  # exposed state has no counterpart in the source
        records = [record for record in records_of(pairing) if record.value.data_type.is_float]
        keys = list(dict.fromkeys([*(record.probe.key for record in records), *pairing.outputs.values()]))
        source = SourceRunner(pairing, process, keys, keep_state=False, in_float=False)
        samples = samples_for(network, options)
        for index in takewhile(lambda _: costs.wants_more, range(len(samples))):
            sample, tensors, _ = source.first_usable(samples.attempts(index), source.has_usable_outputs)
            wanted = {record.value: array for record, array in source_values(records, tensors, Int8Record()).items()}
            costs.add({value: as_real(value, sample[name]) for name, _, value in network.inputs}, wanted, progress)
    return Accuracy(outcome.samples, "data" if options.data else "generated", outputs, costs.costliest())
