"""What is believed of each row's θ, as a mixture of a few humps; and the way on to a policy.

A hump is normal, gamma or beta, as the bounds of θ ask, and is given by its mean and sd.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special
lazy from scipy.optimize import elementwise

from ..data import TINY, Array, Rows
from ..families import Family
from ..families.base import POSITIVE, REAL
from ..families.numerics.links import UNIT
from ..losses import Loss, Policy, SquaredError
from ..losses.each import Each, Points
from .points import scores

type Bounds = tuple[float, float]
LEAST_POINTS = 9  # for each hump
NEGLIGIBLE = 1e-12  # of a belief
NEARLY_NORMAL = 1e-4  # the sd of a gamma or beta, over its distance from a bound
CLOSE = 1e-10  # of the range in which a quantile is sought


class Belief(NamedTuple):
    """About m rows, as a mixture of J humps. One with an sd of 0 is a point."""

    shares: Array  # (J, m)
    mean: Array  # (J, m, d)
    sd: Array
    noise: Array  # the spread of a row about its θ

    def moments(self) -> tuple[Array, Array]:
        """(m, d) twice: the mean and the variance."""
        mean = np.einsum("jm,jmd->md", self.shares, self.mean)
        squares = np.square(self.mean - mean) + np.square(self.sd)
        return mean, np.einsum("jm,jmd->md", self.shares, squares)

    def above(self, t: Any, family: Family) -> Array:
        """(m, d): the chance that θ > t."""
        bounds = bounds_of(family)
        return _above(bounds, self.shares[..., None], self.mean, self.sd, t)

    def quantile(self, q: Any, family: Family) -> Array:
        """(m, d): the least t with a chance of q that θ ≤ t."""
        (mean, variance), bounds = self.moments(), bounds_of(family)
        q = np.broadcast_to(q, mean.shape).ravel()
        reach = np.sqrt(1.1 * variance.ravel() / np.minimum(q, 1 - q))  # by Cantelli's inequality
        shares, means, sds = (
            v.reshape(len(v), mean.size)
            for v in np.broadcast_arrays(self.shares[..., None], self.mean, self.sd)
        )
        centre = mean.ravel()

        def short(u: Array, i: Array) -> Array:
            parts = (v[:, i] for v in (shares, means, sds))
            excess = 1 - q[i] - _above(bounds, *parts, centre[i] + u * reach[i])
            return np.where(np.abs(excess) < 1e-14, 1e-14, excess)  # the least, of a flat stretch

        limits = {"xatol": CLOSE, "xrtol": 0.0, "fatol": 0.0}
        root = elementwise.find_root(
            short, (-1.0, 1.0), args=(np.arange(mean.size),), tolerances=limits
        )
        found = centre + np.nan_to_num(root.x) * reach
        # Where it falls on a point, it is that point exactly.
        gaps = np.where((sds == 0) & (shares > NEGLIGIBLE), np.abs(means - found), np.inf)
        nearest = gaps.argmin(axis=0), np.arange(mean.size)
        found = np.where(gaps[nearest] <= 4 * CLOSE * reach, means[nearest], found)
        return found.clip(*bounds).reshape(mean.shape)

    def policy(self, loss: Loss, family: Family) -> Policy:
        """For these rows alone."""
        if type(loss) is SquaredError and loss.target is None:
            mean, variance = self.moments()
            return Each.of_means(shaped(mean, family), variance.sum(axis=1))
        return loss.each(self.points(family, max(loss.points, LEAST_POINTS)))

    def points(self, family: Family, count: int) -> Points:
        levels, noises, chances = self.spread_out(family, count)

        def thetas(values: Array, index: tuple[Array, int]) -> Sequence[Any]:
            theta = family.alone(Rows.of(values), shaped(noises[index], family))
            return list(map(family.atom, theta))

        return Points(shaped(levels, family), chances, True, thetas, family.target)

    def spread_out(self, family: Family, count: int) -> tuple[Array, Array, Array]:
        """Each hump as so many points: their means and noises (N, m, d), and chances (N, m)."""
        used = self.shares.any(axis=1)
        shares, mean, sd, noise = (part[used] for part in self)
        z, weights = scores(count, mean.shape[2])
        z, size, bounds = z[:, None, None], (-1, *mean.shape[1:]), bounds_of(family)
        if bounds == REAL:
            levels = mean + sd * z
        else:  # lognormal, on the nearer side for a probability
            upper = (bounds == UNIT) & (mean > 0.5)
            near = np.where(upper, 1 - mean, mean) + TINY
            factors = np.exp(z * np.sqrt(np.log1p(np.square(np.minimum(sd / near, 1e3)))))
            levels = near * factors / np.tensordot(weights, factors, 1)
            if bounds == UNIT:
                levels = np.abs(upper - np.minimum(levels, 1.0))
        noises = np.broadcast_to(noise, levels.shape).reshape(size)
        chances = (weights[:, None, None] * shares).reshape(-1, shares.shape[1])
        return levels.reshape(size), noises, chances


def bounds_of(family: Family) -> Bounds:
    """Of what the family's atoms estimate."""
    if family.multivariate or family.support[0] != 0:
        return REAL
    return UNIT if family.known == "trials" else POSITIVE


def shaped(values: Array, family: Family) -> Array:
    """Without the axis of the columns, unless rows are vectors."""
    return values if family.multivariate else values[..., 0]


def next_points(values: Array, chances: Array, family: Family) -> Points:
    """From values (V, m, d) of a further row, and their chances (V, m)."""

    def listed(some: Array, _: Any) -> Sequence[Any]:
        return list(some) if some.ndim == 2 else some.tolist()

    values = shaped(values.clip(*family.support), family)
    return Points(values, chances, not family.discrete, listed, np.asarray)


def _above(bounds: Bounds, *given: Any) -> Array:
    """Summed over the first axis. Only the humps that count are asked, since a beta is slow."""
    shares, mean, sd, t = np.broadcast_arrays(*given)
    tails, humps = (mean > t).astype(float), (sd > 0) & (shares > NEGLIGIBLE)
    mean, sd, t = mean[humps], sd[humps], t[humps]
    with np.errstate(over="ignore"):
        each = special.ndtr((mean - t) / sd)
    skewed = sd > NEARLY_NORMAL * np.minimum(mean - bounds[0], bounds[1] - mean)
    mean, sd, t = np.maximum(mean[skewed], TINY), sd[skewed], t[skewed].clip(*bounds)
    if bounds == UNIT:
        worth = np.maximum(mean / sd * ((1 - mean) / sd) - 1, 1e-9)
        each[skewed] = special.betainc((1 - mean) * worth + TINY, mean * worth, 1 - t)
    elif bounds == POSITIVE:
        each[skewed] = special.gammaincc(np.square(mean / sd) + TINY, t / sd * (mean / sd))
    tails[humps] = each
    return np.minimum(np.vecdot(shares, tails, axis=0), 1)
