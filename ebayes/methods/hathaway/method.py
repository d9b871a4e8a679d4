"""The default step: of the members in the band, take what the constrained likelihood prefers."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, InstanceOf

from ...data import MAX_ORDER, Array, Rows
from ...families import Family
from ...fitting import Fits, Member, nearest
from ...prior import Prior
from ...step import Choice, Method, StageData, finer
from . import penalty
from .averaging import averaged, separated
from .continuum import continuum
from .effort import rounds_of
from .search import Ranked, Restriction, Search

PSEUDO_COUNT = 1.0  # rows added to each atom, which draws the weights together
SETTLED = 5000  # rows; past this, an average with no further atoms is no better than the best


class Hathaway(Method):
    """Constrained, penalised maximum likelihood.

    `c` fixes the bound min σᵢ/σⱼ ≥ c; by default it comes from a ladder that reaches lower as the
    stream grows. `min_weight` is a floor on the weights. `fixed` lists atoms that are known to be
    there, each as the fields that are known, such as `{"mean": 0}`. `start` is a prior from
    earlier knowledge: it is acted on before the first step, and then counts as `start_rows` rows.
    """

    c: float | None = Field(default=None, gt=0, le=1)
    min_weight: float = Field(default=0.0, ge=0, lt=1)
    max_order: int = Field(default=64, ge=1, le=MAX_ORDER)
    fixed: tuple[dict[str, Any], ...] = Field(default=(), max_length=MAX_ORDER)
    start: InstanceOf[Prior] | None = None
    start_rows: float = Field(default=20.0, gt=0, le=4096)

    @property
    def initial(self) -> Prior | None:
        return self.start

    def suit(self, family: Family) -> None:
        super().suit(family)
        for fields in self.fixed:
            family.partial(**fields)

    def admit(self, family: Family, rows: Rows) -> None:
        self.suit(family)

    def ladder(self, data: StageData) -> list[Restriction]:
        shrink = (
            penalty.SHRINK * data.noise
        )  # a thinned row stands for many, so a pseudo-row must too
        if not data.family.scaled:
            return [Restriction(1.0, shrink)]
        equal = [Restriction(1.0, shrink)] if self.c is None and not self.fixed else []
        return [*equal, Restriction(self.lowest_c(data), shrink)]

    def lowest_c(self, data: StageData) -> float:
        return self.c or max(10 ** (-data.stage.j / 2.5), 1e-12)

    def room(self, data: StageData) -> int:
        """The atoms that the stage allows, beside the spikes and those that the user brings."""
        brought = len(self.fixed) + len(self.start or ())
        return max(1, data.stage.j - len(data.empirical.spikes)) + brought

    def search(self, data: StageData) -> Search:
        if self.start is not None:
            data = replace(data, start=(self.start, self.start_rows))
        family, rows = data.family, data.chart.rows
        most = min(self.max_order, family.max_order(rows), len(rows), self.room(data))
        if self.min_weight:
            most = min(most, int(1 / self.min_weight))
        problem = replace(data.problem, pseudo_count=PSEUDO_COUNT, min_weight=self.min_weight)
        if self.fixed:
            pins = np.array([family.partial(**fields) for fields in self.fixed])
            problem = replace(problem, pins=data.chart.inward_sums(pins))
        return Search(data, problem, self.ladder(data), most)

    def starts(self, data: StageData) -> Fits | None:
        """The last step's candidates, on today's chart and ladder."""
        candidates, start = data.fits, self.start
        if candidates is None and start is not None and not self.fixed:
            candidates = Fits.of(start.weights, start.theta, *self.ladder(data)[-1])
        if candidates is None:
            return None
        c = np.where(candidates.c < 1, self.lowest_c(data), candidates.c)
        shrink = np.full(len(candidates), self.ladder(data)[-1].shrink)
        return Fits(candidates.weights, data.chart.inward(candidates.theta), c, shrink)

    def choose(self, data: StageData) -> Choice:
        search = self.search(data)
        data = search.data
        starts = self.starts(data)
        ranked = search.run(starts, rounds_of(data, starts))
        member, distance, c = self._best(search, ranked)
        best = prior = data.prior(*member)
        if data.average and (average := self._average(search, ranked, member)):
            apart = data.band.distance(*average)
            if apart <= data.tolerance:
                prior, distance = data.prior(*average), apart
        fits = data.outward(ranked.at.fits)
        return Choice(best, prior, distance, fits, c if data.family.scaled else None)

    def _best(self, search: Search, ranked: Ranked) -> tuple[Member, float, float]:
        """The likeliest member in the band; else one fitted to the band; else the likeliest."""
        data, fits, first = search.data, ranked.at.fits, None
        band, tolerance = data.band, data.tolerance
        scores = ranked.scores - penalty.CAUTION * fits.order * (search.noise == 1)
        for s in np.argsort(-scores, kind="stable"):
            fit = finer(data, search.problem, fits[[s]], self.c)
            member = self._apart(search, fit.member(0))
            found = member, band.distance(*member), float(fit.c[0]) or self.lowest_c(data)
            if found[1] <= tolerance:
                return found
            first = first or found
        assert first is not None
        c = self.lowest_c(data)
        member = nearest(search.problem, band, *first[0], c, data.known, tolerance)
        member = self._apart(search, member)
        if (distance := band.distance(*member)) <= tolerance and member[0].min() >= self.min_weight:
            return member, distance, c
        return first

    def _average(self, search: Search, ranked: Ranked, best: Member) -> Member | None:
        """The candidates weighted by their scores, unless `best` is all that is left."""
        scores = ranked.scores
        members = [ranked.at.fits.member(s) for s in range(len(scores))]
        if search.noise > 1:  # of a thinned sample's fits, only the best has been corrected
            members, scores = (
                [best],
                scores[:1] + penalty.CAUTION * search.noise * (len(best[0]) + 1),
            )
        if smooth := self.smooth(search):
            members, scores = [*members, smooth[:2]], np.append(scores, smooth[2])
        average = averaged(members, scores / search.noise / penalty.TEMPERATURE)
        if np.array_equal(average[1], best[1]):
            return None
        average = self._apart(search, average)
        settled = len(average[0]) == len(best[0]) and search.penalty.n > SETTLED
        return None if settled else average

    def smooth(self, search: Search, w: Array | None = None) -> tuple[Array, Array, float] | None:
        """The candidate for a G that is not finite, if the settings allow one."""
        if self.fixed or self.min_weight:
            return None
        room = min(self.room(search.data), self.max_order)
        return continuum(search.problem, search.data.known, room, search.noise, w)

    def _apart(self, search: Search, member: Member) -> Member:
        data = search.data
        most = min(self.room(data), self.max_order)
        j = data.stage.j + len(self.start or ())  # or the first stages would merge the start away
        return separated(search.problem, member, j, most, data.known)
