"""`ebayes fit`: one fit of a whole table, and every row's estimate under it."""

from dataclasses import dataclass
from typing import Any

import click

from .. import model
from ..data import Rows
from ..decision import BadRow, Rule
from ..decision.posterior import highest_called
from ..limits.budget import best_share
from . import answers, building, checks, summary
from .answers import Answers
from .models import Frame
from .opening import blaming, located, name_of, opened
from .reading import Batch, Columns, Source, Values
from .request import Request
from .sinks import sink_for
lazy from .. import report


def fit(request: Request) -> None:
    checks.whole_table(request)
    with opened(request) as source:
        table = Table.read(source, request)
        roles, sink = table.columns.roles, sink_for(source, request.output, table.decimal)
        settings = building.settings(request, roles)
        checks.family_suits(settings.get("family"), None, roles)
        if request.fdr:
            checks.null_suits(settings.get("family"), request, roles)
        if request.budget:
            building.budget(request, settings)  # a wrong action fails before the wait
        loss = settings.pop("loss", None)
        values = table.values()
        fitted = table.fitted(values, settings)
        found = _estimates(fitted, request, rates=bool(roles.exposure or roles.trials))
        if loss is not None:
            found |= _actions(fitted.rule(loss), fitted.rows(), request)
        added, start = answers.columns(found, roles.columns), 0
        try:
            for batch in table.batches:
                sink.write(batch, {name: v.slice(start, len(batch)) for name, v in added.items()})
                start += len(batch)
        finally:
            sink.close(keep=start == len(values.x[0]))
    name = name_of(source.name)
    if not request.quiet:
        head = f"Fitted {start:,} rows of {name}, from {', '.join(map(repr, roles.columns))}."
        units = len(set(values.given.get("unit", ())) - {None})
        lines = [*source.notes, head, *summary.of_fit(fitted, units, request, found)]
        click.echo("\n".join(lines), err=True)
    if request.report:
        report.write(fitted, request.report, columns=roles.columns, title=name)


@dataclass(frozen=True)
class Table:
    """The whole input, in memory."""

    source: Source
    columns: Columns
    batches: list[Batch]

    @classmethod
    def read(cls, source: Source, request: Request) -> Table:
        with blaming(source.name):
            if not (batches := list(filter(None, source.batches()))):
                raise ValueError("there are no rows to fit")
            return cls(source, Columns(source, batches[0], request.roles), batches)

    @property
    def decimal(self) -> str:
        return self.columns.decimal or "."

    def values(self) -> Values:
        return Values.join([self._values(batch) for batch in self.batches])

    def fitted(self, values: Values, settings: dict[str, Any]) -> model.Fit:
        frame = Frame(dict(zip(self.columns.roles.columns, values.x, strict=True)))
        try:
            return model.fit(frame, **settings, **values.given)
        except BadRow as bad:
            for batch in self.batches:
                if bad.index < len(batch):
                    raise self._located(bad, batch) from None
                bad.index -= len(batch)
            raise

    def _values(self, batch: Batch) -> Values:
        try:
            return self.columns.read(batch)
        except BadRow as bad:
            raise self._located(bad, batch) from None

    def _located(self, bad: BadRow, batch: Batch) -> ValueError:
        return located(bad, batch, self.columns, self.source, batch is self.batches[0])


def _estimates(fitted: model.Fit, request: Request, rates: bool) -> Answers:
    posterior, family = fitted.posterior(), fitted.average.family
    found = {"raw": posterior.raw} if rates else {}
    found |= {"estimate": posterior.mean, "sd": posterior.sd}
    if request.interval:
        found["low"], found["high"] = answers.interval(
            request.interval, fitted.rule(), fitted.rows()
        )
    if family.support[0] < 0:  # a sign is in doubt
        found["lfsr"] = posterior.lfsr
    if request.fdr:
        chances = posterior.lfdr(request.null or 0.0)
        found |= {"discovery": chances <= highest_called(chances, request.fdr), "lfdr": chances}
    return found


def _actions(rule: Rule, rows: Rows, request: Request) -> Answers:
    if request.budget is None:
        actions, expected = rule.assess(rows)
    else:
        action, share = request.budget
        actions, expected = best_share(rule, rows, building.action_named(action, rule.loss), share)
    return {"action": actions, "expected_loss": expected}
