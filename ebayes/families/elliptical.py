"""Translations of a normal or Student's t distribution in several dimensions."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special
lazy from scipy import stats

from ..data import TINY, Array, Rows
from .abilities import Vectors, View
from .base import REAL, Atom, Constraint, Law, ranks, remembered
from .multivariate_normal import MultivariateNormal
from .normal import LOG_ROOT_2PI
from .numerics import gaussian
from .scales import remoteness


class EllipticalTranslation(Vectors):
    """X = loc + Z: what `Translation` makes of a `multivariate_normal` or `multivariate_t`."""

    offset: tuple[float, ...]  # the centre of Z
    shape: tuple[tuple[float, ...], ...]
    df: float | None = Field(default=None, gt=0)  # None for the normal

    fields: ClassVar = ("loc",)
    bounds: ClassVar = (REAL,)
    located: ClassVar = True
    estimated: ClassVar = "loc"

    @classmethod
    def of(cls, distribution: Any) -> EllipticalTranslation:
        kind = type(distribution).__name__.removesuffix("_frozen")
        if kind == "multivariate_normal":
            offset, shape, df = distribution.mean, distribution.cov, math.inf
        elif kind == "multivariate_t":
            offset, shape, df = distribution.loc, distribution.shape, distribution.df
        else:
            raise ValueError(
                f"a {kind} has no density in all its columns, so it cannot be translated: give a "
                "multivariate_normal, a multivariate_t, or a list of distributions, one a column"
            )
        MultivariateNormal().pack(mean=offset, cov=shape)  # refuses a singular shape
        return cls(offset=offset.tolist(), shape=shape.tolist(), df=None if df == math.inf else df)

    @property
    def columns(self) -> int:  # type: ignore[override]
        return len(self.offset)

    @property
    def law(self) -> Law:  # type: ignore[override]
        return self.df or "norm", self.shape

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        squares, seen = self._squares(theta, rows)
        if self.df is None:
            return -0.5 * squares
        return -0.5 * (self.df + seen) * np.log1p(squares / self.df)

    def log_base(self, rows: Rows) -> Array:
        height, seen = remembered(rows, self, self._heights)
        if self.df is None:
            return height - LOG_ROOT_2PI * seen
        ratio = special.gammaln((self.df + seen) / 2) - special.gammaln(self.df / 2)
        return height + ratio - seen / 2 * math.log(self.df * math.pi)

    def scorer(self, theta: Array) -> Callable[[Any, float], list[float]]:
        centres, whiten, df, d = self.centre(theta, 1.0), self._whiten, self.df, self.columns

        def score(x: Any, known: float) -> list[float]:
            z = (x - centres).dot(whiten)
            squares = np.vecdot(z, z).tolist()
            if df is None:
                return [-0.5 * square for square in squares]
            return [-0.5 * (df + d) * math.log1p(square / df) for square in squares]

        return score

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        gaps = (x - self.centre(theta, 1.0)[..., None, :]).reshape(-1, self.columns)
        if self.df is None:
            values = stats.multivariate_normal(cov=self._shape, seed=0).cdf(gaps)
        else:
            values = stats.multivariate_t(shape=self._shape, df=self.df, seed=0).cdf(gaps)
        return np.reshape(values, (*theta.shape[:-1], len(x)))

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        z, d = special.ndtri(u), self.columns
        if self.df is not None:  # keep each direction, and give the radius the law of the t's
            square = np.vecdot(z, z) + TINY
            inverse = special.betaincinv(self.df / 2, d / 2, special.chdtrc(d, square))
            z = z * np.sqrt(self.df * (1 / np.maximum(inverse, TINY) - 1) / square)[:, None]
        return self.centre(theta, 1.0)[..., None, :] + z @ np.linalg.cholesky(self._shape).T

    def spread(self, theta: Array, known: float) -> Array:
        return np.broadcast_to(np.sqrt(np.diag(self._shape)), theta.shape)

    def centre(self, theta: Array, known: float) -> Array:
        return theta + self.offset

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        """Exact for the normal. For the t it has the right curvature and the right tail's power."""
        square = np.square((a[:, None] - b) @ self._whiten).sum(axis=-1)
        if self.df is None:
            return np.exp(-square / 8)
        information = (self.df + self.columns) / (self.df + self.columns + 2)
        power = min(self.df, (self.df + self.columns) / 2) / 2
        return (1 + information * square / (8 * power)) ** -power

    def position(self, rows: Rows) -> Array:
        if not self._heavy:
            return rows.x
        ranked = np.column_stack([ranks(Rows(column, w=rows.w)) for column in rows.x.T])
        return np.where(np.isnan(rows.x), np.nan, ranked)

    def views(self, rows: Rows) -> list[View]:
        """The columns, and what is left of each after regression on those before it."""

        def cdf(direction: Array, theta: Array, t: Array) -> Array:
            z = t - (self.centre(theta, 1.0) @ direction)[..., None]
            return special.ndtr(z) if self.df is None else special.stdtr(self.df, z)

        views: list[View] = []
        for v in np.vstack([np.diag(np.diag(self._shape) ** -0.5), self._whiten.T[1:]]):
            views.append((rows.x[:, v != 0] @ v[v != 0], np.abs(v), partial(cdf, v)))
        return views

    def atom(self, theta: Array) -> Atom:
        if self.df is not None and self.df <= 1:
            return Atom(loc=theta)
        return Atom(loc=theta, mean=theta + self.offset)

    def pack(self, **fields: Any) -> Array:
        loc = np.atleast_2d(np.asarray(fields.get("loc", np.nan), float))
        if set(fields) != {"loc"} or loc.shape[1:] != (self.columns,) or not np.isfinite(loc).all():
            raise ValueError(f"each atom takes loc, of {self.columns} finite numbers, not {fields}")
        return loc

    def partial(self, **fields: Any) -> Array:
        return self.pack(**fields)[0] if fields else np.full(self.columns, np.nan)

    def alone(self, rows: Rows, spread: Array) -> Array:
        return rows.x - self.offset

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        if self.df is not None:  # a t is a normal with a random precision
            squares, seen = self._squares(theta, rows)
            resp = resp * ((self.df + seen) / (self.df + squares))
        pull = gaussian.sums(*self._normals(theta), rows, resp.reshape(-1, len(rows)))
        pull = pull[:, : self.columns].reshape(theta.shape)
        return np.concatenate([pull, resp.sum(axis=-1, keepdims=True)], axis=-1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        precision: Array = sums[..., -1:].clip(TINY**3)
        return theta + sums[..., :-1] / precision

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array | float:
        if not self._heavy:
            return 0.0
        gaps = np.linalg.norm((theta[:, None] - theta[:, :, None]) @ self._whiten, axis=-1)
        power = ((self.df or 0) + self.columns) / 2  # of the tail, beside a Cauchy's on the line
        return -power * remoteness(gaps, counts, constraint.shrink)

    @property
    def _heavy(self) -> bool:
        return self.df is not None and self.df <= 2

    @cached_property
    def _shape(self) -> Array:
        return np.array(self.shape)

    @cached_property
    def _whiten(self) -> Array:
        """Rows times this have independent columns of scale 1."""
        return np.triu(np.linalg.inv(np.linalg.cholesky(self._shape)).T)

    def _normals(self, theta: Array) -> tuple[Array, Array]:
        centres = self.centre(theta, 1.0).reshape(-1, self.columns)
        return centres, np.broadcast_to(self._shape, (len(centres), *self._shape.shape))

    def _heights(self, rows: Rows) -> tuple[Array, Array]:
        """For the columns that each row has: −½ log det of their shape, and their number."""
        origin = Rows(rows.x * 0, w=rows.w)
        height = gaussian.log_kernel(np.zeros((1, self.columns)), self._shape[None], origin)[0]
        return height, (origin.x == 0).sum(axis=1)

    def _squares(self, theta: Array, rows: Rows) -> tuple[Array, Array]:
        """Squared Mahalanobis distances in the columns that each row has, and their number."""
        height, seen = remembered(rows, self, self._heights)
        squares = np.maximum(2 * (height - gaussian.log_kernel(*self._normals(theta), rows)), 0)
        return squares.reshape(*theta.shape[:-1], len(rows)), seen
