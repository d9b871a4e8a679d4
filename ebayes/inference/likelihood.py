"""The likelihood matrix: atoms × rows, with no weights in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..families import Family
from ..prior import Prior

LEAST_LOG = -500.0  # exp is slow near underflow
SHARP = 1e-6  # of its value: the scale given to an atom that one row alone suggests


def log_likelihoods(
    prior: Prior, rows: Rows, resolution: float = 0.0, whole: bool = False
) -> Array:
    """(k, m), for any rows that a reader has passed; unless `whole`, less a constant for each row.

    With a resolution, each row stands for its rounding interval. A missing row says nothing.
    """
    family, absent = prior.family, rows.missing
    if absent.any():
        log = np.zeros((len(prior), len(rows)))
        log[:, ~absent] = log_likelihoods(prior, rows[~absent], resolution, whole)
        return log
    if family.noiseless and not np.all(rows.known):
        sharp = SHARP * (family.default_known or 1.0)
        rows = replace(rows, known=np.where(rows.each_known == 0, sharp, rows.known))
    if prior.idle is not None and not whole:  # their terms cancel, but would take the digits
        rows = replace(rows, x=np.where(prior.idle, family.centre(prior.theta[0], 1.0), rows.x))
    rows = _within_reach(prior, rows)
    log = family.log_kernel(prior.theta, rows)
    if whole or resolution:
        log += family.log_base(rows)
    return log_interval(family, prior.theta, rows, resolution, log) if resolution else log


def log_interval(family: Family, theta: Array, rows: Rows, width: Any, rough: Array) -> Array:
    """The log of the mean density over each row's rounding interval.

    Far out, where a difference of cdfs has no digits left, `rough` stands in.
    """
    upper = family.cdf(theta, rows.x + width / 2, rows.known)
    mass = upper - family.cdf(theta, rows.x - width / 2, rows.known)
    exact = np.log(np.maximum(mass, 1e-300)) - np.log(width)
    return np.where((mass > 1e-11 * upper) & (mass > 1e-300), exact, rough)


def scaled(log: Array) -> tuple[Array, Array]:
    """Logs (..., k, m) turned in place into numbers below 1, and what was taken from each row's."""
    top = log.max(axis=-2, keepdims=True)
    top += 0.5  # exp treats 0 apart, and the branch is slow
    log -= top
    np.maximum(log, LEAST_LOG, out=log)
    return np.exp(log, out=log), top[..., 0, :]


def _within_reach(prior: Prior, rows: Rows) -> Rows:
    """With the same posteriors, but where floats still have the digits to show them."""
    family, (low, high) = prior.family, prior.reach
    inside = len(rows) and np.max(low) <= rows.x.min() and rows.x.max() <= np.min(high)
    if inside or not ((rows.x < low) | (rows.x > high)).any():
        return rows
    x, centre = rows.columns, family.centre(prior.theta[0], family.default_known or 1.0)
    excess = np.fmax.reduce(np.abs(x - centre) / ((high - low) / 2), axis=1, keepdims=True)
    if family.noiseless:  # the reach is for the family's own se
        excess /= np.maximum(np.reshape(rows.known, (-1, 1)) / (family.default_known or 1.0), 1)
    x = np.where(excess > 1, centre + (x - centre) / np.fmax(excess, 1), x)
    return replace(rows, x=x.reshape(rows.x.shape))
