"""A loss, and the policy that it becomes once the values of θ are known."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from ..data import Array, Settings
from ..prior import Prior


class Policy(ABC):
    """The best action for each posterior over k values of θ.

    Inside the package an action is a code: a number, a vector, or an index into a list of actions.
    """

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
        raise NotImplementedError(f"{type(self).__name__} cannot serve a next observation")


class Loss(Settings):
    averaged: ClassVar[bool] = True  # may Gₙ be an average of candidates?
    # How many unrelated atoms one policy can serve, each as if it were the only one.
    together: ClassVar[int] = 1

    def bind(self, prior: Prior) -> Policy:
        return self.over(prior.atoms, prior.family.target)

    @abstractmethod
    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        """The policy over these values of θ. `target` gives what is estimated by default."""


class Targeted(Loss):
    """A loss on one quantity of θ: a field's name, a function of the atom, or the mean."""

    target: str | Callable[[Any], Any] | None = None

    together: ClassVar = 64

    def values(self, thetas: Sequence[Any], default: Callable[[Any], Any], vectors: bool) -> Array:
        target = attrgetter(self.target) if isinstance(self.target, str) else self.target or default
        values = []
        for theta in thetas:
            try:
                values.append(np.asarray(target(theta), float))
            except Exception as error:
                raise ValueError(f"the loss's target failed at {theta}: {error!r}") from error
            if not np.isfinite(values[-1]).all():
                raise ValueError(f"the loss's target is {values[-1]} at {theta}")
        if values[0].size == 1 and not vectors:
            return np.reshape(values, -1)
        if values[0].ndim > vectors:
            raise ValueError(
                f"{type(self).__name__} needs a target that is one number"
                f"{' or a vector' * vectors}, not of shape {values[0].shape}: give target="
            )
        return np.array(values)
