"""The band around the empirical cdf, and the fit that lies deepest in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..data import TINY, Array, Rows
from ..families import Family
from ..summary import Empirical
from ..summary.empirical import Histogram
from .em import Problem

POINTS = 64  # checked in each view of a sample
NUDGE = 3e-3  # for slopes; far from 0, a smaller one would be lost to rounding
LEVELS = 24  # of se, exposure or trials that stand for those of the rows

Cdf = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Band:
    """Points at which a mixture's cdf must not be far above (sign 1) or below (−1) the rows'."""

    views: list[tuple[Cdf, Array]]
    heights: Array
    signs: Array  # scaled by the share of the rows that the view covers

    @classmethod
    def around(cls, family: Family, rows: Rows, empirical: Empirical, width: Array | float) -> Band:
        """`rows` are the empirical's rows as they are fitted, and `width` is their resolution."""
        n = rows.w.sum() + empirical.spikes.w.sum()
        if family.multivariate:
            parts = [
                (_picked(t, rows.w), float(v @ width), cdf) for t, v, cdf in family.views(rows)
            ]
        else:
            edges = (
                _picked(rows.x, rows.w)
                if empirical.histogram is None
                else _edges(empirical.histogram)
            )
            parts = [(edges, 0.5 if family.discrete else float(width) / 2, _mean_cdf(family, rows))]
        views, heights, signs = [], [], []
        for (low, high, before, after), half, cdf in parts:
            if len(low):
                views.append((cdf, np.concatenate([low - half, high + half])))
                heights += [before / after[-1], after / after[-1]]
                signs.append(np.repeat([after[-1] / n, -after[-1] / n], len(low)))
        return cls(views, np.concatenate(heights), np.concatenate(signs))

    def cdfs(self, theta: Array) -> Array:
        """(k, points)"""
        return np.concatenate([cdf(theta, points) for cdf, points in self.views], axis=-1)

    def excess(self, weights: Array, cdfs: Array) -> Array:
        return self.signs * (weights @ cdfs - self.heights)

    def distance(self, weights: Array, theta: Array) -> float:
        """‖Q(G) − Hₙ‖ at the points checked."""
        return max(float(self.excess(weights, self.cdfs(theta)).max()), 0.0)


def nearest(
    problem: Problem, band: Band, weights: Array, theta: Array, c: float, known: float, goal: float
) -> tuple[Array, Array]:
    """Lower the distance from a start until it reaches `goal` or stalls, keeping the constraint.

    This is Gauss–Newton on a high power of the excess. In several dimensions only weights move.
    """
    family = problem.family
    k, p = len(theta), 0 if family.multivariate else theta.shape[1]
    cdfs, damping = band.cdfs(theta), 1e-3
    excess = band.excess(weights, cdfs).clip(0)
    for _ in range(16):
        worst = excess.max()
        if worst <= goal or damping > 30:
            break
        units = family.leeway(theta, known) if p else np.empty((k, 0))
        if p and problem.pins is not None:
            units[: problem.fixed] *= np.isnan(problem.pins)
        slopes = [cdfs - weights @ cdfs]
        for i in range(p):
            nudged = theta.copy()
            nudged[:, i] += NUDGE * units[:, i]
            slopes.append((band.cdfs(nudged) - cdfs) / NUDGE)
        jacobian = (np.stack(slopes) * weights[:, None]).reshape(-1, len(excess)) * band.signs
        weighted = jacobian * (excess / worst) ** 6
        gram = weighted @ jacobian.T
        gram += (damping * np.trace(gram) / len(gram) + TINY) * np.eye(len(gram))
        move = -np.linalg.solve(gram, weighted @ excess).reshape(-1, k).T / 4
        move /= max(1, 2 * np.abs(move).max())
        new_weights, new_theta = weights * np.exp(move[:, 0]), theta.copy()
        new_weights /= new_weights.sum()
        new_theta[:, :p] += move[:, 1:] * units
        new_cdfs = band.cdfs(new_theta)
        new = band.excess(new_weights, new_cdfs).clip(0)
        scales = family.scales(new_theta) if p and family.scaled else np.ones(1)
        if ((new / worst) ** 8).sum() < ((excess / worst) ** 8).sum() and (
            scales.min() >= c * scales.max()
        ):
            weights, theta, cdfs, excess, damping = (
                new_weights,
                new_theta,
                new_cdfs,
                new,
                damping / 3,
            )
        else:
            damping *= 10
    return weights, theta


def _edges(histogram: Histogram) -> tuple[Array, Array, Array, Array]:
    """Each interval's ends, and the weight of the rows before it and up to its end."""
    after = histogram.mass.cumsum()
    return histogram.low, histogram.high, after - histogram.mass, after


def _picked(values: Array, w: Array) -> tuple[Array, Array, Array, Array]:
    """The same for a sample's values, at its quantiles if there are many."""
    order = values.argsort()[: np.count_nonzero(values == values)]
    values, mass = values[order], np.concatenate([[0], w[order].cumsum()])
    points = values
    if len(values) > POINTS:
        index = mass[1:].searchsorted((np.arange(POINTS) + 0.49) / POINTS * mass[-1])
        points = np.append(values[index], values[-1])
    return (
        points,
        points,
        mass[values.searchsorted(points)],
        mass[values.searchsorted(points, "right")],
    )


def _mean_cdf(family: Family, rows: Rows) -> Cdf:
    """The average of the rows' cdfs, which differ by their se, exposure or trials."""
    if not np.ptp(rows.known):
        return lambda theta, x: family.cdf(theta, x, float(rows.each_known[0]))
    levels, index = np.unique(rows.known, return_inverse=True)
    count: Array = np.bincount(index, rows.w)
    if len(levels) > LEVELS:
        middles = (np.arange(LEVELS) + 0.5) / LEVELS * count.sum()
        levels, count = levels[np.searchsorted(np.cumsum(count), middles)], np.ones(LEVELS)
    shares = count / count.sum()

    def cdf(theta: Array, x: Array) -> Array:
        each = family.cdf(theta, np.repeat(x, len(levels)), np.tile(levels, len(x)))
        return each.reshape(*each.shape[:-1], len(x), -1) @ shares

    return cdf
