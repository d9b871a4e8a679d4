"""What a kind of dependence must do. Its filter turns the rows so far into `Rows.ahead`."""

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..families import Vectors
from ..prior import Prior

UNLEARNT: Any = None  # the parameters of a dependence that the user names
GOLDEN = (5**0.5 - 1) / 2
FARTHEST = 1e-15  # the least tail probability, beyond which a cdf has no digits


class Follower(Protocol):
    """A filter that takes one ordinary row at a time, and changes in place."""

    ahead: Any  # the next row's. It is replaced and never changed, so other threads may read it

    def learn(self, x: Any, known: float) -> None: ...

    def state(self) -> Any: ...


class Compiled:
    """A dataclass that caches functions, which a pickle must leave out. Equal by value."""

    def __eq__(self, other: object) -> bool:
        return _same(self, other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __getstate__(self: Any) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


class Dependence(Compiled, ABC):
    """Immutable. One that the user names has no parameters, and a learner's has those it learnt."""

    @abstractmethod
    def start(self, rows: Rows) -> Any:
        """The filter's state before these rows, which are the first that it sees."""

    @abstractmethod
    def run(self, state: Any, rows: Rows) -> tuple[Array, Any]:
        """What is known of each row from those before it, and the state after the last."""

    @abstractmethod
    def follower(self, state: Any) -> Follower: ...

    @abstractmethod
    def log_density(self, rows: Rows, width: float = 0.0) -> Array:
        """Of each row, given its `ahead`. In one column, it is the mean over at least `width`."""

    @abstractmethod
    def scores(self, rows: Rows, first: int) -> Array:
        """Shaped like `rows.x`: independent standard normals, if the rows are as predicted.

        `first` numbers the first row, so that ties are broken alike however the stream is cut.
        """

    @property
    @abstractmethod
    def inflation(self) -> float:
        """At most, how many rows it takes to tell as much about G as one independent row."""

    @abstractmethod
    def in_words(self) -> str: ...

    def stacked(self, aheads: list[Any]) -> Array:
        """`Rows.ahead`, from what a follower gave for each row."""
        return np.array(aheads)

    def followed(self, rows: Rows) -> Rows:
        """These rows in order, each with its `ahead`."""
        return replace(rows, ahead=self.run(self.start(rows), rows)[0])


def dither(first: int, shape: tuple[int, ...]) -> Array:
    """Numbers from 0 to 1 that pass for independent, for the values of the rows from `first`."""
    size = int(np.prod(shape[1:]))
    count = np.arange(first * size + 1, (first + shape[0]) * size + 1, dtype=np.uint64)
    mixed = count * np.uint64(int(GOLDEN * 2**53) << 11 | 1)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * mixed
    return (mixed >> np.uint64(11)).reshape(shape) * 2.0**-53


def normal_scores(prior: Prior, weights: Array, rows: Rows, half: float, first: int) -> Array:
    """Each column's cdf under the atoms with `weights` (k, m), as a normal score.

    A value stands for a point at random within `half` of it.
    """
    family, theta, rows = prior.family, prior.theta, prior.family.scorable(rows)
    if vectors := family.ability(Vectors):
        spread = dither(first, rows.x.shape)
        return _scores(np.einsum("km,kmd->md", weights, vectors.margins(theta, rows, spread)))
    if not half:
        return _scores(np.einsum("km,km->m", weights, family.cdf(theta, rows.x, rows.known)))
    values = rows.x
    index: slice | Array = slice(None)
    if not np.ndim(rows.known):  # counts and rounded values repeat
        values, index = np.unique(values, return_inverse=True)
    below, upto = (
        np.einsum("km,km->m", weights, family.cdf(theta, x, rows.known)[:, index])
        for x in (values - half, values + half)
    )
    return scores_between(below, upto, first)


def scores_between(below: Array, upto: Array, first: int) -> Array:
    return _scores(below + dither(first, below.shape) * (upto - below))


def _scores(levels: Array) -> Array:
    return special.ndtri(levels.clip(FARTHEST, 1 - FARTHEST))


def _same(a: Any, b: Any) -> bool:
    if is_dataclass(a) and type(a) is type(b):
        return all(_same(getattr(a, each.name), getattr(b, each.name)) for each in fields(a))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else type(a) is type(b) and a == b
