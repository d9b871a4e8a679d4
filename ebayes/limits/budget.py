"""A costly action for at most a share of the rows, where it gains most."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..decision import Rule
from ..decision.posterior import check_share
from ..learner import Learner
from ..losses import Threshold
from ..state import Format
from .base import WINDOW, Limited

# In standard deviations of the count of good rows: what is held back for a run of them.
RESERVE = 0.7  # benchmarks/limits.py budget fits it again
TAKEN_IN_WINDOW, LONGEST = 200, 2**18


class Budget(Limited):
    """Takes `action` for at most `share` of the rows so far, at every row.

    It goes to the rows where it saves most expected loss, and never where it saves none. Any other
    row gets the best of the other actions. The `learner` learns from every row.

    >>> from ebayes import families, losses
    >>> loss = losses.Threshold(2, miss=20, actions=("pass", "inspect"))
    >>> budget = Budget(Learner(families.NormalMeans(), loss), "inspect", share=0.02)
    >>> x = np.random.default_rng(0).normal([0] * 9 + [4], size=(300, 10)).ravel()
    >>> 50 <= int((budget.process_many(x) == "inspect").sum()) <= 60
    True
    """

    format = Format.BUDGET
    saved = "action", "share", "taken"

    def __init__(self, learner: Learner, action: Hashable, share: float) -> None:
        check_share("share", share)
        super().__init__(
            learner, 16 * (int(np.clip(TAKEN_IN_WINDOW / share, WINDOW, LONGEST)) // 16)
        )
        self.action, self.share, self.taken = action, float(share), 0
        loss = getattr(learner.loss, "loss", learner.loss)
        listed = loss.on(np.zeros(1)) if isinstance(loss, Threshold) else loss
        _place_of(action, getattr(listed, "actions", None))

    def __repr__(self) -> str:
        return f"Budget({self.action!r}, share={self.share}): {self.taken:,} of {self.n:,} rows"

    def _asked(self, rule: Rule, rows: Rows) -> tuple[Array, ...]:
        return _against_the_rest(rule, rows, self.action)

    def _decided(self, *answers: Any) -> tuple[Array, Array]:
        action, other, cost, other_cost = answers
        gains, taken = other_cost - cost, np.zeros(len(cost), bool)
        for part in self._stretches(gains):
            better = 1 - self._ranked.searchsorted(gains[part], "right") / (len(self._ranked) + 1)
            for i in np.flatnonzero(gains[part] > 0).tolist():
                allowed = self.share * (self.n + i + 1)
                spare = allowed - self.taken
                # The more there is to spare, the further down the latest rows' gains it reaches.
                if spare >= 1 and better[i] * (RESERVE * math.sqrt(allowed)) <= self.share * spare:
                    taken[part.start + i], self.taken = True, self.taken + 1
        return np.where(taken, action, other), np.where(taken, cost, other_cost)


def best_share(rule: Rule, rows: Rows, action: Hashable, share: float) -> tuple[Array, Array]:
    """For rows that are all at hand: their actions, and the expected losses."""
    costly, other, cost, other_cost = _against_the_rest(rule, rows, action)
    # Rounded, since 0.29 × 100 falls just short of 29.
    best = np.argsort(cost - other_cost, kind="stable")[: math.floor(round(share * len(rows), 6))]
    taken = np.isin(np.arange(len(rows)), best) & (cost < other_cost)
    return np.where(taken, costly, other), np.where(taken, cost, other_cost)


def _against_the_rest(rule: Rule, rows: Rows, action: Hashable) -> tuple[Array, ...]:
    """The action and the best other one, then the expected loss of each."""
    policy, losses = rule.every_loss(rows)
    place, rest = _place_of(action, policy.actions), losses.copy()
    rest[place] = np.inf
    other = policy.decode(rest.argmin(axis=0))
    return policy.decode(np.full(len(rows), place)), other, losses[place], rest.min(axis=0)


def _place_of(action: Hashable, actions: Sequence[Hashable] | None) -> int:
    if not actions or len(actions) < 2:
        raise ValueError("a budget needs a loss with listed actions, such as Threshold")
    if action not in actions:
        raise ValueError(f"{action!r} is not one of the actions {tuple(actions)}")
    return actions.index(action)
