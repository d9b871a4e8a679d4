"""Thinning one column whose rows bring their own se, exposure or trials, with next to no noise.

Such a row is a point in a plane: its estimate of θ, and its precision. Weight is moved at random
among a few neighbours until one of them has none, in a direction that keeps their moments up to
the second. This is the cube method of survey sampling, done locally. Any likelihood is smooth in
that plane, so the rows that are left give it almost exactly, under any G.
"""

from typing import Any, NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..families import Family

GROUP = 7  # rows: one more than the moments that are kept
BANDS = (1, 4, 16, 48)  # of precision; many suit one crowd of rows, and few suit groups far apart
REMAINDER = 1 / 192  # of a cubic fitted by a quadratic on an interval of length 1: 2 × (1/4)³ / 3!


class Plane(NamedTuple):
    estimate: Array
    sd: Array  # of the estimate
    precision: Array  # 1/se², the exposure or the trials; sufficient, with estimate × precision

    @classmethod
    def of(cls, family: Family, rows: Rows) -> Plane:
        x, known = rows.x, family.scorable(rows).each_known
        if family.known == "se":
            return cls(x, known, np.square(known.min() / known))
        known = np.maximum(known, 1e-6 * known[known > 0].min())
        events = np.minimum(x, known - x) if family.known == "trials" else x
        return cls(x / known, np.sqrt(np.abs(events) + 1) / known, known / known.max())

    def sizes(self, groups: Array) -> Array:
        """About how far a log-likelihood varies within each of the groups (GROUP, g)."""
        estimate, sd, precision = (each.take(groups) for each in self)
        across = np.log(precision.max(axis=0) / (precision.min(axis=0) + TINY))
        return np.minimum(np.ptp(estimate, axis=0) / sd.min(axis=0) + 2 * across, 1e30)


def balance(family: Family, rows: Rows, size: int, seed: Any) -> tuple[Array, float]:
    """New weights, of which `size` are positive, and the variance that they add to a smooth sum."""
    rng, plane, w = np.random.default_rng(seed), Plane.of(family, rows), rows.w.copy()
    along, level = plane.estimate.argsort(kind="stable"), np.empty(len(w))
    level[plane.precision.argsort(kind="stable")] = np.arange(len(w)) / len(w)
    shift, noise = rng.random(), 0.0

    def costs(order: Array) -> tuple[Array, Array, Array]:
        groups = order[: len(order) // GROUP * GROUP].reshape(-1, GROUP).T
        error = np.square(REMAINDER * plane.sizes(groups) ** 3)
        return groups, error, error * w.take(groups).sum(axis=0)

    def banded(bands: int) -> Array:
        band = (level.take(along) * bands + shift * (bands > 1)).astype(np.int16)
        return along.take(band.argsort(kind="stable"))

    order = min(map(banded, BANDS), key=lambda order: np.median(costs(order)[2]))
    while (excess := len(order) - size) > 0:
        groups, error, cost = costs(order[rng.integers(min(GROUP, len(order) - GROUP + 1)) :])
        # Rounded, so that a change of units cannot reorder equal costs.
        cheap = np.log(cost + TINY).round(3).argsort(kind="stable")
        cheap = cheap[: min(excess, 3 * len(cheap) // 4 + 1)]
        groups = groups.take(cheap, 1)
        w[groups], variance = _moved(w.take(groups), _neutral(plane, groups, rng), rng)
        noise += variance @ np.minimum(error.take(cheap), 1)
        order = order[w.take(order) > 0]
    return w, noise


def _neutral(plane: Plane, groups: Array, rng: np.random.Generator) -> Array:
    """For each group, a change of weights that changes none of its moments."""
    estimate, precision = plane.estimate.take(groups), plane.precision.take(groups)
    precision /= precision.max(axis=0) + TINY
    a, b = (_unit(v - v.mean(axis=0)) for v in ((estimate - estimate[0]) * precision, precision))
    basis: list[Array] = []
    for v in np.ones(a.shape), a, b, a * a, a * b, b * b, rng.normal(size=a.shape):
        for earlier in basis:
            v = v - earlier * np.einsum("ig,ig->g", earlier, v)
        basis.append(_unit(v, 1e-6))
    return basis[-1] - basis[-1].mean(axis=0)


def _unit(v: Array, least: float = 0.0) -> Array:
    """Each column with length 1, or 0 if it is no more than rounding."""
    length = np.sqrt(np.einsum("ig,ig->g", v, v))
    return v / np.where(length > least, length, np.inf)


def _moved(w: Array, direction: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Forward or back until a weight is 0, with no change on average. Also the variance of that."""
    rate = direction / w
    forward, back = -rate.min(axis=0), rate.max(axis=0)
    divisor = np.where(rng.random(len(back)) * (forward + back) < forward, forward, -back)
    still = divisor == 0
    return w * (1 + rate / (divisor + still)), ~still / (forward * back + still)
