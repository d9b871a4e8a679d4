"""A candidate for the case that G is not finite: smooth weights on a fine grid of atoms.

The log weights are a short cosine series with normal priors on its terms, after Efron's (2016)
g-modelling. It joins the average by its marginal likelihood, so it drops out where G is finite.
"""

from typing import NamedTuple

import numpy as np

from ...data import TINY, Array, Rows
from ...families import Family
from ...fitting import Problem
from ...inference import scaled

TERMS, AMPLITUDE, DECAY = 10, 6.0, 1.5  # term m has standard deviation AMPLITUDE / m^DECAY
FINEST = 0.35  # the grid's least spacing, in spreads
MOST_ATOMS = 48


class Smooth(NamedTuple):
    weights: Array
    theta: Array  # the fixed atoms come first
    score: float


def continuum(
    problem: Problem, known: float, room: int, noise: float, w: Array | None = None
) -> Smooth | None:
    """Beside the fixed atoms, each of which has a term of its own."""
    fixed = problem.fixed
    grid = _grid(problem, known, min(room - fixed, MOST_ATOMS))
    if grid is None:
        return None
    theta = problem.pinned(np.pad(grid, ((fixed, 0), (0, 0)), "edge"))
    rows, w = problem.rows, (problem.rows.w if w is None else w) / noise
    f, top = scaled(problem.log_likelihoods(theta)[0])
    rough = f @ (w / f.sum(axis=0))
    # Half of the series' resolution goes where the rows are.
    free = rough[fixed:]
    place = (np.linspace(0, 1, len(grid)) + (free.cumsum() - free / 2) / free.sum()) / 2
    m = np.arange(1, min(TERMS, len(grid) - 1) + 1)
    basis = np.zeros((len(theta), fixed + len(m)))
    basis[:fixed, :fixed] = AMPLITUDE * np.eye(fixed)
    basis[fixed:, fixed:] = np.cos(np.pi * np.outer(place, m)) * AMPLITUDE / m**DECAY
    unit = np.eye(basis.shape[1])

    def weighed(a: Array) -> tuple[Array, Array, float]:
        g = basis @ a
        weights = np.exp(np.maximum(g - g.max(), -50))
        weights /= weights.sum()
        mix = weights @ f
        return weights, mix, float(np.log(mix) @ w - a @ a / 2)

    rough = np.log(rough + 0.1)
    a = np.linalg.solve(basis.T @ basis + unit, basis.T @ (rough - rough.mean()))
    weights, mix, value = weighed(a)
    for _ in range(30):  # Fisher scoring
        scores = ((basis - weights @ basis).T * weights) @ f / mix
        information = (scores * w) @ scores.T + unit
        move = np.linalg.solve(information, scores @ w - a)
        while (new := weighed(a + move))[2] < value and np.abs(move).max() > 1e-6:
            move /= 3
        gain, a, (weights, mix, value) = new[2] - value, a + move, new
        if gain < 0.02:
            break
    marginal = value - np.linalg.slogdet(information)[1] / 2
    return Smooth(weights, theta, marginal * noise + float(top @ rows.w))


def can_be_smooth(problem: Problem, known: float) -> bool:
    """Is θ one number that can move by degrees, and does some row say anything about it?"""
    family, rows = problem.family, problem.rows
    if family.multivariate or len(family.fields) > 1 or problem.min_weight:
        return False
    row = rows[np.flatnonzero(~np.isnan(family.position(rows)))[:1]]
    return bool(len(row) and family.leeway(family.alone(row, np.ones(1)), known).all())


def in_spreads(family: Family, path: Array, rows: Rows) -> Array:
    """The length of each step along a path of atoms, as the more precise rows see it."""

    def lengths(level: float) -> Array:
        spread = family.spread(path, level)
        return np.abs(np.diff(family.centre(path, level))) / ((spread[1:] + spread[:-1]) / 2 + TINY)

    # Those rows may be at either end of se, exposure or trials.
    levels = np.quantile(rows.known, [0.1, 0.9]) if np.ptp(rows.known) else rows.each_known[:1]
    return max(map(lengths, levels), key=np.sum)


def _grid(problem: Problem, known: float, most: int) -> Array | None:
    """Atoms evenly spaced in units of their spread, wherever there are rows and a little beyond."""
    family, rows = problem.family, problem.rows
    if most < 4 or not can_be_smooth(problem, known):
        return None
    informative = rows[~np.isnan(family.position(rows))]
    seen = np.sort(family.alone(informative, np.ones(len(informative))), axis=0)
    beyond = 0.9 * family.leeway(seen[[0, -1]], known)
    path = np.vstack(
        [seen[0] - beyond[0], seen[:: len(seen) // 200 + 1], seen[-1], seen[-1] + beyond[1]]
    )
    steps = in_spreads(family, path, informative)
    along = np.concatenate([[0], steps.cumsum()])
    spacing = max(FINEST, np.minimum(steps, 3).sum() / (most - 1))
    while len(places := _near(along, spacing)) > most:
        spacing *= 1.1
    return np.interp(places, along, path[:, 0])[:, None] if len(places) > 2 else None


def _near(along: Array, spacing: float) -> Array:
    """The multiples of `spacing` within a spread or so of some point."""
    reach = np.arange(-int(1.5 / spacing), int(1.5 / spacing) + 1)
    places = np.unique(np.round(along / spacing)[:, None] + reach) * spacing
    return places[(places >= 0) & (places < along[-1] + spacing / 2)]
