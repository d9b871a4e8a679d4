"""Hathaway's estimator itself: maximum likelihood at a known order, under the constraint."""

from dataclasses import replace

import numpy as np
from pydantic import Field, model_validator

from ..data import MAX_ORDER, Rows, mid_ranks, midpoints
from ..families import Family
from ..fitting import (
    Allocation,
    Fits,
    Problem,
    constrained,
    expect,
    run_em,
    scattered,
    single,
    started,
)
from ..step import Choice, Method, StageData, corrected
from ..summary import Sample
from ..summary.sample import SIZE
from .hathaway import Hathaway, Ranked, Restriction, Search, is_wide

DEFAULT_C, LEAST_C = 0.05, 1e-12
REFUTED = 25.0  # the gain in log-likelihood at which the rows refute the default c
ROWS_A_PARAMETER = 3  # that each atom must hold for such a gain to be believed
STARTS = 24  # random ones, on few rows; fewer on many
WINDOW = 0.06  # the share of the rows on each side of a narrow start
FEW_ROWS = 1000  # on more, a chance clump seldom makes the highest maximum


class KnownOrder(Method):
    """A fit of exactly `order` atoms, once the rows have enough distinct points."""

    order: int = Field(ge=1, le=MAX_ORDER)

    @property
    def most_spikes(self) -> int:
        return self.order - 1

    def free_order(self, data: StageData) -> int:
        """The atoms left to fit, beside the spikes."""
        family, rows = data.family, data.chart.rows
        most = min(len(rows) - family.scaled, family.max_order(rows))
        return max(min(self.order - len(data.empirical.spikes), most), 1)

    def suit(self, family: Family) -> None:
        if not family.multivariate and family.default_known is not None:
            self._identifiable(family, Rows.of(np.zeros(1), family.default_known))

    def _identifiable(self, family: Family, rows: Rows) -> None:
        if self.order > (most := family.max_order(rows)):
            raise ValueError(
                f"mixtures of {type(family).__name__} are known to be identifiable only up to "
                f"{most} atoms on such rows: different sets of {self.order} atoms can give the "
                "same distribution"
            )

    def admit(self, family: Family, rows: Rows) -> None:
        self._identifiable(family, rows)
        needed = self.order + family.scaled
        for part in (rows[: 8 * needed], rows):
            if (found := len(Sample.whole(part).rows)) >= needed:
                return
        raise ValueError(
            f"{self.order} atoms need at least {needed} distinct points, but there are {found}"
            + ": the likelihood has no maximum (Hathaway's Theorem 2.1)" * family.scaled
        )


class MaximumLikelihood(KnownOrder):
    """The constrained maximum-likelihood fit of `order` atoms, with no penalty or shrinkage.

    `c` is the bound min σᵢ/σⱼ ≥ c. By default it is 0.05, and is dropped only if well-filled atoms
    gain 25 in log-likelihood without it. `min_weight` is a floor on the weights. If either is
    given, it binds every atom, so a repeated value gets no spike of its own.
    """

    c: float | None = Field(default=None, gt=0, le=1)
    min_weight: float = Field(default=0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _feasible(self) -> MaximumLikelihood:
        if self.min_weight * self.order > 1:
            raise ValueError(f"{self.order} weights cannot each be {self.min_weight} or more")
        return self

    @property
    def most_spikes(self) -> int:
        return 0 if self.c or self.min_weight else self.order - 1

    def choose(self, data: StageData) -> Choice:
        family, order = data.family, self.free_order(data)
        # Shrinkage smooths the likelihood, so the groups are found with it and fitted without it.
        guide = Hathaway(c=self.c)
        search = guide.search(data)
        fits = _grouped(search, guide.starts(data), order)
        problem = replace(data.problem, min_weight=self.min_weight)
        found = self._maximum(data, problem, fits, order, self.c or DEFAULT_C)
        if family.scaled and self.c is None and order > 1:
            free = expect(problem, constrained(fits[[0]], LEAST_C, 0))
            free = run_em(problem, free, 1 if is_wide(data) else 2)
            filled = free.resp.sum(axis=2)[free.fits.weights > 0].min()
            enough = filled >= ROWS_A_PARAMETER * (fits.theta.shape[2] + 1)
            if enough and free.value[0] > found.at.value[0] + REFUTED * search.noise:
                found = self._maximum(data, problem, fits, order, LEAST_C)
        best = corrected(data, problem, found.at.fits[[0]])
        return data.choice(*best.member(0), fits, float(best.c[0]))

    def _maximum(
        self, data: StageData, problem: Problem, fits: Fits, order: int, c: float
    ) -> Ranked:
        search = Search(data, problem, [Restriction(c, 0.0)], order + 1, order)
        starts = [constrained(fits[fits.order <= order], c, 0)]
        work = len(problem.nodes) * order * fits.theta.shape[2] ** 0.5
        if data.batch and order > 1 and (count := min(STARTS, int(1e5 / work))):
            allocations = [scattered(problem, order, data.rng, c) for _ in range(count)]
            wanted = self.c is not None or data.summary.n <= FEW_ROWS
            if wanted and problem.family.scaled and not problem.family.multivariate:
                allocations += _windows(problem, fits, order, count, c)
            starts.append(started(problem, allocations))
        at = expect(problem, Fits.join([part for part in starts if len(part)]))
        # With many rows to each parameter, shrinkage has hidden nothing from the first search.
        if not (is_wide(data) and fits.order[0] == order and _ample(problem, fits, search.noise)):
            at = run_em(problem, at, 12, 0.01 * search.noise)
            at = search.run(search.rank(at).at.fits, order if data.batch else 0).at
        at = search.rank(at).at[[0]].trimmed()
        cycles = 500 if data.empirical.correction is None else 1  # or that will finish it
        tolerance = 0.01 * search.noise
        if data.empirical.noise is None:
            tolerance = 1e-3 if len(problem.rows) > SIZE else 1e-9
        return Ranked(run_em(problem, at, cycles, tolerance), np.zeros(1))


def _grouped(search: Search, fits: Fits | None, order: int) -> Fits:
    """Candidates of about that order."""
    rounds = 4 * order + 8
    if fits is None:  # atoms that earn their place first, or any would do
        fits = replace(search, max_order=min(order, search.max_order)).run(None, rounds).at.fits
        if fits.order[0] >= order:
            return fits
    return replace(search, order=order, max_order=order + 1).run(fits, rounds).at.fits


def _ample(problem: Problem, fits: Fits, noise: float) -> bool:
    lightest = fits.member(0)[0].min() * problem.rows.w.sum() / noise
    return noise > 1 and bool(lightest >= ROWS_A_PARAMETER * fits.theta.shape[2])


def _windows(problem: Problem, fits: Fits, order: int, count: int, c: float) -> list[Allocation]:
    """Starts in which one atom takes a short run of the rows from the others.

    A narrow atom inside a wide one is a maximum that starts which cut the rows apart seldom reach.
    """
    nodes, rest = problem.nodes, single(problem, c, 0)
    if order > 2:
        fit = fits[[int(np.abs(fits.order - order).argmin())]]
        heaviest = np.argsort(-fit.weights[0])[: min(order - 1, fit.order[0])]
        fit = replace(fit, weights=fit.weights[:, heaviest], theta=fit.theta[:, heaviest])
        rest = Allocation(fit.theta[0], expect(problem, fit).resp[0], c, 0)
    level = mid_ranks(nodes.x, nodes.w)
    theta, allocations = rest.theta[[*range(len(rest.theta)), 0]], []
    for middle in midpoints(count):
        share = 0.9 * np.exp(-np.square((level - middle) / WINDOW).clip(max=100))
        resp = np.vstack([rest.resp * (1 - share), share * nodes.w])
        allocations.append(Allocation(theta, resp, c, 0))
    return allocations
