"""Policies for rows that each have values of θ of their own, as under a moving level."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data import Array
from .policy import Policy

SLIGHT = 1e-6  # of a row's belief; the user's own code is not called for such a point


class Points(NamedTuple):
    """N points for each of m rows."""

    values: Array  # (N, m) or (N, m, d): the default target at each
    weights: Array  # (N, m)
    smooth: bool  # do they stand for a density?
    named: Callable[[Array, tuple[Array, int]], Sequence[Any]]  # some values, by index, as θs
    target: Callable[[Any], Any]

    def of(self, row: int) -> tuple[Sequence[Any], Array]:
        """One row's θs, and their weights."""
        index = np.flatnonzero(self.weights[:, row] > SLIGHT), row
        return self.named(self.values[index], index), self.weights[index] / self.weights[
            index
        ].sum()


class Each(Policy):
    """Every row's belief is already in it, so its posterior is one row of ones."""

    def __init__(self, codes: Array, cost: Callable[[Array], Array], names: Policy | None) -> None:
        self.codes, self.cost, self.names = codes, cost, names

    @classmethod
    def of_means(cls, means: Array, variances: Array) -> Each:
        def cost(codes: Array) -> Array:
            return np.square(codes - means).reshape(len(codes), -1).sum(axis=1) + variances

        return cls(means, cost, None)

    @classmethod
    def of_table(cls, expected: Array, names: Policy) -> Each:
        """From each listed action's expected loss (actions, m)."""
        rows = np.arange(expected.shape[1])
        return cls(expected.argmin(axis=0), lambda codes: expected[codes, rows], names)

    @classmethod
    def of_policies(cls, policies: Sequence[Policy]) -> Each:
        """From one for each row, over that row's belief alone."""

        def cost(codes: Array) -> Array:
            parts = np.split(codes, len(policies))
            return np.concatenate([p.losses(c)[0] for p, c in zip(policies, parts, strict=True)])

        return cls(np.concatenate([p.choose(np.ones((1, 1))) for p in policies]), cost, policies[0])

    @property
    def actions(self) -> tuple[Hashable, ...] | None:  # type: ignore[override]
        return self.names.actions if self.names else None

    def choose(self, posterior: Array) -> Array:
        return self.codes

    def losses(self, codes: Array) -> Array:
        return self.cost(codes)[None]

    def decode(self, codes: Array) -> Array:
        return self.names.decode(codes) if self.names else codes

    def encode(self, actions: Sequence[Any]) -> Array:
        return self.names.encode(actions) if self.names else super().encode(actions)
