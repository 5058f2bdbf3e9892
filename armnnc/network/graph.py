"""A network: an ordered list of layers over values with static shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple, TypeVar

from msgspec import to_builtins

from armnnc.errors import NetworkError
from armnnc.network.contract import Cache, Contract
from armnnc.network.descriptor import Descriptor
from armnnc.network.descriptors.special import StatesItsOutputs
from armnnc.network.record import Record
from armnnc.network.shapes import require
from armnnc.network.tensor import Array, ConstTensor, DataType, Quantization, Shape, TensorInfo
from armnnc.network.traits import Trait

_Kind = TypeVar("_Kind", bound=Descriptor)


class Origin(NamedTuple):
    """The node of the source model that a layer was made for."""

    location: str = ""
    tensor: str = ""


NO_ORIGIN = Origin()


class Value:
    """A tensor in a network: an input, a constant, or the output of a layer. Compared by identity."""

    __slots__ = ("constant", "info", "producer", "stored")

    def __init__(self, info: TensorInfo, producer: "Layer | None" = None, constant: ConstTensor | None = None) -> None:
        self.info = info
        self.producer = producer
        self.constant = constant
        # For a float constant that came from a quantised one: that one, so that a layer can stay quantised.
        self.stored: Value | None = None

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def rank(self) -> int:
        return len(self.info.shape)

    @property
    def size(self) -> int:
        return self.info.num_elements

    @property
    def data_type(self) -> DataType:
        return self.info.data_type

    @property
    def quantization(self) -> Quantization | None:
        return self.info.quantization

    @property
    def is_constant(self) -> bool:
        return self.constant is not None

    @property
    def data(self) -> Array:
        if self.constant is None:
            raise NetworkError("the value is not a constant")
        return self.constant.data

    @property
    def made_by(self) -> Descriptor | None:
        """The descriptor of the producing layer."""
        return self.producer.descriptor if self.producer else None

    @property
    def is_pinned(self) -> bool:
        return self.producer is not None and self.producer.pinned

    @property
    def made_by_traits(self) -> Trait:
        return self.producer.descriptor.traits if self.producer else Trait.NONE

    @property
    def operands(self) -> tuple["Value", ...]:
        """The inputs of the producing layer."""
        return self.producer.inputs if self.producer else ()

    def __repr__(self) -> str:
        return f"Value({self.info})"


class Layer:
    """A descriptor applied to values."""

    __slots__ = ("descriptor", "in_float16", "inputs", "name", "origin", "outputs", "pinned")

    def __init__(
        self,
        descriptor: Descriptor,
        inputs: Sequence[Value],
        infos: Sequence[TensorInfo],
        name: str = "",
        origin: Origin = NO_ORIGIN,
    ) -> None:
        self.descriptor = descriptor
        self.inputs = tuple(inputs)
        self.outputs = tuple(Value(info, self) for info in infos)
        self.name = name
        self.origin = origin
        # Whether the source computes it in float16. It is built in float32, and a pass narrows it.
        self.in_float16 = False
        # A pinned layer looks idle but is there on purpose, so no pass may remove it or look through it.
        self.pinned = False

    @property
    def traits(self) -> Trait:
        return self.descriptor.traits

    @property
    def kind(self) -> str:
        return self.descriptor.kind

    @property
    def output(self) -> Value:
        require(len(self.outputs) == 1, f"{self.kind} has {len(self.outputs)} outputs")
        return self.outputs[0]

    def descriptor_as(self, kind: type[_Kind]) -> _Kind:
        """For code that is only ever given layers of that kind."""
        assert isinstance(self.descriptor, kind)
        return self.descriptor

    def __repr__(self) -> str:
        return f"Layer({self.kind}, {self.name!r})"


# The layers that read each value, once for each input that it feeds. None stands for an output of the network.
Readers = defaultdict[Value, list[Layer | None]]


class Binding(NamedTuple):
    """An input or output, as applications find it."""

    name: str
    id: int
    value: Value

    @property
    def info(self) -> TensorInfo:
        return self.value.info


class LayerError(NetworkError):
    """A NetworkError that is one layer's fault."""

    layer: Layer


@contextmanager
def blaming(layer: Layer) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, ArithmeticError) as cause:
        error = LayerError(f"{layer.origin.location or f'layer {layer.name!r}'}, as {layer.kind}: {cause}")
        error.layer = layer
        raise error from cause


def infer_outputs(descriptor: Descriptor, inputs: Sequence[Value]) -> tuple[TensorInfo, ...]:
    try:
        inferred = descriptor.infer(*(value.info for value in inputs))
    except TypeError as error:
        raise NetworkError(f"{descriptor.kind} cannot take {len(inputs)} inputs") from error
    except NetworkError as error:
        raise NetworkError(f"{descriptor.kind}: {error}") from error
    return inferred if isinstance(inferred, tuple) else (inferred,)


def check_outputs(descriptor: Descriptor, inputs: Sequence[Value], outputs: Sequence[TensorInfo]) -> None:
    if not isinstance(descriptor, StatesItsOutputs):
        stated = [list(info.shape) for info in outputs]
        expected = [list(info.shape) for info in infer_outputs(descriptor, inputs)]
        skip = descriptor.unchecked_outputs
        require(stated[skip:] == expected[skip:], f"{descriptor.kind} gives shapes {expected}, not {stated}")


class Network:
    """Layers in an order in which they can run. The serializer adds the Input, Output and Constant layers."""

    def __init__(self) -> None:
        self.inputs: list[Binding] = []
        self.layers: list[Layer] = []
        self.outputs: list[Binding] = []
        # The file keeps these two where Arm NN does not look. The variants are the graphs that a Session and the
        # header run in place of this one.
        self.record = Record()
        self.variants: list[Network] = []

    @property
    def contract(self) -> Contract:
        return self.record.contract

    @contract.setter
    def contract(self, contract: Contract) -> None:
        self.record = self.record.but(contract=contract)

    @property
    def conversion(self) -> dict[str, Any]:
        """For a host of the user's own: the record as JSON values, with the input for each output in `kv_cache`."""
        caches = {cache.output: name for name, cache in self.contract.roles(Cache).items()}
        return {**to_builtins(self.record), "kv_cache": caches}

    def with_contract(self, contract: Contract) -> "Network":
        other = copy(self)
        other.contract = contract
        return other

    def ending_at(self, outputs: Iterable[Binding]) -> "Network":
        """The layers that lead to these outputs, with the same inputs."""
        part = copy(self)
        part.outputs = list(outputs)
        part.layers = part.live_layers()
        part.variants = []
        return part

    def add_input(self, name: str, info: TensorInfo, binding_id: int | None = None) -> Value:
        return self.bind_input(name, Value(info), binding_id)

    def bind_input(self, name: str, value: Value, binding_id: int | None = None) -> Value:
        self.inputs.append(Binding(name, len(self.inputs) if binding_id is None else binding_id, value))
        return value

    def add_constant(self, tensor: ConstTensor) -> Value:
        return Value(tensor.info, constant=tensor)

    def add_layer(
        self, descriptor: Descriptor, *inputs: Value, name: str = "", outputs: Sequence[TensorInfo] | None = None
    ) -> Layer:
        """`outputs` states data types and quantisation that differ from the inferred ones; shapes may not."""
        if outputs is None:
            outputs = infer_outputs(descriptor, inputs)
        else:
            check_outputs(descriptor, inputs, outputs)
        self.layers.append(Layer(descriptor, inputs, outputs, name))
        return self.layers[-1]

    def add_output(self, name: str, value: Value, binding_id: int | None = None) -> None:
        self.outputs.append(Binding(name, len(self.outputs) if binding_id is None else binding_id, value))

    def validate(self) -> None:
        """Arm NN drops dead layers before it checks the stated shapes, and Arm's converter leaves wrong ones there."""
        live = set(self.live_layers())
        for layer in self.layers:
            with blaming(layer):
                if layer in live:
                    check_outputs(layer.descriptor, layer.inputs, [value.info for value in layer.outputs])
                elif not isinstance(layer.descriptor, StatesItsOutputs):
                    infer_outputs(layer.descriptor, layer.inputs)

    def uses(self) -> Counter[Value]:
        """How many layer inputs and graph outputs read each value."""
        return Counter(self._reads())

    def readers(self) -> Readers:
        found: Readers = defaultdict(list)
        for layer in self.layers:
            for value in layer.inputs:
                found[value].append(layer)
        for binding in self.outputs:
            found[binding.value].append(None)
        return found

    def constants(self) -> list[Value]:
        return [value for value in dict.fromkeys(self._reads()) if value.is_constant]

    def live_layers(self) -> list[Layer]:
        """The layers that some output depends on."""
        needed = {binding.value for binding in self.outputs}
        live = []
        for layer in reversed(self.layers):
            if not needed.isdisjoint(layer.outputs):
                needed.update(layer.inputs)
                live.append(layer)
        return live[::-1]

    def _reads(self) -> Iterator[Value]:
        for layer in self.layers:
            yield from layer.inputs
        for binding in self.outputs:
            yield binding.value


def ancestors(values: Iterable[Value]) -> set[Value]:
    """These values, and all that they are computed from."""
    found = set(values)
    waiting = list(found)
    while waiting:
        new = set(waiting.pop().operands) - found
        found |= new
        waiting += new
    return found


def before_moves(value: Value) -> Value:
    while Trait.MOVES_DATA in value.made_by_traits:
        value = value.operands[0]
    return value


def only_passes_through(network: Network, given: Value, made: Value) -> bool:
    """As an encoder's keys do in a decoder: no other input adds anything to them."""
    others = {each.value for each in network.inputs} - {given}
    return others.isdisjoint(ancestors([made]))


def hosted_graphs(network: Network) -> list[tuple[int, Network]]:
    """Those that a Session and the header run, each with its number in the file."""
    return list(enumerate(network.variants, 1)) or [(0, network)]


def without_hidden_outputs(network: Network) -> Network:
    """As any host gets it, since Arm NN fails a run that leaves an output out."""
    hidden = network.contract.hidden_outputs
    plain = network.ending_at(each for each in network.outputs if each.name not in hidden)
    plain.contract = network.contract.but(guards={})
    return plain
