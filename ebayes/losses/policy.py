"""A policy: what a loss becomes once the values of θ are known."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..data import Array


class Policy(ABC):
    """The best action for each posterior over k values of θ.

    Inside the package an action is a code: a number, a vector, or an index into a list of actions.
    """

    actions: tuple[Hashable, ...] | None = None  # if they are listed

    @abstractmethod
    def choose(self, posterior: Array) -> Array:
        """The codes that minimise expected loss, for a posterior (k, m)."""

    @abstractmethod
    def losses(self, codes: Array) -> Array:
        """(k, m): what each of m actions costs at each θ."""

    def expected(self, posterior: Array, codes: Array) -> Array:
        return np.einsum("km,km->m", posterior, self.losses(codes))

    def choose_one(self, odds: list[float]) -> Any:
        """The action for one posterior, which need not sum to 1; None if too close to call."""
        return None

    def decode(self, codes: Array) -> Array:
        return codes

    def encode(self, actions: Sequence[Any]) -> Array:
        return np.asarray(actions, float)

    def through(self, mixing: Array) -> Policy:
        """The policy for other values of θ, each a mixture (a column of `mixing`) of these."""
        return Mixed(self, mixing)


class Mixed(Policy):
    def __init__(self, inner: Policy, mixing: Array) -> None:
        self.inner, self.mixing, self.actions = inner, mixing, inner.actions

    def choose(self, posterior: Array) -> Array:
        return self.inner.choose(self.mixing @ posterior)

    def losses(self, codes: Array) -> Array:
        return self.mixing.T @ self.inner.losses(codes)

    def decode(self, codes: Array) -> Array:
        return self.inner.decode(codes)

    def encode(self, actions: Sequence[Any]) -> Array:
        return self.inner.encode(actions)
