"""Heavy tails, with a free location and scale."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from .base import Constraint, Kernel, parameters, ranks
from .forms import LocationScale
from .scales import fit_variances, remoteness


class Cauchy(LocationScale):
    """X ~ Cauchy(loc, scale). The scales obey Hathaway's constraint, or are all the same."""

    common_scale: bool = False

    fields: ClassVar = ("loc", "scale")
    estimated: ClassVar = "loc"
    law: ClassVar = ("cauchy",)

    def kernel(self, lib: Any, loc: Any, scale: Any) -> Kernel:
        log, height, square = lib.log, lib.log(scale / math.pi), scale * scale
        return lambda x, known: height - log(square + (d := x - loc) * d)

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        loc, scale = parameters(theta)
        return np.arctan2(scale, loc - x) / math.pi

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        loc, scale = parameters(theta)
        return loc - scale / np.tan(math.pi * np.maximum(u, 1e-20))

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        # A Möbius map takes the pair to two at one location, with scales in this ratio.
        (loc, scale), (other, width) = parameters(a), b.T
        near, far = np.hypot(loc - other, scale - width), np.hypot(loc - other, scale + width)
        root = np.minimum((near + far) / (2 * np.sqrt(scale) * np.sqrt(width)), 1e100)
        return 1 / special.agm(root, 1 / root)

    def position(self, rows: Rows) -> Array:
        return ranks(rows)

    def leeway(self, theta: Array, known: float) -> Array:
        return theta[:, 1:] * [1, not self.common_scale]

    def partial(self, **fields: Any) -> Array:
        if self.common_scale and "scale" in fields:
            raise ValueError(
                "a common scale cannot be fixed for one atom; if it is known, use "
                "Translation(scipy.stats.cauchy(scale=...))"
            )
        return super().partial(**fields)

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        # A Cauchy is a normal with a random precision, and this is its expected value.
        loc, scale = parameters(theta)
        d = rows.x - loc
        precise = resp * (2 * scale * scale / (scale * scale + d * d))
        pull = precise * d
        squares: Array = np.vecdot(pull, d)
        return np.stack([precise.sum(axis=-1), pull.sum(axis=-1), squares], axis=-1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        shift = sums[..., 1] / sums[..., 0].clip(TINY**3) * ~constraint.holds(0)
        squares, held = np.maximum(sums[..., 2] - shift * sums[..., 1], 0), self._held(constraint)
        v = fit_variances(squares, counts, theta[..., 1] ** 2, held.c, held.shrink, held.floor)
        return np.stack([theta[..., 0] + shift, np.sqrt(v)], axis=-1)

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        loc, scale = parameters(theta)
        remote = remoteness(np.abs(loc - loc.mT) / scale.mT, counts, constraint.shrink)
        return super().log_prior(theta, counts, constraint) - remote

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        return super().freedom(theta, counts, self._held(constraint))

    def _held(self, constraint: Constraint) -> Constraint:
        if not self.common_scale:
            return constraint
        return replace(constraint, c=np.ones(len(constraint.c)))
