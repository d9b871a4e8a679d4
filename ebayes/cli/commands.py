"""The commands and their options. Every failure ends as one plain line."""

import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from .. import losses
from ..regression import MOST_UNITS
from ..schedule import Schedule
from ..state import StateError
from . import checkpoints, demo, options, stopping, summary
from .fit import fit
from .options import FILE, named
from .reading import Dialect, Roles
from .request import Request
from .run import NEWS, run

CLOSED_PIPE = 141  # as a shell reports SIGPIPE


@click.group(
    "ebayes", context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="ebayes")
def group() -> None:
    """Online empirical Bayes: rows in, Bayes actions out, regret tracked."""


@group.command("run")
@options.roles
@click.option(
    "--max-units",
    type=click.IntRange(16),
    metavar="COUNT",
    help=f"Keep so many units, those seen last.  [default: {MOST_UNITS}]",
)
@click.option(
    "--max-unit-age",
    type=click.IntRange(1),
    metavar="ROWS",
    help="Forget a unit that has not been seen for so many rows.",
)
@named("--label", help="The column of classes to predict; it may be mostly empty.")
@named("--key", help="Keep one learner for each value of this column.")
@options.interval(help="Add a credible interval, such as 0.9; or 0 for none.")
@options.deciding
@click.option("--almost-sure/--no-almost-sure", default=None, help="Step at M(j), not at N(j).")
@click.option("--drift/--no-drift", default=None, help="Look for changes (the default), or not.")
@options.dependence(
    help="Of a row on those before it: auto (the default), none, markov, level or "
    "'level(season=48)'.",
)
@click.option("--state", type=FILE, help="Resume from this file, and checkpoint to it.")
@click.option(
    "--checkpoint",
    type=click.FloatRange(0),
    default=2.0,
    metavar="SECONDS",
    help="The time between checkpoints.",
)
@options.files
def run_command(**given: Any) -> int:
    """Decide each row of FILE, then learn from it.

    FILE is CSV, TSV, JSON Lines or Parquet, or - for standard input. Each row goes out with its
    action and expected loss, and a summary goes to standard error.
    """
    return run(_request(given))


@group.command("fit")
@options.roles
@named("--label", hidden=True)  # so that the refusal can say what to do instead
@named("--key", hidden=True)
@options.interval(default="0.9", help="Of the credible interval; 0 for none.")
@options.deciding
@options.dependence(help="Of a row on those before it: none (the default), or as for run.")
@options.files
def fit_command(**given: Any) -> None:
    """Fit all of FILE at once, and estimate each row under that fit.

    FILE is as for run. Each row goes out with its estimate, sd and interval, and with --loss its
    action. A summary goes to standard error.
    """
    fit(_request(given))


def _request(given: dict[str, Any]) -> Request:
    roles = Roles(**{name: given.pop(name) for name in Roles.model_fields})
    dialect = Dialect(**{name: given.pop(name) for name in Dialect.model_fields})
    if given["output"] == Path("-"):
        given["output"] = None
    return Request(**given, roles=roles, dialect=dialect)


@group.command("show")
@click.argument("state", type=FILE)
@click.option("--steps", is_flag=True, help="List every step too.")
@options.report
@options.family(help="Your own family, which a state does not store.")
@options.loss(help="Your own loss, which a state does not store.")
@options.action(help="As for run.")
@options.bounds(help="As for run.")
def show_command(state: Path, steps: bool, **given: Any) -> None:
    """What a saved STATE has learnt."""
    request = Request(file=str(state), **given)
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
