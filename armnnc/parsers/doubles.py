"""Casts to and from double, which is computed in float32. Later checks ask whether that can show."""

from armnnc.builder import Builder
from armnnc.builder.emitter import F32
from armnnc.network import Value


def as_double(b: Builder, result: Value) -> Value:
    if not result.is_constant:
        b.draft.note("approximation", "what the source computes in double is computed in float32")
        b.draft.is_double[result] = True
    return result


def as_single(b: Builder, result: Value, given: Value) -> Value:
    """For a cast to any other type. From one to float32 on, the source rounds as the file does."""
    if result.data_type is F32 and given.data_type.is_float:
        b.draft.is_double.setdefault(result, False)
    return result
