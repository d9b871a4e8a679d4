"""What a model makes of an alarm: a change, or only a dependence that it had not found."""

from dataclasses import replace

import numpy as np

from .. import drift
from ..data import Rows
from ..dependence import Level
from . import earlier
from .model import Model, plain
from .options import Options

SCORES = 4096  # drawn, to stand for what was predicted


def alarmed(model: Model, options: Options, n: float, seen: Rows) -> Model | None:
    """After an alarm at the count n over the last rows, which are `seen` as the monitor saw them.

    A change is what the model fails to predict. So it is none if these rows are as predicted, and
    only the earlier ones were not. Nor is it if some dependence explains it, and the stream had
    given no cause to rule that out: it is young, or has seldom switched, or has been so before.
    Nor if the rows' features explain it once they are learnt, as when a new category begins.
    """
    assert model.current is not None
    fresh, before, prior, names = seen, model.current.points(), model.best, model.reader.columns
    predicted = Rows.of(np.random.default_rng(0).normal(size=(SCORES, *seen.x.shape[1:])))
    if model.dependence is not None:
        fresh = (turns := model.memory.latest(len(seen)))[turns.w > 0]
    elif model.predictor is not None:
        fresh = model.cases.latest(len(seen)).alone()
        fresh = replace(fresh, importance=None) if options.frequencies else fresh
    if model.predictor is not None:
        before, prior = predicted, None
    places, clear = drift.moved(before, seen, prior)
    if model.predictor is not None and not clear:
        return None
    if model.cases.rows and (again := model.stepping(options, n, urgent=True)).rule.regression:
        scores = again.rule.regression.scores(model.cases.latest(len(seen)), 0)
        if not drift.moved(predicted, Rows.of(scores), None)[1]:
            return again
    if options.wish and not (model.rule.regression and model.rule.regression.uses_units):
        stretches = earlier.stretches(model.steps, model.changes)
        back = not isinstance(model.dependence, Level) and earlier.have_returned(stretches, fresh)
        if (model.memory.untried or back) and (tried := _explained(model, options, n)):
            return tried
    columns = tuple(names[i] if names else i for i in places)
    change = drift.Change(plain(n), plain(n - float(fresh.w.sum())), columns)
    return model.restarting(options, change, fresh)


def strained(model: Model, options: Options, n: float) -> Model | None:
    """After a short run of unexpected rows, which independent rows have too now and then."""
    shown = model.dependence is not None or model.memory.shows_dependence(model.family, False)
    return _explained(model, options, n) if shown else None


def _explained(model: Model, options: Options, n: float) -> Model | None:
    """After a step that is not due, if some dependence is then in force."""
    tried = model.stepping(options, n, urgent=True)
    return tried if tried.dependence else None
