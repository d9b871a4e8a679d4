"""Ways in which a mixture may change, each as a likelihood ratio on cells.

The ratios come from the fit, which only decides how quickly a change is found. Whether an alarm is
false never depends on them.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ..data import Array

# Each atom's edges, as normal scores; none is at its centre.
GRID = tuple(np.arange(-4.25, 4.5, 0.5).tolist())
BANDS, OCTAVES = 8, 5  # of se, exposure or trials: bands an octave, and octaves each way
LEAST, MOST = 0.02, 300.0  # so that no one row settles anything

# In an atom's own standard deviations.
SHIFTS, FINE_SHIFT = (0.15, 0.4, 1.0, 2.0), 0.05
SCALES = (0.2, 0.5, 0.8, 1.25, 2.0)
BIRTHS = ((2.5, 0.1), (4.5, 0.1), (4.5, 0.01))  # how far from an atom, and with what weight
WEIGHTS = (0.1, 0.6, 0.85, 1.2, 1.6, 4.0)  # factors on an atom's odds


class Design(NamedTuple):
    """What a frame is built to. It keeps its own, so a saved one outlasts any change to these."""

    grid: tuple[float, ...] = GRID
    limits: tuple[float, float] = LEAST, MOST
    shifts: tuple[float, ...] = SHIFTS
    fine_shift: float = FINE_SHIFT
    scales: tuple[float, ...] = SCALES
    births: tuple[tuple[float, float], ...] = BIRTHS
    factors: tuple[float, ...] = WEIGHTS
    bands: int = BANDS
    octaves: int = OCTAVES


def bets(design: Design, weights: Array, cdf: Array, fine: bool) -> Array:
    """(cells, bets), from each atom's cdf (k, cells − 1) at the edges between the cells."""
    scores = special.ndtri(cdf.clip(1e-7, 1 - 1e-7))
    each = _masses(scores)
    now = weights @ each
    laws = []
    for weight, z, own in zip(weights, scores, each, strict=True):
        laws += [now + weight * (law - own) for law in _moved(design, z, fine)]
        for far, share in design.births:
            laws += [now + share * (_masses(z + side) - now) for side in (-far, far)]
        if len(weights) > 1:
            laws += [now + (factor - 1) * weight * own for factor in design.factors]
    if len(weights) > 1:
        laws += list(np.tensordot(_moved(design, scores, fine), weights, (1, 0)))
    shares = np.array(laws) / np.sum(laws, axis=1, keepdims=True)
    return np.ascontiguousarray(((shares + 1e-9) / (now + 1e-9)).clip(*design.limits).T)


@cache
def standard_bets(design: Design) -> Array:
    """For a score that is about standard normal, cut at the grid."""
    return bets(design, np.ones(1), special.ndtr(design.grid)[None], fine=True)


def _moved(design: Design, z: Array, fine: bool) -> Array:
    shifts = [*design.shifts, *[design.fine_shift] * fine]
    shifted = [z - side * shift for shift in shifts for side in (-1, 1)]
    return _masses(np.array(shifted + [z / scale for scale in design.scales]))


def _masses(scores: Array) -> Array:
    return np.diff(special.ndtr(scores), prepend=0, append=1).clip(0)
