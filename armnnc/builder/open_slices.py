"""Slices of an axis with an open length, and slices at an offset that only a run tells."""

from collections.abc import Mapping, Sequence

from armnnc import network as nn
from armnnc.builder.arithmetic import Arithmetic
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import (
    Length,
    Size,
    any_open,
    as_narrowed,
    assume_at_least,
    assume_equal,
    assume_within,
    ceiled,
    clipped,
    computed,
    divided,
    highest,
    is_read,
    is_wide,
    larger,
    lowest,
    need,
    smaller,
    symbols_in,
)
from armnnc.builder.padded import (
    Padding,
    padding_of,
    places_up_to,
    plain,
    sizes_of,
    with_sizes,
)
from armnnc.network import Value
from armnnc.network.intervals import bounds
from armnnc.network.ranges import is_learned
from armnnc.network.shapes import normalize_axis, with_size

# What holds once real elements have become padding.
CUT = Padding.FINITE


class OpenSlices(Arithmetic):
    def slices(self, x: Value, parts: Mapping[int, slice]) -> Value:
        sizes = sizes_of(x)
        are_open = {axis: any_open([sizes[axis], part.start, part.stop]) for axis, part in parts.items()}
        x = super().slices(x, {axis: part for axis, part in parts.items() if not are_open[axis]})
        for axis in (axis for axis in parts if are_open[axis]):
            part = parts[axis]
            x = (self._at_offset if is_read(part.start) or is_read(part.stop) else self._sliced)(x, axis, part)
        return x

    def _at_offset(self, x: Value, axis: int, part: slice) -> Value:
        """A slice of a known length at an input without bounds is taken to fit. Others are cut as in the source."""
        size, room, step = sizes_of(x)[axis], x.shape[axis], part.step or 1
        start, stop = (end if end is None else as_narrowed(self, end) for end in (part.start, part.stop))
        span = None if start is None or stop is None else stop - start
        is_window = span is not None and is_wide(start) and not is_wide(span) and 0 < highest(span) <= room
        symbols = symbols_in(start or 0, stop or 0)
        is_chosen = is_learned(symbol.value for symbol in symbols)
        if step < 0 or not ((is_window and not is_chosen) or self.assumptions.slices_fit):
            self.assumptions.cuts_slices = True
            if is_chosen and not (self.may_be_discarded or any(symbol.is_wide for symbol in symbols)):
                self.assumptions.model_cuts_slices = True
            start, stop = (
                clipped(self, end, -room - 1, room) if end and is_wide(end) else end for end in (start, stop)
            )
            return self._sliced(x, axis, slice(start, stop, step))
        start, stop = start or 0, size if stop is None else stop
        from_the_end = [_counts_from_the_end(end) for end in (start, start if is_window else stop)]
        first, last = (self._inside(end, size, backwards) for end, backwards in zip((start, stop), from_the_end))
        return self.window(x, axis, first, last - first, step)

    def _inside(self, index: Size, size: Size, from_the_end: bool) -> Size:
        if not is_read(index):
            return larger(self, size + index, 0) if from_the_end else smaller(self, index, size)
        if from_the_end:
            assume_at_least(self, index * -1, 1)
        return index + size if from_the_end else index

    def window(self, x: Value, axis: int, start: Size, span: Size, step: int = 1) -> Value:
        """Of `span` rows from `start` on, each `step`th. Hosts stop unless they all lie inside the axis."""
        size, room = sizes_of(x)[axis], x.shape[axis]
        spare = size - start - span
        first = assume_within(self, start, 0, room - max(lowest(span), 0))
        span = assume_within(self, span, 0, room - max(lowest(first), 0))
        assume_at_least(self, spare, 0)
        length = ceiled(self, clipped(self, span, 0, room) if is_wide(span) else span, step)
        # A host without checks still gets the source's rows for an offset that counts from the end.
        place = computed(self, start)
        may_be_negative = isinstance(start, Length) and bounds(place, given=self.assumptions.stated).low < 0
        return self._rows_from(x, axis, start, smaller(self, length, room), step, wraps=may_be_negative)

    def _from_the_start(self, index: Size, size: Size) -> Size:
        """For an index that counts from the end where it is negative."""
        is_negative = larger(self, smaller(self, index * -1, 1), 0)
        return index + smaller(self, size, is_negative * highest(size)) if lowest(index) < 0 else index

    def _sliced(self, x: Value, axis: int, part: slice) -> Value:
        size, step = sizes_of(x)[axis], part.step or 1
        first, last = (0, size) if step > 0 else (size - 1, -1)

        def placed(index: Size) -> Size:
            low, high = (0, size) if step > 0 else (-1, size - 1)
            place = larger(self, self._from_the_start(index, size), low) if lowest(index) < 0 else index
            return place if highest(index) < 0 else smaller(self, place, high)

        start = first if part.start is None else placed(part.start)
        stop = last if part.stop is None else placed(part.stop)
        length = larger(self, ceiled(self, stop - start if step > 0 else start - stop, abs(step)), 0)
        if step == 1 and length == size:
            return x
        # A start that is cut to the size gives nothing, so the rows may as well come from where it was asked for.
        start = part.start if step > 0 and isinstance(part.start, int) and part.start >= 0 else start
        return self._rows_from(x, axis, start, length, step)

    def _rows_from(self, x: Value, axis: int, start: Size, length: Size, step: int, *, wraps: bool = False) -> Value:
        data = plain(self, x)
        if isinstance(start, Length):
            steps = self.linear(places_up_to(self, highest(length)), step)
            first = self.cast(computed(self, start), F32)
            if wraps:
                first = self.add(first, self.linear(self.clamp(first, -1, 0), -x.shape[axis]))
            data = self.read_at(data, axis, self.add(steps, first))
        else:
            data = self.slice(data, axis, start, None, step)
        length = smaller(self, length, data.shape[axis])
        kept = padding_of(x) & (CUT | Padding.POSITIONS)
        return with_sizes(self, data, with_size(sizes_of(x), axis, length), kept)

    def read_at(self, x: Value, axis: int, places: Value) -> Value:
        """Of a plain value, at a vector of floats. A place beyond either end reads the element at that end."""
        inside = self.cast(self.clamp(places, 0, x.shape[axis] - 1), I32)
        return self.emit(nn.GatherDescriptor(axis), x, inside)

    def split(self, x: Value, axis: int, parts: int | Sequence[Size]) -> list[Value]:
        size = sizes_of(x)[normalize_axis(axis, x.rank)]
        if not any_open([size, *([] if isinstance(parts, int) else parts)]):
            return super().split(x, axis, parts)
        sizes = [divided(self, size, parts, "divides an axis")] * parts if isinstance(parts, int) else parts
        assume_equal(self, sum(sizes), size, "divides an axis")
        if any(map(is_read, sizes)):
            return [self.window(x, axis % x.rank, sum(sizes[:at]), part) for at, part in enumerate(sizes)]
        for part in sizes:
            assume_at_least(self, part, 0)
        return [self.slice(x, axis, sum(sizes[:at]), sum(sizes[: at + 1])) for at in range(len(sizes))]

    def pick(self, x: Value, axis: int, index: Size) -> Value:
        axis = normalize_axis(axis, x.rank)
        sizes = sizes_of(x)
        if not any_open([sizes[axis], index]):
            return super().pick(x, axis, index)
        if is_read(index):
            ends = -x.shape[axis], x.shape[axis] - 1
            index = clipped(self, assume_within(self, index, *ends), *ends)
        index = self._from_the_start(index, sizes[axis])
        assume_at_least(self, index, 0)
        assume_at_least(self, sizes[axis] - index, 1)
        if isinstance(index, Length):
            row = self.read_at(plain(self, x), axis, self.reshape(self.cast(computed(self, index), F32), [1]))
        else:
            need(sizes[axis], index + 1)
            row = self.slice(plain(self, x), axis, index, index + 1)
        return self.reshape(
            with_sizes(self, row, with_size(sizes, axis, 1), padding_of(x)), sizes[:axis] + sizes[axis + 1 :]
        )


def _counts_from_the_end(index: Size) -> bool:
    """Of one that may have either sign, as in `x[-n:]`: the numbers that are read are mostly positive."""
    if isinstance(index, Length) and lowest(index) < 0 <= highest(index):
        return index.constant <= 0 and max(index.terms.values()) < 0
    return highest(index) < 0
