"""Which atoms are the same: pairing two sets, naming one after the other, and merging."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..data import TINY, Array
from ..families import Family
from ..prior import Prior


def match(likeness: Array, least: float) -> Array:
    """For each row of `likeness`, its column, or −1: the most alike are paired first."""
    partner, taken = np.full(len(likeness), -1), set()
    rows, columns = np.nonzero(likeness >= least)
    for index in np.argsort(-likeness[rows, columns], kind="stable").tolist():
        i, j = rows[index], columns[index]
        if partner[i] < 0 and j not in taken:
            partner[i] = j
            taken.add(j)
    return partner


def overlap(a: Array, b: Array, w: Array) -> Array:
    """How far two sets of atoms claim the same rows: the cosines of their posteriors."""
    size_a, size_b = np.sqrt(a * a @ w), np.sqrt(b * b @ w)
    return (a * w) @ b.T / (np.outer(size_a, size_b) + TINY)


def named(
    prior: Prior, likeness: Array, names: Sequence[int], fresh: Iterator[int], rank: Array
) -> Prior:
    """Each atom takes the name that it is most like, or else a fresh id, in the order of `rank`.

    `likeness` (k, names) is negative where an atom may not have a name.
    """
    partner = match(likeness, 0.0)
    ids, new = np.array([*names, 0])[partner], np.flatnonzero(partner < 0)
    ids[new[np.argsort(rank[new], kind="stable")]] = [next(fresh) for _ in new]
    return Prior.of(prior.family, prior.weights, prior.theta, ids)


def clusters(k: int, close: Callable[[Array], Array]) -> Iterator[Array]:
    """Of k atoms: the first that is left takes in those that `close(left)` marks, and so on."""
    left = np.arange(k)
    while len(left):
        taken = close(left) | (left == left[0])
        yield left[taken]
        left = left[~taken]


def blended(family: Family, weights: Array, theta: Array, close: Array) -> tuple[Array, Array]:
    """With one atom for each of the `clusters` that `close` (k, k) gives."""
    groups = list(clusters(len(theta), lambda left: close[left[0], left]))
    shares = np.zeros((len(groups), len(theta)))
    for row, group in zip(shares, groups, strict=True):
        row[group] = weights[group]
    weights = shares.sum(axis=1)
    return weights, family.blend(theta, shares / weights[:, None])
