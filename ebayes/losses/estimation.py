"""Losses for estimating a quantity of θ, each minimised in closed form."""

from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from ..data import Array
from ..families import Family
from .base import Targeted
from .each import Each, Points
from .policy import Policy


class SquaredError(Targeted):
    """‖action − target‖². The action is the posterior mean."""

    together: ClassVar = 64
    points: ClassVar = 5  # only a mean and a variance are asked of them
    vectors: ClassVar = True

    def __init__(self, target: str | Callable[[Any], Any] | None = None) -> None:
        super().__init__(target=target)

    def on(self, values: Array) -> Policy:
        return PosteriorMean(values)

    def on_each(self, points: Points) -> Policy:
        means = np.einsum("nm,nm...->m...", points.weights, points.values)
        squares = np.square(points.values - means).reshape(*points.weights.shape, -1).sum(axis=2)
        return Each.of_means(means, np.vecdot(points.weights, squares, axis=0))


class Quantile(Targeted):
    """Pinball loss: q a unit below the target, 1 − q a unit above. The action is a quantile."""

    q: float = Field(gt=0, lt=1)

    def __init__(self, q: float, target: str | Callable[[Any], Any] | None = None) -> None:
        settings: dict[str, Any] = {"q": q, "target": target}
        super().__init__(**settings)

    def on(self, values: Array) -> Policy:
        return PosteriorQuantile(values, self.q, 1 - self.q)

    def on_each(self, points: Points) -> Policy:
        return _quantiles(points, self.q, 1 - self.q)

    def on_belief(self, belief: Any, family: Family) -> Policy | None:
        return None if self.target else _exact_quantiles(belief, family, self.q, 1 - self.q)


class AbsoluteError(Targeted):
    """|action − target|. The action is the posterior median."""

    def __init__(self, target: str | Callable[[Any], Any] | None = None) -> None:
        super().__init__(target=target)

    def on(self, values: Array) -> Policy:
        return PosteriorQuantile(values, 1.0, 1.0)

    def on_each(self, points: Points) -> Policy:
        return _quantiles(points, 1.0, 1.0)

    def on_belief(self, belief: Any, family: Family) -> Policy | None:
        return None if self.target else _exact_quantiles(belief, family, 1.0, 1.0)


def _exact_quantiles(belief: Any, family: Family, under: float, over: float) -> Policy:
    def cost(actions: Array) -> Array:
        return _quantiles(belief.points(family, 41), under, over).losses(actions)[0]

    return Each(belief.quantile(under / (under + over), family)[:, 0], cost, None)


def _quantiles(points: Points, under: float, over: float) -> Policy:
    order, q = points.values.argsort(axis=0), under / (under + over)
    values, weights = (np.take_along_axis(v, order, axis=0) for v in points[:2])
    mass, rows = weights.cumsum(axis=0) - points.smooth * weights / 2, np.arange(order.shape[1])
    high = (mass[:-1] < q).sum(axis=0)
    codes = values[high, rows]
    if points.smooth:
        low = np.maximum(high - 1, 0), rows
        t = (mass[high, rows] - q) / np.maximum(mass[high, rows] - mass[low], 1e-300)
        codes -= t.clip(0, 1) * (codes - values[low])

    def cost(actions: Array) -> Array:
        return np.sum(weights * np.maximum(over * (e := actions - values), -under * e), axis=0)

    return Each(codes, cost, None)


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

    def through(self, mixing: Array) -> Policy:
        return PredictiveQuantile(self, mixing, None)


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

    def through(self, mixing: Array) -> Policy:
        new = copy(self)
        new.cdf, new.partial, new.levels = (
            v @ mixing for v in (self.cdf, self.partial, self.levels)
        )
        return new
