"""A candidate for the case that G is not finite: smooth weights on a fine grid of atoms.

The log weights are a short cosine series with normal priors on its terms, after Efron's (2016)
g-modelling. It joins the average by its marginal likelihood, so it drops out where G is finite.
"""

import numpy as np

from ...data import TINY, Array
from ...fitting import Problem
from ...inference import scaled

TERMS, AMPLITUDE, DECAY = 10, 6.0, 1.5  # term m has standard deviation AMPLITUDE / m^DECAY
FINEST = 0.35  # the grid's least spacing, in spreads
MOST_ATOMS = 48


def continuum(
    problem: Problem, known: float, room: int, noise: float, w: Array | None = None
) -> tuple[Array, Array, float] | None:
    """Weights, atoms and a score, for a family with one parameter that can take any value."""
    theta = _grid(problem, known, min(room, MOST_ATOMS))
    if theta is None:
        return None
    rows, w = problem.rows, (problem.rows.w if w is None else w) / noise
    f, top = scaled(problem.log_likelihoods(theta)[0])
    rough = f @ (w / f.sum(axis=0))
    # Half of the series' resolution goes where the rows are.
    place = (np.linspace(0, 1, len(theta)) + (rough.cumsum() - rough / 2) / rough.sum()) / 2
    m = np.arange(1, min(TERMS, len(theta) - 1) + 1)
    basis = np.cos(np.pi * np.outer(place, m)) * AMPLITUDE / m**DECAY

    def weighed(a: Array) -> tuple[Array, Array, float]:
        g = basis @ a
        weights = np.exp(np.maximum(g - g.max(), -50))
        weights /= weights.sum()
        mix = weights @ f
        return weights, mix, float(np.log(mix) @ w - a @ a / 2)

    rough = np.log(rough + 0.1)
    a = np.linalg.solve(basis.T @ basis + np.eye(len(m)), basis.T @ (rough - rough.mean()))
    weights, mix, value = weighed(a)
    for _ in range(30):  # Fisher scoring
        scores = ((basis - weights @ basis).T * weights) @ f / mix
        information = (scores * w) @ scores.T + np.eye(len(m))
        move = np.linalg.solve(information, scores @ w - a)
        while (new := weighed(a + move))[2] < value and np.abs(move).max() > 1e-6:
            move /= 3
        gain, a, (weights, mix, value) = new[2] - value, a + move, new
        if gain < 0.02:
            break
    marginal = value - np.linalg.slogdet(information)[1] / 2
    return weights, theta, marginal * noise + float(top @ rows.w)


def _grid(problem: Problem, known: float, most: int) -> Array | None:
    """Atoms evenly spaced in units of their spread, wherever there are rows and a little beyond."""
    family, rows = problem.family, problem.rows
    if family.multivariate or len(family.fields) > 1 or most < 4:
        return None
    informative = rows[~np.isnan(family.position(rows))]
    if not len(informative):
        return None
    seen = np.sort(family.alone(informative, np.ones(len(informative))), axis=0)
    beyond = 0.9 * family.leeway(seen[[0, -1]], known)
    if not beyond.all():
        return None
    path = np.vstack(
        [seen[0] - beyond[0], seen[:: len(seen) // 200 + 1], seen[-1], seen[-1] + beyond[1]]
    )

    def lengths(level: float) -> Array:
        spread = family.spread(path, level)
        return np.abs(np.diff(family.centre(path, level))) / ((spread[1:] + spread[:-1]) / 2 + TINY)

    # Fine enough for the more precise rows, whichever end of se, exposure or trials they are at.
    levels = np.quantile(informative.known, [0.1, 0.9]) if np.ptp(informative.known) else [known]
    steps = max(map(lengths, levels), key=np.sum)
    along = np.concatenate([[0], steps.cumsum()])
    spacing = max(FINEST, np.minimum(steps, 3).sum() / (most - 1))
    while len(places := _near(along, spacing)) > most:
        spacing *= 1.1
    return np.interp(places, along, path[:, 0])[:, None] if len(places) > 2 else None


def _near(along: Array, spacing: float) -> Array:
    """The multiples of `spacing` within a spread or so of some point."""
    reach = np.arange(-int(1.5 / spacing), int(1.5 / spacing) + 1)
    places = np.unique(np.round(along / spacing)[:, None] + reach) * spacing
    return places[(places >= 0) & (places < along[-1] + spacing / 2)]
