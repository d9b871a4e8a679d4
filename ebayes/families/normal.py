"""Normal distributions with a free mean and standard deviation."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from .base import Constraint, Kernel, parameters
from .forms import LocationScale
from .scales import fit_variances

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Normal(LocationScale):
    """X ~ N(mean, sd²)."""

    fields: ClassVar = ("mean", "sd")
    law: ClassVar = ("norm",)

    def kernel(self, lib: Any, mean: Any, sd: Any) -> Kernel:
        height, curve = -lib.log(sd), 0.5 / sd / sd
        return lambda x, known: height - curve * (d := x - mean) * d

    def log_base(self, rows: Rows) -> float:
        return -LOG_ROOT_2PI

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        mean, sd = parameters(theta)
        return special.ndtr((x - mean) / sd)

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        mean, sd = parameters(theta)
        return mean + sd * special.ndtri(u)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        mean, sd = parameters(a)
        total = sd**2 + b[:, 1] ** 2
        return np.sqrt(2 * sd * b[:, 1] / total) * np.exp(-((mean - b[:, 0]) ** 2) / (4 * total))

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        # About each atom's own mean, so that far-off groups lose no digits.
        d = rows.x - theta[..., :1]
        weighted = resp * d
        sums = np.empty(theta.shape)
        sums[..., 0], sums[..., 1] = weighted.sum(axis=-1), np.vecdot(weighted, d)
        return sums

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        shift = sums[..., 0] / (counts + TINY)
        if constraint.held is not None:
            shift *= ~constraint.held[:, 0]
        squares = np.maximum(sums[..., 1] - shift * sums[..., 0], 0)
        variances = fit_variances(
            squares, counts, theta[..., 1] ** 2, constraint.c, constraint.shrink, constraint.floor
        )
        new = np.empty(theta.shape)
        new[..., 0], new[..., 1] = theta[..., 0] + shift, np.sqrt(variances)
        return new
