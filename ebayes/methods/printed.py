"""Step 3 of Yakowitz's algorithm, as he wrote it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..distances import Comparison, mixture_cdf
from ..families import Family
from ..fitting import Fits, Member, expect, least_excess, maximise
from ..prior import Prior
from ..step import Choice, Method, StageData
from .hathaway import BATCH_ROUNDS, ROUNDS, Hathaway
from .members import Box, Members

REFITS = 10  # EM passes that end inside Bⱼ
SITES = 32  # rows that lend an atom to the last search
POINTS = 320  # at which that search imposes (15)
NODES = 50  # of its integer program, unless the family lists its atoms
BOXES = 4096  # of orthants, in several dimensions


class AsPrinted(Method):
    """Takes a member of 𝔊(Bⱼ, j) whose mixture is within δⱼ/2 of Hₙ in the Lévy metric: (15).

    `sets` is Bⱼ: a (low, high) for each field, or a function of j that gives them. Of a covariance
    it bounds the eigenvalues. A `Union` takes `{"parts": [...]}`, with the fields of each part, and
    a `Finite` family needs none. Atoms lie 1/j apart in θ itself, so the result depends on the
    units. In several dimensions (15) is on the full cdf: use it with
    `Schedule(bound="devroye", dimension=d)`.
    """

    sets: dict[str, tuple[Any, ...]] | Callable[[int], Box] = {}  # noqa: RUF012

    @property
    def most_spikes(self) -> int:
        return 0

    def members(self, family: Family, j: int) -> Members:
        return Members(family, self.sets(j) if callable(self.sets) else self.sets, j)

    def suit(self, family: Family) -> None:
        self.members(family, 1)

    def choose(self, data: StageData) -> Choice:
        members, condition = self.members(data.family, data.stage.j), Condition(data)
        guide = Hathaway()
        ranked = guide.search(data).run(guide.starts(data), BATCH_ROUNDS if data.batch else ROUNDS)
        fits = data.outward(ranked.at.fits)
        tried = []
        for member in _proposals(data, members, condition, fits):
            tried.append((condition.distance(member), member))
            if tried[-1][0] <= data.tolerance:
                break
        distance, member = tried[-1] if tried[-1][0] <= data.tolerance else tried[0]
        prior = Prior.of(data.family, *member)
        return Choice(prior, prior, distance, fits)


def _proposals(
    data: StageData, members: Members, condition: Condition, fits: Fits
) -> Iterator[Member]:
    """Any member that passes will do, so the likelihood's candidates are tried first."""
    problem, chart, seen = data.problem, data.chart, []
    for s in range(len(fits)):
        member = members.nearby(*fits.member(s))
        for _ in range(0 if np.array_equal(member[1], fits.member(s)[1]) else REFITS):
            fit = Fits.of(member[0], chart.inward(member[1]), fits.c[s])
            weights, theta = maximise(problem, fit, expect(problem, fit).resp).member(0)
            member = members.nearby(weights, chart.outward(theta))
        seen.append(member[1])
        yield member
    # At a fixed ε, (15) is linear in the weights.
    listed = members.listed
    theta = _sites(data, members, np.vstack(seen)) if listed is None else listed
    excess = condition.excess(theta)
    if (least_excess(excess) @ excess).max() <= data.tolerance:
        clashes = members.gaps(theta, theta) < 1 / members.j
        weights = least_excess(excess, members.j, clashes, NODES if listed is None else None)
        yield weights[weights > 0], theta[weights > 0]


def _sites(data: StageData, members: Members, seen: Array) -> Array:
    """The atoms seen so far, and others across the rows."""
    family, rows = data.family, _complete(data.points)
    order = np.argsort(rows.columns[:, 0])
    rows = rows[order[np.linspace(0, len(rows) - 1, min(SITES, len(rows))).round().astype(int)]]
    near = seen[family.log_kernel(seen, rows).argmax(axis=0)]
    theta = np.vstack([seen, family.alone(rows, family.spread(near, data.known))])
    return np.unique(members.inside(theta), axis=0)


@dataclass(frozen=True)
class Condition:
    """The Lévy distance from Hₙ, as far as the summary knows it: at the edges of its cells."""

    data: StageData

    @cached_property
    def edges(self) -> tuple[Rows, Rows]:
        """The rows as low as they may be, and as high."""
        histogram, rows = self.data.empirical.histogram, self.data.points
        if histogram is not None:
            return Rows(histogram.low, w=histogram.mass), Rows(histogram.high, w=histogram.mass)
        complete = _complete(rows)
        return complete, complete

    def cdf(self, weights: Array, theta: Array) -> Callable[[Array], Array]:
        if self.data.family.multivariate:
            return mixture_cdf(self.data.family, weights, theta, self.edges[0])
        mean_cdf = self.data.band.views[0][0]
        return lambda x: weights @ mean_cdf(theta, x[:, 0])

    def distance(self, member: Member) -> float:
        """In several dimensions an upper bound, made fine enough to settle (15) if it can be."""
        if not len(self.edges[0]):
            return 1.0
        cdf, goal = self.cdf(*member), self.data.tolerance
        for tolerance in (goal / 4, goal / 64) if self.data.family.multivariate else (0.0,):
            sides = [
                Comparison(cdf, rows).bounds(tolerance, BOXES, sides=(above,))
                for rows, above in zip(self.edges, (False, True), strict=True)
            ]
            low, high = np.max(sides, axis=0).tolist()
            if not low <= goal < high:
                break
        return high

    def excess(self, theta: Array) -> Array:
        """(k, points): (15) needs weights @ this to be δ/2 or less."""
        low, high = self.edges
        index = np.linspace(0, len(low) - 1, min(POINTS, len(low))).round().astype(int)
        shares, epsilon = low.w / low.w.sum(), self.data.tolerance
        before = (low.columns < low.columns[index, None]).all(axis=2) @ shares
        after = (high.columns <= high.columns[index, None]).all(axis=2) @ shares
        x = np.vstack([low.columns[index] - epsilon, high.columns[index] + epsilon])
        cdfs = np.array([self.cdf(np.ones(1), atom[None])(x) for atom in theta])
        return np.hstack([cdfs[:, : len(index)] - before, after - cdfs[:, len(index) :]])


def _complete(rows: Rows) -> Rows:
    return rows[np.flatnonzero(~np.isnan(rows.columns).any(axis=1))]
