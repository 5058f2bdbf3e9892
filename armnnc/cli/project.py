"""A project file: several models, each with its own flags. Its keys and their types come from the flags."""

import inspect
import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import Field
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

import msgspec

from armnnc.cli.batch import Job
from armnnc.errors import UsageError
from armnnc.files import STANDARD_STREAM, PathLike, opened
from armnnc.options.conversion import Options
from armnnc.options.flags import Flag, Group, flag, flags_of, group
from armnnc.options.verification import VerifyOptions
from armnnc.samples.names import suggestion

# By the names of the groups' fields.
Values = dict[str, Any]


@group
class _Files(Group):
    source: str | None = flag(None, "--source MODEL", "The TfLite or ONNX model.")
    output: str | None = flag(None, "--output FILE", "By default NAME.armnn, in out-dir or beside the source.")
    header: str | None = flag(None, "--header FILE", "The C++ header to write for it.")
    class_name: str | None = flag(None, "--class NAME", "The name of the header's class.")


class _Key(NamedTuple):
    field: Field[Any]
    flag: Flag
    # As no-verify is.
    is_negated: bool


def _keys(*declared: tuple[Field[Any], Flag]) -> dict[str, _Key]:
    return {
        spelling.removeprefix("--"): _Key(field, each, position > 0)
        for field, each in declared
        for name in each.names
        for position, spelling in enumerate(name.split("/"))
        if spelling.startswith("--")
    }


_MODEL_FLAGS = (*flags_of(Options), *flags_of(VerifyOptions))
_MODEL_KEYS = _keys(*_MODEL_FLAGS, *flags_of(_Files))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and not any(isinstance(each, list) for each in value):
        return ",".join(map(_as_text, value))
    return json.dumps(value, default=str)


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    """TOML takes a name with points in it for nested tables."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from (f"{name}.{pair}" for pair in _pairs(value))
        else:
            yield f"{name}={_as_text(value)}"


def _repeated(field: Field[Any], value: Any) -> list[str]:
    """What would follow the flag, each time that it is given."""
    if isinstance(value, bool):
        return [""] if value else []
    if isinstance(value, dict):
        return list(_pairs(value))
    has_items = isinstance(value, list) and (
        get_origin(field.type) is Sequence or all(isinstance(x, str) for x in value)
    )
    return list(map(_as_text, value)) if has_items else [_as_text(value)]


def _value(key: _Key, value: Any) -> Any:
    kinds = (key.field.type, *get_args(key.field.type))
    takes_names = any(get_origin(each) is Mapping for each in kinds)
    if isinstance(value, dict) and not takes_names:
        raise UsageError("it takes no table")
    if isinstance(value, bool) and bool not in kinds:
        raise UsageError(f"it takes {key.flag.metavar}, not {_as_text(value)}")
    if key.flag.parse:
        (typed,) = inspect.signature(key.flag.parse).parameters.values()
        return key.flag.parse(_as_text(value) if str in get_args(typed.annotation) else _repeated(key.field, value))
    try:
        is_spelled = str in kinds and isinstance(value, int | float)
        converted = msgspec.convert(_as_text(value) if is_spelled else value, key.field.type)
    except msgspec.ValidationError as error:
        raise UsageError(f"it takes {key.flag.metavar or 'true or false'}: {error}".replace(" | null", "")) from error
    return not converted if key.is_negated else converted


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from error


def _values(table: Mapping[str, Any], keys: Mapping[str, _Key], elsewhere: Mapping[str, _Key], where: str) -> Values:
    """The keys that belong `elsewhere` belong `where`."""
    values = {}
    for spelled, value in table.items():
        name = spelled.replace("_", "-")
        if name not in keys:
            hint = f"; it belongs {where}" if name in elsewhere else suggestion(name.lower(), [*keys, "models"])
            raise UsageError(f"there is no key {spelled!r}{hint}")
        if keys[name].field.name in values:
            raise UsageError(f"{spelled!r} is given twice, in two spellings")
        with _naming(spelled):
            values[keys[name].field.name] = _value(keys[name], value)
    return values


def _merged(*layers: Values) -> Values:
    """A later value replaces an earlier one, but tables such as dim are joined."""
    merged: Values = {}
    for name, value in (item for layer in layers for item in layer.items()):
        are_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = merged[name] | value if are_tables else value
    return merged


def _job(name: str, shared: Values, own: Values, typed: Values) -> Job:
    values = _merged(shared, own, typed)
    files = _Files(**{each.name: values.get(each.name) for each, _ in flags_of(_Files)})
    if not files.source:
        raise UsageError("it needs a source, the path of the model")
    if files.class_name and not files.header:
        raise UsageError("a class needs a header")
    chosen = {each.name: values[each.name] for each, _ in _MODEL_FLAGS if each.name in values}
    # A later run may want the report of a model that it leaves alone.
    options = Options.of_values(chosen, provenance=True)
    output = files.output or os.fspath(Path(values.get("out_dir") or Path(files.source).parent, f"{name}.armnn"))
    if STANDARD_STREAM in (files.source, output, files.header, options.verification.labels, *options.verification.data):
        raise UsageError("a project has no standard input or output; name a file")
    own_names = {name for value in own.values() if isinstance(value, dict) for name in value}
    return Job(files.source, output, options, files.header, files.class_name, own_names, is_stamped=True)


def _from_anywhere(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _from_anywhere(each) if str(each).lower().endswith(".npy") else each for name, each in value.items()
        }
    if isinstance(value, tuple):
        return tuple(map(_from_anywhere, value))
    return os.path.abspath(value) if value != "auto" and os.path.exists(value) else value


def with_absolute_paths(typed: Values) -> Values:
    """Paths on the command line start where the command was given."""
    takes_paths = [each.name for each, _ in _MODEL_FLAGS if "PathLike" in str(each.type)] + ["set_inputs"]
    found = {name: _from_anywhere(value) if name in takes_paths else value for name, value in typed.items()}
    if "out_dir" in typed:
        found["out_dir"] = os.path.abspath(typed["out_dir"])
    if "paths" in typed:
        found["paths"] = tuple(map(os.path.abspath, typed["paths"]))
    return found


class Project(NamedTuple):
    """Its paths start at its file's folder. `settings` are those of the whole batch."""

    jobs: list[Job]
    settings: Values


def read_project(
    path: PathLike, names: Sequence[str], typed: Values, batch_flags: Sequence[tuple[Field[Any], Flag]]
) -> Project:
    """The models that `names` has are wanted, or else all. What was `typed` on the command line overrules the file."""
    top_keys = _keys(*_MODEL_FLAGS, *batch_flags)
    with opened(path) as file, _naming(file.name):
        try:
            table = tomllib.loads(bytes(file.content).decode("utf-8-sig"))
        except ValueError as error:
            raise UsageError(f"it is not TOML in UTF-8: {error}") from error
        models = table.pop("models", None)
        shared = _values(table, top_keys, _MODEL_KEYS, "in a model's table, such as [models.NAME]")
        if not (models and isinstance(models, dict) and all(isinstance(each, dict) for each in models.values())):
            raise UsageError("it needs a table [models.NAME] for each model")
        for name in (each for each in names if each not in models):
            raise UsageError(f"there is no model {name!r}{suggestion(name, models)}")
        jobs = {}
        for name, model in models.items():
            with _naming(f"[models.{name}]"):
                jobs[name] = _job(name, shared, _values(model, _MODEL_KEYS, top_keys, "at the top"), typed)
    settings = {each.name: value for each, _ in batch_flags if (value := (shared | typed).get(each.name)) is not None}
    return Project([job._replace(is_wanted=name in names or not names) for name, job in jobs.items()], settings)
