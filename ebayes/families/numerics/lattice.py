"""Rounded columns, whose values lie on a lattice."""

import numpy as np

from ...data import Array

GAPS, DIVISORS = 12, 64  # the least gaps that must be whole steps, and the steps tried in the least
SMOOTH = 1.0  # steps; a normal with this standard deviation sums to 1 on a lattice, within 1e-8


def step_of(column: Array) -> float:
    """The step that a column was rounded to, or 0. It shows long before any values are tied."""
    values = np.unique(column)
    gaps = np.diff(values)
    gaps = np.sort(gaps[gaps > 1e-12 * np.abs(values[1:])])[:GAPS]
    if len(gaps) < 2:
        return 0.0
    multiples = np.outer(np.arange(1, DIVISORS + 1), gaps / gaps[0])
    whole = (np.abs(multiples - multiples.round()) < 0.01).all(axis=1)
    return float(gaps[0] / (whole.argmax() + 1)) if whole.any() else 0.0


def log_total(gap: Array, sd: Array, step: Array | float) -> Array:
    """The log of a normal density's sum over a lattice that has a point `gap` from its mean.

    It is in steps, so 0 for a wide one. This is the first term of Poisson's summation formula.
    """
    wave = 2 * np.exp(-2 * (np.pi * sd / step) ** 2) * np.cos(2 * np.pi * gap / step)
    return np.log1p(np.nan_to_num(wave).clip(-0.5))


def log_totals(mean: Array, cov: Array, x: Array, steps: Array) -> Array | None:
    """(A, m): the same for each column given those before it, summed. None if all are 0."""
    root = np.linalg.cholesky(cov)
    sd = np.diagonal(root, axis1=1, axis2=2)
    if not (narrow := sd < SMOOTH * steps).any():
        return None
    total = np.zeros((len(mean), len(x)))
    for a in np.flatnonzero(narrow.any(axis=1)):
        gap, own = x - mean[a], narrow[a]
        left = np.nan_to_num(gap) @ np.linalg.inv(root[a])[own].T * sd[a, own]
        total[a] = log_total(left + 0 * gap[:, own], sd[a, own], steps[own]).sum(axis=1)
    return total
