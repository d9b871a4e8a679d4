"""The search over orders and constraints, by penalised likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import Array
from ...fitting import Allocation, EStep, Fits, Neighbours, Problem, expect, run_em, single, started
from ...step import StageData
from .penalty import CAUTION, Penalty

WINDOW, KEPT = 7.0, 7  # candidates are kept this far behind the leader, and at most this many
HEAVY = 30_000  # atoms × points; past it, only the leader is followed
COINCIDENT = 1e-4  # 1 less the squared overlap of two atoms
OUTLYING = 40.0  # in log density
PROGRESS = 4.0  # a round that gains less ends the search


class Restriction(NamedTuple):
    c: float
    shrink: float


class Ranked(NamedTuple):
    """Candidates, best first."""

    at: EStep
    scores: Array


@dataclass(frozen=True)
class Search:
    data: StageData
    problem: Problem
    ladder: Sequence[Restriction]
    max_order: int
    order: int | None = None  # if given, the search aims for it, and pays no penalty

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty(self.problem, self.data.fitted, self.data.known, self.noise)

    @property
    def noise(self) -> float:
        return self.data.noise

    @property
    def ahead(self) -> int:
        """Orders followed above the leader's. Along a line, one more atom may gain nothing."""
        return 2 if len(self.penalty.extent) == 1 and self.penalty.n < 5000 else 1

    @property
    def wide(self) -> bool:
        """Many columns tell the atoms apart, so EM needs few passes there."""
        return len(self.penalty.extent) > 3

    def run(self, candidates: Fits | None, rounds: int) -> Ranked:
        """Improve the candidates by moves from its leaders, until a round finds nothing better."""
        problem, thorough = self.problem, self.data.batch
        # A first fit of a thinned sample is searched again, on a sample drawn around it.
        enough = self.max_order if candidates is None and self.noise > 1 and thorough else None
        if candidates is None:
            candidates = started(
                problem, [single(problem, *restriction) for restriction in self.ladder]
            )
            if thorough and self.noise == 1:  # or two atoms would win just by getting there first
                candidates = run_em(problem, expect(problem, candidates), 12, 0.1).fits
        at, rounds = expect(problem, candidates), 0 if self.data.settled else rounds
        # A fit that is left behind by a new sample would make any round look like progress.
        ranked = self.rank(
            run_em(problem, at, 1) if rounds and (thorough or self.noise > 1) else at
        )
        if not rounds and self._has_outlier(ranked.at):
            rounds = 2
        if not rounds and self.noise > 1:  # the correction, not the sample, will move the leader
            return Ranked(ranked.at[[0]].trimmed(), ranked.scores[:1])
        # Rows that have come since the candidates was fitted raise every candidate by about this.
        due, idle = 0.0 if thorough else 0.1 * candidates.theta[0].size, 0
        patient = thorough and not (self.wide and self.noise > 1)
        for _ in range(rounds):
            allocations = list(self._moves(ranked))
            if not allocations:
                break
            fits = Fits.join([ranked.at.fits, started(problem, allocations)])
            score, order = ranked.scores[0], ranked.at.fits.order[0]
            ranked = self.rank(run_em(problem, expect(problem, fits), 1 + patient))
            if ranked.at.fits.order[0] == enough:
                break
            gain = ranked.scores[0] - score
            grew = ranked.at.fits.order[0] > order
            if gain < (PROGRESS + due * (not grew)) * self.noise and order >= (self.order or 0):
                idle += 1
                if idle > (patient or self._underfitted(ranked) is not None):
                    break
            else:
                idle = 0
        cycles = 1 if self.wide else 2 if self.penalty.n < 2000 else 4
        cycles = 12 if patient or (thorough and self.order is None) else cycles
        return self.rank(run_em(problem, ranked.at, cycles, 0.1 * self.noise))

    def rank(self, at: EStep) -> Ranked:
        """Keep the best of each order and bound near the leader, and of the orders just above."""
        fits, orders = at.fits, at.fits.order.tolist()
        scores = at.value - self.penalty.of(at, priced=self.order is None)
        kinds = list(zip(orders, fits.c.tolist(), fits.shrink.tolist(), strict=True))
        ranking, score = (
            np.argsort((scores[0] - scores).round(3), kind="stable").tolist(),
            scores.tolist(),
        )
        if (goal := self.order) is not None:
            ranking.sort(key=lambda s: (orders[s] > goal, abs(orders[s] - goal)))
        leader, heavy = ranking[0], _heavy(at)
        coincident = [False] * len(orders) if heavy else _coincident(self.problem, at).tolist()
        kept: dict[tuple[int, float, float], int] = {}
        for s in ranking:
            spare = CAUTION * max(orders[leader] - orders[s], 0)
            if kept and (coincident[s] or (heavy and orders[s] <= orders[leader])):
                continue
            near = score[s] + spare > score[leader] - WINDOW * self.noise and len(kept) < KEPT
            next_up = 0 < orders[s] - orders[leader] <= self.ahead and all(
                k[0] != orders[s] for k in kept
            )
            if near or next_up or s == leader:
                kept.setdefault(kinds[s], s)
        index = np.array(list(kept.values()))
        return Ranked(at[index].trimmed(), scores[index])

    def _underfitted(self, ranked: Ranked) -> int | None:
        """At a known order, a fit that gains much by one atom more: some other atom is wasted."""
        orders, gains = ranked.at.fits.order, (ranked.scores - ranked.scores[0]) / self.noise
        clear = (orders > orders[0]) & (gains > PROGRESS + ranked.at.fits.theta.shape[2] / 2)
        return int(clear.argmax()) if orders[0] == self.order and clear.any() else None

    def _has_outlier(self, at: EStep) -> bool:
        """Is some row so far from the leader that it would drag an atom, and needs its own?"""
        rows, fit = self.problem.rows, at.log_mix[0]
        if not self.problem.resolution:
            fit = fit + self.problem.family.log_base(rows)
        usual = np.partition(fit, len(fit) // 4)[len(fit) // 4]
        return bool(fit.min() < usual - OUTLYING - 2 * len(self.penalty.extent))

    def _moves(self, ranked: Ranked) -> Iterator[Allocation]:
        """Every move from the leader, and toward its order from one other candidate."""
        at, rng = ranked.at, self.data.rng
        orders = at.fits.order
        other = self._underfitted(ranked)
        if other is None and len(orders) > 1 and not _heavy(at):
            other = int(rng.integers(1, len(orders)))
        for s in [0] if other is None else [0, other]:
            around = Neighbours.of(self.problem, at, s, rng)
            if orders[s] < orders[0] + self.ahead and orders[s] < self.max_order:
                yield from around.splits(2, self.max_order - orders[s], self.noise)
                yield from around.births()
            if orders[s] >= orders[0] or orders[s] == orders.min():
                yield from around.merges(surely=orders[s] > orders[0])
            if s == 0:
                yield from around.swaps()
                yield from around.spreads()
                if (places := self.data.valleys) is not None:
                    yield from around.regrouped(places[: self.max_order - 1])
                elif (room := self.max_order - orders[0]) > 1:
                    yield from around.cut_at_valleys(room, self.noise)
            for restriction in self.ladder:
                if restriction != around.allocation[2:]:
                    yield around.allocation._replace(c=restriction.c, shrink=restriction.shrink)


def _heavy(at: EStep) -> bool:
    return at.resp[0].size > HEAVY


def _coincident(problem: Problem, at: EStep) -> Array:
    """The fits in which two atoms have run together. Rounding alone would decide how they part."""
    gram = (at.resp / problem.nodes.w) @ at.resp.mT
    own = np.diagonal(gram, axis1=1, axis2=2) + (at.fits.weights == 0)
    alike = gram * gram > (1 - COINCIDENT) * own[:, None] * own[..., None]
    return alike.sum(axis=(1, 2)) > at.fits.order
