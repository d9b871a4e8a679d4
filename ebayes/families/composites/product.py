"""Columns of different kinds, independent within each atom."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np
from pydantic import model_validator

from ...data import MAX_DIMENSION, MAX_ORDER, Array, Cdf, Rows
from ..abilities import Padded, Vectors, View, coordinates, searched, states
from ..base import Atom, Constraint, wrong_fields
from ..densities import impossible, log_densities
from ..numerics import lattice, levels
from .base import Composite, Observed


class Product(Composite, Vectors, Padded):
    """Column i comes from the i-th family, whose fields get the suffix _i. NaN marks a missing one.

    >>> from ebayes import families
    >>> both = Product(families.Poisson(), families.Exponential())
    >>> both.atom(both.pack(rate_0=3, rate_1=0.5)[0]).mean.tolist()
    [3.0, 2.0]
    """

    @model_validator(mode="after")
    def _columns(self) -> Product:
        if not 1 <= len(self.families) <= MAX_DIMENSION:
            raise ValueError(f"a Product takes 1 to {MAX_DIMENSION} families, one a column")
        if any(family.multivariate for family in self.families):
            raise ValueError("each part of a Product must be a family of one column")
        return self

    @property
    def columns(self) -> int:  # type: ignore[override]
        return len(self.families)

    @property
    def fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"{name}_{i}" for i, f in enumerate(self.families) for name in f.fields)

    # The distribution

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        total = np.zeros((*theta.shape[:-1], len(rows)))
        for part, seen in zip(self._parts, self._observed(rows), strict=True):
            total += seen.masked(part.family.log_kernel(theta[..., part.theta], seen.rows))
        return total

    def exact_log_density(self, theta: Array, rows: Rows) -> Array:
        each = [
            log_densities(p.family, theta[:, p.theta], Rows.of(x, p.known(rows.known)))
            for p, x in zip(self._parts, rows.x.T, strict=True)
        ]
        return np.sum(each, axis=0)

    def log_mass(self, theta: Array, rows: Rows, resp: Array, steps: Array | None) -> Array | None:
        free = np.array([family.scaled and not family.discrete for family in self.families])
        few, totals = free & levels.level_columns(rows), np.zeros(resp.shape)
        if steps is not None and (rounded := free & ~few & (steps > 0)).any():
            known = rows.typical_known()
            mean, sd = self.centre(theta, known), self.spread(theta, known)
            for i in np.flatnonzero(rounded):
                gap = rows.x[:, i] - mean[..., i, None]
                totals += lattice.log_total(gap, sd[..., i, None], steps[i])
        elif not few.any():
            return None
        rest = replace(rows, x=np.where(few, np.nan, rows.x)) if few.any() else rows
        return self.log_kernel(theta, rest) - totals + levels.log_shares(rows, few, resp)

    def log_base(self, rows: Rows) -> Array | float:
        return sum(seen.masked(seen.family.log_base(seen.rows)) for seen in self._observed(rows))

    def scorer(self, theta: Array) -> Callable[[Any, float], list[float]]:
        atoms = [
            [(i, p.family.kernel(math, *atom[p.theta]), p.fixed) for i, p in enumerate(self._parts)]
            for atom in theta.tolist()
        ]

        def score(x: Any, known: float) -> list[float]:
            x, scores = x.tolist(), []
            for atom in atoms:
                total = 0.0
                for i, kernel, fixed in atom:
                    total += kernel(x[i], fixed or known)
                scores.append(total)
            return scores

        return score

    def base_scorer(self) -> Callable[[Any, float], float]:
        bases = [(part.family.base_scorer(), part.fixed) for part in self._parts]
        return lambda x, known: sum(
            base(value, fixed or known) for value, (base, fixed) in zip(x, bases, strict=True)
        )

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return self._each("cdf", theta, known, x).prod(axis=-1)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        affinity = np.ones((len(a), len(b)))
        for part in self._parts:
            affinity *= part.family.affinity(a[:, part.theta], b[:, part.theta], part.known(known))
        return affinity

    # Rows

    def fault(self, x: Any, known: Any) -> Any:
        columns = x.tolist() if x.ndim == 1 else x.T
        found = [impossible(p.family, v, p.known(known)) for p, v in zip(self._parts, columns)]  # noqa: B905
        if self.known == "se" and not self.noiseless:  # exact in only some columns
            found.append(known == 0)
        return reduce(or_, found)

    def can_spike(self, x: Array) -> Array:
        return np.all([f.can_spike(v) for f, v in zip(self.families, x.T, strict=True)], axis=0)

    def scorable(self, rows: Rows) -> Rows:
        """In a rounded column of amounts, 0 stands for anything up to half a step."""
        rows = super().scorable(rows)
        for i, family in enumerate(self.families):
            x = rows.x[:, i]
            if family.support[0] == 0 and not family.discrete and (x == 0).any():
                step = x.min(where=x > 0, initial=np.inf)
                if np.isclose(x, 2 * step, 1e-6, 0).any():
                    rows = replace(rows, x=rows.x.copy())
                    rows.x[x == 0, i] = step / 4
        return rows

    def position(self, rows: Rows) -> Array:
        places = np.column_stack([seen.family.position(seen.rows) for seen in self._observed(rows)])
        return np.where(np.isnan(rows.x), np.nan, places)

    def views(self, rows: Rows) -> list[View]:
        """Each column, and the lower orthants along a diagonal of each two neighbouring ones."""
        d, x = self.columns, rows.x
        origin, unit = np.transpose([_middle(column) for column in x.T])

        def orthant(columns: list[int], origin: Array, unit: Array) -> Cdf:
            def cdf(theta: Array, t: Array, known: Any) -> Array:
                below = np.ones(1)
                for i in columns:
                    part, at = self._parts[i], origin[i] + unit[i] * t
                    below = below * part.family.cdf(theta[..., part.theta], at, part.known(known))
                return below

            return rows.mean_cdf(cdf)

        # A count is compared halfway to the next; a rounded value may be off by a whole step.
        steps = np.diag([0.5 if family.discrete else 1.0 for family in self.families])
        changes: Array = np.fmax.reduce(x) > np.fmin.reduce(x)
        varies = np.where(changes | ~changes.any(), 1, np.nan)  # a constant column is not checked
        views: list[View] = [
            (x[:, i] * varies[i], steps[i], orthant([i], np.zeros(d), np.ones(d))) for i in range(d)
        ]
        for pair in map(list, pairwise(range(d))):
            t = ((x[:, pair] - origin[pair]) / unit[pair] * varies[pair]).max(axis=1)
            views.append((t, steps[pair].sum(axis=0) / unit, orthant(pair, origin, unit)))
        return views

    def margins(self, theta: Array, rows: Rows, u: Array) -> Array:
        levels = []
        for part, x, share in zip(self._parts, rows.x.T, u.T, strict=True):
            cdf = partial(part.family.cdf, theta[..., part.theta], known=part.known(rows.known))
            below = cdf(x - part.family.discrete)
            levels.append(below + share * (cdf(x) - below) if part.family.discrete else below)
        return np.where(np.isnan(rows.x), np.nan, np.stack(levels, axis=-1))

    # Atoms

    def atom(self, theta: Array) -> Atom:
        atoms = [vars(part.family.atom(theta[part.theta])) for part in self._parts]
        fields = {f"{name}_{i}": v for i, atom in enumerate(atoms) for name, v in atom.items()}
        if all("mean" in atom for atom in atoms):
            fields["mean"] = np.array([atom["mean"] for atom in atoms])
        return Atom(**fields)

    def coordinates(self, theta: Array) -> Array:
        return np.hstack([coordinates(p.family, theta[:, p.theta]) for p in self._parts])

    def target(self, atom: Atom) -> Array:
        own = [Atom(**_of_column(vars(atom), i)) for i in range(self.columns)]
        return np.array([f.target(a) for f, a in zip(self.families, own, strict=True)])

    def targets(self, theta: Array) -> Array:
        return np.column_stack([p.family.targets(theta[:, p.theta]) for p in self._parts])

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        columns = zip(self._parts, z.T[..., None], strict=True)
        each = [
            p.family.around(theta[:, p.theta], own, w, count, p.known(known)) for p, own in columns
        ]
        return np.concatenate(each, axis=-1)

    def pack(self, **fields: Any) -> Array:
        if set(fields) != set(self.fields):
            raise wrong_fields(self, fields)
        packed = [family.pack(**_of_column(fields, i)) for i, family in enumerate(self.families)]
        k = max(map(len, packed))
        if any(len(theta) not in (1, k) for theta in packed):
            raise ValueError(f"each field needs one value an atom, not {list(map(len, packed))}")
        return np.hstack([np.broadcast_to(theta, (k, theta.shape[1])) for theta in packed])

    def partial(self, **fields: Any) -> Array:
        own = [_of_column(fields, i) for i in range(self.columns)]
        if sum(map(len, own)) < len(fields):
            raise wrong_fields(self, fields)
        return np.concatenate([f.partial(**v) for f, v in zip(self.families, own, strict=True)])

    def idle(self, theta: Array) -> Array:
        alike = np.ptp(theta, axis=0) <= 1e-14 * np.abs(theta[0])
        return np.array([alike[part.theta].all() for part in self._parts])

    def max_order(self, rows: Rows) -> int:
        """Columns with few values identify more together than apart, for almost all atoms."""
        each = sorted((states(own.family, own.rows) for own in self._observed(rows)), reverse=True)
        # Kruskal's condition, on three groups of columns (Allman, Matias and Rhodes, 2009).
        groups, k = [1, 1, 1], np.arange(1, MAX_ORDER + 1)
        for count in each:
            groups[groups.index(min(groups))] = min(min(groups) * count, MAX_ORDER)
        enough = np.minimum(k[:, None], groups).sum(axis=1) >= 2 * k + 2
        return int(max(each[0] // 2, k[enough].max(initial=1)))

    # Fitting

    def alone(self, rows: Rows, spread: Array) -> Array:
        columns = zip(self._observed(rows), spread.T, strict=True)
        return np.hstack([seen.family.alone(seen.rows, width) for seen, width in columns])

    def search(self, theta: Array, rows: Rows, resp: Array) -> Array:
        return self._part_sums(theta, rows, [resp] * self.columns, searched)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        floors = np.broadcast_to(constraint.floor, self.columns).tolist()
        new = [
            self._refitted(part, theta, counts, sums, replace(constraint, floor=floor))
            for part, floor in zip(self._parts, floors, strict=True)
        ]
        return np.concatenate(new, axis=-1)

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        each = [p.family.freedom(theta[..., p.theta], counts, constraint) for p in self._parts]
        return np.sum(each, axis=0)

    def parameter_count(self, theta: Array, common: bool) -> int:
        return sum(p.family.parameter_count(theta[:, p.theta], common) for p in self._parts)

    def _split(self, rows: Rows) -> list[Observed]:
        columns = zip(self._parts, np.ascontiguousarray(rows.x.T), strict=True)
        return [Observed.of(part, rows, x, ~np.isnan(x)) for part, x in columns]

    def _each(self, method: str, theta: Array, known: Any, *values: Array) -> Array:
        """Each part's answer for its own parameters and column, side by side."""
        answers = []
        for i, part in enumerate(self._parts):
            answer, columns = getattr(part.family, method), [table[:, i] for table in values]
            answers.append(answer(theta[..., part.theta], *columns, part.known(known)))
        return np.stack(answers, axis=-1)


def _of_column(fields: dict[str, Any], i: int) -> dict[str, Any]:
    return {name[: -len(f"_{i}")]: v for name, v in fields.items() if name.endswith(f"_{i}")}


def _middle(column: Array) -> tuple[float, float]:
    """A column's median, and a width that is not 0."""
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return 0.0, 1.0
    low, middle, high = values[[len(values) // 4, len(values) // 2, 3 * len(values) // 4]]
    return middle, (high - low) or (values[-1] - values[0]) or 1.0
