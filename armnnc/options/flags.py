"""How a flag is declared: as a field of a group, which is a dataclass that checks its own combinations."""

from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from inspect import Parameter
from typing import Any, NamedTuple, TypeVar, dataclass_transform

G = TypeVar("G", bound="Group")


class Flag(NamedTuple):
    """`parse` makes the field's value of what was typed; its parameter's type says whether the flag may repeat."""

    names: tuple[str, ...]
    metavar: str | None
    help: str
    parse: Callable[[Any], Any] | None
    panel: str | None


def flag(
    default: Any, usage: str, help: str, parse: Callable[[Any], Any] | None = None, panel: str | None = None
) -> Any:
    """`usage` is the flag's names, and then what it takes: "--shape -s NAME=1,3,224,224"."""
    *names, last = usage.split()
    declared = (
        Flag((*names, last), None, help, parse, panel)
        if "-" in last[:2]
        else Flag(tuple(names), last, help, parse, panel)
    )
    if isinstance(default, dict):
        return field(default_factory=dict, metadata={"flag": declared})
    return field(default=default, metadata={"flag": declared})


def _default(of: Field[Any]) -> Any:
    return of.default if of.default_factory is MISSING else of.default_factory()


class Group:
    """The methods are written once, since generating them for each group slows every command's start."""

    def __init__(self, **given: Any) -> None:
        for each in fields(self):  # type: ignore[arg-type]
            self._replace(each.name, given.pop(each.name, _default(each)))
        if given:
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {next(iter(given))!r}")
        self.__post_init__()

    def __post_init__(self) -> None:
        """Each group first calls this on its bases, so one that joins several makes all their checks."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"

    def _replace(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def group(cls: type[G]) -> type[G]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass would work one out from the signature
    return dataclass(init=False, eq=False, repr=False)(cls)


def flags_of(cls: Any) -> list[tuple[Field[Any], Flag]]:
    return [(each, each.metadata["flag"]) for each in fields(cls) if "flag" in each.metadata]


def keywords_of(cls: type[Group]) -> list[Parameter]:
    """For the signatures of the Python API."""
    return [
        Parameter(each.name, Parameter.KEYWORD_ONLY, default=_default(each), annotation=each.type)
        for each, _ in flags_of(cls)
    ]
