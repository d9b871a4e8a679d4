"""One dimension: disjoint cells, each with its count and three moments.

The empirical cdf is exact at every cell's edges. For fitting, a cell is the two points that share
its moments (Gauss's rule), which leaves an error of the fourth order in its width, in any family.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..families import Family
from ..prior import Prior
from . import ties
from .empirical import Empirical, Histogram, Summary
from .sample import Sample
from .valleys import borders, valleys

BATCH = 2048  # rows
MOST, KEPT = 320, 256  # past MOST cells, neighbours merge until KEPT are left
A_GROUP = 16  # cells for each group that shows, if that makes more
OVERFULL = 16 / KEPT  # the share of the rows at which a cell is opened again

# The table's rows. MEAN is measured from LOW; VALUES counts distinct values, roughly.
LOW, HIGH, COUNT, MEAN, M2, M3, VALUES = range(7)


@dataclass(frozen=True, eq=False)
class Cells:
    table: Array  # (7, cells)
    known: float  # the rows' one se, exposure or trials
    resolution: float = 0.0
    unsure: float = 0.0  # rows that may lie on the wrong side of an edge
    guided = varied = False

    @property
    def n(self) -> float:
        return float(self.table[COUNT].sum())

    @property
    def batch_size(self) -> int:
        return BATCH - round(self.n) % (BATCH // 4)  # it fills at a look, which saves a pause

    def absorb(self, rows: Rows, guide: Prior | None, seed: Any) -> Summary:
        if np.count_nonzero(rows.known != self.known):
            return self.as_sample().absorb(rows, guide, seed)
        table, unsure = self.table, self.unsure
        # A stream that has moved into one cell needs finer ones there.
        full = (table[COUNT] > OVERFULL * self.n) & (table[LOW] < table[HIGH])
        if np.count_nonzero(full):
            unsure += table[COUNT, full].max()
            table = np.hstack([table[:, ~full], _opened(table[:, full])])
        x, w = _sorted(rows)
        table = _united(np.concatenate([table, _binned(x, w, table)], axis=1))
        resolution = ties.resolution(table[LOW], table[COUNT], table[VALUES] == 1)
        cells = Cells(table, self.known, resolution or self._still(x), unsure)
        return cells._within_bounds()

    def merge(
        self, others: Sequence[Summary], guide: Prior | None, seed: Any, size: int
    ) -> Summary:
        alike = [each for each in others if isinstance(each, Cells) and each.known == self.known]
        if len(alike) < len(others):
            return self.as_sample().merge(others, guide, seed, size)
        return _by_halves([self, *alike])

    def faded(self, factor: float, least: float) -> Cells | None:
        table = np.ascontiguousarray(self.table[:, self.table[COUNT] * factor >= least])
        table[[COUNT, M2, M3]] *= factor
        return replace(self, table=table, unsure=self.unsure * factor) if table.size else None

    def as_sample(self) -> Sample:
        return Sample.of(self.points())

    def histogram(self, values: Array) -> Histogram:
        return Histogram(*self.table[:3])  # cells know their edges, which points do not

    def points(self) -> Rows:
        table = _opened(self.table)
        return Rows(table[LOW], w=table[COUNT], known=self.known)

    def valleys(self) -> Array:
        low, high, count = self.table[:3]
        return valleys(low, high, count, unsure=self.unsure)

    def empirical(self, family: Family, size: int, resolution: float | None) -> Empirical:
        """The stream as at most `size` cells' points."""
        width = self.resolution if resolution is None else resolution
        table, spikes = self.table, Rows.of(np.empty(0), self.known)
        if np.any(able := family.can_spike(table[LOW])):
            found, beside = self._spikes()
            if (found := found & able).any():
                table = table.copy()
                spikes = replace(spikes, x=table[LOW, found], w=(table[COUNT] - beside)[found])
                table[COUNT, found] = beside[found]
                table = table[:, table[COUNT] > 0]
        histogram = Histogram(table[LOW], table[HIGH], table[COUNT])
        distinct = histogram._replace(mass=table[VALUES])
        if table.shape[1] > 2 * size or (table[VALUES] > 1).any():
            table = _coarsened(table, size, np.zeros(table.shape[1], bool))
        points, wide = _opened(table), table[LOW] < table[HIGH]
        blur = np.sqrt(table[M2] / table[COUNT])
        return Empirical(
            replace(spikes, x=points[LOW], w=points[COUNT]),
            spikes,
            width,
            width / 10 or ties.least_scale(self.table[LOW]),
            histogram,
            self.unsure,
            blur=np.concatenate([blur[~wide], blur[wide], blur[wide]]) if wide.any() else None,
            distinct=distinct,
        )

    def _still(self, x: Array) -> float:
        """The earlier resolution, unless most of the gaps between new values contradict it."""
        if not self.resolution:
            return 0.0
        gaps = np.diff(np.unique(x))
        return self.resolution if np.sum(gaps < 0.9 * self.resolution) <= len(gaps) / 2 else 0.0

    def _spikes(self) -> tuple[Array, Array]:
        """Which cells are spikes, and how many of their rows the lattice beside them explains."""
        low, high, count = self.table[:3]
        level, beside = count / self.table[VALUES], np.zeros((2, len(low)))
        if self.resolution:
            level = count / (1 + (high - low) / self.resolution)
            touch = low[1:] - high[:-1] < 1.5 * self.resolution
            beside[0, 1:], beside[1, :-1] = level[:-1] * touch, level[1:] * touch
        found = ties.spikes(level, self.table[VALUES] == 1, self.n, beside.max(axis=0))
        return found, beside.mean(axis=0)

    def _within_bounds(self) -> Cells:
        if self.table.shape[1] <= MOST:
            return self
        kept = int(np.clip(A_GROUP * (len(self.valleys()) + 1), KEPT, 4 * KEPT))
        if self.table.shape[1] <= kept * MOST / KEPT:
            return self
        return replace(self, table=_coarsened(self.table, kept, self._spikes()[0]))


def absorb(summary: Summary | None, rows: Rows, guide: Prior | None, seed: Any) -> Summary:
    """Cells serve one column with one se, exposure or trials, and a sample serves the rest."""
    if summary is None:
        line = rows.x.ndim == 1
        summary = (
            Cells(np.empty((7, 0)), float(rows.each_known[0])) if line else Sample.of(rows[:0])
        )
    return summary.absorb(rows, guide, seed)


def _by_halves(cells: Sequence[Cells]) -> Cells:
    """Each merge blurs the edges a little, so no stream goes through more than log₂ of them."""
    if len(cells) == 1:
        return cells[0]
    a, b = _by_halves(cells[: len(cells) // 2]), _by_halves(cells[len(cells) // 2 :])
    # They overlap, so both sets of cells are opened into their points.
    unsure = a.unsure + b.unsure
    for table in a.table, b.table:
        unsure += table[COUNT, table[VALUES] > 1].max(initial=0)
    table = _united(_opened(np.hstack([a.table, b.table])))
    return Cells(table, a.known, max(a.resolution, b.resolution), unsure)._within_bounds()


def _sorted(rows: Rows) -> tuple[Array, Array]:
    if (rows.w == 1).all():
        return np.sort(rows.x), rows.w
    order = rows.x.argsort()
    return rows.x[order], rows.w[order]


def _binned(x: Array, w: Array, cells: Array) -> Array:
    """Sorted rows as cells: together where they fall in one of `cells`, and else one a value."""
    fresh = np.concatenate([[True], x[1:] > x[:-1]])
    first, last = x.searchsorted(cells[LOW]), x.searchsorted(cells[HIGH], "right")
    held = last > first
    depth = np.zeros(len(x) + 1, int)
    depth[first[held] + 1] = 1
    depth[last[held]] -= 1
    (starts,) = (fresh & (depth[:-1].cumsum() == 0)).nonzero()
    return _combined(x, x, w, fresh, starts)


def _starts(breaks: Array) -> Array:
    return np.concatenate([[True], breaks]).nonzero()[0]


def _united(table: Array) -> Array:
    """Sorted and disjoint: a value inside a cell joins it."""
    table = table.take(table[LOW].argsort(kind="stable"), axis=1)
    breaks = table[LOW, 1:] > np.maximum.accumulate(table[HIGH])[:-1]
    return table if breaks.all() else _grouped(table, _starts(breaks))


def _grouped(table: Array, starts: Array) -> Array:
    out = _combined(
        table[LOW], table[HIGH], table[COUNT], table[VALUES], starts, table[MEAN:VALUES]
    )
    np.copyto(out[VALUES], table[VALUES].take(starts), where=out[LOW] == out[HIGH])
    return out


def _combined(
    low: Array, high: Array, count: Array, values: Array, starts: Array, moments: Any = None
) -> Array:
    """One cell from each run that begins at `starts`. Without moments, the parts are points."""
    sizes, add = np.concatenate([starts[1:], [len(low)]]) - starts, np.add.reduceat
    out = np.empty((7, len(starts)))
    out[LOW], out[HIGH] = low[starts], np.maximum.reduceat(high, starts)
    out[COUNT], out[VALUES] = add(count, starts), add(values, starts, dtype=float)
    d = low - out[LOW].repeat(sizes)
    if moments is not None:
        d += moments[0]
    out[MEAN] = add(count * d, starts) / out[COUNT]
    d -= out[MEAN].repeat(sizes)
    square = count * d * d
    cube = square * d
    if moments is not None:
        square, cube = square + moments[1], cube + moments[2] + 3 * d * moments[1]
    out[M2], out[M3] = add(square, starts), add(cube, starts)
    return out


def _coarsened(table: Array, size: int, alone: Array) -> Array:
    """Merge the cheapest neighbours until `size` cells are left, keeping `alone` apart.

    A cell costs its mass plus ⁴√(mass × width³): the first follows groups of any scale, and the
    second keeps the tails fine and gaps open. Neighbours of very unlike density cost more, by
    the likelihood that a histogram would lose, which keeps the edges of a narrow group sharp.
    """
    low, high, count = table[:3]
    starts, barred = np.arange(len(low)), np.where(alone, 1e6, 0.0)
    if len(low) <= size:
        return table
    while (excess := len(starts) - size) > 0:
        mass = count[1:] + count[:-1]
        span = high[1:] - low[:-1]
        reach = np.sqrt(span * np.sqrt(mass * span))
        rank = 3 * len(reach) // 4
        cost = mass / mass.mean() + reach / np.partition(reach, rank)[rank]
        if len(cost) < 4 * size:
            width = np.diff(borders(low, high)) + 1e-300
            own = count * np.log(count / width)
            loss = own[1:] + own[:-1] - mass * np.log(mass / (width[1:] + width[:-1]))
            cost += np.maximum(loss - 3, 0) / (3 + 2 * np.partition(loss, rank)[rank])
        # Rounded, so that a change of units cannot reorder equal costs.
        cost = (np.minimum(cost, 1e5) + barred[1:] + barred[:-1]).astype(np.float32)
        rank = min(excess - 1, len(cost) // 2)
        cheap = cost <= np.partition(cost, rank)[rank]
        # Of a run of cheap pairs take every other one, so that no cell merges twice.
        index = np.arange(len(cheap))
        cheap &= (index - np.maximum.accumulate(np.where(cheap, -1, index))) & 1 == 1
        cheap[np.flatnonzero(cheap)[excess:]] = False
        first = _starts(~cheap)
        count, high = np.add.reduceat(count, first), np.maximum.reduceat(high, first)
        starts, low, barred = starts[first], low[first], barred[first]
    return _grouped(table, starts)


def _opened(table: Array) -> Array:
    """Single values first, then the lower and the upper Gauss point of every other cell."""
    wide = table[LOW] < table[HIGH]
    low, high, count, mean, m2, m3, values = table[:, wide]
    variance = np.maximum(m2 / count, 1e-300)
    skew = m3 / count / variance / 2
    far = np.hypot(skew, np.sqrt(variance)) + np.abs(skew)
    near = variance / far
    below, above = np.where(skew > 0, near, far), np.where(skew > 0, far, near)
    points = np.zeros((7, 2, len(low)))
    points[LOW] = points[HIGH] = np.clip(low + (mean + np.stack([-below, above])), low, high)
    points[COUNT] = count * np.stack([above, below]) / (near + far)
    points[VALUES] = np.maximum(values * points[COUNT] / count, 2)
    return np.hstack([table[:, ~wide], points.reshape(7, -1)])
