"""A Markov chain on the atoms of a prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .data import Array
from .prior import Prior


@dataclass(frozen=True, init=False, eq=False)
class Chain:
    """θ moves from atom i to atom j with the chance `transition[i][j]`.

    Its `prior` has the atoms given, weighted by the share of the time spent at each.

    >>> from ebayes import Prior, families
    >>> atoms = Prior(families.Poisson(), weights=[0.5, 0.5], rate=[2, 9])
    >>> Chain(atoms, [[0.99, 0.01], [0.03, 0.97]]).prior.weights.round(2).tolist()
    [0.75, 0.25]
    """

    prior: Prior
    transition: Array

    def __init__(self, prior: Prior, transition: ArrayLike) -> None:
        if not isinstance(prior, Prior):
            raise TypeError(f"a chain takes a Prior, not a {type(prior).__name__}")
        matrix, k = np.array(transition, float), len(prior)
        if matrix.shape != (k, k):
            raise ValueError(f"{k} atoms need a transition of shape {(k, k)}, not {matrix.shape}")
        if not (np.all(matrix >= 0) and np.all(np.abs(matrix.sum(axis=1) - 1) < 1e-6)):
            raise ValueError(f"each row of transition must be chances that sum to 1, not {matrix}")
        matrix /= matrix.sum(axis=1, keepdims=True)
        reached = np.eye(k, dtype=bool) | (matrix > 0)
        if not np.linalg.matrix_power(reached, k).all():
            raise ValueError("the chain must be able to reach every atom from every other")
        matrix.flags.writeable = False
        vars(self).update(prior=weighted(prior, matrix), transition=matrix)

    def sample(self, n: int, seed: Any = None, known: Array | float | None = None) -> Array:
        """Draw n rows in order; `known` is their se, exposure or trials."""
        rng = np.random.default_rng(seed)
        return self.prior.drawn(self.states(n, rng), rng, known)

    def states(self, n: int, seed: Any = None) -> Array:
        """Each row's atom, by its place in `prior`: with one seed, those behind `sample`."""
        rng = np.random.default_rng(seed)
        state, u = int(rng.choice(len(self.prior), p=self.prior.weights)), rng.random(n)
        after = [row[:-1].searchsorted(u, "right").tolist() for row in self.transition.cumsum(1)]
        return np.array([state := after[state][t] for t in range(n)], int)


def weighted(prior: Prior, transition: Array) -> Prior:
    """The atoms under the chain's stationary law, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so a rare atom's weight keeps its digits.
    """
    table, weights = transition.copy(), np.ones(len(transition))
    for k in range(len(table) - 1, 0, -1):
        table[:k, k] /= table[k, :k].sum()
        table[:k, :k] += np.outer(table[:k, k], table[k, :k])
    for k in range(1, len(table)):
        weights[k] = weights[:k] @ table[:k, k]
    return Prior.of(prior.family, weights / weights.sum(), prior.theta, prior.ids)
