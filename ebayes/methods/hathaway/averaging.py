"""Gₙ as a weighted average of candidates, with its atoms kept apart."""

from collections.abc import Sequence

import numpy as np

from ...data import Array
from ...families import hellinger
from ...fitting import Member, Problem
from ...inference import blended

LEAST_SHARE = 0.02  # of the leader's; a candidate with less drops out


def averaged(members: Sequence[Member], scores: Array) -> tuple[Member, int]:
    """The members' atoms together, weighted by exp(score), and the most that any of them brings."""
    shares = np.exp(scores - scores.max())
    kept = [s for s, share in enumerate(shares) if share >= LEAST_SHARE]
    weights = np.concatenate([shares[s] * members[s][0] for s in kept])
    atoms = [members[s][1] for s in kept]
    return (weights / weights.sum(), np.vstack(atoms)), max(map(len, atoms))


def separated(problem: Problem, member: Member, j: int, most: int, known: float) -> Member:
    """Merge atoms until at most `most` are left, all at least 1/j apart in Hellinger distance.

    Earlier atoms take in later ones. Those that the user has fixed come first, and all stay.
    """
    (weights, theta), family, gap, fixed = member, problem.family, 1 / j, problem.fixed
    while len(theta) > max(fixed, 1):
        distances = hellinger(family, theta, theta, known)
        distances[np.tri(len(theta), dtype=bool)] = distances[:, :fixed] = np.inf
        if distances.min() >= gap and len(theta) <= most:
            break
        while distances.min() >= gap:
            gap *= 1.3
        weights, theta = blended(family, weights, theta, distances < gap)
        problem.pinned(theta)
    return weights, theta
