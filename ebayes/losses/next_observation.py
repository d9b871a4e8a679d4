"""A loss on what the same unit shows next, such as a stock level against demand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import Field
from scipy import special

from ..data import Array, Rows
from ..prior import Prior
from .base import Loss, Policy
from .estimation import PosteriorQuantile

VALUES = 512  # of the next observation, shared among the atoms


class NextObservation(Loss):
    """`loss`, with the unit's next observation in the place of θ.

    `known` is that observation's se, exposure or trials; by default, the family's.

    >>> from ebayes import losses
    >>> stock = losses.NextObservation(losses.Quantile(0.9))
    """

    loss: Loss
    known: float | None = Field(default=None, gt=0)

    def __init__(self, loss: Loss, **settings: Any) -> None:
        super().__init__(**{"loss": loss, **settings})

    def bind(self, prior: Prior) -> Policy:
        known = self.known or prior.family.default_known
        if known is None:
            raise ValueError(f"give the next observation's {prior.family.known} as known=")
        values, mixing = (_drawn if prior.family.multivariate else _gridded)(prior, known)
        policy = self.over(list(values) if values.ndim == 2 else values.tolist(), np.asarray)
        if isinstance(policy, PosteriorQuantile):
            smooth = not prior.family.discrete and np.array_equal(policy.values, values)
            cdf = prior.family.cdf(prior.theta, values, known).T if smooth else None
            return PredictiveQuantile(policy, mixing, cdf)
        return policy.through(mixing)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return self.loss.over(thetas, target)


class PredictiveQuantile(Policy):
    """By bisection on the predictive cdf, which is interpolated where the family is continuous."""

    def __init__(self, inner: PosteriorQuantile, mixing: Array, cdf: Array | None) -> None:
        self.inner, self.smooth = inner, cdf is not None
        self.values, mass = inner.values[inner.order], mixing[inner.order]
        self.cdf, self.partial = mass.cumsum(axis=0), (mass * self.values[:, None]).cumsum(axis=0)
        self.levels = self.cdf if cdf is None else cdf

    def choose(self, posterior: Array) -> Array:
        q = self.inner.q
        p, last = posterior.T, len(self.values) - 1
        low, high = np.full(len(p), -1), np.full(len(p), last)
        for _ in range((last + 1).bit_length()):
            middle = (low + high + 1) // 2
            below = (np.vecdot(self.levels[middle], p) < q) & (middle < high)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        if not self.smooth:
            return self.values[high]
        low = np.maximum(high - 1, 0)
        start, end = np.vecdot(self.levels[low], p), np.vecdot(self.levels[high], p)
        t = np.clip((q - start) / np.maximum(end - start, 1e-300), 0, 1)
        return self.values[low] + t * (self.values[high] - self.values[low])

    def choose_one(self, odds: list[float]) -> Any:
        q = sum(odds) * self.inner.q
        levels = self.levels.dot(odds)
        if self.smooth:
            return float(np.interp(q, levels, self.values))
        low, high = levels[:-1].searchsorted([q * (1 - 1e-9), q * (1 + 1e-9)]).tolist()
        return self.values.item(low) if low == high else None

    def losses(self, codes: Array) -> Array:
        index = np.searchsorted(self.values, codes, side="right") - 1
        left = (self.cdf[index] * codes[:, None] - self.partial[index]) * (index >= 0)[:, None]
        right = self.partial[-1] - codes[:, None] + left
        return (self.inner.over * left + self.inner.under * right).T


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
