"""Finds the masks, the lengths and the positions among a model's inputs."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from armnnc import network as nn
from armnnc.contract.trials import Trials, as_real, ending_at, outputs_of
from armnnc.contract.uses import applies_weights, inputs_behind, is_pointwise, readers_after
from armnnc.errors import UsageError
from armnnc.network import Binding, ComparisonOperation, Layer, Network, Trait, Value
from armnnc.network.contract import HIDDEN_SCORE, AnyRole, Contract, Data, Length, Mask, Picture, Positions
from armnnc.network.graph import ancestors
from armnnc.network.names import words_in
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored
from armnnc.samples.generated import mask_to_try
from armnnc.samples.names import find_by_name, signature_aliases

STATED_ROLES: dict[str, AnyRole] = {
    "data": Data(),
    "mask": Mask(1, 0),
    "inverted-mask": Mask(0, 1),
    "additive-mask": Mask(0, HIDDEN_SCORE),
    "positions": Positions(),
    "length": Length(),
}
# A score that falls by so much has no share left that float32 could show.
_HIDING_FALL = 80
_POSITION_WORDS = {"position", "positions"}
# `pos` is also a part of speech, and a place in space.
_BESIDE_POS = {"pos", "input", "id", "ids", "cache", "start", "token", "seq", "idx", "index", "serving", "default"}


def is_named_as_positions(name: str) -> bool:
    words = words_in(name)
    return bool(words & _POSITION_WORDS) or ("pos" in words and words <= _BESIDE_POS)


def stated_names(network: Network, roles: Mapping[str, str]) -> dict[str, str]:
    """The words of --role, by the name of the binding."""
    names, aliases = [each.name for each in network.inputs], signature_aliases(network)
    return {names[find_by_name(aliases.get(name, name), names, "input")]: word for name, word in roles.items()}


def as_stated(network: Network, roles: Mapping[str, str]) -> Contract:
    """With every input, and the roles that the user has given."""
    contract = network.contract
    contract = contract.but(inputs={name: contract.input(name) for name, _, _ in network.inputs})
    bindings = {each.name: each for each in network.inputs}
    for name, word in stated_names(network, roles).items():
        if word not in STATED_ROLES:
            raise UsageError(f"a role is one of {', '.join(STATED_ROLES)}, not {word!r}")
        if not isinstance(own := contract.input(name).role, Data | Picture):
            raise UsageError(f"input {name!r} is {own.kind}, so it takes no other role")
        role = STATED_ROLES[word]
        if isinstance(role, Mask) and not _can_hold(bindings[name], role):
            raise UsageError(f"input {name!r} is {bindings[name].info.data_type.name}, so it is no {word}")
        contract = contract.with_input(name, role=role)
    return contract


def found(network: Network, trials: Trials, stated: Mapping[str, str]) -> Contract:
    contract, settled = network.contract, stated_names(network, stated)
    live = network.ending_at(network.outputs)
    attention = _attention(live)
    for binding in network.inputs:
        own = contract.input(binding.name)
        if binding.name in settled or not isinstance(own.role, Data):
            continue
        is_index = any(each.reason == "table" for each in own.limits)
        mask = None if is_index else _as_mask(live, binding, attention, trials)
        # Counts are summed and multiplied too, so only what is called a mask is asked this.
        is_named = binding.info.data_type.is_wide_integer and mask_to_try(network, binding)
        if not (mask or is_index) and is_named and _is_counted_and_gates(live, binding.value):
            mask = Mask()
        if role := mask or _as_count(live, binding):
            contract = contract.with_input(binding.name, role=role)
    return contract


def _attention(network: Network) -> set[Layer]:
    """Each Softmax whose result weights other values."""
    softmaxes = [layer for layer in network.layers if isinstance(layer.descriptor, nn.SoftmaxDescriptor)]
    if not softmaxes:
        return set()
    weighting = (
        layer
        for layer in network.layers
        if (Trait.MULTIPLIES in layer.traits or layer.descriptor.choice is nn.BinaryOperation.Mul)
        and not layer.inputs[1].is_constant
    )
    behind = ancestors(value for layer in weighting for value in layer.inputs)
    return {layer for layer in softmaxes if layer.output in behind}


def first_softmax(network: Network, mask: Value, among: Collection[Layer] | None = None) -> Layer | None:
    """That the input reaches without meeting weights."""
    reached = (layer for layer, _ in readers_after(network, mask, lambda layer: not applies_weights(layer)))
    softmaxes = (layer for layer in reached if isinstance(layer.descriptor, nn.SoftmaxDescriptor))
    return next((layer for layer in softmaxes if among is None or layer in among), None)


def _is_content(network: Network, value: Value) -> bool:
    """Whether weights are applied to it as it is, as to tokens that a model makes its own mask from."""

    own = {value}
    for layer in network.layers:
        if all(each.is_constant or each in own for each in layer.inputs):
            own.update(layer.outputs)

    def keeps_it(layer: Layer) -> bool:
        is_alone = Trait.PLACES in layer.traits or layer.outputs[0] in own
        return is_pointwise(layer) and is_alone and Trait.COMPARES not in layer.traits and not applies_weights(layer)

    return any(applies_weights(layer) for layer, _ in readers_after(network, value, keeps_it))


def _is_counted_and_gates(network: Network, value: Value) -> bool:
    """As a mask outside attention is: it is summed to a length, and multiplies other values or is tested as a flag."""

    def moves(layer: Layer) -> bool:
        return Trait.PLACES in layer.traits or isinstance(layer.descriptor, nn.CastDescriptor)

    readers = [layer for layer, _ in readers_after(network, value, moves)]
    sums = [
        layer
        for layer in readers
        if layer.descriptor.choice is nn.ReduceOperation.Sum
        or (Trait.MULTIPLIES in layer.traits and not applies_weights(layer))
    ]

    def gates(layer: Layer) -> bool:
        constants = [each.data for each in layer.inputs if each.is_constant]
        if Trait.COMPARES in layer.traits:
            return bool(constants) and bool(np.isin(constants[0], (0, 1)).all())
        return layer.descriptor.choice is nn.BinaryOperation.Mul and not constants

    return bool(sums) and (
        any(map(gates, readers)) or any(comparisons_with_places(network, each.output) for each in sums)
    )


def _can_hold(binding: Binding, mask: Mask) -> bool:
    return mask.hidden >= 0 or binding.info.data_type.is_float or binding.info.is_scaled


def _as_mask(network: Network, binding: Binding, attention: Collection[Layer], trials: Trials) -> Mask | None:
    """An input is a mask if one number in place of another makes some scores of an attention fall, and none rise."""
    softmax = first_softmax(network, binding.value, attention) if attention and binding.value.size > 1 else None
    if softmax is None or _is_content(network, binding.value):
        return None
    scores = ending_at(network, softmax.inputs)
    if inputs_behind(softmax.inputs[0], lambda layer: True) == {binding.value} and binding.info.data_type.is_float:
        return None  # it holds the scores themselves

    def scores_with(sample: Sample, values: Array) -> Array:
        (stored,) = outputs_of(scores, sample | {binding.name: as_stored(binding, values)}).values()
        return np.asarray(np.nan_to_num(as_real(scores.outputs[0], stored), nan=-1e30).clip(-1e30, 1e30))

    def hides(sample: Sample, mask: Mask) -> bool:
        shape = binding.info.shape
        only_last = np.broadcast_to(np.where(np.arange(shape[-1]) == shape[-1] - 1, mask.seen, mask.hidden), shape)
        change = scores_with(sample, only_last) - scores_with(sample, np.full(shape, mask.seen))
        return bool(-change.min() >= max(_HIDING_FALL, 2 * change.max()))

    def convention(draw: Callable[[int], Sample]) -> Mask | None:
        masks = (role for role in STATED_ROLES.values() if isinstance(role, Mask) and _can_hold(binding, role))
        sample = draw(0)
        return next((mask for mask in masks if hides(sample, mask)), None)

    return trials.on_a_sample(network, convention)


def _counts(value: Value) -> bool:
    """Whether it is a constant that numbers the places along an axis."""
    if not value.is_constant:
        return False
    numbers = np.unique(value.data)
    return len(numbers) > 1 and abs(numbers[0]) <= 1 and bool((np.diff(numbers) == 1).all())


def comparisons_with_places(network: Network, value: Value) -> list[Layer]:
    """Those that hold what is computed from the input against 0, 1, 2 and so on."""

    def passes(layer: Layer) -> bool:
        return is_pointwise(layer) and Trait.COMPARES not in layer.traits and not applies_weights(layer)

    readers = (layer for layer, _ in readers_after(network, value, passes))
    return [
        layer
        for layer in readers
        if isinstance(layer.descriptor, nn.ComparisonDescriptor) and any(map(_counts, layer.inputs))
    ]


def _as_count(network: Network, binding: Binding) -> Length | Positions | None:
    """An integer that says which places come before it. Testing places for equality may be a one-hot code."""
    if not binding.info.data_type.is_wide_integer:
        return None
    tests = (ComparisonOperation.Equal, ComparisonOperation.NotEqual)
    if all(layer.descriptor.choice in tests for layer in comparisons_with_places(network, binding.value)):
        return None
    return Positions() if is_named_as_positions(binding.name) else Length()
