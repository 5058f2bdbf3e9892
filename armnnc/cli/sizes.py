"""Which --shape, --dim and --set go to which model of a batch."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from armnnc.api.survey import Survey
from armnnc.options.conversion import Options


class Attempt(NamedTuple):
    options: Options
    notes: Sequence[str] = ()


def _without(
    options: Options, shapes: Collection[str | int], dims: Collection[str], fixed: Collection[str | int]
) -> Attempt:
    flags = [f"--shape {name}{'=' if name != '' else ''}{','.join(map(str, options.shapes[name]))}" for name in shapes]
    flags += [f"--dim {symbol}={','.join(map(str, options.sizes[symbol]))}" for symbol in dims]
    flags += [f"--set {name}" for name in fixed]
    kept = replace(
        options,
        shapes={name: shape for name, shape in options.shapes.items() if name not in shapes},
        dims={symbol: size for symbol, size in options.dims.items() if symbol not in dims},
        set_inputs={name: value for name, value in options.set_inputs.items() if name not in fixed},
    )
    return Attempt(kept, [f"{flag} does not fit this model, and is left out" for flag in flags])


def _changes_fixed_size(model: Survey, name: str | int, shape: Sequence[int | str]) -> bool:
    port = model.input_for(name, shape)
    declared = port.shape or () if port else ()
    return any(isinstance(fixed, int) and fixed != size for fixed, size in zip(declared, shape))


def _has_input(model: Survey, name: str | int) -> bool:
    ports = model.inputs or ()
    is_position = str(name).isdecimal() and int(name) < len(ports)
    return is_position or any(name in (port.name, port.signature_name or port.name) for port in ports)


def attempts_for(model: Survey, batch: Sequence[Survey], options: Options, own: Collection[str]) -> list[Attempt]:
    """A flag that fits no model stays, so that a slip of the pen gets its usual error. So do the model's `own`.

    A shape may overrule a model's fixed sizes. Where it does, a second attempt leaves it out.
    """
    if model.inputs is None:
        return [Attempt(options)]
    shapes = {
        name: shape
        for name, shape in options.shapes.items()
        if name not in own and any(each.input_for(name, shape) for each in batch)
    }
    dims = [symbol for symbol in options.dims if symbol not in own and any(each.has_symbol(symbol) for each in batch)]
    fixed = [name for name in options.set_inputs if name not in own and any(_has_input(each, name) for each in batch)]
    unfit = [name for name, shape in shapes.items() if not model.input_for(name, shape)]
    doubtful = [name for name, shape in shapes.items() if _changes_fixed_size(model, name, shape)]
    stated = {size for name, shape in options.shapes.items() if name not in unfit for size in shape}
    unknown = [symbol for symbol in dims if not (model.has_symbol(symbol) or symbol in stated)]
    absent = [name for name in fixed if not _has_input(model, name)]
    first = _without(options, unfit, unknown, absent)
    return [first, _without(options, unfit + doubtful, unknown, absent)] if doubtful else [first]
