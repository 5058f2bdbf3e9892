"""All that armnnc knows of the runtime that a file is for, with no Arm NN at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from armnnc.errors import UnsupportedModelError, UsageError
from armnnc.network import DataType, Descriptor, Layer, Network, TensorInfo
from armnnc.platforms import DEFAULT_RELEASE, OLDEST_RELEASE, RELEASES
from armnnc.target.accelerated import CPU_ACC, GPU_ACC
from armnnc.target.cautions import float16_build, host_float16, softmax_on_sme
from armnnc.target.cpu_ref import CPU_REF
from armnnc.target.fault import Fault, Workaround
from armnnc.target.faults import faults_of
from armnnc.target.releases import VALUES_SINCE, missing_in
from armnnc.target.rules import Rule

BACKENDS = {"CpuRef": CPU_REF, "CpuAcc": CPU_ACC, "GpuAcc": GPU_ACC}


class Declined(NamedTuple):
    layer: Layer
    rule: Rule


@dataclass(frozen=True)
class Target:
    """The oldest release to run on, and the back ends. Answers: does it load, is it declined, is it miscomputed."""

    release: str = DEFAULT_RELEASE
    backends: tuple[str, ...] = tuple(BACKENDS)
    # The one to be fastest on, where a form that suits one costs another.
    preferred: str | None = None

    def __post_init__(self) -> None:
        if self.release not in RELEASES:
            raise UsageError(f"the target must be one of {', '.join(RELEASES)}, not {self.release!r}")

    @property
    def counts_instructions(self) -> bool:
        """Whether a rewrite may add a launch on GpuAcc to save CpuAcc much work."""
        return self.preferred != "GpuAcc"

    @property
    def counts_launches(self) -> bool:
        """If not, a rewrite may add any launches on GpuAcc to save CpuAcc a little."""
        return self.preferred != "CpuAcc"

    @property
    def removes_reshapes(self) -> bool:
        """Whether its CpuAcc drops the Reshapes between layers, so that they cost nothing."""
        return self.release > OLDEST_RELEASE

    @property
    def takes_weights_as_inputs(self) -> bool:
        """Otherwise they are part of their layer."""
        return self.release > OLDEST_RELEASE

    @property
    def widens_constants(self) -> bool:
        """Whether it folds a Dequantize into the constant before it, as it loads a file."""
        return self.release > OLDEST_RELEASE

    @property
    def binds_integers_anywhere(self) -> bool:
        """The oldest release binds an output of integers only if it is the first."""
        return self.release > OLDEST_RELEASE

    @property
    def has_signed64(self) -> bool:
        return self.release >= VALUES_SINCE["DataType.Signed64"]

    def has(self, kind: type[Descriptor]) -> bool:
        return kind.since <= self.release

    def on(self, *backends: str) -> "Target":
        return Target(self.release, backends, self.preferred)

    def loads(self, layer: Descriptor, outputs: Sequence[TensorInfo]) -> bool:
        return missing_in(self.release, layer, outputs) is None

    def require_loads(self, layer: Descriptor, outputs: Sequence[TensorInfo]) -> None:
        if missing := missing_in(self.release, layer, outputs):
            raise UnsupportedModelError(f"Arm NN {self.release} has no {missing}")

    def takes_type(self, layer: Descriptor, data_type: DataType) -> bool:
        return all(data_type in BACKENDS[name].types(layer) for name in self.backends)

    def broken_rules(self, layer: Layer) -> list[Rule]:
        return [rule for name in self.backends for rule in BACKENDS[name].broken_by(layer)]

    def accepts(self, layer: Layer, *, at_any_rank: bool = False) -> bool:
        """With `at_any_rank`, what the last passes mend does not count."""
        return all(at_any_rank and rule.is_mended_later for rule in self.broken_rules(layer))

    def declined(self, network: Network) -> list[Declined]:
        """Each layer that some back end does not take, with the first rule that it breaks."""
        return [Declined(layer, rule) for layer in network.live_layers() for rule in self.broken_rules(layer)[:1]]

    def _faults_of(self, layer: Layer) -> list[Fault]:
        return [fault for fault in faults_of(layer) if fault.concerns(self.release, self.backends)]

    def miscomputed(self, network: Network) -> list[tuple[Layer, Fault]]:
        """The layers that are accepted and then go wrong, on this release or a later one."""
        readers = network.readers()
        candidates = ((layer, fault) for layer in network.layers for fault in self._faults_of(layer))
        return [(layer, fault) for layer, fault in candidates if fault.applies(layer, readers)]

    def workarounds(self, network: Network) -> dict[Layer, Workaround]:
        """What to do first about each layer that would be declined or miscomputed, where something can be done."""
        readers = network.readers()
        found = {}
        for layer in network.layers:
            ways = [way for name in self.backends for way in BACKENDS[name].workarounds(layer)]
            ways += [
                fault.workaround
                for fault in self._faults_of(layer)
                if fault.workaround is not Workaround.NEVER_EMITTED
                and (fault.precaution or fault.applies)(layer, readers)
            ]
            if ways:
                found[layer] = ways[0]
        return found

    def cautions(self, network: Network, *, brief: bool = False) -> list[str]:
        """What the build or the host must mind. If `brief`, only what concerns every user of these back ends."""
        of_some_hosts = () if brief else (*host_float16(network), *softmax_on_sme(network, self.backends))
        return [*float16_build(network, self.backends), *of_some_hosts]
