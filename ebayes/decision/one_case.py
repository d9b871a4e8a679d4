"""The rule for one row with features or a unit. Whatever is in doubt goes the general way."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Rows
from ..regression import LAWS, Baseline, Histories
from ..regression.one_row import NO_SUMS, Sums, after_one, believing
from . import features
from .following import choosing

if TYPE_CHECKING:
    from .rule import Rule


class Case(NamedTuple):
    x: float
    known: float
    inputs: list[float]
    history: list[Sums]


type Read = Callable[..., tuple[Case, Histories] | None]


def reading(rule: Rule) -> Read:
    """From what the user passed to the case, and to the histories once it is learnt."""
    family, quick, encoded = rule.reader.family, rule.quick, features.quick(rule.reader.features)
    if type(family) not in LAWS or family is None:
        return lambda *given: None

    def read(
        histories: Histories, baseline: Baseline, learn: bool, given: Any, unit: Any, *row: Any
    ) -> tuple[Case, Histories] | None:
        if not (unit is None or isinstance(unit, str | int | np.integer)):
            return None
        if (row := quick(*row)) is None or (codes := encoded(given)) is None:  # type: ignore[assignment]
            return None
        inputs = [float(np.log(row[1])) if family.known else math.nan, *codes]
        key = None if unit is None else features.key_of(unit)
        history, after = after_one(histories, baseline, inputs, key, row if learn else None)
        return Case(row[0], row[1], inputs, history), after

    return read


def acting(rule: Rule) -> Callable[[Case], Any]:
    regression, choose = rule.regression, choosing(rule.loss, False)
    if regression is None:
        return lambda case: rule.act(case.x, case.known)

    def general(case: Case) -> Any:
        return rule.actions(rows_of([case], Rows.of(np.array([case.x]), case.known))).tolist()[0]

    if choose is None or regression.atoms is not None:
        return general
    believed = believing(regression)

    def act(case: Case) -> Any:
        parts = believed(*case)
        return general(case) if parts is None or (action := choose(parts)) is None else action

    return act


def alone(x: float, known: float) -> Case:
    """A row of a stream that has no features and no units."""
    return Case(x, known, [math.log(known)], [NO_SUMS, NO_SUMS])


def rows_of(cases: list[Case], rows: Rows) -> Rows:
    """These rows, with the cases' features and histories."""
    inputs, history = (np.array([case[i] for case in cases], float) for i in (2, 3))
    return Rows(**rows.fields | {"features": inputs[:, 1:], "history": history[..., None]})
