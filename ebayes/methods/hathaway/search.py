"""The search over orders and constraints, by penalised likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import Array
from ...fitting import Allocation, EStep, Fits, Neighbours, Problem, expect, run_em, single, started
from ...step import StageData
from .effort import Effort
from .penalty import CAUTION, Penalty

WINDOW, KEPT = 7.0, 7  # candidates are kept this far behind the leader, and at most this many
HEAVY = 30_000  # atoms × points; past it, only the leader is followed
COINCIDENT = 1e-4  # 1 less the squared overlap of two atoms
OUTLYING, OUTLIER_ROUNDS = 40.0, 2  # in log density; the rounds that such a row calls for
PROGRESS = 4.0  # a round that gains less ends the search


class Restriction(NamedTuple):
    c: float
    shrink: float


class Ranked(NamedTuple):
    """Candidates, best first."""

    at: EStep
    scores: Array

    @property
    def order(self) -> int:
        """The leader's."""
        return int(self.at.fits.order[0])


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

    def run(self, fits: Fits | None, rounds: int) -> Ranked:
        """Improve the fits by moves from their leaders, until a round finds nothing better."""
        problem, noise = self.problem, self.noise
        effort = Effort.of(self.data, rounds, np.inf if fits else self.max_order, self.order)
        if fits is None:
            fits = started(problem, [single(problem, *restriction) for restriction in self.ladder])
            fits = run_em(problem, expect(problem, fits), effort.cold, 0.1).fits
        ranked = self.rank(run_em(problem, expect(problem, fits), effort.warm))
        rounds = effort.rounds or OUTLIER_ROUNDS * self._has_outlier(ranked.at)
        if not rounds and noise > 1:  # the correction, not the sample, will move the leader
            return Ranked(ranked.at[[0]].trimmed(), ranked.scores[:1])
        due, idle = effort.due * fits.theta[0].size, 0
        for _ in range(rounds):
            if not (moves := list(self._moves(ranked))):
                break
            before, fits = ranked, Fits.join([ranked.at.fits, started(problem, moves)])
            ranked = self.rank(run_em(problem, expect(problem, fits), 1 + effort.patience))
            idle = 0 if self._progress(before, ranked, due) else idle + 1
            if ranked.order == effort.enough or (idle and idle > self._patience(effort, ranked)):
                break
        return self.rank(run_em(problem, ranked.at, effort.final, 0.1 * noise))

    def _progress(self, before: Ranked, after: Ranked, due: float) -> bool:
        needed = (PROGRESS + due * (after.order <= before.order)) * self.noise
        return after.scores[0] - before.scores[0] >= needed or before.order < (self.order or 0)

    def _patience(self, effort: Effort, ranked: Ranked) -> int:
        return effort.patience or self._underfitted(ranked) is not None

    def rank(self, at: EStep) -> Ranked:
        """Keep the best of each order and bound near the leader, and of the orders just above."""
        fits, orders = at.fits, at.fits.order.tolist()
        scores = at.value - self.penalty.of(at, priced=self.order is None)
        kinds = list(zip(orders, fits.c.tolist(), fits.shrink.tolist(), strict=True))
        ranking = np.argsort((scores[0] - scores).round(3), kind="stable").tolist()
        if (goal := self.order) is not None:
            ranking.sort(key=lambda s: (orders[s] > goal, abs(orders[s] - goal)))
        leader, heavy, score = ranking[0], _heavy(at), scores.tolist()
        coincident = [False] * len(orders) if heavy else _coincident(self.problem, at).tolist()
        kept: dict[tuple[int, float, float], int] = {}
        for s in ranking:
            spare = CAUTION * max(orders[leader] - orders[s], 0)
            if kept and (coincident[s] or (heavy and orders[s] <= orders[leader])):
                continue
            near = score[s] + spare > score[leader] - WINDOW * self.noise and len(kept) < KEPT
            next_up = 0 < orders[s] - orders[leader] <= self.ahead
            if near or s == leader or (next_up and all(kind[0] != orders[s] for kind in kept)):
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
        fit = self.problem.log_density(at.log_mix[0])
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
                    # Balanced weights give a likelihood without noise, but a lumpy histogram.
                    lumps = self.data.empirical.unsure**2 / self.penalty.n
                    yield from around.cut_at_valleys(room, max(self.noise, lumps))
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
