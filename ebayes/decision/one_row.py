"""The rule for one row without NumPy's overhead. Whatever is in doubt goes to the general rule."""

import math
from bisect import bisect
from collections.abc import Callable
from math import exp
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..families import Vectors
from ..inference import RowPrior
from ..losses import Policy
from ..losses.estimation import PosteriorMean
from ..losses.finite import Table
from ..prior import Prior

Act = Callable[[Any, float], Any]  # (x, known) to the action
Cuts = tuple[list[float], list[Any]]  # edges, and the action between each two; None where in doubt

UNCUT: Cuts = [], [None]
WORTH_CUTTING = 400  # rows decided one by one before the cut points are worth finding
REMEMBERED = 1024  # distinct rows
ORDINARY = 1e50  # the length of a row whose squares are sure to stay finite


def compiled(row_prior: RowPrior, policy: Policy, cuts: Callable[[], Cuts]) -> Act:
    prior, weights = row_prior.prior, row_prior.plain_weights

    def general(x: Any, known: float) -> Any:
        posterior = row_prior.posterior(Rows.of(np.array([x]), known))
        return policy.decode(policy.choose(posterior.probabilities)).tolist()[0]

    if weights is None:
        return _remembering(general) if row_prior.resolution else general
    act, family = _by_odds(prior, weights, policy, general), prior.family
    means = policy.values if isinstance(policy, PosteriorMean) else np.empty(())
    if vectors := family.ability(Vectors):
        if means.ndim == 2:
            return _averaging_vectors(vectors.relative_scorer(prior.theta), weights, means, act)
        return act
    if family.discrete:
        return _remembering(act)
    if means.ndim == 1:
        return _averaging(prior, weights, means, act)
    return _cutting(prior, cuts, act) if isinstance(policy, Table) else act


def _by_odds(prior: Prior, weights: Array, policy: Policy, general: Act) -> Act:
    score, shares, choose = prior.family.scorer(prior.theta), weights.tolist(), policy.choose_one

    def act(x: Any, known: float) -> Any:
        scores = score(x, known)
        top = max(scores)
        if not top > -1e6:  # far out, rounding decides, and must decide as it does for an array
            return general(x, known)
        action = choose([w * exp(s - top) for w, s in zip(shares, scores)])  # noqa: B905
        return general(x, known) if action is None else action

    return act


def _averaging(prior: Prior, weights: Array, means: Array, otherwise: Act) -> Act:
    """The posterior mean in one loop, for rows whose densities need no rescaling."""
    kernels = [prior.family.kernel(math, *atom) for atom in prior.theta.tolist()]
    terms = list(zip(kernels, weights.tolist(), means.tolist(), strict=True))

    def act(x: float, known: float) -> float:
        total = mean = 0.0
        try:
            for kernel, weight, value in terms:
                total += (p := weight * exp(kernel(x, known)))
                mean += p * value
        except OverflowError:
            return otherwise(x, known)
        return mean / total if 1e-150 < total < 1e150 else otherwise(x, known)

    return act


def _averaging_vectors(score: Act, weights: Array, means: Array, otherwise: Act) -> Act:
    weigh, exps = (np.vstack([means.T, np.ones(len(means))]) * weights).dot, np.exp

    def act(x: Array, known: float) -> list[float]:
        sums = weigh(exps(score(x, known))).tolist()
        total = sums.pop()
        return [value / total for value in sums] if total > 1e-150 else otherwise(x, known)

    return act


def one_posterior(row_prior: RowPrior, known: float) -> Callable[[Array], Array]:
    """For a row that is given as an array of its columns."""
    prior, weights = row_prior.prior, row_prior.plain_weights
    vectors = prior.family.ability(Vectors)
    score = vectors and weights is not None and vectors.relative_scorer(prior.theta)

    def posterior(x: Array) -> Array:
        if score and math.hypot(*x.tolist()) < ORDINARY:
            odds = np.exp(score(x, known)) * weights
            if (total := odds.sum()) > 1e-150:
                return odds / total
        return row_prior.posterior(Rows.of(x[None] if vectors else x, known)).probabilities[:, 0]

    return posterior


def _remembering(otherwise: Act) -> Act:
    """Counts and rounded values come again and again."""
    answers: dict[tuple[float, float], Any] = {}

    def act(x: float, known: float) -> Any:
        action = answers.get((x, known))
        if action is None:
            action = otherwise(x, known)
            if len(answers) < REMEMBERED:
                answers[x, known] = action
        return action

    return act


def _cutting(prior: Prior, cuts: Callable[[], Cuts], otherwise: Act) -> Act:
    usual, calls, table = prior.family.default_known, 0, UNCUT

    def act(x: float, known: float) -> Any:
        nonlocal table, calls
        if known != usual:
            return otherwise(x, known)
        edges, actions = table
        action = actions[bisect(edges, x)]
        if action is not None:
            return action
        calls += 1
        if calls == WORTH_CUTTING:
            table = cuts()
        return otherwise(x, known)

    return act


def cut_points(row_prior: RowPrior, policy: Policy) -> Cuts:
    """For rows on a line with the usual se. Only the slivers where the action changes are left."""
    prior = row_prior.prior
    family, known = prior.family, prior.family.default_known
    plain = row_prior.plain_weights is not None and not (family.discrete or family.multivariate)
    if not (plain and isinstance(policy, Table) and known is not None):
        return UNCUT
    grid = np.unique(family.quantile(prior.theta, special.ndtr(np.linspace(-6, 6, 193)), known))
    codes = _certain(row_prior, policy, grid, known)
    doubt = np.flatnonzero(codes < 0)
    finer = grid[doubt, None] + np.diff(grid)[doubt, None] * np.linspace(0, 1, 32, endpoint=False)
    grid = np.union1d(grid, finer)
    codes = np.concatenate([[-1], _certain(row_prior, policy, grid, known), [-1]])
    changes = np.flatnonzero(np.diff(codes))
    actions = [None if code < 0 else policy.actions[code] for code in codes[[0, *changes + 1]]]
    return grid[changes].tolist(), actions


def _certain(row_prior: RowPrior, policy: Table, grid: Array, known: float) -> Array:
    """The action on each interval of the grid, or −1 where another could be best inside it.

    It must win even with each atom's probability at twice its distance beyond its ends' values.
    """
    points = grid, (grid[1:] + grid[:-1]) / 2
    log, middle = (np.log(row_prior.posterior(Rows.of(x, known)).probabilities) for x in points)
    above, below = np.abs(log[:, 1:] - middle), np.abs(log[:, :-1] - middle)
    reach = 2 * np.maximum(above, below) + 1e-8
    least, most = np.exp(middle - reach), np.exp(np.minimum(middle + reach, 0))
    codes = policy.choose(np.exp(middle))
    for code in np.unique(codes).tolist():
        where = np.flatnonzero(codes == code)
        extra = np.delete(policy.table, code, axis=0) - policy.table[code]
        margin = extra.clip(0) @ least[:, where] + extra.clip(None, 0) @ most[:, where]
        codes[where[(margin <= 1e-150).any(axis=0)]] = -1
    return codes
