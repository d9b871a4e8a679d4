"""What a rule loses beside one that knows the truth: by quadrature, or along rows in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from ..chain import Chain
from ..data import Array, Rows
from ..decision import Rule
from ..dependence import Dependence, Level, Markov
from ..inference import claims, log_density, match
from ..losses import Loss, Policy, ZeroOne
from ..losses.base import Targeted
from ..prior import Prior
from ..regression import Regression

EXACT_POINTS = 16_384  # an atom
TOO_RARE = 1e-4  # of a row, to count in an estimate: the regret is that of a row or more
RUN = 4  # rows in order, for each point that an atom would have
FEW = 64  # rows, on which to judge a rule that works out each one by itself


class Course(NamedTuple):
    """A way that rows may follow each other, and some rows that did."""

    prior: Prior
    dependence: Dependence | None
    turns: Rows
    regression: Regression | None = None


def simulated(truth: Prior | Chain, levels: Array, n: int) -> Course:
    rng = np.random.default_rng(0)
    known = rng.choice(levels, n)
    turns = Rows.of(truth.sample(n, rng, known), known).compact()
    if isinstance(truth, Prior):
        return Course(truth, None, turns)
    return Course(truth.prior, Markov.of(truth), turns)


class Runs:
    """Like `Risks`, where a row's action or its θ depends on the rows before it."""

    def __init__(self, courses: Sequence[Course], loss: Loss) -> None:
        self.courses, self.loss = courses, loss
        self._known: dict[tuple[int, int], list[tuple[slice | Array, Policy, Array, Array]]] = {}

    @property
    def bayes_risk(self) -> float:
        judged = (self._judged(i, self._size(None)) for i in range(len(self.courses)))
        return float(
            np.mean([np.concatenate([part[3] for part in each]).mean() for each in judged])
        )

    def regrets(self, rule: Rule, most: int | None = None) -> Array:
        size, regrets, decided = self._size(rule), [], {}
        for i, course in enumerate(self.courses[:most]):
            if (key := id(course.turns)) not in decided:  # draws share their rows
                decided[key] = rule.sketched(_asked(rule.dependence, course.turns, size))
            codes = decided[key]
            if isinstance(rule.loss, ZeroOne):
                codes = _translated(codes, rule.prior, course.prior)
            parts = self._judged(i, size)
            excess = [policy.expected(p, codes[index]) - least for index, policy, p, least in parts]
            regrets.append(max(np.concatenate(excess).mean(), 0.0))
        return np.array(regrets)

    def _size(self, rule: Rule | None) -> int:
        inner = getattr(self.loss, "loss", self.loss)
        called = not isinstance(inner, Targeted) or inner.target is not None
        levelled = any(
            each and (each.regression or isinstance(each.dependence, Level))
            for each in (rule, self.courses[0])
        )
        if (called and levelled) or (rule is not None and rule.prior is None):
            return FEW
        return 8 * FEW if levelled and inner.points > 5 else RUN * EXACT_POINTS

    def _judged(self, i: int, size: int) -> list[tuple[slice | Array, Policy, Array, Array]]:
        """The rows in groups, each with the true policy and posterior, and the least losses."""
        if (i, size) not in self._known:
            prior, dependence, turns, regression = self.courses[i]
            truth = Rule(prior, self.loss, dependence=dependence, regression=regression)
            parts = truth.parts(_asked(dependence, turns, size))
            self._known[i, size] = [
                (index, policy, p, policy.expected(p, policy.choose(p)))
                for index, policy, p in parts
            ]
        return self._known[i, size]


def _asked(dependence: Dependence | None, turns: Rows, size: int) -> Rows:
    """At most so many of the rows, past those that a filter needs to find its way."""
    rows = (dependence.followed(turns) if dependence else turns)[len(turns) // 8 :]
    rows = rows[~rows.missing]
    rows = rows[:: len(rows) // size + 1]
    return replace(rows, w=np.ones(len(rows)))


class Risks:
    """Priors to judge a rule under, each with the points and weights that integrate over it."""

    def __init__(
        self, priors: Sequence[Prior], loss: Loss, levels: Array, points: int, thinner: int = 1
    ) -> None:
        rng = np.random.default_rng(0)
        self.priors, self.rare = priors, TOO_RARE * (points < EXACT_POINTS)
        self._sampled = loss, levels, RUN * points
        self.each = [_quadrature(prior, levels, points // thinner, rng) for prior in priors]
        self.rows = Rows.join(self.each)
        self.policies = [loss.bind(prior) for prior in priors]
        self.posteriors = [claims(prior, r) for prior, r in zip(priors, self.each, strict=True)]
        self.least = [
            policy.expected(posterior, policy.choose(posterior))
            for policy, posterior in zip(self.policies, self.posteriors, strict=True)
        ]

    @property
    def bayes_risk(self) -> float:
        return float(np.mean([v @ rows.w for v, rows in zip(self.least, self.each, strict=True)]))

    def regrets(self, rule: Rule, most: int | None = None) -> Array:
        if rule.dependence is not None or rule.regression is not None:
            return self._runs.regrets(rule, most)
        *ends, last = np.cumsum([len(rows) for rows in self.each[:most]])
        codes, regrets = np.split(rule.sketched(self.rows[:last], self.rare), ends), []
        naming = isinstance(rule.loss, ZeroOne)
        for i, prior in enumerate(self.priors[:most]):
            actions = _translated(codes[i], rule.prior, prior) if naming else codes[i]
            excess = self.policies[i].expected(self.posteriors[i], actions) - self.least[i]
            regrets.append(max(excess @ self.each[i].w, 0.0))
        return np.array(regrets)

    @cached_property
    def _runs(self) -> Runs:
        loss, levels, n = self._sampled
        return Runs([simulated(prior, levels, n) for prior in self.priors], loss)


def _translated(codes: Array, source: Prior | None, prior: Prior) -> Array:
    """Atoms named under `source`. Ids are arbitrary, so each answers to the nearest free one."""
    if source is None:
        return np.full(len(codes), prior.weights.argmax())
    shared = prior.family.affinity(source.theta, prior.theta, prior.family.default_known or 1.0)
    return match(shared * np.sqrt(np.outer(source.weights, prior.weights)), 0.0)[codes]


def _quadrature(prior: Prior, levels: Array, points: int, rng: np.random.Generator) -> Rows:
    """Up to `points` points an atom, with weights that sum to 1 over all."""
    points >>= (len(prior) // 6).bit_length()
    family, size, parts = prior.family, max(points // len(levels), 8), []
    for known in levels.tolist():
        if family.multivariate:
            u = qmc.Sobol(prior.dimension, rng=rng).random(size).clip(1e-12, 1 - 1e-12)
            w = np.ones(size)
        else:
            scores = (np.arange(size) + rng.random()) * 14 / size - 7
            u, w = special.ndtr(scores), np.exp(-(scores**2) / 2)
        rows = None
        if family.discrete and not family.multivariate:
            rows = _support(prior, known, 2 * size * len(prior))
        if rows is None:
            x = family.quantile(prior.theta, u, known)
            w = np.outer(prior.weights, w).ravel()
            rows = Rows(x.reshape(-1, *x.shape[2:]), w=w, known=known)
        parts.append(replace(rows, w=rows.w / rows.w.sum() / len(levels)))
    return Rows.join(parts)


def _support(prior: Prior, known: float, most: int) -> Rows | None:
    """Every likely count with its probability, if there are not too many."""
    ends = prior.family.quantile(prior.theta, np.array([1e-12, 1 - 1e-12]), known)
    if np.ptp(ends) > most:
        return None
    x = np.arange(ends.min(), ends.max() + 1)
    return Rows(x, w=np.exp(log_density(prior, Rows.of(x, known))), known=known)
