"""Exact distances between two distributions that have finitely many atoms."""

import numpy as np

from ..data import Array

MOST_CORNERS = 2**18


def distance(p: Array, a: Array, q: Array, b: Array, shift: bool = True) -> float:
    """Between weights p on the points a (k, m) and q on b: Lévy's, or the sup norm if no shift."""
    return max(_excess(p, a, q, b, shift), _excess(q, b, p, a, shift), 0.0)


def corners(points: Array) -> Array:
    """The least corner of each orthant (−∞, x] that holds a different set of the points."""
    if points.shape[1] == 1:
        return points
    found = points[:1]
    for point in points[1:]:
        found = np.unique(np.vstack([found, point, np.maximum(found, point)]), axis=0)
        if len(found) > MOST_CORNERS:
            raise ValueError(
                f"{len(points)} atoms of {points.shape[1]} parameters mark out too many orthants"
            )
    return found


def reach(x: Array, points: Array) -> Array:
    """(len(x), len(points)): how far each corner must move for its orthant to hold each point."""
    return np.stack([(point - x).max(axis=1) for point in points], axis=1)


def _excess(p: Array, a: Array, q: Array, b: Array, shift: bool) -> float:
    """The least ε with F(x) ≤ G(x + ε) + ε. Only the corners at which F rises can bind."""
    x = corners(a)
    mass, gaps = (reach(x, a) <= 0) @ p, reach(x, b)
    if not shift:
        return float((mass - (gaps <= 0) @ q).max())
    order = gaps.argsort(axis=1)
    lacking = mass[:, None] - q[order].cumsum(axis=1)
    needed = np.maximum(np.take_along_axis(gaps, order, axis=1), lacking).min(axis=1)
    return float(np.minimum(needed, mass).max())
