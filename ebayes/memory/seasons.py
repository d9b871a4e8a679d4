"""Finding a season, from errors that are like those a fixed number of rows before."""

from collections.abc import Sequence

import numpy as np

from ..data import TINY, Array
from ..dependence.level import LONGEST_SEASON

SHORTEST = 4  # rows; the first lags serve a shorter one
MULTIPLES = 6  # of a lag, that count toward its score
CLEAR = 4.0  # standard errors, which a thousand lags seldom reach
# A wave has so many times the median power of the frequencies around it, which chance gives one in
# a million of them. The periodogram is taken at FINER times as many.
PEAK, AROUND, FINER = 20.0, 32, 8
NEARER = 0.3  # in the log of their distance, for values further apart to be more alike
ENOUGH = 0.5  # of the best lag's correlation, for one that divides it to be the season itself


def _unit(errors: Array) -> Array:
    errors = errors - errors.mean(axis=0)
    return errors / (np.linalg.norm(errors, axis=0) + TINY)


def _periodogram(errors: Array, size: int) -> Array:
    """Summed over the columns."""
    spectrum = np.fft.rfft(errors, size, axis=0)
    return np.vecdot(spectrum, spectrum).real


def season_of(errors: Array, known: Sequence[int]) -> int | None:
    """The lag at which, and at whose multiples, the errors (m, d) are most alike."""
    m = len(errors)
    lags = np.arange(SHORTEST, min(m * 2 // 5, LONGEST_SEASON + 1))
    if not len(lags):
        return None
    errors, size = _unit(errors), 2 << m.bit_length()
    variance = np.square(errors.T @ errors).sum() + TINY  # more, if the columns go together
    alike = np.append(np.fft.irfft(_periodogram(errors, size), size)[:m], 0)
    multiples = np.minimum(np.arange(1, MULTIPLES + 1)[:, None] * lags, m)
    scores = m * alike[multiples].sum(axis=0) / np.sqrt(variance * (m - multiples).sum(axis=0))
    for season in known:
        scores[(np.abs(lags - season) <= 2) | (season % lags == 0)] = 0
    if not scores[best := scores.argmax()] > CLEAR:
        return None
    # A lag that divides it is the season, if its other multiples are alike too.
    parts = np.flatnonzero((lags[best] % lags == 0) & (scores > CLEAR / 2))
    own = (multiples[:, parts] % lags[best] > 0) | (parts == best)
    means = (alike[multiples[:, parts]] * own).sum(0) / ((m - multiples[:, parts]) * own).sum(0)
    return int(lags[parts[means >= ENOUGH * means[-1]][0]])


def wave_of(errors: Array) -> int | None:
    """The period of a peak in the periodogram. A good fit's errors hide a smooth wave."""
    m = len(errors)
    if m < 2 * AROUND:
        return None
    power, size = _periodogram(_unit(errors), FINER * m), FINER * AROUND
    usual = np.median(power[: len(power) // size * size].reshape(-1, size)[:, ::FINER], axis=1)
    bins = np.arange(
        max(FINER * 5 // 2, FINER * m // LONGEST_SEASON + 1), FINER * m // SHORTEST + 1
    )
    ratios = power[bins] / (np.interp(bins, (np.arange(len(usual)) + 0.5) * size, usual) + TINY)
    return round(FINER * m / bins[ratios.argmax()]) if ratios.max() > PEAK else None


def whole(y: Array, season: int) -> int:
    """The least part or multiple of it at which the values themselves repeat.

    Errors may show only a harmonic, since lags take a slow wave away.
    """

    def apart(lag: int) -> float:
        return float(np.log(np.abs(y[lag:] - y[:-lag]).mean(axis=0) + TINY).mean())

    near = {k * season // parts for k in range(1, 5) for parts in (1, 2) if not k * season % parts}
    longest = max(min(len(y) / 3, LONGEST_SEASON), season)
    # Any short lag is near in a smooth series, but a shorter one is then nearer still.
    lags = [lag for lag in sorted(near) if SHORTEST <= lag <= longest]
    distances = {lag: apart(lag) for lag in lags if lag >= season or apart(lag) < apart(lag // 2)}
    return next(lag for lag, own in distances.items() if own < min(distances.values()) + NEARER)
