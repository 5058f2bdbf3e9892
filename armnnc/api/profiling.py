"""Measures a .armnn file on a real Arm NN, and traces each cost back to the source."""

import os
import re
import statistics
from collections.abc import Mapping, Sequence

from armnnc.api.loading import network_in
from armnnc.errors import UsageError
from armnnc.files import PathLike, opened
from armnnc.network import Network
from armnnc.options.model import SizeOptions
from armnnc.options.verification import SampleOptions
from armnnc.parsers.formats import opened_model, read_source
from armnnc.parsers.source import Node
from armnnc.reports.profile import LayerCost, Profile
from armnnc.reports.report import FileRecord
from armnnc.runner import RunnerOptions, check_command
from armnnc.runner.measuring import Profiler, Workload
from armnnc.samples.choice import samples_for
from armnnc.streams.graphs import graph_for

_NOTES = {
    "milliseconds": [],
    "instructions": [
        "these are Arm instructions on one emulated core, not times: they leave out caches and threads",
        "the peak memory includes the emulator's own",
    ],
    "launches": [
        "these are kernel launches on a software GPU, not times: each launch has a fixed cost on a real GPU, "
        "but a large kernel counts no more than a small one"
    ],
}
# What Arm NN runs besides the file's layers.
_HOUSEKEEPING = ("Constant", "Working Memory Allocation")


def _source_nodes(source: PathLike, signature: str | None) -> dict[str, Node]:
    with opened_model(source) as file:
        return {key: node for node in read_source(file, signature).nodes for key in node.writes}


def _source_node(kind: str, tensor: str, nodes: Mapping[str, Node]) -> str | None:
    """A quantised layer is named after the node that rounds its result, but stands for the one before that."""
    node = nodes.get(tensor)
    for rounding in ("DequantizeLinear", "QuantizeLinear"):
        if node and node.operator == rounding and kind not in ("Quantize", "Dequantize"):
            node = nodes.get(node.reads[0], node)
    return node.location if node else None


def _source_tensor(workload: Workload, tensors: Mapping[str, str]) -> str:
    """Arm NN names a fused layer "fused-A-into-B" or "merged-A-with-B", and the parts of a split one "B_0"."""
    endings = [workload.name[found.end() :] for found in re.finditer("^|-into-|-with-|-[0-9]+-", workload.name)]
    candidates = (name for ending in endings for name in (ending, re.sub(r"_\d+$", "", ending)))
    return next((tensors[name] for name in candidates if name in tensors), workload.name)


def _layer_costs(workloads: Sequence[Workload], network: Network, nodes: Mapping[str, Node]) -> list[LayerCost]:
    tensors = {layer.name: layer.origin.tensor for layer in network.layers}
    counted = [each for each in workloads if (each.cost or each.backend) and each.kind not in _HOUSEKEEPING]
    total, costs = sum(each.cost for each in counted) or 1, []
    for each in sorted(counted, key=lambda each: -each.cost):
        tensor, kind = _source_tensor(each, tensors), "Copy" if each.kind == "CopyMemGeneric" else each.kind
        node = _source_node(kind, tensor, nodes)
        costs.append(LayerCost(each.name, kind, each.backend, tensor, node, each.cost, each.cost / total))
    return costs


def profile_file(
    path: PathLike,
    runner: PathLike,
    options: RunnerOptions,
    inputs: SampleOptions,
    *,
    runs: int | None = None,
    source: PathLike | None = None,
    sizes: SizeOptions,
) -> Profile:
    """Every inference gets the first of the samples."""
    if runs is not None and runs < 1:
        raise UsageError("there must be at least one run")
    check_command(runner, options.backends)
    nodes = _source_nodes(source, sizes.signature) if source else {}
    with opened(path) as file, Profiler(runner, options) as profiler:
        graph, network = graph_for(network_in(file), sizes.sizes)
        sample = samples_for(network, inputs)[0]
        arrays = [sample[binding.name] for binding in network.inputs]
        found = profiler.measure(file.content, network, arrays, runs, graph)
        record = FileRecord.of(os.fspath(path), "armnn", file.content, digest=True)
    layers, notes = _layer_costs(found.workloads, network, nodes), list(_NOTES[found.unit])
    if options.backends == ("CpuRef",):
        notes.append("CpuRef is written to be plain, not fast; --backend CpuAcc or GpuAcc shows what a device does")
    if layers and not any(layer.name for layer in layers):
        notes.append("the layers have no names in this file, or in the profile of an Arm NN before 23.08")
    elif source and not any(layer.source_node for layer in layers):
        notes.append(f"no layer is named after a tensor of {source}; is it this file's source?")
    return Profile(
        file=record,
        runtime=profiler.describe(),
        backends=list(options.backends),
        unit=found.unit,
        runs=len(found.inferences),
        load=found.load,
        median=statistics.median(found.inferences),
        worst=max(found.inferences),
        peak_memory_bytes=found.peak_memory_bytes,
        network_memory_bytes=found.network_memory_bytes,
        layers=layers,
        notes=notes,
    )


def profile(
    file: PathLike,
    runner: PathLike = "auto",
    *,
    backend: str | Sequence[str] = "CpuRef",
    runs: int | None = None,
    data: Sequence[PathLike] = (),
    source: PathLike | None = None,
    dims: Mapping[str, int] | None = None,
    fp16: bool = False,
    fast_math: bool = False,
    timeout: float = 600.0,
) -> Profile:
    """Load time, latency, memory and each layer's cost. `backend` may list several, in order of preference."""
    backends = tuple(backend.split(",") if isinstance(backend, str) else backend)
    options = RunnerOptions(backends=backends, fp16=fp16, fast_math=fast_math, timeout=timeout)
    sizes = SizeOptions(dims=dims or {})
    return profile_file(file, runner, options, SampleOptions(data=data), runs=runs, source=source, sizes=sizes)
