"""The ids of atoms across a change."""

from dataclasses import replace

import numpy as np

from ..prior import Prior, match
from .record import Step

GONE = 0.05  # with less affinity than this, an atom is another one: 4.9 standard deviations apart
BACK = 0.6  # with more, it is the same one again: 2 apart


def renamed(record: Step, stale: Prior, first: bool, next_id: int, known: float) -> Step:
    """A step after a change, with its ids set against `stale`, the best fit from before it.

    A step names atoms by the rows that they claim. But every row is claimed by some old atom,
    however far away, and a rare atom may have no row yet.
    """
    best = record.best
    ids, old = np.array(best.ids), np.array(stale.ids)
    affinity = best.family.affinity(best.theta, stale.theta, known)
    unnamed = ids >= next_id
    if first:
        unnamed |= ((ids[:, None] == old) & (affinity < GONE)).any(axis=1)
    if not unnamed.any():
        return record
    free = ~np.isin(old, ids[~unnamed])
    partner = match(np.where(unnamed[:, None] & free, affinity, 0), BACK)
    ids = np.where(partner >= 0, old[partner], ids)
    new = np.flatnonzero(unnamed & (partner < 0))
    ids[new[np.argsort(ids[new])]] = next_id + np.arange(len(new))
    names = dict(zip(best.ids, ids.tolist(), strict=True))

    def named(prior: Prior) -> Prior:
        return Prior.of(
            best.family, prior.weights, prior.theta, [names.get(i, i) for i in prior.ids]
        )

    return replace(record, best=named(best), prior=named(record.prior))
