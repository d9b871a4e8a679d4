"""Robbins's rule, which needs no estimate of G."""

import numpy as np
from numpy.typing import ArrayLike

from ..data import Array


def robbins(counts: ArrayLike, w: ArrayLike | None = None) -> Array:
    """For each Poisson count x, the estimate (x + 1) N(x + 1) / N(x) of its rate.

    N(x) is the number of rows that equal x, or their total weight. The estimate is NaN where N(x)
    is 0, and 0 where x + 1 was never seen.

    >>> robbins(range(8), w=[7840, 1317, 239, 42, 14, 4, 4, 1]).round(3).tolist()
    [0.168, 0.363, 0.527, 1.333, 1.429, 6.0, 1.75, 0.0]
    """
    x = np.asarray(counts, float)
    weights = np.ones(x.shape) if w is None else np.asarray(w, float)
    if x.ndim != 1 or not np.all(np.isfinite(x) & (x >= 0) & (x == np.floor(x))):
        raise ValueError("counts must be one column of whole numbers, 0 or more")
    if weights.shape != x.shape or not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError(f"w must be {len(x)} finite weights, 0 or more")
    values, index = np.unique(x, return_inverse=True)
    seen = np.bincount(index, weights)
    above = np.append(seen[1:] * (np.diff(values) == 1), 0.0)
    return ((values + 1) * above / np.where(seen > 0, seen, np.nan))[index]
