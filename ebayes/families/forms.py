"""Forms of θ that several families share."""

from typing import ClassVar

import numpy as np

from ..data import TINY, Array, Rows
from .abilities import Restricted
from .base import POSITIVE, REAL, Atom, Family

LEAST_COUNT = 1e-9  # keeps the logarithm of a rate finite


def factors(z: Array, w: Array, variance: Array) -> Array:
    """(P, k): lognormal, of mean 1 and these variances (k,), at the normal scores z (P, 1)."""
    points = np.exp(z * np.sqrt(np.log1p(variance)))
    return points / (w @ points)


def squared_roots(mean: Array, z: Array, variance: Array) -> Array:
    """(P, k): of this mean, with a normal root. That has one variance at any rate, 0 included."""
    root = np.sqrt(np.maximum(mean - variance, 0)) + z * np.sqrt(variance)
    return np.maximum(root * root, TINY)


class LocationScale(Family):
    """θ is a location and a free scale."""

    bounds: ClassVar = (REAL, POSITIVE)
    located: ClassVar = True
    scaled: ClassVar = True

    def spread(self, theta: Array, known: float) -> Array:
        return theta[..., 1]

    def centre(self, theta: Array, known: float) -> Array:
        return theta[..., 0]

    def alone(self, rows: Rows, spread: Array) -> Array:
        return np.stack([rows.x, spread], axis=-1)


class Counts(Restricted):
    """θ is the mean count for one unit of exposure, or one trial."""

    support: ClassVar = POSITIVE
    discrete: ClassVar = True

    def centre(self, theta: Array, known: float) -> Array:
        return theta[..., 0] * known

    def atom(self, theta: Array) -> Atom:
        return Atom(**dict.fromkeys([*self.fields, "mean"], float(theta[0])))

    def targets(self, theta: Array) -> Array:
        return theta[:, 0]

    def position(self, rows: Rows) -> Array:
        return rows.x / np.where(rows.each_known > 0, rows.known, np.nan)
