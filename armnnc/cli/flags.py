"""Turns a command's groups of options into the flags that Typer knows."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field
from functools import wraps
from typing import Annotated, Any

from typer import Context, Exit, Option, echo

from armnnc.cli.debugging import set_debugging
from armnnc.options.flags import Flag, Group, flags_of

# It acts through its callback.
Debug = Annotated[
    bool,
    Option(
        "--debug",
        callback=set_debugging,
        help="Trace nodes and passes, and show the traceback of an internal error.",
        rich_help_panel="Messages and reports",
    ),
]


def _parameter(field: Field[Any], flag: Flag) -> inspect.Parameter:
    typed, default = field.type, field.default
    if flag.parse:
        (text,) = inspect.signature(flag.parse).parameters.values()
        typed, default = text.annotation, None
    shows_default = not isinstance(default, bool)
    option = Option(
        *flag.names, metavar=flag.metavar, help=flag.help, rich_help_panel=flag.panel, show_default=shows_default
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[typed, option]
    )


def _filled(group: Any, typed: dict[str, Any]) -> Any:
    values = {field.name: (flag.parse, typed.pop(field.name)) for field, flag in flags_of(group)}
    return group(**{name: parse(value) if parse else value for name, (parse, value) in values.items()})


def typed_values(context: Context, *groups: Group) -> dict[str, Any]:
    """Of the flags that the command line has, even if it gives them their defaults."""
    sources = {
        field.name: (each, context.get_parameter_source(field.name)) for each in groups for field, _ in flags_of(each)
    }
    return {
        name: getattr(each, name) for name, (each, source) in sources.items() if source and source.name != "DEFAULT"
    }


def _short_help(common: Collection[str]) -> inspect.Parameter:
    def show(context: Context, wanted: bool) -> None:
        if not wanted or context.resilient_parsing:
            return
        command: Any = context.command
        for each in command.params:
            each.hidden = set(each.opts).isdisjoint(common)
        # Without frames, it fits a screen.
        command.rich_markup_mode = None
        command.epilog = "--help shows all the options, and examples."
        context.help_option_names = []
        echo(context.get_help())
        raise Exit

    option = Option("-h", callback=show, is_eager=True, help="Show only the common options.")
    return inspect.Parameter(
        "short_help", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, option]
    )


def with_flags(command: Callable[..., None], common: Collection[str] = ()) -> Callable[..., None]:
    """Each parameter that is a group of options becomes that group's flags. Every command takes --debug.

    If some flags are `common`, -h shows only those.
    """
    groups: dict[str, Any] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Group):
            groups[name] = parameter.annotation
            parameters += [_parameter(*declared) for declared in flags_of(parameter.annotation)]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    parameters.append(inspect.Parameter("debug", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Debug))
    parameters += [_short_help(common)] if common else []

    @wraps(command)
    def with_groups(debug: bool, short_help: bool = False, **typed: Any) -> None:
        filled = {name: _filled(group, typed) for name, group in groups.items()}
        command(**typed, **filled)

    with_groups.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_groups
