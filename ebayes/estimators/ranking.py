"""How surprising a row is, as a rank among other rows."""

import numpy as np

from ..data import MAX_MAGNITUDE, Array, Rows
from ..fitting.geometry import RobustScale
from ..inference import log_density
from ..prior import Prior

PATTERNS = 64  # of missing columns, each with a ranking of its own
TAIL = 16  # the most surprising rows, whose spread sets the scale beyond them
ENOUGH = 128  # rows that must have a set of columns for it to be ranked on, or else half of all


class Ranking:
    """Split conformal p-values. A row is ranked on its own columns, among rows that have them."""

    def __init__(
        self, key: object, prior: Prior, rows: Rows, whole: bool = False, new: Array | None = None
    ) -> None:
        self.key, self.prior, self.rows = key, prior, rows
        self.whole = whole  # must the rows that came since be ranked too?
        # Columns that the prior has not learnt are judged each alone, by middle and spread.
        self.new = np.zeros(prior.dimension, bool) if new is None or not len(rows) else new
        self.space = RobustScale.of(rows.columns[:, self.new]) if self.new.any() else None
        self.tables: dict[bytes, tuple[Array, Array, Array, Array]] = {}

    def scores(self, x: Array, more: Rows | None = None) -> Array:
        absent = np.isnan(x.reshape(len(x), self.prior.dimension))
        scores = np.zeros(len(x))
        for pattern in np.unique(absent, axis=0) if absent.any() else absent[:1]:
            if not pattern.all():
                index = (absent == pattern).all(axis=1)
                scores[index] = 1 - self._tail(pattern, x[index], more)
        return scores

    def _tail(self, pattern: Array, x: Array, more: Rows | None) -> Array:
        if (table := self.tables.get(pattern.tobytes())) is None:
            hidden = self._hidden(pattern)
            table = hidden, *_in_order(*self._judged(self.rows, hidden))
            if len(self.tables) < PATTERNS:
                self.tables[pattern.tobytes()] = table
        hidden, ranked, w, above = table
        if more is not None:
            ranked, w, above = _in_order(*np.hstack([(ranked, w), self._judged(more, hidden)]))
        if not len(ranked):
            return np.ones(len(x))
        surprise = self._surprise(x, hidden)
        # Ties count against an alarm, rounding errors included.
        rank = np.searchsorted(ranked, surprise - 1e-9 * (1 + np.abs(surprise)))
        # Past the last row p falls as 1/excess: more slowly than it does for an exponential tail.
        scale = max(ranked[-TAIL:].mean() - ranked[-TAIL:][0], 1.0)
        return above[rank] / (1 + np.maximum(surprise - ranked[-1], 0) / scale)

    def _hidden(self, pattern: Array) -> Array:
        """The absent columns, and then the rarest ones until enough rows have all the rest."""
        hidden, gaps = pattern.copy(), np.isnan(self.rows.columns)
        rarest = np.argsort(-gaps.sum(axis=0), kind="stable")
        for column in rarest[~pattern[rarest]][:-1]:
            if (~gaps[:, ~hidden].any(axis=1)).sum() >= min(ENOUGH, len(gaps) / 2):
                break
            hidden[column] = True
        return hidden

    def _judged(self, rows: Rows, hidden: Array) -> tuple[Array, Array]:
        """The surprises and weights of the rows that have the columns."""
        rows = rows[np.flatnonzero(~np.isnan(rows.columns[:, ~hidden].sum(axis=1)))]
        return self._surprise(rows.x, hidden) if len(rows) else np.empty(0), rows.w

    def _surprise(self, x: Array, hidden: Array) -> Array:
        family = self.prior.family
        x = np.where(hidden, np.nan, x)
        alone = 0.0
        if self.space is not None:
            far = np.sinh(self.space.placed(x.reshape(len(x), -1)[:, self.new]))
            alone, x = np.nansum(far**2, axis=1), np.where(self.new, np.nan, x)
        rows = Rows.of(x.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE), family.default_known or 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            surprise = alone - log_density(self.prior, family.scorable(rows))
        return np.fmin(surprise, 1e300)


def _in_order(surprise: Array, w: Array) -> tuple[Array, Array, Array]:
    """Both by rising surprise, and the share of the weight from each row up, with one new row's."""
    order = surprise.argsort(kind="stable")
    above = np.append(w[order], w.min() if len(w) else 1)[::-1].cumsum()[::-1]
    return surprise[order], w[order], above / above[0]
