"""What a summary can do, and the empirical distribution that it gives the step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..data import Array, Rows
from ..families import Family
from ..prior import Prior


class Correction(NamedTuple):
    """For each atom of `guide`: its statistics over all the rows, less those over the sample."""

    guide: Prior
    counts: Array
    sums: Array


class Proven(NamedTuple):
    """A fit to all the rows, and those of its atoms that the sample may not tell apart."""

    fit: Prior
    faint: Array


class Histogram(NamedTuple):
    """An empirical cdf: `mass` rows lie in each of the ordered intervals [low, high]."""

    low: Array
    high: Array
    mass: Array


@dataclass(frozen=True)
class Empirical:
    rows: Rows  # weighted points that stand for the stream, its spikes aside
    spikes: Rows  # values repeated too often for a density to explain
    resolution: Array | float  # the width of a rounding interval, by column; 0 if none shows
    least_scale: Array | float  # a standard deviation below this means nothing
    histogram: Histogram | None = None  # finer than `rows`, where the summary has it
    unsure: float = 0.0  # rows that `histogram` may have on the wrong side of an edge
    blur: Array | None = None  # the standard deviation of the cell behind each point
    noise: Array | None = None  # the variance that thinning has added to each weight
    correction: Correction | None = None
    proven: Proven | None = None
    distinct: Histogram | None = None  # like `histogram`, but each value counts about once

    def plus(self, more: Rows) -> Empirical:
        """With further rows, which neither cells nor thinning have blurred."""
        blur, noise = (
            v if v is None else np.pad(v, (0, len(more))) for v in (self.blur, self.noise)
        )
        return replace(self, rows=Rows.join([self.rows, more]), blur=blur, noise=noise)

    def with_spikes(self, most: int | None) -> Empirical:
        """The heaviest `most` spikes stay, and the others are rows like any other."""
        if most is None or len(self.spikes) <= most:
            return self
        ranked, histogram = np.argsort(-self.spikes.w, kind="stable"), self.histogram
        plain = self.spikes[ranked[most:]]
        if histogram is not None:
            cells = np.hstack([histogram, [plain.x, plain.x, plain.w]])
            low, first, index = np.unique(cells[0], return_index=True, return_inverse=True)
            histogram = Histogram(low, cells[1, first], np.bincount(index, cells[2]))
        return replace(self.plus(plain), spikes=self.spikes[ranked[:most]], histogram=histogram)


class Summary(Protocol):
    """Immutable. `guide` is the best fit so far, which tells a summary what to keep."""

    @property
    def n(self) -> float: ...

    @property
    def batch_size(self) -> int:
        """How many rows should wait in the buffer before it takes them in."""

    @property
    def guided(self) -> bool:
        """Has a guide decided what it kept?"""

    @property
    def varied(self) -> bool:
        """Do the rows differ in se, exposure or trials?"""

    def points(self) -> Rows:
        """Weighted rows that stand for the stream."""

    def histogram(self, values: Array) -> Histogram:
        """The empirical cdf of one value for each of `points`."""

    def valleys(self) -> Array | None:
        """Where the rows thin out between groups, if it knows that better than its points show."""

    def empirical(self, family: Family, size: int, resolution: float | None) -> Empirical: ...

    def absorb(self, rows: Rows, guide: Prior | None, seed: Any) -> Summary: ...

    def merge(
        self, others: Sequence[Summary], guide: Prior | None, seed: Any, size: int
    ) -> Summary:
        """One summary of all the streams, of at most `size` rows if it is a sample."""

    def faded(self, factor: float, least: float) -> Summary | None:
        """With every weight multiplied by `factor`, less the points left lighter than `least`."""

    def as_sample(self) -> Any:
        """In the general form, a `Sample`, which takes any rows and any columns."""
