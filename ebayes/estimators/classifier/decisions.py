"""From beliefs to actions, and the account of what they cost."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...losses import CostMatrix
from ...losses.finite import Table
from .. import frames


class Cost(NamedTuple):
    """Means over the `n` labelled rows, each judged before its label was learnt."""

    realised: float
    predicted: float
    n: float


class Decisions:
    def __init__(self, loss: CostMatrix | None, classes: tuple[Hashable, ...]) -> None:
        self.loss = loss
        self.ledger = 0.0, 0.0, 0.0  # the costs paid and predicted, and the labels' weight
        self.price(classes)

    def price(self, classes: tuple[Hashable, ...]) -> None:
        loss = self.loss
        self.actions = loss.actions if loss else classes
        self.costs = (loss.table(classes).table if loss else 1 - np.eye(len(classes))).tolist()

    @property
    def doubt(self) -> float:
        """A probability well below any that could change an action."""
        regrets = np.array(self.costs) - np.min(self.costs, axis=0)
        regrets = regrets[regrets > 0]
        return min(0.02, 0.25 * float(regrets.min() / regrets.max())) if len(regrets) else 0.02

    def expected(self, belief: list[float]) -> dict[Any, float]:
        rows = zip(self.actions, self.costs, strict=True)
        return {action: math.sumprod(row, belief) for action, row in rows}

    def decide(self, belief: list[float]) -> tuple[Any, float]:
        if not belief:
            return None, math.nan
        if self.loss is None:
            return self.actions[belief.index(most := max(belief))], 1 - most
        costs = [math.sumprod(row, belief) for row in self.costs]
        return self.actions[costs.index(least := min(costs))], least

    def answers(self, decisions: list[tuple[Any, float]], like: Any) -> tuple[Any, Any]:
        taken = [action for action, _ in decisions]
        plain = Table(self.actions, np.zeros((1, 1))).array.dtype if None not in taken else object
        actions = np.fromiter(taken, object, len(taken)).astype(plain)
        costs = np.array([cost for _, cost in decisions])
        return frames.series(actions, like), frames.series(costs, like)

    def pay(self, action: Any, y: int, w: float, belief: list[float]) -> None:
        costs = self.costs[self.actions.index(action)]
        paid, predicted, n = self.ledger
        self.ledger = paid + w * costs[y], predicted + w * math.sumprod(costs, belief), n + w

    @property
    def cost(self) -> Cost:
        paid, predicted, n = self.ledger
        return Cost(paid / n, predicted / n, n) if n else Cost(math.nan, math.nan, 0)
