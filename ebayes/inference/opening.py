"""How much room a rule leaves beside Gₙ, and how the rows decide that."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from ..prior import Prior
from .likelihood import log_likelihoods
from .posterior import Claims
from .tails import DEGREES, Tails

MOST_ROWS = 512  # that the weights are judged on
# The weights are integrated over, not fitted, so that a handful of rows leaves them open. That of
# a new θ is LEAST_NOVEL of a row or, with the chance OPEN, has uniform log odds from there up.
LEAST_NOVEL, MOST_ODDS, STEPS = 0.02, 20.0, 10
OPEN = 0.25  # benchmarks/surprises.py fits this and LEAST_NOVEL again
# Each line has the weights of the other laws, then its chance. Rows cannot refute a small weight,
# nor a Cauchy's tail until they are many, so those have little chance until rows call for them.
BETWEEN = np.array([[0.0, 0.8], [0.6, 0.02], [1.0, 0.18]])
WILD = np.array(
    [[0, 0, 0.6], [0.01, 0, 1e-3], [0.1, 0, 0.01], [0.5, 0, 0.2], [1, 0, 0.2], [0, 0.5, 1e-4]]
)
LEAST_WILD = 0.2  # of the weight of a new θ: the rows flatter the covariances fitted to them
TIED = 0.99  # of an atom's rows
LEAST_BETWEEN = 1e-3  # a lower weight could move few rows, and would slow them all


@dataclass(frozen=True)
class Opening:
    """With Gₙ, it gives the prior that a learner acts against."""

    n: float = 0.0  # the rows behind Gₙ
    known: float | None = None  # their typical se, exposure or trials
    novel: float = 0.5  # the weight of a θ that is none of the atoms
    between: float = 0.0  # of one that lies between them
    wild: tuple[float, ...] = (0.0,) * len(DEGREES)  # of each kind of wild noise
    exact: tuple[int, ...] = ()  # the ids of the atoms whose places are not estimates
    guess: Prior | None = None  # before there is a Gₙ: one atom for the rows so far


def opening_of(prior: Prior, best: Prior, rows: Rows, resolution: float) -> Opening:
    """From the rows behind Gₙ and the best fit, each judged as if it had been left out."""
    n, rows = float(rows.w.sum()), prior.cored(prior.family.scorable(rows))
    prior, best = prior.core, best.core
    tails = Tails(prior, rows.typical_known() or 1.0, n, resolution)
    log = log_likelihoods(prior, rows, resolution, whole=True)
    posterior = Claims(log.copy(), prior.weights[:, None])
    claim = posterior.probabilities
    # An atom that one row alone has made would not have been there to explain it.
    part = claim / (claim @ rows.w + TINY)[:, None]
    left = (1 - part * np.minimum(rows.w, 1)).clip(0)
    # A value that fills an atom says nothing of its tails, though the most peaked law would gain.
    tied = (rows.w > 1) & ((claim * part).sum(axis=0) * rows.w > TIED) & (not prior.family.discrete)
    noisy = 1 - float(rows.w @ tied) / n
    # Fitted noise is judged by its tails. Gaps between atoms show only in all the rows together.
    if len(rows) > MOST_ROWS and prior.free_noise:
        fit = posterior.log_marginal + np.log((claim * left).sum(axis=0) + TINY)
        index, w = _telling(fit, rows.w)
        rows, log, left = replace(rows[index], w=w), log[:, index], left[:, index]
        tied = tied[index]
    table, (novel, shown) = WILD if prior.free_noise else BETWEEN, tails.log_novel(rows)
    # A halo fits the tails that were seen as well as any t, and then ends. The t goes on.
    if heavy := prior.free_noise and Tails(best, tails.known, n).haloed:
        table = table[table[:, :-1].sum(axis=1) >= 0.1]
    logs = np.array([novel, *_laws(tails, rows, log, left)])
    logs[2:, tied & prior.free_noise] = logs[1, tied & prior.free_noise]
    novel, *laws = np.exp(np.maximum(logs - logs.max(axis=0), -300))
    old = np.column_stack([1 - table[:, :-1].sum(axis=1), table[:, :-1]]) @ laws
    weights = special.expit(np.linspace(np.log(LEAST_NOVEL / (n + 1)), np.log(MOST_ODDS), STEPS))
    chances = np.outer((1 - OPEN) * (np.arange(STEPS) == 0) + OPEN / STEPS, table[:, -1])
    scores = np.log(weights[:, None, None] * (novel - shown * old) + old) @ rows.w
    chances *= np.exp(scores - scores.max())
    chances /= chances.sum()
    # A share of every far row would go to a new θ, and the mean of such actions is infinite.
    weight = TINY if tails.boundless else _brief(weights @ chances.sum(axis=1))
    opening = Opening(n, tails.known, weight)
    first, *rest = (chances.sum(axis=0) @ table[:, :-1]).tolist()
    if prior.free_noise:
        wild = max(first, heavy) + LEAST_WILD * opening.novel, *rest
        return replace(opening, wild=tuple(_brief(noisy * each) for each in wild))
    return replace(opening, between=_brief(first) * (first > LEAST_BETWEEN and len(prior) > 1))


def _brief(weight: float) -> float:
    """Every step's weights are saved, and further digits mean nothing."""
    return float(f"{weight:.3g}")


def _laws(tails: Tails, rows: Rows, log: Array, left: Array) -> list[Array]:
    """The rows' log densities under the atoms, and then under the other laws."""
    weights = tails.prior.weights[:, None] * left
    if tails.prior.free_noise:
        laws = [(log, weights), *((each, weights[tails.settled]) for each in tails.log_wild(rows))]
    else:
        # A row has also drawn its atom toward it, which is worth this much again in each column.
        sharp, (wide, shown) = weights * left**tails.prior.dimension, tails.log_between(rows)
        both = np.vstack([log, wide]), np.vstack([sharp * (1 - shown), weights * shown])
        laws = [(log, sharp), both]
    return [Claims(*law).log_marginal for law in laws]


def _telling(fit: Array, w: Array) -> tuple[Array, Array]:
    """The worst fitted rows, and of the others one from each run in that order, with its weight."""
    order, worst = fit.argsort(kind="stable"), MOST_ROWS // 4
    runs = np.linspace(worst, len(w), MOST_ROWS - worst, endpoint=False).astype(int)
    starts = np.append(np.arange(worst), runs)
    return order[(starts + np.append(starts[1:], len(w))) // 2], np.add.reduceat(w[order], starts)
