"""Measures a file on a runner: in time, or where time means nothing, in instructions or kernel launches."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armnnc.files import PathLike, map_file
from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.runner.client import Runner
from armnnc.runner.connection import Part
from armnnc.runner.options import RunnerOptions
from armnnc.serializer.reader import read_network

TIMED_RUNS = 20
_MOST_TRACED_RUNS = 5
# Arm NN's profile looks like JSON, but the layers' names in it are not escaped. Tabs give each entry's depth.
_ENTRY = re.compile(
    r'^(?P<tabs>\t+)"(?P<label>(?:(?!\n\t+").)*?)_#\d+": \{\n(?:\t+"GUID": "\d+",\n)?'
    r'\t+"type": "(?P<type>Event|Measurement)"(?:,\n\t+"raw": \[(?P<raw>[^\]]*)\])?',
    re.M | re.S,
)
_WORKLOAD = re.compile(
    r"(?:(?P<name>.*)_)?(?P<backend>Neon|Cl|Ref|)(?P<kind>[A-Z][A-Za-z0-9]*?)(?:Workload\w*|_Execute)", re.S
)
_BACKENDS = {"Neon": "CpuAcc", "Cl": "GpuAcc", "Ref": "CpuRef", "": ""}


class Workload(NamedTuple):
    """What Arm NN runs for a layer, or for several that it has fused. A copy has no back end."""

    name: str
    kind: str
    backend: str
    cost: float


@dataclass(frozen=True)
class Measurement:
    """Costs are in `unit`: milliseconds, instructions or launches. What was not measured is None."""

    unit: str
    load: float | None
    inferences: list[float]
    peak_memory_bytes: int | None
    network_memory_bytes: int | None
    workloads: list[Workload]


@dataclass
class _Event:
    label: str
    microseconds: float = 0.0
    gpu_kernels: list[float] = field(default_factory=list)


def _events(trace: str) -> list[_Event]:
    """The workloads of an inference, and the copies in and out."""
    events: list[_Event] = []
    parents: list[str] = []
    for entry in _ENTRY.finditer(trace):
        del parents[len(entry["tabs"]) - 2 :]
        inside = len(parents) >= 2 and parents[0] == "inference_measurements" and parents[1] == "Execute"
        if inside and entry["type"] == "Event" and len(parents) == 2:
            events.append(_Event(entry["label"]))
        elif inside and len(parents) > 2 and entry["raw"]:
            typical = statistics.median(map(float, entry["raw"].split(",")))
            if not 0 <= typical < 2**63:
                raise ValueError(f"{typical} is no duration")
            if entry["label"].startswith("OpenClKernelTimer"):
                events[-1].gpu_kernels.append(typical)
            elif entry["label"] == "Wall clock time" and len(parents) == 3:
                events[-1].microseconds = typical
        parents.append(entry["label"])
    return events


def _discount_waiting(events: Sequence[_Event]) -> None:
    """A copy from the GPU waits for the kernels queued before it, whose time is counted already."""
    queued = 0.0
    for event in events:
        queued += sum(event.gpu_kernels)
        if "MemGeneric" in event.label:
            event.microseconds, queued = max(event.microseconds - queued, 0), 0.0


def _workload(event: _Event, unit: str) -> Workload:
    if unit == "launches":
        cost: float = len(event.gpu_kernels)
    elif unit == "instructions":
        cost = round(event.microseconds * 1000)
    else:
        # The host only queues a GPU's kernels, so the device's own times count.
        cost = (sum(event.gpu_kernels) or event.microseconds) / 1000
        cost = round(cost, 6)
    if not (parts := _WORKLOAD.fullmatch(event.label)):
        return Workload("", event.label, "", cost)
    return Workload(parts["name"] or "", parts["kind"], _BACKENDS[parts["backend"]], cost)


class Profiler(Runner):
    """On the software GPU it builds and runs no kernel, so the outputs mean nothing there."""

    _verb = "profile"

    def measure(
        self, content: Part, network: Network, inputs: Sequence[Array], runs: int | None = None, graph: int = 0
    ) -> Measurement:
        """`network` is the file's graph of that number. `runs` follow one to warm up; a count needs only one."""
        load, idle_memory = self._numbers(self._replace_file(content, network, graph), 2)
        unit = self._unit()
        runs = runs or (TIMED_RUNS if unit == "milliseconds" else 1)
        self._run(graph, dict(enumerate(inputs)), 0)
        timed = [self._numbers(self._ask("time", [b"%d" % graph]), 3) for _ in range(runs)]
        workloads = self._workloads(graph, min(runs, _MOST_TRACED_RUNS), unit)
        if unit == "launches":
            return Measurement(unit, None, [sum(each.cost for each in workloads)] * runs, None, None, workloads)
        durations: list[float] = [load, *(duration for duration, _, _ in timed)]
        load_cost, *inferences = durations if unit == "instructions" else [each / 1e6 for each in durations]
        _, memory, peak = timed[-1]
        grown = max(memory - idle_memory, 0) if memory else None
        return Measurement(unit, load_cost, inferences, peak or None, grown, workloads)

    def _unit(self) -> str:
        assert self.greeting is not None
        counts = self.greeting.counts
        if counts not in ("nanoseconds", "instructions", "launches"):
            raise self._nonsense("unit")
        is_timed = counts == "nanoseconds" or (counts == "launches" and "GpuAcc" not in self.options.backends)
        return "milliseconds" if is_timed else counts

    def _numbers(self, answer: Sequence[bytearray], count: int) -> list[int]:
        words = b" ".join(answer).split()
        if len(words) != count or not all(re.fullmatch(rb"[0-9]{1,19}", word) for word in words):
            raise self._nonsense("measurements")
        return list(map(int, words))

    def _workloads(self, graph: int, runs: int, unit: str) -> list[Workload]:
        trace = b"".join(self._ask("trace", [b"%d %d" % (graph, runs)])).decode(errors="surrogateescape")
        if '"inference_measurements' not in trace:
            raise self._nonsense("profile")
        try:
            events = _events(trace)
        except (ValueError, IndexError) as error:
            raise self._nonsense("profile") from error
        _discount_waiting(events)
        return [_workload(event, unit) for event in events]


def cost(file: PathLike, backend: str, inputs: Sequence[Array] | None = None) -> tuple[int, Counter[str]]:
    """One inference's instructions on the emulated CpuAcc or launches on GpuAcc, in all and by kind of layer.

    The inputs are zeros unless given. The first call builds the runner.
    """
    from armnnc.runner.building import debian_runner

    network = read_network(content := map_file(Path(file)))
    if inputs is None:
        inputs = [np.zeros(binding.info.shape, binding.info.data_type.dtype) for binding in network.inputs]
    with Profiler(debian_runner(backend), RunnerOptions(backends=(backend,), timeout=3600)) as profiler:
        measured = profiler.measure(content, network, inputs)
    kinds: Counter[str] = Counter()
    for workload in measured.workloads:
        kinds[workload.kind] += int(workload.cost)
    return int(measured.inferences[0]), +kinds
