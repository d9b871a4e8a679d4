"""The commands and their options. Every failure ends as one plain line."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from .. import families, losses
from ..schedule import Schedule
from ..state import StateError
from . import checkpoints, demo, specs, stopping, summary
from .options import FILE, config_file, encoding, one_character
from .reading import FORMATS, Dialect, Roles
from .request import Request
from .run import NEWS, run

CLOSED_PIPE = 141  # as a shell reports SIGPIPE


@click.group("ebayes", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ebayes")
def group() -> None:
    """Online empirical Bayes: rows in, Bayes actions out, regret tracked."""


@group.command("run")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "-c",
    "--column",
    "columns",
    multiple=True,
    metavar="NAME",
    help="The values to learn from. Repeat it for several dimensions.",
)
@click.option(
    "--family",
    metavar="FAMILY",
    help=f"{', '.join(specs.names(families, families.Family))} or module:name.",
)
@click.option("--se", metavar="NAME", help="The column of standard errors (normal-means).")
@click.option("--exposure", metavar="NAME", help="The column of exposures (poisson).")
@click.option("--trials", metavar="NAME", help="The column of trials (binomial).")
@click.option("--weight", metavar="NAME", help="The column of how many rows each row stands for.")
@click.option(
    "--label", metavar="NAME", help="The column of classes to predict; it may be mostly empty."
)
@click.option("--key", metavar="NAME", help="Keep one learner for each value of this column.")
@click.option(
    "--loss",
    metavar="LOSS",
    help=f"{', '.join(specs.names(losses, losses.Loss))}, as in 'threshold(2, miss=20)'; "
    "a TOML cost table; or module:function.",
)
@click.option(
    "--action",
    "actions",
    multiple=True,
    metavar="ACTION",
    help="An action for module:function. Repeat it.",
)
@click.option(
    "--bounds",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="The range of actions for module:function.",
)
@click.option("--almost-sure/--no-almost-sure", default=None, help="Step at M(j), not at N(j).")
@click.option("--drift/--no-drift", default=None, help="Look for changes (the default), or not.")
@click.option("--seed", type=click.IntRange(0), help="Of what is random in the fit.  [default: 0]")
@click.option("-o", "--output", type=FILE, help="Write here, in the format of its suffix.")
@click.option("--state", type=FILE, help="Resume from this file, and checkpoint to it.")
@click.option(
    "--checkpoint",
    type=click.FloatRange(0),
    default=2.0,
    show_default=True,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@click.option("--report", type=FILE, help="Write a page of pictures (HTML).")
@click.option(
    "--format", type=click.Choice(FORMATS), help="Of the input, if its name does not say."
)
@click.option("--delimiter", callback=one_character, metavar="CHAR", help="What parts the cells.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option(
    "--encoding",
    default="utf-8",
    callback=encoding,
    show_default=True,
    metavar="NAME",
    help="Of the input.",
)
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
@click.option("--family", metavar="FAMILY", help="Your own family, which a state does not store.")
@click.option("--loss", metavar="LOSS", help="Your own loss, which a state does not store.")
@click.option("--action", "actions", multiple=True, metavar="ACTION", help="As for run.")
@click.option("--bounds", type=float, nargs=2, metavar="LOW HIGH", help="As for run.")
def show_command(state: Path, steps: bool, **options: Any) -> None:
    """What a saved STATE has learnt."""
    request = Request(file=str(state), **options)
    with state.open("rb") as file:
        request.check_paths(file)
    if request.report:
        summary.check_report()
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
@click.option(
    "--stages",
    type=click.IntRange(1, 1000),
    default=40,
    show_default=True,
    help="How many to list.",
)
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
