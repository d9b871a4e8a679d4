"""Giving one fit of a thinned sample the precision of all the rows."""

from dataclasses import replace

import numpy as np

from ..fitting import EStep, Fits, Problem, expect, run_em
from ..inference import claims, match, overlap
from ..summary.corrections import SAME_ATOM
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
