"""Fitting regimes: the usual search on the latest rows in order, and a tally of all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..data import Rows
from ..dependence import Dependence, Markov
from ..fitting import Fits
from ..methods import Hathaway
from ..methods.hathaway import BATCH_ROUNDS, ROUNDS
from ..prior import Prior
from ..schedule import Stage
from ..step import Choice, StageData, Step
from .in_order import MOST_SPIKES, Grain, InOrder
from .tally import Tally
from .window import Window, price_of

SEARCHED = 2048  # turns
# While the order stands, a search waits one step for each tripling of the turns past so many.
ALWAYS, LONGEST_WAIT = 70, 12
DRAWS, FINER = 32, 4  # for the regret estimate; and those of them with an atom more
DORMANT_ROWS = 10.0  # that a regime from before a change is taken to last


@dataclass(frozen=True, eq=False)
class Regimes:
    dependence: Markov
    price: float
    grain: Grain
    tally: Tally
    fits: Fits | None = None  # the search's candidates
    wait: int = 0  # steps until the next search
    untallied: int = 0  # of the latest turns

    @classmethod
    def fitted(cls, window: Window, last: Regimes | None) -> Regimes:
        grain, turns = Grain.of(window.data), window.since_change[-SEARCHED:]
        if last and not np.array_equal(last.grain.spikes.x, grain.spikes.x):
            last = None
        data = _ordered(window, turns, grain, (last and last.fits) or window.fits)
        due = not last or window.urgent or not last.wait
        fits, wait = (last.fits, max(last.wait - 1, 0)) if last else (None, 0)
        long, tally = last is not None and window.age > SEARCHED, None
        if data.only_spikes:
            tally = None if long else Tally(None, data.spike_moves())
        elif due or not long:
            at, fits = data.searched(window.fits, ROUNDS * due)
            tally = last.tally.overruled(data, at) if last and long else Tally.of(data, at)
            if due and last and len((tally or last.tally).moves) == len(last.tally.moves):
                wait = min(int(np.log(window.age / ALWAYS + 1) / np.log(3)) << long, LONGEST_WAIT)
        if tally is None:
            assert last is not None
            tally = last.tallied(window.turns, window.method, data.stage, window.half_life).tally
        return cls._of(data, tally, fits, wait)

    @classmethod
    def of_all(cls, window: Window, order: int | None) -> Regimes:
        """Fitted to all the turns at once. The search sees stretches of them."""
        turns, grain = window.turns, Grain.of(window.data, 0 if order else MOST_SPIKES)
        some = turns[np.arange(len(turns)) // 256 % (len(turns) // (2 * SEARCHED) + 1) == 0]
        fits = window.fits
        for rows, rounds in (some, BATCH_ROUNDS), (turns, 0):
            data = replace(_ordered(window, rows, grain, fits), batch=True)
            if not data.only_spikes:
                at, fits = data.searched(window.fits, rounds, order)
        tally = Tally(None, data.spike_moves()) if data.only_spikes else Tally.of(data, at)
        return cls._of(data, tally, fits, 0)

    @property
    def switches(self) -> float:
        return float(self.tally.moves.sum() - self.tally.moves.trace())

    def tallied(self, turns: Rows, method: Hathaway, stage: Stage, half_life: float) -> Regimes:
        """With the last of these turns, which it has not had."""
        prior, block = self.dependence.prior, turns[len(turns) - self.untallied :]
        if block.missing.all():
            return replace(self, untallied=0)
        data = replace(InOrder.of(prior.family, block, self.grain, stage, method), fits=self.fits)
        tally = self.tally.after(data, 0.5 ** (len(block) / half_life))
        return replace(self, tally=tally, untallied=0)

    def chosen(self, choice: Choice, data: StageData) -> Choice:
        prior, distance = self.dependence.prior, 0.0
        if self.tally.theta is not None and len(data.empirical.rows):
            weights, theta = prior.weights[: len(self.tally.theta)], self.tally.theta
            distance = data.band.distance(weights / weights.sum(), data.chart.inward(theta))
        return choice._replace(best=prior, prior=prior, distance=distance)

    def drawn(self, window: Window) -> list[Dependence]:
        """A few have an atom more, while the rows are too few to have shown them all."""
        data = _ordered(window, window.since_change[-SEARCHED:], self.grain, self.fits)
        found = list(self.tally.drawn(data, DRAWS))
        if self.tally.theta is not None and not data.only_spikes and window.age <= SEARCHED:
            at = data.searched(None, ROUNDS, len(self.tally.theta) + 1)[0]
            found[4 :: DRAWS // FINER] = Tally.of(data, at).drawn(data, FINER)
        return [replace(tally.markov(data)[0], open=False) for tally in found]

    def recorded(self, step: Step) -> Step:
        return replace(step, dependence=replace(self.dependence, prior=step.prior))

    @classmethod
    def _of(cls, data: InOrder, tally: Tally, fits: Fits | None, wait: int) -> Regimes:
        markov, gain = tally.markov(data)
        price = price_of(markov.prior, data.summary.n) + gain
        return cls(markov, price, data.grain, tally, fits, wait)


def with_atoms(markov: Markov, prior: Prior) -> Markov:
    """For a prior that has further atoms after its own, which are seldom come to."""
    k, stay = len(markov.prior), 1 - 1 / DORMANT_ROWS
    matrix = stay * np.eye(len(prior)) + (1 - stay) * prior.weights
    matrix[:k, :k] = markov.transition * (1 - matrix[:k, k:].sum(axis=1, keepdims=True))
    return replace(markov, prior=prior, transition=matrix)


def _ordered(window: Window, turns: Rows, grain: Grain, fits: Fits | None) -> InOrder:
    data = InOrder.of(window.data.family, turns, grain, window.data.stage, window.method)
    return replace(data, fits=fits, rng=window.data.rng)
