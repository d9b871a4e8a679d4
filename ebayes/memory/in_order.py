"""Rows in order, as the usual search takes them: its E-step is then forward–backward."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import Array, Rows
from ..families import Family
from ..fitting import GAP, EStep, Fits, Problem, Turns, expect, maximise
from ..methods import Hathaway
from ..methods.hathaway import Search
from ..schedule import Stage
from ..step import StageData
from ..summary import Empirical, Sample
from .window import evenly

MOST_STATES, MOST_SPIKES = 24, 6
FOLLOWED = 3  # candidates; a pass over rows in order is slow


class Grain(NamedTuple):
    """What all the rows have shown of their ties."""

    spikes: Rows
    resolution: Array | float
    least_scale: Array | float

    @classmethod
    def of(cls, data: StageData, most_spikes: int = MOST_SPIKES) -> Grain:
        empirical = data.empirical.with_spikes(most_spikes)
        return cls(empirical.spikes, empirical.resolution, empirical.least_scale)


@dataclass(frozen=True, kw_only=True)
class InOrder(StageData):
    rows: Rows  # the turns
    grain: Grain
    method: Hathaway

    @classmethod
    def of(
        cls, family: Family, turns: Rows, grain: Grain, stage: Stage, method: Hathaway
    ) -> InOrder:
        summary, rng = Sample.of(evenly(turns[~turns.missing])), np.random.default_rng(stage.j)
        # A start's rows have no order.
        limits = {"start": None, "max_order": min(method.max_order, MOST_STATES)}
        method = method.model_copy(update=limits)
        return cls(family, summary, stage, rng, rows=turns, grain=grain, method=method)

    @cached_property
    def turns(self) -> Turns:
        spikes = self.grain.spikes
        states = np.where(self.rows.missing, GAP, len(spikes))
        for i, spike in enumerate(spikes.columns):
            states[(self.rows.columns == spike).all(axis=1) & (states != GAP)] = i
        return Turns(states, len(spikes))

    @cached_property
    def empirical(self) -> Empirical:
        rows, states = self.summary.points(), self.turns.states
        if self.turns.spikes:
            rows = rows[states[states != GAP] == self.turns.spikes]
        return Empirical(rows, *self.grain)

    @cached_property
    def problem(self) -> Problem:
        floor, width = self.charted(self.empirical.least_scale), self.interval
        # Intervals are slow to fit. A floor does as well, unless most atoms are about as narrow.
        if width and self.fits:
            weights, theta = self.fits.member(0)
            if weights @ self.family.spread(theta, self.known) > width:
                floor, width = np.maximum(floor, width / 2.5), 0.0
        return Problem(self.family, self.chart.rows, floor, width, turns=self.turns)

    @cached_property
    def search(self) -> Search:
        return self.method.search(self, MOST_STATES)

    @property
    def only_spikes(self) -> bool:
        return not len(self.empirical.rows)

    def spike_moves(self) -> Array:
        """The transitions, where there are only spikes."""
        return self.turns.pairs(np.empty((1, 0, 0)))[0]

    def inward(self, fits: Fits) -> Fits:
        return replace(fits, theta=self.chart.inward(fits.theta))

    def searched(
        self, plain: Fits | None, rounds: int, order: int | None = None
    ) -> tuple[EStep, Fits]:
        """The best fit, and starts for the next search.

        It starts from any chains in `fits`, and from the best of the `plain` fits, which had no
        regard to order.
        """
        search, parts = self.search, []
        search = replace(search, order=order, max_order=order + 1) if order else search
        if (own := self.method.starts(self)) and own.transition is not None:
            parts.append(own if rounds else own[[0]])
        if (rounds or self.batch) and plain and plain.order[0] <= search.max_order:
            start = self.method.starts(replace(self, fits=Fits.join([plain[[0]]])))
            assert start is not None
            parts.append(maximise(search.problem, start, expect(search.problem, start).resp))
        at = search.run(Fits.join(parts) if parts else None, rounds).at
        return at[[0]].trimmed(), self.outward(at[range(len(at.fits))[:FOLLOWED]].trimmed().fits)
