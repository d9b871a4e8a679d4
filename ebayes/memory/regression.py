"""Fitting a forecaster: robust least squares on lags and running means, averaged by BIC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import EPSILON, TINY, Array
from ..dependence.forecast import (
    RAW,
    Forecaster,
    Seasonal,
    earlier_values,
    outset,
    running,
    screened,
)
from .scale import WILD, scale_of
from .seasons import season_of, wave_of, whole

type Term = dict[int, float]  # weights on lags; −1, −2, … stand for the running means
RATES = 0.5 ** np.arange(1, 9)  # of the running means; between two, one is within 6% of the best
SHIFT_RATES = RATES[:6]
NEAR = 3  # lags
SKIPPED = 2  # first rows, which nothing could have forecast
MOST_TERMS = 12
PRICE = 0.8  # of BIC's, for a term
HUBER = 2.5  # mean absolute errors; a larger error counts as one of this size
JUMP, RARE = 3.0, 0.005  # a jump is so many times the move that only this share of rows exceed
SEASONS = 6  # the most that a term averages over
SCALE_ROUNDS = 8
MOST_SEASONS = 2  # such as the day and the week


class Regression(NamedTuple):
    forecaster: Forecaster
    seasons: tuple[int, ...]
    price: float  # of its terms, in log-likelihood
    first: int  # the first row that it had enough earlier ones to forecast
    errors: Array  # (m, d): 0 for a gap, and before that row
    scale: Array
    ordinary: Array  # (m, d): not a gap, a stray value or a jump

    @property
    def season(self) -> int | None:
        """The clearest, or one that it is a multiple of."""
        return min((s for s in self.seasons if not self.seasons[0] % s), default=None)

    @property
    def standardised(self) -> Array:
        return (self.errors / self.scale).clip(-HUBER, HUBER)

    def score(self, first: int) -> float:
        """Its penalised log-likelihood from that row on, were its errors Laplace's."""
        sizes = np.minimum(np.abs(self.errors[first:]) / self.scale[first:], WILD)
        return -float(np.sum(sizes + np.log(self.scale[first:]) * (sizes > 0))) - self.price


def regressed(
    y: Array,
    precision: Array | float,
    w: Array,
    limits: Array,
    seasons: Sequence[int] | None,
    least: Array,
) -> Regression:
    """For the values y (m, d), in order, with NaN for gaps.

    Unless `seasons` are given, any are found. No scale is below `least`.
    """
    series = Series(y, precision, w, limits, least)
    rough = series.rough
    fit = series.fitted(rough, tuple(s for s in seasons or () if 3 * s < 2 * len(y)))
    while seasons is None and len(fit.seasons) < MOST_SEASONS:
        found = {season_of(fit.standardised, fit.seasons)}
        if not fit.seasons:
            found = {whole(series.filled, s) for s in (*found, wave_of(rough.standardised)) if s}
        more = [
            series.fitted(fit, (*fit.seasons, season)) for season in sorted(filter(None, found))
        ]
        first = max([fit.first, *(each.first for each in more)])
        best = max(more, key=lambda each: each.score(first), default=fit)
        if best.score(first) < fit.score(first) + np.log(len(y)):  # it was one of so many
            break
        fit = best
    return series.fitted(fit, fit.seasons)


class Table(NamedTuple):
    seasons: tuple[int, ...]
    lags: list[int]
    seasonal: Seasonal
    columns: Array  # (d, lags + running means + running shifts, m)
    basis: Array  # (terms, columns): the weights on those that each term stands for


class Series:
    def __init__(
        self, y: Array, precision: Array | float, w: Array, limits: Array, least: Array
    ) -> None:
        first, self.jump = outset(y, np.zeros(y.shape[1])), _jump(y)
        self.y, jumped = screened(np.vstack([np.tile(first, (RAW, 1)), y]), self.jump)
        y, self.w, self.limits, seen = self.y, w[:, None], limits, self.y == self.y
        self.origin = np.where(seen, y, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        self.least = np.maximum(least, 8 * EPSILON * np.abs(self.origin) + TINY)
        start = np.tile(first, (len(RATES), 1))
        means = running(start, y, RATES, 0, precision, jumped) - self.origin
        self.means, self.filled = means[:, :-1], np.where(seen, y - self.origin, means[0, 1:])
        self.seen, self.first, self.jumped = seen & ~jumped, first, jumped
        self._tables: dict[tuple[int, ...], Table] = {}
        for lag in range(1, NEAR + 1):  # their lags are from before the jump
            self.seen[lag:] &= ~jumped[:-lag]

    @property
    def rough(self) -> Regression:
        """The quickest running mean, whose errors give the first weights."""
        table = self._table(())
        weights = np.zeros(table.columns.shape[1::-1])
        weights[len(table.lags)] = 1
        return self._scaled(table, weights, 0.0, rounds=1)

    def fitted(self, last: Regression, seasons: tuple[int, ...]) -> Regression:
        """With each row weighted by the scale and the error that the `last` fit gave it."""
        table, first = self._table(seasons), _first(seasons)
        errors, scale, w = last.errors[first:], last.scale[first:], (self.w * self.seen)[first:]
        root = np.sqrt(w / np.maximum(np.abs(errors) / scale / HUBER, 1)) / scale
        columns = np.concatenate([table.columns[..., first:], self.filled.T[:, None, first:]], 1)
        # Against the last value, so that a level far from its mean loses no digits.
        levels, basis = len(table.lags) + len(RATES), table.basis.copy()
        columns[:, 1:levels] -= columns[:, :1]
        columns[:, -1] -= columns[:, 0]
        basis[:, 0] = basis[:, :levels].sum(axis=1)
        columns *= root.T[:, None]
        counts = np.minimum(w, 1).sum(axis=0).tolist()
        rivals = len(table.seasonal.rates) + len(RATES)
        found = [
            _averaged(g, basis, rivals, n)
            for g, n in zip(columns @ columns.mT, counts, strict=True)
        ]
        weights = np.transpose([weights for weights, _ in found])
        weights[0] += 1 - weights[1:levels].sum(axis=0)
        return self._scaled(table, weights, sum(price for _, price in found), SCALE_ROUNDS)

    def _table(self, seasons: tuple[int, ...]) -> Table:
        if seasons in self._tables:
            return self._tables[seasons]
        (m, d), longest = self.y.shape, max(seasons, default=None)
        terms = _terms(seasons, m)
        lags = sorted({1} | {lag for term in terms for lag in term if lag > 0})
        multiples = tuple(longest * k for k in range(1, _count(longest, m) + 1)) if longest else ()
        seasonal = Seasonal(multiples, SHIFT_RATES[: len(SHIFT_RATES) * bool(seasons)], np.empty(0))
        before = earlier_values(self.y, self.first, longest, lags[-1]) - self.origin
        values = np.vstack([before, self.filled])
        shifts, rates = seasonal.shifts(values, self.y - self.origin), seasonal.rates
        shifts = running(np.zeros((len(rates), d)), shifts, rates, jumped=self.jumped)[:, :-1]
        lagged = [values[lags[-1] - lag : len(values) - lag] for lag in lags]
        columns = np.concatenate([lagged, self.means, shifts]).transpose(2, 0, 1)
        places = {lag: i for i, lag in enumerate([*lags, *range(-1, -len(RATES) - 1, -1)])}
        # The first terms lead to Holt and Winters' forecast: the season, and a running shift.
        basis = np.zeros((len(rates) + len(terms), columns.shape[1]))
        repeated = {1: -1.0} | {lag: 1 / len(multiples) for lag in multiples}
        for row, term in zip(basis, [repeated] * len(rates) + terms, strict=True):
            row[[places[lag] for lag in term]] = list(term.values())
        basis[: len(rates), len(places) :] = np.eye(len(rates))
        self._tables[seasons] = table = Table(seasons, lags, seasonal, columns, basis)
        return table

    def _scaled(self, table: Table, weights: Array, price: float, rounds: int) -> Regression:
        forecast = (self.origin + np.vecmat(weights.T, table.columns).T).clip(*self.limits)
        errors, first = np.where(self.seen, self.y - forecast, np.nan), _first(table.seasons)
        errors[:first] = np.nan
        scale, each = scale_of(errors, forecast, self.least, rounds)
        on_lags, on_means, on_shifts = np.split(weights, np.cumsum([len(table.lags), len(RATES)]))
        # The first lag gives the gain, and the first running mean fills gaps.
        lags, means = (v.any(axis=1) | (np.arange(len(v)) == 0) for v in (on_lags, on_means))
        shifts, seasonal = on_shifts.any(axis=1), table.seasonal
        seasonal = seasonal._replace(rates=seasonal.rates[shifts], on_shifts=on_shifts[shifts])
        terms = (
            tuple(np.compress(lags, table.lags).tolist()),
            on_lags[lags],
            RATES[means],
            on_means[means],
        )
        forecaster = Forecaster(*terms, self.origin, self.limits, self.jump, seasonal, scale)
        return Regression(
            forecaster, table.seasons, price, first, np.nan_to_num(errors), each, self.seen
        )


def _count(season: int, m: int) -> int:
    """Of the earlier seasons that are averaged."""
    return max(min(SEASONS, m // (2 * season)), 1)


def _first(seasons: Sequence[int]) -> int:
    return max([SKIPPED, *(season + 1 for season in seasons)])


def _jump(y: Array) -> Array:
    """For each column, a move from one row to the next that is far beyond all but a few."""
    jumps = []
    for moves in np.abs(np.diff(y, axis=0)).T:
        moves = np.sort(moves[moves > 0])
        rank = max(int(RARE * len(moves)), 3)  # one stray value makes two moves
        jumps.append(JUMP * moves[-rank] if len(moves) >= 2 * rank else np.inf)
    return np.array(jumps)


def _terms(seasons: Sequence[int], m: int) -> list[Term]:
    """What may be added to the last value: first the ways to its rivals, then the rest."""
    terms: list[Term] = [{-j: 1, 1: -1} for j in range(1, len(RATES) + 1)]
    terms.append({1: -1})  # toward the mean of all the rows
    terms += [{lag: 1, lag + 1: -1} for lag in range(1, NEAR + 1) if lag < m // 4]
    for s in seasons:
        for count in sorted({1, _count(s, m)}):
            for near, far in (0, 1), (1, 2), (2, 3), (-1, 0), (0, None):
                term: Term = {1: -1} if far is None else {}
                for k in range(s, count * s + 1, s):
                    term[k + near] = term.get(k + near, 0) + 1 / count
                    if far is not None:
                        term[k + far] = term.get(k + far, 0) - 1 / count
                terms.append(term)
    return terms


def _averaged(gram: Array, basis: Array, rivals: int, n: float) -> tuple[Array, float]:
    """Weights on the table's columns, averaged over fits that take terms in one by one.

    The first fits have no free term: they are the last value, and where each of the first `rivals`
    terms leads from it.
    """
    size = len(basis)
    both = np.zeros((size + 1, len(gram)))
    both[:-1, :-1], both[-1, -1] = basis, 1
    gram = both @ gram @ both.T
    starts = np.vstack([np.eye(rivals, size), np.zeros(size)])
    squares = gram[-1, -1] - 2 * starts @ gram[:-1, -1] + np.vecdot(starts @ gram[:-1, :-1], starts)
    least = 1e-12 * gram[-1, -1] + TINY
    start = starts[squares.argmin()]
    fits, left, terms = list(starts), squares.clip(least).tolist(), [0] * len(starts)
    # Each term is measured from the best of those, and is made orthogonal to the terms before it.
    directions = np.vstack([np.eye(size + 1)[:-1], np.append(-start, 1)])
    directions[: rivals + 1, :-1] -= start
    directions[start.argmax() if start.any() else [], :-1] = -start
    swept = directions @ gram @ directions.T
    sizes, each = swept.diagonal()[:-1].copy(), PRICE * np.log(max(n, 8))
    for count in range(1, min(MOST_TERMS, int(n / 6)) + 1):
        own = swept.diagonal()[:-1]
        gains = np.where(own > 1e-9 * sizes + TINY, swept[-1, :-1] ** 2 / (np.abs(own) + TINY), 0)
        if not n * gains[best := gains.argmax()] > 0.3 * each * max(swept[-1, -1], least):
            break
        slopes = swept[best] / swept[best, best]
        directions -= slopes[:, None] * directions[best]
        swept -= slopes[:, None] * swept[best]
        fits.append(-directions[-1, :-1])
        left.append(max(swept[-1, -1], least))
        terms.append(count)
    scores = -(n * np.log(left) + each * np.array(terms)) / 2
    shares = np.exp(scores - scores.max())
    shares *= shares > 0.02
    shares /= shares.sum()
    return shares @ fits @ basis, float(shares @ terms) * np.log(max(n, 8)) / 2
