"""Constant columns, and columns that are linear in earlier ones, take no part in a normal fit."""

from dataclasses import replace

import numpy as np

from ...data import Array, Rows
from ..abilities import Chart
from .gaussian import idle, join, split

TOLERANCE = 1e-6  # a relative residual this small is rounding, even of float32
THICKNESS = 1e-4  # of a redundant column about its formula; alike in all atoms, so it cancels


def independent_columns(rows: Rows) -> Chart:
    x, d = rows.x, rows.x.shape[1]
    across = np.ascontiguousarray(x.T)
    low, high = np.fmin.reduce(across, 1), np.fmax.reduce(across, 1)
    kept = np.flatnonzero(high > low)
    if not len(kept):
        return Chart(rows)
    origin, slopes = np.nan_to_num(low), np.eye(d)[:, kept]
    complete = x.take(kept, 1)
    if (gaps := np.isnan(complete)).any():
        complete = complete[~gaps.any(axis=1)]
    if len(complete) > len(kept) + 1:  # fewer rows than columns always look redundant
        independent, origin[kept], formula = _formulas(complete)
        slopes, kept = slopes @ formula, kept[independent]
    dropped = np.flatnonzero(~np.isin(np.arange(d), kept))
    charted = replace(rows, x=np.ascontiguousarray(x[:, kept])) if len(dropped) else rows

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
        cov = slopes @ cov @ slopes.T
        widest = cov[..., dropped, dropped].reshape(-1, len(dropped)).max(axis=0)
        constant = np.where(origin[dropped] == 0, 1, origin[dropped] ** 2)
        cov[..., dropped, dropped] += THICKNESS**2 * np.where(widest > 0, widest, constant)
        return join(origin + (mean - origin[kept]) @ slopes.T, (cov + cov.mT) / 2)

    return Chart(charted, inward, outward, select, kept)


def _formulas(x: Array) -> tuple[Array, Array, Array]:
    """The independent columns, a row to measure from, and every column's slopes on them."""
    few = x[:: len(x) // 256 + 1]
    origin = few[np.argsort(few[:, 0])[len(few) // 2]]
    z = x - origin
    unit = np.median(np.abs(few - origin), axis=0)
    if not unit.all():
        unit = np.where(unit > 0, unit, np.abs(z).max(axis=0) + (np.ptp(z, axis=0) == 0))
    z = z / unit
    # No row may outweigh the others, or one far outlier would make all columns look alike.
    z /= np.maximum(np.sqrt(np.vecdot(z, z))[:, None], 1)
    gram = z.T @ z
    left, independent = gram.copy(), []
    for i in range(len(gram)):
        if left[i, i] > TOLERANCE**2 * gram[i, i] or not gram[i, i]:
            independent.append(i)
            left -= np.outer(left[i], left[i]) / (left[i, i] or 1)
    kept = np.array(independent)
    slopes = np.eye(len(gram))[:, kept]
    if len(kept) < len(gram):
        rest = np.setdiff1d(np.arange(len(gram)), kept)
        fitted = np.linalg.lstsq(z[:, kept], z[:, rest])[0].T
        slopes[rest] = fitted * unit[rest, None] / unit[kept]
    return kept, origin, slopes
