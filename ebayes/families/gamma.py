"""Positive amounts, with a free shape and scale."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from .base import POSITIVE, Atom, Constraint, Family, Kernel, parameters
from .exponential import LEAST_MEAN
from .forms import factors
from .normal import LOG_ROOT_2PI
from .scales import fit_variances

# At 0 a gamma density is 0 or infinite, so an exact zero is scored at ZERO. The atom that holds
# such rows has a tiny mean and shape, and so outbids every other there.
ZERO, ZERO_SHAPE, ZERO_MEAN = 1e-200, 2e-3, 1e-3  # the mean, as a share of the least spread
MOST_SHAPE = 1e24
LARGE = 1e4  # from this shape on, differences of log Γ cancel and Stirling's series is exact


class Gamma(Family):
    """X ~ Gamma(shape, scale).

    The likelihood is unbounded as a shape grows, so Hathaway's constraint holds the coefficients
    of variation, 1/√shape. Groups may differ in their means by any factor.
    """

    fields: ClassVar = ("shape", "scale")
    bounds: ClassVar = (POSITIVE, POSITIVE)
    support: ClassVar = POSITIVE
    scaled: ClassVar = True
    law: ClassVar = ("gamma",)

    def kernel(self, lib: Any, shape: Any, scale: Any) -> Kernel:
        mean, log = shape * scale, lib.log
        height = float(_height(shape)) if lib is math else _height(shape)
        return lambda x, known: height - shape * ((t := (x + ZERO) / mean) - 1 - log(t))

    def log_base(self, rows: Rows) -> Array:
        return -np.log(rows.x + (rows.x == 0))

    def exact_log_density(self, theta: Array, rows: Rows) -> Array:
        (shape, scale), x = parameters(theta), rows.x
        # The textbook form loses digits at a large shape, so it serves only where ZERO would show.
        plain = special.xlogy(shape - 1, x) - x / scale - shape * np.log(scale)
        near = x < 1e20 * ZERO
        return np.where(near, plain - special.gammaln(shape), self.log_density(theta, rows))

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        shape, scale = parameters(theta)
        return special.gammainc(shape, np.maximum(x, 0) / scale)

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        shape, scale = parameters(theta)
        return scale * special.gammaincinv(shape, u)

    def spread(self, theta: Array, known: float) -> Array:
        return np.sqrt(theta[..., 0]) * theta[..., 1]

    def centre(self, theta: Array, known: float) -> Array:
        return theta[..., 0] * theta[..., 1]

    def scales(self, theta: Array) -> Array:
        return theta[..., 0] ** -0.5

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        # √(fg) is a gamma kernel too, of the average shape and the average rate.
        (shape_a, scale_a), (shape_b, scale_b) = parameters(a), b.T
        shape = (shape_a + shape_b) / 2
        mean = 2 * shape / (1 / scale_a + 1 / scale_b)
        own = (
            _height(s) - s * ((t := mean / (s * scale)) - 1 - np.log(t))
            for s, scale in ((shape_a, scale_a), (shape_b, scale_b))
        )
        return np.exp(sum(own) / 2 - _height(shape))

    def atom(self, theta: Array) -> Atom:
        shape, scale = theta.tolist()
        return Atom(shape=shape, scale=scale, mean=shape * scale)

    def targets(self, theta: Array) -> Array:
        return self.centre(theta, 1.0)

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        mean = self.centre(theta, 1.0) * factors(z, w, 1 / np.maximum(count * theta[:, 0], 1))
        return _packed(mean, np.broadcast_to(theta[:, 0], mean.shape))

    def blend(self, theta: Array, shares: Array) -> Array:
        return _packed(shares @ self.centre(theta, 1.0), 1 / (shares @ (1 / theta[:, 0])))

    def alone(self, rows: Rows, spread: Array) -> Array:
        positive = rows.x > LEAST_MEAN
        mean = np.where(positive, rows.x, ZERO_MEAN * spread + LEAST_MEAN)
        shape = np.clip(mean / spread, 1, MOST_SHAPE**0.5) ** 2
        return _packed(mean, np.where(positive, shape, ZERO_SHAPE))

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        # Relative to each atom's own mean, so that a narrow atom loses no digits.
        t = (rows.x + ZERO) / self.centre(theta, 1.0)[..., None]
        return np.stack([np.vecdot(resp, v) for v in (t - 1, np.log(t), t)], axis=-1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        shape, old, n = theta[..., 0], self.centre(theta, 1.0), counts + TINY
        growth = sums[..., 0] / n
        least = (ZERO_MEAN * constraint.floor + LEAST_MEAN) / old
        shrunk = growth < -0.5  # 1 + growth has then lost digits that the sum of t has kept
        average = np.where(shrunk, sums[..., 2] / n, 1 + growth)
        ratio = np.maximum(average, least)
        excess = np.where(shrunk, average - ratio, growth - (ratio - 1))
        deviance = np.log(ratio) + excess / ratio - sums[..., 1] / n
        # In 1/shape the likelihood is nearly that of a normal variance from `each` rows a row.
        capped = np.minimum(shape, 1e7)
        each = 2 * capped * (np.log(capped) - special.digamma(capped))
        squares = 2 * counts * np.maximum(deviance, 0)
        c, shrink = constraint.c, constraint.shrink
        v = fit_variances(squares, counts * each, 1 / shape, c, shrink, MOST_SHAPE**-0.5)
        mean = old * ratio
        new = 1 / np.maximum(v, np.minimum(constraint.floor / mean, 1) ** 2)
        if constraint.held is not None:
            given_scale = _inverse_digamma(sums[..., 1] / n + np.log(shape))
            new = np.where(
                constraint.holds(0), shape, np.where(constraint.holds(1), given_scale, new)
            )
        return _packed(mean, new)


def _packed(mean: Array, shape: Array) -> Array:
    return np.stack([shape, mean / shape], axis=-1)


def _inverse_digamma(y: Array) -> Array:
    x = np.where(y > -2, np.exp(np.minimum(y, 55)) + 0.5, -1 / (np.minimum(y, -2) + np.euler_gamma))
    for _ in range(4):
        x -= (special.digamma(x) - y) / special.polygamma(1, x)
    return x


def _height(shape: Any) -> Array:
    """The log density of log X at its mode."""
    log = np.log(shape)
    exact = shape * (log - 1) - special.gammaln(shape)
    return np.where(shape < LARGE, exact, log / 2 - LOG_ROOT_2PI - 1 / (12 * shape))
