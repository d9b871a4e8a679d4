"""The next row's value and the size of its error, each linear in what the rows so far have left."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import blas

from ..data import Array

# Until its rate is the greater, a running mean counts the rows alike, and its start as half a row.
SETTLED, FIRST = 256, 1.5
RAW = 3  # values that a new one is held against
type Read = Callable[[float, float], tuple[float, float]]  # a row as a value and a precision


class Trail(NamedTuple):
    """What a forecaster keeps of the rows. Each array has a column for each of theirs."""

    age: int  # the rows so far
    idle: Array  # (d,): of those, how many of the last were gaps
    raw: Array  # the last values as they came
    recent: Array  # the latest values, oldest first; for a gap, the quickest running mean
    means: Array  # running means of the values
    shifts: Array  # of how far they are from the seasons before
    errors: Array  # and of the forecasts' absolute errors


class Scale(NamedTuple):
    """A constant, running means of the absolute errors, and the forecast's height over `base`."""

    least: Array  # (d,)
    rates: Array
    on_errors: Array  # (rates, d)
    on_height: Array
    base: Array
    usual: Array  # the mean absolute error


class Seasonal(NamedTuple):
    """Running means of how far each value is from the mean of those at the same time of season."""

    lags: tuple[int, ...]  # a season, and its multiples
    rates: Array
    on_shifts: Array  # (rates, d)

    def shifts(self, values: Array, y: Array) -> Array:
        """For the values y (m, d), with gaps. `values` have none, and start earlier."""
        earlier = (values[len(values) - len(y) - lag : len(values) - lag] for lag in self.lags)
        return y - sum(earlier) / max(len(self.lags), 1)


@dataclass(frozen=True, eq=False)
class Forecaster:
    lags: tuple[int, ...]
    on_lags: Array  # (lags, d)
    rates: Array  # of the running means
    on_means: Array  # (rates, d)
    origin: Array  # (d,): the terms are measured from it, and it is the forecast if all are 0
    limits: Array  # (2, d): of a forecast
    jump: Array  # (d,): a greater move is a stray value or, if the next row stays there, a jump
    seasonal: Seasonal
    scale: Scale

    @property
    def gain(self) -> Array:
        """(d,): how far the next forecast moves with the last row, which is a Kalman gain."""
        shifted = self.seasonal.rates @ self.seasonal.on_shifts
        return (self.on_lags[0] + self.rates @ self.on_means + shifted).clip(0, 1)

    @property
    def parameters(self) -> int:
        """The coefficients that are in use, of the forecast and of its scale."""
        scale = self.scale
        each = (
            self.on_lags,
            self.on_means,
            self.seasonal.on_shifts,
            scale.on_errors,
            scale.on_height,
        )
        return sum(int(np.count_nonzero(some)) for some in each)

    @property
    def reach(self) -> int:
        return max(self.lags + self.seasonal.lags)

    def doubt(self, idle: Array) -> Array:
        """How many times its usual variance the level has gained, in so many gaps."""
        # A level that is drawn back to its mean can wander only so far.
        lasting = np.clip(self.on_lags.sum(axis=0) + self.on_means.sum(axis=0), 0, 1 - 1e-9) ** 2
        return self.gain * (1 - lasting**idle) / (1 - lasting)

    def start(self, y: Array) -> Trail:
        """Before the values y."""
        first, season = outset(y, self.origin), min(self.seasonal.lags, default=None)
        raw, means = (np.tile(first, (size, 1)) for size in (RAW, len(self.rates)))
        y = screened(np.vstack([raw, y[: season or 1]]), self.jump)[0]
        recent = earlier_values(y, first, season, self.reach)
        errors = np.tile(self.scale.usual, (len(self.scale.rates), 1))
        return Trail(
            0, np.zeros(len(first)), raw, recent, means, 0 * self.seasonal.on_shifts, errors
        )

    def run(self, trail: Trail, y: Array, precision: Array | float) -> tuple[Array, Trail]:
        """Each row's forecast, scale and `doubt` (m, 3, d), and the trail after the last."""
        m, reach, scale, raw = len(y), self.reach, self.scale, np.vstack([trail.raw, y])
        ahead, idle = np.zeros((m, 3, y.shape[1])), trail.idle
        if idle.any() or np.isnan(y).any():
            turns = np.arange(m + 1.0)[:, None]
            last = np.vstack([-idle, np.where(y == y, turns[1:], -np.inf)])
            *each, idle = turns - np.maximum.accumulate(last)
            ahead[:, 2] = self.doubt(np.reshape(each, y.shape))
            precision = precision * (1 + ahead[:, 2].T)
        y, jumped = screened(raw, self.jump)
        means = running(trail.means, y, self.rates, trail.age, precision, jumped)
        values = np.vstack([trail.recent, np.where(y == y, y, means[0, 1:])])
        centred = values - self.origin
        forecast = np.einsum("jmd,jd->md", means[:, :-1] - self.origin, self.on_means)
        seasonal = self.seasonal
        shifts = running(trail.shifts, seasonal.shifts(values, y), seasonal.rates, jumped=jumped)
        forecast += np.einsum("jmd,jd->md", shifts[:, :-1], seasonal.on_shifts)
        for lag, weight in zip(self.lags, self.on_lags, strict=True):
            forecast += weight * centred[reach - lag : reach - lag + m]
        ahead[:, 0] = forecast = (forecast + self.origin).clip(*self.limits)
        wider = np.sqrt(1 + self.gain * ahead[:, 2])
        sizes = np.where(jumped, np.nan, np.abs(y - forecast) / wider)
        errors = running(trail.errors, sizes, scale.rates)
        ahead[:, 1] = np.einsum("jmd,jd->md", errors[:, :-1], scale.on_errors) + scale.least
        ahead[:, 1] += scale.on_height * np.maximum(forecast - scale.base, 0)
        ahead[:, 1] *= wider
        kept = idle, raw[-RAW:], values[-reach:], means[:, -1], shifts[:, -1], errors[:, -1]
        return ahead, Trail(trail.age + m, *(part.copy() for part in kept))


class Walker:
    """`Forecaster.run` for one row at a time: on floats, or with an array in the place of each."""

    ahead: Any

    def __init__(self, f: Forecaster, trail: Trail, vectors: bool, read: Read | None) -> None:
        def own(values: Array) -> Any:
            if not vectors:
                return values[..., 0].tolist()
            return list(values) if values.ndim > 1 else values

        age, idle, (raw, recent, means, shifts, errors) = *trail[:2], map(own, trail[2:])
        origin, (low, high), jump = own(f.origin), own(f.limits), own(f.jump)
        least, on_errors, on_height, base = map(own, (f.scale.least, *f.scale[2:5]))
        on_lags = list(zip([-lag for lag in f.lags], own(f.on_lags), strict=True))
        on_means, rates = list(enumerate(own(f.on_means))), f.rates.tolist()
        limited, reach, dot = bool(np.isfinite(f.limits).any()), f.reach, math.sumprod
        error_rates, larger = f.scale.rates.tolist(), np.maximum if vectors else max
        seasons, shift_rates = [-lag for lag in f.seasonal.lags], f.seasonal.rates.tolist()
        on_shifts, sure, gapped = own(f.seasonal.on_shifts), own(0 * idle), bool(idle.any())

        def ahead() -> tuple[Any, Any, Any]:
            mean = dot(shifts, on_shifts) if shift_rates else 0.0
            for lag, weight in on_lags:
                mean = mean + weight * (recent[lag] - origin)
            for j, weight in on_means:
                mean = mean + weight * (means[j] - origin)
            mean = min(max(mean + origin, low), high) if limited else mean + origin
            height = on_height * larger(mean - base, 0.0)
            return mean, dot(errors, on_errors) + least + height, sure

        def learn(y: Any, known: float) -> None:
            nonlocal age, idle, gapped, raw, recent, means, shifts, errors
            gains, precision = rates, 1.0
            if read:
                y, precision = read(y, known)
            y = np.asarray(y, float) if vectors else y
            near = abs(y - raw[1]) <= jump
            if (near.all() if vectors else near) and not gapped:
                if age < SETTLED or precision != 1:
                    gains = [
                        weighted_gain(max(rate, 1 / (age + FIRST)), precision) for rate in rates
                    ]
                age, size, raw = age + 1, abs(y - self.ahead[0]), (raw[1], raw[2], y)
                means = [old + gain * (y - old) for old, gain in zip(means, gains)]  # noqa: B905
                errors = [old + r * (size - old) for old, r in zip(errors, error_rates)]  # noqa: B905
                if shift_rates:
                    shift = y - sum([recent[lag] for lag in seasons]) / len(seasons)
                    shifts = [old + r * (shift - old) for old, r in zip(shifts, shift_rates)]  # noqa: B905
                recent.append(y)
                if not age % SETTLED:
                    del recent[:-reach]
            else:
                age, idle, *parts = f.run(state(), np.reshape(y, (1, -1)), precision)[1]
                gapped = False
                raw, recent, means, shifts, errors = map(own, parts)
            self.ahead = ahead()

        def state() -> Trail:
            parts = raw, recent[-reach:], means, shifts, errors
            return Trail(
                age, idle, *(np.reshape(part, (len(part), len(f.origin))) for part in parts)
            )

        self.ahead, self.learn, self.state = ahead(), learn, state
        if gapped:
            self.ahead = tuple(own(f.run(trail, np.full((1, len(idle)), np.nan), 1.0)[0][0]))


def outset(y: Array, otherwise: Array) -> Array:
    """What stands for the values before the first: the median of each column's first few."""
    firsts = (column[column == column][:5] for column in y[:256].T)
    middles = [np.sort(v)[len(v) // 2] if len(v) else np.nan for v in firsts]
    return np.where(np.isnan(middles), otherwise, middles)


def earlier_values(y: Array, first: Array, season: int | None, reach: int) -> Array:
    """What stands for so many values before y: its first season again, or else `first`."""
    if season is None or len(y) < season:
        return np.tile(first, (reach, 1))
    return np.where(y == y, y, first)[np.arange(-reach, 0) % season]


def screened(raw: Array, jump: Array) -> tuple[Array, Array]:
    """The values after the first RAW, with a gap for each stray one; and where a jump is sure."""
    y, m = raw[RAW:], len(raw) - RAW
    first, second, third = (np.abs(y - raw[i : i + m]) for i in (2, 1, 0))
    stray = np.fmin(first, second) > jump
    return np.where(stray, np.nan, y), (first <= jump) & (np.fmin(second, third) > jump)


def running(
    start: Array,
    y: Array,
    rates: Array,
    age: int = SETTLED,
    precision: Array | float = 1.0,
    jumped: Array | None = None,
) -> Array:
    """(rates, m + 1, d): exponentially weighted means before each row, and after the last.

    A gap leaves them as they were, and a jump starts them again. The recursion is a bidiagonal
    system, which BLAS solves.
    """
    (m, d), seen, gains = y.shape, (y == y).T, rates[:, None, None]
    if not len(rates):
        return np.empty((0, m + 1, d))
    if age < SETTLED:
        gains = np.maximum(gains, 1 / (age + FIRST + np.arange(m)))
    gains = weighted_gain(gains, precision) * (seen if not seen.all() else 1.0)
    if jumped is not None and jumped.any():
        gains = np.where(jumped.T, 1.0, gains)
    band, terms = np.zeros((len(rates), d, m + 1, 2)), np.empty((len(rates), d, m + 1))
    band[:, :, :-1, 1] = gains - 1
    terms[..., 0], terms[..., 1:] = start, gains * np.where(seen, y.T, 0)
    means = blas.dtbsv(1, band.reshape(-1, 2).T, terms.ravel(), lower=1, diag=1, overwrite_x=1)
    return means.reshape(terms.shape).mT


def weighted_gain(gains: Any, precision: Any) -> Any:
    """A precise row counts for more, as in a Kalman filter."""
    return gains * precision / (gains * (precision - 1) + 1)
