"""Telling a frequency table, whose rows are no sample until all have come, from a stream."""

import numpy as np

from ..data import Array, Rows

HEAVY = 32  # a row that outweighs this part of all those before it may begin a table
MOST_BINS = 256  # of a table that is known only by its weight
NEIGHBOURS = 32  # independent rows have so many, and no tie, with a chance of about (2/3)³²
MOVES, AGAINST = 16, 1 / 8  # sorted rows move at least so often, and at most this share go back


def heavy(w: Array | float, before: Array | float) -> Array | bool:
    return (w >= 2) & (w * HEAVY > before)


def binned(rows: Rows) -> bool:
    """Are they no more than the bins of a histogram of their weight n, which has about √n?"""
    return len(rows) <= min(2 * np.sqrt(rows.w.sum()), MOST_BINS)


def listed(rows: Rows) -> bool:
    """Are they sorted, by value or by count, or the cells of a grid, each given once?"""
    table = np.nan_to_num(np.column_stack([rows.columns, rows.each_known]))
    table = table[:, (table != table[0]).any(axis=0)]
    return bool(table.size) and (_sorted(table[-64:]) or _ranked(rows.w) or _gridded(table))


def _sorted(table: Array) -> bool:
    """By one column, or by all in turn. A table in sections goes back now and then."""
    signs = np.sign(np.diff(table, axis=0))
    leading = [s[np.arange(len(s)), (s != 0).argmax(axis=1)] for s in (signs, signs[:, ::-1])]
    signs = np.column_stack([signs, *leading])
    up, down = (signs > 0).sum(axis=0), (signs < 0).sum(axis=0)
    moves, against = up + down, np.minimum(up, down)
    often = moves >= min(MOVES, len(signs))
    if not (often & (against <= AGAINST * moves)).any():
        return False
    # Sections that list the same values again are a stream of small tables.
    return bool((often & (against == 0)).any()) or len(np.unique(table, axis=0)) == len(table)


def _ranked(w: Array) -> bool:
    """Weights that only grow or shrink with time are seldom whole."""
    steps = np.diff(w)
    one_way = (steps <= 0).all() or (steps >= 0).all()
    return bool(one_way and np.count_nonzero(steps) >= 4 and not (w % 1).any())


def _gridded(table: Array) -> bool:
    """Independent rows on a grid are tied at least half as often as they are neighbours."""
    gaps = np.diff(table[np.lexsort(table.T[::-1])], axis=0)
    gaps = gaps[~gaps[:, :-1].any(axis=1), -1]
    if not len(gaps) or not gaps.all():
        return False
    return bool(np.sum(gaps < 1.01 * gaps.min()) >= min(NEIGHBOURS, len(table) / 2))
