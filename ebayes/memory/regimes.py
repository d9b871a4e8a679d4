"""Fitting regimes: the usual search on the latest rows in order, and online EM on all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..chain import weighted
from ..data import Array, Rows
from ..dependence import Dependence, Markov
from ..families import Family, hellinger
from ..fitting import GAP, EStep, Fits, Problem, Turns, expect, maximise, run_em, transitions
from ..inference import match
from ..methods import Hathaway
from ..methods.hathaway import BATCH_ROUNDS, Ranked, Search
from ..methods.hathaway.effort import rounds_of
from ..prior import Prior
from ..schedule import Stage
from ..step import Choice, StageData, Step
from ..summary import Empirical, Sample
from .window import Window, evenly, price_of, random_weights

SEARCHED = 2048  # turns
MOST_STATES, MOST_SPIKES = 24, 6
CAUTION = 1.5  # more an atom, as for the single best member of a mixture
# Old rows were shared out under worse fits, so a row's weight grows as this power of its number.
RECENCY = 0.5
BETTER = 8.0  # in log-likelihood, and 1 more a parameter: by so much the latest rows overrule all
SAME, MOVED = 0.6, 2.0  # a Hellinger distance; and χ² a parameter, for an atom on the latest rows
ABSENT = 2.0  # rows
DRAWS, HIDDEN = 32, 2.0  # and how much more a count of moves varies, for the states being hidden
DORMANT_ROWS = 10.0  # that a regime from before a change is taken to last


class Grain(NamedTuple):
    """What all the rows have shown of their ties."""

    spikes: Rows
    resolution: Array | float
    least_scale: Array | float


@dataclass(frozen=True)
class InOrder(StageData):
    rows: Rows | None = None
    grain: Grain | None = None

    @classmethod
    def of(cls, family: Family, turns: Rows, grain: Grain, stage: Stage, seed: object) -> InOrder:
        summary, rng = Sample.of(evenly(turns[~turns.missing])), np.random.default_rng(seed)  # type: ignore[arg-type]
        return cls(family, summary, stage, rng, average=False, rows=turns, grain=grain)

    @cached_property
    def turns(self) -> Turns:
        assert self.rows is not None and self.grain is not None
        spikes = self.grain.spikes
        states = np.where(self.rows.missing, GAP, len(spikes))
        for i, spike in enumerate(spikes.columns):
            states[(self.rows.columns == spike).all(axis=1) & (states != GAP)] = i
        return Turns(states, len(spikes))

    @cached_property
    def empirical(self) -> Empirical:
        assert self.grain is not None
        states = self.turns.states
        return Empirical(
            self.summary.points()[states[states != GAP] == self.turns.spikes], *self.grain
        )

    @cached_property
    def problem(self) -> Problem:
        floor, width = self.charted(self.empirical.least_scale), self.interval
        # Intervals are slow to fit, and matter only where they are about as wide as an atom.
        spread = self.fits and self.family.spread(self.fits.member(0)[1], self.known).min()
        coarse = not spread or width > spread / 2
        floor = floor if coarse else np.maximum(floor, width / 2.5)
        return Problem(self.family, self.chart.rows, floor, width * coarse, turns=self.turns)


@dataclass(frozen=True, eq=False)
class Regimes:
    dependence: Markov
    price: float
    grain: Grain
    fits: Fits | None  # the search's candidates
    tally: Fits | None  # one fit, to all the rows; None if there are only spikes
    moves: Array  # its transitions' counts, the spikes first
    untallied: int = 0  # of the latest turns

    @classmethod
    def fitted(cls, window: Window, last: Regimes | None) -> Regimes:
        data, empirical = window.data, window.data.empirical.with_spikes(MOST_SPIKES)
        grain = Grain(empirical.spikes, empirical.resolution, empirical.least_scale)
        if last and not np.array_equal(last.grain.spikes.x, grain.spikes.x):
            last = None
        turns = window.since_change[-SEARCHED:]
        ordered = InOrder.of(data.family, turns, grain, data.stage, data.rng)
        if not len(ordered.empirical.rows):
            if last and last.tally:
                return last
            moves = ordered.turns.pairs(np.empty((1, 0, 0)))[0]
            return cls._of(ordered, data, None, None, moves)
        method = _plain(window.method)
        unsettled = window.urgent or not last or not last.fits
        search = method.search(
            replace(ordered, fits=(last and last.fits) or window.fits, order_changed=unsettled),
            MOST_STATES,
        )
        known = bool(last and last.fits)
        ranked = _searched(
            method, search, window.fits, known, rounds_of(search.data, last and last.fits)
        )
        at = ranked.at[[int(np.argmax(ranked.scores - CAUTION * ranked.at.fits.order))]].trimmed()
        fits = search.data.outward(ranked.at.fits)
        assert at.moves is not None
        tally, moves = search.data.outward(at.fits), at.moves[0]
        if last and last.tally and window.age > len(turns):
            tally, moves = last._challenged(search, at, window, method)
        return cls._of(search.data, data, fits, tally, moves)

    @classmethod
    def of_all(cls, window: Window, order: int | None) -> Regimes:
        """Fitted to all the turns at once. The search sees stretches of them."""
        data, turns, method = window.data, window.turns, _plain(window.method)
        empirical = data.empirical.with_spikes(0 if order else MOST_SPIKES)
        grain = Grain(empirical.spikes, empirical.resolution, empirical.least_scale)
        whole = InOrder.of(data.family, turns, grain, data.stage, data.rng)
        if not len(whole.empirical.rows):
            return cls.fitted(window, None)
        some = turns[np.arange(len(turns)) // 256 % (len(turns) // (2 * SEARCHED) + 1) == 0]
        part = InOrder.of(data.family, some, grain, data.stage, data.rng)
        fits = None
        for each, rounds in (part if len(part.empirical.rows) else whole, BATCH_ROUNDS), (whole, 0):
            search = method.search(replace(each, fits=fits or window.fits, batch=True), MOST_STATES)
            search = replace(search, order=order, max_order=order + 1) if order else search
            ranked = _searched(method, search, window.fits, bool(fits), rounds)
            best = 0 if order else int(np.argmax(ranked.scores - CAUTION * ranked.at.fits.order))
            at = ranked.at[[best]].trimmed()
            fits = search.data.outward(at.fits)
        assert at.moves is not None
        return cls._of(whole, data, fits, fits, at.moves[0])

    def chosen(self, choice: Choice, data: StageData) -> Choice:
        prior, spikes = self.dependence.prior, len(self.grain.spikes)
        distance = 0.0
        if self.tally is not None and len(data.empirical.rows):
            weights = prior.weights[: len(prior) - spikes]
            theta = data.chart.inward(prior.theta[: len(weights)])
            distance = data.band.distance(weights / weights.sum(), theta)
        return choice._replace(best=prior, prior=prior, distance=distance)

    def drawn(self, window: Window) -> list[Dependence]:
        """Each candidate near the leader, refitted to the latest rows under random weights."""
        turns, rng, stage = window.since_change[-SEARCHED:], window.data.rng, window.data.stage
        data = replace(
            InOrder.of(window.data.family, turns, self.grain, stage, rng), fits=self.tally
        )
        theta = None if self.tally is None else np.repeat(self.tally.theta, DRAWS, axis=0)
        if self.tally is not None and len(data.empirical.rows):
            problem = _plain(window.method).search(data).problem
            fit = replace(self.tally, theta=data.chart.inward(self.tally.theta))
            w = random_weights(rng, DRAWS + 1, len(problem.rows)) * problem.rows.w
            w[0] = problem.rows.w
            fits = run_em(problem, expect(problem, fit[[0] * len(w)], w), 4, 0.1, w).fits
            # With more rows than these, the errors are smaller in proportion.
            share = min(len(turns) / self.moves.sum(), 1.0) ** 0.5
            own, *drawn = data.chart.outward(fits.theta)
            theta = np.array(drawn) if share > 0.9 else self.tally.theta + share * (drawn - own)
        found: list[Dependence] = []
        for i in range(DRAWS):
            moves = rng.gamma(self.moves / HIDDEN + 1e-9) * HIDDEN
            tally = self.tally and theta is not None and _fit(theta[i], moves, self.tally)
            found.append(
                replace(
                    self._of(data, window.data, None, tally or None, moves).dependence, open=False
                )
            )
        return found

    def recorded(self, step: Step) -> Step:
        return replace(step, dependence=replace(self.dependence, prior=step.prior))

    def tallied(self, turns: Rows, method: Hathaway, stage: Stage, kept: float) -> Regimes:
        """After one step of online EM on the last of these turns. `kept` is what a half-life leaves."""
        family, tally, rest = self.dependence.prior.family, self.tally, replace(self, untallied=0)
        if tally is None or not self.untallied:
            return rest
        data = replace(
            InOrder.of(family, turns[-self.untallied :], self.grain, stage, 0), fits=tally
        )
        before, spikes = self.moves.sum(), len(self.grain.spikes)
        moves = self.moves * kept * (before / (before + self.untallied)) ** RECENCY
        if not len(data.empirical.rows):
            more = np.pad(data.turns.pairs(np.empty((1, 0, 0)))[0], (0, tally.weights.shape[1]))
            return rest._with(tally.theta[0], moves + more)
        problem = _plain(method).search(data).problem
        fit = replace(tally, theta=data.chart.inward(tally.theta), shrink=np.zeros(1))
        at = expect(problem, fit)
        assert at.moves is not None
        # A row far from every atom would drag one. The next search gives it an atom of its own.
        density = problem.log_density(at.log_mix[0])
        near = density > np.median(density) - 40 - 2 * problem.rows.columns.shape[1]
        resp = at.resp * np.tile(near, len(problem.nodes) // len(near))
        c = np.array([method.lowest_c(data)])
        new = maximise(replace(problem, turns=None), replace(fit, c=c), resp).theta[0]
        counts = moves.sum(axis=1)[spikes:], resp[0].sum(axis=1)
        share = counts[1] / (counts[0] + counts[1] + 1e-300)
        shares = np.hstack([np.diag(1 - share), np.diag(share)])
        old, new = tally.theta[0], data.chart.outward(new)
        theta = np.where(old == new, old, family.blend(np.vstack([old, new]), shares))
        return rest._with(theta, moves + at.moves[0])

    def _with(self, theta: Array, moves: Array) -> Regimes:
        assert self.tally is not None
        tally = _fit(theta, moves, self.tally)
        return replace(self, tally=tally, moves=moves)

    def _challenged(
        self, search: Search, at: EStep, window: Window, method: Hathaway
    ) -> tuple[Fits, Array]:
        """The fit to all the rows, unless the latest ones' own is far better for them."""
        assert self.tally is not None and at.moves is not None
        data, spikes = search.data, len(self.grain.spikes)
        theta = data.chart.inward(self.tally.theta)
        own = expect(search.problem, replace(self.tally, theta=theta, shrink=np.zeros(1)))
        present = own.resp[0].sum(axis=1) >= ABSENT
        gain = (at.log_mix[0] - own.log_mix[0]) @ search.problem.rows.w
        price = at.fits.theta.size + at.moves.size
        if gain < BETTER + price:
            done = self.tallied(window.turns, method, window.data.stage, 1.0)
            assert done.tally is not None
            return done.tally, done.moves
        new, counts = at.fits.theta[0], at.resp[0].sum(axis=1)
        apart = hellinger(data.family, new, theta[0], data.known)
        partner = match(1 - apart, 1 - SAME)
        same = (partner >= 0) & (
            8 * counts * apart[np.arange(len(new)), partner] ** 2 < MOVED * (new.shape[1] + 2)
        )
        absent = np.flatnonzero(~present & ~np.isin(np.arange(len(present)), partner))
        absent = absent[np.argsort(-self.tally.weights[0, absent])][: MOST_STATES - len(new)]
        atoms = np.where(same[:, None], self.tally.theta[0, partner], data.chart.outward(new))
        atoms = np.vstack([atoms, self.tally.theta[0, absent]])
        # Each state's counts go to its heir, so that it keeps the precision of all the rows.
        heirs = np.zeros((len(self.moves), spikes + len(atoms)))
        heirs[np.arange(spikes), np.arange(spikes)] = 1
        heirs[spikes + partner[same], spikes + np.flatnonzero(same)] = 1
        heirs[spikes + absent, spikes + len(new) + np.arange(len(absent))] = 1
        moves = heirs.T @ self.moves @ heirs + np.pad(at.moves[0], (0, len(absent)))
        return _fit(atoms, moves, at.fits), moves

    @classmethod
    def _of(
        cls,
        ordered: StageData,
        data: StageData,
        fits: Fits | None,
        tally: Fits | None,
        moves: Array,
    ) -> Regimes:
        assert isinstance(ordered, InOrder) and ordered.grain is not None
        spikes, k = len(ordered.grain.spikes), len(moves)
        matrix, gain = transitions(moves[None], np.ones((1, k), bool))
        matrix = np.roll(matrix[0], -spikes, (0, 1))  # a prior has its spikes last
        theta = [] if tally is None else [tally.theta[0]]
        theta += [ordered.prior(np.empty(0), np.empty(0)).theta] if spikes else []
        prior = weighted(Prior.of(data.family, np.ones(k), np.vstack(theta)), matrix)
        markov = Markov(prior=prior, transition=matrix, resolution=data.felt_interval(prior))
        price = price_of(prior, ordered.summary.n) + gain.item()
        return cls(markov, price, ordered.grain, fits, tally, moves)


def with_atoms(markov: Markov, prior: Prior) -> Markov:
    """For a prior that has further atoms after its own, which are seldom come to."""
    k, weights = len(markov.prior), prior.weights
    if len(prior) == k:
        return replace(markov, prior=prior)
    stay = 1 - 1 / DORMANT_ROWS
    matrix = stay * np.eye(len(prior)) + (1 - stay) * weights
    matrix[:k, :k] = markov.transition * (1 - matrix[:k, k:].sum(axis=1, keepdims=True))
    return replace(markov, prior=prior, transition=matrix)


def _plain(method: Hathaway) -> Hathaway:
    """A start's rows have no order."""
    return method.model_copy(
        update={"start": None, "max_order": min(method.max_order, MOST_STATES)}
    )


def _searched(
    method: Hathaway, search: Search, plain: Fits | None, known: bool, rounds: int
) -> Ranked:
    """From the last candidates, if `known`, and from the best fit that has no regard to order."""
    data, problem = search.data, search.problem
    parts = [own] if known and (own := method.starts(data)) else []
    if (rounds or data.batch) and plain and plain.order[0] <= search.max_order:
        plain = method.starts(replace(data, fits=Fits.join([plain[[0]]])))
        assert plain is not None
        parts.append(maximise(problem, plain, expect(problem, plain).resp))
    return search.run(Fits.join(parts) if parts else None, rounds)


def _fit(theta: Array, moves: Array, like: Fits) -> Fits:
    counts = moves.sum(axis=1)[-len(theta) :] + 1e-3
    transition = transitions(moves[None], np.ones((1, len(moves)), bool))[0]
    return Fits((counts / counts.sum())[None], theta[None], like.c, like.shrink, transition)
