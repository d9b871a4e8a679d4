"""What the keys have in common, and how a young key's rows move it.

A key's weights are Dirichlet around the shared ones, and each of its atoms is one of a few shifted
copies of a shared atom. Its belief is one vector: the Dirichlet mass on every copy, then the count
of rows that no atom explains, then the sums of its rows' features.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..decision import Rule
from ..inference import Claims
from ..prior import Prior
from .groups import split
from .likeness import FEATURES, RankScores, correlations, standard_error
from .variants import MOST_COLUMNS, variants

MOST_ROWS = 128  # of a young key
ALPHAS, TAUS = (400.0, 80.0, 25.0, 10.0, 4.0), (0.0, 0.2, 0.35, 0.5, 0.65)
# The rows for which the shared atoms serve a key, by the correlation within keys.
CORRELATIONS, HORIZONS = (0.12, 0.24, 0.32, 0.36), (MOST_ROWS, 64, 24, 0)
PRIVATE, MINOR = 0.3, 0.25  # an atom so correlated and so light belongs to a few keys only
MANY_KEYS = 100
REFUTED = 20.0  # a squared z-score, passed by about one key in a thousand that is like the rest
REFERENCE = 512
GOLDEN = (5**0.5 - 1) / 2


class Forecasts(NamedTuple):
    """Of rows taken in turn."""

    posterior: Array  # (copies, m), from the belief before each row
    served: Array  # (m,): may the row be decided by that posterior?
    refuted: Array  # (m,): do the key's rows, up to this one, show that it is unlike the rest?


@dataclass(frozen=True, eq=False)
class Common:
    base: Rule  # against the atoms that the keys share
    reference: Array
    known: float  # a typical se, exposure or trials
    correlation: float  # a bound on that between two rows of one key
    horizon: float
    alpha: float = ALPHAS[0]
    tau: float = 0.0

    @property
    def prior(self) -> Prior:
        assert self.base.prior is not None
        return self.base.prior

    @cached_property
    def copies(self) -> Prior:
        return variants(self.prior, self.tau, self.known)

    @cached_property
    def rule(self) -> Rule:
        if not self.tau:
            return self.base
        opening = self.base.opening and replace(self.base.opening, n=np.inf)  # they are the doubt
        return replace(self.base, prior=self.copies, opening=opening)

    @cached_property
    def rank_scores(self) -> RankScores:
        return RankScores(self.prior, self.reference, self.base.resolution)

    @cached_property
    def fresh(self) -> Array:
        """The belief of a key with no rows."""
        tests = np.zeros(1 + FEATURES * self.prior.dimension)
        return np.concatenate([self.alpha * self.copies.weights, tests])

    def prior_of(self, belief: Array) -> Prior:
        mass, family = self._mass(belief[None])[0], self.prior.family
        theta, totals = self.prior.theta, mass.sum(axis=1)
        if self.tau:
            atoms = zip(self.copies.theta.reshape(*mass.shape, -1), mass, strict=True)
            theta = np.vstack([family.blend(each, m[None] / m.sum()) for each, m in atoms])
        return Prior.of(family, totals / totals.sum(), theta, self.prior.ids)

    def follow(self, beliefs: Array, group: Array, rank: Array, rows: Rows) -> Forecasts:
        """Move `beliefs` by the rows. `rank` counts those that each row's key has learnt before."""
        odd = rows.missing | (self.prior.family.noiseless & (rows.known == 0))
        explained, tests = ~odd, np.zeros((len(rows), len(self.fresh) - len(self.copies)))
        if not odd.all():
            usual = np.flatnonzero(~odd)
            jitter = (rank[usual] * GOLDEN + 0.5) % 1
            explained[usual], tests[usual, 1:] = self.rank_scores.measure(rows[usual], jitter)
            tests[:, 0] = ~(explained | odd)
        rounds, learnt = split(rank), rows.w > 0
        posterior = self.weigh(beliefs, group, rounds, rows, rows.w * explained)[0]
        sums = beliefs[:, len(self.copies) :]
        before = np.empty(tests.shape)
        for index in rounds:
            before[index] = sums[group[index]]
            moving = index[learnt[index]]
            sums[group[moving]] += tests[moving]
        served = (explained | rows.missing) & ~self._refutes(before, rank)
        return Forecasts(posterior, served, self._refutes(before + tests, rank + 1))

    def weigh(
        self, beliefs: Array, group: Array, rounds: list[Array], rows: Rows, w: Array
    ) -> tuple[Array, Array]:
        """Each row's posterior, with its key's belief as the row's prior, and its log marginal.

        One round holds at most one row of each key that has any weight.
        """
        mass, log = self._mass(beliefs), self.rule.row_prior.log_likelihoods(rows)
        posteriors, marginals = np.empty(log.shape), np.empty(len(rows))
        for index in rounds:
            held, weight = mass[group[index]], w[index, None, None]
            totals = held.sum(axis=2, keepdims=True)
            shares = totals / (whole := totals.sum(axis=1, keepdims=True))
            posterior = Claims(log[:, index], (held / whole).reshape(len(index), -1).T)
            posteriors[:, index], marginals[index] = posterior.probabilities, posterior.log_marginal
            claim = posterior.probabilities.T.reshape(held.shape).sum(axis=2, keepdims=True)
            if self.tau:  # the row is this atom's with probability `claim`, else it says nothing
                ratio = np.exp(log[:, index] - marginals[index]).T.reshape(held.shape)
                factor = np.maximum(1 - claim, 0) + ratio * shares
                held = held * (factor / factor.max(axis=2, keepdims=True)) ** weight + TINY
            held *= (totals + weight * claim) / held.sum(axis=2, keepdims=True)
            moving = weight[:, 0, 0] > 0
            mass[group[index[moving]]] = held[moving]
        return posteriors, marginals

    def _mass(self, beliefs: Array) -> Array:
        """(keys, atoms, copies), as a view."""
        return beliefs[:, : len(self.copies)].reshape(len(beliefs), len(self.prior), -1)

    def _refutes(self, sums: Array, count: Array) -> Array:
        variance = count * (1 + (count - 1) * self.correlation)
        drifted = np.square(sums[:, 1:]).max(axis=1) > REFUTED * variance
        return drifted | (sums[:, 0] >= 1.5 + count / 16)


def learn(
    rule: Rule, sample: tuple[Rows, Array] | None, keys: int, presumed: bool
) -> Common | None:
    """From the shared rule and some keys' first rows; None unless the keys are shown to be alike.

    If likeness is `presumed`, it is the other way round: None only if they are shown to differ.
    """
    prior = rule.prior
    if prior is None:
        return None
    family = prior.family
    # With no free scale, the shared prior is right for a key's first row however the keys differ.
    least = 1.0 if keys >= MANY_KEYS and not family.scaled else 0.0
    if sample is None:
        horizon = MOST_ROWS if presumed else least
        return Common(rule, _quantiles(prior), 1.0, 1 / MOST_ROWS, horizon) if horizon else None
    rows, group = sample
    known = rows.typical_known() or 1.0
    spaced = np.linspace(0, len(rows) - 1, min(len(rows), REFERENCE)).round().astype(int)
    reference = np.sort(rows.columns, axis=0)[spaced].T
    jitter = np.random.default_rng(len(rows)).random(len(rows))
    features = RankScores(prior, reference, rule.resolution).measure(rows, jitter)[1]
    found, error = float(correlations(features, group).max()), standard_error(group)
    bound = float(np.clip(found + (-3 if presumed else 2) * error, 1 / MOST_ROWS, 1))
    horizon = float(np.interp(bound, CORRELATIONS, HORIZONS))
    if not horizon:
        return Common(rule, reference, known, bound, least) if least else None
    common = Common(_public(rule, rows, group, presumed), reference, known, bound, horizon)
    return _tuned(common, rows, group)


def _quantiles(prior: Prior) -> Array:
    """A reference where no key has rows to give one."""
    draws = prior.sample(REFERENCE, 0, prior.family.default_known or 1.0)
    return np.sort(draws.reshape(REFERENCE, -1), axis=0).T


def _public(rule: Rule, rows: Rows, group: Array, presumed: bool) -> Rule:
    """Without the atoms that only a few odd keys have, or may have for all that their rows show."""
    prior, posterior = rule.prior, rule.shares(rows)
    assert prior is not None
    doubt = (-1 if presumed else 1) / np.sqrt(posterior.sum(axis=1) + TINY)
    private = correlations(posterior.T, group) + doubt > PRIVATE
    kept = ~private | (prior.weights >= min(MINOR, prior.weights.max()))
    return replace(rule, prior=prior.only(kept))


def _tuned(common: Common, rows: Rows, group: Array) -> Common:
    """With the α and τ under which each key's rows best predict its next."""
    sizes = np.bincount(group)
    rounds = split(np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[group])
    w = common.rank_scores.measure(rows, np.zeros(len(rows)))[0] * np.minimum(rows.w, 1)

    def score(model: Common) -> float:
        beliefs = np.tile(model.fresh, (len(sizes), 1))
        return float(model.weigh(beliefs, group, rounds, rows, w)[1][w > 0].sum())

    # A loss that names atoms has no use for copies of them.
    shifts = common.base.loss.averaged and common.prior.dimension <= MOST_COLUMNS
    best = score(common)
    for name, values in (("alpha", ALPHAS[1:]), ("tau", TAUS[1:] * shifts)):
        for value in values:
            change: dict[str, Any] = {name: value}
            other = replace(common, **change)
            if not (found := score(other)) > best:
                break
            common, best = other, found
    return common
