"""A loss on what the same unit shows next, such as a stock level against demand."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from ..data import Array, Rows
from ..families import Family
from ..prior import Prior
from .base import SURE, Loss
from .estimation import PosteriorQuantile, PredictiveQuantile
from .policy import Policy

VALUES = 512  # of the next observation, shared among the atoms


class NextObservation(Loss):
    """`loss`, with the unit's next observation in the place of θ.

    `known` is that observation's se, exposure or trials; by default, the family's.

    >>> from ebayes import losses
    >>> stock = losses.NextObservation(losses.Quantile(0.9))
    """

    loss: Loss
    known: float | None = Field(default=None, gt=0)

    sure: ClassVar = SURE

    def __init__(self, loss: Loss, **settings: Any) -> None:
        super().__init__(**{"loss": loss, **settings})

    def next_known(self, family: Family) -> float:
        if (known := self.known or family.default_known) is None:
            raise ValueError(f"give the next observation's {family.known} as known=")
        return known

    def bind(self, prior: Prior) -> Policy:
        known = self.next_known(prior.family)
        values, mixing = (_drawn if prior.family.multivariate else _gridded)(prior, known)
        policy = self.over(list(values) if values.ndim == 2 else values.tolist(), np.asarray)
        smooth = not prior.family.discrete
        if (
            smooth
            and isinstance(policy, PosteriorQuantile)
            and np.array_equal(policy.values, values)
        ):
            return PredictiveQuantile(
                policy, mixing, prior.family.cdf(prior.theta, values, known).T
            )
        return policy.through(mixing)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return self.loss.over(thetas, target)


def _gridded(prior: Prior, known: float) -> tuple[Array, Array]:
    """Values (v,) and their probabilities under each atom (v, k)."""
    family = prior.family
    scores = np.linspace(-6, 6, max(VALUES // len(prior), 96))
    each = family.quantile(prior.theta, special.ndtr(scores), known)
    if family.discrete and np.ptp(each) < 4 * VALUES:
        values = np.arange(each.min(), each.max() + 1)
        mass = np.exp(family.log_density(prior.theta, Rows.of(values, known))).T
    else:
        # Each atom has its own values, on which the trapezoid rule is very nearly exact.
        values = np.unique(each)
        mass = np.zeros((len(values), len(prior)))
        columns = np.arange(len(prior))[:, None]
        np.add.at(mass, (np.searchsorted(values, each), columns), np.exp(-(scores**2) / 2))
    return values, mass / mass.sum(axis=0)


def _drawn(prior: Prior, known: float) -> tuple[Array, Array]:
    """Several dimensions: the same antithetic points under every atom."""
    u = np.random.default_rng(0).random((VALUES // 4, prior.dimension))
    values = prior.family.quantile(prior.theta, np.vstack([u, 1 - u]), known)
    mass = np.repeat(np.eye(len(prior)), values.shape[1], axis=0) / values.shape[1]
    return values.reshape(-1, prior.dimension), mass
