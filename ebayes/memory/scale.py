"""Fitting the scale of a forecast's errors."""

import numpy as np

from ..data import TINY, Array
from ..dependence.forecast import Scale, running

RATES = np.array([0.25, 0.06, 0.012])
START = 0.1, 0.15, 0.15, 0.1, 0.5  # the shares of those three, of the height, and of a constant
LEAST_CONSTANT = 0.03
DOUBT = 3.0  # rows; so few leave the shares near where they start
WILD = 6.0  # mean absolute errors; a larger error counts as one of this size
VARYING = 1.5  # in log-likelihood; a scale that only seems to vary would blur the residuals' groups


def scale_of(errors: Array, forecast: Array, least: Array, rounds: int) -> tuple[Scale, Array]:
    """The likeliest, were the errors (m, d) Laplace's; and each row's. NaN marks those left out."""
    (m, d), counted = errors.shape, errors == errors
    sizes, n = np.where(counted, np.abs(errors), 0), counted.sum(axis=0) + TINY
    usual = np.maximum(sizes.sum(axis=0) / n, least)
    base = np.where(counted, forecast, forecast.max(axis=0)).min(axis=0)
    height = np.maximum(forecast - base, 0)
    unit = (height * counted).sum(axis=0) / n + usual
    lately = running(np.tile(usual, (len(RATES), 1)), np.abs(errors), RATES)[:, :-1]
    table = np.concatenate([lately / usual, [height / unit, np.ones((m, d))]])
    table, sizes = np.ascontiguousarray(table.transpose(2, 0, 1)), (sizes / usual).T
    shares = np.tile(START, (d, 1))
    for _ in range(rounds):  # each share is multiplied by a ratio that is 1 at the maximum
        inverse = 1 / np.vecmat(shares, table)
        found = np.matvec(table, np.minimum(sizes * inverse, WILD) * inverse)
        shares *= ((found + DOUBT) / (np.matvec(table, counted.T * inverse) + DOUBT)) ** 1.5
        shares[:, -1] = np.maximum(shares[:, -1], LEAST_CONSTANT)
    each, steady = np.vecmat(shares, table), np.minimum(sizes, WILD).sum(axis=1) / n + TINY
    cost = np.vecdot(np.minimum(sizes / each, WILD) + np.log(each), counted.T)
    shares[cost > n * (1 + np.log(steady)) - VARYING] = np.arange(len(START)) == len(START) - 1
    used = shares[:, : len(RATES)].any(axis=0)
    constant, on_errors = np.maximum(shares[:, -1] * usual, least), shares[:, : len(RATES)].T[used]
    scale = Scale(constant, RATES[used], on_errors, shares[:, -2] * usual / unit, base, usual)
    return scale, np.vecmat(shares, table).T * usual
