"""What only some families can do. A family declares an ability by inheriting from it.

Ask for one with `family.ability(kind)`, since a family that holds others may pass theirs on.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..data import MAX_ORDER, Array, Cdf, Rows
from .base import Family, Kernel

type View = tuple[Array, Array, Cdf]


class Vectors(Family):
    """Rows have several columns, and NaN marks a missing one."""

    multivariate: ClassVar = True

    def kernel(self, lib: Any, *parameters: Any) -> Kernel:
        raise NotImplementedError("rows are vectors: use log_kernel")

    @abstractmethod
    def views(self, rows: Rows) -> list[View]:
        """One-dimensional views for the band.

        Each is (the rows' values, how far a unit step in each column moves a value, the cdf as a
        function of θ and x). The first are the columns themselves, each in any unit.
        """

    def margins(self, theta: Array, rows: Rows, u: Array) -> Array:
        """(k, m, d): each column's cdf. A count's is the share `u` of the way up its step."""
        d = rows.x.shape[1]
        # Rows of 0 and 1 come first, so that no column is constant and left out.
        x = np.vstack([np.zeros(d), np.ones(d), rows.x])
        views = self.views(Rows.of(x, rows.typical_known()))[:d]
        return np.stack([cdf(theta, values[2:]) for values, _, cdf in views], axis=-1)

    def view_count(self, dimension: int) -> int:
        return 2 * dimension - 1

    def idle(self, theta: Array) -> Array:
        """Which columns cannot tell the atoms apart."""
        return np.zeros(1, bool)

    def log_mass(self, theta: Array, rows: Rows, resp: Array, steps: Array | None) -> Array | None:
        """What stands for `log_kernel` when orders are compared; None if that itself will do.

        On columns that are rounded to `steps`, a narrow density sums to more than 1 over the
        values that can occur, and atoms would be bred for that gain alone. A column of a few levels
        counts by their shares in each atom, which come from `resp`.
        """
        return None


@dataclass(frozen=True)
class Chart:
    """The rows as they are fitted, and the maps to and from that form."""

    rows: Rows
    inward: Callable[[Array], Array] = np.asarray
    outward: Callable[[Array], Array] = np.asarray
    inward_sums: Callable[[Array], Array] = np.asarray
    kept: Array | None = None  # the columns that are left, if some were dropped


class Extensible(Vectors):
    """Columns may come, move and be left out."""

    columns: ClassVar = None

    @abstractmethod
    def widen(self, theta: Array, values: Array) -> Array:
        """The atoms with further columns, which say nothing yet and lie near `values`."""

    @abstractmethod
    def reordered(self, values: Array, order: Array) -> Array:
        """Atoms, or their `sums`, with column `order[i]` in place i."""

    @abstractmethod
    def chart(self, rows: Rows) -> Chart:
        """The rows without the columns that can take no part in a fit."""

    def redundant(self, theta: Array) -> Array:
        """Which columns the atoms hold to a constant, or to a formula in the others."""
        return np.zeros(1, bool)

    def relative_scorer(self, theta: Array) -> Callable[[Any, float], Array]:
        """`scorer` as an array, less one amount for all rows that leaves no score above 0."""
        score, centres = self.scorer(theta), self.centre(theta, 1.0)
        top = max(max(score(centre, 1.0)) for centre in centres)
        return lambda x, known: np.subtract(score(x, known), top)


class Restricted(Family):
    """Some rows within `support` cannot occur."""

    @abstractmethod
    def fault(self, x: Any, known: Any) -> Any:
        """Which values cannot occur beside that se, exposure or trials."""


class Listed(Family):
    """θ comes from a list."""

    @property
    @abstractmethod
    def candidates(self) -> Array:
        """(C, p)"""


class Coarse(Family):
    """Rows take so few values that they identify only so many atoms."""

    @abstractmethod
    def states(self, rows: Rows) -> int:
        """How many of the family's distributions are sure to be linearly independent."""

    def max_order(self, rows: Rows) -> int:
        return int(np.clip(self.states(rows) // 2, 1, MAX_ORDER))


class Padded(Family):
    """θ may hold something that is kept only to fit."""

    @abstractmethod
    def coordinates(self, theta: Array) -> Array:
        """θ without that."""


class Kinds(Family):
    """Each atom belongs to one of several families, and its field `part` says to which."""

    families: tuple[Family, ...] = ()


class Searching(Family):
    """No statistic is sufficient, so the M-step must search the rows themselves."""

    @abstractmethod
    def search(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """What `maximise` is given in the place of `sums`, which are its linear part."""


def faults(family: Family, x: Any, known: Any) -> Any:
    return restricted.fault(x, known) if (restricted := family.ability(Restricted)) else False


def states(family: Family, rows: Rows) -> int:
    return coarse.states(rows) if (coarse := family.ability(Coarse)) else 2 * MAX_ORDER


def coordinates(family: Family, theta: Array) -> Array:
    """The atoms as points, for distances between priors."""
    return padded.coordinates(theta) if (padded := family.ability(Padded)) else theta


def searched(family: Family, theta: Array, rows: Rows, resp: Array) -> Array:
    """All that an M-step needs of the rows."""
    searching = family.ability(Searching)
    return searching.search(theta, rows, resp) if searching else family.sums(theta, rows, resp)


def listed_atoms(family: Family, purpose: str) -> Array:
    """(C, p): the atoms that the family must list."""
    if lister := family.ability(Listed):
        return lister.candidates
    name = type(family).__name__
    raise ValueError(f"{purpose} needs listed atoms: use families.Finite({name}(), ...)")
