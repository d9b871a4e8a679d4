"""The prior that a row is judged against."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data import Array, Rows
from ..prior import Prior
from .likelihood import log_likelihoods
from .posterior import Posterior


@dataclass(frozen=True, eq=False)
class RowPrior:
    """Gₙ, adjusted by whatever is known before the row is seen. Every action starts here."""

    prior: Prior
    resolution: float = 0.0  # if set, each row stands for an interval this wide

    def weights(self, rows: Rows) -> Array:
        """(k, m), or (k, 1) if every row has the same."""
        return self.prior.weights[:, None]

    def log_likelihoods(self, rows: Rows) -> Array:
        return log_likelihoods(self.prior, rows, self.resolution)

    def posterior(self, rows: Rows) -> Posterior:
        return Posterior(self.log_likelihoods(rows), self.weights(rows))

    @cached_property
    def plain_weights(self) -> Array | None:
        """(k,), if these times the family's own densities are the posterior odds of any row.

        The paths for one row are built on them, and give way to `posterior` where there are none.
        """
        shape = (0, self.prior.dimension) if self.prior.family.multivariate else 0
        weights = self.weights(Rows.of(np.empty(shape)))
        return weights[:, 0] if weights.size and not self.resolution else None
