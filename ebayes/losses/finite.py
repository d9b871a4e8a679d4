"""Losses with a finite list of actions."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from ..data import Array
from ..families import Family
from ..prior import Prior
from .base import Loss, Targeted
from .each import Each, Points
from .policy import Policy


class Table(Policy):
    """One loss for each action (row) and θ (column). Ties go to the earlier action."""

    actions: tuple[Hashable, ...]

    def __init__(self, actions: Sequence[Hashable], table: Array) -> None:
        self.actions, self.table = tuple(actions), table
        # Measured from each θ's best action, a far tail's tiny probabilities still decide.
        self.regrets = table - table.min(axis=0, initial=np.inf)
        self.rows = self.regrets.tolist() if table.size <= 64 else None
        kinds = set(map(type, self.actions))
        plain = len(kinds) == 1 and kinds <= {bool, int, float, str}
        self.array = np.array(self.actions) if plain else np.fromiter(self.actions, object)

    def choose(self, posterior: Array) -> Array:
        if len(self.actions) == 2:
            first, second = self.regrets @ posterior
            return (second < first).astype(np.intp)
        return (posterior.T @ self.regrets.T).argmin(axis=1)

    def least(self, odds: list[float]) -> list[int]:
        """For one posterior: the actions whose expected loss is the least, to within rounding."""
        if self.rows is None:
            expected = self.regrets.dot(odds).tolist()
        else:
            expected = [math.sumprod(row, odds) for row in self.rows]
        bound = min(expected) * (1 + 1e-9) + 1e-150
        return [code for code, loss in enumerate(expected) if loss <= bound]

    def choose_one(self, odds: list[float]) -> Any:
        return self.actions[codes[0]] if len(codes := self.least(odds)) == 1 else None

    def losses(self, codes: Array) -> Array:
        return self.table[codes].T

    def decode(self, codes: Array) -> Array:
        return self.array[codes]

    def encode(self, actions: Sequence[Any]) -> Array:
        for action in actions:
            if action not in self.actions:
                raise ValueError(f"{action!r} is not one of the actions {self.actions}")
        return np.array([self.actions.index(action) for action in actions])

    def through(self, mixing: Array) -> Policy:
        return Table(self.actions, self.table @ mixing)


class Threshold(Targeted):
    """Is the target above `threshold`? The actions are `actions`: no, yes and, if priced, abstain.

    Saying yes wrongly costs `false_alarm`, saying no wrongly costs `miss`, and abstaining always
    costs `abstain`.
    """

    threshold: float
    false_alarm: float = Field(default=1.0, ge=0)
    miss: float = Field(default=1.0, ge=0)
    abstain: float | None = Field(default=None, ge=0)
    actions: tuple[Hashable, ...] = (0, 1, "abstain")

    def __init__(self, threshold: float, **settings: Any) -> None:
        super().__init__(**{"threshold": threshold, **settings})

    @model_validator(mode="after")
    def _named(self) -> Threshold:
        if not 2 + (self.abstain is not None) <= len(set(self.actions)) == len(self.actions) <= 3:
            raise ValueError("actions must be distinct names for no, yes and (if priced) abstain")
        return self

    def on(self, values: Array) -> Policy:
        return self._table(values > self.threshold, values <= self.threshold)

    def on_each(self, points: Points) -> Policy:
        above = points.values > self.threshold
        table = self._table(*(np.vecdot(points.weights, side, axis=0) for side in (above, ~above)))
        return Each.of_table(table.table, table)

    def on_belief(self, belief: Any, family: Family) -> Policy | None:
        if self.target is not None:
            return None
        above = belief.above(self.threshold, family)[:, 0]
        return Each.of_table((table := self._table(above, 1 - above)).table, table)

    def _table(self, above: Array, below: Array) -> Table:
        """From the chances of each side."""
        table = [self.miss * above, self.false_alarm * below]
        if self.abstain is not None:
            table.append(np.full(len(above), self.abstain))
        return Table(self.actions[: len(table)], np.array(table))


class ZeroOne(Loss):
    """Name the atom behind the row: the action is its id, and an error costs 1."""

    averaged: ClassVar = False  # an average has several atoms for one group
    points: ClassVar = 1

    def bind(self, prior: Prior) -> Policy:
        return Naming(prior.ids)

    def over(self, thetas: Sequence[Any], target: Callable[[Any], Any]) -> Policy:
        return Table(thetas, 1 - np.eye(len(thetas)))


class Naming(Table):
    """Code −1 is an id that these atoms do not have, which is always wrong."""

    def __init__(self, ids: Sequence[int]) -> None:
        super().__init__(ids, 1 - np.eye(len(ids)))

    def losses(self, codes: Array) -> Array:
        return (codes != np.arange(len(self.actions))[:, None]).astype(float)

    def encode(self, actions: Sequence[Any]) -> Array:
        return np.array([self.actions.index(a) if a in self.actions else -1 for a in actions])


class CostMatrix(Loss):
    """`{action: {label: cost}}`. Actions need not be labels, and ties go to the earlier action.

    It is the loss of `MixtureClassifier`. In a `Learner` the labels are the atoms' ids.

    >>> loss = CostMatrix({"pass": {"good": 0, "bad": 20}, "stop": {"good": 1, "bad": 0}})
    >>> loss.actions, loss.labels
    (('pass', 'stop'), ('good', 'bad'))
    """

    costs: dict[Hashable, dict[Hashable, float]]

    points: ClassVar = 1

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
