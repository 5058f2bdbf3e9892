"""Takes the graphs of a file to 8 bits, or to float16."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from armnnc.builder.draft import Draft
from armnnc.contract.narrow_inputs import with_float16_room
from armnnc.errors import UsageError, internal_errors
from armnnc.network import Network, Value
from armnnc.network.extents import Extent
from armnnc.network.graph import Origin
from armnnc.options.conversion import Options
from armnnc.parsers.scope import Lowerable
from armnnc.passes import Settings, finish
from armnnc.progress import Progress
from armnnc.quantizer import quantizing
from armnnc.quantizer.half_precision import narrow
from armnnc.quantizer.insertion import Plan
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.splitting import for_peaks
from armnnc.streams.feed import Feed
from armnnc.streams.peaks import measure_peaks


def _kept_in_float(graph: Lowerable, options: Options) -> frozenset[Origin]:
    """The nodes whose name, operator or output matches. A name may hold brackets, so it always matches itself."""
    kept: set[Origin] = set()
    for pattern in options.keep_float:
        names = ((node, (node.name, node.operator, *node.writes)) for node in graph.nodes)
        nodes = [node for node, each in names if pattern in each or any(fnmatchcase(name, pattern) for name in each)]
        if not nodes:
            raise UsageError(
                f"--keep-float {pattern!r} matches no node's name, operator or output; see `armnnc inspect --layers`"
            )
        kept.update(node.origin for node in nodes)
    return frozenset(kept)


class Narrowing:
    """--int8 calibrates on the first graph alone, so all sizes share their weights and their scales."""

    def __init__(
        self,
        graph: Lowerable,
        drafts: Sequence[Draft],
        settings: Settings,
        options: Options,
        progress: Progress,
        recipe: Recipe | None,
    ) -> None:
        self._settings, self._options, self._progress = settings, options, progress
        self._recipe = recipe or Recipe()
        self._kept = _kept_in_float(graph.with_branches(drafts[0].network.record.conditions), options)
        self._primers = [each.network for each in drafts if each.network.contract.is_primer]
        self._plan: Plan | None = None

    def finished(self, draft: Draft) -> Draft:
        """A primer runs once in a stream, and stays in float32."""
        if draft.network.contract.is_primer:
            return finish(draft, self._settings)
        return self._in_8_bits(draft) if self._options.int8 else self._in_float16(draft)

    def _feed(self, network: Network) -> Feed:
        primed = network.ending_at(network.outputs)
        primed.variants = self._primers
        return Feed.of(primed, self._options.verification)

    def _in_8_bits(self, draft: Draft) -> Draft:
        options, finishing = self._options, partial(finish, settings=self._settings)
        wishes = quantizing.Int8Options(
            finishing, self._progress, options.int8_bindings, options.min_snr, self._kept, options.verify, self._recipe
        )
        quantizing.refuse_if_quantized(draft)
        feed = self._feed(draft.network) if self._plan is None else None
        with internal_errors("in the quantiser"):
            if feed is not None:
                self._plan = quantizing.decide(draft, feed, wishes)
            assert self._plan
            return quantizing.apply(self._plan, draft, wishes)

    def _in_float16(self, draft: Draft) -> Draft:
        options = self._options

        def peaks(network: Network) -> dict[Value, Extent]:
            return measure_peaks(network, for_peaks(network, self._feed(network), self._recipe))

        def finish_keeping(each: Draft, nodes: frozenset[Origin]) -> Draft:
            return finish(each, replace(self._settings, float16_peaks=peaks, keep_float32=nodes))

        feed = self._feed(draft.network)
        origin = "data" if options.verification.data else "generated"
        with internal_errors("in the choice of float16 layers"):
            draft = narrow(
                draft, feed, finish_keeping, self._kept, options.min_snr, self._progress, self._recipe, origin
            )
        if options.verification.data:
            draft.network.contract = with_float16_room(draft.network, self._feed(draft.network))
        return draft
