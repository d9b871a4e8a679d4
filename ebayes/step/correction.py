"""Giving one fit of a thinned sample the precision of all the rows."""

from dataclasses import replace

import numpy as np

from ..families import hellinger
from ..fitting import EStep, Fits, Problem, expect, run_em
from ..inference import claims, match, overlap
from ..summary.corrections import SAME_ATOM
from ..summary.rivals import SAME
from .method import StageData


def with_correction(data: StageData, problem: Problem, at: EStep) -> Problem:
    """The problem with each atom's correction, taken from the atom that claimed the same rows."""
    correction = data.empirical.correction
    if correction is None:
        return problem
    w = problem.rows.w
    posterior = problem.by_row(at.resp[0]) / w
    earlier = claims(correction.guide, data.family.scorable(data.fitted.rows))
    partner = match(overlap(posterior, earlier, w), SAME_ATOM)
    counts = correction.counts[partner]
    found = (partner >= 0) & (counts > -0.75 * (posterior @ w))
    sums = data.chart.inward_sums(correction.sums)[partner] * found[:, None]
    return replace(problem, correction=(counts * found, sums))


def at_full_strength(data: StageData, fit: Fits) -> Fits:
    """With the shrinkage that suits all the rows, not the sample's few."""
    return replace(Fits.join([fit]), shrink=fit.shrink / data.noise)


def corrected(data: StageData, problem: Problem, fit: Fits) -> Fits:
    if data.empirical.correction is None:
        return fit
    at = expect(problem, at_full_strength(data, fit))
    # The sample overrates its own best fit by half its noise for each parameter.
    least = at.value[0] - data.noise * (2 * at.fits.theta[0].size + 20)
    tolerance = 0.003 if data.batch else 0.1
    try:
        better = run_em(with_correction(data, problem, at), at, 16, tolerance)
    except np.linalg.LinAlgError:  # a correction made for other atoms can be impossible for these
        return fit
    return better.fits if better.fits.order[0] == fit.order[0] and better.value[0] > least else fit


def held(data: StageData, problem: Problem, fit: Fits, c: float | None) -> tuple[Problem, Fits]:
    """With the atoms that all the rows have proved in place of coarser ones, and pinned there.

    They know nothing of the user's constraints, of which `c` is one.
    """
    proven = data.empirical.proven
    if proven is None or c or problem.pins is not None or problem.min_weight:
        return problem, fit
    (weights, theta), known = fit.member(0), data.chart.inward(proven.fit.theta)
    distance = hellinger(data.family, theta, known, data.known)
    coarse = proven.faint[distance.argmin(axis=1)] & (distance.min(axis=1) < SAME)
    if not 0 < coarse.sum() <= proven.faint.sum():
        return problem, fit
    pins, shares = known[proven.faint], proven.fit.weights[proven.faint]
    weights = np.concatenate([shares * weights[coarse].sum() / shares.sum(), weights[~coarse]])
    new = Fits.of(weights, np.vstack([pins, theta[~coarse]]), fit.c[0], fit.shrink[0])
    # Rows that came in some order mislead the rivals, and then the sample refutes them.
    old, own = (expect(problem, each).log_mix[0] @ problem.rows.w for each in (fit, new))
    if not own > old - data.noise * (theta.size / 4 + 10):
        return problem, fit
    return replace(problem, pins=pins), new


def finer(data: StageData, problem: Problem, fit: Fits, c: float | None) -> Fits:
    """The corrected fit, with any atoms that are `held`. No bound is on those, so its c is 0."""
    coarse = corrected(data, problem, fit)
    pinned, new = held(data, problem, coarse, c)
    if new is coarse:
        return coarse
    shares = new.weights[0, : pinned.fixed]
    if new.order[0] > len(shares):
        new = corrected(data, pinned, replace(new, shrink=fit.shrink))
        new.weights[0, : len(shares)] = shares * new.weights[0, : len(shares)].sum() / shares.sum()
    return replace(new, c=np.zeros(1))
