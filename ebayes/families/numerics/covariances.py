"""Hathaway's constraint and shrinkage in several dimensions. Both are free of units."""

from typing import Any

import numpy as np

from ...data import Array
from ..scales import clip_ratio, fit_variances
from .gaussian import factors

LEAST_C = 1e-6  # roots further apart than this squared are lost to rounding
DIAGONAL_ROWS = 1.0  # pseudo-rows a column that pull the pooled covariance toward its diagonal
MILD = 8  # columns; in so few, doubling that diagonal lowers the regret and breeds no atoms


def fit_covariances(
    scatter: Array, counts: Array, old: Array, c: Array, shrink: Array, floor: Array | float
) -> Array:
    """(S, k, d, d) covariances whose ratios ΣᵢΣⱼ⁻¹ have no root below c².

    They fit the scatter at least as well as `old`, if that was feasible too.
    """
    d, used = scatter.shape[-1], counts > 0
    total = counts.sum(axis=1)[:, None, None]
    pooled = scatter.sum(axis=1) / total
    if shrink.any():
        precision, pull = _mean_precision(old, used), DIAGONAL_ROWS * d * (shrink > 0)
        share = pull[:, None, None] / (total + pull[:, None, None])
        pooled = _toward_diagonal(pooled, precision, share)
    pooled = _floored(pooled, floor)
    cov = np.where(used[..., None, None], pooled[:, None], old)
    free = np.flatnonzero((c < 1) & (used.sum(axis=1) > 1))
    if not len(free):
        return cov
    pseudo = pseudo_rows(shrink, d)[:, None] * used
    n, squares = counts + pseudo, scatter[free]
    if pseudo.any():
        # Toward the harmonic mean, as in one dimension, itself drawn toward its diagonal.
        harmonic = np.linalg.inv(precision[free])
        target = _toward_diagonal((harmonic + harmonic.mT) / 2, precision[free], share[free])
        squares = squares + pseudo[free, :, None, None] * target[:, None]
    block = cov[free]
    block[used[free]] = _floored(squares[used[free]] / n[free][used[free], None, None], floor)
    cov[free] = block
    bound = np.maximum(c, LEAST_C)
    doubt = free[_largest_traces(cov, used)[free] * bound[free] ** 2 > 1]
    for s in doubt.tolist():
        atoms = s, used[s]
        cov[atoms] = _constrained(cov[atoms], n[atoms], old[atoms], pooled[s], bound[s] ** 2)
    return cov


def fit_diagonals(
    scatter: Array,
    counts: Array,
    old: Array,
    c: Array,
    shrink: Array,
    floor: Array | float,
    spherical: bool,
) -> Array:
    """The same for diagonal ones. Their roots are the columns' own ratios, so this is exact."""
    (fits, k), d = counts.shape, scatter.shape[-1]
    squares, before = (np.diagonal(each, 0, 2, 3).clip(0) for each in (scatter, old))
    least = np.square(floor) * np.ones(d)
    if spherical:
        squares, before, least = (v.mean(axis=-1, keepdims=True) for v in (squares, before, least))
    # Each column of each fit is a fit in one dimension.
    counts, c, shrink = (v.repeat(len(least), axis=0) for v in (counts, c.clip(LEAST_C), shrink))
    squares, before = (v.mT.reshape(-1, k) for v in (squares, before))
    floors = np.tile(np.sqrt(least), fits)[:, None]
    variances = fit_variances(squares, counts, before, c, shrink, floors)
    return variances.reshape(fits, -1, k).mT[..., None] * np.eye(d)


def pseudo_rows(shrink: Any, d: int) -> Any:
    """A covariance needs more of them the more columns it has."""
    return shrink * (0.4 * d if d > 1 else 1)


def log_prior(cov: Array, counts: Array, c: Array, pseudo: Array) -> Array:
    if not np.any(pseudo * (c < 1)):
        return np.zeros(len(c))
    used = counts > 0
    excess = np.linalg.slogdet(_mean_precision(cov, used))[1][:, None] - 2 * factors(cov)[2]
    return -0.5 * pseudo * (c < 1) * (used * excess).sum(axis=1)


def least_root(cov: Array) -> float:
    """The smallest root of any ΣᵢΣⱼ⁻¹ among k covariances."""
    whiten = np.linalg.inv(np.linalg.cholesky(cov))[:, None]
    return float(np.linalg.eigvalsh(whiten @ cov @ whiten.mT).min())


def _toward_diagonal(cov: Array, precision: Array, share: Array) -> Array:
    """With `share` of it given to a diagonal: each column's variance given the other columns.

    The whole variances would swamp the narrow directions of correlated columns, and atoms would
    then be bred only to make those variances smaller.
    """
    whole, given = np.diagonal(cov, 0, 1, 2), 1 / np.diagonal(precision, 0, 1, 2)
    d = cov.shape[-1]
    least = share[:, 0] ** 2 * whole * (d > MILD)  # in few rows any column follows from the others
    target = np.clip((1 + min(MILD / d, 1)) * given, least, whole)
    return (1 - share) * cov + share * target[..., None] * np.eye(d)


def _mean_precision(cov: Array, used: Array) -> Array:
    share = used / used.sum(axis=1, keepdims=True)
    return np.einsum("sk,skij->sij", share, factors(cov)[1])


def _largest_traces(cov: Array, used: Array) -> Array:
    """Of ΣᵢΣⱼ⁻¹ in each fit. No root is below its inverse, which settles most fits cheaply."""
    try:
        precision = factors(cov)[1]
    except np.linalg.LinAlgError:
        return np.full(len(cov), np.inf)
    flat = (*cov.shape[:2], -1)
    traces = cov.reshape(flat) @ precision.reshape(flat).mT
    return (traces * used[:, None] * used[..., None]).max(axis=(1, 2))


def _floored(cov: Array, floor: Array | float) -> Array:
    """Keep each column's variance, given the other columns, from falling below floor²."""
    eye, least = np.eye(cov.shape[-1]), np.square(floor)
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    cov = cov + (1e-12 * np.abs(variances) + np.maximum(least - variances, 0))[..., None] * eye
    if np.all(least <= 1e-12 * variances):
        return cov
    given = 1 / np.diagonal(np.linalg.inv(cov), axis1=-2, axis2=-1)
    return cov + np.maximum(least - given, 0)[..., None] * eye


def _constrained(cov: Array, n: Array, old: Array, pooled: Array, bound: float) -> Array:
    """Clip the roots against the pooled covariance to [m, m/bound]; the constraint follows."""
    root = np.linalg.cholesky(pooled)
    whiten = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(whiten @ cov @ whiten.T)
    ratio = values.min() / values.max()
    if ratio >= bound or (ratio > LEAST_C**2 and least_root(cov) >= bound):
        return cov
    weights = np.repeat(n, values.shape[1])[None]
    clipped = clip_ratio(values.clip(0).reshape(1, -1), weights, np.array([bound]))
    axes = root @ vectors
    new = (axes * clipped.reshape(values.shape)[:, None]) @ axes.mT
    worse = _misfit(new, cov, n) > _misfit(old, cov, n)
    return old if worse and least_root(old) >= bound * (1 - 1e-9) else (new + new.mT) / 2


def _misfit(cov: Array, observed: Array, n: Array) -> float:
    trace = np.trace(np.linalg.solve(cov, observed), axis1=-2, axis2=-1)
    return float(n @ (np.linalg.slogdet(cov)[1] + trace))
