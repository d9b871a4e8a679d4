"""Laws for a row that no atom explains: its θ is new or between atoms, or its noise is wild.

All lie on the rows' own scale, and follow from the atoms' centres and spreads, in any family.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from ..prior import Prior
from .posterior import claims

# Wild noise is Student's t. At these scales, in spreads, its bulk is that of a normal.
DEGREES, SCALES = (3.0, 1.0), (0.8, 0.6)
# Where noise is free, a new θ lies some spreads away. At 4 it wins from wild noise once a row's
# squared distance is about twice that of noise, from where the row is a better guess than the atom.
APART = 4.0
HALO = 1.4, 30.0  # times as wide as the atom inside it; past the second, that is a spike
SHRUNK = 0.25  # of an amount's centre; below it, wild noise fades out
SPIKE = 1e-3  # of the atoms' mean spread; a narrower one sits on a repeated value
GAP = 0.5  # of the gap between atoms; normals that wide, set in a row, add up to a flat density
FEW = 2.95  # rows; an atom with fewer may itself be noise
UNTOLD = 24.0  # rows, on which noise cannot be told from θ; benchmarks/surprises.py fits it again
MOST_DOUBT = 1.0  # of an atom's variance; fitted in the same way
FARTHEST = 1e150  # scales; its square is finite


@dataclass(frozen=True, eq=False)
class Tails:
    """Arrays end in the axis of the columns, and `known` may be one number or one a row."""

    prior: Prior
    known: float  # a typical se, exposure or trials
    n: float  # the rows behind the prior
    resolution: float = 0.0

    @cached_property
    def counts(self) -> Array:
        """The rows that place each atom, and one more. Atoms within a spread share theirs."""
        prior = self.prior
        if len(prior) == 1 or self.n == math.inf:
            return np.full(len(prior), self.n + 1)
        shared = prior.family.affinity(prior.theta, prior.theta, self.known) ** 8
        return self.n * (shared @ prior.weights) + 1

    @cached_property
    def worth(self) -> Array:
        """The counts, less for the doubt that few rows leave about what is noise and what is θ."""
        doubt = min((UNTOLD / self.n) ** 2, MOST_DOUBT) / self.prior.dimension**2
        doubt *= self.prior.free_noise
        return self.counts if not doubt else 1 / (1 / self.counts + doubt)

    # A new θ, from a Cauchy at the atoms' median

    def log_novel(self, rows: Rows) -> tuple[Array, Array]:
        """The rows' density, and the chance that such a θ shows in them, to which it sums.

        Only a θ that lies further out than a row's noise shows.
        """
        middle, width, shown, least = self._cauchy(rows.known)
        seen = ~np.isnan(rows.columns)
        squares = np.maximum(_squares(rows.columns, middle, width), (least * seen).sum(axis=1))
        height = np.log(shown + 1e-300) - (np.log(width) * seen).sum(axis=1)
        return height + _student(squares, seen.sum(axis=1), 1.0), shown

    def log_novel_peak(self, known: Any) -> Any:
        """The most that `log_novel` gives a row that has all its columns."""
        _, width, shown, least = self._cauchy(known)
        height = np.log(shown + 1e-300) - np.log(width).sum(axis=-1)
        return height + _student(least.sum(axis=-1), self.prior.dimension, 1.0)

    @property
    def boundless(self) -> bool:
        """Is some atom's noise as heavy-tailed as a Cauchy? Then no row is a sign of a new θ."""
        family, d = self.prior.family, self.prior.dimension
        if family.discrete or family.support[0] == 0 or family.law == ("norm",):
            return False
        steps = np.array([1e4, 1e5])[:, None, None] * np.diag(self._spreads.max(axis=0))
        far = (self._centres[0] + steps).reshape((-1, d) if family.multivariate else -1)
        log = family.log_density(self.prior.theta, Rows.of(far, self.known)).reshape(-1, 2, d)
        return bool(np.any((log[:, 0] - log[:, 1] < 2.5 * math.log(10)) & (log[:, 1] > -100)))

    def _cauchy(self, known: Any) -> tuple[Array, Array, Array, Array]:
        """Its middle and width, the chance that it shows, and the squares that noise alone has."""
        (middle, scale, noise), (growth, louder) = self._typical, self._growths(known)
        scale, noise = scale * growth, noise * louder
        width = np.hypot(scale, np.maximum(noise, self._grain))
        # Flat within the noise, or in many columns its peak would be far above any row's density.
        return middle * growth, width, (scale / width).max(axis=-1), 0.8 * (noise / width) ** 2

    @cached_property
    def _typical(self) -> tuple[Array, Array, Array]:
        """By column: the atoms' median, the Cauchy's scale, and the noise."""
        weights = self.prior.weights[:, None] * np.ones(self.prior.dimension)
        if self.prior.free_noise:  # however heavy, a spike says nothing of the scale of new rows
            weights *= self._spreads >= SPIKE * (self.prior.weights @ self._spreads)
            weights /= weights.sum(axis=0)
        middle, noise = (_quantile(v, weights, 0.5) for v in (self._centres, self._spreads))
        reach = _quantile(np.abs(self._centres - middle), weights, 0.95) / 2
        return middle, np.hypot(reach, noise * (APART if self.prior.free_noise else 1)), noise

    # A θ between the atoms, where the noise is known

    def log_between(self, rows: Rows) -> tuple[Array, Array]:
        """(k, m) twice: the density with the atoms widened to their gaps, and the share shown."""
        growth, width, shown = self._widened(rows.known)
        seen = ~np.isnan(rows.columns)
        squares = _squares(rows.columns, self._centres[:, None] * growth, width)
        return -squares / 2 - (np.log(width * math.sqrt(math.tau)) * seen).sum(axis=-1), shown

    def log_between_peak(self, known: Any) -> Array:
        _, width, shown = self._widened(known)
        peaks = np.log(shown + 1e-300) - np.log(width * math.sqrt(math.tau)).sum(axis=-1)
        return np.logaddexp.reduce(peaks + np.log(self.prior.weights)[:, None])

    def _widened(self, known: Any) -> tuple[Array, Array, Array]:
        growth, louder = self._growths(known)
        spreads = self._spreads[:, None]
        gap = self._gaps[:, None, None] * spreads * growth
        width = np.hypot(gap, np.maximum(spreads * louder, self._grain))
        # This share of the way from the atom to the row is the posterior mean. Its small values
        # are made smaller: a row that noisy has a wild estimate of its own, and finds no gap.
        share = np.square(gap / width).mean(axis=-1)
        return growth, width, share * share * (3 - 2 * share)

    @cached_property
    def _gaps(self) -> Array:
        """In spreads: how far a θ between the atoms lies from each, by its two nearest."""
        squares = _squares(self._centres, self._centres[:, None], self._spreads[:, None])
        nearest = np.sqrt(np.sort(squares, axis=1)[:, 1:3] / self.prior.dimension)
        return nearest.sum(axis=1) / max(nearest.shape[1], 1) * GAP

    # Wild noise, where the noise is fitted

    def log_wild(self, rows: Rows) -> Array:
        """(DEGREES, settled atoms, m): the rows' density round each."""
        growth = self._growths(rows.known)[0]
        growth, seen = np.where(growth > 0, growth, 1), ~np.isnan(rows.columns)
        centres, spreads = (v[self.settled, None] * growth for v in (self._centres, self._spreads))
        # A narrower t would give a count, or a rounded value, a probability above 1.
        spreads = np.maximum(spreads, 1.2 * (self._grain + self.resolution / 2))
        squares, d = _squares(rows.columns, centres, spreads), seen.sum(axis=1)
        laws = zip(DEGREES, SCALES, strict=True)
        log = np.array([_student(squares / s**2, d, df) - d * math.log(s) for df, s in laws])
        if self.prior.family.support[0] == 0:  # no noise takes an amount to next to nothing
            shrunk = (rows.columns + self.prior.family.discrete / 2) / (SHRUNK * centres + TINY)
            log += np.log(np.fmin(shrunk, 1) + 1e-300).sum(axis=-1)
        return log - (np.log(spreads) * seen).sum(axis=-1)

    @property
    def haloed(self) -> bool:
        """Does some atom surround a narrower one? That is how a fit draws heavy tails."""
        if len(self.prior) == 1 or self.prior.family.support[0] == 0:  # amounts widen as they grow
            return False
        centres, spreads = self._centres[self.settled], self._spreads[self.settled]
        inside = _squares(centres, centres[:, None], spreads[:, None]) < 1 + centres.shape[1] / 4
        wider = np.median(spreads[:, None] / spreads, axis=-1)
        return bool((inside & (HALO[0] < wider) & (wider < HALO[1])).any())

    def nearest(self, rows: Rows) -> Array:
        """(k, m): the posterior were all atoms as wide, since the widest takes any far row."""
        posterior = np.zeros((len(self.prior), len(rows)))
        posterior[self.settled] = claims(self._alike, rows)
        return posterior

    @cached_property
    def settled(self) -> Array:
        """The atoms that wild noise may surround."""
        return np.flatnonzero(self.counts >= min(FEW + 1, self.counts.max()))

    @cached_property
    def _alike(self) -> Prior:
        prior, centres = self.prior.only(self.settled), self._centres[self.settled]
        family = prior.family
        if family.located:  # this keeps the correlations
            theta = family.blend(prior.theta, prior.weights[None]).repeat(len(prior), axis=0)
            theta[:, : prior.dimension] = prior.theta[:, : prior.dimension]
        else:
            shape = centres.shape if family.multivariate else -1
            spread = np.tile(prior.weights @ self._spreads[self.settled], (len(prior), 1))
            theta = family.alone(Rows.of(centres.reshape(shape), self.known), spread.reshape(shape))
        return Prior.of(family, prior.weights, theta)

    # The atoms on the rows' scale

    @cached_property
    def _centres(self) -> Array:
        return self._by_column(self.prior.family.centre, self.known)

    @cached_property
    def _spreads(self) -> Array:
        return self._by_column(self.prior.family.spread, self.known)

    def _growths(self, known: Any) -> Array:
        """How many times greater than typical the centres are, and the spreads."""
        return np.reshape(known / self.known, (-1, 1)) ** self._powers[:, None]

    @cached_property
    def _powers(self) -> Array:
        """(2, d): the powers of the se, exposure or trials that centres and spreads grow as."""
        family, powers = self.prior.family, np.zeros((2, self.prior.dimension))
        if family.known is not None:
            now = np.abs([self._centres, self._spreads])
            more = np.abs(
                [self._by_column(f, 4 * self.known) for f in (family.centre, family.spread)]
            )
            powers = self.prior.weights @ np.log2((more + 1e-300) / (now + 1e-300)) / 2
        return powers

    @cached_property
    def _grain(self) -> Array:
        """The least width: half a count, in counts. A column that grows with an exposure is one."""
        return 0.5 * ((self._powers[0] > 0.5) | self.prior.family.discrete)

    def _by_column(self, measure: Any, known: float) -> Array:
        return measure(self.prior.theta, known).reshape(len(self.prior), -1)


def _quantile(values: Array, weights: Array, share: float) -> Array:
    """Of each column. The share is off by a little, so that equal weights leave no tie."""
    order = values.argsort(axis=0, kind="stable")
    columns = np.arange(values.shape[1])
    below = (weights[order, columns].cumsum(axis=0) < share - 1e-4).sum(axis=0)
    return values[order[below, columns], columns]


def _squares(x: Array, centre: Array, scale: Array) -> Array:
    with np.errstate(over="ignore"):
        z = np.fmin(np.fmax(np.abs(x - centre) / scale, 0), FARTHEST)  # a missing value gives 0
    return np.einsum("...d,...d->...", z, z)


def _student(squares: Any, d: Any, df: float) -> Any:
    """The log density of a standard t in d columns."""
    height = special.gammaln((df + d) / 2) - math.lgamma(df / 2) - d / 2 * math.log(df * math.pi)
    return height - (df + d) / 2 * np.log1p(squares / df)
