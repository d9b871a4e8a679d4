"""What a family must say about its distributions, and what follows from that."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..data import MAX_ORDER, TINY, Array, Rows, Settings, mid_ranks
from . import scales

# A kernel is written once, and runs on floats (one row) or on arrays (many) through `lib`.
ARRAYS = SimpleNamespace(log=np.log, log1p=np.log1p, exp=np.exp, lgamma=special.gammaln)
Kernel = Callable[[Any, Any], Any]
type Law = tuple[Any, ...]  # scipy's name for the distributions, then the parameters that are fixed
REAL, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)


class Atom(SimpleNamespace):
    """One value of θ, with its parameters by name."""

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an atom cannot be changed")


@dataclass(frozen=True)
class Constraint:
    """What holds the scales of each of S fits in check."""

    c: Array  # (S,) Hathaway's bound: min σᵢ/σⱼ ≥ c
    shrink: Array  # (S,) pseudo-rows that pull the scales together; 0 for maximum likelihood
    floor: Array | float = 0.0  # the least standard deviation; one a column in several dimensions
    held: Array | None = None  # (k, p): the parameters that the user has fixed, which θ already has

    def holds(self, field: int) -> Array | np.bool_:
        """(k,): in which atoms the user has fixed this parameter."""
        return np.False_ if self.held is None else self.held[:, field]


class Family(Settings):
    """A family of distributions F_θ.

    θ is an array whose last axis holds the parameters, in the order of `fields`. Leading axes
    stack atoms and fits, and every method keeps them. A new family sets the class variables
    and writes the five methods of the core. The other methods follow from those, and a family may
    give quicker or more exact ones. What only some families can do is in `abilities.py`.
    """

    fields: ClassVar[tuple[str, ...]]
    bounds: ClassVar[tuple[tuple[float, float], ...]]  # of each field
    support: ClassVar[tuple[float, float]] = REAL
    discrete: ClassVar[bool] = False  # whole numbers only
    scaled: ClassVar[bool] = False  # has a free scale, so the likelihood needs a constraint
    located: ClassVar[bool] = False  # θ begins with a location, which moves with the rows
    multivariate: ClassVar[bool] = False  # rows are vectors
    columns: ClassVar[int | None] = 1  # None if any number will do
    known: ClassVar[str | None] = None  # the keyword of what each row brings: se, exposure, trials
    default_known: ClassVar[float | None] = 1.0  # for a row that brings none; None if each must
    noiseless: ClassVar[bool] = False  # a row that brings 0 reveals its θ
    estimated: ClassVar[str] = "mean"  # what the built-in losses estimate unless told otherwise
    law: ClassVar[Law] = ()  # by which a `Union` tells whether two of its parts overlap

    def __eq__(self, other: object) -> bool:
        """By the settings alone, whatever has been cached beside them."""
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in type(self).model_fields
        )

    def ability[A](self, kind: type[A]) -> A | None:
        """This family as one of those in `abilities.py`, or None if it does not declare that."""
        return self if isinstance(self, kind) else None

    # The core

    @abstractmethod
    def kernel(self, lib: Any, *parameters: Any, **_: Any) -> Kernel:
        """The log density as a function of (x, known), less `log_base`.

        The signature is open so that a family can name its parameters, in the order of `fields`.
        """

    @abstractmethod
    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        """(..., m). It may be asked for any real x."""

    @abstractmethod
    def alone(self, rows: Rows, spread: Array) -> Array:
        """(m, p): the atom that best explains each row; a free scale is set from `spread`."""

    @abstractmethod
    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """(S, k, s): expected sufficient statistics at θ (S, k, p), linear in `resp` (S, k, m)."""

    @abstractmethod
    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        """The M-step. An atom that a fit does not use has a count of 0."""

    # The distribution

    def log_base(self, rows: Rows) -> Array | float:
        """The part of the log density that is the same for every θ."""
        return 0.0

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        """(..., m), in a new array."""
        return self.kernel(ARRAYS, *parameters(theta))(rows.x, rows.known)

    def log_density(self, theta: Array, rows: Rows) -> Array:
        return self.log_kernel(theta, rows) + self.log_base(rows)

    def exact_log_density(self, theta: Array, rows: Rows) -> Array:
        """(k, m), for rows in `support`. A family whose kernel has stand-ins overrides it."""
        return self.log_density(theta, rows)

    def scorer(self, theta: Array) -> Callable[[Any, float], list[float]]:
        """`log_kernel` of k atoms for one row, without the cost of NumPy."""
        kernels = [self.kernel(math, *atom) for atom in theta.tolist()]
        return lambda x, known: [kernel(x, known) for kernel in kernels]

    def base_scorer(self) -> Callable[[Any, float], float]:
        """`log_base` for one row. Most are constants, and then cost nothing."""
        one, shape = np.ones(1), (3, self.columns or 1) if self.multivariate else 3

        def base(x: Any, known: float) -> float:
            return np.asarray(self.log_base(Rows(np.array([x]), w=one, known=known))).item()

        if self.columns is None or not self.support[0] < 1 < 7 < self.support[1]:
            return base
        x = np.resize([1.0, 2.0, 7.0], shape)
        levels = np.ravel(self.log_base(Rows.of(x, np.array([9.0, 10.0, 15.0]))))
        level = float(levels[0])
        return base if np.ptp(levels) else lambda x, known: level

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        """(..., m): the least x with F(x) ≥ u. Several dimensions map u (m, d) to (..., m, d)."""
        # Floats sort as their bits do, so 64 halvings settle any scale.
        low = np.full((*theta.shape[:-1], len(u)), -np.float64(1e150).view(np.int64))
        high = -low
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            with np.errstate(over="ignore"):
                below = self.cdf(theta, _from_bits(middle), known) < u
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.round(_from_bits(high)) if self.discrete else _from_bits(high)

    def spread(self, theta: Array, known: float) -> Array:
        """(...) or (..., d): the standard deviation, or what stands for it."""
        ends = self.quantile(theta, special.ndtr(np.array([-1.0, 1.0])), _by_atom(known))
        return np.maximum((ends[..., 1] - ends[..., 0]) / 2, 0.5 * self.discrete)

    def centre(self, theta: Array, known: float) -> Array:
        """(...) or (..., d): the median, or another point in the bulk."""
        return self.quantile(theta, np.array([0.5]), _by_atom(known))[..., 0]

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        """(len(a), len(b)): ∫√(fg)."""
        return affinity_of_cells(self, a, b, known, self.quantile)

    # Rows

    def can_spike(self, x: Array) -> Array:
        """(m,): at which of these rows an atom can be as narrow as a point."""
        return np.full(len(x), self.scaled and not self.discrete)

    def scorable(self, rows: Rows) -> Rows:
        """The rows, with any that have no density replaced by the nearest that do."""
        return rows

    def position(self, rows: Rows) -> Array:
        """The rows on one scale, whatever their exposure or trials; NaN if a row says nothing."""
        return rows.x

    # Atoms

    def atom(self, theta: Array) -> Atom:
        return Atom(**dict(zip(self.fields, theta.tolist(), strict=True)))

    def target(self, atom: Atom) -> Any:
        """The atom's `estimated` field, or else its mean by quadrature."""
        if hasattr(atom, self.estimated):
            return getattr(atom, self.estimated)
        theta = np.array([getattr(atom, name) for name in self.fields])
        scores = np.linspace(-7, 7, 57)
        x = self.quantile(theta, special.ndtr(scores), 1.0)
        if self.discrete and x[-1] - x[0] < 10_000:
            return x[0] + np.sum(1 - self.cdf(theta, np.arange(x[0], x[-1]), 1.0))
        return np.average(x, weights=np.exp(-(scores**2) / 2))

    def targets(self, theta: Array) -> Array:
        """(k,) or (k, d): `target` for many atoms at once."""
        if self.fields[0] == self.estimated:
            return theta[:, : dimension(self, theta)] if self.multivariate else theta[:, 0]
        return np.array([self.target(self.atom(each)) for each in theta], float)

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        """(P, k, p): where each atom may truly lie, had it been estimated from `count` (k,) rows.

        The points are at the normal scores z (P, d), and under the weights w they should keep the
        atom's mean, unless that is all but at a bound. `known` is one number, or one an atom.
        """
        spread = self.spread(theta, known)
        if self.located:
            points = np.repeat(theta[None], len(z), axis=0)
            error = spread.reshape(len(theta), -1) / np.sqrt(count)[:, None]
            points[..., : z.shape[1]] += z[:, None] * error
            return points
        # As far as one spread moves a row's own atom, and never past a bound.
        low, high = self.quantile(theta, special.ndtr(np.array([-1.0, 1.0])), _by_atom(known)).T
        ends = low, np.minimum(np.maximum(high, low + self.discrete), self.support[1])
        below, above = (self.alone(Rows.of(x, known), spread) for x in ends)
        move = z[:, :1, None] * (above - below) / (2 * np.sqrt(count)[:, None])
        low, high = np.transpose(self.bounds)
        room = np.minimum(np.where(move > 0, high - theta, theta - low), 1e300) + TINY
        return theta + 0.99 * room * np.tanh(move / room)

    def pack(self, **fields: Any) -> Array:
        """(k, p) from each field's values, one an atom."""
        if set(fields) != set(self.fields):
            raise wrong_fields(self, fields)
        values = [np.atleast_1d(np.asarray(fields[name], float)) for name in self.fields]
        for name, value, (low, high) in zip(self.fields, values, self.bounds, strict=True):
            if value.ndim != 1 or not np.all((low < value) & (value < high)):
                raise ValueError(f"{name} needs one number in ({low}, {high}) an atom, not {value}")
        return np.stack(np.broadcast_arrays(*values), axis=-1)

    def partial(self, **fields: Any) -> Array:
        """(p,): one atom, with NaN for the fields not given. A bound is moved just inside."""
        if not set(fields) <= set(self.fields):
            raise wrong_fields(self, fields)
        theta = np.full(len(self.fields), np.nan)
        for name, value in fields.items():
            low, high = self.bounds[i := self.fields.index(name)]
            if np.ndim(value) or not (math.isfinite(value) and low <= value <= high):
                raise ValueError(f"{name} needs one number from {low} to {high}, not {value}")
            theta[i] = min(max(value, np.nextafter(low + TINY, high)), np.nextafter(high, low))
        return theta

    def blend(self, theta: Array, shares: Array) -> Array:
        """(r, p): one atom in place of k close ones, for each row of `shares` (r, k)."""
        return shares @ theta

    def conformed(self, weights: Array, theta: Array) -> Array:
        """(k, p): atoms that no single M-step gave, put in the form that an M-step would give."""
        return theta

    def leeway(self, theta: Array, known: float) -> Array:
        """(k, p): a large step in each parameter, or 0 in one that cannot move by degrees.

        It reaches the nearer bound, or is one spread long if there is none.
        """
        low, high = np.transpose(self.bounds)
        room = np.minimum(theta - low, high - theta)
        return np.where(np.isfinite(room), room, self.spread(theta, known)[:, None])

    def max_order(self, rows: Rows) -> int:
        """The most atoms that such rows can identify."""
        return MAX_ORDER

    # Fitting

    def scales(self, theta: Array) -> Array:
        """(...): the σ that Hathaway's constraint bounds, in a `scaled` family."""
        return self.spread(theta, 1.0)

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array | float:
        """(S,): what shrinkage adds to the log-likelihood; never above 0."""
        if not self.scaled:
            return 0.0
        return scales.log_prior(self.scales(theta) ** 2, counts > 0, constraint.shrink)

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        """(S, k): the parameters that each atom adds, its weight aside."""
        fixed = np.full(counts.shape, float(theta.shape[-1] - self.scaled))
        return fixed + scales.freedom(counts, constraint.c, constraint.shrink) * self.scaled

    def parameter_count(self, theta: Array, common: bool) -> int:
        """Of k atoms, as BIC counts. A `common` scale counts once, and a bounded one in full."""
        constraint = Constraint(np.array([float(common)]), np.zeros(1))
        return round(self.freedom(theta[None], np.ones((1, len(theta))), constraint).sum())


def parameters(theta: Array) -> list[Array]:
    """Each field as (..., 1), ready to meet a row of m values."""
    return [theta[..., i, None] for i in range(theta.shape[-1])]


def _by_atom(known: Any) -> Any:
    """If each atom has its own se, exposure or trials, as a column like `parameters`."""
    return known[:, None] if np.ndim(known) else known


def wrong_fields(family: Family, fields: dict[str, Any]) -> ValueError:
    return ValueError(f"{type(family).__name__} atoms take {family.fields}, not {tuple(fields)}")


def known_or_default(family: Family, known: Any) -> Any:
    """The rows' se, exposure or trials: as given, or else the family's own."""
    given = family.default_known if known is None else known
    if given is None:
        raise ValueError(f"give the rows' {family.known} as known=")
    return given


def dimension(family: Family, theta: Array) -> int:
    return family.columns or family.centre(theta, 1.0).shape[-1]


def hellinger(family: Family, a: Array, b: Array, known: float) -> Array:
    """(len(a), len(b)): √(1 − ∫√(fg)), which no change of units alters."""
    return np.sqrt(np.clip(1 - family.affinity(a, b, known), 0, 1))


def affinity_of_cells(
    family: Family, a: Array, b: Array, known: float, quantile: Callable[..., Array]
) -> Array:
    """∫√(fg) from the probabilities of the cells between the atoms' quantiles, or points near."""
    both = np.concatenate([a, b])
    cuts = np.unique(quantile(both, special.ndtr(np.linspace(-3, 3, 13)), known))
    root = np.sqrt(np.diff(family.cdf(both, cuts, known), prepend=0, append=1).clip(0))
    return root[: len(a)] @ root[len(a) :].T


def ranks(rows: Rows) -> Array:
    """The rows spread evenly over their range: a position that heavy tails cannot upset."""
    values, index = np.unique(rows.x, return_inverse=True)
    below = mid_ranks(values, np.bincount(index, rows.w))[index]
    return values[0] + below * (np.fmax.reduce(values) - values[0])


def remembered[T](rows: Rows, family: Family, make: Callable[[Rows], T]) -> T:
    """`make(rows)`, worked out once however many passes EM makes over them."""
    key = f"{id(family)} {make.__name__}"
    if key not in rows.memo:
        rows.memo[key] = make(rows), family  # held, so that no other family can take its id
    return rows.memo[key][0]


def _from_bits(bits: Array) -> Array:
    return np.copysign(np.abs(bits).view(np.float64), bits)
