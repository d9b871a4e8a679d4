"""Copies of each atom, moved a little: the places where one key's atom may lie."""

import numpy as np
from scipy import special

from ..data import Array, Rows, midpoints
from ..families import Constraint, searched
from ..prior import Prior

MOST_COLUMNS = 8  # beyond this, so few copies cannot follow a shift
COPIES, POINTS = 48, 128


def variants(prior: Prior, tau: float, known: float) -> Prior:
    """The copies of each atom in turn, with shifts whose deviation is `tau` of the atom's own.

    A copy is the family's fit to the atom's quantiles at shifted normal scores, so any family
    has them. A free scale narrows, since part of the atom's spread was that of the shifts.
    """
    if not tau:
        return prior
    family, d = prior.family, prior.dimension
    if d == 1:
        shifts = np.linspace(-2.4, 2.4, 9)[:, None]
        shares = np.exp(-0.5 * shifts[:, 0] ** 2)
    else:
        shifts, shares = _scores(COPIES, d), np.ones(COPIES)
    points, copies = _scores(POINTS, d), len(shifts)
    u = special.ndtr(tau * shifts[:, None] + np.sqrt(1 - tau * tau) * points).reshape(-1, d)
    resp = np.eye(copies).repeat(POINTS, axis=1)[:, None]
    counts = resp.sum(axis=2)
    moved = []
    for atom in prior.theta:
        x = family.quantile(atom, u if family.multivariate else u[:, 0], known)
        rows, theta = Rows.of(x, known), np.tile(atom, (copies, 1, 1))
        floor = 0.5 * family.spread(atom, known) * (not family.discrete)
        constraint = Constraint(np.ones(copies), np.zeros(copies), floor)
        for _ in range(2):  # some M-steps only go part of the way
            sums = searched(family, theta, rows, resp)
            theta = family.maximise(theta, counts, sums, constraint)
        moved.append(theta[:, 0])
    weights = np.outer(prior.weights, shares / shares.sum()).ravel()
    return Prior.of(family, weights, np.vstack(moved))


def _scores(m: int, d: int) -> Array:
    """(m, d) points like normal draws, whose mean is exactly 0 and covariance exactly I."""
    half = special.ndtri(midpoints(m)[: m // 2])[:, None]
    if d > 1:
        half = np.random.default_rng(m).normal(size=(m // 2, d))
    z = np.vstack([half, -half])
    return z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / m)).T
