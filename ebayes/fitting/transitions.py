"""Rows in order: the E-step of a chain on the atoms, and the M-step of its transitions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..data import Array
from ..inference import log_joint, scaled
from ..inference.filtering import LEAST_LIKELIHOOD, LEAST_MOVE, Smoothed, smoothed

# The switches that "stay, or draw afresh from G" counts as, for each state. The rows choose one.
STRENGTHS = np.array([2.0, 12.0, 200.0])
GAP = -1


@dataclass(frozen=True, eq=False)
class Turns:
    """What happened at each turn. A chain's first states are the spikes, which are not fitted."""

    states: Array  # a spike's number; or `spikes`, for the next of the fitted rows; or GAP
    spikes: int = 0

    @cached_property
    def fitted(self) -> Array | slice:
        places = np.flatnonzero(self.states == self.spikes)
        return slice(None) if len(places) == len(self.states) else places

    def smoothed(self, log: Array, weights: Array, transition: Array) -> Smoothed:
        """For the fitted rows, from their log-likelihoods (S, k, m)."""
        table, top = scaled(log_joint(log, (weights > 0)[..., None]))
        np.maximum(table, LEAST_LIKELIHOOD, out=table)
        first = np.hstack(
            [np.tile(self._shares, (len(log), 1)), weights * (1 - self._shares.sum())]
        )
        found = smoothed(self._spread(table, 1.0, LEAST_LIKELIHOOD), first, transition)
        own = found.log_marginal[:, self.fitted] + top
        if self.spikes:  # how well they were foreseen counts too, so it is shared among the rows
            own += found.log_marginal[:, self._at_spikes].sum(axis=1, keepdims=True) / own.shape[1]
        return Smoothed(found.probabilities[:, self.spikes :, self.fitted], found.moves, own)

    def pairs(self, resp: Array) -> Array:
        """(S, states, states): the moves, were neighbouring rows shared out independently."""
        shares = self._spread(resp / (resp.sum(axis=1, keepdims=True) + 1e-300), 0.0, 0.0)
        return shares[..., :-1] @ shares[..., 1:].mT

    def used(self, weights: Array) -> Array:
        return np.hstack([np.ones((len(weights), self.spikes), bool), weights > 0])

    def _spread(self, table: Array, gap: float, impossible: float) -> Array:
        """From atoms × fitted rows, to states × turns."""
        if isinstance(self.fitted, slice) and not self.spikes:
            return table
        whole = np.empty((len(table), self.spikes + table.shape[1], len(self.states)))
        whole[:] = np.where(self.states == GAP, gap, impossible)
        whole[:, self.states[self._at_spikes], self._at_spikes] = 1
        whole[:, self.spikes :, self.fitted] = table
        return whole

    @cached_property
    def _at_spikes(self) -> Array:
        return np.flatnonzero((self.states != GAP) & (self.states < self.spikes))

    @cached_property
    def _shares(self) -> Array:
        counts = np.bincount(self.states[self.states != GAP], minlength=self.spikes + 1) + 0.5
        return counts[:-1] / counts.sum()


def transitions(moves: Array, used: Array) -> tuple[Array, Array]:
    """From counts (S, k, k): the posterior mean, and what it gains by being fitted to them.

    Each row has a Dirichlet prior round "stay, or draw afresh from G", whose chance of staying is
    itself drawn toward 0, which is independence.
    """
    eye, totals = np.eye(moves.shape[1]), moves.sum(axis=2, keepdims=True)
    weights = (totals.mT + 0.5) * used[:, None]
    weights /= weights.sum(axis=2, keepdims=True)
    switches = (moves * (1 - eye)).sum(axis=(1, 2), keepdims=True)
    by_chance = (totals * (1 - weights.mT)).sum(axis=1, keepdims=True)
    afresh = np.minimum((switches + 1) / (by_chance + 1), 1)
    strength = STRENGTHS[:, None, None, None] / afresh
    prior = strength * ((1 - afresh) * eye + afresh * weights) + 1e-200
    evidence = (special.gammaln(prior + moves) - special.gammaln(prior)).sum(axis=(2, 3))
    evidence -= (special.gammaln(strength + totals) - special.gammaln(strength)).sum(axis=(2, 3))
    chances = special.softmax(evidence, axis=0)
    mean = np.einsum("as,asij->sij", chances, (prior + moves) / (strength + totals))
    mean = np.maximum(mean, LEAST_MOVE) * used[:, None]
    mean /= mean.sum(axis=2, keepdims=True)
    gain = special.xlogy(moves, mean + 1e-300).sum(axis=(1, 2)) - np.vecdot(chances.T, evidence.T)
    return mean, gain.clip(0) + np.log1p(switches.ravel()) / 2
