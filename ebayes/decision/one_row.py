"""The rule for one row without NumPy's overhead. Whatever is in doubt goes to the general rule."""

import math
from bisect import bisect
from collections.abc import Callable
from math import exp
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..losses import Policy
from ..losses.estimation import PosteriorMean
from ..losses.finite import Table
from ..prior import Prior

Act = Callable[[Any, float], Any]  # (x, known) to the action
Cuts = tuple[list[float], list[Any]]  # edges, and the action between each two; None where in doubt

UNCUT: Cuts = [], [None]
WORTH_CUTTING = 400  # rows decided one by one before the cut points are worth finding
REMEMBERED = 1024  # distinct rows


def compiled(
    prior: Prior, policy: Policy, resolution: float, general: Act, cuts: Callable[[], Cuts]
) -> Act:
    family = prior.family
    act = general if resolution else _by_odds(prior, policy, general)
    if family.multivariate:
        if isinstance(policy, PosteriorMean) and policy.values.ndim == 2:
            return _averaging_vectors(prior, policy, act)
        return act
    if resolution or family.discrete:
        return _remembering(act)
    if isinstance(policy, PosteriorMean) and policy.values.ndim == 1:
        return _averaging(prior, policy, act)
    return _cutting(prior, cuts, act) if isinstance(policy, Table) else act


def _by_odds(prior: Prior, policy: Policy, general: Act) -> Act:
    score, weights, choose = (
        prior.family.scorer(prior.theta),
        prior.weights.tolist(),
        policy.choose_one,
    )

    def act(x: Any, known: float) -> Any:
        scores = score(x, known)
        top = max(scores)
        if not top > -1e6:  # far out, rounding decides, and must decide as it does for an array
            return general(x, known)
        action = choose([w * exp(s - top) for w, s in zip(weights, scores)])  # noqa: B905
        return general(x, known) if action is None else action

    return act


def _averaging(prior: Prior, policy: PosteriorMean, otherwise: Act) -> Act:
    """The posterior mean in one loop, for rows whose densities need no rescaling."""
    kernels = [prior.family.kernel(math, *atom) for atom in prior.theta.tolist()]
    terms = list(zip(kernels, prior.weights.tolist(), policy.values.tolist(), strict=True))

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


def _averaging_vectors(prior: Prior, policy: PosteriorMean, otherwise: Act) -> Act:
    score, exps = prior.family.relative_scorer(prior.theta), np.exp
    weigh = (np.vstack([policy.values.T, np.ones(len(prior))]) * prior.weights).dot

    def act(x: Array, known: float) -> list[float]:
        sums = weigh(exps(score(x, known))).tolist()
        total = sums.pop()
        return [value / total for value in sums] if total > 1e-150 else otherwise(x, known)

    return act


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


def cut_points(prior: Prior, policy: Policy, resolution: float) -> Cuts:
    """For rows on a line with the usual se. Only the slivers where the action changes are left."""
    family, known = prior.family, prior.family.default_known
    plain = not (resolution or family.discrete or family.multivariate)
    if not (plain and isinstance(policy, Table) and known is not None):
        return UNCUT
    grid = np.unique(family.quantile(prior.theta, special.ndtr(np.linspace(-6, 6, 193)), known))
    codes = _certain(prior, policy, grid, known)
    doubt = np.flatnonzero(codes < 0)
    finer = grid[doubt, None] + np.diff(grid)[doubt, None] * np.linspace(0, 1, 32, endpoint=False)
    grid = np.union1d(grid, finer)
    codes = np.concatenate([[-1], _certain(prior, policy, grid, known), [-1]])
    changes = np.flatnonzero(np.diff(codes))
    actions = [None if code < 0 else policy.actions[code] for code in codes[[0, *changes + 1]]]
    return grid[changes].tolist(), actions


def _certain(prior: Prior, policy: Table, grid: Array, known: float) -> Array:
    """The action on each interval of the grid, or −1 where another could be best inside it.

    It must win even with each atom's probability at twice its distance beyond its ends' values.
    """
    log = np.log(prior.posterior(Rows.of(grid, known)))
    middle = np.log(prior.posterior(Rows.of((grid[1:] + grid[:-1]) / 2, known)))
    reach = 2 * np.maximum(np.abs(log[:, 1:] - middle), np.abs(log[:, :-1] - middle)) + 1e-8
    least, most = np.exp(middle - reach), np.exp(np.minimum(middle + reach, 0))
    codes = policy.choose(np.exp(middle))
    for code in np.unique(codes).tolist():
        where = np.flatnonzero(codes == code)
        extra = np.delete(policy.table, code, axis=0) - policy.table[code]
        margin = extra.clip(0) @ least[:, where] + extra.clip(None, 0) @ most[:, where]
        codes[where[(margin <= 1e-150).any(axis=0)]] = -1
    return codes
