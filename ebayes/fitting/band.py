"""The band around the empirical cdf, and the fit that lies deepest in it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data import TINY, Array, Cdf, Rows
from ..families import Family, Vectors
from ..inference import Claims
from ..summary import Empirical, Histogram
from .em import Problem

POINTS = 64  # checked in each view of a sample
NUDGE = 3e-3  # for slopes; far from 0, a smaller one would be lost to rounding


class Gaps(NamedTuple):
    """The rows that some views cannot see, for want of a column."""

    family: Family
    rows: Rows
    unseen: Array  # (rows, views): each one's weight, as a multiple of all that the view sees


@dataclass(frozen=True)
class Band:
    """Points at which a mixture's cdf must not be far above (sign 1) or below (−1) the rows'."""

    views: list[tuple[Cdf, Array]]
    heights: Array
    signs: Array  # scaled by the share of the rows that the view covers
    gaps: Gaps | None = None

    @classmethod
    def around(cls, family: Family, rows: Rows, empirical: Empirical, width: Any) -> Band:
        """`rows` are the summary's rows as they are fitted, and `width` is their resolution."""
        n, histogram = rows.w.sum() + empirical.spikes.w.sum(), empirical.histogram
        gaps = None
        if vectors := family.ability(Vectors):
            seen = [view for view in vectors.views(rows) if not np.isnan(view[0]).all()]
            parts = [(_picked(t, rows.w), v @ width, cdf) for t, v, cdf in seen]
            absent = np.isnan([t for t, _, _ in seen]).T
            if (some := absent.any(axis=1)).any():
                gaps = Gaps(
                    family, rows[some], (absent * rows.w[:, None])[some] / (rows.w @ ~absent)
                )
        else:
            edges = _picked(rows.x, rows.w) if histogram is None else _edges(histogram)
            parts = [(edges, 0.5 if family.discrete else width / 2, rows.mean_cdf(family.cdf))]
        views, heights, signs = [], [], []
        for (low, high, before, after), half, cdf in parts:
            if len(low):
                views.append((cdf, np.concatenate([low - half, high + half])))
                heights += [before / after[-1], after / after[-1]]
                signs.append(np.repeat([after[-1] / n, -after[-1] / n], len(low)))
        return cls(views, np.concatenate(heights), np.concatenate(signs), gaps)

    def cdfs(self, theta: Array) -> Array:
        """(k, points)"""
        return np.concatenate([cdf(theta, points) for cdf, points in self.views], axis=-1)

    def excess(self, weights: Array, cdfs: Array) -> Array:
        return self.signs * (weights @ cdfs - self.heights)

    def distance(self, weights: Array, theta: Array) -> float:
        """‖Q(G) − Hₙ‖ at the points checked."""
        cdfs = self.cdfs(theta)
        return max(float(self.completed(weights, theta, cdfs).excess(weights, cdfs).max()), 0.0)

    def completed(self, weights: Array, theta: Array, cdfs: Array) -> Band:
        """With the rows that a view cannot see spread as their own atoms are.

        The rows that it does see are no fair sample if one group lacks a column more than another.
        """
        if self.gaps is None:
            return self
        family, rows, unseen = self.gaps
        posterior = Claims(family.log_kernel(theta, rows), weights[:, None]).probabilities
        surplus = (posterior - weights[:, None]) @ unseen
        surplus = surplus.repeat([len(points) for _, points in self.views], axis=1)
        return replace(self, heights=self.heights + np.vecdot(surplus.T, cdfs.T), gaps=None)


def nearest(
    problem: Problem, band: Band, weights: Array, theta: Array, c: float, known: float, goal: float
) -> tuple[Array, Array]:
    """Lower the distance from a start until it reaches `goal` or stalls, keeping the constraint.

    This is Gauss–Newton on a high power of the excess. In several dimensions only weights move.
    """
    family = problem.family
    k, p = len(theta), 0 if family.multivariate else theta.shape[1]
    cdfs, damping = band.cdfs(theta), 1e-3
    band = band.completed(weights, theta, cdfs)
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
        nearer = ((new / worst) ** 8).sum() < ((excess / worst) ** 8).sum()
        if nearer and scales.min() >= c * scales.max():
            weights, theta, cdfs, excess = new_weights, new_theta, new_cdfs, new
            damping /= 3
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
    before, after = (mass[values.searchsorted(points, side)] for side in ("left", "right"))
    return points, points, before, after
