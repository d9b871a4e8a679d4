"""A loss, and how it is bound to values of θ."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from ..data import Array, Settings
from ..families import Family
from ..prior import Prior
from .each import Each, Points
from .policy import Policy

SURE = 50.0  # rows, for a loss that is slow to bind; an atom is then off by a seventh of its noise


class Loss(Settings):
    averaged: ClassVar[bool] = True  # may Gₙ be an average of candidates?
    # How many unrelated atoms one policy can serve, each as if it were the only one.
    together: ClassVar[int] = 1
    # The points that stand for a θ whose place is unsure; 1 if the loss only names atoms.
    points: ClassVar[int] = 5
    sure: ClassVar[float] = math.inf  # the rows from which an atom's own error is not felt

    def bind(self, prior: Prior) -> Policy:
        return self.over(prior.atoms, prior.family.target)

    @abstractmethod
    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        """The policy over these values of θ. `target` gives what is estimated by default."""

    def each(self, points: Points) -> Policy:
        """For rows that have their own points."""
        beliefs = map(points.of, range(points.weights.shape[1]))
        return Each.of_policies([self.alone(*belief, points.target) for belief in beliefs])

    def on_belief(self, belief: Any, family: Family) -> Policy | None:
        """The same from a `Belief` about the default target, if that is more exact than points."""
        return None

    def alone(self, thetas: Sequence[Any], weights: Array, target: Callable[[Any], Any]) -> Policy:
        """For one belief."""
        return self.over(thetas, target).through(weights[:, None])


class Targeted(Loss):
    """A loss on one quantity of θ: a field's name, a function of the atom, or the mean."""

    target: str | Callable[[Any], Any] | None = None

    together: ClassVar = 32  # the work a row grows with it
    points: ClassVar = 21  # they cost no calls, and quantiles and tails need them
    vectors: ClassVar[bool] = False  # may the target be one?

    @abstractmethod
    def on(self, values: Array) -> Policy:
        """The policy over these values of the target."""

    def on_each(self, points: Points) -> Policy:
        """`each` for the default target. A loss may have a way that takes all rows at once."""
        return super().each(points)

    def each(self, points: Points) -> Policy:
        plain = self.target is None and points.values.ndim <= 2 + self.vectors
        return self.on_each(points) if plain else super().each(points)

    def bind(self, prior: Prior) -> Policy:
        if self.target is None:
            return self.on(self._checked(prior.family.targets(prior.theta), lambda: prior.atoms))
        return super().bind(prior)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        target = attrgetter(self.target) if isinstance(self.target, str) else self.target or target
        values = []
        for theta in thetas:
            try:
                values.append(np.asarray(target(theta), float))
            except Exception as error:
                raise ValueError(f"the loss's target failed at {theta}: {error!r}") from error
        return self.on(self._checked(np.array(values), lambda: thetas))

    def _checked(self, values: Array, thetas: Callable[[], Sequence[Any]]) -> Array:
        if not np.isfinite(values).all():
            i = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise ValueError(f"the loss's target is {values[i]} at {thetas()[i]}")
        if values[0].size == 1 and not self.vectors:
            return values.reshape(-1)
        if values[0].ndim > self.vectors:
            raise ValueError(
                f"{type(self).__name__} needs a target that is one number"
                f"{' or a vector' * self.vectors}, not of shape {values[0].shape}: give target="
            )
        return values
