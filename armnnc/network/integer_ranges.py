"""The ranges of a network's integers, which decide where float32 is exact for them and where int32 overflows.

They follow forwards from the constants and the inputs. An index must lie inside its table, which bounds what it is
computed from too.
"""

from collections.abc import Callable, Mapping
from math import inf

from armnnc import network as nn
from armnnc.network import BinaryOperation, DataType, Layer, Network, Trait, Value
from armnnc.network.intervals import Interval, as_remainder, interval_of, of_type

EXACT_IN_FLOAT = 2**24
INT32 = of_type(DataType.Signed32)

# Ordinary numbers leave room to add a year of seconds. Those in int64 are ids and timestamps, so seldom negative.
ORDINARY_MAGNITUDE = 2**31 - 2**25
ORDINARY = {
    DataType.Signed32: Interval(-ORDINARY_MAGNITUDE, ORDINARY_MAGNITUDE),
    DataType.Signed64: Interval(-(2**24), ORDINARY_MAGNITUDE),
}
# Floats that become integers are coordinates, counts and the like.
ORDINARY_FROM_FLOAT = Interval(-(2**15), 2**15)
_KEEPS_EVERY_ELEMENT = (
    nn.ReshapeDescriptor,
    nn.TransposeDescriptor,
    nn.TileDescriptor,
    nn.ConcatDescriptor,
    nn.CastDescriptor,
)


def input_ranges(network: Network) -> dict[Value, Interval]:
    """Of the inputs that the contract has limits for."""
    stated = ((value, network.contract.input(name)) for name, _, value in network.inputs)
    return {value: Interval(*each.range) for value, each in stated if each.limits}


def is_cast_from_float(value: Value) -> bool:
    is_cast = isinstance(value.made_by, nn.CastDescriptor)
    return is_cast and value.data_type.is_wide_integer and value.operands[0].data_type.is_float


class IntegerRanges:
    """`given` has the ranges of some inputs. With `everywhere`, the floats that follow integers get ranges too.

    If they are `indexed`, indices are taken to lie in their tables. `from_float` is ordinary for a cast from a float.
    """

    def __init__(
        self,
        network: Network,
        given: Mapping[Value, Interval],
        *,
        everywhere: bool = False,
        indexed: bool = True,
        from_float: Interval = ORDINARY_FROM_FLOAT,
    ) -> None:
        self._network, self._given = network, given
        self._layers = network.layers if everywhere else self._layers_behind_integers()
        self._limits: dict[Value, float] = {}
        self._possible = self._followed(lambda value: INT32, INT32)
        if indexed:
            self._limit_indices()
            self._possible = self._followed(lambda value: INT32, INT32)
        self._ordinary = self._followed(lambda value: ORDINARY[value.data_type], from_float)
        self._from_floats = self._copies_of_floats()

    def possible(self, value: Value) -> Interval:
        """For any inputs that the file can be fed."""
        return self._possible(value)

    def ordinary(self, value: Value) -> Interval:
        return self._ordinary(value)

    def fits_float(self, value: Value) -> bool:
        return value in self._from_floats or self.possible(value).magnitude <= EXACT_IN_FLOAT

    def overflows(self, value: Value) -> bool:
        """Whether ordinary inputs can take it beyond int32."""
        return value.data_type.is_wide_integer and not self.ordinary(value).is_within(INT32)

    def _layers_behind_integers(self) -> list[Layer]:
        needed: set[Value] = set()
        found = []
        for layer in reversed(self._network.layers):
            if any(value.data_type.is_wide_integer or value in needed for value in layer.outputs):
                found.append(layer)
                is_bounded_anyway = Trait.MULTIPLIES in layer.traits and layer.inputs[0].data_type.is_float
                needed.update(() if is_bounded_anyway else layer.inputs)
        return found[::-1]

    def _followed(self, free: Callable[[Value], Interval], from_float: Interval) -> Callable[[Value], Interval]:
        known: dict[Value, Interval] = {}

        def limited(value: Value, found: Interval) -> Interval:
            limit = self._limits.get(value, inf)
            return found.clipped(Interval(-limit, limit))

        def of(value: Value) -> Interval:
            if value not in known:
                known[value] = interval_of(value, lambda operand: Interval())
            return known[value]

        def as_stored(value: Value) -> Interval:
            """An int32 of the source has wrapped round by the time that it is read."""
            is_wrapped = value.data_type is DataType.Signed32 and not of(value).is_within(INT32)
            return INT32 if is_wrapped else of(value)

        for _, _, value in self._network.inputs:
            usual = free(value) if value.data_type.is_wide_integer else of(value)
            known[value] = limited(value, self._given.get(value, usual))
        for layer in self._layers:
            for value in layer.outputs:
                found = interval_of(value, as_stored)
                known[value] = limited(value, found.clipped(from_float) if is_cast_from_float(value) else found)
        return of

    def _limit(self, value: Value, magnitude: float) -> None:
        if value.data_type.is_wide_integer and not value.is_constant:
            self._limits[value] = min(magnitude, self._limits.get(value, inf))

    def _limit_indices(self) -> None:
        for layer in reversed(self._network.layers):
            descriptor, output = layer.descriptor, layer.outputs[0]
            if isinstance(descriptor, nn.GatherDescriptor):
                self._limit(layer.inputs[1], layer.inputs[0].shape[descriptor.axis])
            if output not in self._limits or as_remainder(output):
                continue
            if isinstance(descriptor, _KEEPS_EVERY_ELEMENT):
                for value in layer.inputs:
                    self._limit(value, self._limits[output])
            elif isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
                for value, other in (layer.inputs, layer.inputs[::-1]):
                    self._limit(value, self._operand_limit(descriptor.operation, self._limits[output], other))

    def _operand_limit(self, operation: BinaryOperation, limit: float, other: Value) -> float:
        """The two terms of an index, such as row * width + column, do not cancel. Those of a difference may."""
        others = self._possible(other)
        if operation is BinaryOperation.Mul:
            return inf if others.has_zero else limit
        if operation is BinaryOperation.Add and not other.is_constant and others.magnitude > EXACT_IN_FLOAT:
            return limit
        return limit + others.magnitude if operation in (BinaryOperation.Add, BinaryOperation.Sub) else inf

    def _copies_of_floats(self) -> set[Value]:
        """However large, these integers are floats too."""
        found: set[Value] = set()
        for layer in self._layers:
            output = layer.outputs[0]
            joins = isinstance(layer.descriptor, nn.ConcatDescriptor)
            copies = joins or Trait.MOVES_DATA in layer.traits or isinstance(layer.descriptor, nn.CastDescriptor)
            data = layer.inputs if joins else layer.inputs[:1]
            fits = (value in found or self.possible(value).magnitude <= EXACT_IN_FLOAT for value in data)
            if is_cast_from_float(output) or (copies and output.data_type.is_wide_integer and all(fits)):
                found.add(output)
        return found
