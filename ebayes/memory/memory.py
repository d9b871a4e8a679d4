"""The latest rows in their order, and the dependences that are followed on them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data import Rows
from ..dependence import Dependence, Level, Markov
from ..families import Family
from ..methods import Hathaway
from ..schedule import Stage
from ..step import Choice, StageData
from . import contest
from .contest import LEVEL, REGIMES, Candidate
from .in_order import MOST_STATES
from .levels import Levels
from .regimes import SEARCHED, Regimes
from .signs import in_order_of_value, shows_dependence
from .window import Fitted, Window, price_of

KEPT, KEPT_IDLE = 8192, 2048  # turns: while some dependence is followed, and while none is
MOST_NUMBERS = 2**17  # in them
FORGOTTEN = 512  # turns, after which a chain has no memory of its start
FEWEST, FEWEST_TO_CHOOSE = 4, 10  # rows
# A stream that was independent for so many turns has changed, if it now is not. One group may have
# been a first regime, so it is given longer than several, or than a constant.
YOUNG, YOUNG_MIXTURE = 1000, 250
FEW_SWITCHES = 25  # until which a new regime is no change either
FEW_GROUPS = 6  # more, beside a level that is far ahead, are only where it has wandered
DOUBT = 2.5  # in log-likelihood: how far behind a dependence starts in an older stream
NOT_FOLLOWED = Candidate(), Candidate()


class Wish(NamedTuple):
    """What a learner's options allow."""

    method: Hathaway
    forced: Dependence | None
    levels: bool  # may "auto" choose one?
    half_life: float


@dataclass(frozen=True)
class Memory:
    turns: Rows | None = None  # the latest; one that taught nothing is a row of NaN
    age: int = 0  # the turns since the last change
    new: int = 0  # those since the last step
    candidates: tuple[Candidate, ...] = NOT_FOLLOWED  # regimes, and a level
    leader: int | None = None  # the one in force
    independent: Markov | None = None  # the last step's Gₙ for rows in no order
    stage: Stage | None = None
    mixed: bool = False  # has it been independent, and no single group, for long?

    @property
    def fit(self) -> Fitted | None:
        return None if self.leader is None else self.candidates[self.leader].fit

    @property
    def untried(self) -> bool:
        """Has the stream shown too little for a new regime to be a surprise?"""
        seldom = isinstance(fit := self.fit, Regimes) and fit.switches < FEW_SWITCHES
        return (self.age < YOUNG and not self.mixed) or seldom

    @property
    def decided(self) -> bool:
        """Are independent rows far behind?"""
        return self.leader is not None and self.candidates[self.leader].score > contest.BEHIND

    def absorbing(self, wish: Wish, rows: Rows) -> Memory:
        most = KEPT if any(each.fit for each in self.candidates) or wish.forced else KEPT_IDLE
        most = max(min(most, MOST_NUMBERS // rows.columns.shape[1]), 1024)
        most = int(min(most, max(3 * wish.half_life, 64)))
        turns = rows if self.turns is None else Rows.join([self.turns, rows])
        regimes, level = self.candidates
        if isinstance(fit := regimes.fit, Regimes) and self.stage is not None:
            fit = replace(fit, untallied=fit.untallied + len(rows))
            if fit.untallied > most:
                fit = fit.tallied(turns, wish.method, self.stage, wish.half_life)
            regimes = regimes._replace(fit=fit)
        age, new = self.age + len(rows), self.new + len(rows)
        turns = turns[-most:].compact()
        return replace(self, turns=turns, age=age, new=new, candidates=(regimes, level))

    def filtered(self, dependence: Dependence) -> Any:
        """Its state after the last turn."""
        assert self.turns is not None
        turns = self.turns[-FORGOTTEN:] if isinstance(dependence, Markov) else self.turns
        return dependence.run(dependence.start(turns), turns)[1]

    def shows_dependence(self, family: Family, seasons: bool) -> bool:
        if self.turns is None or self.age < FEWEST_TO_CHOOSE:
            return False
        turns = self.turns[-min(self.age, KEPT_IDLE) :]
        return shows_dependence(family, turns, seasons, self.untried)

    def plausible(self, wish: Wish, data: StageData) -> tuple[list[Dependence], Rows]:
        """Dependences that the rows leave plausible, and rows to judge a rule on."""
        assert self.turns is not None and self.fit is not None
        turns = self.turns if self.leader == LEVEL else self.turns[-min(self.age, SEARCHED) :]
        return self.fit.drawn(Window(self.turns, self.age, wish.method, data)), turns

    def latest(self, count: int) -> Rows:
        """The turns that hold the last `count` rows."""
        assert self.turns is not None
        return self.turns[np.flatnonzero(self.turns.w)[-count:][0] :]

    def restarted(self, count: int) -> Memory:
        """After a change that came `count` rows ago. Only a level has a use for those before."""
        if self.turns is None:
            return self
        fresh, (regimes, level) = self.latest(count), self.candidates
        if self.leader != LEVEL:
            return Memory(fresh, len(fresh))
        return Memory(self.turns, len(fresh), 0, (regimes._replace(fit=None), level), LEVEL)

    def resting(self) -> Memory:
        """After a step at which none was followed."""
        return replace(self, new=0, candidates=NOT_FOLLOWED, leader=None, independent=None)

    def stepping(self, wish: Wish, data: StageData, choice: Choice, urgent: bool) -> Memory:
        """With the candidates scored on the new rows, and then fitted to them too."""
        now = replace(self, new=0, stage=data.stage)
        if (
            self.turns is None
            or np.count_nonzero(self.turns.w[-min(self.age, SEARCHED) :]) < FEWEST
        ):
            return now
        window = Window(
            self.turns, self.age, wish.method, data, choice.fits, urgent, wish.half_life
        )
        if wish.forced is not None:
            leader = LEVEL if isinstance(wish.forced, Level) else REGIMES
            own = Candidate(self._fitted(leader, window, wish), math.inf)
            candidates = tuple(own if kind == leader else Candidate() for kind in (REGIMES, LEVEL))
            return replace(now, candidates=candidates, leader=leader)
        idle = now.resting()
        promising = urgent or contest.best_score(self.candidates) > 0
        if not (promising or self.shows_dependence(data.family, data.stage.j % 2 == 0)):
            single = len(choice.best) == 1 and len(data.empirical.rows) > 1
            return replace(idle, mixed=self.mixed or (self.age > YOUNG_MIXTURE and not single))
        if self.age >= len(self.turns) and in_order_of_value(self.turns):
            return idle
        independent = Markov(prior=choice.prior, resolution=data.felt_interval(choice.prior))
        scored = self._compared(wish, window, choice, independent)
        now = replace(now, candidates=tuple(contest.faded(scored)), independent=independent)
        best = contest.leader_of(scored)
        return replace(now, leader=best, mixed=self.mixed and best is None)

    def _compared(
        self, wish: Wish, window: Window, choice: Choice, independent: Markov
    ) -> list[Candidate]:
        candidates, entering = list(self.candidates), []
        if self.independent is not None and self.new and any(each.fit for each in candidates):
            gains = contest.leads(candidates, self.independent, window.turns, self.new)
            candidates = [
                c._replace(score=c.score + g) for c, g in zip(candidates, gains, strict=True)
            ]
        best, levelled = contest.best_score(candidates), self.leader == LEVEL and self.decided
        few = len(choice.best) <= (FEW_GROUPS if levelled else MOST_STATES)
        allowed = few, wish.levels and Level.serves(window.data.family)
        most = [math.inf if self.untried or self.leader is not None else -DOUBT] * 2
        for kind, own in enumerate(candidates):
            if own.fit and own.beside(best).fit:
                own = own._replace(fit=self._fitted(kind, window, wish))
            elif own.rest and best > 0:
                own = own._replace(rest=own.rest - 1)
            elif own.fit or allowed[kind]:
                # One that has fallen behind may only have met something new, so it enters again.
                if own.fit and not (kind == REGIMES and self.untried):
                    most[kind] = -DOUBT
                own = Candidate(self._fitted(kind, window, wish), rested=own.rested)
                entering.append(kind)
            candidates[kind] = own
        if window.urgent:  # the rows that called for it count at once
            entering = [kind for kind, each in enumerate(candidates) if each.fit]
        if not entering:
            return candidates
        # A new candidate has predicted nothing yet, so its penalised likelihood stands for that.
        first = level.first if isinstance(level := candidates[LEVEL].fit, Levels) else 0
        size = min(self.age, SEARCHED, len(window.turns) - first)
        gains = contest.leads(candidates, independent, window.turns, size)
        price = price_of(choice.best, size)
        leads = {k: gains[k] + price - c.fit.price for k, c in enumerate(candidates) if c.fit}
        recorded = [(candidates[kind].score, leads[kind]) for kind in leads if kind not in entering]
        score, lead = max([(0.0, 0.0), *recorded])  # it is placed beside the best with a record
        for kind in entering:
            ahead = min(leads[kind] - lead, math.inf if window.urgent else most[kind])
            candidates[kind] = candidates[kind]._replace(score=score + ahead)
        return [each.beside(contest.best_score(candidates)) for each in candidates]

    def _fitted(self, kind: int, window: Window, wish: Wish) -> Fitted:
        last = self.candidates[kind].fit
        if kind == REGIMES:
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
