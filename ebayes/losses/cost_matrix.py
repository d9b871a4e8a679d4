"""What each action costs under each label."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import model_validator

from ..prior import Prior
from .base import Loss
from .finite import Table


class CostMatrix(Loss):
    """`{action: {label: cost}}`. Actions need not be labels, and ties go to the earlier action.

    It is the loss of `MixtureClassifier`. In a `Learner` the labels are the atoms' ids.

    >>> loss = CostMatrix({"pass": {"good": 0, "bad": 20}, "stop": {"good": 1, "bad": 0}})
    >>> loss.actions, loss.labels
    (('pass', 'stop'), ('good', 'bad'))
    """

    costs: dict[Hashable, dict[Hashable, float]]

    def __init__(self, costs: Mapping[Any, Mapping[Any, float]]) -> None:
        super().__init__(**{"costs": costs})

    @model_validator(mode="after")
    def _complete(self) -> CostMatrix:
        labels = dict.fromkeys(label for row in self.costs.values() for label in row)
        if not labels:
            raise ValueError("a cost matrix needs at least one action and one label")
        if None in labels:
            raise ValueError("None cannot be a label: it marks a row that has none")
        for action, row in self.costs.items():
            if absent := [label for label in labels if label not in row]:
                raise ValueError(f"the action {action!r} has no cost for the labels {absent}")
        return self

    def __hash__(self) -> int:
        return hash(frozenset(self.costs))

    @property
    def actions(self) -> tuple[Hashable, ...]:
        return tuple(self.costs)

    @property
    def labels(self) -> tuple[Hashable, ...]:
        return tuple(next(iter(self.costs.values())))

    def check(self, label: Hashable) -> None:
        if label not in self.labels:
            raise ValueError(f"the cost matrix prices the labels {self.labels}, not {label!r}")

    def table(self, labels: Sequence[Hashable]) -> Table:
        for label in labels:
            self.check(label)
        rows = [[row[label] for label in labels] for row in self.costs.values()]
        return Table(self.actions, np.array(rows))

    def bind(self, prior: Prior) -> Table:
        return self.table(prior.ids)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Table:
        return self.table(thetas)
