"""Counts that vary more than a Poisson's."""

from typing import Any, ClassVar

import numpy as np
from scipy import special
lazy from scipy.stats import nbinom

from ..data import TINY, Array, Rows
from .base import POSITIVE, Constraint, Family, Kernel, affinity_of_cells, parameters, remembered
from .forms import LEAST_COUNT, squared_roots

# The size has no sufficient statistic, so the likelihood is kept at each of a grid of sizes. It is
# so smooth in log size that a polynomial through the best nine finds the maximum between them.
# The grid defines the statistics, which a state may hold: a change to it needs a migration.
STEP, AROUND = 0.5, np.arange(-4, 5)
SIZES = np.exp(np.arange(-10, 26, STEP))
POLYNOMIAL = np.linalg.inv(np.vander(AROUND, increasing=True)).T
POWERS = np.arange(len(AROUND) - 1)
HUGE = 1e7
NEARLY_POISSON = 1e4  # times the mean: a larger size adds too little variance to see


class NegativeBinomial(Family):
    """X has the mean `mean` and the variance mean + mean²/size."""

    fields: ClassVar = ("mean", "size")
    bounds: ClassVar = (POSITIVE, POSITIVE)
    support: ClassVar = POSITIVE
    discrete: ClassVar = True
    law: ClassVar = ("nbinom",)

    def kernel(self, lib: Any, mean: Any, size: Any) -> Kernel:
        lgamma, slope = lib.lgamma, -lib.log1p(size / mean)
        height = -lgamma(size) - size * lib.log1p(mean / size)
        return lambda x, known: lgamma(x + size) + height + x * slope

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        if len(rows) < 256:
            return super().log_kernel(theta, rows)
        distinct, index = remembered(rows, self, _distinct)  # log Γ is slow, and counts repeat
        return super().log_kernel(theta, distinct).take(index, axis=-1)

    def log_base(self, rows: Rows) -> Array:
        return -special.gammaln(rows.x + 1)

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        mean, size = parameters(theta)
        return (x >= 0) * special.betainc(size, np.floor(x.clip(0)) + 1, size / (size + mean))

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        mean, size = parameters(theta)
        if np.any(mean + mean / size > HUGE):  # scipy's search may then not end
            return super().quantile(theta, u, known)
        return nbinom.ppf(u, size, size / (size + mean))

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        return affinity_of_cells(self, a, b, known, self._near_quantile)

    def _near_quantile(self, theta: Array, u: Array, known: float) -> Array:
        mean, size = parameters(theta)
        scale = 1 + mean / size  # of the gamma with the same mean and variance
        root = np.sqrt(scale / mean) / 3  # Wilson and Hilferty's cube root
        return np.round(mean * np.maximum(1 - root * root + root * special.ndtri(u), 0) ** 3)

    def spread(self, theta: Array, known: float) -> Array:
        return np.sqrt(theta[..., 0] * (1 + theta[..., 0] / theta[..., 1]) + 0.25)

    def centre(self, theta: Array, known: float) -> Array:
        return theta[..., 0]

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        mean, size = theta.T
        mean = squared_roots(mean, z, (1 / count + mean / np.maximum(count * size, 1)) / 4)
        return np.stack(np.broadcast_arrays(mean, size), axis=-1)

    def blend(self, theta: Array, shares: Array) -> Array:
        return np.column_stack([shares @ theta[:, 0], 1 / (shares @ (1 / theta[:, 1]))])

    def alone(self, rows: Rows, spread: Array) -> Array:
        mean = np.maximum(rows.x, LEAST_COUNT)
        size = (mean + 1) / np.maximum(spread * (spread / (mean + 1)) - 1, 0.1)
        return np.column_stack([mean, np.clip(size, 1, SIZES[-1])])

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        return resp @ remembered(rows, self, _statistics)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        n = counts[..., None] + TINY
        average = np.maximum(sums[..., :1] / n, LEAST_COUNT / np.maximum(n, 1))
        mean = np.where(constraint.holds(0), theta[..., 0], average[..., 0])[..., None]
        profile = sums[..., 1:] / n - (SIZES + average) * np.log1p(mean / SIZES)
        edge, largest = AROUND[-1], NEARLY_POISSON * (1 + mean)
        inner = np.where(SIZES[edge:-edge] <= largest, profile[..., edge:-edge], -np.inf)
        best = inner.argmax(axis=-1, keepdims=True) + edge
        near = np.take_along_axis(profile, best + AROUND, axis=-1)
        slope = ((near - near[..., edge, None]) @ POLYNOMIAL)[..., 1:] * (POWERS + 1)
        curve, t = slope[..., 1:] * POWERS[1:], np.zeros(counts.shape)
        for _ in range(2):
            powers = t[..., None] ** POWERS
            first, second = np.vecdot(slope, powers), np.vecdot(curve, powers[..., :-1])
            t = (t - first / second.clip(max=-TINY)).clip(-1, 1)
        return np.concatenate([mean, SIZES[best] * np.exp(STEP * t[..., None])], axis=-1)


def _distinct(rows: Rows) -> tuple[Rows, Array]:
    if (top := rows.x.max()) < len(rows) and ((index := rows.x.astype(np.intp)) == rows.x).all():
        return Rows.of(np.arange(top + 1)), index
    values, index = np.unique(rows.x, return_inverse=True)
    return Rows.of(values), index


def _statistics(rows: Rows) -> Array:
    """(m, 1 + sizes): x, and the part of the likelihood that depends on x and the size alone."""
    distinct, index = _distinct(rows)
    x = distinct.x[:, None]
    rising = special.gammaln(x + SIZES) - special.gammaln(SIZES) - x * np.log(SIZES)
    return np.hstack([x, rising])[index]
