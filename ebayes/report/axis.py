"""The stretch of a column that is worth showing."""

import math
from dataclasses import dataclass

import numpy as np

from ..data import Array, quantiles

FURTHEST = 15  # times the bulk's width: a group beyond it would flatten the rest


@dataclass(frozen=True)
class Axis:
    name: str
    low: float
    high: float
    step: float  # of the lattice that the values lie on, which holds `low`; 0 if there is none

    @classmethod
    def over(cls, name: str, values: Array, w: Array, step: float, groups: Array) -> Axis:
        """The bulk of the values, and any of the `groups` (low, high) that is not too far off."""
        seen = ~np.isnan(values)
        values, w = values[seen], w[seen]
        if not len(values):
            return cls(name, 0.0, 1.0, 0.0)
        low, high = quantiles(values, w, [0.06, 0.94])
        if low == high and (rest := values != low).any():  # one value holds nearly all the rows
            ends = quantiles(values[rest], w[rest], [0.06, 0.94])
            low, high = min(low, ends[0]), max(high, ends[1])
        width = max(high - low, 4 * step)
        near = groups[np.abs(groups - (low + high) / 2).max(axis=1) < FURTHEST * width]
        low, high = near.min(initial=low - width), near.max(initial=high + width)
        shown = values[(low <= values) & (values <= high)]
        low, high = float(shown.min()), float(shown.max())
        if high - low <= 1e-12 * abs(low) and not step:
            low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
        return cls(name, low, high, step)

    @property
    def limits(self) -> tuple[float, float]:
        margin = max((self.high - self.low) / 25, 0.6 * self.step)
        return self.low - margin, self.high + margin

    def grid(self, most: int) -> Array:
        """Evenly spaced values. On a lattice they are among its points."""
        if not self.step:
            return np.linspace(self.low, self.high, most)
        gaps = round((self.high - self.low) / self.step)
        stride = max(math.ceil(gaps / most), 1)
        return self.low + self.step * stride * np.arange(gaps // stride + 1)

    def edges(self, most: int) -> Array:
        """Of bins. On a lattice each holds equally many of its points, or a comb would show."""
        if not self.step:
            margin = (self.high - self.low) / most * 0.37  # round values stay off the edges
            return np.linspace(self.low - margin, self.high + margin / 2, most + 1)
        starts = self.grid(most) - self.step / 2
        end = 2 * starts[-1] - starts[-2] if starts[1:].size else starts + self.step
        return np.append(starts, end)

    def holds(self, values: Array | float) -> Array:
        low, high = self.limits
        return np.asarray((low <= values) & (values <= high))
