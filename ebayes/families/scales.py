"""Hathaway's constraint on free scales, and their shrinkage toward each other."""

import numpy as np

from ..data import TINY, Array

NEAR = 10.0  # scales


def clip_ratio(v: Array, n: Array, r: Array, floor: Array | float = 0.0) -> Array:
    """Maximise −Σ n (log s + v/s) over each row of s, subject to min s ≥ max(r · max s, floor).

    The answer is v clipped to [m, m/r]. Between the 2k points v and r·v the clipped sets are
    fixed, and m is their weighted mean; the right interval is the first whose m is not past it.
    """
    r = r[:, None]
    points = np.concatenate([v, r * v], axis=1)
    order = points.argsort(axis=1)
    fit, k = np.arange(len(v))[:, None], v.shape[1]
    points, weight = points[fit, order], n[fit, order % k]
    raised = weight * (order < k)
    terms = np.stack([raised, raised * points])
    rest = np.stack([weight, weight * points]) - terms
    size, total = terms.cumsum(axis=2)[..., :-1] + rest[..., ::-1].cumsum(axis=2)[..., -2::-1]
    m = np.where(size > 0, total / (size + TINY), points[:, :-1])
    settled = m <= points[:, 1:]
    settled[:, -1] = True
    least = np.maximum(m[fit, settled.argmax(axis=1)[:, None]], floor)
    return np.minimum(np.maximum(v, least), least / r)


def fit_variances(
    squares: Array, counts: Array, old: Array, c: Array, shrink: Array, floor: Array | float
) -> Array:
    """(S, k) variances from sums of squares: the exact constrained M-step.

    Shrinkage is toward the harmonic mean, which a wide atom cannot drag far from a narrow one.
    `floor` is one number, or (S, 1).
    """
    used = counts > 0
    pseudo = (shrink * (c < 1))[:, None] * used
    n = counts + pseudo
    squares = squares + pseudo * _harmonic(old, used)
    pooled = squares.sum(axis=1, keepdims=True) / n.sum(axis=1, keepdims=True)
    v = np.where(used & (c < 1)[:, None], squares / (n + TINY), pooled)
    if (v >= np.maximum((c * c * v.max(axis=1))[:, None], floor * floor)).all():
        return v
    return clip_ratio(v, n, c * c, floor * floor)


def log_prior(variances: Array, used: Array, shrink: Array) -> Array:
    return -0.5 * shrink * (used * np.log(variances / _harmonic(variances, used))).sum(axis=1)


def remoteness(gaps: Array, weights: Array, shrink: Array) -> Array:
    """(S,): under heavy tails, each atom pays what one row there would cost a heavier atom's tail.

    The furthest of n Cauchy rows lies about n scales out, and would otherwise often earn an atom.
    `gaps` (S, k, k) is the distance of each atom from each, in the scale of the second.
    """
    rank = (-weights).argsort(axis=1, kind="stable").argsort(axis=1)
    nearest = np.where(rank[:, None] < rank[..., None], gaps, np.inf).min(axis=2)
    nearest = np.where((rank > 0) & (weights > 0), nearest, 0)
    return 2 * (shrink > 0) * np.log(np.hypot(1, nearest / NEAR)).sum(axis=1)


def freedom(counts: Array, c: Array, shrink: Array) -> Array:
    """(S, k): the fits' free scales, shared among their atoms. A shrunk scale counts in part."""
    order = (counts > 0).sum(axis=1, keepdims=True)
    own = (1 - c[:, None]) * counts / (counts + shrink[:, None] + TINY)
    return 1 / order + own * (1 - 1 / order)


def _harmonic(variances: Array, used: Array) -> Array:
    return used.sum(axis=1, keepdims=True) / (used / variances).sum(axis=1, keepdims=True)
