"""Lowerings by operator. A lowering's signature is its specification.

After the builder come the operator's inputs, in order. `Value` takes any tensor. `Ints`, `Array`, `int` and
`float` take one that is known at conversion time; `Lengths` and `Size` also take integers that only a run tells.
Keyword-only parameters are the attributes; one that the signature does not name, or that does not fit its annotation,
is a refusal. The keyword `node` asks for the format's context of the node.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from math import inf
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from armnnc.builder import Builder, offsets
from armnnc.builder.lengths import Length, OpenLengthError, Size
from armnnc.builder.padded import broadcast_sizes, elementwise, open_axes, plain, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require, with_size
from armnnc.network.tensor import Array
from armnnc.parsers.traits import Factors, OpProperties, OpTrait, Ranks

Ints = tuple[int, ...]
Lengths = tuple[Size, ...]
F = TypeVar("F", bound=Callable[..., Any])

NOT_CONVERTED = "armnnc does not convert this operator"
_MAX_LISTED = 1 << 16


class NotConstantError(UnsupportedModelError):
    """An operand decides the graph's structure, but is known only at run time."""

    def __init__(self, what: str, value: Value) -> None:
        super().__init__(f"{what} must be constant")
        self.value = value


def known(value: Value, what: str) -> Array:
    if not value.is_constant:
        raise NotConstantError(what, value)
    return value.data


def _whole_numbers(value: Value, what: str) -> Ints:
    data = known(value, what)
    require(np.isfinite(data).all(), f"{what} must be finite")
    require(data.size <= _MAX_LISTED, f"{what} has {data.size:,} entries")
    return tuple(map(int, data.ravel().tolist()))


def lengths_in(b: Builder, value: Value, what: str) -> Lengths:
    if value.is_constant or not (value.data_type.is_wide_integer and offsets.can_read(value)):
        return _whole_numbers(value, what)
    return tuple(offsets.entries_in(b, value).flat)


@contextmanager
def blaming(operands: Mapping[str, Value | None]) -> Iterator[None]:
    """If an open length is refused in this block, the first of these that is known only at run time is the cause."""
    try:
        yield
    except OpenLengthError as error:
        for name, value in operands.items():
            if type(value) is Value and not value.is_constant:
                raise NotConstantError(name, value) from error
        raise


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (UnionType, Union) else (annotation,)


def _takes_lengths(parameter: inspect.Parameter) -> bool:
    return not {Lengths, Length}.isdisjoint(_alternatives(parameter.annotation))


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (UnionType, Union):
        return any(_fits(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (tuple, Sequence):
        # A forest's lists have millions of entries, so one of each type stands for the others.
        samples = {type(item): item for item in value}.values() if isinstance(value, tuple) else None
        return samples is not None and all(_fits(item, arguments[0]) for item in samples)
    return annotation is Any or isinstance(value, (int, float) if annotation is float else annotation)


def _check_attribute(parameter: inspect.Parameter, value: Any) -> None:
    if not _fits(value, parameter.annotation):
        shown = f"{value!r:.60}" if isinstance(value, int | float | str | tuple) else type(value).__name__
        is_choice = get_origin(parameter.annotation) is Literal
        raise UnsupportedModelError(
            f"the {parameter.name} {shown} is not supported"
            if is_choice
            else f"the attribute {parameter.name} has the wrong type: it is {shown}"
        )


def _operand(b: Builder, parameter: inspect.Parameter, value: Value | None) -> Any:
    options, name = _alternatives(parameter.annotation), parameter.name
    if value is None:
        require(NoneType in options or parameter.default is not parameter.empty, f"the input {name} is missing")
        return None if parameter.default is parameter.empty else parameter.default
    if Value in options:
        return value
    if Lengths in options:
        return lengths_in(b, value, name)
    if Length in options and not value.is_constant:
        require(value.size == 1, f"{name} must be a single number, not of shape {list(value.shape)}")
        return lengths_in(b, value, name)[0]
    if Ints in options:
        return _whole_numbers(value, name)
    data = known(value, name)
    require(int not in options or np.isfinite(data).all(), f"{name} must be finite")
    if int in options or float in options:
        require(data.size == 1, f"{name} must be a single number, not of shape {list(data.shape)}")
        return options[0](data.item())
    return data


class Lowering:
    """One function for one operator."""

    def __init__(self, function: Callable[..., Any], since: int, limits: str, properties: OpProperties) -> None:
        self.function, self.since, self.limits, self.properties = function, since, limits, properties
        self.traits = properties.traits

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        return {each.name: each for each in self._parameters if each.kind is each.KEYWORD_ONLY}

    @cached_property
    def _inputs(self) -> list[inspect.Parameter]:
        return [each for each in self._parameters if each.kind is not each.KEYWORD_ONLY]

    @property
    def _settings(self) -> list[inspect.Parameter]:
        return [each for each in self._inputs if Value not in (each.annotation, *get_args(each.annotation))]

    @property
    def constant_inputs(self) -> list[str]:
        return [each.name for each in self._settings if not _takes_lengths(each)]

    def position_of(self, name: str) -> int:
        return [each.name for each in self._inputs].index(name)

    def takes_data_at(self, position: int) -> bool:
        """Whether that input is a tensor to compute with, rather than a setting such as a list of axes."""
        return bool(self._inputs) and self._inputs[min(position, len(self._inputs) - 1)] not in self._settings

    def check_attributes(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in self.attributes or name == "node"]:
            raise UnsupportedModelError(f"the attribute {', '.join(unknown)} is not supported")

    def __call__(self, b: Builder, inputs: Sequence[Value | None], attributes: dict[str, Any], node: Any) -> list[Any]:
        given = [value for value in inputs if value]
        if OpTrait.OPEN_LENGTHS in self.traits or not any(map(open_axes, given)):
            return self._apply(b, inputs, attributes, node)
        is_per_item = OpTrait.PER_ITEM in self.traits and [
            list(open_axes(each)) for each in given if open_axes(each)
        ] == [[0]]
        if not (OpTrait.ELEMENTWISE in self.traits or (is_per_item and open_axes(given[0]))):
            raise OpenLengthError("armnnc cannot apply this operator to a tensor whose length depends on the data")
        if not is_per_item:
            broadcast_sizes(b, *map(sizes_of, given))
        results = self._apply(b, [value and plain(b, value) for value in inputs], attributes, node)
        if is_per_item:
            return [with_sizes(b, each, with_size(each.shape, 0, sizes_of(given[0])[0])) for each in results]
        return [elementwise(b, each, given) for each in results]

    def _apply(self, b: Builder, inputs: Sequence[Value | None], attributes: dict[str, Any], node: Any) -> list[Any]:
        fixed = [each for each in self._inputs if each.kind is not each.VAR_POSITIONAL]
        operands = [_operand(b, each, inputs[at] if at < len(inputs) else None) for at, each in enumerate(fixed)]
        further = inputs[len(fixed) :]
        if len(fixed) < len(self._inputs):
            operands += [_operand(b, self._inputs[-1], value) for value in further]
        elif any(further):
            raise UnsupportedModelError(f"armnnc supports only its first {len(fixed)} inputs, and it has {len(inputs)}")
        for name, value in attributes.items():
            _check_attribute(self.attributes[name], value)
        attributes = attributes | ({"node": node} if "node" in self.attributes else {})
        for name, parameter in self.attributes.items():
            require(name in attributes or parameter.default is not parameter.empty, f"the attribute {name} is missing")
        with blaming({each.name: value for each, value in zip(fixed, inputs) if _takes_lengths(each)}):
            result = self.function(b, *operands, **attributes)
        return [result] if isinstance(result, Value) else list(result)


class Registry:
    def __init__(self) -> None:
        self.lowerings: dict[str, list[Lowering]] = {}

    def __call__(
        self,
        *operators: str,
        since: int = 1,
        limits: str = "",
        traits: OpTrait = OpTrait.NONE,
        ranks: Ranks = (),
        clamp: tuple[float, float] = (-inf, inf),
        factors: Factors | None = None,
    ) -> Callable[[F], F]:
        """`limits` is for the docs. `OpProperties` explains the keywords after it."""
        properties = OpProperties(traits, ranks, clamp, factors or Factors())

        def register(function: F) -> F:
            for operator in operators:
                self.lowerings.setdefault(operator, []).append(Lowering(function, since, limits, properties))
            return function

        return register

    def find(self, operator: str, version: int = 1) -> Lowering | None:
        usable = [each for each in self.lowerings.get(operator, ()) if each.since <= version]
        return max(usable, key=lambda each: each.since, default=None)

    def properties_of(self, operator: str) -> OpProperties:
        """Those of its newest lowering."""
        found = self.find(operator, sys.maxsize)
        return found.properties if found else OpProperties()

    def traits_of(self, operator: str) -> OpTrait:
        return self.properties_of(operator).traits

    def limits(self) -> dict[str, str]:
        """Each operator, with what it cannot do."""
        table = {}
        for operator, lowerings in sorted(self.lowerings.items()):
            constants = dict.fromkeys(name for each in lowerings for name in each.constant_inputs)
            phrases = [f"constant {', '.join(constants)}"] if constants else []
            table[operator] = "; ".join([*phrases, *dict.fromkeys(each.limits for each in lowerings if each.limits)])
        return table
