"""The user's own loss, over a list of actions or over an interval."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, model_validator
lazy from scipy.optimize import minimize_scalar

from ..data import Array, midpoints, quantiles
from ..data.settings import MAX_ACTIONS
from .base import SURE, Loss, Targeted
from .each import Each
from .finite import Table
from .policy import Policy
from .tabulation import tabulated

MOST_HINTS, FEW_ACTIONS = 16, 8
TRIED = 9  # actions over the bounds, and as many among the targets, before one is refined
TIE = 1e-11  # of the loss: what the middle of a flat stretch is favoured by


class Custom(Loss):
    """Any function `loss(action, theta)`, with `actions=[...]` or `bounds=(low, high)`.

    It is called when a step makes a new rule, and for a row only if that is a surprise or the
    stream has a moving level.
    """

    function: Callable[[Any, Any], Any]
    actions: tuple[Hashable, ...] | None = Field(default=None, min_length=1, max_length=MAX_ACTIONS)
    bounds: tuple[float, float] | None = None

    def __init__(self, function: Callable[[Any, Any], Any], **settings: Any) -> None:
        super().__init__(**{"function": function, **settings})

    @model_validator(mode="after")
    def _one_kind(self) -> Custom:
        if (self.actions is None) == (self.bounds is None):
            raise ValueError("give either actions=[...] or bounds=(low, high)")
        if self.actions is not None and len(set(self.actions)) < len(self.actions):
            raise ValueError("actions must be distinct")
        if self.bounds is not None and not self.bounds[0] < self.bounds[1]:
            raise ValueError("bounds must be (low, high) with low < high")
        return self

    @property
    def together(self) -> int:  # type: ignore[override]
        return 64 if self.bounds is None else 1

    @property
    def points(self) -> int:  # type: ignore[override]
        """With few actions, as many as a built-in loss has, so that the two agree."""
        return Targeted.points if self.actions and len(self.actions) <= FEW_ACTIONS else 3

    @property
    def sure(self) -> float:  # type: ignore[override]
        """Over an interval, each point costs hundreds of calls."""
        return math.inf if self.bounds is None else SURE

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        costs = [partial(self._cost, theta) for theta in thetas]
        if self.bounds is not None:
            hints = [_hints(theta, target) for theta in thetas]
            return Curves(*tabulated(costs, hints, *self.bounds))
        assert self.actions is not None
        return Table(self.actions, np.array([[cost(a) for cost in costs] for a in self.actions]))

    def alone(self, thetas: Sequence[Any], weights: Array, target: Callable[[Any], Any]) -> Policy:
        """Over an interval a table would serve one row only, so the least is searched for."""
        if self.bounds is None:
            return super().alone(thetas, weights, target)
        terms = list(zip(thetas, weights.tolist(), strict=True))

        def expected(action: float) -> float:
            return sum(weight * self._cost(theta, float(action)) for theta, weight in terms)

        targets = np.array([np.ravel(target(theta))[0] for theta in thetas], float)
        tried = np.append(
            quantiles(targets, weights, midpoints(TRIED)), np.linspace(*self.bounds, TRIED)
        )
        tried = np.unique(tried.clip(*self.bounds))
        best = int(np.argmin(costs := [expected(action) for action in tried]))
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
        close = {"xatol": 1e-4 * min(high - low, float(np.ptp(targets)) or math.inf)}
        found = minimize_scalar(lambda t: expected(low + t), bounds=(0, high - low), options=close)
        action = low + found.x if found.fun < costs[best] else tried[best]
        return Each(np.array([action]), np.vectorize(expected, [float]), None)

    def _cost(self, theta: Any, action: Any) -> float:
        try:
            cost = float(self.function(action, theta))
        except Exception as error:
            raise ValueError(
                f"the loss failed for action {action!r} at {theta}: {error!r}"
            ) from error
        if not math.isfinite(cost):
            raise ValueError(f"the loss is {cost} for action {action!r} at {theta}")
        return cost


class Curves(Policy):
    """Each θ's loss as parabolas through the ends and the middle of each panel."""

    def __init__(self, nodes: Array, values: Array) -> None:
        self.nodes, self.values = nodes, values  # (2 panels + 1,) and (2 panels + 1, k)
        left, self.middle, right = values[:-1:2], values[1::2], values[2::2]
        self.slope, self.curve = (right - left) / 2, (right + left) / 2 - self.middle
        # Actions are measured from a panel's ends, or rounding could carry one over a jump.
        self.lows, self.highs = nodes[:-1:2], nodes[2::2]
        # Of equally good actions take the middle of the widest stretch, never the brink of a jump.
        level = ((self.slope == 0) & (self.curve == 0)).all(axis=1)
        favour = level * (
            1 + (self.highs - self.lows).argsort(kind="stable").argsort() / len(level)
        )
        size = np.abs(self.middle[level]).max(initial=0)
        self.ranked = values.copy()
        self.ranked[1::2] -= TIE * size * favour[:, None]

    def choose(self, posterior: Array) -> Array:
        p, across = np.ascontiguousarray(posterior.T), np.ascontiguousarray(self.ranked.T)
        node, size = np.empty(len(p), int), 40_000 // len(self.nodes) + 1  # to stay in the cache
        for start in range(0, len(p), size):
            node[start : start + size] = p[start : start + size].dot(across).argmin(axis=1)
        before: Array = np.maximum(node - 1, 0) // 2
        after: Array = np.minimum(node // 2, len(self.lows) - 1)
        panels: Array = np.stack([before, after])
        parts = self.middle, self.slope, self.curve
        middle, slope, curve = (np.vecdot(part[panels], p) for part in parts)
        least_bend: Array = 1e-3 * np.abs(slope) + 1e-300
        bend: Array = np.maximum(2 * curve, least_bend)
        t: Array = np.clip(-slope / bend, -1, 1)
        best = (middle + t * (slope + t * curve)).argmin(axis=0), np.arange(len(p))
        actions = ((1 - t) * self.lows[panels] + (1 + t) * self.highs[panels])[best] / 2
        return actions.clip(self.nodes[0], self.nodes[-1])

    def choose_one(self, odds: list[float]) -> Any:
        node, found = int(self.ranked.dot(odds).argmin()), []
        for panel in (max(node - 1, 0) // 2, min(node // 2, len(self.lows) - 1)):
            left, middle, right = self.values[2 * panel : 2 * panel + 3].dot(odds).tolist()
            low, _, high = self.nodes[2 * panel : 2 * panel + 3].tolist()
            slope, curve = (right - left) / 2, (right + left) / 2 - middle
            t = min(max(-slope / max(2 * curve, 1e-3 * abs(slope) + 1e-300), -1), 1)
            action = min(max(((1 - t) * low + (1 + t) * high) / 2, low), high)
            found.append((middle + t * (slope + t * curve), action))
        return min(found)[1]

    def losses(self, codes: Array) -> Array:
        panel = np.searchsorted(self.nodes[2:-1:2], codes)
        low, high = self.lows[panel], self.highs[panel]
        t = (((codes - low) - (high - codes)) / (high - low))[:, None]
        return (self.middle[panel] + t * (self.slope[panel] + t * self.curve[panel])).T

    def encode(self, actions: Sequence[Any]) -> Array:
        codes = super().encode(actions)
        if not np.all((self.nodes[0] <= codes) & (codes <= self.nodes[-1])):
            raise ValueError(f"{actions[0]!r} is outside the bounds of the actions")
        return codes

    def through(self, mixing: Array) -> Policy:
        return Curves(self.nodes, self.values @ mixing)


def _hints(theta: Any, target: Callable[[Any], Any]) -> list[float]:
    """Where a narrow loss is likely to be least: at θ's target, or at another of its parameters."""
    fields = (np.ravel(value) for value in getattr(theta, "__dict__", {}).values())
    numbers = (field for field in fields if field.dtype.kind == "f")
    return np.concatenate([np.ravel(target(theta)), *numbers], dtype=float)[:MOST_HINTS].tolist()
