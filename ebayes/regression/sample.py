"""A bounded sample of rows with their features and histories. The telling rows stay longest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data import TINY, Array, Rows, midpoints, quantiles
from ..families import Family
from ..summary.sample import chances
from .laws import LAWS
from .terms import MOST_LEVELS

SIZE, MOST_NUMBERS = 20_000, 2**21  # rows, and numbers in them
MOST_DESIGN = 2**25  # numbers, for a table that is fitted whole
LATEST = 1024  # rows that are all kept, to start again from after a change


def together(family: Family, parts: Sequence[Rows], seed: Any) -> Rows:
    """`importance` says how many rows each stands for."""
    width = max(part.each("features").shape[1] for part in parts)
    rows = Rows.join([_with_importance(part.with_features(width)) for part in parts])
    assert rows.history is not None
    numbers = rows.columns.shape[1] + width + rows.history[:1].size
    if len(rows) <= (size := max(min(SIZE, MOST_NUMBERS // numbers), 2 * LATEST)):
        return rows
    return Rows.join([thinned_rows(family, rows[:-LATEST], size - LATEST, seed), rows[-LATEST:]])


def within_reach(family: Family, rows: Rows, features: Sequence[Any], seed: Any) -> Rows:
    """All the rows of a table, unless their design would be too large to hold."""
    columns = 4 + sum(min(len(levels), MOST_LEVELS) if levels else 4 for _, levels in features)
    columns += 0 if rows.history is None or not rows.history.any() else rows.history[:1].size * 2
    size = max(MOST_DESIGN // min(columns, 1024), SIZE)
    return rows if len(rows) <= size else thinned_rows(family, rows, size, seed)


def thinned_rows(family: Family, rows: Rows, size: int, seed: Any) -> Rows:
    return standing_for(rows, *thinned(family, rows, size, seed))


def standing_for(rows: Rows, index: Array, inflation: Array) -> Rows:
    part = rows[index]
    return replace(part, importance=inflation * (1 if part.importance is None else part.importance))


def thinned(family: Family, rows: Rows, size: int, seed: Any) -> tuple[Array, Array]:
    """Which rows stay, and how many each then stands for. Rare events are likeliest to."""
    errors = _errors(family, rows)
    w = rows.mass
    chance = chances(w / w.max() * (errors + (errors @ w + TINY) / w.sum() / 4), size)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(rows))  # or a cycle in the rows could meet the stride
    passed = np.floor(np.cumsum(chance[order]) + rng.random())
    index = np.sort(order[np.diff(passed, prepend=0) > 0])
    return index, 1 / chance[index]


def typical(rows: Rows, count: int) -> Rows:
    """So many that are equally likely, in no order."""
    w = rows.mass
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[order[quantiles(np.arange(len(rows)), w[order], midpoints(count))]]


def effective(family: Family, rows: Rows) -> Array:
    """Weights that add up to the independent rows that these are worth."""
    if rows.importance is None or not np.ptp(rows.importance):
        return rows.w
    importance, squares = (
        rows.importance / rows.each("importance").max(),
        _errors(family, rows) ** 2,
    )
    w, squares = rows.w * importance, squares + squares.mean() / 100 + TINY
    return w * (w @ squares) / (w @ (importance * squares))


def _with_importance(rows: Rows) -> Rows:
    return replace(rows, importance=np.ones(len(rows))) if rows.importance is None else rows


def _errors(family: Family, rows: Rows) -> Array:
    """How much each row could tell of an effect. Only counts differ much in that."""
    law = LAWS.get(type(family))
    if law is None or not law.counts:
        return np.ones(len(rows))
    w = rows.mass
    expected = rows.each_known * (w @ rows.x / (w @ rows.each_known + TINY))
    return np.minimum(np.abs(rows.x - expected) / (1 + expected), 3)
