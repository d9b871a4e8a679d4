"""A finite mixing distribution G."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .data import TINY, Array, Rows, brief, html_table
from .families import Atom, Family

FAR = 1e10  # spreads from the atoms; beyond it the posterior has settled, and floats lose it
LEAST_LOG = -500.0  # exp is slow near underflow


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
        return self.family.dimension(self.theta)

    def sample(self, n: int, seed: Any = None, known: Array | float | None = None) -> Array:
        """Draw n rows from the mixture; `known` is their se, exposure or trials."""
        rng, family = np.random.default_rng(seed), self.family
        source = rng.choice(len(self), n, p=self.weights)
        u = rng.random((n, self.dimension) if family.multivariate else n).clip(1e-300)
        given = family.default_known if known is None else known
        if given is None:
            raise ValueError(f"give the rows' {family.known} as known=")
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
            scores = special.ndtri((np.arange(half) + 0.5) / half / 2)[:, None]
            scores = rng.normal(size=(half, d)) if d > 1 else scores
            scores = np.linalg.qr(np.vstack([scores, -scores]))[0] * np.sqrt(2 * half)
            u = special.ndtr(scores if self.family.multivariate else scores[:, 0])
            w = np.full(2 * half, n * weight / (2 * half))
            parts.append(Rows(self.family.quantile(theta, u, known), w, known))
        return Rows.join(parts)

    def log_density(self, rows: Rows) -> Array:
        """Of the mixture, at each row."""
        joint = self.family.log_kernel(self.theta, rows) + np.log(self.weights)[:, None]
        return normalise(joint) + self.family.log_base(rows)

    def posterior(self, rows: Rows, resolution: float = 0.0) -> Array:
        """(k, m). With a resolution, each row stands for its rounding interval."""
        low, high = self.reach
        if self._idle is not None:  # their terms cancel, but would take the digits with them
            x = np.where(self._idle, self.family.centre(self.theta[0], 1.0), rows.x)
            rows = Rows(x, rows.w, rows.known)
        inside = len(rows) and np.max(low) <= rows.x.min() and rows.x.max() <= np.min(high)
        if not inside and ((rows.x < low) | (rows.x > high)).any():
            rows = Rows(self._pulled_in(rows.columns).reshape(rows.x.shape), rows.w, rows.known)
        joint = self.family.log_kernel(self.theta, rows)
        if resolution:
            joint += self.family.log_base(rows)
            joint = log_interval(self.family, self.theta, rows, resolution, joint)
        joint += np.log(self.weights)[:, None]
        _scaled(joint)
        return joint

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
    def _idle(self) -> Array | None:
        return self.family.idle(self.theta)

    def _pulled_in(self, x: Array) -> Array:
        low, high = self.reach
        centre = self.family.centre(self.theta[0], self.family.default_known or 1.0)
        excess = np.fmax.reduce(np.abs(x - centre) / ((high - low) / 2), axis=1, keepdims=True)
        return np.where(excess > 1, centre + (x - centre) / np.fmax(excess, 1), x)


def normalise(joint: Array) -> Array:
    """Turn log joint densities (..., k, m) into posteriors in place, and return log Σ exp."""
    total, top = _scaled(joint)
    return (np.log(total) + top)[..., 0, :]


def _scaled(joint: Array) -> tuple[Array, Array]:
    top = joint.max(axis=-2, keepdims=True)
    top += 0.5  # exp treats 0 apart, and the branch is slow
    joint -= top
    np.maximum(joint, LEAST_LOG, out=joint)
    np.exp(joint, out=joint)
    total = joint.sum(axis=-2, keepdims=True)
    joint /= total
    return total, top


def match(likeness: Array, least: float) -> Array:
    """For each row of `likeness`, its column, or −1: the most alike are paired first."""
    partner, taken = np.full(len(likeness), -1), set()
    rows, columns = np.nonzero(likeness >= least)
    for index in np.argsort(-likeness[rows, columns], kind="stable").tolist():
        i, j = rows[index], columns[index]
        if partner[i] < 0 and j not in taken:
            partner[i] = j
            taken.add(j)
    return partner


def overlap(a: Array, b: Array, w: Array) -> Array:
    """How far two sets of atoms claim the same rows: the cosines of their posteriors."""
    size_a, size_b = np.sqrt(a * a @ w), np.sqrt(b * b @ w)
    return (a * w) @ b.T / (np.outer(size_a, size_b) + TINY)


def log_interval(family: Family, theta: Array, rows: Rows, width: float, rough: Array) -> Array:
    """The log of the mean density over each row's rounding interval.

    Far out, where a difference of cdfs has no digits left, `rough` stands in.
    """
    upper = family.cdf(theta, rows.x + width / 2, rows.known)
    mass = upper - family.cdf(theta, rows.x - width / 2, rows.known)
    exact = np.log(np.maximum(mass, 1e-300) / width)
    return np.where((mass > 1e-11 * upper) & (mass > 1e-300), exact, rough)
