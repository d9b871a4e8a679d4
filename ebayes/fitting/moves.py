"""Starts for EM near a fit that is known: split an atom, add one, or merge two.

A move only allocates the rows anew. One M-step turns that into parameters, so moves serve every
family.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..inference import overlap
from ..summary.valleys import valleys
from .cuts import cuts_of
from .em import EStep, Fits, Problem, expect, maximise

FEW_SPLITS = 5  # past this many, splits are first tried on their own atom's rows
MANY = 8  # atoms; moves of one or two at a time are then slow to mend a fit
SITES = 12  # places tried for a new atom
TOUCHING = 0.02  # the overlap of two atoms' rows
NEARBY = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1])  # the weights of neighbouring rows
CLEAR_GAIN = 10.0  # in log-likelihood: splits this good are also tried all at once


class Allocation(NamedTuple):
    """Atoms, the share of each node's weight that each holds, and the constraint."""

    theta: Array
    resp: Array
    c: float
    shrink: float


def started(problem: Problem, allocations: Sequence[Allocation]) -> Fits:
    k = max(len(allocation.theta) for allocation in allocations)
    weights = np.zeros((len(allocations), k))
    theta = np.empty((len(allocations), k, allocations[0].theta.shape[1]))
    resp = np.zeros((len(allocations), k, len(problem.nodes)))
    for s, allocation in enumerate(allocations):
        size = len(allocation.theta)
        weights[s, :size], resp[s, :size] = 1, allocation.resp
        theta[s, :size], theta[s, size:] = allocation.theta, allocation.theta[0]
    c, shrink = np.array([(allocation.c, allocation.shrink) for allocation in allocations]).T
    return maximise(problem, Fits(weights, theta, c, shrink), resp)


def middle_and_spread(rows: Rows) -> tuple[Array, Array]:
    """Each column's mean, and its mean absolute deviation."""
    seen = ~np.isnan(rows.columns)
    x, total = np.where(seen, rows.columns, 0), rows.w @ seen + TINY
    middle = rows.w @ x / total
    return middle, rows.w @ (np.abs(x - middle) * seen) / total


def single(problem: Problem, c: float, shrink: float) -> Allocation:
    """One atom for all the rows, beside any that are fixed."""
    nodes = problem.nodes
    middle, spread = middle_and_spread(nodes)
    shape = (1, *nodes.x.shape[1:])
    spread = np.maximum(spread, problem.floor).reshape(shape)
    theta = problem.family.alone(Rows.of(middle.reshape(shape), nodes.typical_known()), spread)
    k = problem.fixed + 1
    theta = problem.pinned(theta.repeat(k, axis=0))
    if k == 1:
        return Allocation(theta, nodes.w[None], c, shrink)
    fits = Fits.of(np.full(k, 1 / k), theta, c)
    return Allocation(theta, expect(problem, fits).resp[0], c, shrink)


def scattered(problem: Problem, order: int, rng: np.random.Generator, c: float) -> Allocation:
    """A random start: each row goes mostly to the nearest of `order` rows drawn by weight."""
    nodes, family = problem.nodes, problem.family
    z = family.position(nodes).reshape(len(nodes), -1)
    z = z[:, ~np.isnan(z).all(axis=0)]
    z = np.nan_to_num((z - np.nanmean(z, axis=0)) / (np.nanstd(z, axis=0) + TINY))
    chance = nodes.w ** rng.random()  # some starts favour the bulk, and some the tails
    sites = rng.choice(len(nodes), order, replace=False, p=chance / chance.sum())
    nearest = np.square(z - z[sites, None]).sum(axis=2).argmin(axis=0)
    share = 0.98 * (nearest == np.arange(order)[:, None]) + 0.02 / order
    return Allocation(single(problem, c, 0).theta.repeat(order, axis=0), share * nodes.w, c, 0)


@dataclass(frozen=True)
class Neighbours:
    """The moves from one fit."""

    problem: Problem
    allocation: Allocation
    log_mix: Array
    rng: np.random.Generator

    @classmethod
    def of(cls, problem: Problem, at: EStep, s: int, rng: np.random.Generator) -> Neighbours:
        fits, used = at.fits, at.fits.weights[s] > 0
        allocation = Allocation(fits.theta[s, used], at.resp[s, used], fits.c[s], fits.shrink[s])
        return cls(problem, allocation, at.log_mix[s], rng)

    @cached_property
    def counts(self) -> Array:
        return self.allocation.resp.sum(axis=1) + TINY

    @cached_property
    def overlaps(self) -> Array:
        return overlap(self.allocation.resp, self.allocation.resp, 1 / self.problem.nodes.w)

    def merges(self, surely: bool) -> Iterator[Allocation]:
        """Join the two atoms that share most rows, and give the lightest to its nearest.

        Unless `surely`, atoms that are well filled and well apart are left alone.
        """
        (theta, resp, c, shrink), fixed = self.allocation, self.problem.fixed
        k = len(theta)
        if k <= max(fixed, 1):
            return
        shared = self.overlaps - 2 * np.eye(k)
        shared[:fixed, :fixed] = -1
        lightest = fixed + int(_rounded(self.counts[fixed:]).argmin())
        pairs = [divmod(int(shared.argmax()), k), (lightest, int(shared[lightest].argmax()))]
        for a, b in dict.fromkeys((min(pair), max(pair)) for pair in pairs):
            stays, goes = (a, b) if a < fixed or self.counts[a] >= self.counts[b] else (b, a)
            if surely or shared[a, b] > TOUCHING or self.counts[goes] < 20 + theta.shape[1]:
                merged, rest = resp.copy(), np.arange(k) != goes
                merged[stays] += merged[goes]
                yield Allocation(theta[rest], merged[rest], c, shrink)

    def spreads(self) -> Iterator[Allocation]:
        """Spread atoms over heavier ones that they touch: groups that cross may be cut wrongly."""
        theta, resp, c, shrink = self.allocation
        if c == 1 or not self.problem.family.multivariate:
            return
        lighter = _rounded(self.counts[:, None] - self.counts) < 0
        pairs = np.argwhere(lighter & (self.overlaps > TOUCHING))
        for light, heavy in self.rng.permutation(pairs)[:2]:
            taken = resp[heavy] * min(self.counts[light] / self.counts[heavy], 0.5)
            dealt = resp.copy()
            dealt[light] += taken
            dealt[heavy] -= taken
            yield Allocation(theta, dealt, c, shrink)

    def regrouped(self, places: Array) -> Iterator[Allocation]:
        """Cut the line at these places, if that gives more groups than there are atoms, or many."""
        (theta, resp, c, shrink), nodes = self.allocation, self.problem.nodes
        if len(places) >= min(len(theta), MANY) and not self.problem.fixed:
            inside = _between(places, nodes.x)
            yield Allocation(theta[(inside @ resp.T).argmax(axis=1)], inside * nodes.w, c, shrink)

    def cut_at_valleys(self, room: int, noise: float) -> Iterator[Allocation]:
        """Cut atoms at the valleys in their rows, if that adds from 2 to `room` atoms."""
        theta, resp, c, shrink = self.allocation
        parents, parts, w = list(range(len(theta))), list(resp), self.problem.nodes.w
        spread = self.problem.family.spread(theta, self.problem.rows.typical_known())
        for a, _, cuts in self._directions:
            if np.any(self.problem.floor > 0.02 * spread[a]):
                continue  # the valleys would be those between rounded values
            own, found = np.flatnonzero(resp[a] > 0.1 * w), []
            for t in cuts[:2]:
                ranked = own[t[own].argsort()]
                found.append((valleys(t[ranked], t[ranked], resp[a, ranked], noise), t))
            places, t = max(found, key=lambda pair: len(pair[0]))
            if len(places := places[: room + len(theta) - len(parts)]):
                parts[a], *more = _between(places, t) * resp[a]
                parents, parts = parents + [a] * len(more), parts + more
        if len(parts) > len(theta) + 1:
            yield Allocation(self.problem.pinned(theta[parents]), np.array(parts), c, shrink)

    def swaps(self) -> Iterator[Allocation]:
        """Let a partly fixed atom take over a free one's rows, and give up its own."""
        (theta, resp, c, shrink), problem = self.allocation, self.problem
        if problem.pins is None:
            return
        free = self.rng.permutation(np.arange(problem.fixed, len(theta)))[:4].tolist()
        for a in np.flatnonzero(np.isnan(problem.pins).any(axis=1)).tolist():
            for b in free:
                order = np.arange(len(theta))
                order[[a, b]] = b, a
                swapped = Allocation(problem.pinned(theta[order]), resp[order], c, shrink)
                yield swapped
                yield from replace(self, allocation=swapped).merges(surely=True)

    def splits(self, most: int, room: int, noise: float) -> Iterator[Allocation]:
        """Split single atoms, and then all those that clearly want it, adding at most `room`."""
        theta, resp, c, shrink = self.allocation
        halves = list(self._halves())
        if len(halves) <= FEW_SPLITS:
            for a, share in halves:
                yield self._with({a: (theta[[a, a]], resp[a] * np.array([share, 1 - share]))})
            return
        problem, k = replace(self.problem, pins=None, turns=None), len(theta)
        trials = [Allocation(theta[[a]], resp[[a]], c, shrink) for a in range(k)]
        for a, share in halves:
            trials.append(
                Allocation(theta[[a, a]], resp[a] * np.array([share, 1 - share]), c, shrink)
            )
        parent = np.array([a for a, _ in halves])
        w = problem.by_row(resp)[np.concatenate([np.arange(k), parent])]
        at = expect(problem, started(problem, trials), w)
        at = expect(problem, maximise(problem, at.fits, at.resp), w)
        gain = (at.value[k:] - at.value[parent]) / noise
        best: dict[int, int] = {}
        for t in np.argsort(-_rounded(gain), kind="stable").tolist():
            best.setdefault(int(parent[t]), t)
        children = {a: (at.fits.theta[k + t], at.resp[k + t]) for a, t in best.items()}
        for a in list(children)[:most]:
            yield self._with({a: children[a]})
        clear = [a for a, t in best.items() if gain[t] > CLEAR_GAIN + theta.shape[1] / 2][:room]
        if len(clear) > 1:
            yield self._with({a: children[a] for a in clear})

    def births(self) -> Iterator[Allocation]:
        """Add an atom at the place, among some ill-fitted rows, where it gains most."""
        (theta, resp, c, shrink), problem = self.allocation, self.problem
        family, rows = problem.family, problem.rows
        fit = problem.log_density(self.log_mix)
        worst = np.argsort(_rounded(fit - fit.max()), kind="stable")
        ranks = (len(rows) ** self.rng.random(SITES)).astype(int) - 1
        sites = worst[sorted({0, *ranks.tolist()})]
        near = theta[problem.by_row(resp)[:, sites].argmax(axis=0)]
        place, known = rows[sites], rows.typical_known()
        if family.multivariate:
            x = np.where(np.isnan(place.x), family.centre(near, known), place.x)
            place = replace(place, x=x)
        new = family.alone(place, family.spread(near, known) * (1 if c == 1 else 0.7))
        ratio = np.exp(np.clip(family.log_density(new, rows) - fit, -30, 300))
        weight = np.full((len(new), 1), 0.05)
        for _ in range(3):
            mixed = weight * ratio + (1 - weight)
            share = weight * ratio / mixed
            weight = np.minimum(share @ rows.w[:, None] / rows.w.sum(), 0.9)
        best = int(_rounded(np.log(mixed) @ rows.w).argmax())
        taken = np.tile(share[best], len(problem.nodes) // len(rows))
        resp = np.vstack([resp * (1 - taken), taken * problem.nodes.w])
        yield Allocation(np.vstack([theta, new[best]]), resp, c, shrink)

    def _with(self, children: dict[int, tuple[Array, Array]]) -> Allocation:
        theta, resp, c, shrink = self.allocation
        thetas, resps = map(np.array, zip(*children.values(), strict=True))
        theta, resp = np.concatenate([theta, thetas[:, 1]]), np.concatenate([resp, resps[:, 1]])
        theta[list(children)], resp[list(children)] = thetas[:, 0], resps[:, 0]
        return Allocation(self.problem.pinned(theta), resp, c, shrink)

    def _halves(self) -> Iterator[tuple[int, Array]]:
        """Ways to cut atoms in two: (the atom, each node's share in the first half)."""
        free = self.problem.family.scaled and self.allocation.c < 1
        concentric = self.rng.integers(len(self.counts)) if free else -1
        for a, radius, cuts in self._directions:
            for t in cuts[: 2 + free]:
                yield a, 0.5 + 0.5 * np.tanh(2 * t)
            if a == concentric:
                yield a, 0.5 - 0.45 * np.tanh(2 * (radius - 1))

    def _lasting(self, t: Array, share: Array) -> Array:
        """Scores averaged with those of the atom's rows before and after, since regimes last."""
        if self.problem.turns is None:
            return t
        sums, totals = (np.convolve(v, NEARBY)[4:-4] for v in (t * share, share))
        near = sums / (totals + 1e-3 * share.max())
        return (t + 2 * near) / 2

    @cached_property
    def _directions(self) -> list[tuple[int, Array, list[Array]]]:
        """For each atom with rows to part: the nodes' mean square scores, and those along cuts."""
        family, resp, found = self.problem.family, self.allocation.resp, []
        position = family.position(self.problem.nodes).reshape(resp.shape[1], -1)
        seen = ~np.isnan(position)
        position = np.where(seen, position, 0)
        means = resp @ position / (resp @ seen + TINY)
        for a in np.flatnonzero(self.counts >= 1.5).tolist():
            share = resp[a] / self.counts[a]
            z = (position - means[a]) * seen
            z = np.clip(z / (np.sqrt(share @ (z * z)) + TINY), -1e3, 1e3)
            cuts = [z[:, 0]] if z.shape[1] == 1 else cuts_of(z, share, self.counts[a])
            radius = self._lasting(np.einsum("md,md->m", z, z) / z.shape[1] - 1, share) + 1
            found.append((a, radius, [self._lasting(t, share) for t in cuts]))
        return found


def _between(places: Array, t: Array) -> Array:
    """(places + 1, nodes): which stretch each node lies in."""
    return np.sort(places).searchsorted(t) == np.arange(len(places) + 1)[:, None]


def _rounded(values: Array) -> Array:
    """Rounded, so that a change of units cannot reorder what is equal by symmetry."""
    return values.round(3)
