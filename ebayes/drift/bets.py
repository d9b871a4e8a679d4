"""Ways in which a mixture may change, each as a likelihood ratio on cells.

The ratios come from the fit, which only decides how quickly a change is found. Whether an alarm is
false never depends on them.
"""

from functools import cache

import numpy as np
from scipy import special

from ..data import Array

GRID = np.arange(-4.25, 4.5, 0.5)  # each atom's edges, as normal scores; none is at its centre
LEAST, MOST = 0.02, 300.0  # so that no one row settles anything

# In an atom's own standard deviations.
SHIFTS, FINE_SHIFT = (0.15, 0.4, 1.0, 2.0), 0.05
SCALES = (0.2, 0.5, 0.8, 1.25, 2.0)
BIRTHS = ((2.5, 0.1), (4.5, 0.1), (4.5, 0.01))  # how far from an atom, and with what weight
WEIGHTS = (0.1, 0.6, 0.85, 1.2, 1.6, 4.0)  # factors on an atom's odds


def bets(weights: Array, cdf: Array, fine: bool) -> Array:
    """(cells, bets), from each atom's cdf (k, cells − 1) at the edges between the cells."""
    scores = special.ndtri(cdf.clip(1e-7, 1 - 1e-7))
    each = _masses(scores)
    now = weights @ each
    laws = []
    for weight, z, own in zip(weights, scores, each, strict=True):
        laws += [now + weight * (law - own) for law in _moved(z, fine)]
        for far, share in BIRTHS:
            laws += [now + share * (_masses(z + side) - now) for side in (-far, far)]
        if len(weights) > 1:
            laws += [now + (factor - 1) * weight * own for factor in WEIGHTS]
    if len(weights) > 1:
        laws += list(np.tensordot(_moved(scores, fine), weights, (1, 0)))
    shares = np.array(laws) / np.sum(laws, axis=1, keepdims=True)
    return np.ascontiguousarray(((shares + 1e-9) / (now + 1e-9)).clip(LEAST, MOST).T)


@cache
def standard_bets() -> Array:
    """For a score that is about standard normal, cut at `GRID`."""
    return bets(np.ones(1), special.ndtr(GRID)[None], fine=True)


def _moved(z: Array, fine: bool) -> Array:
    shifts = [side * shift for shift in (*SHIFTS, *[FINE_SHIFT] * fine) for side in (-1, 1)]
    return _masses(np.array([z - shift for shift in shifts] + [z / scale for scale in SCALES]))


def _masses(scores: Array) -> Array:
    return np.diff(special.ndtr(scores), prepend=0, append=1).clip(0)
