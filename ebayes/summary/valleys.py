"""Valleys in a histogram. They show many groups at once, where a split in two gains nothing."""

import numpy as np

from ..data import Array

DEPTH = 4.0  # standard errors of the log density, on both sides of a valley
POINTS = 400  # at most, at which the density is estimated


def valleys(low: Array, high: Array, mass: Array, noise: float = 1.0, unsure: float = 0.0) -> Array:
    """The places of the clear valleys among ordered intervals, deepest first.

    The density comes from the spacings of quantiles, so it needs no bandwidth and has no units.
    `unsure` rows may be misplaced, which makes lumps of its own.
    """
    n = float(mass.sum()) / noise
    window = max(0.5 * n**0.5, 5.0, n / POINTS, unsure / 2)  # rows
    if len(mass) < 5 or n < 4 * window:
        return np.empty(0)
    levels = np.concatenate([[0], mass.cumsum()]) / noise
    places = np.interp(np.arange(0, n, window / 2), levels, borders(low, high))
    depths = np.log(places[2:] - places[:-2] + 1e-300).tolist()
    least, found = DEPTH / window**0.5 + 0.05 + unsure / 2 / window, []
    peak, deepest, at = depths[0], depths[0], 0
    for i, depth in enumerate(depths):
        if deepest - max(peak, depth) > least:  # the density has fallen, and now risen again
            found.append((round(peak - deepest, 3), at))
            peak = deepest = depth
        elif depth < peak:
            peak = deepest = depth
        elif depth > deepest:
            deepest, at = depth, i
    index = np.array([at for _, at in sorted(found)], int)
    return (places[index] + places[index + 2]) / 2


def borders(low: Array, high: Array) -> Array:
    """The ends of ordered intervals once each has taken half of the gaps beside it."""
    return np.concatenate([low[:1], (high[:-1] + low[1:]) / 2, high[-1:]])
