"""A finite mixing distribution G."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .data import BLOCK, Array, Rows, brief, html_table, midpoints
from .families import (
    Atom,
    Extensible,
    Family,
    Vectors,
    dimension,
    known_or_default,
    log_densities,
    queried,
)

FAR = 1e10  # spreads from the atoms; beyond it the posterior has settled, and floats lose it


class Prior:
    """Weights on finitely many atoms of a family. Immutable.

    >>> from ebayes import families
    >>> Prior(families.Normal(), weights=[0.5, 0.5], mean=[0, 2.5], sd=[1, 1]).atoms[1]
    Atom(mean=2.5, sd=1.0)
    """

    family: Family
    weights: Array
    theta: Array  # (k, p)
    ids: tuple[int, ...]

    def __init__(
        self, family: Family, weights: ArrayLike, ids: Iterable[int] | None = None, **fields: Any
    ) -> None:
        shares, theta = np.atleast_1d(np.asarray(weights, float)), family.pack(**fields)
        if shares.shape != theta.shape[:1]:
            raise ValueError(f"there are {len(theta)} atoms but {shares.size} weights")
        if not (np.all(shares > 0) and abs(shares.sum() - 1) < 1e-6):
            raise ValueError(f"weights must be positive and sum to 1, not {shares}")
        self.__dict__.update(Prior.of(family, shares / shares.sum(), theta, ids).__dict__)
        if len(set(self.ids)) != len(theta) or len(self.ids) != len(theta):
            raise ValueError(f"ids must be distinct, one an atom, not {self.ids}")

    @classmethod
    def of(
        cls, family: Family, weights: Array, theta: Array, ids: Iterable[int] | None = None
    ) -> Prior:
        """From packed parameters, unchecked."""
        prior = object.__new__(cls)
        weights, theta = np.array(weights, order="C"), np.array(theta, order="C")
        weights.flags.writeable = theta.flags.writeable = False
        names = tuple(range(len(theta)) if ids is None else map(int, ids))
        prior.__dict__.update(family=family, weights=weights, theta=theta, ids=names)
        return prior

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a prior cannot be changed")

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior.of, (self.family, self.weights, self.theta, self.ids)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Prior)
            and (self.family, self.ids) == (other.family, other.ids)
            and np.array_equal(self.weights, other.weights)
            and np.array_equal(self.theta, other.theta)
        )

    def __hash__(self) -> int:
        return hash((self.ids, self.weights.tobytes()))

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        lines = [f"Prior of {len(self)} {type(self.family).__name__} atoms"]
        for row in self.table():
            name = row.pop("id")
            shown = (f"{key}={brief(value)}" for key, value in row.items())
            lines.append(f"  {name:>3}: " + "  ".join(shown))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return html_table(repr(self).partition("\n")[0], self.table())

    def table(self) -> list[dict[str, Any]]:
        """One record an atom, ready for a data frame."""
        return [
            {"id": name, "weight": weight, **vars(atom)}
            for name, weight, atom in zip(self.ids, self.weights.tolist(), self.atoms, strict=True)
        ]

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(map(self.family.atom, self.theta))

    @property
    def dimension(self) -> int:
        return dimension(self.family, self.theta)

    @cached_property
    def free_noise(self) -> bool:
        """Does θ say how wide a row's noise is, beside where it lies?"""
        return self.theta.shape[1] > self.dimension

    def only(self, atoms: Array) -> Prior:
        """Given that θ is one of these."""
        weights, ids = self.weights[atoms], np.array(self.ids)[atoms]
        return Prior.of(self.family, weights / weights.sum(), self.theta[atoms], ids)

    def log_density(self, X: Any, **known: Any) -> Any:
        """The log of the mixture's density at each row, or of its probability for counts.

        `known` is the rows' `se`, `exposure` or `trials`. Columns are taken in their order, and a
        missing one is integrated out. One row gives a float, and many give an array.

        >>> from ebayes import families
        >>> Prior(families.Poisson(), 1, rate=2).log_density([0, -1, None], exposure=3).tolist()
        [-6.0, -inf, 0.0]
        """
        rows, one = queried(self.family, self.dimension, X, known)
        log = np.empty(len(rows))
        for block in (slice(i, i + BLOCK) for i in range(0, len(rows), BLOCK)):
            each = log_densities(self.family, self.theta, rows[block])
            log[block] = special.logsumexp(each, axis=0, b=self.weights[:, None])
        log[rows.missing] = 0  # the weights sum to 1 only within rounding
        return log.item() if one else log

    def sample(self, n: int, seed: Any = None, known: Array | float | None = None) -> Array:
        """Draw n rows from the mixture; `known` is their se, exposure or trials."""
        rng = np.random.default_rng(seed)
        return self.drawn(rng.choice(len(self), n, p=self.weights), rng, known)

    def drawn(self, source: Array, rng: np.random.Generator, known: Array | float | None) -> Array:
        """A row from each of the atoms in these places."""
        n, family = len(source), self.family
        u = rng.random((n, self.dimension) if family.multivariate else n).clip(1e-300)
        given = known_or_default(family, known)
        rows, x = Rows.of(u, np.broadcast_to(np.asarray(given, float), n)), np.empty(u.shape)
        for i, theta in enumerate(self.theta):
            part = rows[source == i]
            x[source == i] = family.quantile(theta, part.x, part.known)
        return x

    def typical_rows(self, n: float, known: float) -> Rows:
        """Rows of total weight n, none heavier than 1, with about each atom's mean and variance."""
        d, rng, parts = self.dimension, np.random.default_rng(0), []
        for weight, theta in zip(self.weights.tolist(), self.theta, strict=True):
            half = max(int(n * weight / 2) + 1, 2 * d, 8)
            scores = special.ndtri(midpoints(half) / 2)[:, None]
            scores = rng.normal(size=(half, d)) if d > 1 else scores
            scores = np.linalg.qr(np.vstack([scores, -scores]))[0] * np.sqrt(2 * half)
            u = special.ndtr(scores if self.family.multivariate else scores[:, 0])
            w = np.full(2 * half, n * weight / (2 * half))
            parts.append(Rows(self.family.quantile(theta, u, known), w=w, known=known))
        return Rows.join(parts)

    @cached_property
    def reach(self) -> tuple[Any, Any]:
        """The range of rows that are scored where they stand."""
        known = self.family.default_known or 1.0
        centres = self.family.centre(self.theta, known)
        margin = FAR * (self.family.spread(self.theta, known).max(axis=0) + np.ptp(centres, axis=0))
        if self.family.discrete:  # a count is far or near only beside its exposure or trials
            margin = margin + 1e200
        return centres.min(axis=0) - margin, centres.max(axis=0) + margin

    @cached_property
    def redundant(self) -> Array | None:
        """Which columns are constants, or formulas in the others, if some but not all are."""
        if not (family := self.family.ability(Extensible)):
            return None
        found = family.redundant(self.theta)
        return found if found.any() and not found.all() else None

    @cached_property
    def core(self) -> Prior:
        """Without the redundant columns."""
        if self.redundant is None or not (family := self.family.ability(Extensible)):
            return self
        theta = family.reordered(self.theta, np.flatnonzero(~self.redundant))
        return Prior.of(family, self.weights, theta, self.ids)

    def cored(self, rows: Rows) -> Rows:
        return rows if self.redundant is None else replace(rows, x=rows.x[:, ~self.redundant])

    @cached_property
    def idle(self) -> Array | None:
        """Which columns cannot tell the atoms apart, if any."""
        vectors = self.family.ability(Vectors)
        return idle if vectors and (idle := vectors.idle(self.theta)).any() else None
