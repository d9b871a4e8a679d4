"""The commands and their options. Every failure ends as one plain line."""

import codecs
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from .. import families, losses
from ..schedule import Schedule
from ..state import StateError
from . import checkpoints, demo, specs, stopping, summary
from .reading import FORMATS, Dialect, Roles
from .request import Request
from .run import NEWS, run

CLOSED_PIPE = 141  # as a shell reports SIGPIPE
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

named = partial(click.option, metavar="NAME")
# Those that `run` and `show` share.
family_option = partial(click.option, "--family", metavar="FAMILY")
loss_option = partial(click.option, "--loss", metavar="LOSS")
action_option = partial(click.option, "--action", "actions", multiple=True, metavar="ACTION")
bounds_option = partial(click.option, "--bounds", type=float, nargs=2, metavar="LOW HIGH")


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


@click.group(
    "ebayes", context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="ebayes")
def group() -> None:
    """Online empirical Bayes: rows in, Bayes actions out, regret tracked."""


@group.command("run")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@named(
    "-c",
    "--column",
    "columns",
    multiple=True,
    help="The values to learn from. Repeat it for several dimensions.",
)
@family_option(help=f"{', '.join(specs.names(families, families.Family))} or module:name.")
@named("--se", help="The column of standard errors (normal-means).")
@named("--exposure", help="The column of exposures (poisson).")
@named("--trials", help="The column of trials (binomial).")
@named("--weight", help="The column of how many rows each row stands for.")
@click.option(
    "--frequencies/--no-frequencies",
    default=None,
    help="Whether weights count equal rows (the default). Survey weights do not.",
)
@named("--label", help="The column of classes to predict; it may be mostly empty.")
@named("--key", help="Keep one learner for each value of this column.")
@loss_option(
    help=f"{', '.join(specs.names(losses, losses.Loss))}, as in 'threshold(2, miss=20)'; "
    "a TOML cost table; or module:function.",
)
@action_option(help="An action for module:function. Repeat it.")
@bounds_option(help="The range of actions for module:function.")
@click.option("--almost-sure/--no-almost-sure", default=None, help="Step at M(j), not at N(j).")
@click.option("--drift/--no-drift", default=None, help="Look for changes (the default), or not.")
@click.option(
    "--dependence",
    metavar="KIND",
    help="Of a row on those before it: auto (the default), none, markov, level or "
    "'level(season=48)'.",
)
@click.option("--seed", type=click.IntRange(0), help="Of what is random in the fit.  [default: 0]")
@click.option("-o", "--output", type=FILE, help="Write here, in the format of its suffix.")
@click.option("--state", type=FILE, help="Resume from this file, and checkpoint to it.")
@click.option(
    "--checkpoint",
    type=click.FloatRange(0),
    default=2.0,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@click.option("--report", type=FILE, help="Write a page of pictures (HTML).")
@click.option(
    "--format", type=click.Choice(FORMATS), help="Of the input, if its name does not say."
)
@click.option("--delimiter", callback=one_character, metavar="CHAR", help="What parts the cells.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@named("--encoding", default="utf-8", callback=encoding, help="Of the input.")
@click.option(
    "--header/--no-header", default=None, help="Whether the first line names the columns."
)
@click.option("--skip", type=click.IntRange(0), metavar="LINES", help="Lines above the table.")
@click.option("--totals", type=click.Choice(["drop", "keep"]), help="Rows that start with Total.")
@click.option(
    "--config", type=FILE, is_eager=True, callback=config_file, help="These options, as TOML."
)
@click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary.")
def run_command(**options: Any) -> int:
    """Decide each row of FILE, then learn from it.

    FILE is CSV, TSV, JSON Lines or Parquet, or - for standard input. Each row goes out with its
    action and expected loss, and a summary goes to standard error.
    """
    roles = Roles(**{name: options.pop(name) for name in Roles.model_fields})
    dialect = Dialect(**{name: options.pop(name) for name in Dialect.model_fields})
    if options["output"] == Path("-"):
        options["output"] = None
    return run(Request(**options, roles=roles, dialect=dialect))


@group.command("show")
@click.argument("state", type=FILE)
@click.option("--steps", is_flag=True, help="List every step too.")
@click.option("--report", type=FILE, help="Write a page of pictures (HTML).")
@family_option(help="Your own family, which a state does not store.")
@loss_option(help="Your own loss, which a state does not store.")
@action_option(help="As for run.")
@bounds_option(help="As for run.")
def show_command(state: Path, steps: bool, **options: Any) -> None:
    """What a saved STATE has learnt."""
    request = Request(file=str(state), **options)
    with state.open("rb") as file:
        request.check(file)
    try:
        (model, note), priced = checkpoints.read(state, request.own), True
    except StateError:
        if request.loss or request.report:
            raise
        # The atoms do not depend on the user's loss, which is never stored.
        model, note = checkpoints.read(state, request.own | {"loss": losses.ZeroOne()})
        priced = False
    click.echo("\n".join(summary.lines(model, regret=priced, cumulative=True)))
    if not priced:
        click.echo("For the Bayes risk and regret, give your --loss again.")
    if (job := note.job) and not job.finished:
        click.echo(f"The run on {job.done.name} stopped after row {job.done.rows:,}.")
    if steps:
        click.echo(summary.table(model.learner.table()))
    if request.report:
        summary.write_report(model, request.report, note.roles.columns, state.name)


@group.command("schedule")
@click.option("--stages", type=click.IntRange(1, 1000), default=40, help="How many to list.")
@click.option("--first", type=click.IntRange(1), help="N(1).")
@click.option("--ratio", type=click.FloatRange(1, min_open=True), help="Of each N(j) to the last.")
def schedule_command(stages: int, **given: Any) -> None:
    """The tolerances delta(j) and the thresholds N(j) and M(j), in one dimension."""
    schedule = Schedule(**{name: value for name, value in given.items() if value is not None})
    click.echo(summary.table([stage._asdict() for stage in schedule.stages(stages)]))


@group.command("demo")
def demo_command() -> None:
    """The main job, on a year of real insurance claims."""
    for line in demo.lines():
        click.echo(line)


def invoke(arguments: Sequence[str] | None) -> int:
    try:
        with stopping.handling(stopping.stop), warnings.catch_warnings():
            warnings.showwarning = _say
            for told_in_summary in NEWS:
                warnings.simplefilter("ignore", told_in_summary)
            given = list(sys.argv[1:] if arguments is None else arguments)
            with group.make_context("ebayes", given or ["--help"]) as context:
                return group.invoke(context) or 0
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except stopping.Stopped as stopped:
        return stopped.status
    except BrokenPipeError:
        # Python flushes standard output as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))} {e['msg']}" for e in error.errors())
        return _fail(f"{error.title}: {'; '.join(faults)}".replace("Value error, ", ""))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, OverflowError, ModuleNotFoundError) as error:
        return _fail(str(error))


def _fail(cause: str, status: int = 1) -> int:
    _say(cause)
    return status


def _say(message: object, *where: Any, **more: Any) -> None:
    click.echo(f"ebayes: {' '.join(str(message).split())}", err=True)
