"""Waiting times with an unknown rate."""

from typing import Any, ClassVar

import numpy as np

from ..data import TINY, Array, Rows
from .base import POSITIVE, Atom, Constraint, Family, Kernel
from .forms import factors

LEAST_MEAN = 1e-150


class Exponential(Family):
    """X has the density rate × exp(−rate × x). Exact zeros get an atom of a very high rate."""

    fields: ClassVar = ("rate",)
    bounds: ClassVar = (POSITIVE,)
    support: ClassVar = POSITIVE
    law: ClassVar = ("gamma", 1.0)

    def kernel(self, lib: Any, rate: Any) -> Kernel:
        height = lib.log(rate)
        return lambda x, known: height - rate * x

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return -np.expm1(-theta * np.maximum(x, 0))

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        return -np.log1p(-u) / theta

    def spread(self, theta: Array, known: float) -> Array:
        return 1 / theta[..., 0]

    def centre(self, theta: Array, known: float) -> Array:
        return 1 / theta[..., 0]

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        return 2 * np.sqrt(a) * np.sqrt(b.T) / (a + b.T)

    def can_spike(self, x: Array) -> Array:
        return x == 0

    def atom(self, theta: Array) -> Atom:
        return Atom(rate=float(theta[0]), mean=float(1 / theta[0]))

    def targets(self, theta: Array) -> Array:
        return self.centre(theta, 1.0)

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        # The square of an estimated mean is too large by 1 / count, on average.
        return theta / factors(z, w, 1 / (count + 1))[..., None]

    def blend(self, theta: Array, shares: Array) -> Array:
        return 1 / (shares @ (1 / theta))

    def alone(self, rows: Rows, spread: Array) -> Array:
        mean: Array = np.where(rows.x > 0, rows.x, 1e-3 * spread)
        return 1 / np.maximum(mean, LEAST_MEAN)[:, None]

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        return resp @ rows.x[:, None]

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        mean: Array = sums / (counts[..., None] + TINY)
        return 1 / np.maximum(mean, constraint.floor + LEAST_MEAN)
