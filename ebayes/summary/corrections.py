"""Carrying a sample's correction over to other atoms, or into its weights."""

from dataclasses import replace

import numpy as np

from ..data import TINY, Array, Rows
from ..inference import claims, match, overlap
from .empirical import Correction

SAME_ATOM = 0.8  # the overlap at which an atom inherits another's correction
ROWS_A_STATISTIC, RIDGE = 8, 1e-3


def added(new: Correction, old: Correction | None, rows: Rows, posterior: Array) -> Correction:
    """`new` plus what `old` holds for the atoms that they share. `posterior` is under `new`."""
    if old is None:
        return new
    partner = np.arange(len(new.guide))
    if old.guide != new.guide:
        partner = match(overlap(posterior, claims(old.guide, rows), rows.w), SAME_ATOM)
    found = partner >= 0
    counts = new.counts + old.counts[partner] * found
    return Correction(new.guide, counts, new.sums + old.sums[partner] * found[:, None])


def calibrated(
    whole: Rows, noises: Array, held: Correction | None
) -> tuple[Rows, Array, Correction | None]:
    """With the correction moved into the weights, where it also serves atoms that it never saw.

    This is the regression estimator of survey sampling.
    """
    unchanged, index = (whole, noises, held), np.flatnonzero(noises)
    if held is None or not (held.guide.family.located and held.guide.family.multivariate):
        return unchanged
    guide, rows, noise = held.guide, whole[index], noises[index]
    goal = np.column_stack([held.counts, held.sums])
    if ROWS_A_STATISTIC * goal.size > len(rows):
        return unchanged
    each = np.ones((len(rows), *goal.shape))  # each row's own statistics, under each atom
    for start in range(0, len(rows), 64):
        part = rows[start : start + 64]
        theta = np.broadcast_to(guide.theta, (len(part), *guide.theta.shape))
        alone = np.eye(len(part))[:, None].repeat(len(guide), axis=1)
        each[start : start + 64, :, 1:] = guide.family.sums(theta, part.reused(), alone)
    table = (each * claims(guide, rows).T[..., None]).reshape(len(rows), -1)
    unit = np.sqrt(noise @ table**2) + TINY
    table /= unit
    gram = (table.T * noise) @ table + RIDGE * np.eye(goal.size)
    change = noise * (table @ np.linalg.solve(gram, goal.ravel() / unit))
    change = change.clip(-0.8 * rows.w, 2 * rows.w)
    change -= rows.w * (change.sum() / rows.w.sum())  # so that no row is gained or lost
    w, left = whole.w.copy(), goal - (change @ table * unit).reshape(goal.shape)
    w[index] += change
    if not w.min() > 0:
        return unchanged
    return replace(whole, w=w), noises, Correction(guide, left[:, 0], left[:, 1:])
