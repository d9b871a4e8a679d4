"""A candidate for a short table: G is one hump, whose place and width are integrated over.

The hump has the shape of the conjugate prior (normal, gamma or beta, by the parameter's bounds).
The candidate is the law of the next θ given the rows, so it is never surer than they are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from ...data import TINY, Array, Rows
from ...families.base import ARRAYS
from ...families.numerics.links import LINKS, Link
from ...fitting import Problem, single, started
from ...inference import scaled
from .continuum import Smooth, can_be_smooth, in_spreads
from .penalty import TEMPERATURE
from .search import Ranked

# benchmarks/small_tables.py tries other values of these two.
HEAD_START = 4.0  # log odds on the hump beforehand: most short tables have a smooth G
HALF_ROWS = 250.0  # at which it has half of the average at most: rows do not mend a wrong shape
MOST_ROWS = 4 * HALF_ROWS  # on more, the continuum does as well
REACH = 10.0  # of the grid, in the rows' extent
BEYOND = 1.5  # in log rate or log odds: how far above the highest row the grid may go
STRIDE = 0.35  # of the grid, as a share of the way from its middle
MOST_ATOMS = 96
LEAST_WEIGHT = 1e-5
DRAWS, PASSES = 128, 8  # of the importance sampling


def hump(problem: Problem, known: float, most: int) -> Smooth | None:
    """Beside the fixed atoms, whose weights are integrated over too."""
    family, rows, fixed = problem.family, problem.rows, problem.fixed
    n, scale = rows.w.sum(), LINKS.get(family.bounds[0])
    if n > MOST_ROWS or scale is None or most < fixed + 4 or not can_be_smooth(problem, known):
        return None
    informative = rows[~np.isnan(family.position(rows))]
    middle, extent, ends = _whereabouts(problem, informative, scale)
    t = _grid(problem, informative, scale, middle, extent, ends, min(most - fixed, MOST_ATOMS))
    if len(t) < 4:  # floats have no room for a hump there
        return None
    theta = problem.pinned(scale.mean(np.pad(t, (fixed, 0), "edge"))[:, None].copy())
    # Where θ is the inverse of a mean, its tail toward 0 would give boundless estimates.
    if np.diff(family.centre(theta[[fixed, -1]], known)) < 0:
        return None
    f, top = scaled(problem.log_likelihoods(theta)[0])
    cells = np.log(np.gradient(t))
    if scale.unit == np.inf:  # or a far origin would take the digits
        t, middle = t - middle, 0.0
    cumulant = scale.cumulant(t)
    # Rows that cannot tell one atom from two cannot tell a width either.
    usual_width = min(2 * extent, scale.unit) * (family.max_order(rows) > 1)

    def weighed(z: Array) -> tuple[Array, Array]:
        """The place is normal, the width half Cauchy, and each fixed atom's odds log-normal."""
        place = np.clip(middle + 2 * extent * z[:, :1], t[0], t[-1])
        width = usual_width * np.tan(np.pi / 2 * special.ndtr(z[:, 1:2])) + 1e-3 * extent
        log = (scale.mean(place) * t - cumulant) / (width * width * scale.variance(place)) + cells
        weights = special.softmax(log, axis=1)
        if fixed:
            odds = np.exp(1.7 * z[:, 2:])  # for one atom, its weight is then about uniform
            weights = np.hstack([odds, weights]) / (1 + odds.sum(axis=1, keepdims=True))
        return weights, np.log(weights @ f) @ rows.w

    weights, marginal = _integrated(weighed, np.array([1 / np.sqrt(1 + n / 2), *[1] * (1 + fixed)]))
    kept = (weights > LEAST_WEIGHT) | (np.arange(len(weights)) < fixed)
    return Smooth(weights[kept] / weights[kept].sum(), theta[kept], marginal + float(top @ rows.w))


def hump_score(hump: Smooth, ranked: Ranked, others: Array, problem: Problem) -> float:
    """Its log weight in an average, beside the other candidates' log weights."""
    # The penalty is tuned to choose among finite candidates, and on few rows it pays for atoms.
    # Against a marginal likelihood, each is charged no less than Schwarz's criterion asks.
    n, parameters = problem.rows.w.sum(), 2 * ranked.at.fits.order - 1 - problem.fixed
    charged = np.minimum(ranked.scores, ranked.at.value - parameters / 2 * np.log(n))
    score, rest = hump.score + ranked.scores.max() - charged.max(), np.logaddexp.reduce(others)
    # Its share is what these odds give, divided by 1 + n / HALF_ROWS.
    own, excess = (score + HEAD_START) / TEMPERATURE, n / HALF_ROWS
    return float(-np.logaddexp(np.log1p(excess) - own, np.log(excess) - rest))


def _whereabouts(problem: Problem, rows: Rows, scale: Link) -> tuple[float, float, Array]:
    """On the scale: where the rows are, how far they spread, noise included, and their two ends."""
    family, (low, high) = problem.family, problem.family.bounds[0]
    free = replace(problem, pins=None, resolution=0.0, min_weight=0.0)
    pooled = started(free, [single(free, 1.0, 0.0)]).theta[0, 0, 0]
    own = family.alone(rows, np.ones(len(rows)))[:, 0]
    if family.discrete:  # a count of 0 is taken as a third
        least, total = 1 / 3 / rows.known, max(rows.w @ rows.each_known, rows.each_known.max())
        own = np.clip(own, low + least, high - least)
        pooled = np.clip(pooled, low + 1 / 3 / total, high - 1 / 3 / total)
    t, middle = scale.of(own), float(scale.of(pooled))
    step = 0.1 if scale.unit < np.inf else family.spread(np.array([pooled]), rows.typical_known())
    log = [family.kernel(ARRAYS, scale.mean(t + d))(rows.x, rows.known) for d in (-step, 0, step)]
    noise = step * step / np.maximum(2 * log[1] - log[0] - log[2], TINY)
    variance = float(np.median(noise))
    for _ in range(3):  # vague rows say little about the spread
        precision = rows.w / (noise + variance)
        variance = precision @ np.maximum(np.square(t - middle), noise) / precision.sum()
    return middle, float(np.sqrt(variance)), np.array([t.min(), t.max()])


def _grid(
    problem: Problem, rows: Rows, scale: Link, middle: float, extent: float, ends: Array, most: int
) -> Array:
    """Fine near the middle, to hold a narrow hump, and a spread apart wherever there are rows."""
    finest = 2 * extent / np.sqrt(rows.w.sum() + 3)
    u = np.linspace(-1, 1, 201) * np.arcsinh(REACH * extent / finest)
    t = middle + finest * np.sinh(u)
    if scale.unit < np.inf:  # θ must stay inside its bounds
        highest = float(scale.of(np.array(min(problem.family.bounds[0][1] - 1e-12, 1 / TINY))))
        inside = (np.abs(t - middle) < 30) & (t < highest)
        inside &= t < max(ends[1], middle) + BEYOND  # or a few such rates would double a forecast
        u, t = u[inside], t[inside]
    if len(t) < 2:
        return t
    steps = in_spreads(problem.family, scale.mean(t)[:, None], rows)
    steps *= (t[1:] > ends[0] - extent / 2) & (t[:-1] < ends[1] + extent / 2)
    along = np.concatenate([[0], np.maximum(np.diff(u) / STRIDE, steps).cumsum()])
    return np.unique(np.interp(np.linspace(0, along[-1], min(int(along[-1]) + 2, most)), along, t))


def _integrated(weighed: Callable[[Array], tuple[Array, Array]], sd: Array) -> tuple[Array, float]:
    """The mean weights and the marginal likelihood, where z is standard normal beforehand.

    This is importance sampling at fixed points, which are moved until many of them count.
    """
    points = _points(len(sd))
    mean, root = np.zeros(len(sd)), np.diag(sd)
    for _ in range(PASSES):
        z = mean + points @ root.T
        weights, log = weighed(z)
        log += (np.vecdot(points, points) - np.vecdot(z, z)) / 2 + np.log(root.diagonal()).sum()
        shares = np.exp(log - log.max())
        marginal, shares = log.max() + np.log(shares.mean()), shares / shares.sum()
        if shares @ shares < 4 / DRAWS:
            break
        mean = shares @ z
        root = np.linalg.cholesky(1.5 * ((z - mean).T * shares) @ (z - mean) + root @ root.T / 10)
    return shares @ weights, float(marginal)


@cache
def _points(dimension: int) -> Array:
    """Standard normal points that are spread evenly (Roberts's sequence), and their mirror."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / dimension)
    steps = np.append(2 / DRAWS, ratio ** -np.arange(1, dimension))
    half = special.ndtri(np.outer(np.arange(DRAWS // 2) + 0.5, steps) % 1)
    return np.vstack([half, -half])
