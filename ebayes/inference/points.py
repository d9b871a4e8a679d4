"""Points that stand for a normal."""

from functools import cache

import numpy as np

from ..data import Array


@cache
def scores(points: int, dimension: int) -> tuple[Array, Array]:
    """Evenly spaced normal scores (P, d) of variance 1, and their weights (P,)."""
    if points == 1:
        return np.zeros((1, dimension)), np.ones(1)
    z = np.linspace(-1, 1, points) * 0.85 * points**0.5
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    # Each pair of points has signs of its own, so that the columns do not all err together.
    signs = np.random.default_rng(0).choice([-1, 1], (points // 2 + 1, dimension))
    signs = np.vstack([signs, signs[-2::-1]])
    return z[:, None] / np.sqrt(weights @ z**2) * signs * signs[:, :1], weights
