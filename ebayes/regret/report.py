"""The regret report, and the record of losses that were paid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ..data import Array
from ..decision import Rule
from ..losses import SquaredError
from ..prior import Prior
from .risks import EXACT_POINTS, Course, Risks, Runs

DRAWS, WORST = 60, 4
THINNER = 8  # a smooth integrand on so many times fewer points still has seven digits
LEVEL = 0.94  # of the draws, for a 90% bound: they miss some of the doubt about structure


class Realised(NamedTuple):
    """Mean losses over the rows that were passed to `record`."""

    paid: float
    predicted: float
    n: float


class Ledger(NamedTuple):
    paid: float = 0.0
    predicted: float = 0.0
    n: float = 0

    def plus(self, paid: float, predicted: float, w: float = 1) -> Ledger:
        return Ledger(self.paid + w * paid, self.predicted + w * predicted, self.n + w)

    @property
    def realised(self) -> Realised | None:
        return Realised(self.paid / self.n, self.predicted / self.n, self.n) if self.n else None


class Period(NamedTuple):
    """The rule of step j, which took over at count n and decided `rows` rows. Step 0 has no Gₙ."""

    j: int
    n: float
    rows: float
    regret: float
    upper: float
    cumulative: float


class Segment(NamedTuple):
    """The rows up to the count `end`, which came from a G that no longer holds."""

    end: float
    prior: Prior | Course


@dataclass(frozen=True, repr=False)
class Regret:
    """Each figure is worked out when it is first asked for. Before any row, each is NaN."""

    source: str  # "exact" or "estimated"
    realised: Realised | None
    since: float  # where `history` and `cumulative` start: 0, a merge, or the oldest step kept
    _rules: Sequence[tuple[int, float, Rule]]  # each with its stage, and the count it began at
    _n: float
    _priors: Sequence[Prior | Course]  # all of one kind
    _levels: Array  # equally likely values of se, exposure or trials
    _segments: Sequence[Segment] = ()
    _extremes: Sequence[Prior] = ()  # that the rows cannot rule out, though no draw comes near

    @property
    def bayes_risk(self) -> float:
        return self._risks.bayes_risk if self._priors else np.nan

    @property
    def current(self) -> float:
        """The regret a row of the rule in force."""
        return float(self._current.mean())

    @property
    def upper(self) -> float:
        """The worst regret that the rows cannot rule out, a 90% bound; `current` when exact."""
        return self._upper(self._current, self._rules[-1][2])

    @property
    def cumulative(self) -> float:
        return sum(rows * float(regrets.mean()) for rows, regrets, _ in self._judged if rows)

    @cached_property
    def history(self) -> tuple[Period, ...]:
        """Every rule so far, judged by what is now known of the G that its rows came from."""
        periods, total = [], 0.0
        for (j, start, rule), (rows, regrets, now) in zip(self._rules, self._judged, strict=True):
            mean = float(regrets.mean())
            total += rows * mean if rows else 0.0
            upper = self._upper(regrets, rule if now else None)
            periods.append(Period(j, start, rows, mean, upper, total))
        return tuple(periods)

    @cached_property
    def _judged(self) -> list[tuple[float, Array, bool]]:
        """For each rule: its rows, its regrets under the draws, and whether its G still holds."""
        rules, judged = self._rules, []
        ends = [*(n for _, n, _ in rules[1:]), self._n]
        edges = np.array([-np.inf, *(segment.end for segment in self._segments), np.inf])
        for i, ((_, start, rule), end) in enumerate(zip(rules, ends, strict=True)):
            # The rows that the rule decided in each segment; if it has had none, the next row.
            shares = np.diff(edges.clip(start, end if end > start else start + 1))
            regrets: Array = np.zeros(1)
            draws = DRAWS if 4 * end > self._n else DRAWS // 5  # they agree about an old rule
            for segment in np.flatnonzero(shares).tolist():
                latest = segment == len(self._segments) and i == len(rules) - 1
                part = self._current if latest else self._under(rule, segment, draws)
                regrets = regrets + part * shares[segment] / shares.sum()
            judged.append((end - start, regrets, shares[-1] == shares.sum()))
        return judged

    def __repr__(self) -> str:
        bound = f" (90% bound {self.upper:.3g})" if self.source == "estimated" else ""
        text = f"Bayes risk {self.bayes_risk:.4g}; {self.source} regret {self.current:.3g} a row"
        text += f"{bound}, {self.cumulative:.4g} in all"
        if self.realised:
            paid, predicted, n = self.realised
            text += f"; paid {paid:.4g} a row where {predicted:.4g} was predicted, on {n:,} rows"
        return text

    def _upper(self, regrets: Array, rule: Rule | None) -> float:
        """From a rule's regrets under the draws. With the rule, the extremes count too."""
        upper = float(np.quantile(regrets, LEVEL))
        if not (self._extremes and rule and rule.prior):
            return upper
        # The extremes lie about the fit, so the usual error of a fit comes on top.
        return max(upper, float(self._worst.regrets(rule).max() + regrets.mean()))

    @cached_property
    def _worst(self) -> Risks | Runs:
        """Under the few extremes worst for the rule in force. They serve old rules too."""
        regrets = self._risks_under(self._extremes, 128).regrets(self._rules[-1][2])
        return self._risks_under([self._extremes[i] for i in np.argsort(-regrets)[:WORST]], 512)

    def _risks_under(self, truths: Sequence[Prior | Course], points: int) -> Risks | Runs:
        loss, priors = self._rules[-1][2].loss, [p for p in truths if isinstance(p, Prior)]
        if not priors:
            return Runs([course for course in truths if isinstance(course, Course)], loss)
        return Risks(priors, loss, self._levels, points)

    def _points(self, estimated: int) -> int:
        return EXACT_POINTS if self.source == "exact" else estimated

    @cached_property
    def _risks(self) -> Risks | Runs:
        return self._risks_under(self._priors, self._points(256))

    @cached_property
    def _earlier(self) -> Callable[[int], Risks | Runs]:
        """In each segment. They are asked for in order, so only the last are kept."""
        return lru_cache(2)(
            lambda segment: self._risks_under([self._segments[segment].prior], self._points(1024))
        )

    @cached_property
    def _smooth(self) -> Callable[[Prior], Risks]:
        """For old rules. Most of an early one's points are surprises to it, and those are slow."""
        loss = self._rules[-1][2].loss
        return lru_cache(2)(lambda prior: Risks([prior], loss, self._levels, EXACT_POINTS, THINNER))

    def _is_smooth(self, rule: Rule, truth: Prior) -> bool:
        """Is it a mean under normal noise on a line, which has no jumps or kinks?"""
        normal = truth.family.law[:1] == ("norm",) and not truth.family.multivariate
        plain = rule.dependence is None and len(self._levels) == 1
        return normal and plain and type(rule.loss) is SquaredError

    @cached_property
    def _current(self) -> Array:
        return self._under(self._rules[-1][2], len(self._segments))

    def _under(self, rule: Rule, segment: int, draws: int = DRAWS) -> Array:
        priors = self._priors if segment == len(self._segments) else [self._segments[segment].prior]
        if not priors:
            return np.array([np.nan])
        if rule.prior is not None:
            old = self.source == "exact" and draws < DRAWS
            if old and isinstance(truth := priors[0], Prior) and self._is_smooth(rule, truth):
                return self._smooth(truth).regrets(rule)
            risks = self._risks if priors is self._priors else self._earlier(segment)
            return risks.regrets(rule, draws)
        # Deciding each row alone is slow, and it lasts only a few rows.
        points = 128 if self.source == "exact" or len(priors) == 1 else 16
        return self._risks_under(priors[: min(rule.loss.together, 8)], points).regrets(rule)
