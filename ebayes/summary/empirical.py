"""A summary as the step sees it."""

from dataclasses import dataclass
from typing import NamedTuple

from ..data import Array, Rows
from ..prior import Prior


class Histogram(NamedTuple):
    """An empirical cdf: `mass` rows lie in each of the ordered intervals [low, high]."""

    low: Array
    high: Array
    mass: Array


class Correction(NamedTuple):
    """For each atom of `guide`: its statistics over all the rows, less those over the sample."""

    guide: Prior
    counts: Array
    sums: Array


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
