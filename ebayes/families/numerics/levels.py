"""Columns of a few levels, such as flags, beside columns that are measured.

Such a column is far from normal in any group, so its own shape is no evidence of groups. It counts
only by how it goes with the other columns.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ...data import TINY, Array, Rows, mid_ranks

FEW_LEVELS, MOST_LEVELS = 5, 12  # between these, a column with two tails is a measurement
THIN = 1 / 3  # of an even share; an end with less is a tail
TWO_BELLS = 8  # levels; with room for two groups, so is an end that falls by as much
APART = 3  # times the usual gap; levels so far apart are groups
NARROW = 0.3  # steps squared; a normal with less variance says nothing of rounded values
CHANCE = 1e-3  # the level of the tests here
MOST_ROWS = 2000  # that the test may count: a thinned sample is worth no more


def level_columns(rows: Rows) -> Array:
    """Which columns they are. If all have few levels, none is set apart."""
    if "levels" not in rows.memo:
        few = np.sort(rows.x[:: len(rows) // 32 + 1], axis=0)
        found = (few[1:] > few[:-1]).sum(axis=0) < MOST_LEVELS
        for j in np.flatnonzero(found):
            found[j] = _has_levels(rows.x[:, j], rows.w)
        rows.memo["levels"] = found & ~found.all()
    return rows.memo["levels"]


def unrelated(rows: Rows) -> Array:
    """Those that go with no measured column, nor with two other such, as a latent class needs."""
    levels = level_columns(rows)
    found = levels.copy()
    if not found.any():
        return found
    cells = np.stack([_quarters(column, rows.w) for column in rows.x.T], axis=1)
    w, raised = rows.w * min(MOST_ROWS / rows.w.sum(), 1), rows.x > np.fmin.reduce(rows.x)
    for j in np.flatnonzero(levels):
        table = np.tensordot(_indicators(rows.x[:, j]) * w, cells, 1).swapaxes(0, 1)
        tied = (_independence(table) < CHANCE / len(levels)) & (np.arange(len(levels)) != j)
        # Flags that are never set together are the levels of one variable.
        tied &= ~levels | (raised & raised[:, [j]]).any(axis=0)
        found[j] = not tied[~levels].any() and tied.sum() < 2
    return found


def measured(rows: Rows) -> Rows:
    """With the other columns only."""
    return replace(rows, x=rows.x[:, ~level_columns(rows)]).reused()


def log_shares(rows: Rows, columns: Array, resp: Array) -> Array:
    """(..., m): the log probability of each row's levels in these, by their shares in each atom."""
    if (key := f"indicators {columns.tobytes()!r}") not in rows.memo:
        x = rows.x[:, columns]
        # Few enough patterns are one variable, as with the flags that code a category.
        patterns = np.unique(np.nan_to_num(x, nan=np.inf), axis=0, return_inverse=True)[1]
        variables = [patterns] if patterns.max() < MOST_LEVELS else x.T
        rows.memo[key] = [_indicators(variable) for variable in variables]
    total = np.zeros(resp.shape)
    for inside in rows.memo[key]:
        counts = resp @ inside.T + 1 / len(inside)
        total += np.log(counts / counts.sum(axis=-1, keepdims=True)) @ inside
    return total


def _has_levels(column: Array, w: Array) -> bool:
    seen = ~np.isnan(column)
    values, index = np.unique(column[seen], return_inverse=True)
    if not 2 <= len(values) <= min(MOST_LEVELS, w @ seen / 3):
        return False
    counts, gaps = np.bincount(index, w[seen]), np.diff(values)
    falling = (1 - THIN) * counts[[1, -2]] * (len(values) >= TWO_BELLS)
    tails = np.all(counts[[0, -1]] < np.maximum(THIN * counts.mean(), falling))
    if (tails and len(values) > FEW_LEVELS) or gaps.max() > APART * np.median(gaps):
        return False
    if len(values) <= 3:  # a mean and a variance fit any such
        return True
    z = (values - np.average(values, weights=counts)) / gaps.min()
    variance = np.average(z * z, weights=counts)
    log_normal = -(z * z / variance + np.log(2 * np.pi * variance)) / 2
    misfit = 2 * counts @ (np.log(counts / counts.sum()) - log_normal)
    return bool(variance < NARROW or misfit > special.chdtri(len(values) - 1, CHANCE))


def _indicators(column: Array) -> Array:
    """(levels, m); a missing value has none."""
    return (np.unique(column[column == column])[:, None] == column).astype(float)


def _quarters(column: Array, w: Array) -> Array:
    """(m, 4): which quarter each value lies in."""
    seen = ~np.isnan(column)
    values, index = np.unique(column[seen], return_inverse=True)
    quarter = np.full(len(column), -1)
    quarter[seen] = 4 * mid_ranks(values, np.bincount(index, w[seen]))[index]
    return quarter[:, None] == np.arange(4)


def _independence(tables: Array) -> Array:
    """The p-value of each contingency table, by the G test."""
    across, down = tables.sum(axis=2, keepdims=True), tables.sum(axis=1, keepdims=True)
    expected = across * down / (across.sum(axis=1, keepdims=True) + TINY)
    freedom = ((across > 0).sum(axis=(1, 2)) - 1) * ((down > 0).sum(axis=(1, 2)) - 1)
    return special.chdtrc(np.maximum(freedom, 1), 2 * special.kl_div(tables, expected).sum((1, 2)))
