"""Bayes's theorem. Weights meet likelihoods here and nowhere else."""

import numpy as np

from ..data import Array, Rows
from ..prior import Prior
from .likelihood import log_likelihoods, scaled


def log_joint(log: Array, weights: Array) -> Array:
    """From log-likelihoods (..., k, m), in place. `weights` is (..., k, 1), or (..., k, m)."""
    log += np.where(weights > 0, np.log(weights + 1e-300), -1e300)
    return log


class Claims:
    """Over k atoms, for each of m rows. It takes over the array of log-likelihoods."""

    novel: Array | None = None  # (m,): the chance that θ is none of them, if any row has one

    def __init__(self, log: Array, weights: Array) -> None:
        self.probabilities, self._top = scaled(log_joint(log, weights))  # (..., k, m)
        self._total = self.probabilities.sum(axis=-2)
        self.probabilities /= self._total[..., None, :]

    @property
    def log_marginal(self) -> Array:
        """(..., m): the log of each row's density, on the scale of its likelihoods."""
        return np.log(self._total) + self._top

    def may_fall_below(self, log_density: Array | float) -> bool:
        """Can any row's `log_marginal` be less? This needs no logarithm."""
        return bool(np.count_nonzero(self._top < log_density + 0.5))


def mixture(prior: Prior, rows: Rows) -> tuple[Array, Array]:
    """For rows as they are fitted: the posteriors (k, m), and the mixture's log density."""
    posterior = Claims(prior.family.log_kernel(prior.theta, rows), prior.weights[:, None])
    return posterior.probabilities, posterior.log_marginal + prior.family.log_base(rows)


def log_density(prior: Prior, rows: Rows) -> Array:
    return mixture(prior, rows)[1]


def claims(prior: Prior, rows: Rows) -> Array:
    """(k, m): each atom's share of any rows, under G itself."""
    return Claims(log_likelihoods(prior, rows), prior.weights[:, None]).probabilities
