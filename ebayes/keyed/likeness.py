"""How alike keys are, judged by where their rows fall among those of all the keys."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from ..prior import Prior

TAIL = 3e-5  # an atom does not explain a row that lies further out than this
WAVES = np.pi * np.arange(2, 6)
FEATURES = 1 + len(WAVES)  # a column
DRAWS = 2048


@dataclass(frozen=True, eq=False)
class RankScores:
    prior: Prior
    reference: Array  # (d, r): sorted values of each column, from all the keys
    resolution: float

    def measure(self, rows: Rows, jitter: Array) -> tuple[Array, Array]:
        """Which rows some atom explains, and the features (m, f) of each row's rank.

        If a key is like the rest, its features have mean 0 and variance 1. `jitter` breaks ties.
        """
        family = self.prior.family
        if family.known and not family.multivariate:  # rows differ in precision, so ask the model
            upper = lower = family.cdf(self.prior.theta, rows.x, rows.known)
            if family.discrete:
                lower = family.cdf(self.prior.theta, rows.x - 1, rows.known)
            explained = ((upper > TAIL) & (lower < 1 - TAIL)).any(axis=0)
            low, high = (self.prior.weights @ lower)[:, None], (self.prior.weights @ upper)[:, None]
        else:
            x, (least, most) = rows.columns, self._boxes
            explained = ~((x < least) | (x > most)).any(axis=2).all(axis=0)
            low, high = np.empty((2, *x.shape))
            for j, values in enumerate(self._references):
                low[:, j] = values.searchsorted(x[:, j], "left") / (len(values) + 1)
                high[:, j] = (values.searchsorted(x[:, j], "right") + 1) / (len(values) + 1)
        u = (low + jitter[:, None] * (high - low)).clip(1e-3, 1 - 1e-3)[..., None]
        features = np.concatenate([special.ndtri(u), np.sqrt(2) * np.cos(u * WAVES)], axis=2)
        features[np.isnan(rows.columns)] = 0
        return np.asarray(explained), features.reshape(len(rows), -1)

    @cached_property
    def _references(self) -> list[Array]:
        return [values[~np.isnan(values)] for values in self.reference]

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        """(k, 1, d) twice: the least and the most that each atom gives in each column."""
        family, theta = self.prior.family, self.prior.theta
        known = family.default_known or 1.0
        if not family.multivariate:
            ends = family.quantile(theta, np.array([TAIL, 1 - TAIL]), known)[..., None]
            return ends[:, :1] - self.resolution, ends[:, 1:] + self.resolution
        u = np.random.default_rng(0).random((DRAWS, self.prior.dimension))
        draws = family.quantile(theta, u, known)
        least, most = draws.min(axis=1, keepdims=True), draws.max(axis=1, keepdims=True)
        margin = 0.12 * (most - least)  # from the last of the draws out to about TAIL
        return least - margin, most + margin


def correlations(values: Array, group: Array) -> Array:
    """For each column of `values` (m, f), the correlation between two rows of one key.

    The rows of a key lie together. If the keys' priors are drawn from a Dirichlet process of
    concentration α, it is 1 / (1 + α) for every function of a row.
    """
    sizes = np.bincount(group)
    others = (sizes - 1.0)[group]
    centred = values - others @ values / others.sum()
    sums = np.add.reduceat(centred, np.cumsum(sizes) - sizes)
    products = np.square(sums).sum(axis=0) - np.square(centred).sum(axis=0)
    return products / (others @ np.square(centred) + TINY) / _freedom(sizes)


def standard_error(group: Array) -> float:
    """Of such a correlation, where keys do not differ."""
    sizes = np.bincount(group)
    return float((sizes @ (sizes - 1) / 2) ** -0.5 / _freedom(sizes))


def _freedom(sizes: Array) -> float:
    """The share of the keys' differences that their own mean does not take up: none, of one key."""
    pairs = sizes * (sizes - 1.0)
    return max(1 - float(pairs @ pairs / pairs.sum() ** 2), 1e-3)
