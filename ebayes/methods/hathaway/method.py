"""The default step: of the members in the band, take what the constrained likelihood prefers."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, InstanceOf

from ...data import MAX_ORDER, Array, Rows
from ...families import Family
from ...fitting import Fits, Member, expect, nearest, single, started
from ...prior import Prior
from ...step import Choice, Method, StageData, finer
from . import penalty
from .averaging import averaged, separated
from .continuum import Smooth, continuum
from .effort import rounds_of, seeks_groups
from .groups import groups
from .hump import hump, hump_score
from .search import Ranked, Restriction, Search

PSEUDO_COUNT = 1.0  # rows added to each atom, which draws the weights together
# In log-likelihood, and 1 more a parameter. By Wilks's theorem the truth is that far behind the
# likeliest member less than once in 10,000 times.
GREAT_COST = 10.0
A_ROW = 0.02  # more for each row: what moving a normal by a fifth of its sd costs
OPEN_STAGE = 8  # before it there are so few rows that the penalty would let each have an atom
MORE = 2  # atoms that a step may add to a fit that groups have taken past its stage
FEW_GROUPS = 4  # that a first search is sure to reach by splits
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
    max_order: int = Field(default=MAX_ORDER, ge=1, le=MAX_ORDER)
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

    def search(self, data: StageData, more: int = 0) -> Search:
        """Among the members that the stage allows, or those with up to `more` atoms more."""
        if self.start is not None:
            data = replace(data, start=(self.start, self.start_rows))
        family, rows = data.family, data.chart.rows
        most = min(self.max_order, family.max_order(rows), len(rows), self.room(data) + more)
        most = max(min(most, MAX_ORDER - len(data.empirical.spikes)), 1)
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
        return replace(candidates, theta=data.chart.inward(candidates.theta), c=c, shrink=shrink)

    def choose(self, data: StageData) -> Choice:
        search = self._with_groups(data)
        data = search.data
        starts = self.starts(data)
        ranked = search.run(starts, rounds_of(data, starts))
        member, distance, c = self._best(search, ranked)
        best = prior = data.prior(*member)
        if data.average and (average := self._average(search, ranked, member)):
            apart = data.band.distance(*average)
            only_best_passes = distance <= data.tolerance < apart
            if not only_best_passes or _costly(search, member, average):
                prior, distance = data.prior(*average), apart
        fits = data.outward(ranked.at.fits)
        return Choice(best, prior, distance, fits, c if data.family.scaled else None)

    def _with_groups(self, data: StageData) -> Search:
        """A search in which groups that the rows plainly show have room, however early it is."""
        if not data.family.scaled:  # no atom can widen to hide a group, or narrow to invent one
            return self.search(data, MAX_ORDER * (data.stage.j >= OPEN_STAGE))
        last = int(data.fits.order[0]) if data.fits else 0
        full = last >= self.room(data) - 1
        search = self.search(data, (last - self.room(data) + MORE) * (last > self.room(data)))
        if not seeks_groups(search.data, data.fits):
            return search
        found = groups(search, 1 if full else last or FEW_GROUPS, self.max_order)
        if not found or found.order[0] <= last:
            return search
        # They come first, since the summary gives finer points to a larger fit.
        fits = Fits.join([found, self.starts(search.data) or _single(search)])
        return self.search(replace(data, fits=search.data.outward(fits)), int(found.order[0]))

    def _best(self, search: Search, ranked: Ranked) -> tuple[Member, float, float]:
        """The likeliest member in the band; else one fitted to the band; else the likeliest.

        The band is never bought at a great cost in likelihood.
        """
        data, fits, first = search.data, ranked.at.fits, None
        band, tolerance = data.band, data.tolerance
        scores = ranked.scores - penalty.CAUTION * fits.order * (search.noise == 1)
        for s in np.argsort(-scores, kind="stable"):
            fit = finer(data, search.problem, fits[[s]], self.c)
            member = self._single_member(search, fit.member(0))
            found = member, band.distance(*member), float(fit.c[0]) or self.lowest_c(data)
            if found[1] <= tolerance and not (first and _costly(search, member, first[0])):
                return found
            first = first or found
        assert first is not None
        c = self.lowest_c(data)
        member = nearest(search.problem, band, *first[0], c, data.known, tolerance)
        member = self._single_member(search, member)
        passes = (distance := band.distance(*member)) <= tolerance
        if passes and member[0].min() >= self.min_weight and not _costly(search, member, first[0]):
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
            members, scores = [*members, smooth[:2]], np.append(scores, smooth.score)
        scores = scores / search.noise / penalty.TEMPERATURE
        unknown = self.start is None and search.noise == 1  # a start already says what G is like
        if unknown and (one := hump(search.problem, search.data.known, self.max_order)):
            members = [*members, one[:2]]
            scores = np.append(scores, hump_score(one, ranked, scores, search.problem))
        average, largest = averaged(members, scores)
        if np.array_equal(average[1], best[1]):
            return None
        average = self._apart(search, average, largest)
        settled = len(average[0]) == len(best[0]) and search.penalty.n > SETTLED
        return None if settled else average

    def smooth(self, search: Search, w: Array | None = None) -> Smooth | None:
        """The candidate for a G that is not finite, if the settings allow one."""
        room = min(self.room(search.data), self.max_order)
        return continuum(search.problem, search.data.known, room, search.noise, w)

    def _single_member(self, search: Search, member: Member) -> Member:
        """Its atoms may have been fitted apart: in shards, or as proved by all the rows."""
        weights, theta = self._apart(search, member)
        return weights, search.data.family.conformed(weights, theta)

    def _apart(self, search: Search, member: Member, size: int = 0) -> Member:
        """As a member of the stage's set, or of the first that allows `size` atoms."""
        data, size = search.data, size or len(member[0])
        most = min(max(self.room(data), size), self.max_order)
        j = data.stage.j + len(self.start or ())  # or the first stages would merge the start away
        j = max(j, size - search.problem.fixed)
        return separated(search.problem, member, j, most, data.known)


def _costly(search: Search, member: Member, likelier: Member) -> bool:
    """Do the rows rule a member out, beside a likelier one?"""
    problem = search.problem
    own, other = (expect(problem, Fits.of(*each)).log_mix[0] for each in (member, likelier))
    chance = (GREAT_COST + max(member[1].size, likelier[1].size)) * search.noise
    return bool((other - own - A_ROW) @ problem.rows.w > chance)


def _single(search: Search) -> Fits:
    return started(search.problem, [single(search.problem, *each) for each in search.ladder])
