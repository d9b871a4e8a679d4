"""Choosing among independent rows, regimes and a level, by how each predicted rows it had not seen."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..dependence import Dependence, Level, Markov
from ..families import Family
from ..methods import Hathaway
from ..prior import Prior
from ..schedule import Stage
from ..step import Choice, StageData
from .levels import Levels
from .regimes import MOST_STATES, SEARCHED, Regimes
from .signs import in_order_of_value, shows_dependence
from .window import Fitted, Window, price_of

KEPT, KEPT_IDLE = 8192, 2048  # turns: while some dependence is followed, and while none is
MOST_NUMBERS = 2**17  # in them
FORGOTTEN = 512  # turns, after which a chain has no memory of its start
LEAST_ROWS = 10
# A stream that was independent for so many turns has changed, if it now is not. One group may have
# been a first regime, so it is given longer than several, or than a constant.
YOUNG, YOUNG_MIXTURE = 1000, 250
DOUBT = 2.5  # in log-likelihood: how far behind a dependence starts in an older stream
FEW_SWITCHES = 25
# In log-likelihood: the lead over independent rows that regimes need, and that a level needs.
MARGINS = 0.5, 3.0
PREFERRED = 3.0  # and that a level needs over regimes, which it can mimic but acts worse on
BEHIND = 12.0  # the most that a candidate trails by, so that it can come back
FADING = 0.7  # what a step leaves of a great lead, so that about the last half of the rows decide
SHARED = 0.01  # of each candidate's density is the mean of all, so that no one row decides
# Of the usual change from row to row. Knowing which exact values recur is no use to a decision.
COARSE = 0.4
LONGEST_REST = 8  # steps


class Wish(NamedTuple):
    """What a learner's options allow."""

    method: Hathaway
    forced: Dependence | None
    levels: bool  # may "auto" choose one?
    half_life: float | None


class Candidate(NamedTuple):
    fit: Fitted | None = None  # None while it is not followed
    score: float = 0.0  # its log-likelihood, less that of independent rows
    rest: int = 0  # steps until it is tried again
    rested: int = 0  # how long its last rest was


@dataclass(frozen=True)
class Memory:
    turns: Rows | None = None  # the latest; one that taught nothing is a row of NaN
    age: int = 0  # the turns since the last change
    new: int = 0  # those since the last step
    candidates: tuple[Candidate, Candidate] = Candidate(), Candidate()  # regimes, and a level
    independent: Markov | None = None  # the last step's Gₙ for rows in no order, as a chain
    leader: int | None = None  # the candidate in force
    stage: Stage | None = None
    mixed: bool = False  # has it been independent, and no single group, for long?

    @property
    def fit(self) -> Fitted | None:
        return None if self.leader is None else self.candidates[self.leader].fit

    @property
    def untried(self) -> bool:
        """Has the stream shown too little for a new regime to be a surprise?"""
        fit = self.fit
        seldom = isinstance(fit, Regimes) and fit.moves.sum() - fit.moves.trace() < FEW_SWITCHES
        return (self.age < YOUNG and not self.mixed) or seldom

    def absorbing(self, wish: Wish, rows: Rows) -> Memory:
        most = KEPT if any(each.fit for each in self.candidates) or wish.forced else KEPT_IDLE
        most = max(min(most, MOST_NUMBERS // rows.columns.shape[1]), 1024)
        most = most if wish.half_life is None else min(most, max(int(3 * wish.half_life), 64))
        turns = rows if self.turns is None else Rows.join([self.turns, rows])
        regimes, level = self.candidates
        if isinstance(fit := regimes.fit, Regimes) and self.stage is not None:
            fit = replace(fit, untallied=fit.untallied + len(rows))
            if fit.untallied + len(rows) > most:  # the next batch might push some out
                kept = 0.5 ** (fit.untallied / (wish.half_life or math.inf))
                fit = fit.tallied(turns, wish.method, self.stage, kept)
            regimes = regimes._replace(fit=fit)
        turns = turns[np.arange(max(len(turns) - most, 0), len(turns))].compact()  # a copy
        age, new = self.age + len(rows), self.new + len(rows)
        return replace(self, turns=turns, age=age, new=new, candidates=(regimes, level))

    def filtered(self, dependence: Dependence) -> Any:
        assert self.turns is not None
        turns = self.turns[-FORGOTTEN:] if isinstance(dependence, Markov) else self.turns
        return dependence.run(dependence.start(turns), turns)[1]

    def shows_dependence(self, family: Family, seasons: bool) -> bool:
        if self.turns is None or self.age < LEAST_ROWS:
            return False
        return shows_dependence(family, self.turns[-min(self.age, KEPT_IDLE) :], seasons)

    def plausible(self, wish: Wish, data: StageData) -> tuple[list[Dependence], Rows]:
        """Dependences that the rows leave plausible, and rows to judge a rule on."""
        assert self.turns is not None and self.fit is not None
        turns = self.turns if self.leader else self.turns[-min(self.age, SEARCHED) :]
        return self.fit.drawn(Window(self.turns, self.age, wish.method, data)), turns

    def latest(self, count: int) -> Rows:
        """The turns that hold the last `count` rows."""
        assert self.turns is not None
        return self.turns[np.flatnonzero(~self.turns.missing)[-count:][0] :]

    def restarted(self, count: int) -> Memory:
        """After a change that came `count` rows ago. Only a level has a use for those before."""
        if self.turns is None:
            return self
        fresh, level = self.latest(count), self.candidates[1]
        if self.leader != 1:
            return Memory(fresh, len(fresh))
        return Memory(self.turns, len(fresh), 0, (Candidate(), level), leader=1)

    def stepping(self, wish: Wish, data: StageData, choice: Choice, urgent: bool) -> Memory:
        """With the candidates scored on the new rows, and then fitted to them too."""
        if self.turns is None or np.count_nonzero(~self.turns[-self.age :][-SEARCHED:].missing) < 4:
            return replace(self, new=0)
        window = Window(self.turns, self.age, wish.method, data, choice.fits, urgent)
        if wish.forced is not None:
            leader = int(isinstance(wish.forced, Level))
            own = Candidate(self._fitted(leader, window, wish))
            candidates = (Candidate(), own) if leader else (own, Candidate())
            return replace(self, new=0, candidates=candidates, leader=leader, stage=data.stage)
        idle = replace(self, new=0, candidates=(Candidate(), Candidate()), leader=None)
        promising = any(each.fit and each.score > 0 for each in self.candidates)
        if not (promising or self.shows_dependence(data.family, data.stage.j % 2 == 0)):
            single = len(choice.best) == 1 and len(data.empirical.rows) > 1
            return replace(idle, mixed=self.mixed or (self.age > YOUNG_MIXTURE and not single))
        if in_order_of_value(window.since_change) and self.age >= len(self.turns):
            return idle
        return self._compared(wish, window, choice)

    def _compared(self, wish: Wish, window: Window, choice: Choice) -> Memory:
        data, prior = window.data, choice.prior
        independent = Markov(prior=prior, resolution=data.felt_interval(prior))
        few = len(choice.best) <= MOST_STATES or self.leader == 0
        allowed = few, wish.levels and Level.serves(data.family)
        candidates = [
            each if ok else Candidate() for each, ok in zip(self._scored(), allowed, strict=True)
        ]
        best = max([0.0, *(each.score for each in candidates if each.fit)])
        entering = []
        for i, each in enumerate(candidates):
            if each.fit and each.score <= best - BEHIND:
                rest = min(2 * each.rested or 1, LONGEST_REST)
                candidates[i] = Candidate(None, 0.0, rest, rest)
            elif each.fit:
                candidates[i] = each._replace(fit=self._fitted(i, window, wish))
            elif each.rest and not window.urgent and best > 0:
                candidates[i] = each._replace(rest=each.rest - 1)
            elif allowed[i]:
                candidates[i] = Candidate(self._fitted(i, window, wish), rested=each.rested)
                entering.append(i)
        if entering or window.urgent:
            candidates = self._entered(candidates, entering, independent, choice.best, window)
        leads = [
            each.score - margin if each.fit and _has_memory(each.fit) else -math.inf
            for each, margin in zip(candidates, MARGINS, strict=True)
        ]
        leader = int(leads[0] <= 0 or leads[1] > leads[0] + PREFERRED) if max(leads) > 0 else None
        kept = FADING if max(leads) > 2 * BEHIND else 1.0
        regimes, level = (each._replace(score=each.score * kept) for each in candidates)
        mixed = self.mixed and leader is None
        return Memory(self.turns, self.age, 0, (regimes, level), independent, leader, data.stage, mixed)

    def _scored(self) -> list[Candidate]:
        """By the rows since the last step, which none of them has been fitted to."""
        assert self.turns is not None
        followed = [each.fit.dependence for each in self.candidates if each.fit]
        if not followed or self.independent is None or not self.new:
            return list(self.candidates)
        base, *rest = _log_likelihoods([self.independent, *followed], self.turns, self.new).tolist()
        return [
            each._replace(score=each.score + rest.pop(0) - base) if each.fit else each
            for each in self.candidates
        ]

    def _entered(
        self,
        candidates: list[Candidate],
        entering: list[int],
        independent: Markov,
        best: Prior,
        window: Window,
    ) -> list[Candidate]:
        """A new candidate has predicted nothing yet. Its penalised likelihood stands for that."""
        fits = {i: each.fit for i, each in enumerate(candidates) if each.fit}
        every = [independent, *(fit.dependence for fit in fits.values())]
        size = min(self.age, SEARCHED)
        base, *rest = _log_likelihoods(every, window.turns, size).tolist()
        base -= price_of(best, size)
        leads = {
            i: total - fit.price - base for (i, fit), total in zip(fits.items(), rest, strict=True)
        }
        entering = list(fits) if window.urgent else entering
        # It is placed beside the best of those that have a record.
        score, lead = max(
            [(0.0, 0.0), *((candidates[i].score, leads[i]) for i in fits if i not in entering)]
        )
        most = math.inf if self.untried or self.leader is not None or window.urgent else -DOUBT
        return [
            each._replace(score=score + min(leads[i] - lead, most)) if i in entering else each
            for i, each in enumerate(candidates)
        ]

    def _fitted(self, kind: int, window: Window, wish: Wish) -> Fitted:
        last = self.candidates[kind].fit
        if not kind:
            return Regimes.fitted(window, last if isinstance(last, Regimes) else None)
        season = wish.forced.season if isinstance(wish.forced, Level) else None
        return Levels.fitted(window, last if isinstance(last, Levels) else None, season)


def fitted_at_once(
    wish: Wish, turns: Rows, data: StageData, choice: Choice, order: int | None
) -> Fitted | None:
    """To turns that are all at hand. The latest choose the kind, by penalised likelihood."""
    latest = turns[: np.flatnonzero(turns.w)[-1] + 1][-KEPT:]
    memory = Memory(latest, len(latest)).stepping(wish, data, choice, urgent=True)
    if not isinstance(memory.fit, Regimes):
        return memory.fit
    return Regimes.of_all(Window(turns, len(turns), wish.method, data, choice.fits), order)


def _has_memory(fit: Fitted) -> bool:
    return not (isinstance(fit, Regimes) and len(fit.dependence.prior) == 1)


def _log_likelihoods(dependences: list[Dependence], turns: Rows, count: int) -> Array:
    """Of the rows in the last `count` turns, under each."""
    count, logs = min(count, SEARCHED), []
    changes = np.abs(np.diff(turns.x[-max(count, 64) :])) if turns.x.ndim == 1 else np.empty(0)
    width = COARSE * float(np.median(changes)) if len(changes := changes[changes > 0]) else 0.0
    for each in dependences:
        rows = each.followed(turns[-2 * count :] if isinstance(each, Markov) else turns)[-count:]
        if isinstance(each, Markov) and not each.prior.family.discrete:
            each = replace(each, resolution=max(each.resolution, width))
        logs.append(each.log_density(rows[~rows.missing]))
    table = np.nan_to_num(logs, nan=-1e300)
    shared = special.logsumexp(table, axis=0) + math.log(SHARED / len(table))
    return (np.logaddexp(table, shared) - shared).sum(axis=1)
