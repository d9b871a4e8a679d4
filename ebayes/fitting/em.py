"""EM on many mixtures at once. They are stacked in one array, padded with atoms of weight 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data import TINY, Array, Rows
from ..families import Constraint, Family, Vectors, searched
from ..inference import Claims, log_interval
from ..inference.filtering import Smoothed
from .transitions import Turns, transitions

# Gauss–Legendre points across a rounding interval.
OFFSETS, SHARES = np.array([-1, 0, 1]) * np.sqrt(0.15), np.array([5, 8, 5]) / 18
type Member = tuple[Array, Array]  # weights and atoms
FAR = 1e3  # times the range of the rows
LEAST_COUNT = 1e-9  # of the lightest row; an atom that holds less is dropped


@dataclass(frozen=True)
class Problem:
    """The rows to fit, and what is known about the fit beforehand."""

    family: Family
    rows: Rows
    floor: Array | float = 0.0  # the least standard deviation
    resolution: float = 0.0  # if set, each row stands for an interval this wide
    pseudo_count: float = 0.0  # added to each atom's count, which draws the weights together
    min_weight: float = 0.0
    correction: tuple[Array, Array] | None = None  # added to each fit's counts and sums
    pins: Array | None = None  # (fixed, p): the first atoms' known parameters; NaN where free
    steps: Array | None = None  # what each of several columns is rounded to; 0 if it is not
    turns: Turns | None = None  # if given, the rows are in order, and θ follows a Markov chain

    @cached_property
    def nodes(self) -> Rows:
        """The points that responsibilities refer to: the rows, or three across each interval."""
        rows = self.rows
        if not self.resolution:
            return rows.reused()
        low, high = self.family.support
        start = np.maximum(rows.x - self.resolution / 2, low)
        width = np.minimum(rows.x + self.resolution / 2, high) - start
        x = start + width * (0.5 + OFFSETS[:, None])
        return replace(Rows.join([rows] * 3), x=x.ravel(), w=np.outer(SHARES, rows.w).ravel())

    @cached_property
    def least_count(self) -> float:
        return LEAST_COUNT * float(self.rows.w.min())

    @cached_property
    def origin(self) -> Array | None:
        """A value of each column that lies so far from 0 that its atoms lose digits."""
        if not self.family.located:
            return None
        x = self.rows.columns[:: len(self.rows) // 32 + 1]
        low, high = np.fmin.reduce(x), np.fmax.reduce(x)
        far = np.abs(low) > FAR * (high - low)
        return np.where(far, low, 0) if (far & (high > low)).any() else None

    @property
    def fixed(self) -> int:
        return 0 if self.pins is None else len(self.pins)

    def pinned(self, theta: Array) -> Array:
        """θ (..., k, p), changed in place to have the parameters that are known."""
        if self.pins is not None:
            np.copyto(theta[..., : self.fixed, :], self.pins, where=~np.isnan(self.pins))
        return theta

    def log_likelihoods(self, theta: Array) -> tuple[Array, Array | None]:
        """(..., k, rows), and for intervals how each row is shared among its nodes."""
        log = self.family.log_kernel(theta, self.nodes)
        if not self.resolution:
            return log, None
        log += self.family.log_base(self.nodes)
        within = Claims(log.reshape(*log.shape[:-1], 3, -1), SHARES[:, None])
        log = log_interval(self.family, theta, self.rows, self.resolution, within.log_marginal)
        return log, within.probabilities

    def by_mass(self, fits: Fits, resp: Array, rounded: bool) -> Claims | None:
        """The posterior under the family's `log_mass`, where that is not its density."""
        if self.steps is None or not (vectors := self.family.ability(Vectors)):
            return None
        log = vectors.log_mass(fits.theta, self.rows, resp, self.steps if rounded else None)
        return None if log is None else Claims(log, fits.weights[..., None])

    def log_density(self, log_mix: Array) -> Array:
        """Of the rows, from an E-step's `log_mix`."""
        return log_mix if self.resolution else log_mix + self.family.log_base(self.rows)

    def by_row(self, resp: Array) -> Array:
        """Responsibilities summed over each row's nodes."""
        return resp.reshape(*resp.shape[:-1], 3, -1).sum(axis=-2) if self.resolution else resp


@dataclass(frozen=True, eq=False)
class Fits:
    """S mixtures of at most k atoms, each under its own constraint."""

    weights: Array  # (S, k)
    theta: Array  # (S, k, p)
    c: Array  # (S,)
    shrink: Array  # (S,)
    transition: Array | None = None  # (S, states, states) of a chain; the atoms are its last states

    @classmethod
    def of(cls, weights: Array, theta: Array, c: float = 1.0, shrink: float = 0.0) -> Fits:
        """A stack of one."""
        return cls(weights[None], theta[None], np.array([c]), np.array([shrink]))

    @property
    def order(self) -> Array:
        return (self.weights > 0).sum(axis=1)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Array | Sequence[int]) -> Fits:
        return Fits(*_each(self, index))

    def member(self, s: int) -> Member:
        """The weights and atoms of one fit."""
        used = self.weights[s] > 0
        return self.weights[s, used], self.theta[s, used]

    @classmethod
    def join(cls, parts: Sequence[Fits]) -> Fits:
        """One stack, no wider than its largest fit."""
        size, k = sum(map(len, parts)), max(part.weights.shape[1] for part in parts)
        weights, theta = np.zeros((size, k)), np.empty((size, k, parts[0].theta.shape[2]))
        start = 0
        for part in parts:
            block, width = slice(start, start + len(part)), part.weights.shape[1]
            weights[block, :width], theta[block, :width] = part.weights, part.theta
            theta[block, width:] = part.theta[:, :1]
            start += len(part)
        order = np.argsort(weights == 0, axis=1, kind="stable")
        index = np.arange(size)[:, None], order[:, : (weights > 0).sum(axis=1).max()]
        c, shrink = (np.concatenate([getattr(p, name) for p in parts]) for name in ("c", "shrink"))
        if parts[0].transition is None:
            return cls(weights[index], theta[index], c, shrink)
        spikes = parts[0].transition.shape[1] - parts[0].weights.shape[1]
        transition, start = np.zeros((size, spikes + k, spikes + k)), 0
        for part in parts:
            assert part.transition is not None
            width = part.transition.shape[1]
            transition[start : (start := start + len(part)), :width, :width] = part.transition
        states = np.hstack([np.tile(np.arange(spikes), (size, 1)), spikes + index[1]])
        transition = transition[index[0][..., None], states[..., None], states[:, None]]
        return cls(weights[index], theta[index], c, shrink, transition)


@dataclass(frozen=True, eq=False)
class EStep:
    """Fits with their E-step."""

    fits: Fits
    resp: Array  # (S, k, nodes): posterior probability × weight
    log_mix: Array  # (S, rows): the log mixture density, less the family's base
    value: Array  # (S,): the log-likelihood, plus what shrinkage adds
    moves: Array | None = None  # (S, states, states): a chain's expected transitions

    def __getitem__(self, index: Array | Sequence[int]) -> EStep:
        return EStep(*_each(self, index))

    def trimmed(self) -> EStep:
        """Without the last columns of padding."""
        fits, k = self.fits, np.flatnonzero(self.fits.weights.any(axis=0))[-1] + 1
        kept = slice(k - fits.weights.shape[1] or None)
        transition, moves = (
            v if v is None else v[:, kept, kept] for v in (fits.transition, self.moves)
        )
        weights, theta = fits.weights[:, kept].copy(), fits.theta[:, kept].copy()
        fits = Fits(weights, theta, fits.c, fits.shrink, transition)
        return EStep(fits, self.resp[:, kept], self.log_mix, self.value, moves)


def expect(problem: Problem, fits: Fits, w: Array | None = None) -> EStep:
    """The E-step. `w` (S, rows) gives each fit row weights of its own."""
    resp, moves, densities = _responsibilities(problem, fits, w)
    log_mix = densities()
    value = np.vecdot(log_mix, problem.rows.w if w is None else w)
    if fits.shrink.any():
        constraint = Constraint(fits.c, fits.shrink, problem.floor)
        value = value + problem.family.log_prior(fits.theta, fits.weights, constraint)
    if problem.pseudo_count:
        even = np.where(fits.weights > 0, fits.weights * fits.order[:, None], 1)
        value = value + problem.pseudo_count * np.log(even).sum(axis=1)
    return EStep(fits, resp, log_mix, value, moves)


def maximise(problem: Problem, fits: Fits, resp: Array, moves: Array | None = None) -> Fits:
    """The M-step."""
    counts, sums = resp.sum(axis=2), searched(problem.family, fits.theta, problem.nodes, resp)
    if problem.correction is not None:
        counts, sums = counts + problem.correction[0], sums + problem.correction[1]
    used = (fits.weights > 0) & (counts >= np.minimum(problem.least_count, counts.max(1)[:, None]))
    counts, constraint = counts * used, Constraint(fits.c, fits.shrink, problem.floor)
    if problem.pins is not None:  # a fixed atom stays, even with no rows
        used[:, : problem.fixed] = True
        counts = np.maximum(counts, problem.least_count * used)
        held = np.zeros(fits.theta.shape[1:], bool)
        held[: problem.fixed] = ~np.isnan(problem.pins)
        constraint = replace(constraint, held=held)
    theta = problem.family.maximise(fits.theta, counts, sums * used[..., None], constraint)
    theta = problem.pinned(theta)
    weights = counts + problem.pseudo_count * used
    weights /= weights.sum(axis=1, keepdims=True)
    if problem.min_weight:
        weights = _raised(weights, problem.min_weight)
    new = Fits(weights, np.where(used[..., None], theta, fits.theta), fits.c, fits.shrink)
    if (turns := problem.turns) is None:
        return new
    moves = turns.pairs(problem.by_row(resp)) if moves is None else moves
    states = turns.used(weights)
    return replace(new, transition=transitions(moves * states[:, None], states)[0])


def run_em(
    problem: Problem, at: EStep, cycles: int, tolerance: float = 0.0, w: Array | None = None
) -> EStep:
    """Run EM until no fit gains `tolerance` in a cycle of three passes.

    Each cycle is SQUAREM (Varadhan and Roland, 2008), applied to the responsibilities rather than
    to θ: they are free of units and of the family, and the M-step keeps every result feasible.
    """
    if problem.origin is None or not cycles:
        return _accelerated(problem, at, cycles, tolerance, w)
    # A leap magnifies the rounding of θ, so it is taken about the rows' own origin.
    rows, fits = problem.rows, at.fits
    shift = np.pad(problem.origin, (0, fits.theta.shape[2] - len(problem.origin)))
    pins = None if problem.pins is None else problem.pins - shift
    centred = replace(problem, rows=replace(rows, x=rows.x - problem.origin), pins=pins)
    at = expect(centred, replace(fits, theta=fits.theta - shift), w)
    at = _accelerated(centred, at, cycles, tolerance, w)
    return replace(at, fits=replace(at.fits, theta=problem.pinned(at.fits.theta + shift)))


def _accelerated(
    problem: Problem, at: EStep, cycles: int, tolerance: float, w: Array | None
) -> EStep:
    scale = 1 / problem.nodes.w
    for _ in range(cycles):
        once = maximise(problem, at.fits, at.resp, at.moves)
        resp, moves, _ = _responsibilities(problem, once, w)
        twice = expect(problem, maximise(problem, once, resp, moves), w)
        r = resp - at.resp
        v = np.subtract(twice.resp, resp, out=resp)
        v -= r
        sizes = [np.einsum("skm,skm->sm", u, u) @ scale for u in (r, v)]
        alpha = np.clip(np.sqrt(sizes[0] / (sizes[1] + TINY)), 1, 50)[:, None, None]
        v *= alpha * alpha
        r *= 2 * alpha
        v += r
        v += at.resp
        np.maximum(v, 0.1 * twice.resp, out=v)
        if moves is not None and at.moves is not None and twice.moves is not None:
            first, second = moves - at.moves, twice.moves - 2 * moves + at.moves
            moves = np.maximum(at.moves + alpha * (2 * first + alpha * second), 0.1 * twice.moves)
        leap = expect(problem, maximise(problem, twice.fits, v, moves), w)
        # Under a correction the sample's own likelihood is not what is being raised.
        worse = ~(leap.value >= twice.value) & (problem.correction is None)
        if worse.any():
            for new, old in zip(_fitted(leap), _fitted(twice), strict=True):
                new[worse] = old[worse]
        gain, at = np.abs(leap.value - at.value).max(), leap
        if problem.correction is not None:  # what is left to gain, at EM's rate of 1 − 1/α
            gain = ((alpha**2 * (1 - 1 / alpha) ** 4).ravel() * sizes[0]).max()
        if gain < tolerance:
            break
    return at


def _each(stack: Fits | EStep, index: Array | Sequence[int]) -> list[Any]:
    return [None if part is None else part[index] for part in vars(stack).values()]


def _fitted(at: EStep) -> list[Array]:
    fits = at.fits
    parts = fits.weights, fits.theta, fits.transition, at.resp, at.log_mix, at.value, at.moves
    return [part for part in parts if part is not None]


def constrained(fits: Fits, c: float, shrink: float) -> Fits:
    return replace(fits, c=np.full(len(fits), c), shrink=np.full(len(fits), shrink))


def _responsibilities(
    problem: Problem, fits: Fits, w: Array | None
) -> tuple[Array, Array | None, Callable[[], Array]]:
    """With a chain's moves, and the rows' log densities if they are asked for."""
    log, within = problem.log_likelihoods(fits.theta)
    posterior: Claims | Smoothed
    if problem.turns is None or fits.transition is None:
        posterior, moves = Claims(log, fits.weights[..., None]), None
    else:
        posterior = problem.turns.smoothed(log, fits.weights, fits.transition)
        moves = posterior.moves
    resp = posterior.probabilities
    w = problem.rows.w if w is None else w[:, None]
    resp *= w
    # Plain maximum likelihood aside, atoms must not slide off their groups onto a flag's levels.
    if fits.shrink.any() and (better := problem.by_mass(fits, resp, rounded=False)):
        resp = better.probabilities * w
    if within is not None:
        resp = (within * resp[:, :, None]).reshape(*resp.shape[:2], -1)
    return resp, moves, lambda: posterior.log_marginal


def _raised(weights: Array, least: float) -> Array:
    """The most likely weights that are all at least `least`."""
    used = weights > 0
    held = np.zeros(weights.shape, bool)
    while (low := used & ~held & (weights < least)).any():
        held |= low
        free = weights * ~held
        room = 1 - least * held.sum(axis=1, keepdims=True)
        weights = np.where(held, least, free * room / (free.sum(axis=1, keepdims=True) + TINY))
    return weights
