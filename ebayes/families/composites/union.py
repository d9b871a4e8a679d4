"""Atoms of different families in one mixture."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import combinations
from operator import and_
from typing import Any, ClassVar

import numpy as np
from pydantic import model_validator

from ...data import MAX_ORDER, Array, Rows, midpoints
from ..abilities import Kinds, Padded, Restricted, Vectors, View, coordinates, faults, searched
from ..base import Atom, Constraint, Family, Kernel, Law, dimension, remembered
from ..densities import impossible, log_densities
from ..multivariate_normal import MultivariateNormal
from ..normal import Normal
from ..numerics import swaps
from .base import Composite, Observed
from .finite import Finite
from .product import Product

NEVER = -1e200  # the log density outside a part's support
POINTS = 64  # under each atom, for the affinity between atoms of different parts


class Union(Composite, Vectors, Kinds, Padded):
    """Each atom belongs to one of the families, and its field `part` says to which.

    θ holds that index, then the atom as each family would fit it. So an atom can change family,
    and Hathaway's constraint can compare a scale with those of all the other atoms.

    >>> from ebayes import families
    >>> either = Union(families.Normal(), families.Exponential())
    >>> either.atom(either.pack(parts=[{"mean": 9, "sd": 1}, {"rate": 2}])[1])
    Atom(part=1, rate=2.0, mean=0.5)
    """

    fields: ClassVar = ("parts",)
    first: ClassVar = 1

    @model_validator(mode="after")
    def _alike(self) -> Union:
        if len(self.families) < 2:
            raise ValueError("a Union takes two or more families")
        if any(isinstance(family, Union) for family in self.families):
            raise ValueError("list all the families in one Union")
        for a, b in combinations(self.families, 2):
            _refuse_overlap(a, b)
            names = f"{type(a).__name__} and {type(b).__name__}"
            if a.multivariate != b.multivariate or len({a.columns, b.columns} - {None}) > 1:
                raise ValueError(f"{names} must have the same columns")
            if _counts(a, self.columns) != _counts(b, self.columns):
                raise ValueError(
                    f"{names} must count in the same columns: a probability and a density cannot "
                    "be compared"
                )
        return self

    def ability[A](self, kind: type[A]) -> A | None:
        if (kind is Restricted and self._anywhere) or (kind is Vectors and not self.multivariate):
            return None
        return super().ability(kind)

    @property
    def multivariate(self) -> bool:  # type: ignore[override]
        return self.families[0].multivariate

    @property
    def columns(self) -> int:  # type: ignore[override]
        return max(family.columns or 1 for family in self.families)

    @property
    def support(self) -> tuple[float, float]:  # type: ignore[override]
        lows, highs = zip(*(family.support for family in self.families), strict=True)
        return min(lows), max(highs)

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:  # type: ignore[override]
        return ((-1.0, float(len(self.families))), *super().bounds)

    # The distribution

    def kernel(self, lib: Any, *parameters: Any) -> Kernel:
        if lib is not math:
            raise NotImplementedError("atoms differ in kind: use log_kernel")
        part = self._parts[int(parameters[0])]
        kernel, base = part.family.kernel(math, *parameters[part.theta]), part.family.base_scorer()
        low, high = part.family.support
        restricted, fixed = part.family.ability(Restricted), part.fixed

        def density(x: float, known: float) -> float:
            known = fixed or known
            if low <= x <= high and not (restricted and restricted.fault(x, known)):
                return kernel(x, known) + base(x, known)
            return NEVER

        return density

    def scorer(self, theta: Array) -> Callable[[Any, float], list[float]]:
        if not self.multivariate:
            return super().scorer(theta)
        groups = []
        for i, part in enumerate(self._parts):
            if len(atoms := np.flatnonzero(theta[:, 0] == i)):
                # A scorer may leave out a column that is alike in all its atoms, so add another.
                own = np.vstack([theta[atoms, part.theta], self._blank[part.theta]])
                groups.append(
                    (atoms.tolist(), part, part.family.scorer(own), part.family.base_scorer())
                )

        def score(x: Any, known: float) -> list[float]:
            scores = [NEVER] * len(theta)
            for atoms, part, scorer, base in groups:
                given = part.fixed or known
                if not faults(part.family, x, given):
                    level = base(x, given)
                    for atom, value in zip(atoms, scorer(x, given), strict=False):
                        scores[atom] = value + level
            return scores

        return score

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        return self._by_part(theta, lambda i, own: self._log_density(i, own, rows))

    def exact_log_density(self, theta: Array, rows: Rows) -> Array:
        own = [replace(rows, known=part.known(rows.known)) for part in self._parts]
        return self._by_part(theta, lambda i, atoms: log_densities(self.families[i], atoms, own[i]))

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return self._each("cdf", theta, known, x)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        """Between parts, the mean of 2√(fg)/(f + g) at fixed points under each of the two."""
        affinity = np.zeros((len(a), len(b)))
        if (a[:, :1] != b[:, 0]).any():
            one_way = self._seen_from(a, b, known)
            affinity = (one_way + (one_way if a is b else self._seen_from(b, a, known)).T) / 2
        for i, part in enumerate(self._parts):
            left, right = a[:, 0] == i, b[:, 0] == i
            if left.any() and right.any():
                own = a[left, part.theta], b[right, part.theta]
                affinity[np.ix_(left, right)] = part.family.affinity(*own, part.known(known))
        return affinity

    # Rows

    def fault(self, x: Any, known: Any) -> Any:
        return reduce(and_, [impossible(p.family, x, p.known(known)) for p in self._parts])

    def can_spike(self, x: Array) -> Array:
        return np.any([family.can_spike(x) for family in self.families], axis=0)

    def position(self, rows: Rows) -> Array:
        """As a part with heavy tails or a known quantity has it, if there is one."""
        for part in self._parts:
            position = part.family.position(replace(rows, known=part.known(rows.known)))
            if not np.array_equal(position, rows.x, equal_nan=True):
                return position
        return rows.x

    def view_count(self, dimension: int) -> int:
        return dimension

    def views(self, rows: Rows) -> list[View]:
        """The columns, which are the views that all parts have."""
        parts = [(p.family.ability(Vectors), p.known(rows.known)) for p in self._parts]
        own = [family.views(replace(rows, known=known)) for family, known in parts if family]
        extent = np.fmax.reduce(rows.x) - np.fmin.reduce(rows.x)
        checked = np.flatnonzero((extent > 0) | ~np.any(extent > 0) & np.isfinite(extent))

        def cdf(column: int, units: list[float], theta: Array, x: Array) -> Array:
            return self._by_part(theta, lambda i, atoms: own[i][column][2](atoms, x * units[i]))

        views: list[View] = []
        for i in checked.tolist():
            x = rows.x[:, i]
            at = np.nanargmax(np.abs(x))
            units = [each[i][0][at] / x[at] if x[at] else 1.0 for each in own]
            views.append((x, np.eye(self.columns)[i], partial(cdf, i, units)))
        return views

    # Atoms

    def atom(self, theta: Array) -> Atom:
        part = self._parts[int(theta[0])]
        return Atom(part=int(theta[0]), **vars(part.family.atom(theta[part.theta])))

    def coordinates(self, theta: Array) -> Array:
        own = [coordinates(p.family, theta[:, p.theta]) for p in self._parts]
        return np.hstack([theta[:, :1], _own_only(theta, own)])

    def target(self, atom: Atom) -> Any:
        return self.families[atom.part].target(atom)

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        each = [
            p.family.around(theta[:, p.theta], z, w, count, p.known(known)) for p in self._parts
        ]
        return np.concatenate([np.tile(theta[:, :1], (len(z), 1, 1)), *each], axis=-1)

    def pack(self, **fields: Any) -> Array:
        """`parts` has the fields of each family's atoms, as one mapping a family."""
        parts = fields.get("parts")
        if not (
            len(fields) == 1
            and isinstance(parts, Sequence)
            and len(parts) == len(self.families)
            and all(isinstance(own, Mapping) for own in parts)
            and any(parts)
        ):
            wanted = [dict.fromkeys(family.fields, ...) for family in self.families]
            raise ValueError(f"Union atoms take parts={wanted}, with {{}} for a part without any")
        packed, known = [], self.default_known or 1.0
        for i, (part, own) in enumerate(zip(self._parts, parts, strict=True)):
            if own:
                atoms, family = part.family.pack(**own), part.family
                if dimension(family, atoms) != self.columns:
                    raise ValueError(f"the atoms of part {i} must have {self.columns} columns")
                centres = Rows.of(family.centre(atoms, part.known(known)), known)
                theta = self.alone(centres, family.spread(atoms, part.known(known)))
                theta[:, 0], theta[:, part.theta] = i, atoms
                packed.append(theta)
        return np.vstack(packed)

    def partial(self, **fields: Any) -> Array:
        """`part` says which family the other fields are of."""
        theta = np.full(self._parts[-1].theta.stop, np.nan)
        if fields:
            if (i := fields.pop("part", None)) not in range(len(self.families)):
                raise ValueError("say which family the atom is of, as part=0, part=1, ...")
            part = self._parts[int(i)]
            theta[0], theta[part.theta] = i, part.family.partial(**fields)
        return theta

    def blend(self, theta: Array, shares: Array) -> Array:
        return np.hstack([theta[shares.argmax(axis=1), :1], super().blend(theta, shares)])

    def leeway(self, theta: Array, known: float) -> Array:
        own = [p.family.leeway(theta[:, p.theta], p.known(known)) for p in self._parts]
        return np.hstack([np.zeros((len(theta), 1)), _own_only(theta, own)])

    def max_order(self, rows: Rows) -> int:
        return min(sum(own.family.max_order(own.rows) for own in self._observed(rows)), MAX_ORDER)

    # Fitting

    def alone(self, rows: Rows, spread: Array) -> Array:
        own = [seen.family.alone(seen.rows, spread) for seen in self._observed(rows)]
        fits = [np.diagonal(self._log_density(i, atoms, rows)) for i, atoms in enumerate(own)]
        return np.column_stack([np.argmax(fits, axis=0), *own])

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """Each part's statistics, then no gain from any change of part."""
        return np.pad(super().sums(theta, rows, resp), ((0, 0), (0, 0), (0, len(self.families))))

    def search(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """The same, with what each atom would gain as a member of each part."""
        gains = np.zeros((*theta.shape[:-1], len(self.families)))
        resps = [resp.copy() for _ in self.families]
        each = [self._log_density(i, theta[..., p.theta], rows) for i, p in enumerate(self._parts)]
        now, total = np.choose(theta[..., :1].astype(int), each), resp.sum(axis=1)
        for i, other in enumerate(each):
            at = np.nonzero(theta[..., 0] != i)
            change = resp[at], total[at[0]], other[at] - now[at]
            gains[..., i][at] = swaps.gain(*change)
            resps[i][at] *= swaps.kept(*change)
        own = self._part_sums(theta, rows, resps, searched)
        return np.concatenate([own, gains], axis=-1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        gains = sums[..., -len(self.families) :]
        most = gains.max(axis=-1) * ~constraint.holds(0)
        # Each gain supposes that the other atoms stay, so only one atom of a fit changes part.
        changes = (most > 1e-6) & (np.arange(most.shape[1]) == most.argmax(axis=1)[:, None])
        kind = np.where(changes, gains.argmax(axis=-1), theta[..., 0])[..., None]
        own = [self._refitted(part, theta, counts, sums, constraint) for part in self._parts]
        return np.concatenate([kind, *own], axis=-1)

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        each = [p.family.freedom(theta[..., p.theta], counts, constraint) for p in self._parts]
        return np.choose(theta[..., 0].astype(int), each)

    def parameter_count(self, theta: Array, common: bool) -> int:
        own = ((p.family, theta[theta[:, 0] == i, p.theta]) for i, p in enumerate(self._parts))
        return sum(family.parameter_count(atoms, common) for family, atoms in own if len(atoms))

    @cached_property
    def _anywhere(self) -> bool:
        """Does some part take every row?"""
        return any(not f.ability(Restricted) and f.support == self.support for f in self.families)

    @cached_property
    def _blank(self) -> Array:
        rows = self._example(self)
        return self.alone(replace(rows, x=rows.x * math.pi), rows.x * math.e)[0]

    def _split(self, rows: Rows) -> list[Observed]:
        """For each part, the rows in its support."""
        split = []
        for part in self._parts:
            family, known = part.family, part.known(rows.known)
            if family.multivariate:  # a pulled-in row need not be whole
                outside = faults(family, np.where(self._whole, np.floor(rows.x), rows.x), known)
            else:
                outside = (rows.x < family.support[0]) | (rows.x > family.support[1])
                outside |= faults(family, rows.x, known)
            split.append(Observed.of(part, rows, rows.x, ~np.broadcast_to(outside, len(rows))))
        return split

    @cached_property
    def _whole(self) -> list[bool]:
        return _counts(self.families[0], self.columns)

    def _log_density(self, i: int, atoms: Array, rows: Rows) -> Array:
        family, own, mask = self._observed(rows)[i]
        log = family.log_kernel(atoms, own) + remembered(own, family, family.log_base)
        return log if mask is None else np.where(mask, log, NEVER)

    def _seen_from(self, a: Array, b: Array, known: float) -> Array:
        strata = np.tile(midpoints(POINTS)[:, None], self.columns)
        u = np.random.default_rng(0).permuted(strata, axis=0)
        x = self.quantile(a, u if self.multivariate else u[:, 0], known)
        rows, each = Rows.of(x.reshape(-1, *x.shape[2:]), known), np.arange(len(a))
        own = self.log_kernel(a, rows).reshape(len(a), len(a), -1)[each, each]
        other = self.log_kernel(b, rows).reshape(len(b), len(a), -1)
        return (1 / np.cosh(np.minimum(np.abs(other - own) / 2, 100))).mean(axis=-1).T

    def _each(self, method: str, theta: Array, known: Any, *values: Array) -> Array:
        def answer(i: int, atoms: Array) -> Array:
            return getattr(self.families[i], method)(atoms, *values, self._parts[i].known(known))

        return self._by_part(theta, answer)

    def _by_part(self, theta: Array, answer: Callable[[int, Array], Array]) -> Array:
        """Each atom's answer, from the part that it belongs to."""
        flat, out = theta.reshape(-1, theta.shape[-1]), None
        for i, part in enumerate(self._parts):
            if (own := flat[:, 0] == i).any():
                values = answer(i, flat[own, part.theta])
                out = np.empty((len(flat), *values.shape[1:])) if out is None else out
                out[own] = values
        assert out is not None
        return out.reshape(theta.shape[:-1] + out.shape[1:])


def _own_only(theta: Array, each: list[Array]) -> Array:
    """The parts' columns side by side, with 0 in those of the parts that an atom is not of."""
    return np.hstack([values * (theta[:, :1] == i) for i, values in enumerate(each)])


def _counts(family: Family, d: int) -> list[bool]:
    """Which columns hold whole numbers."""
    product = family.ability(Product)
    return [part.discrete for part in product.families] if product else [family.discrete] * d


def _refuse_overlap(a: Family, b: Family) -> None:
    if _law(a)[0] == _law(b)[0] == "uniform":
        raise ValueError(
            "a union of uniform distributions is not identifiable: U(0, 2) is also "
            "½U(0, 1) + ½U(1, 2), and any two widths have such a common multiple, or nearly"
        )
    if _overlap(a, b):
        raise ValueError(
            f"a union of {type(a).__name__} and {type(b).__name__} is not identifiable: some "
            "distributions can belong to both, so no amount of data can say how their weight is "
            "shared. Use the wider family alone"
        )


def _overlap(a: Family, b: Family) -> bool:
    if isinstance(a, Finite) and isinstance(b, Finite) and a.family == b.family:
        return bool(set(a.packed) & set(b.packed))
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Finite):
            return _overlap(one.family, other)
        if isinstance(one, Union):
            return any(_overlap(part, other) for part in one.families)
    if isinstance(a, Product) and isinstance(b, Product):
        return all(map(_overlap, a.families, b.families, strict=False))
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Product):
            return isinstance(other, MultivariateNormal) and all(
                _overlap(part, Normal()) for part in one.families
            )
    return a == b or all(x == y for x, y in zip(_law(a), _law(b), strict=False))


def _law(family: Family) -> Law:
    """A subclass may have other distributions, so it inherits no constant law."""
    declared = "law" in vars(type(family)) or isinstance(type(family).law, property)
    return family.law if declared else (family,)
