"""The options that several commands share, and the config file that may give them."""

import codecs
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from .. import families, losses
from . import specs
from .reading import FORMATS

type Option = Callable[[Any], Any]
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

named = partial(click.option, metavar="NAME")
family = partial(click.option, "--family", metavar="FAMILY")
loss = partial(click.option, "--loss", metavar="LOSS")
action = partial(click.option, "--action", "actions", multiple=True, metavar="ACTION")
bounds = partial(click.option, "--bounds", type=float, nargs=2, metavar="LOW HIGH")
dependence = partial(click.option, "--dependence", metavar="KIND")
report = click.option("--report", type=FILE, help="Write a page of pictures (HTML).")


def together(*options: Option) -> Option:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _share(text: str, or_zero: bool = False) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1.0
    if not (0 < share < 1 or (or_zero and share == 0)):
        raise click.BadParameter(f"{text!r} is not a share between 0 and 1, such as 0.9 or 5%")
    return share


def share(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    return None if value is None else _share(value, or_zero=option.name == "interval")


def allowance(
    context: click.Context, option: click.Parameter, value: str | None
) -> tuple[str, float] | None:
    if value is None:
        return None
    name, _, part = value.rpartition("=")
    if not name:
        raise click.BadParameter("it must be ACTION=SHARE, such as inspect=0.02")
    return name.strip(), _share(part.strip())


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
            raise ValueError(f"{path}: {key!r} is not an option of {context.command.name}")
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


interval = partial(click.option, "--interval", type=str, callback=share, metavar="LEVEL")
roles = together(
    click.argument("file", type=click.Path(dir_okay=False, allow_dash=True)),
    named(
        "-c",
        "--column",
        "columns",
        multiple=True,
        help="The values to learn from. Repeat it for several dimensions.",
    ),
    family(help=f"{', '.join(specs.names(families, families.Family))} or module:name."),
    named("--se", help="The column of standard errors (normal-means)."),
    named("--exposure", help="The column of exposures (poisson)."),
    named("--trials", help="The column of trials (binomial)."),
    named("--weight", help="The column of how many rows each row stands for."),
    click.option(
        "--frequencies/--no-frequencies",
        default=None,
        help="Whether weights count equal rows (the default). Survey weights do not.",
    ),
    named(
        "--feature",
        "features",
        multiple=True,
        help="A column that may tell of a row's value: numbers, or else a category. Repeat it.",
    ),
    named(
        "--category",
        "categories",
        multiple=True,
        help="A feature that is a category even if it reads as numbers. Repeat it.",
    ),
    named("--unit", help="The column that says whose row it is. A unit's earlier rows count."),
    click.option(
        "--known-as-feature/--no-known-as-feature",
        default=None,
        help="Whether the se, exposure or trials is a feature too where that pays (the default).",
    ),
)
deciding = together(
    loss(
        help=f"{', '.join(specs.names(losses, losses.Loss))}, as in 'threshold(2, miss=20)'; "
        "a TOML cost table; or module:function.",
    ),
    action(help="An action for module:function. Repeat it."),
    bounds(help="The range of actions for module:function."),
    click.option(
        "--fdr",
        callback=share,
        metavar="RATE",
        help="Say which rows differ from --null, at this false discovery rate.",
    ),
    click.option(
        "--null", type=float, metavar="VALUE", help="For --fdr.  [default: 0, if it has two sides]"
    ),
    click.option(
        "--budget",
        callback=allowance,
        metavar="ACTION=SHARE",
        help="Take this action of --loss for at most this share of the rows.",
    ),
    click.option(
        "--seed", type=click.IntRange(0), help="Of what is random in the fit.  [default: 0]"
    ),
)
files = together(
    click.option("-o", "--output", type=FILE, help="Write here, in the format of its suffix."),
    report,
    click.option(
        "--format", type=click.Choice(FORMATS), help="Of the input, if its name does not say."
    ),
    click.option(
        "--delimiter", callback=one_character, metavar="CHAR", help="What parts the cells."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    named("--encoding", default="utf-8", callback=encoding, help="Of the input."),
    click.option(
        "--header/--no-header", default=None, help="Whether the first line names the columns."
    ),
    click.option("--skip", type=click.IntRange(0), metavar="LINES", help="Lines above the table."),
    click.option(
        "--totals", type=click.Choice(["drop", "keep"]), help="Rows that start with Total."
    ),
    click.option(
        "--config", type=FILE, is_eager=True, callback=config_file, help="These options, as TOML."
    ),
    click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary."),
)
