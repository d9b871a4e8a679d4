"""Beliefs that leave room for what the rows cannot show of G."""

import numpy as np

from ..data import TINY, Rows
from ..inference import Belief, RowPrior
from ..regression import LAWS, Regression
from ..regression.likelihood import Frame
from ..regression.regression import Priors

CELL = 0.35  # in the noise's spreads: the most that an atom of a smooth G stands for, either way
# benchmarks/limits.py intervals fits these two again.
BLUR = 1.4  # in spreads, over n^¼: n rows cannot tell an atom from a hump that wide
FLAT = 1.0  # over √n: the weight of a θ about which the other rows say nothing
MOST_FLAT = 0.3


def smoothed(belief: Belief, row_prior: RowPrior) -> Belief:
    """An atom of a smooth G stands for the stretch between its neighbours."""
    prior = row_prior.prior
    cells = np.flatnonzero(np.less(prior.ids, 0))
    if prior.free_noise or prior.dimension > 1 or len(cells) < 3:
        return belief
    values = belief.mean[cells, 0, 0]
    gaps = np.sort(np.abs(values - values[:, None]), axis=1)[:, 1:3].mean(axis=1)
    known = row_prior.tails.known
    spreads = prior.family.spread(prior.theta[cells], known) / known**prior.family.discrete
    low, high = prior.family.bounds[0]
    room = np.minimum(np.minimum(values - low, high - values), np.minimum(gaps / 2, CELL * spreads))
    sd = belief.sd.copy()
    sd[cells] = np.hypot(sd[cells], room[:, None, None])
    return belief._replace(sd=sd)


def doubted(row_prior: RowPrior, rows: Rows) -> Belief:
    """Where the noise is known: each atom as a hump, beside a flat prior."""
    prior, opening, tails = row_prior.prior, row_prior.opening, row_prior.tails
    assert opening is not None
    law, exact = LAWS[type(prior.family)], np.isin(prior.ids, opening.exact)
    exact &= not exact.all()
    order, n = np.argsort(~exact, kind="stable"), opening.n + 1
    places = law.place(prior.family.targets(prior.theta[~exact]))
    weights, means = prior.weights[~exact] / prior.weights[~exact].sum(), law.mean(places)
    usual = law.mean(law.place(weights @ means))
    noise = law.noise(tails.known, means) + 0 * means
    widths = np.sqrt(noise * (BLUR**2 / n**0.5 + 1 / tails.counts[~exact]))
    between = weights @ np.square(means - usual) / law.slope(usual) ** 2
    spread = float(np.sqrt(between + law.noise(tails.known, usual))) + TINY
    if law.link.unit < np.inf:  # the log of a rate near 0 is vague, but its mean is not
        spread, widths = min(spread, 1.5), np.minimum(widths, 2.0)
    flat = min(FLAT / n**0.5 + opening.novel, MOST_FLAT)
    frame = Frame(float(law.place(usual)), spread, 0.0, np.inf, flat)
    ones, fixed = np.ones(len(rows)), prior.only(np.flatnonzero(exact)) if exact.any() else None
    shares = np.vstack([row_prior.weights(rows)[order] * ones * (1 - flat), flat * ones])
    parts = np.zeros((3, len(prior)))
    regression = Regression(prior.family, fixed, parts, parts, frame, known=tails.known)
    means, widths = np.outer(means, ones), np.outer(np.maximum(widths, 1e-6 * spread), ones)
    return regression.believed(rows, Priors(shares, means, widths, 0 * means, 0.0))
