"""Finding a season, from errors that are like those a fixed number of rows before."""

from collections.abc import Sequence

import numpy as np

from ..data import TINY, Array
from ..dependence.level import LONGEST_SEASON

SHORTEST = 4  # rows; the first lags serve a shorter one
MULTIPLES = 6  # of a lag, that count toward its score
CLEAR = 4.0  # standard errors, which a thousand lags seldom reach
ENOUGH = 0.6  # of the best lag's score, for one that divides it to be the season itself


def season_of(errors: Array, known: Sequence[int]) -> int | None:
    """The lag at which, and at whose multiples, the errors (m, d) are most alike."""
    m, d = errors.shape
    lags = np.arange(SHORTEST, min(m * 2 // 5, LONGEST_SEASON + 1))
    if not len(lags):
        return None
    errors, size = errors - errors.mean(axis=0), 2 << m.bit_length()
    spectrum = np.fft.rfft(errors / (np.linalg.norm(errors, axis=0) + TINY), size, axis=0)
    alike = np.append(np.fft.irfft(np.vecdot(spectrum, spectrum).real, size)[:m], 0)
    multiples = np.minimum(np.arange(1, MULTIPLES + 1)[:, None] * lags, m)
    scores = m * alike[multiples].sum(axis=0) / np.sqrt(d * (m - multiples).sum(axis=0))
    for season in known:
        scores[(np.abs(lags - season) <= 2) | (season % lags == 0)] = 0
    if not scores[best := scores.argmax()] > CLEAR:
        return None
    return int(lags[(lags[best] % lags == 0) & (scores >= ENOUGH * scores[best])][0])
