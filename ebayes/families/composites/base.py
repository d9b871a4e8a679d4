"""What families that are made of other families share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...data import TINY, Array, Rows
from ..abilities import Restricted, Searching
from ..base import Constraint, Family, remembered

type Statistics = Callable[[Family, Array, Rows, Array], Array]


class Part(NamedTuple):
    family: Family
    theta: slice  # where its parameters lie in the whole θ
    sums: slice  # and its statistics, after the count of the rows that it saw
    fixed: float | None  # its se, exposure or trials, unless the rows bring it

    def known(self, given: Any) -> Any:
        return given if self.fixed is None else self.fixed


class Observed(NamedTuple):
    """The rows as one part takes them. Those it cannot take have a stand-in, and `mask` 0."""

    family: Family
    rows: Rows
    mask: Array | None

    @classmethod
    def of(cls, part: Part, rows: Rows, x: Array, usable: Array) -> Observed:
        whole = usable.all()
        if not whole:
            stand_in = x[usable.argmax()] if usable.any() else inside(part.family)
            x = np.where(usable.reshape(-1, *[1] * (x.ndim - 1)), x, stand_in)
        own = replace(rows, x=x, known=part.known(rows.known))
        own = own.reused() if "reused" in rows.memo else own
        return cls(part.family, own, None if whole else usable)

    def masked(self, values: Any) -> Any:
        return values if self.mask is None else values * self.mask


class Composite(Searching, Restricted):
    """θ holds every part's parameters side by side, and each part is fitted to its own rows."""

    families: tuple[Family, ...] = ()

    first: ClassVar[int] = 0  # where the first part's parameters begin

    def __init__(self, *families: Family, **settings: Any) -> None:
        for family in families:
            if not isinstance(family, Family):
                raise ValueError(f"each part must be a family, such as Normal(), not {family!r}")
        super().__init__(**{"families": families, **settings})

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:  # type: ignore[override]
        return tuple(bound for family in self.families for bound in family.bounds)

    @property
    def scaled(self) -> bool:  # type: ignore[override]
        return any(family.scaled for family in self.families)

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return all(family.discrete for family in self.families)

    @property
    def known(self) -> str | None:  # type: ignore[override]
        return self._brought[0]

    @property
    def default_known(self) -> float | None:  # type: ignore[override]
        return self._brought[1]

    @property
    def noiseless(self) -> bool:  # type: ignore[override]
        return all(part.fixed is None and part.family.noiseless for part in self._parts)

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        return self._each("quantile", theta, known, u)

    def spread(self, theta: Array, known: float) -> Array:
        return self._each("spread", theta, known)

    def centre(self, theta: Array, known: float) -> Array:
        return self._each("centre", theta, known)

    def scorable(self, rows: Rows) -> Rows:
        for part in self._parts:
            if part.fixed is None and part.family.noiseless and not np.all(rows.known):
                own = replace(rows, x=rows.columns[:, 0])
                return replace(rows, known=part.family.scorable(own).known)
        return rows

    def blend(self, theta: Array, shares: Array) -> Array:
        return np.hstack([p.family.blend(theta[:, p.theta], shares) for p in self._parts])

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        resps = [resp] * len(self.families)
        return self._part_sums(theta, rows, resps, lambda family, *given: family.sums(*given))

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array | float:
        each = (p.family.log_prior(theta[..., p.theta], counts, constraint) for p in self._parts)
        return sum(each, 0.0)

    @cached_property
    def _brought(self) -> tuple[str | None, float | None]:
        """Rows bring one thing: what a part cannot do without, or what all that take one share."""
        kinds = {(family.known, family.default_known) for family in self.families if family.known}
        needed = {kind for kind in kinds if kind[1] is None}
        if len(needed) > 1:
            raise ValueError("rows can bring only one of se, exposure and trials: fix the others")
        return next(iter(needed or kinds)) if len(needed or kinds) == 1 else (None, 1.0)

    @cached_property
    def _parts(self) -> list[Part]:
        parts, field, column = [], self.first, 0
        for family in self.families:
            rows = self._example(family)
            theta = family.alone(rows, np.ones(rows.x.shape))
            sums = family.sums(theta[None], rows, np.ones((1, 1, 1)))
            in_theta = slice(field, field + theta.shape[-1])
            in_sums = slice(column + 1, column + 1 + sums.shape[-1])
            brought = family.known and (family.known, family.default_known) == self._brought
            parts.append(Part(family, in_theta, in_sums, None if brought else family.default_known))
            field, column = in_theta.stop, in_sums.stop
        return parts

    def _example(self, family: Family) -> Rows:
        shape = (1, self.columns or 1) if family.multivariate else 1
        return Rows.of(np.full(shape, inside(family)), family.default_known or 1.0)

    @abstractmethod
    def _each(self, method: str, theta: Array, known: Any, *values: Array) -> Array:
        """The parts' answers from that method, put together."""

    @abstractmethod
    def _split(self, rows: Rows) -> list[Observed]:
        """The rows as each part takes them."""

    def _observed(self, rows: Rows) -> list[Observed]:
        return remembered(rows, self, self._split)

    def _part_sums(self, theta: Array, rows: Rows, resps: list[Array], of: Statistics) -> Array:
        """For each part, the count of the rows that it saw and then its statistics."""
        pieces = []
        for part, own, resp in zip(self._parts, self._observed(rows), resps, strict=True):
            held = own.masked(resp)
            pieces.append(held.sum(axis=-1, keepdims=True))
            pieces.append(of(part.family, theta[..., part.theta], own.rows, held))
        return np.concatenate(pieces, axis=-1)

    def _refitted(
        self, part: Part, theta: Array, counts: Array, sums: Array, constraint: Constraint
    ) -> Array:
        """One part's M-step. An atom that has none of its rows keeps what it had."""
        held, old = sums[..., part.sums.start - 1], theta[..., part.theta]
        informed = held > 1e-9 * counts
        own = np.where(informed, held, TINY**0.5 * counts)
        if constraint.held is not None:
            constraint = replace(constraint, held=constraint.held[:, part.theta])
        new = part.family.maximise(old, own, sums[..., part.sums] * informed[..., None], constraint)
        return np.where(informed[..., None], new, old)


def inside(family: Family) -> float:
    """A value that the family can take."""
    low, high = family.support
    return 1.0 if low < 1 < high else (low + high) / 2 if high - low < np.inf else low + 1
