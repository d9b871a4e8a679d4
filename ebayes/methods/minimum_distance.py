"""The mixture of a known order whose cdf lies nearest to the empirical one."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field
lazy from scipy.optimize import minimize

from ..data import TINY, Array, mid_ranks
from ..families import Family
from ..fitting import Fits, Member, expect, run_em, scattered, single, started
from ..step import Choice, StageData
from .grid import masses
from .known_order import KnownOrder, MaximumLikelihood

LEAST_WEIGHT = 1e-9
REACH = 0.8  # of a parameter's leeway, in one round
NUDGE = 1e-6


class MinimumDistance(KnownOrder):
    """Minimises Choi's ∫ (Q(G) − Hₙ)² dHₙ, or with `metric="sup"` Wolfowitz's ‖Q(G) − Hₙ‖.

    Free scales keep min σᵢ/σⱼ ≥ `c`. It is a local search from several starts.
    """

    metric: Literal["squares", "sup"] = "squares"
    c: float = Field(default=1e-6, gt=0, le=1)

    def suit(self, family: Family) -> None:
        if family.multivariate:
            raise ValueError("MinimumDistance needs rows of one column")

    def choose(self, data: StageData) -> Choice:
        self.suit(data.family)
        squares = Descent(data, self.c, masses(data.band))
        starts = self._starts(data)
        members = [squares.settled(starts.member(s)) for s in range(len(starts))]
        member = min(members, key=lambda found: (-len(found[0]), squares.value(found)))
        if self.metric == "sup":  # the smooth criterion has found the groups
            member = replace(squares, shares=None).settled(member)
        return data.choice(*member, Fits.of(*member, self.c), self.c)

    def _starts(self, data: StageData) -> Fits:
        """Equal slices of the rows, which outliers cannot mislead, and the likelihood's fit."""
        problem, order = data.problem, self.free_order(data)
        nodes, c = problem.nodes, max(self.c, 0.05)
        middle = mid_ranks(np.nan_to_num(problem.family.position(nodes)), nodes.w)
        share = np.exp(-4 * (order * middle - np.arange(order)[:, None] - 0.5) ** 2) + 1e-12
        share *= nodes.w * np.where(np.abs(middle - 0.5) < 0.47, 1, 1e-12)
        whole = single(problem, c, 0.0)
        allocations = [whole._replace(theta=whole.theta.repeat(order, axis=0), resp=share)]
        parts = [started(problem, allocations)]
        if data.batch and order > 1:
            allocations = [scattered(problem, order, data.rng, c) for _ in range(3)]
            parts.append(run_em(problem, expect(problem, started(problem, allocations)), 1).fits)
        if data.fits is not None and data.fits.order[0] == order:
            parts.append(data.fits)
        if data.batch or data.stage.j % 4 == 0:
            method = MaximumLikelihood(order=self.order, c=c)
            likely = method.choose(replace(data, fits=None)).best
            weights, theta = likely.weights[:order], likely.theta[:order]  # spikes come last
            parts.append(Fits.of(weights / weights.sum(), theta))
        return Fits.join(parts)


@dataclass(frozen=True)
class Descent:
    data: StageData
    c: float
    shares: Array | None  # of each of the band's points in the squares; None for the sup norm

    def value(self, member: Member) -> float:
        band = self.data.band
        excess = band.excess(member[0], band.cdfs(member[1]))
        return float(excess.max() if self.shares is None else self.shares @ excess**2)

    def settled(self, member: Member) -> Member:
        """Each round may move a parameter by most of its leeway, so it stays within its bounds."""
        value = self.value(member)
        for _ in range(30):
            moved, held_back = self._round(member, value + TINY)
            if not ((new := self.value(moved)) < value and self._room(moved[1]).min() > -1e-7):
                break
            member, value, gain = moved, new, 1 - new / value
            if not held_back or gain < 1e-6:
                break
        return member

    def _room(self, theta: Array) -> Array:
        """By how much each pair of scales keeps the constraint."""
        family = self.data.family
        if not family.scaled or len(theta) == 1:
            return np.ones(1)
        logs = np.log(family.scales(theta))
        return (logs[:, None] - logs - np.log(self.c))[~np.eye(len(theta), dtype=bool)]

    def _round(self, member: Member, unit: float) -> tuple[Member, bool]:
        """Sequential quadratic programming in (weights, moves in θ, the largest excess)."""
        (weights, start), band, shares = member, self.data.band, self.shares
        (k, p), leeway = start.shape, self.data.family.leeway(start, self.data.known)

        def theta(z: Array) -> Array:
            return start + leeway * z[k:-1].reshape(p, k).T

        def excess(z: Array) -> Array:
            return band.excess(z[:k], band.cdfs(theta(z)))

        def slopes(z: Array) -> Array:
            nudges = NUDGE * leeway * np.eye(p + 1, p, -1)[:, None]
            cdfs = band.cdfs(theta(z) + nudges)
            cdfs[1:] = (cdfs[1:] - cdfs[0]) * z[:k, None] / NUDGE
            return np.pad(cdfs.reshape(k * (p + 1), -1) * band.signs, ((0, 1), (0, 0))).T

        index = np.arange(k * (p + 1) + 1)
        first, last = 1.0 * (index < k), 1.0 * (index == index[-1])
        rules: list[dict[str, Any]] = [
            {"type": "eq", "fun": lambda z: z @ first - 1, "jac": lambda z: first}
        ]
        if self.data.family.scaled and k > 1:
            rules.append({"type": "ineq", "fun": lambda z: self._room(theta(z))})
        if shares is None:
            above = {"fun": lambda z: z[-1] - excess(z), "jac": lambda z: last - slopes(z)}
            rules.append({"type": "ineq", **above})

        def goal(z: Array) -> tuple[float, Array]:
            if shares is None:
                return z[-1], last
            gaps = excess(z)
            return shares @ gaps**2, 2 * (shares * gaps) @ slopes(z)

        z = minimize(
            goal,
            np.concatenate([weights.clip(LEAST_WEIGHT), np.zeros(k * p), [unit]]),
            jac=True,
            method="SLSQP",
            bounds=[(LEAST_WEIGHT, 1)] * k + [(-REACH, REACH)] * (k * p) + [(0, 1)],
            constraints=rules,
            options={"maxiter": 100, "ftol": 1e-7 * unit},
        ).x
        return (z[:k] / z[:k].sum(), theta(z)), bool(np.abs(z[k:-1]).max() > 0.99 * REACH)
