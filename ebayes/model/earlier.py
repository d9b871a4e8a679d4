"""The atoms of the stretches before the last change, which may come back."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Rows
from ..dependence import Level, Markov
from ..drift import Change
from ..inference import log_density
from ..memory import with_atoms
from ..prior import Prior
from ..step import Step
from ..step.naming import BACK

MOST_STRETCHES, MOST_DORMANT = 16, 12
DORMANT = 0.25  # of a row: the weight of them all
AS_WELL = 0.15  # in log density a row


def stretches(steps: Sequence[Step], changes: Sequence[Change]) -> list[Prior]:
    """The last best fit from before each change, the latest first."""
    counts = [step.n for step in steps]
    starts = (min(change.start, change.n - 0.5) for change in reversed(changes[-MOST_STRETCHES:]))
    return [steps[i].best for start in starts if (i := bisect_right(counts, start) - 1) >= 0]


def stale(earlier: Sequence[Prior]) -> Prior | None:
    """Every id's latest atom."""
    if not earlier:
        return None
    ids = np.concatenate([prior.ids for prior in earlier])
    weights, theta = (
        np.concatenate([getattr(p, name) for p in earlier]) for name in ("weights", "theta")
    )
    first = np.sort(np.unique(ids, return_index=True)[1])
    return Prior.of(
        earlier[0].family, weights[first] / weights[first].sum(), theta[first], ids[first]
    )


def with_dormant(step: Step, old: Prior, n: float, known: float) -> Step:
    """Gₙ, fitted to n rows, with a little weight on the old atoms that it has nothing like."""
    prior, family = step.prior, old.family
    unlike = family.affinity(old.theta, prior.theta, known).max(axis=1) < BACK
    gone = np.flatnonzero(unlike & ~np.isin(old.ids, prior.ids))[:MOST_DORMANT]
    if not len(gone) or isinstance(step.dependence, Level):
        return step
    old, share = old.only(gone), DORMANT / (n + 10)
    weights = np.concatenate([prior.weights * (1 - share), old.weights * share])
    prior = Prior.of(family, weights, np.vstack([prior.theta, old.theta]), prior.ids + old.ids)
    dependence = with_atoms(step.dependence, prior) if isinstance(step.dependence, Markov) else None
    return replace(step, prior=prior, dependence=dependence)


def have_returned(earlier: Sequence[Prior], fresh: Rows) -> bool:
    """Are the fresh rows about as likely under some earlier stretch's fit as its own rows were?"""
    fresh = fresh[len(fresh) // 3 :]  # the first may be from before
    known, doubt = fresh.typical_known() or 1.0, AS_WELL + 2 / len(fresh) ** 0.5

    def fit(prior: Prior, rows: Rows) -> float:
        rows = prior.family.scorable(rows)
        return float(np.average(log_density(prior, rows).clip(-1e100), weights=rows.w))

    gaps = ((fit(p, p.typical_rows(64, known)) - fit(p, fresh)) / p.dimension**0.5 for p in earlier)
    return min(gaps, default=np.inf) < doubt
