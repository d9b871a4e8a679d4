"""From what users pass to checked rows."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from ..data import MAX_DIMENSION, MAX_MAGNITUDE, Array, BadRow, Rows, floats, frame_floats, per_row
from ..families import Extensible, Family, MultivariateNormal, Normal, Restricted, faults, known_of
from .features import Features, encoded, hashed, of_one_row

Quick = Callable[[Any, Any, Any, Any], tuple[Any, float] | None]
NUMBERS = (float, int, np.floating, np.integer)


@dataclass(frozen=True)
class Reader:
    """The family and the columns. What the user left open, the first row settles."""

    family: Family | None = None
    dimension: int | None = None
    columns: tuple[Hashable, ...] | None = None
    frequencies: bool = True  # is a weight a number of equal rows?
    features: Features = ()

    def one(
        self,
        x: Any,
        w: Any = None,
        learn: bool = False,
        features: Any = None,
        unit: Any = None,
        **given: Any,
    ) -> tuple[Reader, Rows]:
        for name, value in {"w": w, **given}.items():
            if np.ndim(value):
                raise ValueError(f"{name} must be one number for one row")
        units = None if unit is None else [unit]
        return self.many([x], w, learn, True, of_one_row(features), units, **given)

    def many(
        self,
        X: Any,
        w: Any = None,
        learn: bool = False,
        single: bool = False,
        features: Any = None,
        unit: Any = None,
        **given: Any,
    ) -> tuple[Reader, Rows]:
        """The rows, with NaN for what is missing, and this reader once it has seen them."""
        try:
            reader, x = self._table(X, learn)
            family, w = reader.family or Normal(), per_row("w", 1.0 if w is None else w, len(x))
            rows = Rows(x, w=w, known=known_of(family, given, x))
            if family.known == "se" and np.any(empty := rows.known == np.inf):  # it says nothing
                x, known = np.where(empty, np.nan, x.T).T, np.where(empty, np.nan, rows.known)
                rows = replace(rows, x=np.ascontiguousarray(x), known=known)
            _check(family, rows, learn)
            if features is not None or self.features:
                named, table = encoded(self.features, features, len(x), learn)
                reader, rows = replace(reader, features=named), replace(rows, features=table)
            if unit is not None:
                rows = replace(rows, unit=hashed(unit, len(x)))
        except BadRow as bad:
            raise (ValueError(f"the row: {bad.cause}") if single else bad) from None
        return reader, self.weighed(rows)

    def weighed(self, rows: Rows) -> Rows:
        """Unless weights are frequencies, a row counts once, and only a fit sees its weight."""
        return rows if self.frequencies else replace(rows, w=np.sign(rows.w), importance=rows.w)

    def family_for(self, dimension: int) -> Family:
        return self.family or (Normal() if dimension == 1 else MultivariateNormal())

    @cached_property
    def blank(self) -> Rows:
        """No rows, with the fields and the shapes that this reader gives."""
        vectors = self.family is not None and self.family.multivariate
        return self.weighed(Rows.of(np.empty((0, self.dimension or 1) if vectors else 0)))

    @cached_property
    def row_bytes(self) -> int:
        """Of one row in a `Rows.table`."""
        return 8 * self.blank.table().shape[1]

    def unpacked(self, data: bytes) -> Rows:
        """From the bytes of a `Rows.table`."""
        return self.blank.like(np.frombuffer(data).reshape(-1, self.row_bytes // 8))

    def quick(self, low: float, high: float) -> Quick:
        """A check for one ordinary row: it gives (x, known), or None where `one` must decide."""
        family, d, columns = self.family, self.dimension, self.columns
        assert family is not None and d is not None
        default, name, whole = family.default_known, family.known, family.discrete
        pick = itemgetter(*(columns or range(d)))
        largest = min(high, -low)
        vectors, hypot, array = family.multivariate, math.hypot, np.array
        fault = (restricted := family.ability(Restricted)) and restricted.fault

        def check(x: Any, se: Any, exposure: Any, trials: Any) -> tuple[Any, float] | None:
            known = default
            if not (se is exposure is trials is None):
                known = se if name == "se" else exposure if name == "exposure" else trials
                alone = (se is None) + (exposure is None) + (trials is None) == 2
                if not (name and alone and isinstance(known, NUMBERS) and 1e-100 < known < 1e100):
                    return None
                known = float(known)
            try:
                if isinstance(x, dict):
                    if len(x) != d:
                        return None
                    x = pick(x)
                    x = (x,) if vectors and d == 1 else x
                elif vectors:
                    x = x.tolist() if isinstance(x, np.ndarray) else x
                    if type(x) not in (list, tuple) or len(x) != d:
                        return None
                if vectors:
                    if not hypot(*x) < largest:
                        return None
                    x = array(x, float)
                elif isinstance(x, NUMBERS) and low <= x <= high and not (whole and x % 1):
                    x = float(x)
                else:
                    return None
            except KeyError, TypeError, OverflowError:
                return None
            return None if known is None or (fault and fault(x, known)) else (x, known)

        return check

    def _table(self, X: Any, learn: bool) -> tuple[Reader, Array]:
        if isinstance(X, str | bytes | Mapping) or not hasattr(X, "__iter__"):
            raise ValueError(f"expected many rows, not a {type(X).__name__}")
        reader, names = self, None
        if hasattr(X, "columns"):
            names = list(X.columns)
            x = frame_floats(X)
        else:
            X = X if hasattr(X, "__array__") else list(X)
            if isinstance(X, list) and any(issubclass(kind, Mapping) for kind in set(map(type, X))):
                names, X = self._records(X)
            x = floats(X, copy=learn)  # only rows that are learnt outlive the call
        if x.ndim not in (1, 2):
            raise ValueError(f"rows must be numbers or vectors, not of shape {x.shape[1:]}")
        x = x[:, None] if x.ndim == 1 else x
        if np.isnan(x[:1]).all() and np.isnan(x).all() and (names is not None or x.shape[1] <= 1):
            vectors = self.family is not None and self.family.multivariate
            return self, np.full((len(x), self.dimension or 1) if vectors else len(x), np.nan)
        if names is not None:
            reader, x = self._by_name(names, x, learn)
        d = x.shape[1]
        if d > MAX_DIMENSION:
            raise ValueError(f"rows may have at most {MAX_DIMENSION} columns, not {d}")
        family = self.family_for(d)
        expected = reader.dimension or family.columns or d
        if d != expected:
            raise BadRow(0, f"it has {d} column{'s' * (d != 1)}, where {expected} should be")
        x = np.ascontiguousarray(x)
        return replace(reader, family=family, dimension=d), x if family.multivariate else x[:, 0]

    def _records(self, X: list[Any]) -> tuple[list[Hashable], list[list[Any]]]:
        for i, row in enumerate(X):
            if not (
                isinstance(row, Mapping) or row is None or (isinstance(row, float) and row != row)
            ):
                raise BadRow(i, "it has no column names, but other rows do")
        records = [row if isinstance(row, Mapping) else {} for row in X]
        names = list(dict.fromkeys(name for row in records for name in row))
        if len(names) > MAX_DIMENSION:
            raise ValueError(f"rows may have at most {MAX_DIMENSION} columns, not {len(names)}")
        return names, [[row.get(name) for name in names] for row in records]

    def _by_name(self, names: list[Hashable], x: Array, learn: bool) -> tuple[Reader, Array]:
        """Put named columns in their places. Absent ones are missing; new ones join if they can."""
        columns = self.columns
        if columns is None:
            numbered = tuple(range(self.dimension or 0))
            columns = numbered if set(names) <= set(numbered) else tuple(names)
            if self.dimension not in (None, len(columns)):
                raise BadRow(0, f"it has {len(names)} columns, where {self.dimension} should be")
        new = [name for name in names if name not in columns]
        extensible = self.family and self.family.ability(Extensible)
        if new and not (extensible and (learn or len(new) < len(names))):
            first = np.isnan(x[:, names.index(new[0])]).argmin()
            raise BadRow(first, f"it has the column {new[0]!r}; the columns are {list(columns)}")
        if learn:
            columns += tuple(name for name in new if not np.isnan(x[:, names.index(name)]).all())
        x = np.column_stack([x, np.full(len(x), np.nan)])
        x = x[:, [names.index(name) if name in names else -1 for name in columns]]
        return replace(self, dimension=self.dimension and len(columns), columns=columns), x


def _check(family: Family, rows: Rows, learn: bool) -> None:
    x, known, name = rows.columns, rows.each_known, type(family).__name__
    low, high = family.support
    largest = MAX_MAGNITUDE if learn else np.finfo(float).max
    found: list[tuple[Any, str]] = [
        (~((rows.w >= 0) & (rows.w <= 1e15)), "its weight must be from 0 to 1e15, not {w}"),
        (
            (rows.known < 0) | (rows.known > MAX_MAGNITUDE),
            f"its {family.known} must be from 0 to {MAX_MAGNITUDE}, not {{known}}",
        ),
    ]
    if x.size and not max(low, -largest) <= x.min() <= x.max() <= min(high, largest):
        found += [
            (np.isinf(x), "{x} is not finite"),
            (
                np.abs(x) > largest,
                f"{{x}} is too large to learn from: the limit is {MAX_MAGNITUDE}",
            ),
            ((x < low) | (x > high), f"{{x}} is outside the support of {name}"),
        ]
    if family.discrete:
        found.append((x > np.floor(x), f"{{x}} is not a whole number, which {name} needs"))
    beside = f" with {family.known}={{known}}" if family.known else ""
    found.append((faults(family, rows.x, rows.known), f"{{x}} cannot occur under {name}{beside}"))
    for bad, cause in found:
        if np.any(bad) and len(x):
            i = np.argwhere(np.atleast_1d(bad))[0, 0]
            raise BadRow(i, cause.format(x=rows.x[i], w=rows.w[i], known=known[i]))
