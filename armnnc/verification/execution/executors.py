"""What runs the file: the reference pass, or a real Arm NN. Both give tensors, and judge nothing."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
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

Tensors = Mapping[Value, Array]
# Is shown each tensor as it is computed, so that none has to be kept.
Viewer = Callable[[Value, Array], None]


class NoProbeError(Exception):
    """The real Arm NN does not run a probe file."""


class FileRunner(ABC):
    accelerated = False

    @abstractmethod
    def where(self) -> str:
        """For the verdict."""

    @abstractmethod
    def run(self, inputs: Tensors, see: Viewer) -> None:
        """Runs the file as it is. `see` gets at least the outputs."""

    @abstractmethod
    def run_layers(self, inputs: Tensors, fed: Tensors, see: Viewer) -> None:
        """`see` gets at least the outputs and the paired values. Later layers read those in `fed` in their place."""


class ReferenceRunner(FileRunner):
    def __init__(self, network: Network) -> None:
        self._network, self._interpreter = network, Interpreter(network)

    def where(self) -> str:
        return "layer by layer"

    def run(self, inputs: Tensors, see: Viewer) -> None:
        self.run_layers(inputs, {}, see)

    def run_layers(self, inputs: Tensors, fed: Tensors, see: Viewer) -> None:
        def observe(value: Value, array: Array) -> Array:
            see(value, array)
            return fed.get(value, array)

        outputs = self._interpreter.run([inputs[binding.value] for binding in self._network.inputs], observe)
        for value, array in dict(zip((binding.value for binding in self._network.outputs), outputs)).items():
            if value.producer is None:
                see(value, array)


class ArmnnRunner(FileRunner):
    """Arm NN shows only a file's outputs, so inner tensors come from probe files. Each file keeps its own process."""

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
        self._settings = RunnerOptions(
            backends=backends,
            fp16=options.runner_fp16,
            fast_math=options.runner_fast_math,
            timeout=options.runner_timeout,
        )
        self._shown = [*paired, *(binding.value for binding in network.outputs)]
        self._probes: dict[frozenset[Value], tuple[list[ProbeNetwork], Runner]] = {}
        content = map_file(path)
        is_oldest = not Decoder(content).read().schemes.constants_as_inputs
        self._release = OLDEST_RELEASE if is_oldest else RELEASES[-1]
        self._file = self._started()
        self._file.load(content, network)

    def where(self) -> str:
        backends = ", ".join(self._settings.backends)
        details = self._file.describe().replace(f" on {backends}", "").replace(" (", ", ").rstrip(")")
        return f"layer by layer on Arm NN's {backends}" + ("" if details == "Arm NN" else f" ({details})")

    def _started(self) -> Runner:
        return self._stack.enter_context(Runner(self._command, self._settings))

    def run(self, inputs: Tensors, see: Viewer) -> None:
        outputs = self._file.run([inputs[binding.value] for binding in self._network.inputs])
        for value, array in dict(zip((binding.value for binding in self._network.outputs), outputs)).items():
            see(value, array)

    def run_layers(self, inputs: Tensors, fed: Tensors, see: Viewer) -> None:
        if is_new := (cut := frozenset(fed)) not in self._probes:
            if self._release == OLDEST_RELEASE:
                probes = probes_for_2008(self._network, self._shown, fed)
            else:
                probes = [ProbeNetwork(self._network, self._shown, fed)]
            self._probes[cut] = probes, self._started()
        probes, runner = self._probes[cut]
        for probe in probes:
            try:
                if is_new or len(probes) > 1:
                    write_network(probe.network, stream := io.BytesIO(), self._release)
                    runner.load(stream.getbuffer(), probe.network)
                outputs = runner.run(probe.inputs_from({**inputs, **fed}))
            except (NetworkError, RunnerError) as error:
                raise NoProbeError(str(error)) from error
            for value, array in zip(probe.shown, outputs):
                see(value, array)
