"""A search for two mixing distributions that lie far apart, while their mixtures lie close.

Any such pair bounds Yakowitz's δⱼ from above. No search can bound it from below.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from ..data import Array
from ..distances import atoms
from ..families import Family, Listed
from ..prior import Prior
from . import bounds

ROUNDING = 1e-14  # of a difference of cdfs: no smaller gap is claimed
STRETCH = 1 + 1e-9  # keeps distances of 1/j from rounding to less
MOST_ATOMS = 9  # past it, the gaps are lost to rounding


@dataclass(frozen=True)
class Witness:
    """Two members of 𝔊(Bⱼ, j), at a Lévy distance of 1/j or more."""

    j: int
    pair: tuple[Prior, Prior]
    delta_at_most: float  # the Lévy distance between their mixtures: δⱼ must be below it
    sup_norm: float  # between their mixtures
    rows_at_least: int  # the Nⱼ that the default bound asks for at that δⱼ


class Pair(NamedTuple):
    gap: float  # between the mixtures, at the points searched
    theta: Array  # G's atoms and G′'s, in turn
    signed: Array  # G's weights, and the negatives of G′'s


def search(
    family: Family, j: int, *, tries: int = 1000, seed: int = 0, **box: tuple[float, float]
) -> Witness:
    """An upper bound on the paper's own δⱼ, with the pair of priors that shows it.

    Bⱼ is a box: give each of the family's fields its (low, high).

    >>> from ebayes import Schedule, families
    >>> Schedule.witness(families.NormalMeans(), 3, mean=(-3, 3)).delta_at_most < 2.9e-4
    True
    """
    if family.multivariate or family.ability(Listed) is not None:
        raise ValueError("the search needs rows of one column, and parameters that move freely")
    if j < 1:
        raise ValueError(f"stages start at 1, not {j}")
    low, high = (family.pack(**{name: ends[i] for name, ends in box.items()})[0] for i in (0, 1))
    if np.any(low > high):
        raise ValueError(f"each range must run from low to high, not {box}")
    starts = [found for theta in _lines(low, high, j) if (found := _weighted(family, theta, j))]
    if not starts:
        raise ValueError(f"the set is too small to hold two atoms 1/{j} apart: any δ serves")
    best, rng = min(starts, key=lambda pair: pair.gap), np.random.default_rng(seed)
    for _ in range(tries):
        first, last = np.sort(rng.integers(len(best.theta), size=2))
        theta = best.theta.copy()
        theta[first : last + 1] += rng.normal(size=len(low)) * 10 ** rng.uniform(-2.5, 0) / j
        found = _weighted(family, theta.clip(low, high), j)
        best = found if found and found.gap < best.gap else best
    levy, sup = (_distance(family, best, shift) + ROUNDING for shift in (1, 0))
    a, b = (Prior.of(family, np.abs(best.signed[i::2]), best.theta[i::2]) for i in (0, 1))
    return Witness(j, (a, b), levy, sup, bounds.dkw(levy / 2, -math.log(j)))


def _lines(low: Array, high: Array, j: int) -> Iterator[Array]:
    """Evenly spaced atoms along each axis and the diagonal, from each corner of the box."""
    directions = [*np.eye(len(low))[high > low], (high > low) * 1.0]
    for direction, upper in product(directions, product((False, True), repeat=len(low))):
        move = np.where(upper, -direction, direction) * STRETCH / j
        for size in range(1, min(j, MOST_ATOMS) + 1):
            theta = np.where(upper, high, low) + np.arange(2 * size)[:, None] * move
            if np.all((low <= theta) & (theta <= high)):
                yield theta


def _weighted(family: Family, theta: Array, j: int) -> Pair | None:
    """The weights that bring the mixtures closest in least squares, if they make a witness."""
    a, b = theta[::2], theta[1::2]
    for own in (a, b):
        if (np.linalg.norm(own[:, None] - own, axis=2) + np.eye(len(own))).min() < 1 / j:
            return None
    cdfs = family.cdf(theta, _points(family, theta, 25), family.default_known or 1.0)
    sides = np.tile(np.eye(2), len(a))
    signed = _least(cdfs, sides, [1, -1])
    # In each orthant: one prior's mass, less the other's within 1/j of it. One must reach 1/j.
    gaps = atoms.reach(theta, theta)
    leads = np.vstack([(-1) ** i * np.where(sides[i], gaps <= 0, gaps < 1 / j) for i in (0, 1)])
    lead = leads[(leads @ signed).argmax()]
    if lead @ signed < 1 / j:
        signed = _least(cdfs, np.vstack([sides, lead]), [1, -1, STRETCH / j])
    p, q = signed[::2], -signed[1::2]
    proper = min(p.min(), q.min()) > 0 and abs(p.sum() - 1) + abs(q.sum() - 1) < ROUNDING
    if not proper or atoms.distance(p, a, q, b) < 1 / j - ROUNDING:
        return None
    return Pair(max(np.abs(signed @ cdfs).max(), ROUNDING), theta, signed)


def _least(cdfs: Array, equations: Array, values: list[float]) -> Array:
    """The v that minimises ‖v @ cdfs‖, given equations @ v = values."""
    start = np.linalg.lstsq(equations, values)[0]
    free = np.linalg.svd(equations)[2][len(equations) :]
    return start + np.linalg.lstsq((free @ cdfs).T, -start @ cdfs, rcond=1e-16)[0] @ free


def _points(family: Family, theta: Array, each: int) -> Array:
    u = special.ndtr(np.linspace(-6, 6, each))
    return family.quantile(theta, u, family.default_known or 1.0).ravel()


def _distance(family: Family, pair: Pair, shift: int) -> float:
    """Between the two mixtures, on a fine grid: Lévy's, or the sup norm if there is no shift."""
    x, known = _points(family, pair.theta, 801), family.default_known or 1.0

    def mixture(i: int, at: Array) -> Array:
        return np.abs(pair.signed[i::2]) @ family.cdf(pair.theta[i::2], at, known)

    low, high = 0.0, float(np.abs(mixture(0, x) - mixture(1, x)).max())
    for _ in range(20 * shift):
        middle = (low + high) / 2
        broken = any((mixture(i, x) > mixture(1 - i, x + middle) + middle).any() for i in (0, 1))
        low, high = (middle, high) if broken else (low, middle)
    return high * (1 + 1e-3)  # a peak may lie between two points of the grid
