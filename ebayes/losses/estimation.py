"""Losses for estimating a quantity of θ, each minimised in closed form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from ..data import Array
from .base import Policy, Targeted


class SquaredError(Targeted):
    """‖action − target‖². The action is the posterior mean."""

    def __init__(self, target: str | Callable[[Any], Any] | None = None) -> None:
        super().__init__(target=target)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return PosteriorMean(self.values(thetas, target, vectors=True))


class Quantile(Targeted):
    """Pinball loss: q a unit below the target, 1 − q a unit above. The action is a quantile."""

    q: float = Field(gt=0, lt=1)

    def __init__(self, q: float, target: str | Callable[[Any], Any] | None = None) -> None:
        settings: dict[str, Any] = {"q": q, "target": target}
        super().__init__(**settings)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return PosteriorQuantile(self.values(thetas, target, vectors=False), self.q, 1 - self.q)


class AbsoluteError(Targeted):
    """|action − target|. The action is the posterior median."""

    def __init__(self, target: str | Callable[[Any], Any] | None = None) -> None:
        super().__init__(target=target)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return PosteriorQuantile(self.values(thetas, target, vectors=False), 1.0, 1.0)


class PosteriorMean(Policy):
    def __init__(self, values: Array, variances: Array | float = 0.0) -> None:
        self.values, self.variances = values, variances

    def choose(self, posterior: Array) -> Array:
        return posterior.T @ self.values

    def choose_one(self, odds: list[float]) -> Any:
        return (np.dot(odds, self.values) / sum(odds)).tolist()

    def losses(self, codes: Array) -> Array:
        if self.values.ndim == 1:
            squares = np.square(codes - self.values[:, None])
        else:
            squares = np.array([np.vecdot(codes - value, codes - value) for value in self.values])
        return squares + np.reshape(self.variances, (-1, 1))

    def through(self, mixing: Array) -> Policy:
        means = self.choose(mixing)
        return PosteriorMean(means, self.expected(mixing, means))


class PosteriorQuantile(Policy):
    def __init__(self, values: Array, under: float, over: float) -> None:
        self.values, self.under, self.over = values, under, over
        self.q = under / (under + over)
        self.order = np.argsort(values, kind="stable")
        self.ranked = list(zip(self.order.tolist(), values[self.order].tolist(), strict=True))

    def choose(self, posterior: Array) -> Array:
        mass = posterior[self.order].cumsum(axis=0)
        below = (mass[:-1] < mass[-1] * self.q).sum(axis=0)
        return self.values[self.order[below]]

    def choose_one(self, odds: list[float]) -> Any:
        total = sum(odds)
        short = total * self.q
        for i, value in self.ranked:
            short -= odds[i]
            if short < 1e-9 * total:
                return value if short < -1e-9 * total else None

    def losses(self, codes: Array) -> Array:
        error = codes - self.values[:, None]
        return np.maximum(self.over * error, -self.under * error)
