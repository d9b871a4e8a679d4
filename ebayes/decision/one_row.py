"""The rule for one row without NumPy's overhead. Whatever is in doubt goes to the general rule."""

import math
from bisect import bisect
from collections.abc import Callable
from functools import cache
from math import exp
from typing import Any

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..families import Extensible
from ..inference import RowPrior
from ..losses import Policy
from ..losses.estimation import PosteriorMean
from ..losses.finite import Table
from ..prior import Prior

Act = Callable[[Any, float], Any]  # (x, known) to the action
Floor = Callable[[Any, float], float]
Cuts = tuple[list[float], list[Any]]  # edges, and the action between each two; None where in doubt

UNCUT: Cuts = [], [None]
WORTH_CUTTING = 400  # rows decided one by one before the cut points are worth finding
CLOSE, SURPRISING = -1, -2  # intervals in which another action may be best; with no ordinary row
REMEMBERED = 1024  # distinct rows
RUNG = 1.1  # the ratio of the se, exposures or trials that share a floor
ORDINARY = 1e50  # the length of a row whose squares are sure to stay finite


def compiled(
    row_prior: RowPrior, policy: Policy, cuts: Callable[[], Cuts], many: Callable[[Rows], Array]
) -> Act:
    prior, weights = row_prior.prior, row_prior.plain_weights

    def general(x: Any, known: float) -> Any:
        return many(Rows.of(np.array([x]), known)).tolist()[0]

    if weights is None:
        return _remembering(general) if row_prior.resolution else general
    family, floor = prior.family, floor_of(row_prior)
    act = _by_odds(prior, weights, floor, policy.choose_one, general)
    means = policy.values if isinstance(policy, PosteriorMean) else np.empty(())
    if family.multivariate:
        if means.ndim == 2 and (scorer := _relative(row_prior)):
            return _averaging_vectors(*scorer, weights, means, act)
        return act
    if family.discrete:
        return _remembering(act)
    if means.ndim == 1:
        return _averaging(prior, weights, floor, means, act)
    return _cutting(prior, cuts, act) if isinstance(policy, Table) else act


def floor_of(row_prior: RowPrior) -> Floor:
    """For a row: the log of Σ weight × exp(kernel) above which it is no surprise."""
    prior = row_prior.prior
    if row_prior.opening is None:
        return lambda x, known: -math.inf
    base, idle = prior.family.base_scorer(), prior.idle

    @cache
    def ordinary(step: int) -> float:
        """The most, for any se, exposure or trials in one step of a ladder."""
        return float(row_prior.ordinary(RUNG ** (step + np.array([0.0, 1.0]))).max())

    def floor(x: Any, known: float) -> float:
        return ordinary(math.floor(math.log(known, RUNG))) - base(x, known)

    if idle is None or not prior.family.ability(Extensible):
        return floor
    # The scorer leaves out how far these columns are from their centres.
    centre, spread = (f(prior.theta[0], 1.0) for f in (prior.family.centre, prior.family.spread))
    gain = idle / spread
    return lambda x, known: floor(x, known) + (far := math.hypot(*((x - centre) * gain))) * far / 2


def _relative(row_prior: RowPrior) -> tuple[Act, float] | None:
    """The quickest scorer of vectors, and the Σ weight × exp(score) of the least ordinary row."""
    prior = row_prior.prior
    if not (family := prior.family.ability(Extensible)):
        return None
    score, x = family.relative_scorer(prior.theta), family.centre(prior.theta[0], 1.0)
    floor, offset = floor_of(row_prior), family.scorer(prior.theta)(x, 1.0)[0] - score(x, 1.0)[0]
    least = max(exp(min((usual := floor(x, 1.0)) - offset, 1.0)), 1e-150)
    if prior.idle is None or row_prior.opening is None:
        return score, least
    return lambda x, known: score(x, known) - (floor(x, known) - usual), least


def _by_odds(
    prior: Prior, weights: Array, floor: Floor, choose: Callable[[list[float]], Any], general: Act
) -> Act:
    score, shares = prior.family.scorer(prior.theta), weights.tolist()

    def act(x: Any, known: float) -> Any:
        scores = score(x, known)
        top = max(scores)
        if not top > -1e6:  # far out, rounding decides, and must decide as it does for an array
            return general(x, known)
        odds = [w * exp(s - top) for w, s in zip(shares, scores)]  # noqa: B905
        action = choose(odds) if top + math.log(sum(odds)) > floor(x, known) else None
        return general(x, known) if action is None else action

    return act


def _averaging(prior: Prior, weights: Array, floor: Floor, means: Array, otherwise: Act) -> Act:
    """The posterior mean in one loop, for rows whose densities need no rescaling."""
    kernels = [prior.family.kernel(math, *atom) for atom in prior.theta.tolist()]
    terms = list(zip(kernels, weights.tolist(), means.tolist(), strict=True))
    usual = prior.family.default_known or 1.0
    x = prior.family.centre(prior.theta[:1], usual)
    fixed = not np.ndim(prior.family.log_base(Rows.of(x, usual)))  # then so is the floor
    least = max(exp(min(floor(x[0], usual), 400)), 1e-150) if fixed else math.inf

    def act(x: float, known: float) -> float:
        total = mean = 0.0
        try:
            for kernel, weight, value in terms:
                total += (p := weight * exp(kernel(x, known)))
                mean += p * value
        except OverflowError:
            return otherwise(x, known)
        if least < total and total < 1e150 and known == usual:
            return mean / total
        plain = 1e-150 < total < 1e150 and math.log(total) > floor(x, known)
        return mean / total if plain else otherwise(x, known)

    return act


def _averaging_vectors(
    score: Act, least: float, weights: Array, means: Array, otherwise: Act
) -> Act:
    weigh, exps = (np.vstack([means.T, np.ones(len(means))]) * weights).dot, np.exp

    def act(x: Array, known: float) -> list[float]:
        sums = weigh(exps(score(x, known))).tolist()
        total = sums.pop()
        return [value / total for value in sums] if total > least else otherwise(x, known)

    return act


def one_posterior(row_prior: RowPrior, known: float) -> Callable[[Array], Array]:
    """For a row that is given as an array of its columns."""
    prior, weights = row_prior.prior, row_prior.plain_weights
    vectors = prior.family.multivariate

    def general(x: Array, known: float) -> Array:
        return row_prior.posterior(Rows.of(x[None] if vectors else x, known)).probabilities[:, 0]

    if weights is None or not vectors:
        return lambda x: general(x, known)
    scorer = _relative(row_prior)
    otherwise = (
        general if scorer else _by_odds(prior, weights, floor_of(row_prior), _normalised, general)
    )

    def posterior(x: Array) -> Array:
        if not math.hypot(*x.tolist()) < ORDINARY:
            return general(x, known)
        if scorer and (total := (odds := np.exp(scorer[0](x, known)) * weights).sum()) > scorer[1]:
            return odds / total
        return otherwise(x, known)

    return posterior


def _normalised(odds: list[float]) -> Array:
    return np.divide(odds, sum(odds))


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
    doubt = np.flatnonzero(_certain(row_prior, policy, grid, known) == CLOSE)
    finer = grid[doubt, None] + np.diff(grid)[doubt, None] * np.linspace(0, 1, 32, endpoint=False)
    grid = np.union1d(grid, finer)
    codes = np.concatenate([[-1], _certain(row_prior, policy, grid, known).clip(-1), [-1]])
    changes = np.flatnonzero(np.diff(codes))
    actions = [None if code < 0 else policy.actions[code] for code in codes[[0, *changes + 1]]]
    return grid[changes].tolist(), actions


def _certain(row_prior: RowPrior, policy: Table, grid: Array, known: float) -> Array:
    """The action on each interval of the grid, or else CLOSE or SURPRISING.

    It must win even with each atom's probability at twice its distance beyond its ends' values.
    """
    points = grid, (grid[1:] + grid[:-1]) / 2
    posteriors = [row_prior.posterior(Rows.of(x, known)) for x in points]
    log, middle = (np.log(np.maximum(each.probabilities, 1e-300)) for each in posteriors)
    above, below = np.abs(log[:, 1:] - middle), np.abs(log[:, :-1] - middle)
    reach = 2 * np.maximum(above, below) + 1e-8
    least, most = np.exp(middle - reach), np.exp(np.minimum(middle + reach, 0))
    codes = policy.choose(np.exp(middle))
    for code in np.unique(codes).tolist():
        where = np.flatnonzero(codes == code)
        extra = np.delete(policy.table, code, axis=0) - policy.table[code]
        margin = extra.clip(0) @ least[:, where] + extra.clip(None, 0) @ most[:, where]
        codes[where[(margin <= 1e-150).any(axis=0)]] = CLOSE
    ends, inside = (each.novel is not None and each.novel > 0 for each in posteriors)
    ends = np.broadcast_to(ends, len(grid))
    codes = np.where(ends[1:] | ends[:-1] | inside, CLOSE, codes)
    return np.where(ends[1:] & ends[:-1] & inside, SURPRISING, codes)
