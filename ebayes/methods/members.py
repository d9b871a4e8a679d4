"""The paper's own 𝔊(Bⱼ, j): at most j atoms, inside Bⱼ, at Euclidean distances of 1/j or more."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..data import Array
from ..families import Family, Kinds, Listed
from ..fitting import Member
from ..inference import blended

Box = Mapping[str, tuple[Any, ...]]
APART = 1e200  # the distance between atoms of different parts of a union


@dataclass(frozen=True)
class Members:
    """`box` gives each field its (low, high). Of a matrix, it bounds the eigenvalues.

    A union's only field is "parts", which takes one box a part.
    """

    family: Family
    box: Box
    j: int

    def __post_init__(self) -> None:
        for fields, box in self._parts:
            whole = self.family.ability(Listed) or set(fields) <= set(box)
            if set(box) - set(fields) or not whole:
                raise ValueError(
                    f"Bⱼ must be compact: give sets= a (low, high) for each of {fields}"
                )
            for name, ends in box.items():
                if (
                    len(ends) != 2
                    or not np.all(np.isfinite(ends[0]) & np.isfinite(ends[1]))
                    or np.any(np.greater(*ends))
                ):
                    raise ValueError(f"{name} needs a finite range (low, high), not {ends}")

    @cached_property
    def listed(self) -> Array | None:
        """The family's candidates that lie in Bⱼ, if it lists any."""
        if not (lister := self.family.ability(Listed)):
            return None
        theta = lister.candidates
        inside = [
            all(np.array_equal(v, atom[name]) for name, v in self._within(part, atom).items())
            for part, atom in self._atoms(theta)
        ]
        if not any(inside):
            raise ValueError(f"no candidate lies in the set of stage {self.j}, {dict(self.box)}")
        return theta[inside]

    def inside(self, theta: Array) -> Array:
        """The nearest atoms in Bⱼ."""
        if self.listed is not None:
            return self.listed[self.gaps(theta, self.listed).argmin(axis=1)]
        packed = []
        for part, atom in self._atoms(theta):
            fields: Any = {name: [value] for name, value in self._within(part, atom).items()}
            if self.family.ability(Kinds):
                fields = {"parts": [fields if i == part else {} for i in range(len(self._parts))]}
            packed.append(self.family.pack(**fields))
        return np.vstack(packed)

    def gaps(self, a: Array, b: Array) -> Array:
        rows, columns = ([(i, _point(atom)) for i, atom in self._atoms(t)] for t in (a, b))
        return np.array(
            [[math.dist(u, v) if i == k else APART for k, v in columns] for i, u in rows]
        )

    def nearby(self, weights: Array, theta: Array) -> Member:
        """A member near the given one: atoms move inside, and the closest merge."""
        while True:
            theta = self.inside(theta)
            gaps = self.gaps(theta, theta) + np.diag(np.full(len(theta), np.inf))
            if len(theta) <= self.j and gaps.min() >= 1 / self.j:
                return weights, theta
            closest = np.arange(gaps.size).reshape(gaps.shape) == gaps.argmin()
            weights, theta = blended(self.family, weights, theta, closest)

    @cached_property
    def _parts(self) -> list[tuple[tuple[str, ...], Box]]:
        """The fields and the box of each kind of atom."""
        if not (union := self.family.ability(Kinds)):
            return [(self.family.fields, self.box)]
        kinds = union.families
        boxes: Any = self.box.get("parts", [{}] * len(kinds))
        if len(boxes) != len(kinds) or set(self.box) - {"parts"}:
            raise ValueError('a union takes sets={"parts": [...]}, with one box for each part')
        return [(family.fields, box) for family, box in zip(kinds, boxes, strict=True)]

    def _atoms(self, theta: Array) -> Iterator[tuple[int, dict[str, Array]]]:
        for atom in map(self.family.atom, theta):
            part = atom.part if self.family.ability(Kinds) else 0
            yield part, {name: np.asarray(getattr(atom, name)) for name in self._parts[part][0]}

    def _within(self, part: int, atom: dict[str, Array]) -> dict[str, Array]:
        return {name: _clipped(atom[name], *ends) for name, ends in self._parts[part][1].items()}


def _point(atom: dict[str, Array]) -> list[float]:
    """A symmetric matrix counts each entry once, as in the paper's section 3."""
    entries = [v[np.triu_indices(len(v))] if v.ndim == 2 else v for v in atom.values()]
    return np.hstack(entries).tolist()


def _clipped(value: Array, low: Any, high: Any) -> Array:
    if value.ndim < 2:
        return np.clip(value, low, high)
    roots, axes = np.linalg.eigh(value)
    if low <= roots[0] and roots[-1] <= high:
        return value
    clipped = (axes * roots.clip(low, high)) @ axes.T
    return (clipped + clipped.T) / 2
