"""The next row's value and the size of its error, each linear in what the rows so far have left."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import blas

from ..data import Array

RATES = 0.5 ** np.arange(1, 9)  # of the running means; between two, either is within 6% of the best
ERROR_RATES = np.array([0.25, 0.06, 0.012])
# Until its rate is the greater, a running mean counts the rows alike, and its start as half a row.
SETTLED, FIRST = 256, 1.5
type Read = Callable[[float, float], tuple[float, float]]  # a row as a value and a precision


class Trail(NamedTuple):
    """What a forecaster keeps of the rows. Each array has a column for each of theirs."""

    age: int  # the rows so far
    recent: Array  # the latest values, oldest first; for a gap, the quickest running mean
    means: Array  # running means of the values
    errors: Array  # and of the forecasts' absolute errors


@dataclass(frozen=True, eq=False)
class Forecaster:
    lags: tuple[int, ...]
    on_lags: Array  # (lags, d)
    rates: Array
    on_means: Array  # (rates, d)
    origin: Array  # (d,): the terms are measured from it, and it is the forecast if all are 0
    limits: Array  # (2, d): of a forecast
    error_rates: Array
    on_errors: Array  # (error rates, d)
    least_scale: Array  # (d,)
    on_height: Array  # (d,): the scale also grows with the forecast's height above `base`
    base: Array
    usual_error: Array

    @property
    def gain(self) -> Array:
        """(d,): how far the next forecast moves with the last row, which is a Kalman gain."""
        return (self.on_lags[0] + self.rates @ self.on_means).clip(0, 1)

    def start(self, y: Array) -> Trail:
        """Before the values y. The first stands for those that came earlier."""
        first = np.where(
            (y == y).any(axis=0), y[(y == y).argmax(axis=0), np.arange(y.shape[1])], self.origin
        )
        recent, means = (np.tile(first, (size, 1)) for size in (max(self.lags), len(self.rates)))
        return Trail(0, recent, means, np.tile(self.usual_error, (len(self.error_rates), 1)))

    def run(self, trail: Trail, y: Array, precision: Array | float) -> tuple[Array, Trail]:
        """Each row's forecast and scale (m, 2, d), and the trail after the last."""
        m, reach = len(y), max(self.lags)
        means = running(trail.means, y, self.rates, trail.age, precision)
        values = np.vstack([trail.recent, np.where(y == y, y, means[0, 1:])])
        centred, ahead = values - self.origin, np.empty((m, 2, y.shape[1]))
        forecast = np.einsum("jmd,jd->md", means[:, :-1] - self.origin, self.on_means)
        for lag, weight in zip(self.lags, self.on_lags, strict=True):
            forecast += weight * centred[reach - lag : reach - lag + m]
        ahead[:, 0] = forecast = (forecast + self.origin).clip(*self.limits)
        errors = running(trail.errors, np.abs(y - forecast), self.error_rates, SETTLED)
        ahead[:, 1] = np.einsum("jmd,jd->md", errors[:, :-1], self.on_errors) + self.least_scale
        ahead[:, 1] += self.on_height * np.maximum(forecast - self.base, 0)
        last = values[-reach:].copy(), means[:, -1].copy(), errors[:, -1].copy()
        return ahead, Trail(trail.age + m, *last)


class Walker:
    """`Forecaster.run` for one row at a time: on floats, or with an array in the place of each."""

    def __init__(
        self, forecaster: Forecaster, trail: Trail, vectors: bool, read: Read | None = None
    ) -> None:
        def own(values: Array) -> Any:
            return (
                values[..., 0].tolist()
                if not vectors
                else list(values)
                if values.ndim > 1
                else values
            )

        f, larger = forecaster, np.maximum if vectors else max
        age, recent, means, errors = trail.age, *map(own, trail[1:])
        rates, error_rates, lags = f.rates.tolist(), f.error_rates.tolist(), f.lags
        origin, (low, high), least, on_height, base = map(
            own, (f.origin, f.limits, f.least_scale, f.on_height, f.base)
        )
        on_lags = list(zip([-lag for lag in lags], own(f.on_lags), strict=True))
        on_means, on_errors = list(enumerate(own(f.on_means))), own(f.on_errors)
        limited, reach, dot = bool(np.isfinite(f.limits).any()), max(lags), math.sumprod

        def ahead() -> tuple[Any, Any]:
            forecast = 0.0
            for lag, weight in on_lags:
                forecast = forecast + weight * (recent[lag] - origin)
            for j, weight in on_means:
                forecast = forecast + weight * (means[j] - origin)
            forecast = min(max(forecast + origin, low), high) if limited else forecast + origin
            return forecast, dot(errors, on_errors) + least + on_height * larger(
                forecast - base, 0.0
            )

        def learn(y: Any, known: float) -> None:
            nonlocal age, means, errors
            gains, precision = rates, 1.0
            if read:
                y, precision = read(y, known)
            if age < SETTLED or precision != 1:
                gains = [_gain(max(rate, 1 / (age + FIRST)), precision) for rate in rates]
            y = np.asarray(y, float) if vectors else y
            age, size = age + 1, abs(y - self.ahead[0])
            means = [mean + gain * (y - mean) for mean, gain in zip(means, gains)]  # noqa: B905
            errors = [old + rate * (size - old) for old, rate in zip(errors, error_rates)]  # noqa: B905
            recent.append(y)
            if not age % SETTLED:
                del recent[:-reach]
            self.ahead = ahead()

        def state() -> Trail:
            parts = recent[-reach:], means, errors
            return Trail(age, *(np.reshape(part, (len(part), -1)) for part in parts))

        self.ahead, self.learn, self.state = ahead(), learn, state


def running(
    start: Array, y: Array, rates: Array, age: int = 0, precision: Array | float = 1.0
) -> Array:
    """(rates, m + 1, d): exponentially weighted means before each row, and after the last.

    A gap leaves them as they were. The recursion is a bidiagonal system, which BLAS solves.
    """
    (m, d), seen = y.shape, (y == y).T
    gains = rates[:, None, None]
    if age < SETTLED:
        gains = np.maximum(gains, 1 / (age + FIRST + np.arange(m)))
    gains = _gain(gains, precision) * (seen if not seen.all() else 1.0)
    band, terms = np.zeros((len(rates), d, m + 1, 2)), np.empty((len(rates), d, m + 1))
    band[:, :, :-1, 1] = gains - 1
    terms[..., 0], terms[..., 1:] = start, gains * np.where(seen, y.T, 0)
    means = blas.dtbsv(1, band.reshape(-1, 2).T, terms.ravel(), lower=1, diag=1, overwrite_x=1)
    return means.reshape(terms.shape).mT


def _gain(gains: Any, precision: Any) -> Any:
    """A precise row counts for more, as in a Kalman filter."""
    return gains * precision / (gains * (precision - 1) + 1)
