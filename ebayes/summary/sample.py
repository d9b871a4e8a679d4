"""Several columns, or rows with their own se, exposure or trials: a bounded weighted sample.

The sample finds the structure. Whenever it is thinned, each atom's statistics over the rows
before, less those over the rows after, are added to a correction, so that the sample and the
correction together have the precision of the whole stream. Structure too faint for the sample is
left to the atoms' rivals (`rivals.py`). One column needs neither, since it can be thinned with next
to no noise (`balance.py`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import BLOCK, TINY, Array, Rows
from ..families import Family
from ..inference import claims, log_density, mixture
from ..prior import Prior
from . import ties
from .balance import GROUP, balance
from .corrections import added, calibrated
from .empirical import Correction, Empirical, Histogram, Summary
from .rivals import Rivals

SIZE = 4000
CDF_ERRORS = 1.0  # × √Σw² is twice the standard error of a cdf from rows drawn at random
NOISY = 4  # times as noisy as all the rows; a sample that is less so needs no rivals
IDLE = 3  # rivals that see no sign of anything get one row in so many, which saves time
WILD = 1e4  # in log density, below the likeliest rows


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows  # distinct
    noise: Array  # the variance that thinning has added to each weight
    correction: Correction | None = None
    balanced: bool = False  # thinned so as to keep moments: a weight says nothing about ties
    rivals: Rivals | None = None

    @classmethod
    def of(cls, rows: Rows) -> Sample:
        return cls(rows, np.zeros(len(rows)))

    @classmethod
    def whole(cls, rows: Rows) -> Sample:
        """Of all these rows, however many."""
        return _together([cls.of(rows)], None)

    @property
    def n(self) -> float:
        return float(self.rows.w.sum())

    def points(self) -> Rows:
        return self.rows

    @property
    def batch_size(self) -> int:
        return 8192

    @property
    def guided(self) -> bool:
        return self.correction is not None

    @property
    def varied(self) -> bool:
        return bool(np.ptp(self.rows.known) > 0)

    def as_sample(self) -> Sample:
        return self

    def valleys(self) -> None:
        return None

    def histogram(self, values: Array) -> Histogram:
        seen = ~np.isnan(values)
        values, index = np.unique(values[seen], return_inverse=True)
        return Histogram(values, values, np.bincount(index, self.rows.w[seen]))

    def absorb(self, rows: Rows, guide: Prior | None, seed: Any) -> Sample:
        sample = _together([self, Sample.of(rows)], self.correction).thinned(guide, seed)
        if self.rivals and self.rivals.idle:
            rows = rows[: len(rows) // IDLE + 1]
        return replace(sample, rivals=self.rivals).challenged(rows, guide)

    def challenged(self, rows: Rows, guide: Prior | None) -> Sample:
        """Once the rivals of the guide's atoms have learnt these rows, if any are needed."""
        if guide is None or rows.x.ndim == 1 or self.noise.sum() < (NOISY - 1) * self.n:
            return self
        rows, sample = guide.family.scorable(rows), guide.family.scorable(self.rows)
        rivals = self.rivals.following(guide, sample) if self.rivals else Rivals.of(guide, sample)
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return replace(self, rivals=rivals.after(rows, sample))
        except np.linalg.LinAlgError, FloatingPointError:  # a block that no atom can be fitted to
            return replace(self, rivals=None)

    def merge(self, others: Sequence[Summary], guide: Prior | None, seed: Any, size: int) -> Sample:
        if not others:
            return self
        samples = [each.as_sample() for each in (self, *others)]
        proved = [each for each in samples if each.rivals and each.rivals.found()]
        samples = [
            Sample(*calibrated(each.rows, each.noise, each.correction), each.balanced)
            for each in samples
        ]
        correction = None
        for sample in samples:
            if guide is not None and (own := sample.correction) is not None:
                nothing = np.zeros(len(guide)), np.zeros((len(guide), own.sums.shape[1]))
                # Atoms are paired on this sample's rows, the only ones that its guide describes.
                rows = guide.family.scorable(sample.rows)
                so_far = correction or Correction(guide, *nothing)
                correction = added(so_far, own, rows, claims(guide, rows))
        rivals = max(proved, key=lambda each: each.n).rivals if proved else None
        return replace(_together(samples, correction).thinned(guide, seed, size), rivals=rivals)

    def faded(self, factor: float, least: float) -> Sample | None:
        held, rows = self.correction, replace(self.rows, w=self.rows.w * factor)
        held = held and Correction(held.guide, held.counts * factor, held.sums * factor)
        kept = rows.w >= least
        noise, rivals = self.noise[kept] * factor**2, self.rivals and self.rivals.faded(factor)
        return Sample(rows[kept], noise, held, self.balanced, rivals) if kept.any() else None

    def thinned(self, guide: Prior | None, seed: Any, size: int = 0) -> Sample:
        """At most `size` rows, chosen so that rare atoms and surprising rows stay."""
        rows, d = self.rows, self.rows.columns.shape[1]
        # In few columns rows are cheap, and groups overlap more, so it takes more to part them.
        size = size or (SIZE if d == 1 else max(SIZE, 8 * SIZE // d))
        if len(rows) <= size:
            return self
        if guide is not None and (condensed := self.condensed(guide.family, seed, size)):
            return condensed
        importance = rows.w
        if guide is not None:
            scored = guide.family.scorable(rows)
            posterior, fit, counts, sums, rest = _assessed(guide, scored)
            importance = _importance(rows.w, posterior, fit)
        chance = chances(importance, size)
        passed = np.floor(np.cumsum(chance) + np.random.default_rng(seed).random())
        kept, unsure = np.flatnonzero(np.diff(passed, prepend=0) > 0), rows.w @ (chance < 1)
        chance = chance[kept]
        w = rows.w[kept] / chance
        w[chance < 1] *= unsure / max(w[chance < 1].sum(), TINY)
        noise = self.noise[kept] / chance + w * w * (1 - chance)
        correction = self.correction
        if guide is not None:
            rest[kept] -= w
            index = np.flatnonzero(rest != 0)
            lost = posterior.take(index, 1) * rest[index]
            sums += guide.family.sums(guide.theta[None], scored[index].reused(), lost[None])[0]
            correction = Correction(guide, counts + lost.sum(axis=1), sums)
            scored = replace(scored[kept], w=w)
            correction = added(correction, self.correction, scored, posterior.take(kept, 1))
        return replace(self, rows=replace(rows[kept], w=w), noise=noise, correction=correction)

    def condensed(self, family: Family, seed: Any, size: int = SIZE) -> Sample | None:
        """Thinned with next to no noise, if each row is one value with a known quantity."""
        rows = self.rows
        plain = rows.x.ndim == 1 and self.varied and not family.can_spike(rows.x).any()
        # A sample that was saved with a correction goes on as it began, until its noise matters.
        early = self.correction is not None and self.n < NOISY * SIZE
        if early or not (plain and GROUP <= size < len(rows)):
            return None
        w, more = balance(family, rows, size, seed)
        rows = replace(rows, w=w)[np.flatnonzero(w)]
        noise = rows.w * ((self.noise.sum() + more) / self.n)
        return replace(self, rows=rows, noise=noise, balanced=True)

    def empirical(self, family: Family, size: int, resolution: float | None) -> Empirical:
        """The sample itself, whatever the `size`."""
        rows, found = self.rows, np.zeros(len(self.rows), bool)
        count = rows.w * rows.w / (rows.w + self.noise)  # the copies seen, not those stood for
        if self.balanced:
            count = np.ones(len(rows))
        if count.max() >= ties.LEAST_SPIKE_ROWS:
            whole = np.isfinite(rows.columns.sum(axis=1)) & family.can_spike(rows.x)
            found = ties.spikes(count, whole, self.n, np.quantile(count, 0.9) * (len(count) > 9))
        widths, least = np.transpose([_grain(column, count) for column in rows.columns.T])
        if resolution is not None:
            widths = np.full(len(widths), resolution)
        # Any narrower, and a density on one rounded value would pass that value's probability.
        least = np.maximum(least, widths / np.sqrt(2 * np.pi))
        if not family.multivariate:
            widths, least = float(widths[0]), float(least[0])
        # Balancing leaves a smooth sum less noisy than its rows are, but not so the cdf.
        noise = self.noise[~found] if self.noise.sum() > self.balanced * self.n else None
        unsure = self.balanced * CDF_ERRORS * float(np.linalg.norm(rows.w))
        plain = Empirical(rows[~found], rows[found], widths, least, unsure=unsure, noise=noise)
        proven = self.rivals.found() if self.rivals else None
        return replace(plain, correction=self.correction, proven=proven)


def _together(samples: Sequence[Sample], correction: Correction | None) -> Sample:
    """Sorted, with equal rows made one. The order depends on neither units nor arrival."""
    rows = Rows.join([sample.rows for sample in samples])
    noise, order = np.concatenate([each.noise for each in samples]), rows.columns[:, 0].argsort()
    first, balanced = rows.columns[order, 0], any(each.balanced for each in samples)
    if (first[1:] > first[:-1]).all():
        return Sample(rows[order], noise[order], correction, balanced)
    keys = np.nan_to_num(rows.table("w"), nan=np.inf)
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)]))
    w, noise = np.add.reduceat(rows.w[order], starts), np.add.reduceat(noise[order], starts)
    return Sample(replace(rows[order[starts]], w=w), noise, correction, balanced)


def _assessed(guide: Prior, rows: Rows) -> tuple[Array, Array, Array, Array, Array]:
    """In one pass: the rows' posteriors and log densities, then each atom's count and statistics.

    Last comes the weight left out of those: a wild row, added and taken off, would take the digits.
    """
    family, posterior, fit = guide.family, np.empty((len(guide), len(rows))), np.empty(len(rows))
    least = log_density(guide, rows[:: len(rows) // 64 + 1]).max() - WILD
    sums = []
    for block in (slice(i, i + BLOCK) for i in range(0, len(rows), BLOCK)):
        part = rows[block].reused()
        resp, fit[block] = mixture(guide, part)
        posterior[:, block] = resp
        resp *= part.w * (fit[block] > least)
        sums.append(family.sums(guide.theta[None], part, resp[None])[0])
    rest = rows.w * ~(fit > least)
    return posterior, fit, posterior @ (rows.w - rest), np.sum(sums, axis=0), rest


def _importance(w: Array, posterior: Array, fit: Array) -> Array:
    """Half by weight, a quarter equally among the atoms, and a quarter to ill-fitted rows."""
    by_atom = (1 / (posterior @ w + TINY)) @ posterior / len(posterior)
    mean = fit @ w / w.sum()
    sd = np.sqrt(np.square(np.maximum(fit - mean, -30)) @ w / w.sum()) + TINY
    surprise = np.clip((mean - fit) / sd - 2, 0, 4) ** 2
    return w * (2 / w.sum() + by_atom + surprise / max(surprise @ w, 1e-3 * w.sum()))


def chances(importance: Array, size: int) -> Array:
    """Proportional to importance but at most 1, and summing to `size`."""
    ranked = np.sort(importance)
    scale = (size - np.arange(size)) / np.cumsum(ranked)[: -size - 1 : -1]
    return np.minimum(importance * scale[np.argmax(ranked[: -size - 1 : -1] * scale <= 1)], 1)


def _grain(column: Array, count: Array) -> tuple[float, float]:
    """A column's resolution and least scale."""
    values = np.sort(column)
    values = values[: np.searchsorted(values, np.inf)]
    if not len(values):
        return 0.0, 1e-9
    if (values[1:] > values[:-1]).all() and count.max() < 2:
        return 0.0, ties.least_scale(values)
    seen = ~np.isnan(column)
    values, index = np.unique(column[seen], return_inverse=True)
    copies = np.bincount(index, count[seen])
    width = ties.resolution(values, copies)
    if not width and len(values) > 1 and ties.spikes(copies, copies > 0, copies.sum()).any():
        # A value that one atom may hold throughout: the nearest others say how sharp it can be.
        width = float(np.quantile(np.diff(values), 0.5, method="lower"))
    return width, ties.least_scale(values)
