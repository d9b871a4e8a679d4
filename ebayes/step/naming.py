"""The ids of atoms, from step to step and across a change."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from ..data import Rows
from ..inference import claims, named, overlap
from ..prior import Prior
from .method import Choice, StageData

SAME_GROUP = 0.3  # the overlap at which an atom keeps another's id
GONE = 0.05  # with less affinity than this, an atom is another one: 4.9 standard deviations apart
UNMOVED = 0.98  # an affinity: 0.4 standard deviations apart
BACK = 0.6  # with more, it is the same one again: 2 apart
KEEP = 0.2  # more, for the atom that has the id already


class Lineage(NamedTuple):
    """The earlier atoms that a step's are named after."""

    last: Prior | None = None  # the best member of the step before
    next_id: int = 0
    stale: Prior | None = None  # the best member from before the last change
    restarted: bool = False  # no step has run since that change

    def name(self, choice: Choice, data: StageData) -> tuple[Prior, Prior]:
        """The best member and Gₙ. The atoms that only lesser candidates have are −1, −2, …"""
        best = _after(choice.best, self.last, data.points, count(self.next_id))
        if self.stale is not None:
            best = self._across_change(best, self.stale, data.known)
        if choice.prior is choice.best:
            return best, best
        return best, _after(choice.prior, best, data.points, count(-1, -1))

    def _across_change(self, best: Prior, stale: Prior, known: float) -> Prior:
        """Some old atom claims every row, however far away, and a rare atom may have none."""
        ids, affinity = np.array(best.ids), best.family.affinity(best.theta, stale.theta, known)
        own, unnamed = ids[:, None] == stale.ids, ids >= self.next_id
        if self.restarted:
            unnamed |= (own & (affinity < GONE)).any(axis=1)
        # The first fits after a change are rough, so an id goes back to its place when that shows.
        old = np.where(
            affinity >= BACK, affinity + KEEP * own, np.where(own & ~unnamed[:, None], 0, -1)
        )
        new = np.diag(~unnamed & ~own.any(axis=1)) - 1.0
        return named(best, np.hstack([old, new]), [*stale.ids, *best.ids], count(self.next_id), ids)


def _unmoved(prior: Prior, last: Prior, known: float) -> bool:
    """Is each atom all but the earlier one in its place? Most steps are so, and need no rows."""
    if len(prior) != len(last):
        return False
    affinity = prior.family.affinity(prior.theta, last.theta, known)
    return np.array_equal(affinity > UNMOVED, np.eye(len(prior)))


def _after(prior: Prior, last: Prior | None, rows: Rows, fresh: Iterator[int]) -> Prior:
    """An atom keeps the id of the earlier atom that claimed the same rows."""
    likeness = np.empty((len(prior), 0))
    if last is not None and _unmoved(prior, last, rows.typical_known() or 1.0):
        return Prior.of(prior.family, prior.weights, prior.theta, last.ids)
    if last is not None:
        shared = overlap(claims(prior, rows), claims(last, rows), rows.w)
        lighter = np.minimum(prior.weights[:, None] / last.weights, 1)  # a sliver is no heir
        likeness = np.where(shared >= SAME_GROUP, shared * lighter**0.1, -1)
    centres = prior.family.centre(prior.theta, 1.0).reshape(len(prior), -1)
    return named(prior, likeness, last.ids if last else (), fresh, centres[:, 0])
