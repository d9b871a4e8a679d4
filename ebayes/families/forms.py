"""Forms of θ that several families share."""

from typing import ClassVar

import numpy as np

from ..data import Array, Rows
from .abilities import Restricted
from .base import POSITIVE, REAL, Atom, Family

LEAST_COUNT = 1e-9  # keeps the logarithm of a rate finite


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

    def position(self, rows: Rows) -> Array:
        return rows.x / np.where(rows.each_known > 0, rows.known, np.nan)
