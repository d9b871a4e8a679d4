"""A scale on which any columns can be compared, and k-means on it."""

from dataclasses import dataclass

import numpy as np

from ..data import Array, Rows, midpoints

SAMPLE = 1024  # unlabelled rows that the experts are fitted to
DONORS = 256  # rows that lend their values to those with gaps
BULK = 0.8  # the share of a column's values that lie within one unit of its median
FARTHEST = 1e12  # units; a value further out says no more


@dataclass(frozen=True)
class RobustScale:
    """Each column as asinh((x − median) / unit): linear in the bulk, logarithmic in the tails."""

    middle: Array
    unit: Array  # infinite in a column that has not varied
    donors: Array

    @classmethod
    def of(cls, x: Array) -> RobustScale:
        count = np.maximum((~np.isnan(x)).sum(axis=0), 1)
        column = np.arange(x.shape[1])
        ranked = np.sort(x, axis=0)
        middle = np.nan_to_num(ranked[(count - 1) // 2, column] + ranked[count // 2, column]) / 2
        gaps = np.sort(np.abs(x - middle), axis=0)
        unit = gaps[(BULK * count).astype(int), column]
        rare = np.nansum(gaps, axis=0) / np.maximum((gaps > 0).sum(axis=0), 1)
        unit = np.where(unit > 0, unit, np.where(rare > 0, rare, np.inf))
        whole = np.argsort(np.isnan(x).sum(axis=1), kind="stable")[:DONORS]
        return cls(middle, unit, np.nan_to_num(cls(middle, unit, x).placed(x[whole])))

    def placed(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.arcsinh(((x - self.middle) / self.unit).clip(-FARTHEST, FARTHEST))

    def completions(self, z: Array, count: int) -> Array:
        """(m, count, d): each row, its gaps filled from the donors nearest in what it has."""
        absent, donors = np.isnan(z), self.donors
        apart = ~absent @ (donors * donors).T - 2 * np.where(absent, 0, z) @ donors.T
        nearest = np.argsort(apart, axis=1, kind="stable")[:, :count]
        return np.where(absent[:, None], donors[nearest], z[:, None])

    def filled(self, x: Array) -> Array:
        z = self.placed(x)
        if (gaps := np.isnan(z).any(axis=1)).any():
            z[gaps] = self.completions(z[gaps], 4).mean(axis=1)
        return z


def sampled(rows: Rows, rng: np.random.Generator) -> Array:
    """Rows of equal weight in random order, by systematic sampling."""
    mass = np.cumsum(rows.w)
    size = int(min(SAMPLE, max(len(rows), mass[-1])))
    chosen = np.searchsorted(mass, midpoints(size) * mass[-1])
    return rows.columns[rng.permutation(chosen)]


def assigned(z: Array, centres: Array) -> Array:
    return (z @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1)


def k_means(z: Array, k: int, passes: int = 3) -> Array:
    """At most k centres, started from the first rows."""
    centres = z[: max(k, 1)]
    for _ in range(passes):
        members = np.eye(len(centres))[assigned(z, centres)].T
        sizes = members.sum(axis=1)
        centres = (members @ z)[sizes > 0] / sizes[sizes > 0, None]
    return centres
