"""Finds the rule for a node that reads a padded tensor or an open length, and applies it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from armnnc.builder import Builder
from armnnc.errors import UnsupportedModelError
from armnnc.network import BinaryOperation, Trait, Value
from armnnc.network.ranges import may_be_infinite
from armnnc.network.shapes import require
from armnnc.parsers.padded.lengths import Length, Size
from armnnc.parsers.padded.operations import broadcast_sizes, refuse
from armnnc.parsers.padded.values import (
    Padded,
    Sizes,
    as_sizes,
    has_finite_padding,
    holds_positions,
    plain,
    sizes_of,
    with_sizes,
)
from armnnc.parsers.registry import known
from armnnc.parsers.source import Node
from armnnc.parsers.traits import OpTrait

Inputs = Sequence[Value | None]
_MAX_SIZES = 64


@dataclass(frozen=True)
class Call:
    """A node and its inputs. `lower` is its ordinary lowering."""

    b: Builder
    node: Node
    inputs: Inputs
    attributes: dict[str, Any]
    lower: Callable[[list[Value | None]], Sequence[Value | None]]

    @property
    def operator(self) -> str:
        return self.node.operator

    def __getitem__(self, position: int) -> Any:
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def given(self) -> list[Value]:
        return [value for value in self.inputs if value]

    def ordinary(self, changed: dict[int, Value] | None = None) -> Inputs:
        """The results of the node if its padding were data, or with other inputs at some positions."""
        inputs = [(changed or {}).get(position, value) for position, value in enumerate(self.inputs)]
        return self.lower([value and plain(self.b, value) for value in inputs])

    def sizes(self, position: int, name: str) -> list[Size] | None:
        """Of that input or, where older versions have it so, of the attribute with that name."""
        if (value := self[position]) is None:
            return list(self.attributes[name]) if self.attributes.get(name) is not None else None
        require(value.data_type.is_wide_integer, f"{name} must be integers")
        return list((value.entries if isinstance(value, Sizes) else known(value, name)).ravel().tolist())

    def paired(self, first: tuple[int, str], second: tuple[int, str]) -> list[tuple[Size, Size]]:
        """Two lists of sizes, side by side."""
        left, right = self.sizes(*first) or [], self.sizes(*second) or []
        require(len(left) == len(right) <= self[0].rank, f"{first[1]} and {second[1]} do not fit the tensor")
        return list(zip(left, right))

    def numbers(self, position: int, name: str) -> list[int] | None:
        sizes = self.sizes(position, name)
        if sizes and any(isinstance(size, Length) for size in sizes):
            refuse(f"takes its {name} from an axis")
        return sizes  # type: ignore[return-value]

    def number(self, position: int, name: str) -> float:
        """The real value of that input or attribute; 0 if there is none."""
        if not (value := self[position]) or not value.size:
            return float(self.attributes.get(name, 0))
        require(value.size == 1, f"{name} must be a single number")
        return float(known(self.b.dequantize(value), name).item())

    def sized(self, sizes: Sequence[Size], results: Inputs | None = None, *, moves: bool = False) -> Inputs:
        """The ordinary results, which have those sizes. `moves` says that their elements are the first input's."""
        positions = moves and holds_positions(self[0])
        return [each and with_sizes(self.b, each, sizes, positions) for each in results or self.ordinary()]


Rule = Callable[[Call], Value | Inputs | None]


class Rules:
    """For one format. A rule gives None where it cannot tell the result. A rule on sizes sees no padded tensor."""

    def __init__(self) -> None:
        self._on_tensors: dict[str, Rule] = {}
        self._on_sizes: dict[str, Rule] = {}
        self._by_properties: list[Rule] = [_elementwise, _by_its_lowering]

    def __call__(self, *operators: str, on_sizes: bool = False) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            (self._on_sizes if on_sizes else self._on_tensors).update(dict.fromkeys(operators, rule))
            return rule

        return register

    def by_properties(self, rule: Rule) -> Rule:
        """Registers a rule that is tried on any operator, and tells by the node's properties whether it applies."""
        self._by_properties.append(rule)
        return rule

    def apply(self, call: Call) -> Inputs:
        rules = [self._on_sizes.get(call.operator), _rearranged_sizes] if all(map(_is_sizes, call.given)) else []
        for rule in filter(None, [*rules, self._on_tensors.get(call.operator), *self._by_properties]):
            if (results := rule(call)) is not None:
                return _with_finite_padding(call, [results] if isinstance(results, Value) else results)
        if any(isinstance(value, Padded) for value in call.inputs):
            raise UnsupportedModelError(
                "armnnc cannot apply this operator to a tensor whose length depends on the data"
            )
        return call.ordinary()


def _keeps_finite(result: Value, inputs: Sequence[Value]) -> bool:
    """Whether the elementwise layers between the inputs and the result make no NaN or infinity of finite padding."""
    padded = {value.padded for value in inputs if isinstance(value, Padded)}

    @cache
    def reads_padding(value: Value) -> bool:
        return value in padded or (value not in inputs and any(map(reads_padding, value.operands)))

    @cache
    def is_finite(value: Value) -> bool:
        if value in padded or not value.data_type.is_float:
            return True
        if not reads_padding(value):
            return not may_be_infinite(value)
        divides = value.made_by and value.made_by.choice is BinaryOperation.Div and reads_padding(value.operands[1])
        return not (divides or Trait.PARTIAL in value.made_by_traits) and all(map(is_finite, value.operands))

    return is_finite(result)


def _with_finite_padding(call: Call, results: Inputs) -> Inputs:
    """Marks the results whose padding is finite because that of the inputs is."""
    traits = call.node.traits
    data = call.given[:1] if OpTrait.REARRANGES in traits else call.given
    if OpTrait.ELEMENTWISE in traits:
        data = [value for value in data if isinstance(value, Padded)]
    if traits & (OpTrait.ELEMENTWISE | OpTrait.REARRANGES | OpTrait.JOINS) and all(map(has_finite_padding, data)):
        for result in (result for result in results if isinstance(result, Padded)):
            result.is_finite |= OpTrait.ELEMENTWISE not in traits or _keeps_finite(result.padded, call.given)
    return results


def _is_sizes(value: Value) -> bool:
    return isinstance(value, Sizes) or (value.is_constant and value.size <= _MAX_SIZES and not value.data_type.is_float)


def entries_of(value: Value) -> Any:
    return value.entries if isinstance(value, Sizes) else value.data.astype(object)


def _elementwise(call: Call) -> Inputs | None:
    return call.sized(broadcast_sizes(*map(sizes_of, call.given))) if OpTrait.ELEMENTWISE in call.node.traits else None


def _by_its_lowering(call: Call) -> Inputs | None:
    return call.lower(list(call.inputs)) if OpTrait.OPEN_LENGTHS in call.node.traits else None


def arithmetic(function: Callable[[Size, Size], Size | None]) -> Rule:
    def rule(call: Call) -> Value | None:
        first, second = call.given
        results = np.array(np.frompyfunc(function, 2, 1)(entries_of(first), entries_of(second)), object)
        return None if None in results.ravel().tolist() else as_sizes(call.b, results, first.data_type)

    return rule


def moved_sizes(call: Call, data: slice) -> Inputs | None:
    """For an operator that only moves the elements of those inputs: it moves their numbers in a list instead."""
    listed: list[Size] = []
    numbered = {}
    for position, value in enumerate(call.inputs):
        if value and position in range(len(call.inputs))[data]:
            numbers = len(listed) + np.arange(value.size).reshape(value.shape)
            numbered[position] = call.b.constant(numbers, value.data_type)
            listed += entries_of(value).ravel().tolist()
        elif isinstance(value, Sizes):
            return None
    table = np.array(listed, object)
    results = call.ordinary(numbered)
    if not all(each.data_type.is_wide_integer for each in results if each):
        return None
    return [each and as_sizes(call.b, table[each.data], each.data_type) for each in results]


def _rearranged_sizes(call: Call) -> Inputs | None:
    if OpTrait.JOINS in call.node.traits:
        return moved_sizes(call, slice(None))
    return moved_sizes(call, slice(1)) if OpTrait.REARRANGES in call.node.traits else None


RULES = {"onnx": Rules(), "tflite": Rules()}
