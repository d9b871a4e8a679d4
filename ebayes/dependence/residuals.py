"""What a forecast leaves, where the noise is fitted: a mixture, learnt like any other."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import special

from ..data import Array, Rows
from ..inference import Belief, Claims, Opening, RowPrior, log_density, log_interval
from ..prior import Prior
from .base import Compiled, dither, normal_scores
from .forecast import weighted_gain

# A gain of 0 or 1 would claim that the level, or the noise, is known exactly.
SURE = 0.002, 0.98
VALLEY = 0.3  # in log density, below the lower of two peaks
VALUES = 256  # of the next observation, shared among the parts of a belief
# On floats: from a row, its known and its ahead, each part's odds, mean and sd. None if in doubt.
type One = Callable[[Any, float, Any], list[tuple[float, Any, Any]] | None]


class Residuals(Protocol):
    """Rows come with their `ahead`: (m, 3, d), a forecast, a scale and the doubt that gaps add."""

    def believed(self, rows: Rows) -> Belief: ...

    def next(self, rows: Rows, known: float) -> tuple[Array, Array]:
        """Values (V, m, d) of a further row at each row's level, and their chances (V, m)."""

    def log_density(self, rows: Rows, width: float) -> Array: ...

    def scores(self, rows: Rows, first: int) -> Array: ...

    @property
    def believed_one(self) -> One: ...


@dataclass(frozen=True, eq=False)
class Mixture(Compiled):
    """Atoms under one peak are a group. Of a row's distance from it, a share is the level's."""

    prior: Prior
    centres: Array  # (k, d): of each atom's group
    gains: Array  # (k, d): that share
    opening: Opening
    rounding: Array  # (d,): the rows' resolution

    @property
    def ratios(self) -> bool:
        """Is a residual a row over its forecast, as suits amounts?"""
        return not self.prior.family.located

    def believed(self, rows: Rows) -> Belief:
        shift, scale, r = standardised(rows, self.ratios)
        assert rows.ahead is not None
        shares, gains = self._shares(r), weighted_gain(self._gains[:, None], 1 + rows.ahead[:, 2])
        centres, spreads = self._centres[:, None], self._spreads[:, None]
        unseen = np.isnan(r.columns)
        mean = centres + gains * np.where(unseen, 0, r.columns - centres)
        kept = gains.clip(*SURE)
        variances = kept * np.where(unseen, 1, 1 - kept)
        variances[-1] = 1 - kept[0]  # a jump is known only as well as one row tells it
        noise = np.sqrt(1 - np.vstack([kept[:-1], kept[:1]])) * spreads * scale
        return Belief(shares, shift + scale * mean, np.sqrt(variances) * spreads * scale, noise)

    def next(self, rows: Rows, known: float) -> tuple[Array, Array]:
        belief, (errors, chances) = self.believed(rows), self._grid
        spread = np.hypot(belief.sd, belief.noise)
        values = belief.mean[:, None] + spread[:, None] * errors[:, :, None]
        used = belief.shares.any(axis=1)
        shares = (belief.shares[used, None] * chances[:, None]).reshape(-1, len(rows))
        return values[used].reshape(len(shares), *spread.shape[1:]), shares

    def log_density(self, rows: Rows, width: float) -> Array:
        family, theta = self.prior.family, self.prior.theta
        if family.multivariate:
            rows = smeared(rows, self.rounding, False, 0)
        _, scale, r = standardised(rows, self.ratios)
        with np.errstate(over="ignore"):
            log = family.log_density(theta, r)
        if not family.multivariate and (width := max(width, self.rounding.item())):
            log = log_interval(family, theta, r, width / scale[:, 0], log)
        log = Claims(log, self.prior.weights[:, None]).log_marginal
        return log - (np.log(scale) * ~np.isnan(r.columns)).sum(axis=1)

    def scores(self, rows: Rows, first: int) -> Array:
        r = standardised(smeared(rows, self.rounding, self.ratios, first), self.ratios)[2]
        weights = self.prior.weights[:, None]
        half = 1e-9 * bool(self.opening.exact or self.ratios)  # for ties, such as exact zeros
        return normal_scores(self.prior, weights, r, half, first)

    @cached_property
    def believed_one(self) -> One:
        prior, ratios, exp = self.prior, self.ratios, math.exp
        kept = self.gains.clip(*SURE)
        offsets, sds = (
            self._centres[:-1] * (1 - self.gains),
            np.sqrt(kept * (1 - kept)) * self._spreads[:-1],
        )
        base, floor = prior.family.base_scorer(), float(self._row_prior.ordinary(1.0).item())
        if prior.family.multivariate:
            score, weights = prior.family.scorer(prior.theta), np.log(prior.weights)

            def vector(x: Array, known: float, ahead: Any) -> list[tuple[float, Any, Any]] | None:
                shift, scale, doubt = ahead
                plain = prior.idle is None and not doubt.any()
                if not (np.abs(r := (x - shift) / scale).max() < 1e6 and plain):
                    return None
                odds = np.exp((log := weights + score(r, 1.0)) - (top := log.max())).tolist()
                parts = zip(
                    odds, shift + scale * (offsets + self.gains * r), sds * scale, strict=True
                )
                return list(parts) if top + base(r, 1.0) > floor else None

            return vector
        kernels = [prior.family.kernel(math, *atom) for atom in prior.theta.tolist()]
        table = np.column_stack([prior.weights, offsets, self.gains, sds]).tolist()
        terms: list[Any] = [(kernel, *row) for kernel, row in zip(kernels, table, strict=True)]
        least = max(exp(min(floor - base(1.0, 1.0), 400)), 1e-150)

        def one(x: float, known: float, ahead: Any) -> list[tuple[float, Any, Any]] | None:
            shift, scale, doubt = (0.0, ahead[0], ahead[2]) if ratios else ahead
            r, total, parts = (x - shift) / scale, 0.0, []
            for kernel, weight, offset, gain, sd in terms:
                total += (odds := weight * exp(kernel(r, 1.0)))
                parts.append((odds, shift + scale * (offset + gain * r), scale * sd))
            ordinary = total > (least * (r or 1.0) if ratios else least)
            return parts if ordinary and not doubt else None

        return one

    def _shares(self, r: Rows) -> Array:
        """Of each atom, and last of a jump."""
        posterior = self._row_prior.posterior(r)
        novel = np.zeros(len(r)) if posterior.novel is None else posterior.novel
        return np.vstack([posterior.probabilities * (1 - novel), novel])

    @cached_property
    def _row_prior(self) -> RowPrior:
        return RowPrior(self.prior, opening=self.opening)

    @cached_property
    def _heaviest(self) -> list[int]:
        """The atoms, and then the one whose noise a jump is taken to have."""
        return [*range(len(self.prior)), int(self.prior.weights.argmax())]

    @cached_property
    def _gains(self) -> Array:
        return np.vstack([self.gains, np.ones(self.prior.dimension)])

    @cached_property
    def _centres(self) -> Array:
        return self.centres[self._heaviest]

    @cached_property
    def _spreads(self) -> Array:
        family, theta = self.prior.family, self.prior.theta
        centres, spreads = (
            f(theta, 1.0).reshape(len(theta), -1) for f in (family.centre, family.spread)
        )
        return np.hypot(spreads, centres - self.centres)[self._heaviest]

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        """Each part's errors (J, P, d), in its spreads, and their chances (P,)."""
        prior = self.prior
        if prior.family.multivariate:
            u = np.random.default_rng(0).random((VALUES // 4, prior.dimension))
            u, chances = np.vstack([u, 1 - u]), np.ones(VALUES // 2)
        else:
            scores = np.linspace(-5, 5, max(VALUES // len(prior), 48))
            u, chances = special.ndtr(scores), np.exp(-scores * scores / 2)
        values = prior.family.quantile(prior.theta, u, 1.0).reshape(len(prior), len(u), -1)
        errors = (values[self._heaviest] - self._centres[:, None]) / self._spreads[:, None]
        return errors, chances / chances.sum()


def group_centres(prior: Prior) -> Array:
    """(k, d). Atoms with no valley between them only give one group's noise its shape."""
    k, centres = len(prior), prior.family.centre(prior.theta, 1.0)
    halfway = (centres[:, None] + centres).reshape(k * k, *centres.shape[1:]) / 2
    height = log_density(prior, Rows.of(halfway)).reshape(k, k)
    joined = height > np.minimum.outer(height.diagonal(), height.diagonal()) - VALLEY
    shares = np.linalg.matrix_power(joined, k) * prior.weights
    return shares @ centres.reshape(k, -1) / shares.sum(axis=1, keepdims=True)


def standardised(rows: Rows, ratios: bool) -> tuple[Array, Array, Rows]:
    """Each row's shift and scale (m, d), and its residual."""
    assert rows.ahead is not None
    forecast = rows.ahead[:, 0]
    shift, scale = (0 * forecast, forecast) if ratios else (forecast, rows.ahead[:, 1])
    with np.errstate(over="ignore"):
        r = ((rows.columns - shift) / scale).clip(-1e100, 1e100)
    return shift, scale, Rows(r.reshape(rows.x.shape), w=rows.w)


def smeared(rows: Rows, rounding: Array, ratios: bool, first: int) -> Rows:
    """Each value at random in its rounding interval, or steady rows would leave ties."""
    if not rounding.any():
        return rows
    x = rows.columns + rounding * (dither(first, rows.columns.shape) - 0.5)
    return replace(rows, x=(np.abs(x) * (rows.columns > 0) if ratios else x).reshape(rows.x.shape))
