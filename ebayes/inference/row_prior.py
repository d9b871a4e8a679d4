"""The prior that a row is judged against."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data import TINY, Array, Rows
from ..prior import Prior
from .likelihood import log_likelihoods
from .opening import Opening
from .posterior import Claims, log_density
from .tails import Tails

# A chance of surprise up to this is taken as none, and a greater one is lowered to match. So
# ordinary rows are judged on the atoms alone, quickly, and no action jumps.
SLIGHT = 0.01
BROKEN = 1000.0  # in log density: a redundant column is then off by 0.5% of its spread
MOST_NUMBERS = 2**20  # atoms × rows × columns at a time


@dataclass(frozen=True, eq=False)
class RowPrior:
    """Gₙ, adjusted by whatever is known before the row is seen. Every action starts here."""

    prior: Prior
    resolution: float = 0.0  # if set, each row stands for an interval this wide
    opening: Opening | None = None  # None takes the atoms as the whole truth

    def weights(self, rows: Rows) -> Array:
        """(k, m), or (k, 1) if every row has the same."""
        return self.prior.weights[:, None] if rows.ahead is None else rows.ahead.T

    def log_likelihoods(self, rows: Rows, whole: bool = False) -> Array:
        return log_likelihoods(self.prior, rows, self.resolution, whole)

    def posterior(self, rows: Rows) -> Claims:
        prior, weights = self.prior, self.weights(rows)
        plain = prior.idle is None and prior.redundant is None
        posterior = Claims(self.log_likelihoods(rows, plain and bool(self.opening)), weights)
        if self.opening is None:
            return posterior
        whole = posterior if plain else Claims(self.log_likelihoods(rows, True), weights)
        if prior.redundant is None:
            self._open(posterior, rows, whole)
            return posterior
        # Such a column has no say in what is a surprise, unless it has left its formula.
        core = Claims(log_likelihoods(prior.core, rows := prior.cored(rows), 0, True), weights)
        self._open(posterior, rows, core)
        if (broken := whole.log_marginal < core.log_marginal + self._thinness - BROKEN).any():
            posterior.novel = np.where(
                broken, 1.0, 0 if posterior.novel is None else posterior.novel
            )
        return posterior

    def log_density(self, rows: Rows) -> Array:
        """Of rows that are not missing, with the room that the opening leaves."""
        weights, opening = self.weights(rows), self.opening
        log = self.log_likelihoods(rows, whole=True)
        if opening is None or self.prior.redundant is not None:
            return Claims(log, weights).log_marginal
        tails, weights = self.tails, weights * np.ones(len(rows))
        novel, shown = tails.log_novel(rows)
        if opening.between:
            wide, share = tails.log_between(rows)
            share = opening.between * share
            log, weights = (
                np.vstack([log, wide]),
                np.vstack([weights * (1 - share), weights * share]),
            )
        elif self.prior.free_noise and not self.prior.family.discrete:
            # These weights are for telling a surprise's cause, and may add up to more than 1.
            wild = np.array(opening.wild) / max(sum(opening.wild), 1)
            settled = weights[tails.settled] / weights[tails.settled].sum(axis=0)
            log = np.vstack([log, *tails.log_wild(rows)])
            weights = np.vstack([weights * (1 - wild.sum()), *(w * settled for w in wild)])
        old = Claims(log, weights).log_marginal + np.log1p(-opening.novel * shown)
        return np.logaddexp(old, novel + math.log(opening.novel))

    @cached_property
    def tails(self) -> Tails:
        assert self.opening is not None
        known = self.opening.known or self.prior.family.default_known or 1.0
        return Tails(self.prior.core, known, self.opening.n, self.resolution)

    def ordinary(self, known: Any) -> Any:
        """A log density above which a row that has all its columns is no surprise."""
        return self._least(known) + self._thinness

    def _least(self, known: Any) -> Any:
        assert self.opening is not None
        novel, between = self.opening.novel, self.opening.between
        peak = self.tails.log_novel_peak(known) + math.log(novel / (1 - novel))
        if between:
            peak = np.logaddexp(peak, self.tails.log_between_peak(known) + math.log(between))
        return peak - math.log(SLIGHT)

    @cached_property
    def plain_weights(self) -> Array | None:
        """(k,), if these times the family's own densities are the odds of any `ordinary` row.

        The paths for one row are built on them, and give way to `posterior` where there are none.
        """
        shape = (0, self.prior.dimension) if self.prior.family.multivariate else 0
        weights = self.weights(Rows.of(np.empty(shape)))
        return weights[:, 0] if weights.size and not self.resolution else None

    @cached_property
    def _usually(self) -> Array:
        return self._least(self.tails.known)

    @cached_property
    def _thinness(self) -> float:
        """What the redundant columns add to the log density of a row that keeps to them."""
        prior = self.prior
        if prior.redundant is None:
            return 0.0
        row = Rows.of(prior.family.centre(prior.theta[:1], 1.0))
        return (log_density(prior, row) - log_density(prior.core, prior.cored(row))).item()

    def _open(self, posterior: Claims, rows: Rows, whole: Claims) -> None:
        """Weigh the rows that may be surprises again, by the densities in `whole`."""
        usual = not np.ndim(rows.known) and rows.known == self.tails.known
        least = self._usually if usual else self._least(rows.known)
        if not (rows.gapped or whole.may_fall_below(least)):
            return
        doubted = (density := whole.log_marginal) < least
        if rows.gapped:
            doubted = (doubted | np.isnan(rows.columns).any(axis=1)) & ~rows.missing
        if not len(found := np.flatnonzero(doubted)):
            return
        size = MOST_NUMBERS // (len(self.prior) * self.prior.dimension) + 1
        posterior.novel = np.zeros(len(rows))
        for index in (found[start : start + size] for start in range(0, len(found), size)):
            shared = self._shared(rows[index], posterior.probabilities[:, index], density[index])
            posterior.probabilities[:, index], posterior.novel[index] = shared

    def _shared(self, rows: Rows, atoms: Array, old: Array) -> tuple[Array, Array]:
        """From the atoms' posterior and log density: their new one, and the chance of none."""
        tails, opening = self.tails, self.opening
        assert opening is not None
        novel, shown = tails.log_novel(rows)
        novel += np.log(opening.novel / (1 - opening.novel * shown))
        if opening.between:
            wide, shown = tails.log_between(rows)
            shown = opening.between * shown
            novel = np.logaddexp(novel, Claims(wide, self.weights(rows) * shown).log_marginal)
            kept = atoms * (1 - shown) + TINY * atoms
            felt = _felt(novel, old + np.log(kept.sum(axis=0)))
            return atoms + felt * (kept / kept.sum(axis=0) - atoms), felt
        if not (surprise := _felt(novel, old)).any() or not self.prior.free_noise:
            return atoms, surprise
        shares = np.outer(opening.wild, self.prior.weights[tails.settled]).reshape(-1, 1)
        wild = Claims(tails.log_wild(rows).reshape(len(shares), -1), shares).log_marginal
        return atoms + surprise * (tails.nearest(rows) - atoms), _felt(
            novel, np.logaddexp(old, wild)
        )


def _felt(log: Array, other: Array) -> Array:
    """The share of the first of two densities, past what is slight."""
    return np.maximum(np.exp(log - np.logaddexp(log, other)) - SLIGHT, 0) / (1 - SLIGHT)
