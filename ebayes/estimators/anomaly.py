"""Anomaly scores that are tail probabilities, whether or not the family fits."""

from typing import Any

import numpy as np
from river import base

from ..data import Array, Rows
from ..model import fit
from ..state import Estimator
from . import frames
from .base import MixtureEstimator, Row
from .ranking import Ranking

WINDOW = 8192  # rows that a new one is ranked among
REFRESH = 512  # rows between renewals of the ranking, at most
LEARNT = 16  # rows that a step must have had to know a column
UNLIKE = 0.75  # the mean score of the rows since a step at which it no longer fits a table
OLDER = 4096  # rows that stand for those before the window, at most


class MixtureAnomalyDetector(MixtureEstimator, base.AnomalyDetector):
    """The score is 1 − p, where p is the chance that an ordinary row is at least as surprising.

    So an alarm at scores above 0.99 is false for about 1% of ordinary rows. Surprise is minus the
    log density of an earlier step's mixture, and is ranked among recent rows that it never saw.

    >>> model = MixtureAnomalyDetector()
    >>> rng = np.random.default_rng(0)
    >>> model.learn_many([{"x": v} for v in rng.normal(rng.choice([0, 12], 1000))])
    >>> model.score_one({"x": 0.0}) < 0.5, model.score_one({"x": 6.0}) > 0.99
    (True, True)
    """

    tag = Estimator.ANOMALY_DETECTOR

    def _start(self) -> None:
        # Each is the learner's count after the row, its weight, and its values.
        self._recent: list[list[float]] = []
        self._seen = 0  # rows since the last change
        self._ranking: Ranking | None = None

    def learn_one(self, x: Row, *, w: float | None = 1.0) -> None:
        before, w = self.learner.n, 1.0 if w is None else w
        self._learn(x, w)
        if (n := self.learner.n) > before:
            self._seen = self._seen + 1 if self._changed_at <= before else 0
            self._keep([[n, float(w), *np.atleast_1d(self._values(x)).tolist()]])

    def learn_many(self, X: Any, *, w: Any = None) -> None:
        (reader, rows), before = self._checked(X, w), self.learner.n
        self._learn_batch(reader, rows)
        rows = rows[(rows.w > 0) & ~np.isnan(rows.columns).all(axis=1)]
        if len(rows):
            counts = np.cumsum(np.concatenate([[before], rows.w]))[1:]
            table = np.column_stack([counts, rows.w, self._placed(reader, rows.x)])
            self._seen *= self._changed_at <= before
            self._seen += int((counts > self._changed_at).sum())
            self._keep(self._trimmed(table).tolist())

    def score_one(self, x: Row) -> float:
        return float(self._scores(np.array([self._values(x)]))[0])

    def score_many(self, X: Any) -> Any:
        return frames.series(self._scores(self._rows(X).x), X)

    @property
    def _changed_at(self) -> float:
        changes = self.learner.changes
        return changes[-1].n if changes else 0

    def _keep(self, rows: list[list[float]]) -> None:
        self._recent += rows
        if len(self._recent) > 2 * WINDOW:
            self._recent = self._trimmed(self._table(self._recent)).tolist()

    def _trimmed(self, table: Array) -> Array:
        older, latest = table[: -(WINDOW + REFRESH)], table[-(WINDOW + REFRESH) :]
        return np.vstack([older[self._stands_for(older) > 0], latest])

    def _stands_for(self, older: Array) -> Array:
        """Weights in a systematic sample. Its grids are nested, so it may be thinned again."""
        ends = (older[:, 0] - self._changed_at).clip(0)
        if not ends.any():
            return ends
        spacing = 2 ** np.ceil(np.log2(ends[-1] / OLDER))
        return spacing * (ends // spacing - (ends - older[:, 1]).clip(0) // spacing)

    def _scores(self, x: Array) -> Array:
        prior = self.learner.prior
        if prior is None or not self.learner.steps:
            return np.zeros(len(x))
        # The ranking is renewed at fixed counts, whenever scores are asked for.
        late = self._seen % min(1 << max(self._seen.bit_length() - 4, 0), REFRESH)
        key = self._seen - late, prior.dimension, self.learner.steps[-1].n, self._changed_at
        ranking, end = self._ranking, len(self._recent) - late
        if ranking is None or ranking.key != key:
            ranking = self._ranking = self._ranked(key, self._table(self._recent[:end]))
        if ranking.whole and late:
            return ranking.scores(x, self._weighted(self._table(self._recent[end:])))
        return ranking.scores(x)

    def _ranked(self, key: tuple[float, ...], table: Array) -> Ranking:
        older, table, start = table[:-WINDOW], table[-WINDOW:], self._changed_at
        older[:, 1] = self._stands_for(older)
        counts, now = table[:, 0], table[-1, 0]
        since = table[counts > start]
        if since[:, 1] @ (since[:, 1] != 1) > since[:, 1].sum() / 2:
            return self._ranked_whole(key, np.vstack([older[older[:, 1] > 0], since]))
        steps = [step for step in self.learner.steps if start <= step.n <= now]
        # The last third of the rows is held out, but no more of them than the window keeps.
        limit = max(start + (now - start) * 2 / 3, counts[0])
        step = ([step for step in steps if step.n <= limit] or steps[:1] or self.learner.steps)[-1]
        # At an alarm, its own row is all that there is.
        held = table[(counts > step.n) | (counts == start) & (now == start)]
        # The window's first rows stand for the step's, if those have left it.
        had = ~np.isnan(table[counts <= step.n, 2:] if step.n >= counts[0] else table[:REFRESH, 2:])
        new = had.sum(axis=0) < min(LEARNT, len(had) / 8)
        return Ranking(key, step.prior, self._weighted(held), new=new)

    def _ranked_whole(self, key: tuple[float, ...], table: Array) -> Ranking:
        """A frequency table may be sorted, so its last rows cannot stand for it.

        Holding out the same share of every row's weight comes to ranking among them all.
        """
        if self.half_life:
            table[:, 1] *= 0.5 ** ((table[-1, 0] - table[:, 0]) / self.half_life)
        step, rows = self.learner.steps[-1], self._weighted(table)
        ranking = Ranking(key, step.prior, rows, whole=True)
        later = rows[table[:, 0] > step.n]
        if len(later) >= 8 and ranking.scores(later.x) @ later.w > UNLIKE * later.w.sum():
            w = rows.w * min(OLDER / rows.w.sum(), 1)  # or it would fit the sample's lumps
            whole = fit(rows.x, step.prior.family, w=w, method=self.method, seed=self.seed)
            return Ranking(key, whole.average, rows, whole=True)
        return ranking

    def _weighted(self, table: Array) -> Rows:
        family = self.learner.family
        return Rows(table[:, 2:] if family and family.multivariate else table[:, 2], w=table[:, 1])

    def _table(self, rows: list[list[float]]) -> Array:
        width = 2 + (self.learner.rule.reader.dimension or 0)
        return np.array([row + [np.nan] * (width - len(row)) for row in rows]).reshape(-1, width)

    def _kept(self) -> dict[str, Any]:
        return {"seen": self._seen, "recent": self._trimmed(self._table(self._recent))}

    def _resume(self, kept: dict[str, Any]) -> None:
        self._recent, self._seen = kept["recent"].tolist(), kept["seen"]
