"""Writes a plan into a draft: the one that it was made on, or one of the same model at another size."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft, Note
from armnnc.network import Binding, Layer, Quantization, Trait, Value
from armnnc.network.graph import Origin, before_moves
from armnnc.network.record import Equalized, Int8Record
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter
from armnnc.quantizer.forms import Form, InFloat, Plain, Storage, rounded
from armnnc.quantizer.placement import INT8

# What is the same for a layer at every size: its node, its kind, and how many of that kind the node had before it.
Key = tuple[Origin, str, int]


def keys_of(layers: Iterable[Layer]) -> dict[Layer, Key]:
    counts: Counter[tuple[Origin, str]] = Counter()
    keys = {}
    for layer in layers:
        kind = layer.origin, layer.descriptor.variant
        keys[layer] = (*kind, counts[kind])
        counts[kind] += 1
    return keys


class Plan(NamedTuple):
    """All that the quantiser has decided. `inputs` and `outputs` have the scales of the int8 bindings."""

    forms: Mapping[Key, Form]
    inputs: Mapping[str, Quantization]
    outputs: Mapping[str, Quantization]
    # What it says of the calibration data.
    record: Int8Record
    notes: Sequence[Note] = ()


def _trimmed(exponents: Array) -> Array:
    """Without leading axes of 1."""
    return exponents.reshape(
        exponents.shape[next((axis for axis, size in enumerate(exponents.shape) if size > 1), -1) :]
    )


def _suits(storage: Storage, value: Value) -> bool:
    shape = () if storage.exponents is None else _trimmed(storage.exponents).shape
    return len(shape) <= value.rank and all(size in (1, own) for size, own in zip(shape[::-1], value.shape[::-1]))


def _source_node(value: Value) -> Origin | None:
    maker = before_moves(value).producer
    return maker.origin if maker else None


def _fits(form: Form, layer: Layer) -> bool:
    """At another size, a node may have become other layers."""
    if form.layer is layer:
        return True
    operands = list(zip(form.layer.inputs, layer.inputs))
    if len(form.takes) != len(layer.inputs) or any(
        (old.is_constant, old.data_type) != (new.is_constant, new.data_type) for old, new in operands
    ):
        return False
    if any(_source_node(old) != _source_node(new) for old, new in operands if not old.is_constant):
        return False
    if Trait.WEIGHTED in layer.traits and not all(np.array_equal(a.data, b.data) for a, b in operands if a.is_constant):
        return False
    return all(map(_suits, (*form.takes, form.gives), (*layer.inputs, layer.outputs[0])))


class InsertQuantization(Rewriter):
    """A reader that wants a tensor otherwise than it is held gets a Mul, or another rounding."""

    work: Plan

    def run(self) -> Draft:
        self._forms: dict[Layer, Form] = {}
        self._held: dict[Value, Storage] = {}
        for layer, key in keys_of(self.old.network.layers).items():
            form = self.work.forms.get(key)
            self._forms[layer] = form = form if form and _fits(form, layer) else self._unplanned(layer)
            self._held[layer.outputs[0]] = form.gives
        draft = super().run()
        record = self.work.record.but(equalized=self._equalized(draft))
        draft.network.record = draft.network.record.but(int8=record)
        return draft

    def _unplanned(self, layer: Layer) -> Form:
        """A Reshape that only this size has leaves its tensor as it is held. Anything else is in float."""
        held = self._held.get(layer.inputs[0], Storage())
        if isinstance(layer.descriptor, nn.ReshapeDescriptor) and _suits(held, layer.output):
            return (Plain if held.steps else InFloat)(layer, [held], held)
        return InFloat(layer, [Storage()] * len(layer.inputs), Storage())

    def _equalized(self, draft: Draft) -> Equalized:
        """The scaled source tensors, as Int8Record has them. Takes the marks off those that it cannot describe."""
        marks = self.old.marks
        scaled = {value: held.exponents for value, held in self._held.items() if held.exponents is not None}
        unscaled = {key for value in marks if value not in scaled for key in marks[value]}
        found: Equalized = {}
        for value, exponents in scaled.items():
            for key, view in marks.get(value, {}).items():
                if _trimmed(exponents).ndim == 1 and key not in unscaled:
                    found.setdefault(key, (list(view.shape), list(view.order), exponents.ravel().tolist()))
        for value in scaled:
            for key in marks.get(value, {}).keys() - found.keys():
                holder: Value | None = self.new[value]
                # Pruning has carried the mark up through the layers that only rearrange.
                while holder and draft.marks.get(holder, {}).pop(key, None) is not None:
                    holder = next(iter(holder.operands), None)
        return found

    def input(self, binding: Binding) -> Value:
        if (steps := self.work.inputs.get(binding.name)) is None:
            return super().input(binding)
        return self.b.draft.network.add_input(binding.name, binding.info.with_type(INT8, steps), binding.id)

    def operand(self, layer: Layer | None, value: Value) -> Value:
        wanted = self._forms[layer].takes[layer.inputs.index(value)] if layer else Storage()
        new = self.new.get(value, value)
        real = new if value.quantization else self.b.dequantize(new)
        has, wants = (
            _trimmed(np.ones(1, np.float32) if each.factors is None else each.factors)
            for each in (self._held.get(value, Storage()), wanted)
        )
        if not np.array_equal(has, wants):
            real = self.b.mul(real, wants / has)
        if wanted.steps and (wanted.steps != new.quantization or not isinstance(real.made_by, nn.DequantizeDescriptor)):
            real = rounded(self.b, real, wanted.steps)
        return real

    def output(self, binding: Binding) -> Value:
        steps, new = self.work.outputs.get(binding.name), self.new.get(binding.value)
        if steps is None:
            return super().output(binding)
        return new if new and new.quantization == steps else self.b.quantize(super().output(binding), INT8, steps)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        form = self._forms[layer]
        with self.b.precision(float16=False) if form.is_narrow else nullcontext():
            results = form.build(self.b, layer, inputs)
            return self.b.quantize(results[0], INT8, form.gives.steps) if form.gives.steps else results
