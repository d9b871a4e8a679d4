"""The columns that take no part in a normal fit, since they cannot tell groups apart.

They are the constant ones, those that are linear in the others but for rounding, and those of a few
levels that go with no other. Each is a formula in the rest, plus noise that is alike in all atoms.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...data import Array, Rows
from ..abilities import Chart
from .gaussian import idle, join, split
from .lattice import step_of
from .levels import unrelated

TOLERANCE = 1e-6  # a relative residual this small is rounding, even of float32
THICKNESS = 1e-4  # of a redundant column about its formula; alike in all atoms, so it cancels
TIGHT = 0.25  # of its variance, at most, is left of a column that may be a rounded formula
ROUNDING = 1.2  # times what rounding explains, beside the error of the estimate
BEYOND = 0.005  # the share of rows that may be further from a formula than rounding could put them


def independent_columns(rows: Rows, formulas: bool = True) -> Chart:
    """Without `formulas`, a column stays however closely it follows the others."""
    x, d = rows.x, rows.x.shape[1]
    across = np.ascontiguousarray(x.T)
    low, high = np.fmin.reduce(across, 1), np.fmax.reduce(across, 1)
    kept = np.flatnonzero(high > low)
    if not len(kept):
        return Chart(rows)
    origin, slopes = np.nan_to_num(low), np.eye(d)[:, kept]
    noise, tight = np.zeros((d, d)), False

    def only(columns: Array) -> Rows:
        return rows if len(columns) == d else replace(rows, x=np.ascontiguousarray(x[:, columns]))

    def drop(j: int, formula: Array, middle: Array, variance: float) -> None:
        """Column `kept[j]` is `middle[j]`, plus the formula in the others' offsets, plus noise."""
        nonlocal origin, slopes, noise, kept
        origin = origin + slopes @ (middle - origin[kept])
        noise = noise + variance * np.outer(slopes[:, j], slopes[:, j])
        slopes, kept = np.delete(slopes + np.outer(slopes[:, j], formula), j, 1), np.delete(kept, j)

    # Fewer rows always look redundant.
    if formulas and len(complete := _complete(only(kept))) > len(kept) + 1:
        independent, origin[kept], formula, tight = _formulas(complete.x)
        slopes, kept = slopes @ formula, kept[independent]
    for found in _rounded_formulas(only(kept)) if tight else ():
        drop(*found)
    for j in np.flatnonzero(unrelated(only(kept)))[::-1].tolist():
        column, middle = _complete(only(kept[[j]])), origin[kept]
        middle[j] = np.average(column.x[:, 0], weights=column.w)
        variance = np.average((column.x[:, 0] - middle[j]) ** 2, weights=column.w)
        drop(j, np.zeros(len(kept)), middle, variance)
    dropped, charted = np.flatnonzero(~np.isin(np.arange(d), kept)), only(kept)

    def select(theta: Array) -> Array:
        mean, cov = split(theta)
        return join(mean[..., kept], cov[..., kept[:, None], kept])

    def inward(theta: Array) -> Array:
        mean, cov = split(select(theta))
        for i in np.flatnonzero(idle(mean, cov)):  # a column that has only now begun to vary
            mean[..., i], cov[..., i, i] = np.nanmean(charted.x[:, i]), np.nanvar(charted.x[:, i])
        return join(mean, cov)

    def outward(theta: Array) -> Array:
        if not len(dropped):
            return theta
        mean, cov = split(theta)
        cov = slopes @ cov @ slopes.T + noise
        widest = cov[..., dropped, dropped].reshape(-1, len(dropped)).max(axis=0)
        constant = np.where(origin[dropped] == 0, 1, origin[dropped] ** 2)
        cov[..., dropped, dropped] += THICKNESS**2 * np.where(widest > 0, widest, constant)
        return join(origin + (mean - origin[kept]) @ slopes.T, (cov + cov.mT) / 2)

    return Chart(charted, inward, outward, select, kept)


def redundant(mean: Array, cov: Array) -> Array:
    """The columns that a chart has given no more than their THICKNESS."""
    sd = np.sqrt(np.diagonal(cov, 0, 1, 2))
    given = np.diagonal(np.linalg.cholesky(cov), 0, 1, 2)
    thin = np.isclose(sd[0], THICKNESS * np.where(mean[0], np.abs(mean[0]), 1), 1e-6, 0)
    return (idle(mean, cov) & thin) | (given.max(axis=0) < 2 * THICKNESS * sd.max(axis=0))


def _complete(rows: Rows) -> Rows:
    gaps = np.isnan(rows.x)
    return rows[~gaps.any(axis=1)] if gaps.any() else rows


def _standardised(x: Array) -> tuple[Array, Array, Array]:
    """The rows from one in the middle and in robust units; then that row, and the units."""
    few = x[:: len(x) // 256 + 1]
    origin = few[np.argsort(few[:, 0])[len(few) // 2]]
    z = x - origin
    unit = np.median(np.abs(few - origin), axis=0)
    if not unit.all():
        unit = np.where(unit > 0, unit, np.abs(z).max(axis=0) + (np.ptp(z, axis=0) == 0))
    return z / unit, origin, unit


def _formulas(x: Array) -> tuple[Array, Array, Array, bool]:
    """The independent columns, a row to measure from, and every column's slopes on them.

    Last comes whether some independent column is close to a formula.
    """
    z, origin, unit = _standardised(x)
    # No row may outweigh the others, or one far outlier would make all columns look alike.
    z /= np.maximum(np.sqrt(np.vecdot(z, z))[:, None], 1)
    gram = z.T @ z
    left, independent, tight = gram.copy(), [], False
    for i in range(len(gram)):
        if left[i, i] > TOLERANCE**2 * gram[i, i] or not gram[i, i]:
            independent.append(i)
            tight |= left[i, i] < TIGHT * gram[i, i]
            left -= np.outer(left[i], left[i]) / (left[i, i] or 1)
    kept = np.array(independent)
    slopes = np.eye(len(gram))[:, kept]
    if len(kept) < len(gram):
        rest = np.setdiff1d(np.arange(len(gram)), kept)
        fitted = np.linalg.lstsq(z[:, kept], z[:, rest])[0].T
        slopes[rest] = fitted * unit[rest, None] / unit[kept]
    return kept, origin, slopes, tight


def _rounded_formulas(rows: Rows) -> Iterator[tuple[int, Array, Array, float]]:
    """One at a time, the columns that regression on the rest leaves with only their rounding.

    Each is its place among those that remain, its slopes, their means, and the residual variance.
    """
    complete, d = _complete(rows), rows.x.shape[1]
    spare = min(len(complete), complete.w.sum()) - d
    if spare < d + 4 or not (steps := np.array([step_of(column) for column in rows.x.T])).any():
        return
    z, origin, unit = _standardised(complete.x)
    w = complete.w / np.maximum(np.vecdot(z, z) / (25 * d), 1)  # as above, but for far rows only
    middle = w @ z / w.sum()
    z, w, steps, left = z - middle, w / w.sum(), steps / unit, np.arange(d)
    cov, rounding = (z.T * w) @ z * (1 + d / spare), steps**2 / 12
    slack = ROUNDING + 3 / spare**0.5
    while len(left) > 1 and np.all(np.diag(cov) > 0):
        precision = np.linalg.pinv(cov[np.ix_(left, left)], 1e-15, hermitian=True)
        variance = 1 / np.diag(precision)
        slopes = -precision * variance[:, None]
        explained = np.square(slopes) @ rounding[left] * slack
        mere = (variance < explained) & (variance < TIGHT * np.diag(cov)[left]) & (variance > 0)
        bound = np.abs(slopes[mere]) @ steps[left] / 2 * slack
        mere[mere] = w @ (np.abs(z[:, left] @ slopes[mere].T) > bound) < BEYOND
        if not (own := mere * rounding[left] / variance).any():
            return
        j = int(np.flatnonzero(own > own.max() / 2)[-1])  # the coarsest, and of equals the last
        scale, means = unit[left[j]], (origin + middle * unit)[left]
        yield j, slopes[j] * scale / unit[left], means, variance[j] * scale**2
        left = np.delete(left, j)
