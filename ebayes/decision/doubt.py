"""Beliefs that leave room for what the rows cannot show of G."""

import numpy as np

from ..data import TINY, Rows, quantiles
from ..inference import Belief, RowPrior, claims
from ..prior import Prior
from ..regression import LAWS, Regression
from ..regression.likelihood import Frame
from ..regression.regression import Priors

CELL = 0.35  # in the noise's spreads: the most that an atom of a smooth G stands for, either way
# benchmarks/limits.py intervals fits these three again.
BLUR = 1.0  # in spreads, over n^¼: n rows cannot tell an atom from a hump that wide
FLAT = 0.7  # over √n: the weight of a θ about which the other rows say nothing
PEAK = 1.0  # and of one at G's middle: few rows cannot show that most effects are the same
MOST = 0.3  # of either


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
    """Where the noise is known: each atom as a hump, beside a peak and a flat prior."""
    prior, opening, tails = row_prior.prior, row_prior.opening, row_prior.tails
    assert opening is not None
    family, n = prior.family, opening.n + 1
    law, exact = LAWS[type(family)], np.isin(prior.ids, opening.exact)
    exact &= not exact.all()
    weights = prior.weights[~exact] / prior.weights[~exact].sum()
    means = law.mean(law.place(family.targets(prior.theta[~exact])))
    usual, middle = weights @ means, quantiles(means, weights, 0.5)
    widths = np.sqrt(law.noise(tails.known, means) * (BLUR**2 / n**0.5 + 1 / tails.counts[~exact]))
    between = weights @ np.square(means - usual) / law.slope(usual) ** 2
    spread = float(np.sqrt(between + law.noise(tails.known, usual))) + TINY
    if law.link.unit < np.inf:  # the log of a rate near 0 is vague, but its mean is not
        spread, widths = min(spread, 1.5), np.minimum(widths, 2.0)
    flat, peak = min(FLAT / n**0.5 + opening.novel, MOST), min(PEAK / n**0.5, MOST)
    # Where the rows cannot tell G's middle from 0, many effects may be 0 exactly.
    apart = min(abs(float(middle)) / spread, 99.0)
    zero = peak / 2 * family.located * np.exp(-apart * apart * n / 8)
    # A row that was fitted has drawn weight to its own atoms, so that is taken back from them.
    own = claims(prior, rows) / (n * prior.weights[:, None]) * ~rows.missing
    shares, ones = row_prior.weights(rows) * (1 - own).clip(0.01), np.ones(len(rows))
    shares *= (1 - flat - peak) / shares.sum(axis=0)
    # A row that is more precise than the gaps between the atoms need not be at any of them.
    loose = (
        opening.between * tails.log_between(rows)[1] * ~exact[:, None] * ~rows.missing
        if opening.between
        else 0
    )
    shares, flats = shares * (1 - loose), flat + np.sum(shares * loose, axis=0)
    points = np.vstack([prior.theta[exact], np.zeros((int(family.located), 1))])
    shares = np.vstack(
        [
            shares[exact],
            *[zero * ones] * family.located,
            shares[~exact],
            (peak - zero) * ones,
            flats,
        ]
    )
    fixed = Prior.of(family, np.ones(len(points)), points) if len(points) else None
    parts, frame = (
        np.zeros((3, len(shares) - 1)),
        Frame(float(law.place(usual)), spread, 0, np.inf, flat),
    )
    regression = Regression(family, fixed, parts, parts, frame, known=tails.known)
    means = np.outer(np.append(means, middle), ones)
    widths = np.outer(np.maximum(np.append(widths, spread / n**0.5), 1e-6 * spread), ones)
    return regression.believed(rows, Priors(shares, means, widths, 0 * means, 0.0))
