"""Recipes that write at positions held by a tensor. An update replaces what is there, or is reduced with it."""

from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32, I32
from armnnc.builder.indexing import Indexing
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_SCATTER_PAIRS, check_unrolled_steps
from armnnc.network import BinaryOperation, ReduceOperation, Value
from armnnc.network.shapes import around_axis, normalize_axis, with_size
from armnnc.network.tensor import Array

# How two values combine, and the value that changes nothing.
_COMBINATIONS = {
    ReduceOperation.Sum: (BinaryOperation.Add, 0),
    ReduceOperation.Prod: (BinaryOperation.Mul, 1),
    ReduceOperation.Max: (BinaryOperation.Maximum, -np.inf),
    ReduceOperation.Min: (BinaryOperation.Minimum, np.inf),
}


class Scattering(Indexing):
    def scatter_nd(self, x: Value, coordinates: Value, updates: Value, reduction: ReduceOperation | None) -> Value:
        depth = coordinates.shape[-1]
        rows = self.reshape(x, (prod(x.shape[:depth]), -1))
        updates = self.reshape(updates, (-1, rows.shape[1]))
        places = self.row_numbers(x.shape[:depth], coordinates)
        if places.is_constant:
            result = self._scatter_rows(rows, places.data.ravel(), updates, reduction)
        elif reduction in (None, ReduceOperation.Sum) and self.draft.release >= nn.ScatterNdDescriptor.since:
            function = nn.ScatterNdFunction.Update if reduction is None else nn.ScatterNdFunction.Add
            result = self.emit(nn.ScatterNdDescriptor(function), rows, self.reshape(places, (-1, 1)), updates)
        else:
            rows, updates = self.expand_dims(rows, 0), self.expand_dims(updates, 0)
            result = self.scatter_by_matching(rows, self.reshape(places, (1, -1, 1)), updates, reduction)
        return self.reshape(result, x.shape)

    def scatter_elements(
        self, x: Value, indices: Value, updates: Value, axis: int, reduction: ReduceOperation | None
    ) -> Value:
        """The inverse of `gather_elements`."""
        axis = normalize_axis(axis, x.rank)
        if indices.is_constant or with_size(indices.shape, axis, 1) != with_size(x.shape, axis, 1):
            places = self.reshape(self.element_positions(x, indices, axis), (-1, 1))
            return self.reshape(self.scatter_nd(self.reshape(x, [-1]), places, updates, reduction), x.shape)
        lines, places, updates = (self.reshape(each, around_axis(each.shape, axis)) for each in (x, indices, updates))
        return self.reshape(self.scatter_by_matching(lines, places, updates, reduction), x.shape)

    def _scatter_rows(self, rows: Value, places: Array, updates: Value, reduction: ReduceOperation | None) -> Value:
        count, waiting = rows.shape[0], np.arange(len(places))
        self.charge(8 * count)
        check_unrolled_steps(1 if reduction is None else int(np.bincount(places).max(initial=0)))
        while waiting.size:
            turn, new = waiting, updates  # of several for one place, only the last one counts
            if reduction is not None:
                turn = waiting[np.unique(places[waiting], return_index=True)[1]]  # one for each place in a round
                there = self.take(rows, places[turn], 0)
                new = self.binary(_COMBINATIONS[reduction][0], there, self.take(updates, turn, 0))
            sources = np.arange(count)
            sources[places[turn]] = count + np.arange(len(turn))
            rows, waiting = self.take(self.concat([rows, new], 0), sources, 0), np.setdiff1d(waiting, turn)
        return rows

    def scatter_by_matching(self, x: Value, places: Value, updates: Value, reduction: ReduceOperation | None) -> Value:
        """Along axis 1 of three, by comparing each update's place with every place. `places` may have width 1."""
        size, count = x.shape[1], updates.shape[1]
        if (pairs := size * (places if reduction is None else updates).size) > MAX_SCATTER_PAIRS:
            raise UnsupportedModelError(
                f"indices known only at run time would take {pairs:,} comparisons; the limit is {MAX_SCATTER_PAIRS:,}"
            )
        everywhere = self.positions((1, size, 1))
        hits = self.equal(self.expand_dims(self.cast(places, I32), 1), self.expand_dims(everywhere, 2))
        if reduction is not None:
            operation, neutral = _COMBINATIONS[reduction]
            landed = self.select(hits, self.expand_dims(self.cast(updates, F32), 1), neutral)
            reduced = self.reduce(landed, reduction, [2], keep_dims=False)
            return self.cast(self.binary(operation, self.cast(x, F32), reduced), x.data_type)
        numbered = self.mul(self.cast(hits, F32), size + np.arange(count).reshape(-1, 1))
        last = self.reduce(numbered, ReduceOperation.Max, [2], keep_dims=False)
        sources, both = self.cast(self.maximum(last, self.cast(everywhere, F32)), I32), self.concat([x, updates], 1)
        if places.shape[2] == 1:
            return self.gather(both, self.pick(sources, 2, 0), 1, batch_dims=1)
        return self.gather_elements(both, sources, 1)
