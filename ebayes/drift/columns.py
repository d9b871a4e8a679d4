"""Which columns a change lies in."""

import math
from dataclasses import replace

import numpy as np

from ..data import TINY, Array, Rows, mid_ranks
from ..inference import claims
from ..prior import Prior

CLEAR = 3.5  # standard errors
LEADING = 0.3  # of the clearest column's, since one that moves drags the shares of the atoms along


def moved(before: Rows, after: Rows, prior: Prior | None) -> tuple[list[int], bool]:
    """The places of the columns whose values differ, by themselves or within their likeliest atom.

    With them comes whether any clearly does. If not, as when only a correlation has changed, it
    is the one that differs most.
    """
    rows, first = Rows.join([before, replace(after, importance=None)]), len(before)
    tables, d = [rows.columns], rows.columns.shape[1]
    if prior is not None and d > 1:
        atom, known = claims(prior, rows).argmax(axis=0), rows.typical_known() or 1.0
        centre, spread = (
            f(prior.theta, known)[atom] for f in (prior.family.centre, prior.family.spread)
        )
        tables.append((rows.x - centre) / spread)
    scores = np.max([[_apart(column, rows.w, first) for column in t.T] for t in tables], axis=0)
    least = max(math.sqrt(CLEAR**2 + math.log(d)), LEADING * scores.max())
    return np.flatnonzero(scores >= min(least, scores.max())).tolist(), bool(scores.max() >= least)


def _apart(values: Array, w: Array, first: int) -> float:
    """How far the later values' ranks differ from the earlier ones', in place, spread or tails."""
    seen = values == values
    later, w = (np.arange(len(values)) >= first)[seen], w[seen]
    if later.all() or not later.any():
        return 0.0
    distinct, index = np.unique(values[seen], return_inverse=True)
    ranks = mid_ranks(distinct, np.bincount(index, w))[index] - 0.5
    shares = np.where(later, w / w[later].sum(), -w / w[~later].sum())
    scores = (
        abs(shares @ v) / (np.sqrt(np.cov(v, aweights=w, ddof=0) * (shares @ shares)) + TINY)
        for v in (ranks, ranks**2, ranks**16, ranks**15)
    )
    return float(max(scores)) if len(distinct) > 1 else 0.0
