"""The classes' shares after a change, of which the older labels know nothing."""

import numpy as np

from ...data import Array, midpoints
from ...decision import Rule
from .labels import Labelled
from .votes import PRIOR, posteriors

NEGLIGIBLE = 0.05  # a share of the labels' weight
KEPT = 0.04  # of its old share, what a class has at least, so that none is ruled out
PASSES = 200
BLUR = 0.4  # the power to which posteriors are raised


def shifted(rule: Rule, labelled: Labelled, sample: Array) -> tuple[Labelled, Array, Array]:
    """The labels at the sample's class shares, the sample, and the sample at the labels' shares.

    Old labels still tell how each class is spread over the atoms. The shares are those under which
    the classes add up to the sample, by EM.
    """
    x, y, w, totals, stale = labelled
    if rule.prior is None or stale.sum() <= NEGLIGIBLE * totals.sum():
        return labelled, sample, sample
    posterior = _blurred(rule, sample)
    mass = posterior.mean(axis=1) + 1e-12
    spread = _blurred(rule, x) @ (np.eye(len(totals))[y] * w[:, None] / w.mean())
    spread += PRIOR * mass[:, None]
    spread /= spread.sum(axis=0)  # (atoms, classes)
    shares = totals / totals.sum()
    for _ in range(PASSES):
        shares = shares * ((mass / (spread @ shares)) @ spread)
    now = totals - (1 - KEPT) * (stale - stale.sum() * shares)
    # Each row is drawn as often as its likely classes were commoner among the old labels.
    then = np.where(stale > 0, stale / stale.sum(), totals / totals.sum())
    tilt = np.cumsum((spread @ then) / (spread @ now) @ posterior)
    drawn = np.searchsorted(tilt, midpoints(len(tilt)) * tilt[-1])
    drawn = np.random.default_rng(0).permutation(drawn)
    # New labels must not tip the kept ones toward the new shares: only the totals count in full.
    even = w * (then[y] / totals[y])
    return labelled._replace(w=even * (w.sum() / even.sum()), totals=now), sample, sample[drawn]


def _blurred(rule: Rule, x: Array) -> Array:
    """Few labels over many atoms leave gaps, which EM would fill with the wrong class."""
    claims = posteriors(rule, x) ** BLUR
    return claims / claims.sum(axis=0)
