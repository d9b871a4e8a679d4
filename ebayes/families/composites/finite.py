"""A family cut down to a list of candidate atoms."""

from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic import model_validator

from ...data import Array, Rows
from ..abilities import Coarse, Extensible, Listed, Searching, states
from ..base import Constraint, Family, dimension, remembered

MAX_CANDIDATES = 4096


def _inherited(name: str) -> Any:
    return property(attrgetter(f"family.{name}"))


class Finite(Listed, Coarse):
    """The atoms of `family` whose fields are listed, one value a candidate.

    >>> from ebayes import families
    >>> Finite(families.Normal(), mean=[0, 2.5], sd=1).candidates.tolist()
    [[0.0, 1.0], [2.5, 1.0]]
    """

    family: Family
    packed: tuple[tuple[float, ...], ...]

    def __init__(self, family: Family, **candidates: Any) -> None:
        if not isinstance(family, Family):
            raise ValueError(f"Finite needs a family, such as Normal(), not {family!r}")
        packed = candidates["packed"] if set(candidates) == {"packed"} else None
        settings: dict[str, Any] = {"packed": packed or family.pack(**candidates).tolist()}
        super().__init__(**settings | {"family": family})

    @model_validator(mode="after")
    def _distinct(self) -> Finite:
        if not 1 <= len(self.packed) <= MAX_CANDIDATES:
            raise ValueError(f"give 1 to {MAX_CANDIDATES} candidates, not {len(self.packed)}")
        if len(set(self.packed)) < len(self.packed):
            raise ValueError("a candidate is listed twice, so its weight is not identifiable")
        return self

    def ability[A](self, kind: type[A]) -> A | None:
        """The family's own, but for those that would move an atom off the list."""
        inherited = None if kind in (Extensible, Searching) else self.family.ability(kind)
        return super().ability(kind) or inherited

    @cached_property
    def candidates(self) -> Array:
        candidates = np.array(self.packed)
        candidates.flags.writeable = False
        return candidates

    @property
    def columns(self) -> int:  # type: ignore[override]
        return dimension(self.family, self.candidates)

    # The distributions are the family's own. No scale is free, so no constraint is needed.
    fields = _inherited("fields")
    bounds = _inherited("bounds")
    support = _inherited("support")
    discrete = _inherited("discrete")
    multivariate = _inherited("multivariate")
    known = _inherited("known")
    kernel = _inherited("kernel")
    cdf = _inherited("cdf")
    log_base = _inherited("log_base")
    log_kernel = _inherited("log_kernel")
    exact_log_density = _inherited("exact_log_density")
    scorer = _inherited("scorer")
    quantile = _inherited("quantile")
    spread = _inherited("spread")
    centre = _inherited("centre")
    affinity = _inherited("affinity")
    default_known = _inherited("default_known")
    noiseless = _inherited("noiseless")
    scorable = _inherited("scorable")
    position = _inherited("position")
    atom = _inherited("atom")
    target = _inherited("target")
    targets = _inherited("targets")

    def pack(self, **fields: Any) -> Array:
        theta = self.family.pack(**fields)
        room = 1e-12 * np.abs(self.candidates).max(axis=0)
        same = (np.abs(theta[:, None] - self.candidates) <= room).all(axis=-1)
        if not (found := same.any(axis=1)).all():
            raise ValueError(f"{self.atom(theta[found.argmin()])} is not one of the candidates")
        return self.candidates[same.argmax(axis=1)]

    def partial(self, **fields: Any) -> Array:
        theta = self.family.partial(**fields)
        near = np.isclose(theta, self.candidates, 1e-12, 0) | np.isnan(theta)
        if not near.all(axis=1).any():
            raise ValueError(f"no candidate has {fields}")
        return np.where(np.isnan(theta), np.nan, self.candidates[near.all(axis=1).argmax()])

    def blend(self, theta: Array, shares: Array) -> Array:
        return theta[shares.argmax(axis=1)]

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        return np.repeat(theta[None], len(z), axis=0)

    def leeway(self, theta: Array, known: float) -> Array:
        return np.zeros(theta.shape)

    def max_order(self, rows: Rows) -> int:
        count = len(self.packed)
        return count if count <= self.states(rows) else self.family.max_order(rows)

    def states(self, rows: Rows) -> int:
        return max(states(self.family, rows), 2 * self.family.max_order(rows))

    def alone(self, rows: Rows, spread: Array) -> Array:
        return self.candidates[self._scores(self.scorable(rows)).argmax(axis=0)]

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """Each atom's expected log-likelihood at every candidate."""
        return resp @ remembered(rows, self, self._scores).T

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        if constraint.held is not None:
            barred = (theta[..., None, :] != self.candidates) & constraint.held[:, None]
            sums = np.where(barred.any(axis=-1), -np.inf, sums)
        return self.candidates[sums.argmax(axis=-1)]

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        return np.full(counts.shape, float(self.columns))

    def parameter_count(self, theta: Array, common: bool) -> int:
        return 0  # the atoms are given, and only their weights are free

    def _scores(self, rows: Rows) -> Array:
        """(C, m), from each row's best, so that a far row does not take the others' digits."""
        scores = self.log_kernel(self.candidates, rows)
        return scores - scores.max(axis=0)
