"""What a model makes of an alarm: a change, or only a sign of a dependence that it had not found."""

from collections.abc import Hashable

import numpy as np

from .. import drift
from ..data import Rows
from . import earlier
from .model import Model, plain
from .options import Options

SCORES = 4096  # drawn, to stand for what was predicted


def alarmed(model: Model, options: Options, n: float, seen: Rows) -> Model:
    """After an alarm at the count n over the last rows, which are `seen` as the monitor saw them.

    It is no change if some dependence explains it, and the stream had given no cause to rule that
    out: it is young, or its regimes have seldom switched, or it has been like this before.
    """
    fresh, wish = seen, options.wish
    if model.dependence is not None:
        fresh = (turns := model.memory.latest(len(seen)))[turns.w > 0]
    if wish and model.memory.untried and (tried := explained(model, options, n)):
        return tried
    change = drift.Change(plain(n), plain(n - float(fresh.w.sum())), _moved(model, seen))
    changed = model.restarting(options, change, fresh)
    if wish and not model.memory.untried and changed.best is not None:
        before = earlier.stretches(model.steps, model.changes)
        if earlier.have_returned(before, changed.best, fresh) and model.dependence is None:
            return explained(model, options, n) or changed
    return changed


def explained(model: Model, options: Options, n: float) -> Model | None:
    """After a step that is not due, if some dependence is then in force."""
    if model.dependence is None and not model.memory.shows_dependence(model.family, False):
        return None
    tried = model.stepping(options, n, urgent=True)
    return tried if tried.dependence else None


def _moved(model: Model, seen: Rows) -> tuple[Hashable, ...]:
    """The columns in which the rows differ from those before, or from what was predicted."""
    assert model.current is not None
    before, prior, names = model.current.points(), model.best, model.reader.columns
    if model.dependence is not None:
        scores = np.random.default_rng(0).normal(size=(SCORES, *seen.x.shape[1:]))
        before, prior = Rows.of(scores), None
    return tuple(names[i] if names else i for i in drift.moved(before, seen, prior))
