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


class Decisions(Table):
    """The costs of the actions under these classes."""

    def __init__(self, loss: CostMatrix | None, classes: tuple[Hashable, ...]) -> None:
        table = loss.table(classes).table if loss else 1 - np.eye(len(classes))
        super().__init__(loss.actions if loss else classes, table)
        self.costs = table.tolist()

    @property
    def doubt(self) -> float:
        """A probability well below any that could change an action."""
        regrets = np.array(self.costs) - np.min(self.costs, axis=0)
        regrets = regrets[regrets > 0]
        return min(0.02, 0.25 * float(regrets.min() / regrets.max())) if len(regrets) else 0.02

    def decide(self, belief: list[float]) -> tuple[Any, float]:
        """The action, and what it is expected to cost."""
        if not belief:
            return None, math.nan
        code = self.least(belief)[0]
        return self.actions[code], math.sumprod(self.costs[code], belief)

    def answers(self, decisions: list[tuple[Any, float]], like: Any) -> tuple[Any, Any]:
        taken = [action for action, _ in decisions]
        actions = np.fromiter(taken, object).astype(object if None in taken else self.array.dtype)
        costs = np.array([cost for _, cost in decisions])
        return frames.series(actions, like), frames.series(costs, like)
