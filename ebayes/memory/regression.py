"""Fitting a forecaster: robust least squares on lags and running means, averaged by BIC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import EPSILON, TINY, Array
from ..dependence.forecast import ERROR_RATES, RATES, SETTLED, Forecaster, running
from .seasons import season_of, whole

type Term = dict[int, float]  # weights on lags; −1, −2, … stand for the running means
SKIPPED = 2  # first rows, which nothing could have forecast
MOST_TERMS = 12
PRICE = 0.8  # of BIC's, for a term
HUBER = 2.5  # mean absolute errors; a larger error counts as one of this size
WILD = 6.0  # the same, for the scale
SEASONS = 6  # the most that a term averages over
SCALE_ROUNDS = 10
MOST_SEASONS = 2  # such as the day and the week


class Regression(NamedTuple):
    forecaster: Forecaster
    seasons: tuple[int, ...]
    price: float  # of its terms, in log-likelihood
    first: int  # the first row that it had enough earlier ones to forecast
    errors: Array  # (m, d): 0 for a gap, and before that row
    scale: Array

    @property
    def season(self) -> int | None:
        """The clearest, or one that it is a multiple of."""
        return min((s for s in self.seasons if not self.seasons[0] % s), default=None)

    def score(self, first: int) -> float:
        """Its penalised log-likelihood from that row on, were its errors Laplace's."""
        sizes = np.minimum(np.abs(self.errors[first:]) / self.scale[first:], WILD)
        return -float(np.sum(sizes + np.log(self.scale[first:]) * (sizes > 0))) - self.price


def regressed(
    y: Array, precision: Array | float, w: Array, limits: Array, season: int | None, least: Array
) -> Regression:
    """For the values y (m, d), in order, with NaN for gaps. No scale is below `least`."""
    series = Series(y, precision, w, limits, least)
    fit = series.fitted(series.rough, (season,) if season and 3 * season < 2 * len(y) else ())
    while season is None and len(fit.seasons) < MOST_SEASONS:
        if not (found := season_of((fit.errors / fit.scale).clip(-HUBER, HUBER), fit.seasons)):
            break
        more = series.fitted(
            fit, (*fit.seasons, found if fit.seasons else whole(series.filled, found))
        )
        if more.score(more.first) < fit.score(more.first) + np.log(len(y)) / 2:
            break
        fit = more
    return series.fitted(fit, fit.seasons)


class Series:
    def __init__(
        self, y: Array, precision: Array | float, w: Array, limits: Array, least: Array
    ) -> None:
        self.y, self.w, self.limits = y, w[:, None], limits
        self.seen = y == y
        some = self.seen.any(axis=0)
        self.first = np.where(some, y[self.seen.argmax(axis=0), np.arange(y.shape[1])], 0)
        self.origin = np.where(self.seen, y, 0).sum(axis=0) / np.maximum(self.seen.sum(axis=0), 1)
        self.least = np.maximum(least, 8 * EPSILON * np.abs(self.origin) + TINY)
        means = running(np.tile(self.first, (len(RATES), 1)), y, RATES, 0, precision) - self.origin
        self.means, self.filled = means[:, :-1], np.where(self.seen, y - self.origin, means[0, 1:])

    @property
    def rough(self) -> Regression:
        """The quickest running mean, whose errors give the first weights."""
        weights = np.zeros((1 + len(RATES), self.y.shape[1]))
        weights[1] = 1
        return self._scaled((1,), weights, (), 0.0, rounds=1)

    def fitted(self, last: Regression, seasons: tuple[int, ...]) -> Regression:
        """With each row weighted by the scale and the error that the `last` fit gave it."""
        terms = _terms(seasons, len(self.y))
        lags = sorted({lag for term in terms for lag in term if lag > 0})
        places = {lag: i for i, lag in enumerate([*lags, *range(-1, -len(RATES) - 1, -1)])}
        basis = np.zeros((len(terms), len(places)))
        for row, term in zip(basis, terms, strict=True):
            row[[places[lag] for lag in term]] = list(term.values())
        first, (m, d) = max([SKIPPED, *(s + 1 for s in seasons)]), self.y.shape
        table = np.empty((d, len(places) + 1, m - first))
        for i, lag in enumerate(lags):
            table[:, i] = self._lagged(lag, first, seasons).T
        table[:, len(lags) : -1] = self.means[:, first:].transpose(2, 0, 1)
        table[:, -1] = self.filled[first:].T
        errors, scale, w = (
            last.errors[first:],
            last.scale[first:],
            self.w[first:] * self.seen[first:],
        )
        root = np.sqrt(w / np.maximum(np.abs(errors) / scale / HUBER, 1)) / scale
        # Against the last value, so that a level far from its mean loses no digits.
        table[:, 1:] -= table[:, :1]
        table *= root.T[:, None]
        table[:, 0] *= -1
        gram, counts = table @ table.mT, np.minimum(w, 1).sum(axis=0)
        basis[:, 0] = -basis.sum(axis=1)
        found = [_averaged(g, basis, n) for g, n in zip(gram, counts.tolist(), strict=True)]
        weights = np.transpose([weights for weights, _ in found])
        weights[0] = 1 - weights[0] - weights[1:].sum(axis=0)
        used = np.flatnonzero(weights[: len(lags)].any(axis=1) | (np.array(lags) == 1))
        weights = np.vstack([weights[used], weights[len(lags) :]])
        price = sum(price for _, price in found)
        return self._scaled(np.take(lags, used).tolist(), weights, seasons, price, SCALE_ROUNDS)

    def _lagged(self, lag: int, first: int, seasons: Sequence[int]) -> Array:
        """From the row `first` on. Before the first row, the first season is taken to repeat."""
        if lag <= first:
            return self.filled[first - lag : len(self.filled) - lag]
        index = np.arange(first - lag, len(self.filled) - lag)
        season = min(seasons, key=lambda s: (abs((lag + s // 2) % s - s // 2), -s), default=1)
        return self.filled[np.where(index < 0, index % season, index)]

    def _scaled(
        self,
        lags: Sequence[int],
        weights: Array,
        seasons: tuple[int, ...],
        price: float,
        rounds: int,
    ) -> Regression:
        """With the scale under which its errors are likeliest, were they Laplace's."""
        (m, d), on_means = self.y.shape, weights[len(lags) :]
        forecast = self.origin + np.einsum("jmd,jd->md", self.means, on_means)
        for lag, weight in zip(lags, weights, strict=False):
            forecast[lag:] += weight * self.filled[:-lag]
            forecast[:lag] += weight * self.filled[:1]
        forecast = forecast.clip(*self.limits)
        first = max([SKIPPED, *(s + 1 for s in seasons)])
        counted = self.seen & (np.arange(m) >= first)[:, None]
        errors = np.where(self.seen, self.y - forecast, 0)
        sizes, n = np.abs(errors) * counted, counted.sum(axis=0) + TINY
        usual = np.maximum(sizes.sum(axis=0) / n, self.least)
        base = np.where(counted, forecast, forecast.max(axis=0)).min(axis=0)
        height = np.maximum(forecast - base, 0)
        unit = (height * counted).sum(axis=0) / n + usual
        lately = running(
            np.tile(usual, (3, 1)), np.where(counted, sizes, np.nan), ERROR_RATES, SETTLED
        )
        table = np.concatenate([lately[:, :-1] / usual, [height / unit, np.ones((m, d))]])
        table, sizes = np.ascontiguousarray(table.transpose(2, 0, 1)), sizes.T / usual[:, None]
        shares = np.tile([0.1, 0.15, 0.15, 0.1, 0.5], (d, 1))
        for _ in range(rounds):
            inverse = 1 / np.vecmat(shares, table)
            gain = np.matvec(table, np.minimum(sizes * inverse, WILD) * inverse)
            # Some rows' worth of doubt, so that a few rows leave the shares near where they began.
            shares *= (gain + 3) / (np.matvec(table, counted.T * inverse) + 3)
            shares[:, -1] = np.maximum(shares[:, -1], 0.03)
        least = np.maximum(shares[:, -1] * usual, self.least)
        kept = on_means.any(axis=1) | (RATES[0] == RATES)
        forecaster = Forecaster(
            *(tuple(lags), weights[: len(lags)], RATES[kept], on_means[kept], self.origin),
            *(
                self.limits,
                ERROR_RATES,
                shares[:, :3].T,
                least,
                shares[:, 3] * usual / unit,
                base,
                usual,
            ),
        )
        scale = np.vecmat(shares, table).T * usual
        return Regression(forecaster, seasons, price, first, errors * counted, scale)


def _terms(seasons: Sequence[int], m: int) -> list[Term]:
    """What may be added to the last value: first the ways to its rivals, then the rest."""
    terms: list[Term] = [{-j: 1, 1: -1} for j in range(1, len(RATES) + 1)]
    terms += [{1: -1}, *({lag: 1, lag + 1: -1} for lag in (1, 2, 3) if lag < m // 4)]
    for s in seasons:
        for count in sorted({1, min(SEASONS, m // (2 * s))} - {0}):
            for near, far in (0, 1), (1, 2), (2, 3), (-1, 0), (0, None):
                term: Term = {1: -1} if far is None else {}
                for k in range(s, count * s + 1, s):
                    term[k + near] = term.get(k + near, 0) + 1 / count
                    if far is not None:
                        term[k + far] = term.get(k + far, 0) - 1 / count
                terms.append(term)
    return terms


def _averaged(gram: Array, basis: Array, n: float) -> tuple[Array, float]:
    """Weights on the table's columns, averaged over fits that take terms in one by one.

    The first fits have no free term: they are the last value, and each running mean.
    """
    size = len(basis)
    both = np.zeros((size + 1, len(gram)))
    both[:-1, :-1], both[-1, -1] = basis, 1
    gram = both @ gram @ both.T
    starts = np.vstack([np.eye(len(RATES), size), np.zeros(size)])
    squares = gram[-1, -1] - 2 * starts @ gram[:-1, -1] + np.vecdot(starts @ gram[:-1, :-1], starts)
    least = 1e-12 * gram[-1, -1] + TINY
    start = starts[squares.argmin()]
    fits, left, terms = list(starts), squares.clip(least).tolist(), [0] * len(starts)
    # Each term is measured from the best of those, and is made orthogonal to the terms before it.
    directions = np.vstack([np.eye(size + 1)[:-1], np.append(-start, 1)])
    rivals = slice(len(RATES) + 1)
    directions[rivals, :-1] -= start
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
