"""Noisy measurements of an unknown mean, each with its own standard error."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from ..data import TINY, Array, Rows
from .base import REAL, Constraint, Family, Kernel, Law
from .normal import LOG_ROOT_2PI


class NormalMeans(Family):
    """X ~ N(mean, se²), with `se` known: given with each row, or here for them all."""

    se: float = Field(default=1.0, gt=0)

    fields: ClassVar = ("mean",)
    bounds: ClassVar = (REAL,)
    located: ClassVar = True
    known: ClassVar = "se"
    noiseless: ClassVar = True

    @property
    def default_known(self) -> float:  # type: ignore[override]
        return self.se

    @property
    def law(self) -> Law:  # type: ignore[override]
        return "norm", self.se

    def kernel(self, lib: Any, mean: Any) -> Kernel:
        return lambda x, se: -0.5 * (z := (x - mean) / se) * z

    def log_base(self, rows: Rows) -> Array | float:
        return -np.log(rows.known) - LOG_ROOT_2PI

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return special.ndtr((x - theta) / known)

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        return theta + known * special.ndtri(u)

    def spread(self, theta: Array, known: float) -> Array:
        return np.full(theta.shape[:-1], known)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        return np.exp(-(((a - b.T) / known) ** 2) / 8)

    def alone(self, rows: Rows, spread: Array) -> Array:
        return rows.x[:, None]

    def scorable(self, rows: Rows) -> Rows:
        # An exact row would claim an atom of its own: fit it as the most precise of the others.
        se = rows.each_known
        if se.all():
            return rows
        least = se[se > 0].min() if se.any() else self.se
        return replace(rows, known=np.maximum(se, least))

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        precise = resp / np.square(rows.known)
        pull: Array = np.vecdot(precise, rows.x - theta)
        return np.stack([pull, precise.sum(axis=-1)], axis=-1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        return theta + sums[..., :1] / sums[..., 1:].clip(TINY**3)
