"""Scoring regimes and a level against independent rows, on rows that they were not fitted to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data import Array, Rows
from ..dependence import Dependence, Markov
from .regimes import SEARCHED, Regimes
from .window import Fitted

REGIMES, LEVEL = 0, 1
# All in log-likelihood. benchmarks/dependence.py tune fits them again.
MARGINS = 0.5, 3.0  # the lead over independent rows that each needs
PREFERRED = 2.0  # and that a level needs over regimes, which it can mimic but acts worse on
SWITCHES = 3  # before which the preference is the other way
BEHIND = 12.0  # a candidate that trails by more is no longer followed
FADING = 0.7  # what a step leaves of a great lead, so that about the last half of the rows decide
SHARED = 0.01  # of each candidate's density is the mean of all, so that no one row decides
COARSE = 0.4  # of the usual move between rows: which exact values recur is no use to a decision
LONGEST_REST = 24  # steps


class Candidate(NamedTuple):
    fit: Fitted | None = None  # None while it is not followed
    score: float = 0.0  # its log-likelihood, less that of independent rows
    rest: int = 0  # steps until it is tried again
    rested: int = 0  # how long its last rest was

    def beside(self, best: float) -> Candidate:
        """One that has fallen behind rests: longer each time, and the further it fell."""
        if self.fit is None or self.score > best - BEHIND:
            return self
        rest = min(max(2 * self.rested, int((best - self.score) / BEHIND)), LONGEST_REST)
        return Candidate(None, 0.0, rest, rest)


def best_score(candidates: Sequence[Candidate]) -> float:
    return max([0.0, *(each.score for each in candidates if each.fit)])


def leader_of(candidates: Sequence[Candidate]) -> int | None:
    regimes, level = (
        each.score - margin if each.fit and not _one_regime(each.fit) else -math.inf
        for each, margin in zip(candidates, MARGINS, strict=True)
    )
    if max(regimes, level) <= 0:
        return None
    fit = candidates[REGIMES].fit
    # A chain that has seldom switched may only be a staircase along a walk.
    preferred = PREFERRED if isinstance(fit, Regimes) and fit.switches >= SWITCHES else -PREFERRED
    return LEVEL if regimes <= 0 or level > regimes + preferred else REGIMES


def faded(candidates: Sequence[Candidate]) -> list[Candidate]:
    kept = FADING if best_score(candidates) > 2 * BEHIND else 1.0
    return [each._replace(score=each.score * kept) for each in candidates]


def leads(
    candidates: Sequence[Candidate], independent: Markov, turns: Rows, count: int
) -> list[float]:
    """Each one's log-likelihood of the last `count` turns, less that of independent rows."""
    followed = [each.fit.dependence for each in candidates if each.fit]
    base, *rest = _log_likelihoods([independent, *followed], turns, min(count, SEARCHED)).tolist()
    return [rest.pop(0) - base if each.fit else 0.0 for each in candidates]


def _one_regime(fit: Fitted) -> bool:
    return isinstance(fit, Regimes) and len(fit.dependence.prior) == 1


def _log_likelihoods(dependences: list[Dependence], turns: Rows, count: int) -> Array:
    moves = np.abs(np.diff(turns.x[-max(count, 64) :])) if turns.x.ndim == 1 else np.empty(0)
    width = COARSE * float(np.median(moves)) if len(moves := moves[moves > 0]) else 0.0
    logs = []
    for each in dependences:
        rows = each.followed(turns[-count - 256 :] if isinstance(each, Markov) else turns)[-count:]
        logs.append(each.log_density(rows[~rows.missing], width))
    table = np.nan_to_num(logs, nan=-1e300, neginf=-1e300)
    table = np.exp(np.maximum(table - table.max(axis=0), -50))
    return np.log(table + SHARED * table.mean(axis=0)).sum(axis=1)
