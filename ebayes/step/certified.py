"""What makes Yakowitz's bound (18) hold at a step of the certified schedule."""

from dataclasses import replace

import numpy as np

from ..data import Array
from ..families import hellinger, listed_atoms
from ..fitting import least_excess
from ..prior import Prior
from ..schedule.kappa import checkpoints, kappa
from .method import Choice, Method, StageData


def certify(method: Method, data: StageData) -> tuple[Choice, str]:
    """The method's choice if it is a member of 𝔊(Bⱼ, j) in the band, and else the deepest member.

    The proof is then checked on the very points that were tested: if the true G is in the band, its
    mixture is within δ/2 plus the choice's distance of the choice's, and that must be below κ/j.
    """
    family, j = data.family, data.stage.j
    theta = listed_atoms(family, "the certified schedule")
    choice = method.choose(replace(data, average=False))
    if data.empirical.histogram is None:  # rows that differ in se, exposure or trials
        return choice, "uncertified"
    points, heights = _exact_points(data, checkpoints(family, theta, data.known))
    cdfs = family.cdf(theta, points, data.known)
    excess = np.hstack([cdfs - heights, heights - cdfs])
    clashes = np.triu(hellinger(family, theta, theta, data.known) < 1 / j, 1)
    room = kappa(family, cdfs) / j - data.tolerance - data.slack
    weights = choice.best.weights @ (choice.best.theta[:, None] == theta).all(axis=2)
    used = weights > 0
    member = abs(weights.sum() - 1) < 1e-9 and used.sum() <= j and not clashes[used][:, used].any()
    if not member or (weights @ excess).max() > min(data.tolerance, room):
        weights = least_excess(excess, j, clashes)
    distance, used = float((weights @ excess).max()), weights > 0
    prior = Prior.of(family, weights[used], theta[used])
    # A step that finds no member in the band is the failure that (18) itself allows for.
    sound = distance <= room or distance > data.tolerance or j == 1
    return Choice(prior, prior, distance, choice.fits), "certified" if sound else "uncertified"


def _exact_points(data: StageData, wanted: Array) -> tuple[Array, Array]:
    """Where Hₙ is known, and its heights: the cells' edges, and the wanted points between cells."""
    assert data.empirical.histogram is not None
    low, high, mass = data.empirical.histogram
    half = 0.5 if data.family.discrete else data.interval / 2
    low, high = low - half, high + half
    heights = np.concatenate([[0], np.cumsum(mass)]) / mass.sum()
    passed = np.searchsorted(high, wanted, side="right")
    between = wanted < np.append(low, np.inf)[passed]
    return (
        np.concatenate([low, high, wanted[between]]),
        np.concatenate([heights[:-1], heights[1:], heights[passed[between]]]),
    )
