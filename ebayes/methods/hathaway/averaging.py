"""Gₙ as a weighted average of candidates, with its atoms kept apart."""

from collections.abc import Sequence

import numpy as np

from ...data import Array
from ...fitting import Problem

LEAST_SHARE = 0.02  # of the leader's; a candidate with less drops out

Member = tuple[Array, Array]  # weights and atoms


def averaged(members: Sequence[Member], scores: Array) -> Member:
    """The members' atoms together, weighted by exp(score)."""
    shares = np.exp(scores - scores.max())
    kept = [
        (share, *member)
        for share, member in zip(shares, members, strict=True)
        if share >= LEAST_SHARE
    ]
    weights = np.concatenate([share * weights for share, weights, _ in kept])
    return weights / weights.sum(), np.vstack([theta for _, _, theta in kept])


def separated(problem: Problem, member: Member, j: int, most: int, known: float) -> Member:
    """Merge atoms until at most `most` are left, all at least 1/j apart in Hellinger distance.

    Earlier atoms take in later ones. Those that the user has fixed come first, and all stay.
    """
    (weights, theta), family, gap, fixed = member, problem.family, 1 / j, problem.fixed
    distances = None
    while len(theta) > max(fixed, 1):
        if distances is None:
            distances = family.hellinger(theta, theta, known)
        close = np.triu(distances < gap, 1)
        close[:, :fixed] = False
        if not close.any():
            if len(theta) <= most:
                break
            gap *= 1.3
            continue
        leader = list(range(len(theta)))
        for a, b in np.argwhere(close).tolist():
            if leader[a] == a and leader[b] == b:
                leader[b] = a
        shares = (np.array(sorted(set(leader)))[:, None] == leader) * weights
        weights, distances = shares.sum(axis=1), None
        theta = problem.pinned(family.blend(theta, shares / weights[:, None]))
    return weights, theta
