"""Reads JSON values into dataclasses, by their annotations."""

import dataclasses
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin


def from_json(annotation: Any, data: Any) -> Any:
    """Raises ValueError or TypeError for data of another form. Unknown keys are left out."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return data
    if origin in (Union, UnionType):
        return None if data is None and NoneType in arguments else from_json(arguments[0], data)
    if origin is list:
        return [from_json(arguments[0], item) for item in _checked(data, list)]
    if origin is tuple:
        return tuple(from_json(*pair) for pair in zip(arguments, _checked(data, list | tuple), strict=True))
    if origin is dict:
        return {key: from_json(arguments[1], item) for key, item in _checked(data, dict).items()}
    if origin is Literal:
        return arguments[arguments.index(data)]
    if dataclasses.is_dataclass(annotation) and isinstance(annotation, type):
        stated = [field for field in dataclasses.fields(annotation) if field.name in _checked(data, dict)]
        return annotation(**{field.name: from_json(field.type, data[field.name]) for field in stated})
    # NaN and the infinities may be text.
    return float(data) if annotation is float else _checked(data, annotation)


def _checked(data: Any, kind: Any) -> Any:
    if not isinstance(data, kind):
        raise TypeError(f"{data!r:.40} is no {getattr(kind, '__name__', 'list')}")
    return data
