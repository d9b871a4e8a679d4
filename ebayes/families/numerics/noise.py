"""A scipy distribution in one dimension, tabulated so that a row need not call scipy."""

from bisect import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
lazy from scipy.interpolate import PPoly

from ...data import Array, midpoints

NODES = (1 - np.cos(np.pi * midpoints(6))) / 2  # Chebyshev's, for a quintic on (0, 1)
PROBES = np.array([1e-3, 0.26, 0.5, 0.74, 1 - 1e-3])
FIT = np.linalg.inv(np.vander(NODES))
TOLERANCE, HALVINGS, MOST_PIECES = 1e-10, 40, 20_000
FAR = 1e20  # spreads; the table is flat beyond
LARGEST = 1e60  # its fifth power is finite
DENSE = 2**16  # whole numbers tabulated on either side of the median, at most
# Outside the support the log density starts OUTSIDE below its level in the bulk and falls by SLOPE
# a spread. It is finite so that a row which no atom covers goes to the nearest.
OUTSIDE, SLOPE = 60.0, 10.0


class Noise:
    """The log density as a piecewise polynomial, and what a fit needs to know of its shape."""

    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.ppf = getattr(distribution, "ppf", None) or distribution.icdf
        self.low, self.high = map(float, distribution.support())
        lower, self.median, upper = map(float, self.ppf(special.ndtr([-1.0, 0.0, 1.0])))
        if not np.isfinite([lower, self.median, upper]).all():
            raise ValueError("the distribution's parameters are not valid: it has no quantiles")
        self.discrete = hasattr(distribution, "pmf") and distribution.pmf(self.median) > 0
        self.spread = max((upper - lower) / 2, 0.5 * self.discrete)
        if self.discrete and any(z % 1 for z in (lower, self.median, upper)):
            raise ValueError("a discrete distribution must lie on the whole numbers")
        self.floor = -np.log(self.spread) - OUTSIDE
        with np.errstate(all="ignore"):
            starts, table = self._whole_pieces() if self.discrete else self._pieces()
        self._close(starts, table)
        far = self.median + 50 * self.spread * np.array([-1, 1])
        self.heavy = self.cdf(far) @ [1, -1] > 1e-4 - 1
        self.bounded = np.isfinite([self.low, self.high]).any()

    def cdf(self, z: Array) -> Array:
        if self.discrete:  # scipy may add up every term below z
            z = np.floor(np.minimum(z, self.median + 1e6 * self.spread))
        with np.errstate(all="ignore"):
            return self.distribution.cdf(z)

    def log_density(self, z: Array) -> Array:
        return self._polynomial(z.clip(-LARGEST, LARGEST))

    def true_log_density(self, z: Array) -> Array:
        """From scipy, and so −inf outside the support."""
        return self.distribution.logpmf(z) if self.discrete else self.distribution.logpdf(z)

    def slope(self, z: Array) -> Array:
        """Taken just above z, so that rounding never picks the side of a kink."""
        return self._derivative(z.clip(-LARGEST, LARGEST) + 1e-8 * self.spread)

    def at(self, loc: float) -> Callable[[float, float], float]:
        """The log density about `loc`, for one float at a time."""
        edges, pieces = self._edges, self._rows

        def kernel(x: float, known: float) -> float:
            z = x - loc
            start, a, b, c, d, e, f = pieces[bisect(edges, z)]
            z -= start
            return ((((a * z + b) * z + c) * z + d) * z + e) * z + f

        return kernel

    def _exact(self, z: Array) -> Array:
        """Where scipy has no density or underflows, a level that falls away from the median."""
        log = self.true_log_density(z)
        none = self.floor - SLOPE * np.abs(z - self.median) / self.spread
        return np.where(np.isfinite(log), np.maximum(log, -1e60), none)

    def _span(self, steps: Array) -> Array:
        points = self.median + np.concatenate([-steps, [0], steps])
        return np.unique(np.clip(points, self.low, self.high))

    def _pieces(self) -> tuple[Array, Array]:
        """Halve each piece until its quintic is exact, which also finds every kink and jump."""
        knots = self._span(self.spread * np.geomspace(0.125, FAR, 72))
        start, width = knots[:-1], np.diff(knots)
        done: list[Array] = []
        for depth in range(HALVINGS):
            values = self._exact(start[:, None] + width[:, None] * np.concatenate([NODES, PROBES]))
            level = values[:, 8:9]
            table = (values[:, :6] - level) @ FIT.T
            error = np.abs(table @ np.vander(PROBES, 6).T + level - values[:, 6:]).max(axis=1)
            # Far in a light tail, scipy's own values are often rougher than the tolerance.
            size = np.abs(level[:, 0] + np.log(self.spread))
            good = error <= TOLERANCE * (1 + size) * np.where(size > 200, 1e4, 1)
            last = depth == HALVINGS - 1 or 2 * len(start) + sum(map(len, done)) > MOST_PIECES
            ended = good | last | (width < 1e-11 * (np.abs(start) + self.spread))
            table[~good & (error > 1e-3)] = 0
            table[:, -1] += level[:, 0]
            table /= (width[:, None] / self.spread) ** np.arange(5, -1, -1)
            done.append(np.column_stack([start, table])[ended])
            start, width = start[~ended], width[~ended] / 2
            start, width = np.concatenate([start, start + width]), np.tile(width, 2)
            if not len(start):
                break
        pieces = np.vstack(done)
        pieces = pieces[pieces[:, 0].argsort()]
        table = pieces[:, 1:] / self.spread ** np.arange(5, -1, -1.0)
        return np.append(pieces[:, 0], knots[-1]), table

    def _whole_pieces(self) -> tuple[Array, Array]:
        """Straight lines between whole numbers, since a cell's points may lie between them."""
        dense = min(1000 + 40 * self.spread, DENSE)
        steps = np.concatenate([np.arange(1, dense), np.geomspace(dense, 1e15, 4000).round()])
        knots = self._span(steps)
        values = self._exact(knots)
        table = np.zeros((len(knots), 6))
        table[:-1, 4], table[:, 5] = np.diff(values) / np.diff(knots), values
        return np.append(knots, knots[-1] + 0.5), table

    def _close(self, knots: Array, table: Array) -> None:
        """Add the pieces beyond either end."""
        slope, ends = SLOPE / self.spread, np.zeros((2, 6))
        ends[:, 5] = table[0, 5], table[-1, 5]
        if np.isfinite(self.low):
            ends[0, 4:] = slope, self.floor - SLOPE
        if np.isfinite(self.high):
            ends[1, 4:] = -slope, self.floor
            knots[-1] = np.nextafter(knots[-1], np.inf)
        outer = np.maximum(self.spread, 1e-9 * np.abs(knots[[0, -1]]))
        knots = np.concatenate([[knots[0] - outer[0]], knots, [knots[-1] + outer[1]]])
        table = np.vstack([ends[0], table, ends[1]])
        self._polynomial = PPoly(table.T, knots)
        self._derivative = self._polynomial.derivative()
        self._edges = knots[1:-1].tolist()
        self._rows = np.column_stack([knots[:-1], table]).tolist()
