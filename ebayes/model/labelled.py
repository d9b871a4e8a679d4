"""Merging samples whose shards hold different groups.

A shard's correction knows all its rows, but only under its own atoms. How other shards' atoms would
share those rows is known from its sample alone, and that noise would stay for good. So each row is
left with the atoms of its own shard, as if the shard were a label.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import Array
from ..families import Constraint, hellinger
from ..inference import log_density, mixture
from ..prior import Prior
from ..summary import Sample
from ..summary.rivals import EVIDENCE, FLOOR, Rivals
from .shards import Shard

UNLIKE = 0.05  # in log density a row: how much better a shard's own fit must suit it than all do
TOUCHING = 0.99  # a Hellinger distance; atoms further apart share no rows
ROWS_A_PARAMETER = 4  # with fewer, an atom is left to the sample


def labelled(shards: Sequence[Shard], sample: Sample, rough: Prior) -> Sample:
    """`sample`, of all the shards, with their overlapping atoms as proved. `rough` has them all."""
    family, rows = rough.family, rough.family.scorable(sample.rows)
    known, counts, sums = rows.typical_known(), np.zeros(len(rough)), np.zeros(1)
    for summary, guide in shards:
        part = summary.as_sample()
        held, scored = part.correction, family.scorable(part.rows)
        if (own := held.guide if held else guide) is None:
            return sample
        posterior, fit = mixture(own, scored)
        if (fit - log_density(rough, scored)) @ scored.w < UNLIKE * part.n + own.theta.size:
            return sample
        nearest = hellinger(family, own.theta, rough.theta, known).argmin(axis=1)
        place = np.eye(len(rough))[:, nearest]
        resp = place @ posterior * scored.w
        counts = counts + resp.sum(axis=1)
        sums = sums + family.sums(rough.theta[None], scored, resp[None])[0]
        if held:
            counts, sums = counts + place @ held.counts, sums + place @ held.sums
    filled = counts > ROWS_A_PARAMETER * rough.theta.shape[1]
    if filled.sum() < 2:
        return sample
    counts = counts[filled]
    theta = _maximised(rough, filled, counts, sums[filled], known)
    touching = (hellinger(family, theta, theta, known) < TOUCHING).sum(axis=1) > 1
    if not touching.any():
        return sample
    rivals = Rivals.of(Prior.of(family, counts / counts.sum(), theta), rows)
    return replace(sample, rivals=rivals.knowing(counts, touching))


def _maximised(rough: Prior, atoms: Array, counts: Array, sums: Array, known: float) -> Array:
    """With one scale for all, unless their own gain more than Akaike's price."""
    family, theta = rough.family, rough.theta[atoms]
    floor = FLOOR * family.spread(theta, known).min(axis=0)
    constraint = Constraint(np.array([1, FLOOR]), np.zeros(2), floor)
    theta, counts, sums = (np.stack([each, each]) for each in (theta, counts, sums))
    tied, free = fits = family.maximise(theta, counts, sums, constraint)
    more = np.diff(family.freedom(fits, counts, constraint).sum(axis=1))[0]
    gain = 4 * counts[0] @ hellinger(family, tied, free, known).diagonal() ** 2  # 4 H² is about KL
    return free if gain > EVIDENCE + more else tied
