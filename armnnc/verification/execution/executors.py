"""What runs the file: the reference pass, or a real Arm NN. Both give tensors, and judge nothing."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from armnnc.errors import NetworkError
from armnnc.files import map_file
from armnnc.network import Network, Value
from armnnc.network.tensor import Array
from armnnc.options.verification import VerifyOptions
from armnnc.platforms import OLDEST_RELEASE, RELEASES
from armnnc.reference.interpreter import Interpreter
from armnnc.runner import Runner, RunnerError, RunnerOptions, check_command
from armnnc.serializer.decoder import Decoder
from armnnc.serializer.writer import write_network
from armnnc.verification.execution.probe import ProbeNetwork, probes_for_2008

# Each tensor comes as it is computed, so that none has to be kept.
Computed = Iterator[tuple[Value, Array]]


class NoProbeError(RunnerError):
    """The real Arm NN does not run a probe file."""


class Executor(ABC):
    is_real = accelerated = False

    def describe(self) -> str:
        """Which Arm NN it is, if a real one."""
        return ""

    @abstractmethod
    def run(self, inputs: Mapping[Value, Array]) -> Computed:
        """Runs the file as it is, and gives at least the outputs."""

    @abstractmethod
    def run_layers(self, inputs: Mapping[Value, Array], fed: Mapping[Value, Array]) -> Computed:
        """Gives at least the outputs and the paired values. Later layers read those in `fed` in their place."""


class ReferenceExecutor(Executor):
    def __init__(self, network: Network) -> None:
        self._interpreter = Interpreter(network)

    def run(self, inputs: Mapping[Value, Array]) -> Computed:
        return self._interpreter.walk_fed(inputs, {})

    def run_layers(self, inputs: Mapping[Value, Array], fed: Mapping[Value, Array]) -> Computed:
        return self._interpreter.walk_fed(inputs, fed)


class ArmnnExecutor(Executor):
    """Arm NN shows only a file's outputs, so inner tensors come from probe files. Each file keeps its own process."""

    is_real = True

    def __init__(
        self,
        stack: ExitStack,
        network: Network,
        path: Path,
        paired: Iterable[Value],
        options: VerifyOptions,
        backend: str,
    ) -> None:
        backends = tuple(options.runner_backends) or (backend,)
        self.accelerated = backends != ("CpuRef",)
        self._stack, self._network, self._command = stack, network, options.runner or ""
        check_command(self._command, backends)
        self._settings = RunnerOptions.of(backends, options)
        self._shown = [*paired, *(binding.value for binding in network.outputs)]
        self._probes: dict[frozenset[Value], tuple[list[ProbeNetwork], Runner]] = {}
        content = map_file(path)
        is_oldest = not Decoder(content).read().schemes.constants_as_inputs
        self._release = OLDEST_RELEASE if is_oldest else RELEASES[-1]
        self._file = self._started()
        self._file.load(content, network)

    def describe(self) -> str:
        backends = ", ".join(self._settings.backends)
        details = self._file.describe().replace(f" on {backends}", "").replace(" (", ", ").rstrip(")")
        return f"Arm NN's {backends}" + ("" if details == "Arm NN" else f" ({details})")

    def _started(self) -> Runner:
        return self._stack.enter_context(Runner(self._command, self._settings))

    def run(self, inputs: Mapping[Value, Array]) -> Computed:
        outputs = self._file.run([inputs[binding.value] for binding in self._network.inputs])
        yield from dict(zip((binding.value for binding in self._network.outputs), outputs)).items()

    def _new_probes(self, fed: Mapping[Value, Array]) -> list[ProbeNetwork]:
        if self._release == OLDEST_RELEASE:
            return probes_for_2008(self._network, self._shown, fed)
        return [ProbeNetwork(self._network, self._shown, fed, for_device=True)]

    def run_layers(self, inputs: Mapping[Value, Array], fed: Mapping[Value, Array]) -> Computed:
        if is_new := (cut := frozenset(fed)) not in self._probes:
            self._probes[cut] = self._new_probes(fed), self._started()
        probes, runner = self._probes[cut]
        for probe in probes:
            try:
                if is_new or len(probes) > 1:
                    write_network(probe.network, stream := io.BytesIO(), self._release)
                    runner.load(stream.getbuffer(), probe.network)
                outputs = runner.run(list(probe.inputs_from({**inputs, **fed}).values()))
            except (NetworkError, RunnerError) as error:
                raise NoProbeError(f"only the outputs could be compared, since a probe file failed: {error}") from error
            for value, array in zip(probe.shown, outputs):
                yield value, array.reshape(value.shape)
