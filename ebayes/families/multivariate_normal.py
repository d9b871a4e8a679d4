"""Normal distributions in several dimensions, with missing and redundant columns."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import special
lazy from scipy.stats import multivariate_normal

from ..data import TINY, Array, Rows
from . import scales
from .abilities import Chart, Extensible, View
from .base import POSITIVE, REAL, Atom, Constraint, dimension, remembered, wrong_fields
from .normal import LOG_ROOT_2PI
from .numerics import covariances, gaussian, lattice, levels
from .numerics.gaussian import join, split
from .numerics.redundancy import independent_columns, redundant

RANDOM_VIEWS = 4
FORMS = {
    "tied": "the same in all atoms",
    "diag": "diagonal",
    "spherical": "a multiple of the identity",
}


class MultivariateNormal(Extensible):
    """X ~ N(mean, cov), in the dimension of the rows. NaN marks a missing column.

    `covariance_type` is scikit-learn's: each atom has any covariance ("full"), all have the same
    ("tied"), each has a diagonal one ("diag"), or each has one variance ("spherical").
    """

    covariance_type: Literal["full", "tied", "diag", "spherical"] = Field(
        default="full", exclude_if=lambda kind: kind == "full"
    )

    fields: ClassVar = ("mean", "cov")
    bounds: ClassVar = (REAL, POSITIVE)
    located: ClassVar = True
    scaled: ClassVar = True
    law: ClassVar = ("norm",)

    @property
    def _diagonal(self) -> bool:
        return self.covariance_type in ("diag", "spherical")

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        atoms = zip(*split(theta.reshape(-1, theta.shape[-1])), strict=True)
        values = [multivariate_normal(mean, cov, seed=0).cdf(x) for mean, cov in atoms]
        return np.reshape(values, (*theta.shape[:-1], len(x)))

    def log_kernel(self, theta: Array, rows: Rows) -> Array:
        flat = gaussian.log_kernel(*split(theta.reshape(-1, theta.shape[-1])), rows)
        return flat.reshape(*theta.shape[:-1], len(rows))

    def log_mass(self, theta: Array, rows: Rows, resp: Array, steps: Array | None) -> Array | None:
        few, measured = levels.level_columns(rows), rows
        if not few.any() and (steps is None or not steps.any()):
            return None
        mean, cov = split(theta.reshape(-1, theta.shape[-1]))
        if few.any():
            mean, cov = mean[:, ~few], cov[:, ~few][..., ~few]
            measured = remembered(rows, self, levels.measured)
        totals = None if steps is None else lattice.log_totals(mean, cov, measured.x, steps[~few])
        if totals is None and not few.any():
            return None
        log = gaussian.log_kernel(mean, cov, measured) - (0 if totals is None else totals)
        return log.reshape(resp.shape) + levels.log_shares(rows, few, resp)

    def log_base(self, rows: Rows) -> Array | float:
        missing = np.isnan(rows.x).sum(axis=1) if rows.gapped else 0
        return -LOG_ROOT_2PI * (rows.x.shape[1] - missing)

    def scorer(self, theta: Array) -> Callable[[Any, float], list[float]]:
        score, top = gaussian.scorer(*split(theta))
        return lambda x, known: (score(x, known) + top).tolist()

    def relative_scorer(self, theta: Array) -> Callable[[Any, float], Array]:
        return gaussian.scorer(*split(theta))[0]

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        mean, cov = split(theta)
        return mean[..., None, :] + special.ndtri(u) @ np.linalg.cholesky(cov).mT

    def spread(self, theta: Array, known: float) -> Array:
        return np.sqrt(np.diagonal(split(theta)[1], axis1=-2, axis2=-1))

    def centre(self, theta: Array, known: float) -> Array:
        return split(theta)[0]

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        (mean_a, cov_a), (mean_b, cov_b) = split(a), split(b)
        own_a, own_b = np.linalg.slogdet(cov_a)[1], np.linalg.slogdet(cov_b)[1]
        gap = mean_a[:, None] - mean_b
        # No column can be further apart than the whole is, so most pairs need no factoring.
        variances = self.spread(a, known)[:, None] ** 2 + self.spread(b, known) ** 2
        i, j = np.nonzero((gap**2 / variances).max(axis=-1) < 60)
        cov, gap = (cov_a[i] + cov_b[j]) / 2, gap[i, j]
        apart = np.vecdot(gap, np.linalg.solve(cov, gap[..., None])[..., 0])
        log = (own_a[i] + own_b[j]) / 4 - np.linalg.slogdet(cov)[1] / 2 - apart / 8
        affinity = np.zeros((len(a), len(b)))
        affinity[i, j] = np.exp(log)
        return affinity

    def view_count(self, dimension: int) -> int:
        return len(_directions(dimension))

    def views(self, rows: Rows) -> list[View]:
        def cdf(direction: Array, theta: Array, t: Array) -> Array:
            mean, cov = split(theta)
            sd = np.sqrt(cov @ direction @ direction)
            return special.ndtr((t - (mean @ direction)[..., None]) / sd[..., None])

        missing = np.isnan(rows.x)
        x, seen = np.where(missing, 0, rows.x), np.maximum((~missing).sum(axis=0), 1)
        unit = (np.abs(x - x.sum(axis=0) / seen) * ~missing).sum(axis=0) / seen
        directions = _directions(x.shape[1]) / np.where(unit > 0, unit, 1)
        values = directions @ x.T
        if missing.any():
            values[(directions != 0) @ missing.T] = np.nan
        return [(t, np.abs(v), partial(cdf, v)) for t, v in zip(values, directions, strict=True)]

    def margins(self, theta: Array, rows: Rows, u: Array) -> Array:
        return special.ndtr((rows.x - split(theta)[0][:, None]) / self.spread(theta, 1.0)[:, None])

    def can_spike(self, x: Array) -> Array:
        return np.full(len(x), self.covariance_type != "tied")

    def conformed(self, weights: Array, theta: Array) -> Array:
        mean, cov = split(theta)
        if self._diagonal:
            return join(mean, self._of_variances(np.diagonal(cov, 0, -2, -1)))
        if self.covariance_type == "full" or (cov == cov[0]).all():
            return theta
        return join(mean, np.broadcast_to(np.average(cov, 0, weights), cov.shape))

    def _of_variances(self, variances: Array) -> Array:
        """The covariance of independent columns, as nearly as the type allows."""
        eye = np.eye(variances.shape[-1])
        if self.covariance_type == "spherical" and np.ptp(variances, axis=-1).any():
            variances = variances.mean(axis=-1, keepdims=True)
        return variances[..., None] * eye

    def atom(self, theta: Array) -> Atom:
        mean, cov = split(theta)
        return Atom(mean=mean, cov=cov)

    def pack(self, **fields: Any) -> Array:
        if set(fields) != set(self.fields):
            raise wrong_fields(self, fields)
        mean = np.atleast_2d(np.asarray(fields["mean"], float))
        cov, (k, d) = np.asarray(fields["cov"], float), mean.shape
        if cov.shape not in ((d, d), (k, d, d)):
            raise ValueError(f"cov must have shape {(k, d, d)} or {(d, d)}, not {cov.shape}")
        theta = join(mean, np.broadcast_to(cov, (k, d, d)))
        if not np.isfinite(theta).all():
            raise ValueError("mean and cov must be finite")
        try:
            root = np.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            raise ValueError("cov must be positive definite") from None
        sd = np.linalg.norm(root, axis=-1)
        room = 1e-8 * sd[..., None] * sd[..., None, :]
        if np.any(np.abs(cov - cov.mT) > room):
            raise ValueError("cov must be symmetric")
        theta = self.conformed(np.ones(k), theta)
        if np.any(np.abs(cov - split(theta)[1]) > room):
            kind = self.covariance_type
            raise ValueError(f"with covariance_type={kind!r}, cov must be {FORMS[kind]}")
        return theta

    def partial(self, **fields: Any) -> Array:
        if self.covariance_type == "tied" and "cov" in fields:
            raise ValueError(
                "a tied cov cannot be fixed for one atom; if it is known, use "
                "Translation(scipy.stats.multivariate_normal(cov=...))"
            )
        d = len(np.atleast_1d(fields.get("mean", fields.get("cov", ()))))
        stand_ins = {"mean": np.zeros(d), "cov": np.eye(d)}
        mean, cov = split(self.pack(**{**stand_ins, **fields})[0])
        return join(
            mean if "mean" in fields else mean * np.nan, cov if "cov" in fields else cov * np.nan
        )

    def widen(self, theta: Array, values: Array) -> Array:
        mean, cov = split(theta)
        d, new = mean.shape[-1], len(values)
        cov = np.pad(cov, [(0, 0)] * (cov.ndim - 2) + [(0, new)] * 2)
        cov[..., d:, d:] = np.diag((np.abs(values) + (values == 0)) ** 2)
        if self.covariance_type == "spherical":
            cov = cov[..., :1, :1] * np.eye(d + new)
        further = np.broadcast_to(values, (*mean.shape[:-1], new))
        return join(np.concatenate([mean, further], axis=-1), cov)

    def reordered(self, values: Array, order: Array) -> Array:
        first, second = split(values)
        return join(first[..., order], second[..., order, :][..., order])

    def idle(self, theta: Array) -> Array:
        return gaussian.idle(*split(theta))

    def redundant(self, theta: Array) -> Array:
        return redundant(*split(theta))

    def alone(self, rows: Rows, spread: Array) -> Array:
        return join(rows.x, self._of_variances(spread**2 * np.ones(rows.x.shape)))

    def chart(self, rows: Rows) -> Chart:
        # A column that is left out comes back with its own variance, and its formula's covariances.
        if self.covariance_type == "spherical":
            return Chart(rows)
        return independent_columns(rows, formulas=not self._diagonal)

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        flat = theta.reshape(-1, theta.shape[-1])
        return gaussian.sums(*split(flat), rows, resp.reshape(len(flat), -1)).reshape(theta.shape)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        (mean, cov), (first, second) = split(theta), split(sums)
        shift = first / (counts + TINY)[..., None]
        if constraint.held is not None:
            shift *= ~split(constraint.held)[0]
        outer = shift[..., :, None] * first[..., None, :]
        scatter = second - (outer + outer.mT) / 2
        # Where the subtraction cancels, rounding must not leave a negative direction.
        scatter += 1e-13 * np.abs(outer) * np.eye(mean.shape[-1])
        given = scatter, counts, cov, self._bound(constraint), constraint.shrink, constraint.floor
        if self._diagonal:
            cov = covariances.fit_diagonals(*given, self.covariance_type == "spherical")
        else:
            cov = covariances.fit_covariances(*given)
        return join(mean + shift, cov)

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        cov = split(theta)[1]
        pseudo = self._pseudo_rows(constraint, cov.shape[-1])
        return covariances.log_prior(cov, counts, self._bound(constraint), pseudo)

    def freedom(self, theta: Array, counts: Array, constraint: Constraint) -> Array:
        d = dimension(self, theta)
        entries = {"diag": d, "spherical": 1}.get(self.covariance_type, d * (d + 1) / 2)
        pseudo = self._pseudo_rows(constraint, d)
        return d + entries * scales.freedom(counts, self._bound(constraint), pseudo)

    def parameter_count(self, theta: Array, common: bool) -> int:
        """A column that the chart left out has one mean and one variance, whatever the order."""
        apart = self.idle(theta)
        if len(theta) == 1 or apart.all() or self.covariance_type == "spherical":
            return super().parameter_count(theta, common)
        rest = self.reordered(theta, np.flatnonzero(~apart))
        return super().parameter_count(rest, common) + 2 * int(apart.sum())

    def _bound(self, constraint: Constraint) -> Array:
        return np.ones(len(constraint.c)) if self.covariance_type == "tied" else constraint.c

    def _pseudo_rows(self, constraint: Constraint, d: int) -> Array:
        return covariances.pseudo_rows(constraint.shrink, 1 if self._diagonal else d)


@cache
def _directions(dimension: int) -> Array:
    """The columns, and a few fixed oblique directions."""
    oblique = np.random.default_rng(dimension).normal(size=(RANDOM_VIEWS, dimension))
    return np.vstack([np.eye(dimension), oblique]) if dimension > 1 else np.eye(1)
