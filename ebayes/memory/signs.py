"""A quick look for dependence, so that independent rows need not pay for fitting any."""

import math

import numpy as np

from ..data import TINY, Array, Rows
from ..dependence.level import positions, precisions
from ..families import Family
from .seasons import season_of

SPANS = 1, 6, 48  # rows; each row is compared with the mean of so many before it
SIGN, LATE_SIGN = 2.4, 3.3  # standard errors; a fit costs more in an older stream
FARTHEST = 5.0  # about so many standard deviations
MOST_NUMBERS = 2**14
ALIKE = 0.25  # of their sum, which a quarter of such gaps differ by less than
STEADY_ROWS = 48
LEAST_MOVES = 16  # of a column that is sorted, beside others that are not


def shows_dependence(family: Family, rows: Rows, seasons: bool, young: bool) -> bool:
    """Are rows like those just before them, in value or in size, or like those a season ago?"""
    rows = rows[-max(MOST_NUMBERS // rows.columns.shape[1], 256) :]
    z = _standardised(positions(family, rows))
    if family.known and np.ndim(rows.known):
        z *= np.sqrt(np.minimum(precisions(family, rows.known, rows.typical_known()), 1))[:, None]
    (m, d), size = z.shape, np.abs(z)
    both = np.hstack([z, size - size.mean(axis=0)])
    sums, squares = np.cumsum(both, axis=0), np.vecdot(both, both, axis=0) / m + TINY
    limit = math.sqrt((SIGN if young else LATE_SIGN) ** 2 + 3 * math.log(d))
    for span in (span for span in SPANS if 4 * span < m):
        before = sums[:-1].copy()
        before[span:] -= sums[: -span - 1]
        scores = np.vecdot(both[1:], before, axis=0) / squares / math.sqrt(span * m)
        scores[:d] = np.abs(scores[:d]) if span == 1 else scores[:d]  # rows may alternate
        if scores.max() > limit:
            return True
    return seasons and season_of(z, ()) is not None


def in_order_of_value(rows: Rows) -> bool:
    """Are they a sorted table? Its order says nothing of how the rows came."""
    table = rows[~rows.missing].columns
    gaps = np.diff(table, axis=0)
    up, down = (gaps > 0).sum(axis=0), (gaps < 0).sum(axis=0)
    least = 1 if table.shape[1] == 1 else min(LEAST_MOVES, len(table) / 2)
    gaps = np.abs(gaps[:, (np.minimum(up, down) == 0) & (up + down >= least)])
    if len(gaps) < STEADY_ROWS or not gaps.size:
        return bool(gaps.size)
    # A counter, a clock or a trend climbs by like steps. The gaps in a sorted sample are unlike.
    alike = np.abs(np.diff(gaps, axis=0)) < ALIKE * (gaps[1:] + gaps[:-1])
    return bool(np.any(alike.mean(axis=0) < 0.5))


def _standardised(y: Array) -> Array:
    """With 0 for a gap. It is clipped, so that a wild value cannot hide the rest."""
    seen, few = y == y, np.sort(y[:: len(y) // 64 + 1], axis=0)
    count, columns = np.maximum(seen.sum(axis=0), 1), np.arange(y.shape[1])
    low, middle, high = few[
        (np.outer([0.1, 0.5, 0.9], (few == few).sum(axis=0))).astype(int), columns
    ]
    z = np.where(seen & (middle == middle), y - middle, 0)
    unit = np.where(high > low, (high - low) / 3, np.abs(z).sum(axis=0) / count + TINY)
    z = z.clip(-FARTHEST * unit, FARTHEST * unit) / unit
    z = (z - z.sum(axis=0) / count) * seen
    return z
