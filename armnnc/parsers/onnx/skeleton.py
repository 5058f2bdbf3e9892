"""Takes the large weights out of a serialised model before protobuf sees it, since parsing would copy them."""

from collections.abc import Iterator
from typing import NamedTuple

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_LARGE_BYTES = 1 << 14


class Span(NamedTuple):
    start: int
    end: int


def _varint(content: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, position = content[position], position + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise ValueError("a number is too long")


def _fields(content: memoryview, message: Span) -> Iterator[tuple[int | None, Span, Span]]:
    """Each field's number if it is length-delimited, its whole span, and the span of its payload."""
    position = message.start
    while position < message.end:
        tag, payload = _varint(content, position)
        if tag & 7 == _DELIMITED:
            length, payload = _varint(content, payload)
            end = payload + length
        else:
            end = _varint(content, payload)[1] if tag & 7 == _VARINT else payload + _FIXED_SIZES[tag & 7]
        if end > message.end:
            raise ValueError("a field runs past its end")
        yield tag >> 3 if tag & 7 == _DELIMITED else None, Span(position, end), Span(payload, end)
        position = end


def _delimited(number: int, parts: list[bytes | memoryview]) -> bytes:
    payload = b"".join(parts)
    length = bytes(len(payload) >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
    return bytes([number << 3 | _DELIMITED]) + length + payload


def strip_weights(content: memoryview) -> tuple[bytes, dict[int, Span]]:
    """The model without them, and where each lies in the file, by the initializer's position."""
    model: list[bytes | memoryview] = []
    spans: dict[int, Span] = {}
    count = 0
    for number, whole, payload in _fields(content, Span(0, len(content))):
        if number != _GRAPH:
            model.append(content[slice(*whole)])
            continue
        graph: list[bytes | memoryview] = []
        for number, whole, tensor in _fields(content, payload):
            if number == _INITIALIZER and tensor.end - tensor.start > _LARGE_BYTES:
                fields = list(_fields(content, tensor))
                spans.update((count, data) for field, _, data in fields if field == _RAW_DATA)
                graph.append(
                    _delimited(number, [content[slice(*span)] for field, span, _ in fields if field != _RAW_DATA])
                )
            else:
                graph.append(content[slice(*whole)])
            count += number == _INITIALIZER
        model.append(_delimited(_GRAPH, graph))
    return b"".join(model), spans
