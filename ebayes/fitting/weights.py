"""The best weights on atoms that stay where they are. Each solver sees only a matrix."""

import numpy as np
lazy from scipy.optimize import LinearConstraint, milp, nnls

from ..data import TINY, Array

NEGLIGIBLE = 1e-10  # a weight below this is a solver's rounding
ENTERING = 16  # atoms that may join the support in one Newton step


def least_squares(residuals: Array) -> Array:
    """The weights that minimise ‖weights @ residuals‖, for residuals (k, points).

    The problem is homogeneous, so one more equation, Σ weights = 1, only scales the answer.
    """
    matrix = np.vstack([residuals.T, np.ones(len(residuals))])
    weights = nnls(matrix, np.arange(len(matrix)) == len(matrix) - 1, maxiter=50 * len(residuals))[
        0
    ]
    return weights / weights.sum()


def most_likely(likelihood: Array, w: Array) -> Array:
    """The weights that maximise Σ w log(weights @ likelihood), by Wang's (2007) Newton steps."""
    w = w / w.sum()
    weights = np.bincount(likelihood.argmax(axis=0), w, len(likelihood))
    for _ in range(200):
        ratio = likelihood / (weights @ likelihood)
        slope = ratio @ w  # at the maximum it is nowhere above 1
        if slope.max() < 1 + 1e-9:
            break
        around = np.pad(slope, 1)
        peak = (slope >= around[:-2]) & (slope >= around[2:])
        tried = weights > 0
        tried[np.argsort(-slope * peak, kind="stable")[:ENTERING]] = True
        move = -weights
        move[tried] += least_squares((ratio[tried] - 2) * np.sqrt(w))
        change = move @ ratio
        for length in 0.5 ** np.arange(40):
            # No row's density may collapse in one step: Newton steps would raise it only slowly.
            safe = length * change.min() > -0.99
            if safe and np.log1p(length * change) @ w > length * (change @ w) / 3:
                break
        else:
            break
        weights = weights + length * move
    return _tidied(weights, min(NEGLIGIBLE, 1e-3 * w.min()))


def least_excess(
    excess: Array, most: int | None = None, clashes: Array | None = None, nodes: int | None = None
) -> Array:
    """The weights that minimise the largest of weights @ excess, for excess (k, points).

    At most `most` are positive, and no two that `clashes` (k, k) marks. That takes an integer
    program, which is solved to the end unless `nodes` limits its search.
    """
    k = len(excess)
    pairs = np.argwhere(np.triu(np.zeros((k, k)) if clashes is None else clashes, 1))
    eye, most = np.eye(k), most or k

    def solve(switches: int) -> Array | None:
        """The variables are the weights, the largest excess, and a switch for each atom."""
        blocks = [(np.c_[excess.T, -np.ones(excess.shape[1])], -np.inf, 0), (np.ones((1, k)), 1, 1)]
        if switches:
            limited = np.vstack([np.ones(k) / most, eye[pairs].sum(axis=1)])
            blocks.append((np.c_[eye, np.zeros(k), -eye], -np.inf, 0))
            blocks.append((np.pad(limited, ((0, 0), (k + 1, 0))), -np.inf, 1))
        index = np.arange(k + 1 + switches)
        constraints = [
            LinearConstraint(np.pad(a, ((0, 0), (0, len(index) - a.shape[1]))), low, high)
            for a, low, high in blocks
        ]
        found = milp(
            index == k,
            integrality=index > k,
            bounds=(0, 1),
            constraints=constraints,
            options={"mip_rel_gap": 0} if nodes is None else {"node_limit": nodes},
        ).x
        return (
            None
            if found is None
            else _tidied(found[:k] * (found[k + 1 :] > 0.5 if switches else 1))
        )

    weights = solve(0)
    if weights is not None and ((weights > 0).sum() > most or weights[pairs].all(axis=1).any()):
        weights = solve(k)
    return eye[excess.max(axis=1).argmin()] if weights is None else weights


def _tidied(weights: Array, least: float = NEGLIGIBLE) -> Array:
    weights = np.where(weights > least, weights, 0)
    return weights / (weights.sum() + TINY)
