"""A prior of its own for each row, from what is known of the row before it is seen."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..dependence.base import Compiled, normal_scores, scores_between
from ..families import Family
from ..families.base import ARRAYS
from ..inference import Belief, Claims, log_likelihoods
from ..inference.belief import next_points
from ..losses import Loss, NextObservation, Policy
from ..prior import Prior
from .history import DECAYS, LAGS, Baseline, no_history
from .laws import LAWS, Law
from .likelihood import Frame, with_wild
from .terms import Term, each_at, inputs_of

SHIFT, WIDTH, DOUBT, LOGITS = range(4)  # the lines of a term's table; each part has a logit
HALO = 1.4  # times as wide as a part inside it
VALUES = 48  # of the next observation, for each part
NARROWER, CHANCES = np.array([-1.5, 0.0, 1.5]), np.array([2, 5, 2]) / 9  # points for a normal


class Priors(NamedTuple):
    """Of m rows. The means and widths are those of the free parts."""

    weights: Array  # (K + 1, m); the last is that of a wild θ
    means: Array
    widths: Array
    doubts: Array  # the variance of each place, as an estimate
    gains: Array | float  # the share of a row's error that would last in its θ


@dataclass(frozen=True, eq=False)
class Regression(Compiled):
    """Fixed `atoms`, then free parts. A row's inputs tilt the weights, and move and widen the rest.

    With no free part it only weighs the atoms of Gₙ afresh.
    """

    family: Family
    atoms: Prior | None
    parts: Array  # (3, K): the place, log width and log weight of each, for an average row
    errors: Array  # (3, K): their standard errors
    frame: Frame
    terms: tuple[Term, ...] = ()  # of a row's se, exposure or trials, and its features
    lags: tuple[Term, ...] = ()  # of its histories
    baseline: Baseline | None = None
    known: float = 1.0  # a typical se, exposure or trials
    resolution: float = 0.0
    sharp: bool = False  # is θ at a part's very place, and not spread round it?
    parameters: int = 0  # that were free

    @property
    def fixed(self) -> int:
        return 0 if self.atoms is None else len(self.atoms)

    @property
    def moves(self) -> bool:
        """Has it any free part?"""
        return self.parts.shape[1] > self.fixed

    @property
    def uses_units(self) -> bool:
        size = LAGS * len(self.baseline.centre) if self.baseline else 0
        return any(term.column < size for term in self.lags)

    @property
    def law(self) -> Law:
        return LAWS[type(self.family)]

    def lines(self, rows: Rows) -> Array:
        """The terms' tables at these rows, added up. The doubts are added as variances."""
        inputs = inputs_of(self.family, rows)
        tables, lines = (
            [each_at(self.terms, inputs)],
            np.zeros((LOGITS + self.parts.shape[1], len(rows))),
        )
        if self.lags and self.baseline is not None:
            tables.append(each_at(self.lags, self.baseline.lags(_history(rows), inputs)))
        for table in (each for some in tables for each in some):
            table[DOUBT] *= table[DOUBT]
            lines += table
        return lines

    def priors(self, rows: Rows) -> Priors:
        lines, gains = self.lines(rows), np.zeros(1)
        if self.lags and self.moves and self.sharp:
            gains = self._gains(_history(rows), inputs_of(self.family, rows), self._known(rows))
        weights = with_wild(self.parts[2][:, None] + lines[LOGITS:], self.frame.wild)
        places, widths = self.parts[:2, self.fixed :, None] + lines[:DOUBT, None]
        doubts = np.square(self.errors[0, self.fixed :, None]) + lines[DOUBT]
        means = self.law.mean(places) if self.moves else places
        return Priors(weights, means, self.frame.widths(widths), doubts, gains)

    def weights(self, rows: Rows) -> Array:
        """(K, m)"""
        return self.priors(rows).weights[:-1] / (1 - self.frame.wild)

    def posterior(self, rows: Rows, priors: Priors) -> Claims:
        """Over the parts, and then a wild θ. Its marginal is the row's whole log density."""
        said, logs = self._said(rows), []
        if self.atoms is not None:
            logs.append(log_likelihoods(self.atoms, rows, whole=True))
        if self.moves:
            law, x, known = self.law, np.where(said, rows.x, 1.0), self._known(rows)
            with np.errstate(over="ignore", invalid="ignore"):
                own = law.log_density(ARRAYS, x, known, priors.means, priors.widths)
                own = np.fmax(own + law.log_base(x, known), -1e300)
                logs += [own, np.fmax(self.frame.log_wild(law, x, known), -1e299)[None]]
        else:
            logs.append(np.full((1, len(rows)), -np.inf))
        log = np.concatenate(logs)
        log[:-1, ~said], log[-1, ~said] = 0, -np.inf
        return Claims(log, priors.weights)

    def log_density(self, rows: Rows) -> Array:
        return self.posterior(rows, self.priors(rows)).log_marginal * self._said(rows)

    def scores(self, rows: Rows, first: int) -> Array:
        """Independent standard normals, if the rows are as predicted."""
        half = 0.5 if self.family.discrete else self.resolution / 2
        if not self.moves:
            assert self.atoms is not None
            return normal_scores(self.atoms, self.weights(rows), rows, half, first)
        priors, rows = self.priors(rows), self.family.scorable(rows)

        def cdf(x: Array) -> Array:
            if self.family.discrete:
                x = np.floor(x)
            each = self.law.cdf(x, self._known(rows), priors.means, priors.widths)
            if self.atoms is not None:
                each = np.vstack([self.family.cdf(self.atoms.theta, x, rows.known), each])
            return reduce(np.add, priors.weights[:-1] * each) / (1 - self.frame.wild)

        below = cdf(rows.x - half)
        return scores_between(below, cdf(rows.x + half) if half else below, first)

    def believed(self, rows: Rows, priors: Priors | None = None) -> Belief:
        """The last hump is that of a wild θ."""
        priors = priors or self.priors(rows)
        law, said, known = self.law, self._said(rows), self._known(rows)
        shares, f, tau = self.posterior(rows, priors).probabilities, priors.means, priors.widths
        if self.family.noiseless and (exact := said & (known == 0)).any():  # θ is the row itself
            shares[:, exact] = np.arange(len(shares))[:, None] == len(shares) - 1
        usual = np.average(f, 0, priors.weights[self.fixed : -1] + TINY)
        x = np.where(said, rows.x.clip(-1e150, 1e150), usual * known if law.counts else usual)
        slope, own = law.slope(f), law.mean(law.own(x, known)[0])
        noise = slope * np.sqrt(tau * tau + law.noise(known, f))
        if self.sharp:
            share = priors.gains * said + 0 * f
            mean = f + share * ((x / known if law.counts else x) - f)
            sd, noise = (
                noise * np.sqrt(priors.gains * (1 - share)),
                noise * np.sqrt(1 - priors.gains),
            )
            unsure = np.average(noise / slope, 0, priors.weights[self.fixed : -1] + TINY)
            own, unsure = (usual, 0 * unsure) if self.haloed else (own, unsure * law.slope(own))
        else:
            share, mean, sd = law.updated(x, known, f, tau)
            share, mean, sd = share * said, np.where(said, mean, f), np.where(said, sd, tau * slope)
            unsure = np.sqrt(law.noise(known, own)) * law.slope(own)
        sd = np.hypot(sd, (1 - share) * law.slope(mean) * np.sqrt(priors.doubts))
        parts: list[tuple[Array, ...]] = [
            (mean, sd, noise),
            (own[None], unsure[None], noise.max(axis=0)[None]),
        ]
        if self.atoms is not None:
            theta, ones = self.atoms.theta, np.ones(len(rows))
            fixed = self.family.targets(theta), np.zeros(self.fixed), self.family.spread(theta, 1.0)
            parts.insert(0, tuple(np.outer(v, ones) for v in fixed))
        return Belief(shares, *(np.concatenate(v)[..., None] for v in zip(*parts, strict=True)))

    def doubted(self, rows: Rows) -> Belief:
        """Each free part as three, since its width is an estimate too."""
        if self.sharp:
            return self.believed(rows)
        priors, free = self.priors(rows), slice(self.fixed, -1)
        errors = np.minimum(self.errors[1, self.fixed :], 1.0)
        factors = np.exp(np.outer(errors, NARROWER)).reshape(-1, 1)
        weights = (priors.weights[free, None] * CHANCES[:, None]).reshape(-1, len(rows))
        weights = np.vstack([priors.weights[: self.fixed], weights, priors.weights[-1:]])
        means, widths, doubts = (v.repeat(len(CHANCES), axis=0) for v in priors[1:4])
        return self.believed(rows, Priors(weights, means, widths * factors, doubts, 0.0))

    def policy(self, loss: Loss, rows: Rows) -> Policy:
        """For these rows alone, each against its own belief."""
        belief = self.believed(rows)
        if isinstance(loss, NextObservation):
            return loss.loss.each(self._next(belief, loss.next_known(self.family)))
        return loss.on_belief(belief, self.family) or belief.policy(loss, self.family)

    def drawn(self, rng: np.random.Generator) -> Regression:
        """One that the rows leave plausible. Each term is off by its standard error."""

        def moved(term: Term) -> Term:
            table = term.table.copy()
            signs = rng.normal(size=table.shape[1] if term.knots is None else 1)
            table[SHIFT] += table[DOUBT] * signs * np.where(table[SHIFT] < 0, -1, 1)
            table[DOUBT] = 0
            return term._replace(table=table)

        parts = self.parts + np.minimum(self.errors, [[np.inf], [1], [1]]) * rng.normal(
            size=self.parts.shape
        )
        terms, lags = (tuple(map(moved, some)) for some in (self.terms, self.lags))
        return replace(self, parts=parts, errors=0 * self.errors, terms=terms, lags=lags)

    def _next(self, belief: Belief, known: float) -> Any:
        """Values of a further row at each row's θ. Each stands for those that are nearest to it."""
        law, discrete = self.law, self.family.discrete
        f, sd, noise = (v[:, None, :, 0] for v in belief[1:])
        f = law.mean(law.place(f))
        floor = law.noise(known, f)
        squares = np.square(sd / law.slope(f))
        if law.free:
            squares += np.maximum(np.square(noise / law.slope(f)) - floor, 0)
        tau = np.sqrt(squares).clip(self.frame.narrowest, self.frame.widest)
        z = np.sinh(np.linspace(-2.5, 2.5 if law.link.unit == np.inf else 3, VALUES))[:, None]
        values = f + z * law.slope(f) * np.sqrt(tau * tau + floor)
        if discrete:
            values = (
                (values * known).round().clip(0, known if self.family.known == "trials" else None)
            )
        values = values.clip(*self.family.support)
        edges = (values[:, 1:] + values[:, :-1]) / 2
        below = law.cdf(np.floor(edges) if discrete else edges, known, f, tau)
        chances = np.diff(below, axis=1, prepend=0, append=1).clip(0) * belief.shares[:, None]
        size = -1, values.shape[2]
        return next_points(values.reshape(size)[..., None], chances.reshape(size), self.family)

    def _gains(self, history: Array, inputs: Array, known: Any) -> Array:
        """How far a row would move the forecast of the next. That much of it is θ's."""
        assert self.baseline is not None and self.baseline.worths is not None
        usual = self.baseline.usual(inputs)[:, None]
        own = np.reshape(self.law.weight(known), (-1, 1, 1))
        doubts = self.baseline.doubts(usual, self.baseline.worths)
        shares = own / (own + doubts + DECAYS * history[..., 1, 0])
        return np.einsum("mhk,hk->m", shares, self.lag_slopes).clip(0, 0.98)

    @cached_property
    def lag_slopes(self) -> Array:
        """(2, DECAYS): of the place, in each credibility estimate."""
        slopes = np.zeros((2, LAGS))
        for column, knots, table in self.lags:
            assert knots is not None
            slopes.flat[column] = (table[SHIFT, -3] - table[SHIFT, 1]) / (knots[-2] - knots[1])
        return slopes[:, :-1]

    @cached_property
    def haloed(self) -> bool:
        """Has the noise shown heavy tails? Then a far row is no sign of a new θ."""
        places, widths = self.parts[0, self.fixed :], self.frame.widths(self.parts[1, self.fixed :])
        inside = np.abs(places - places[:, None]) < widths[:, None]
        return self.family.law == ("cauchy",) or (inside & (widths[:, None] > HALO * widths)).any()

    def _said(self, rows: Rows) -> Array:
        return ~rows.missing & ((rows.known > 0) | self.family.noiseless)

    def _known(self, rows: Rows) -> Array:
        return np.where(self._said(rows), rows.known, self.known)


def _history(rows: Rows) -> Array:
    return no_history(rows) if rows.history is None else rows.history
