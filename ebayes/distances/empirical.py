"""Distances between a cdf and an empirical cdf, by branch and bound over the orthants.

The empirical cdf is constant between the rows' coordinates, so only the corners of that grid can
bind. Both cdfs rise along every axis, so two opposite corners bound the gap over a whole box.
"""

from collections.abc import Callable

import numpy as np

from ..data import MAX_MAGNITUDE, Array, Rows
from ..families import Family

MOST_BOXES = 2**18
BLOCK = 2**20  # elements of working memory

JointCdf = Callable[[Array], Array]  # of points (m, d)


def mixture_cdf(family: Family, weights: Array, theta: Array, rows: Rows) -> JointCdf:
    """Q(G), averaged over the rows' se, exposure or trials."""
    levels, shares = rows.levels(len(rows))

    def cdf(x: Array) -> Array:
        points = x if family.multivariate else x[:, 0]
        return shares @ np.array([weights @ family.cdf(theta, points, v) for v in levels.tolist()])

    return cdf


class Comparison:
    """A cdf F beside the empirical cdf H of some rows. Without `shift`, it is the sup norm."""

    def __init__(self, cdf: JointCdf, rows: Rows, shift: bool = True) -> None:
        self.cdf, self.shift, self.w = cdf, shift, rows.w / rows.w.sum()
        axes = [np.unique(column, return_inverse=True) for column in rows.columns.T]
        self.grid = [np.append(values, MAX_MAGNITUDE) for values, _ in axes]
        self.ranks = np.array([ranks for _, ranks in axes])
        self.margin = np.concatenate([[0], np.cumsum(np.bincount(self.ranks[0], self.w)), [1]])

    def bounds(
        self, tolerance: float, most: int = MOST_BOXES, sides: tuple[bool, ...] = (True, False)
    ) -> tuple[float, float]:
        """The distance lies between these. They are `tolerance` apart, unless boxes run out.

        `sides` says whether to look where H is above F, below it, or both.
        """
        found = bound = 0.0
        for above in sides:
            low = np.zeros((1, len(self.grid)), int)
            high, boxes = np.array([[len(axis) - 1 - above for axis in self.grid]]), 0
            while len(low):
                middle = (low + high) // 2
                found = self._raised(above, middle, self._height(above, middle), found)
                # The corners at which H and F are furthest apart in the box.
                for_h, for_f = (high, low) if above else (low, high)
                wide, slack = (high > low).any(axis=1), found + tolerance
                low, high, for_h, for_f = low[wide], high[wide], for_h[wide], for_f[wide]
                if not len(low):
                    break
                height = self._height(above, for_h)
                left = self._excess(above, for_f, height, slack) > 0
                bound = slack if bound < slack and not left.all() else bound
                if (boxes := boxes + len(low)) > most and left.any():
                    bound = max(bound, self._raised(above, for_f[left], height[left], slack))
                    break
                low, high = _halved(low[left], high[left])
        return found, max(found, bound)

    def _height(self, above: bool, corners: Array) -> Array:
        """H at the corners, or just below them."""
        ends = corners + above
        if len(self.grid) == 1:
            return self.margin[ends[:, 0]]
        parts = np.array_split(ends, 1 + len(ends) * self.ranks.size // BLOCK)
        return np.concatenate([(self.ranks < part[..., None]).all(1) @ self.w for part in parts])

    def _excess(self, above: bool, corners: Array, height: Array, epsilon: Array | float) -> Array:
        """By how much H breaks the upper or the lower inequality of (3)."""
        x = np.stack([axis[i] for axis, i in zip(self.grid, corners.T, strict=True)], axis=1)
        move = np.reshape(epsilon, (-1, 1)) * self.shift
        if above:
            return height - self.cdf(x + move) - epsilon
        return self.cdf(np.minimum(x - move, np.nextafter(x, -np.inf))) - height - epsilon

    def _raised(self, above: bool, corners: Array, height: Array, epsilon: float) -> float:
        """The least number from `epsilon` up at which no corner breaks (3)."""
        while len(corners):
            excess = self._excess(above, corners, height, epsilon)
            worst = [int(excess.argmax())]
            if excess[worst] <= 0:
                break
            low, epsilon = epsilon, epsilon + float(excess.max())
            while self.shift and epsilon - low > 1e-13:  # each pass cuts the range in 16
                tried = np.linspace(low, epsilon, 17)
                broken = self._excess(above, corners[worst], height[worst], tried[1:-1]) > 0
                low, epsilon = tried[broken.sum() :][:2].tolist()
            excess[worst] = 0
            corners, height = corners[excess > 0], height[excess > 0]
        return epsilon


def _halved(low: Array, high: Array) -> tuple[Array, Array]:
    """Each box cut in two across its longest side."""
    longest = (high - low).argmax(axis=1)[:, None] == np.arange(low.shape[1])
    middle = (low + high) // 2
    return (
        np.vstack([low, np.where(longest, middle + 1, low)]),
        np.vstack([np.where(longest, middle, high), high]),
    )
