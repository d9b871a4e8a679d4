"""Regret: exact under a known G, estimated under plausible ones, and realised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from .data import Array, Rows
from .decision import Rule
from .inference import claims, log_density, match
from .losses import Loss, ZeroOne
from .prior import Prior

DRAWS, WORST = 60, 4
EXACT_POINTS = 16_384  # an atom
TOO_RARE = 1e-4  # of a row, to count in an estimate: the regret is that of a row or more
LEVEL = 0.94  # of the draws, for a 90% bound: they miss some of the doubt about structure


class Realised(NamedTuple):
    """Mean losses over the rows that were passed to `record`."""

    paid: float
    predicted: float
    n: float


class Ledger(NamedTuple):
    paid: float = 0.0
    predicted: float = 0.0
    n: float = 0

    def plus(self, paid: float, predicted: float, w: float = 1) -> Ledger:
        return Ledger(self.paid + w * paid, self.predicted + w * predicted, self.n + w)

    @property
    def realised(self) -> Realised | None:
        return Realised(self.paid / self.n, self.predicted / self.n, self.n) if self.n else None


class Period(NamedTuple):
    """The rule of step j, which took over at count n and decided `rows` rows. Step 0 has no Gₙ."""

    j: int
    n: float
    rows: float
    regret: float
    upper: float
    cumulative: float


class Segment(NamedTuple):
    """The rows up to the count `end`, which came from a G that no longer holds."""

    end: float
    prior: Prior


class Risks:
    """Priors to judge a rule under, each with the points and weights that integrate over it."""

    def __init__(self, priors: Sequence[Prior], loss: Loss, levels: Array, points: int) -> None:
        rng = np.random.default_rng(0)
        self.priors, self.rare = priors, TOO_RARE * (points < EXACT_POINTS)
        self.each = [_quadrature(prior, levels, points, rng) for prior in priors]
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
        *ends, last = np.cumsum([len(rows) for rows in self.each[:most]])
        codes, regrets = np.split(rule.sketched(self.rows[:last], self.rare), ends), []
        naming = isinstance(rule.loss, ZeroOne)
        for i, prior in enumerate(self.priors[:most]):
            actions = _translated(codes[i], rule.prior, prior) if naming else codes[i]
            excess = self.policies[i].expected(self.posteriors[i], actions) - self.least[i]
            regrets.append(max(excess @ self.each[i].w, 0.0))
        return np.array(regrets)


@dataclass(frozen=True, repr=False)
class Regret:
    """Each figure is worked out when it is first asked for. Before any row, each is NaN."""

    source: str  # "exact" or "estimated"
    realised: Realised | None
    since: float  # where `history` and `cumulative` start: 0, a merge, or the oldest step kept
    _rules: Sequence[tuple[int, float, Rule]]  # each with its stage, and the count it began at
    _n: float
    _priors: Sequence[Prior]
    _levels: Array  # equally likely values of se, exposure or trials
    _segments: Sequence[Segment] = ()
    _extremes: Sequence[Prior] = ()  # that the rows cannot rule out, though no draw comes near

    @property
    def bayes_risk(self) -> float:
        return self._risks.bayes_risk if self._priors else np.nan

    @property
    def current(self) -> float:
        """The regret a row of the rule in force."""
        return float(self._current.mean())

    @property
    def upper(self) -> float:
        """The worst regret that the rows cannot rule out, a 90% bound; `current` when exact."""
        return self._upper(self._current, self._rules[-1][2])

    @property
    def cumulative(self) -> float:
        return sum(rows * float(regrets.mean()) for rows, regrets, _ in self._judged if rows)

    @cached_property
    def history(self) -> tuple[Period, ...]:
        """Every rule so far, judged by what is now known of the G that its rows came from."""
        periods, total = [], 0.0
        for (j, start, rule), (rows, regrets, now) in zip(self._rules, self._judged, strict=True):
            mean = float(regrets.mean())
            total += rows * mean if rows else 0.0
            upper = self._upper(regrets, rule if now else None)
            periods.append(Period(j, start, rows, mean, upper, total))
        return tuple(periods)

    @cached_property
    def _judged(self) -> list[tuple[float, Array, bool]]:
        """For each rule: its rows, its regrets under the draws, and whether its G still holds."""
        rules, judged = self._rules, []
        ends = [*(n for _, n, _ in rules[1:]), self._n]
        edges = np.array([-np.inf, *(segment.end for segment in self._segments), np.inf])
        for i, ((_, start, rule), end) in enumerate(zip(rules, ends, strict=True)):
            # The rows that the rule decided in each segment; if it has had none, the next row.
            shares = np.diff(edges.clip(start, end if end > start else start + 1))
            regrets: Array = np.zeros(1)
            draws = DRAWS if 4 * end > self._n else DRAWS // 5  # they agree about an old rule
            for segment in np.flatnonzero(shares).tolist():
                latest = segment == len(self._segments) and i == len(rules) - 1
                part = self._current if latest else self._under(rule, segment, draws)
                regrets = regrets + part * shares[segment] / shares.sum()
            judged.append((end - start, regrets, shares[-1] == shares.sum()))
        return judged

    def __repr__(self) -> str:
        bound = f" (90% bound {self.upper:.3g})" if self.source == "estimated" else ""
        text = f"Bayes risk {self.bayes_risk:.4g}; {self.source} regret {self.current:.3g} a row"
        text += f"{bound}, {self.cumulative:.4g} in all"
        if self.realised:
            paid, predicted, n = self.realised
            text += f"; paid {paid:.4g} a row where {predicted:.4g} was predicted, on {n:,} rows"
        return text

    def _upper(self, regrets: Array, rule: Rule | None) -> float:
        """From a rule's regrets under the draws. With the rule, the extremes count too."""
        upper = float(np.quantile(regrets, LEVEL))
        if not (self._extremes and rule and rule.prior):
            return upper
        # The extremes lie about the fit, so the usual error of a fit comes on top.
        return max(upper, float(self._worst.regrets(rule).max() + regrets.mean()))

    @cached_property
    def _worst(self) -> Risks:
        """Under the few extremes worst for the rule in force. They serve old rules too."""
        regrets = self._risks_under(self._extremes, 128).regrets(self._rules[-1][2])
        return self._risks_under([self._extremes[i] for i in np.argsort(-regrets)[:WORST]], 512)

    def _risks_under(self, priors: Sequence[Prior], points: int) -> Risks:
        points = EXACT_POINTS if self.source == "exact" else points
        return Risks(priors, self._rules[-1][2].loss, self._levels, points)

    @cached_property
    def _risks(self) -> Risks:
        return self._risks_under(self._priors, 256)

    @cached_property
    def _earlier(self) -> Callable[[int], Risks]:
        """In each segment. They are asked for in order, so only the last are kept."""
        return lru_cache(2)(
            lambda segment: self._risks_under([self._segments[segment].prior], 1024)
        )

    @cached_property
    def _current(self) -> Array:
        return self._under(self._rules[-1][2], len(self._segments))

    def _under(self, rule: Rule, segment: int, draws: int = DRAWS) -> Array:
        priors = self._priors if segment == len(self._segments) else [self._segments[segment].prior]
        if not priors:
            return np.array([np.nan])
        if rule.prior is not None:
            risks = self._risks if priors is self._priors else self._earlier(segment)
            return risks.regrets(rule, draws)
        # Deciding each row alone is slow, and it lasts only a few rows.
        points = 128 if self.source == "exact" or len(priors) == 1 else 16
        return Risks(priors[: min(rule.loss.together, 8)], rule.loss, self._levels, points).regrets(
            rule
        )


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
