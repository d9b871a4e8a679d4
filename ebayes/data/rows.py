"""Weighted rows: the one form in which data moves through the package."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .settings import Array

type Cdf = Callable[[Array, Array], Array]  # of atoms and points
LEVELS = 24  # of se, exposure or trials that stand for those of the rows


@dataclass(frozen=True, eq=False)
class Rows:
    """Each field has numbers for each row, or else is one number or None for them all.

    A field that is added here is sliced, joined, thinned, packed and saved with no further code.
    So make rows from other rows by indexing or by `replace`, and never field by field.
    """

    x: Array  # (m,) or (m, d)
    _: KW_ONLY
    w: Array
    known: Array | float = 1.0  # the se, exposure or trials
    importance: Array | None = None  # a weight that is no frequency; `w` then counts the row once
    ahead: Array | None = None  # what the rows before it say of each, under a dependence
    features: Array | None = None  # (m, p): numbers, and the codes of levels
    unit: Array | None = None  # (m, 2): a hash of its name
    history: Array | None = None  # what its unit's earlier rows, and the latest of all, add up to

    @classmethod
    def of(cls, x: Array, known: Array | float = 1.0) -> Self:
        return cls(x, w=np.ones(len(x)), known=known)

    @staticmethod
    def join(parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        fields = parts[0].fields
        for name, first in fields.items():
            values = [getattr(part, name) for part in parts]
            if np.ndarray in map(type, values) or values.count(first) < len(values):
                fields[name] = np.concatenate([part.each(name) for part in parts])
        return type(parts[0])(**fields)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Any) -> Self:
        listed = type(index) is np.ndarray and index.dtype != bool  # `take` is then the quicker
        fields = self.fields
        for name, values in fields.items():
            if type(values) is np.ndarray:
                fields[name] = values.take(index, 0) if listed else values[index]
        return type(self)(**fields)

    @property
    def fields(self) -> dict[str, Any]:
        fields = vars(self).copy()
        fields.pop("memo", None)
        return fields

    def each(self, name: str) -> Array:
        """A field with an entry for each row."""
        values = getattr(self, name)
        return values if type(values) is np.ndarray else np.full(len(self.x), values)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What a family has worked out from these rows."""
        return {}

    @property
    def each_known(self) -> Array:
        return self.each("known")

    @property
    def mass(self) -> Array:
        """Each row's weight, with its importance."""
        return self.w if self.importance is None else self.w * self.importance

    @property
    def columns(self) -> Array:
        """`x` as (m, d), whatever the dimension."""
        return self.x if self.x.ndim == 2 else self.x[:, None]

    @property
    def gapped(self) -> bool:
        """Is any value missing?"""
        if (found := self.memo.get("gapped")) is None:
            found = self.memo["gapped"] = bool(np.count_nonzero(np.isnan(self.x)))
        return found

    @property
    def missing(self) -> Array:
        """The rows that say nothing: no value, or no se, exposure or trials to go with it."""
        if self.gapped:
            return np.isnan(np.fmax.reduce(self.columns, axis=1)) | np.isnan(self.known)
        unknown = np.isnan(self.known)
        return unknown if unknown.ndim else np.full(len(self.x), unknown)

    def as_turns(self) -> Self:
        """A row that teaches nothing keeps its place in the order: all NaN, with a weight of 0."""
        if not (unused := self.missing | (self.w == 0)).any():
            return self
        x = np.ascontiguousarray(np.where(unused, np.nan, self.x.T).T)
        return replace(self, x=x, w=np.where(unused, 0.0, self.w))

    def as_given(self, rows: Rows) -> Self:
        """These turns, with the values that `as_turns` took from those rows put back."""
        if self.w.all():
            return self
        known = np.where(np.isnan(rows.columns).all(axis=1), self.known, rows.known)
        return replace(
            self, x=rows.x, w=rows.w, known=rows.known if self.history is None else known
        )

    def table(self, *left_out: str) -> Array:
        """The fields that these rows have, side by side."""
        names = [name for name, values in self.fields.items() if values is not None]
        return np.column_stack([self.each(name) for name in names if name not in left_out])

    def like(self, table: Array) -> Self:
        """Rows with the same fields as these, from their `table`."""
        fields, start = self.fields, 0
        for name, values in fields.items():
            if values is not None:
                shape = np.shape(values)[1:]
                columns = table[:, start : (start := start + math.prod(shape))]
                fields[name] = columns.reshape(len(table), *shape).copy()
        return type(self)(**fields).compact()

    def compact(self) -> Self:
        """With one se, exposure or trials for all, if the rows agree in it."""
        known = self.each_known
        same = len(known) and (known == known[0]).all()
        return replace(self, known=float(known[0])) if same else self

    def reused(self) -> Self:
        """These rows, marked as worth preparing, since the family will see them again."""
        self.memo["reused"] = True
        return self

    def widened(self, dimension: int) -> Self:
        """With further columns, all missing."""
        more = ((0, 0), (0, dimension - self.x.shape[1]))
        return replace(self, x=np.pad(self.x, more, constant_values=np.nan))

    def with_features(self, count: int) -> Self:
        """With so many, of which the further ones are missing."""
        if self.features is None or self.features.shape[1] == count:
            return self
        more = ((0, 0), (0, count - self.features.shape[1]))
        return replace(self, features=np.pad(self.features, more, constant_values=np.nan))

    def alone(self) -> Self:
        """Without features, unit or history."""
        if self.features is self.unit is self.history is None:
            return self
        return replace(self, features=None, unit=None, history=None)

    def typical_known(self) -> float:
        """The median of the positive se, exposures or trials."""
        if not isinstance(self.known, np.ndarray):
            return self.known
        if not (positive := self.known > 0).any():
            return 1.0
        return float(quantiles(self.known[positive], self.w[positive], 0.5))

    def levels(self, most: int = LEVELS) -> tuple[Array, Array]:
        """Values that stand for the rows' se, exposure or trials, and the share of each."""
        if not np.ptp(self.known):
            return self.each_known[:1], np.ones(1)
        levels, index = np.unique(self.known, return_inverse=True)
        counts = np.bincount(index, self.w)
        if len(levels) > most:
            levels, counts = quantiles(levels, counts, midpoints(most)), np.ones(most)
        return levels, counts / counts.sum()

    def mean_cdf(self, cdf: Callable[[Array, Array, Any], Array], most: int = LEVELS) -> Cdf:
        """`cdf(theta, x, known)`, averaged over the rows' se, exposure or trials."""
        levels, shares = self.levels(most)
        if len(levels) == 1:
            return lambda theta, x: cdf(theta, x, float(levels[0]))

        def mean(theta: Array, x: Array) -> Array:
            each = cdf(theta, np.repeat(x, len(levels)), np.tile(levels, len(x)))
            return each.reshape(*each.shape[:-1], len(x), -1) @ shares

        return mean


def quantiles(values: Array, w: Array, u: Any) -> Array:
    """The least values with these shares of the weight at or below them."""
    order = np.argsort(values, kind="stable")
    mass = np.cumsum(w[order])
    return values[order[mass.searchsorted(np.asarray(u) * mass[-1])]]


def mid_ranks(values: Array, w: Array) -> Array:
    """The share of the weight before the middle of each value's own."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values))
    ranks[order] = (np.cumsum(w[order]) - w[order] / 2) / w.sum()
    return ranks


def midpoints(count: int) -> Array:
    """Of so many equal parts of (0, 1)."""
    return (np.arange(count) + 0.5) / count
