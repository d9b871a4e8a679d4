"""The range of a posterior mean over every G in the band (Ignatiadis and Wager, 2022).

The mean is a ratio of two sums that are linear in G's weights, so each end is a linear program.
"""

import math

import numpy as np
lazy from scipy.optimize import linprog

from ..data import Array, Rows, midpoints, quantiles
from ..families import Family
from ..fitting import Band
from ..inference import log_likelihoods, scaled
from ..prior import Prior
from ..regression import LAWS
from ..summary import Summary

ATOMS = 60  # evenly spaced; and as many again where the rows are
MOST_POINTS = 160  # of the band


def grid_of(family: Family, rows: Rows) -> Array:
    """(J, 1): over the rows' own estimates, and two of their spreads beyond."""
    rows = rows[rows.each_known > 0] or family.scorable(rows)
    ends = rows[np.array([(y := family.position(rows)).argmin(), y.argmax()])]
    scores = np.array([[-2.0], [2.0]]), np.full(2, 0.5), np.ones(2), ends.each_known
    around = family.targets(family.around(family.alone(ends, np.ones(2)), *scores).reshape(-1, 1))
    low, high = min(around.min(), y.min()), max(around.max(), y.max())
    even = np.linspace(0, 1, ATOMS) ** (1 if LAWS[type(family)].link.unit == math.inf else 2)
    values = np.unique([*(low + (high - low) * even), *quantiles(y, rows.w, midpoints(ATOMS))])
    return family.alone(Rows.of(values), np.full(len(values), high * 1e-3))


def ranges(
    family: Family, summary: Summary, theta: Array, rows: Rows, level: float
) -> tuple[Array, Array]:
    empirical = summary.empirical(family, 512, None).with_spikes(0)
    band = Band.around(family, family.scorable(empirical.rows), empirical, empirical.resolution)
    bound = math.log(2 / (1 - level)) + summary.varied  # Dvoretzky, Kiefer and Wolfowitz
    noise = 0.0 if empirical.noise is None else empirical.noise.sum() / summary.n
    width = math.sqrt(bound * (1 + noise) / (2 * summary.n)) + empirical.unsure / summary.n
    excess = (band.signs * (band.cdfs(theta) - band.heights) - width).T
    excess, values = excess[:: len(excess) // MOST_POINTS + 1], family.targets(theta)
    middle, scale = values.mean(), np.ptp(values) or 1.0
    table = np.nan_to_num(np.column_stack([rows.x, rows.each_known]), nan=np.inf)
    _, first, index = np.unique(table, axis=0, return_index=True, return_inverse=True)
    atoms = Prior.of(family, np.ones(len(theta)), theta)
    ends = np.empty((2, len(first)))
    for i, f in enumerate(scaled(log_likelihoods(atoms, rows[first]))[0].T):
        for side, sign in enumerate((1, -1)):
            # In the weights over the row's density, which makes the ratio linear.
            cost = sign * (values - middle) / scale * f
            found = linprog(cost, excess, np.zeros(len(excess)), f[None], [1.0])
            if found.status == 2:
                raise ValueError(f"no mixture of {type(family).__name__} lies in the band")
            limit = values.min() if sign > 0 else values.max()
            ends[side, i] = middle + sign * scale * found.fun if found.success else limit
    low, high = ends.clip(values.min(), values.max())[:, index]
    return low, high
