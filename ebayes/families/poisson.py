"""Counts, each over its own exposure."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from .base import POSITIVE, Constraint, Kernel
from .forms import LEAST_COUNT, Counts, squared_roots


class Poisson(Counts):
    """X ~ Poisson(rate × exposure). The exposure is 1 unless a row gives its own."""

    fields: ClassVar = ("rate",)
    bounds: ClassVar = (POSITIVE,)
    known: ClassVar = "exposure"
    law: ClassVar = ("poisson",)

    def fault(self, x: Any, known: Any) -> Any:
        return (known == 0) & (x > 0)

    def kernel(self, lib: Any, rate: Any) -> Kernel:
        log_rate = lib.log(rate)
        return lambda x, exposure: x * log_rate - rate * exposure

    def log_base(self, rows: Rows) -> Array:
        return special.xlogy(rows.x, rows.known) - special.gammaln(rows.x + 1)

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return np.where(x < 0, 0, special.pdtr(np.floor(np.maximum(x, 0)), theta * known))

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        mean, z = theta * known, special.ndtri(u)
        x = np.round(np.maximum(mean + z * np.sqrt(mean) + (z * z - 1) / 6, 0))  # Cornish–Fisher
        for _ in range(20):
            move = (self.cdf(theta, x, known) < u) * 1.0 - (self.cdf(theta, x - 1, known) >= u)
            if not move.any():
                break
            x += move
        return x

    def spread(self, theta: Array, known: float) -> Array:
        return np.sqrt(theta[..., 0] * known + 0.25)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        return np.exp(-known * (np.sqrt(a) - np.sqrt(b.T)) ** 2 / 2)

    def alone(self, rows: Rows, spread: Array) -> Array:
        exposure = np.where(rows.each_known > 0, rows.known, 1.0)
        return (np.maximum(rows.x, LEAST_COUNT) / exposure)[:, None]

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        exposure = count * np.where(known, known, 1.0)
        return squared_roots(theta[:, 0], z, 1 / (4 * exposure))[..., None]

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        return resp @ np.stack([rows.x, rows.each_known], axis=1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        events, exposure = sums[..., :1], sums[..., 1:]
        rate = np.maximum(events, LEAST_COUNT) / np.maximum(exposure, TINY)
        return np.where(exposure > TINY, rate, theta)
