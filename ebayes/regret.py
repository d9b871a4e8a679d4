"""Regret: exact under a known G, estimated under plausible ones, and realised."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from .data import Array, Rows
from .decision import Rule
from .losses import Loss
from .methods.hathaway.plausible import plausible
from .model import Model, Options
from .prior import Prior

DRAWS = 100
LEVEL = 0.94  # of the draws, for a 90% bound: they miss some of the doubt about structure
LEVELS = 16  # of se, exposure or trials


class Realised(NamedTuple):
    """Mean losses over the rows that were passed to `record`."""

    paid: float
    predicted: float
    n: int


class Ledger(NamedTuple):
    paid: float = 0.0
    predicted: float = 0.0
    n: int = 0

    def plus(self, paid: float, predicted: float) -> Ledger:
        return Ledger(self.paid + paid, self.predicted + predicted, self.n + 1)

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
        self.priors, self.loss = priors, loss
        self.each = [_quadrature(prior, levels, points, rng) for prior in priors]
        self.rows = Rows.join(self.each)
        self.policies = [loss.bind(prior) for prior in priors]
        self.posteriors = [prior.posterior(r) for prior, r in zip(priors, self.each, strict=True)]
        self.least = [
            policy.expected(posterior, policy.choose(posterior))
            for policy, posterior in zip(self.policies, self.posteriors, strict=True)
        ]

    @property
    def bayes_risk(self) -> float:
        return float(np.mean([v @ rows.w for v, rows in zip(self.least, self.each, strict=True)]))

    def regrets(self, rule: Rule, most: int = DRAWS) -> Array:
        *ends, last = np.cumsum([len(rows) for rows in self.each[:most]])
        codes, regrets = np.split(rule.codes(self.rows[:last]), ends), []
        for i, prior in enumerate(self.priors[:most]):
            actions = self.loss.translate(codes[i], rule.prior, prior)
            excess = self.policies[i].expected(self.posteriors[i], actions) - self.least[i]
            regrets.append(max(excess @ self.each[i].w, 0.0))
        return np.array(regrets)


@dataclass(frozen=True, repr=False)
class Regret:
    """Each figure is worked out when it is first asked for. Before any row, each is NaN."""

    source: str  # "exact" or "estimated"
    realised: Realised | None
    _priors: Sequence[Prior]
    _levels: Array
    _model: Model
    _n: float
    _initial: Prior | None
    _segments: Sequence[Segment] = ()

    @property
    def bayes_risk(self) -> float:
        return self._risks.bayes_risk if self._priors else np.nan

    @property
    def current(self) -> float:
        """The regret a row of the rule in force."""
        return float(self._current.mean())

    @property
    def upper(self) -> float:
        """A 90% upper bound on `current`; equal to it when exact."""
        return float(np.quantile(self._current, LEVEL))

    @property
    def cumulative(self) -> float:
        return self.history[-1].cumulative

    @property
    def since(self) -> float:
        """Where `history` and `cumulative` start: at 0, a merge, or the oldest step kept."""
        return self._model.since

    @cached_property
    def history(self) -> tuple[Period, ...]:
        """Every rule so far, judged by what is now known of the G that its rows came from."""
        loss, reader, steps = self._model.rule.loss, self._model.reader, self._model.steps
        rules = [(s.j, s.n, Rule(s.prior, loss, reader, s.resolution)) for s in steps]
        if not steps or steps[0].n > self.since:
            rules.insert(0, (0, self.since, Rule(self._initial, loss, reader)))
        ends, periods, total = [*(n for _, n, _ in rules[1:]), self._n], [], 0.0
        edges = np.array([-np.inf, *(segment.end for segment in self._segments), np.inf])
        for i, ((j, start, rule), end) in enumerate(zip(rules, ends, strict=True)):
            # The rows that the rule decided in each segment; if it has had none, the next row.
            shares = np.diff(edges.clip(start, end if end > start else start + 1))
            regrets: Array = np.zeros(1)
            draws = DRAWS if 4 * end > self._n else DRAWS // 5  # they agree about an old rule
            for segment in np.flatnonzero(shares).tolist():
                latest = segment == len(self._segments) and i == len(rules) - 1
                part = self._current if latest else self._under(rule, segment, draws)
                regrets = regrets + part * shares[segment] / shares.sum()
            rows, mean = end - start, float(regrets.mean())
            total += rows * mean if rows else 0.0
            periods.append(Period(j, start, rows, mean, float(np.quantile(regrets, LEVEL)), total))
        return tuple(periods)

    def __repr__(self) -> str:
        bound = f" (90% bound {self.upper:.3g})" if self.source == "estimated" else ""
        text = f"Bayes risk {self.bayes_risk:.4g}; {self.source} regret {self.current:.3g} a row"
        text += f"{bound}, {self.cumulative:.4g} in all"
        if self.realised:
            paid, predicted, n = self.realised
            text += f"; paid {paid:.4g} a row where {predicted:.4g} was predicted, on {n:,} rows"
        return text

    @cached_property
    def _risks(self) -> Risks:
        points = 16_384 if self.source == "exact" else 256
        return Risks(self._priors, self._model.rule.loss, self._levels, points)

    @cached_property
    def _earlier(self) -> Callable[[int], Risks]:
        """The risks in each segment. They are asked for in order, so only the last are kept."""
        loss, points = self._model.rule.loss, 16_384 if self.source == "exact" else 1024
        return lru_cache(2)(
            lambda segment: Risks([self._segments[segment].prior], loss, self._levels, points)
        )

    @cached_property
    def _current(self) -> Array:
        return self._under(self._model.rule, len(self._segments))

    def _under(self, rule: Rule, segment: int, draws: int = DRAWS) -> Array:
        priors = self._priors if segment == len(self._segments) else [self._segments[segment].prior]
        if not priors:
            return np.array([np.nan])
        if rule.prior is not None:
            risks = self._risks if priors is self._priors else self._earlier(segment)
            return risks.regrets(rule, draws)
        # Deciding each row alone is slow, and it lasts only a few rows.
        points = 128 if self.source == "exact" or len(priors) == 1 else 16
        return Risks(priors[:8], rule.loss, self._levels, points).regrets(rule)


def report(
    options: Options,
    model: Model,
    n: float,
    ledger: Ledger,
    truth: Prior | Mapping[float, Prior] | None,
) -> Regret:
    if isinstance(truth, Mapping):
        starts = sorted(truth)
        if not starts or starts[0] > 0:
            raise ValueError(f"the first truth must hold from the count 0; the counts are {starts}")
        segments = [Segment(end, truth[start]) for start, end in pairwise(starts) if end <= n]
        truth = truth[starts[len(segments)]]
    else:
        segments = _estimated_segments(model, options.half_life if truth is None else None)
    family, summary = model.reader.family, model.current
    if truth is not None:
        if family is None:
            model = Model(
                Rule(None, options.loss, type(model.reader)(truth.family, truth.dimension))
            )
        elif type(truth.family) is not type(family):
            raise ValueError(f"the truth must be of {type(family).__name__}, as the learner is")
        elif model.reader.dimension not in (None, truth.dimension):
            raise ValueError(
                f"the truth has {truth.dimension} columns, not {model.reader.dimension}"
            )
        family = truth.family
    levels = np.array([(family.default_known if family else None) or 1.0])
    if summary is not None:
        levels = _levels(model.family.scorable(summary.points()))
    rest = levels, model, n, options.method.initial, segments
    if truth is not None:
        return Regret("exact", ledger.realised, [truth], *rest)
    priors: Sequence[Prior] = []
    if summary is not None:
        stage = options.schedule.locate(model.size(options, n), model.factor)[0]
        stage = stage or options.schedule.stages(1)[0]
        priors = plausible(model.stage_data(options, stage), options.method, DRAWS)
    return Regret("estimated", ledger.realised, priors, *rest)


def _estimated_segments(model: Model, half_life: float | None) -> list[Segment]:
    """Each stretch between changes, or of one half-life, with the last estimate made in it."""
    steps, segments = model.steps, []
    ends, counts = [change.start for change in model.changes], [step.n for step in steps]
    if half_life is not None:
        last = 0.0
        for count in counts:
            if last + half_life <= count <= counts[-1] - half_life:
                ends.append(last := count)
    for end in sorted(ends):
        if (i := bisect_right(counts, end) - 1) >= 0:
            segments.append(Segment(end, steps[i].prior))
    return segments


def _levels(rows: Rows) -> Array:
    """Equally likely values of the rows' se, exposure or trials."""
    if not np.ptp(rows.known):
        return rows.each_known[:1]
    u = (np.arange(LEVELS) + 0.5) / LEVELS
    return np.quantile(rows.known, u, weights=rows.w, method="inverted_cdf")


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
            rows = Rows(x.reshape(-1, *x.shape[2:]), np.outer(prior.weights, w).ravel(), known)
        parts.append(Rows(rows.x, rows.w / rows.w.sum() / len(levels), known))
    return Rows.join(parts)


def _support(prior: Prior, known: float, most: int) -> Rows | None:
    """Every likely count with its probability, if there are not too many."""
    ends = prior.family.quantile(prior.theta, np.array([1e-12, 1 - 1e-12]), known)
    if np.ptp(ends) > most:
        return None
    x = np.arange(ends.min(), ends.max() + 1)
    return Rows(x, np.exp(prior.log_density(Rows.of(x, known))), known)
