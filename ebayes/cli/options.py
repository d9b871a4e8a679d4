"""Checks on options, and the TOML file that can stand for them."""

import codecs
from pathlib import Path
from typing import Any

import click

from . import specs

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


def one_character(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", r"\t") else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise click.BadParameter("it must be one character, or tab")
    return value


def encoding(context: click.Context, option: click.Parameter, value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise click.BadParameter(f"{value!r} is not an encoding of text") from None
    return codecs.lookup(value).name


def config_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Its keys are the long options. It gives defaults, and its paths start from its own folder."""
    if path is None:
        return None
    options = {
        spelling.lstrip("-"): other
        for other in context.command.params
        for spelling in (*other.opts, *other.secondary_opts, str(other.name).replace("_", "-"))
        if other is not option and not (len(spelling) == 2 and spelling[0] == "-")
    }
    defaults: dict[str, Any] = {}
    for key, value in specs.toml(path).items():
        if (other := options.get(name := key.replace("_", "-"))) is None:
            raise ValueError(f"{path}: {key!r} is not an option of run")
        many = other.multiple or other.nargs > 1
        value = [value] if other.multiple and not isinstance(value, list) else value
        if getattr(other, "is_flag", False):
            if not isinstance(value, bool):
                raise ValueError(f"{path}: {key} must be true or false")
            value ^= f"--{name}" in other.secondary_opts
        elif isinstance(value, bool | dict) or isinstance(value, list) != many:
            raise ValueError(f"{path}: {key} must be {'a list' if many else 'one value'}")
        else:
            value = list(map(str, value)) if many else str(value)
        a_file = isinstance(other.type, click.Path) or (name == "loss" and value.endswith(".toml"))
        defaults[str(other.name)] = str(path.parent / value) if a_file and value != "-" else value
    context.default_map = defaults
    return path
