"""A merged decoder: an If on a Boolean input chooses between the first step, which has no past, and the later ones.

The later steps' branch serves the first token too, on empty caches. What only the first step computes, an encoder's
keys and values, goes into a graph of its own: the primer.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armnnc.builder.emitter import BOOL
from armnnc.contract.lowering import lowered
from armnnc.contract.trials import Trials
from armnnc.network.contract import Primed, StoredArray
from armnnc.network.graph import ancestors
from armnnc.network.tensor import Shape
from armnnc.options.conversion import Options
from armnnc.parsers.bindings import symbols_of
from armnnc.parsers.bound_tensors import BoundTensors
from armnnc.parsers.driver import Driver
from armnnc.parsers.feedback import usual_pairs
from armnnc.parsers.opening import Opening
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.source import Dimension

_UNREAD = Opening(drops_unused=True)


class Merged(NamedTuple):
    """`primed` has the input for each output of the primer."""

    flag: str
    step_options: Options
    primer_options: Options
    primed: dict[str, str]

    def primer(self, graph: Lowerable, at: Mapping[str, int]) -> Trials:
        trials = lowered(graph, self.primer_options, at, _UNREAD)
        trials.network.contract = trials.network.contract.but(is_primer=True)
        self.hide_flag(trials)
        return trials

    def mark_step(self, step: Trials) -> None:
        contract = step.network.contract
        for output, name in self.primed.items():
            contract = contract.with_input(name, role=Primed(output)) if name in contract.inputs else contract
        decoding = contract.decoding and contract.decoding.but(branch=self.flag)
        step.network.contract = contract.but(decoding=decoding)
        self.hide_flag(step)

    def hide_flag(self, trials: Trials) -> None:
        """The user has fixed nothing, so data may hold either value for it."""
        contract = trials.network.contract
        fixed = {key: value for key, value in contract.fixed.items() if key != self.flag}
        unused = contract.unused | {self.flag: StoredArray.of(np.array([not contract.is_primer]))}
        trials.network.contract = contract.but(fixed=fixed, unused=unused)
        trials.draft.notes = {note: None for note in trials.draft.notes if not self._is_about_the_merge(note.text)}

    def _is_about_the_merge(self, text: str) -> bool:
        return any(repr(name) in text for name in (self.flag, *self.primed))


def merged_decoder(graph: Lowerable, options: Options, at: Mapping[str, int]) -> Merged | None:
    tensors = BoundTensors(graph, options)
    conditions = {node.reads[0] for node in tensors.nodes if node.operator == "If"}
    free = tensors.inputs.keys() - tensors.by_input(options.set_inputs).keys()
    flag = next((key for key in tensors.inputs if key in free & conditions and graph.port(key).data_type is BOOL), None)
    pairs = usual_pairs(list(tensors.inputs), list(tensors.outputs))
    pairs |= {} if isinstance(options.kv_cache, bool) else options.kv_cache
    if not (options.kv_cache and flag and pairs):
        return None
    first = replace(
        options, set_inputs={**options.set_inputs, flag: False}, kv_cache=False, cut_outputs=list(tensors.outputs)
    )
    driver = Driver(graph, _without_a_past(graph, first, tensors, list(pairs.values())), at)
    network = driver.run(inlines=True).network
    # An encoder's caches do not follow from the tokens.
    sources = {
        each.name: {*ancestors([each.value])} & {one.value for one in network.inputs} for each in network.outputs
    }
    tokens = next((each for each in network.inputs if each.info.data_type.is_wide_integer), network.inputs[0]).value
    primed = {output: name for output, name in pairs.items() if sources.get(output) and tokens not in sources[output]}
    shapes = dict(options.shapes)
    varying = {symbol: sizes[-1] for symbol, sizes in options.sizes.items() if len(sizes) > 1 and symbol not in at}
    for name, _, value in (each for each in network.outputs if each.name in primed):
        shapes.setdefault(primed[name], _with_symbols(value.shape, graph.port(primed[name]).shape or (), varying))
    caches = {output: name for output, name in pairs.items() if output not in primed}
    outputs = [name for name in tensors.outputs if name not in primed]
    step = replace(
        options,
        set_inputs={**options.set_inputs, flag: True},
        shapes=shapes,
        kv_cache=options.kv_cache is True or caches,
        cut_outputs=outputs if primed else options.cut_outputs,
    )
    primer = replace(driver.options, cut_outputs=list(primed), roles={})
    return Merged(flag, step, primer, primed)  # type: ignore[arg-type]


def _without_a_past(graph: Lowerable, options: Options, tensors: BoundTensors, caches: Collection[str]) -> Options:
    """The first step reads no cache, but its mask is as long as an empty one and the tokens together."""
    declared = {name: graph.port(key).shape or () for name, key in tensors.inputs.items()}
    shared = symbols_of(shape for name, shape in declared.items() if name not in caches)
    own = [symbol for symbol in symbols_of(declared[name][1:] for name in caches) if symbol not in shared]
    shapes = {name: shape for name, shape in tensors.by_input(options.shapes).items() if name not in caches}
    shapes |= {name: [size or 1 for size in declared[name]] for name in caches if "" in declared[name]}
    return replace(options, shapes=shapes, dims={**options.dims, **dict.fromkeys(own, 0)})


def _with_symbols(shape: Shape, declared: Sequence[Dimension], varying: Mapping[str, int]) -> list[Dimension]:
    """An open size is that of a symbol with several sizes: its own, or else another of the encoder's that it equals."""
    others = {size: symbol for symbol, size in varying.items() if symbol not in declared}
    return [
        stated if stated in varying else others.get(size, size) if isinstance(stated, str) else size
        for size, stated in zip(shape, declared)
    ]
