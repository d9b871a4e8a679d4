"""Summaries of parts of a stream, put together."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..data import Array
from ..families import hellinger
from ..inference import clusters
from ..prior import Prior
from ..summary import Summary

ALIKE = 0.25  # the Hellinger distance within which two fits' atoms are one
MOST_ATOMS = 64


class Shard(NamedTuple):
    """A summary of some of the rows, and a fit of them."""

    summary: Summary
    guide: Prior | None


def joined(shards: list[Shard], seed: Any, guide: Prior | None = None, size: int = 0) -> Shard:
    """One for all. Unless a fit of them all is given, their own fits make do."""
    first, *rest = (shard.summary for shard in shards)
    guide = guide or _rough_fit([(summary, own) for summary, own in shards if own is not None])
    return Shard(first.merge(rest, guide, seed, size), guide)


def _rough_fit(fitted: list[tuple[Summary, Prior]]) -> Prior | None:
    """The atoms of the fits, heaviest first and without repeats."""
    if not fitted:
        return None
    family, known = fitted[0][1].family, fitted[0][0].points().typical_known() or 1.0
    weights = np.concatenate([prior.weights * summary.n for summary, prior in fitted])
    order = np.argsort(-weights, kind="stable")
    theta, weights = np.vstack([prior.theta for _, prior in fitted])[order], weights[order]

    def alike(left: Array) -> Array:
        return hellinger(family, theta[left[:1]], theta[left], known)[0] < ALIKE

    groups = list(islice(clusters(len(theta), alike), MOST_ATOMS))
    shares = [weights[group].sum() for group in groups]
    return Prior.of(family, np.array(shares) / sum(shares), theta[[group[0] for group in groups]])
