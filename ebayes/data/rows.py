"""Weighted rows: the one form in which data moves through the package."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .settings import Array


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is (m,) or (m, d). `known` is each row's se, exposure or trials, or one for them all."""

    x: Array
    w: Array
    known: Array | float = 1.0
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # for the family

    @classmethod
    def of(cls, x: Array, known: Array | float = 1.0) -> Rows:
        return cls(x, np.ones(len(x)), known)

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        known = parts[0].known
        if not all(type(part.known) is float and part.known == known for part in parts):
            known = np.concatenate([part.each_known for part in parts])
        return cls(
            np.concatenate([part.x for part in parts]),
            np.concatenate([part.w for part in parts]),
            known,
        )

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: slice | Array) -> Rows:
        known = self.known[index] if isinstance(self.known, np.ndarray) else self.known
        if isinstance(index, np.ndarray) and index.dtype != bool:  # `take` is the quicker
            return Rows(self.x.take(index, 0), self.w[index], known)
        return Rows(self.x[index], self.w[index], known)

    @property
    def each_known(self) -> Array:
        return np.broadcast_to(self.known, len(self.x))

    @property
    def columns(self) -> Array:
        """`x` as (m, d), whatever the dimension."""
        return self.x if self.x.ndim == 2 else self.x[:, None]

    def reused(self) -> Rows:
        """These rows, marked as worth preparing, since the family will see them again."""
        self.memo["reused"] = True
        return self

    def typical_known(self) -> float:
        """The median of the positive se, exposures or trials."""
        if not isinstance(self.known, np.ndarray):
            return self.known
        positive = self.known > 0
        return weighted_median(self.known[positive], self.w[positive]) if positive.any() else 1.0

    def widened(self, dimension: int) -> Rows:
        """With further columns, all missing."""
        more = ((0, 0), (0, dimension - self.x.shape[1]))
        return Rows(np.pad(self.x, more, constant_values=np.nan), self.w, self.known)


def weighted_median(values: Array, w: Array) -> float:
    order = np.argsort(values, kind="stable")
    mass = np.cumsum(w[order])
    return float(values[order[np.searchsorted(mass, mass[-1] / 2)]])
