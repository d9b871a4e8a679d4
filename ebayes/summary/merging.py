"""Summaries put together, and summaries that fade."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data import TINY, Array, Rows
from ..prior import Prior
from . import Summary
from .cells import COUNT, M2, M3, Cells
from .empirical import Correction
from .sample import Sample, added, distinct

ALIKE = 0.25  # the Hellinger distance within which two fits' atoms are one
MOST_ATOMS = 64
ROWS_A_STATISTIC, RIDGE = 8, 1e-3


def merged(
    summaries: Sequence[Summary], guide: Prior | None, rng: np.random.Generator, size: int
) -> Summary:
    """One summary of all the streams. `guide` is a fit of them all: it tells what to keep."""
    if len(summaries) == 1:
        return summaries[0]
    cells = [s for s in summaries if isinstance(s, Cells)]
    if len(cells) == len(summaries) and len({c.known for c in cells}) == 1:
        return _by_halves(cells)
    samples = [
        _calibrated(s) if isinstance(s, Sample) else Sample.of(s.points()) for s in summaries
    ]
    correction = None
    for sample in samples:
        if guide is not None and (own := sample.correction) is not None:
            nothing = np.zeros(len(guide)), np.zeros((len(guide), own.sums.shape[1]))
            # Atoms are paired on this sample's rows, the only ones that its own guide describes.
            rows = guide.family.scorable(sample.rows)
            so_far = correction or Correction(guide, *nothing)
            correction = added(so_far, own, rows, guide.posterior(rows))
    noise = np.concatenate([sample.noise for sample in samples])
    rows, noise = distinct(Rows.join([sample.rows for sample in samples]), noise)
    return Sample(rows, noise, correction).thinned(guide, rng, size)


def united(priors: Sequence[Prior], sizes: Sequence[float], known: float) -> Prior:
    """A rough fit of several streams: the atoms of their own fits, without repeats."""
    weights = np.concatenate([p.weights * size for p, size in zip(priors, sizes, strict=True)])
    family, order = priors[0].family, np.argsort(-weights, kind="stable")
    theta, weights = np.vstack([p.theta for p in priors])[order], weights[order]
    kept: list[Array] = []
    shares = []
    while len(theta) and len(kept) < MOST_ATOMS:
        alike = family.hellinger(theta[:1], theta, known)[0] < ALIKE
        alike[0] = True
        kept.append(theta[0])
        shares.append(weights[alike].sum())
        theta, weights = theta[~alike], weights[~alike]
    return Prior.of(family, np.array(shares) / sum(shares), np.array(kept))


def faded(summary: Summary, factor: float, least: float) -> Summary | None:
    """With every weight multiplied by `factor`, less the points left lighter than `least`."""
    if isinstance(summary, Cells):
        table = summary.table[:, summary.table[COUNT] * factor >= least]
        table[[COUNT, M2, M3]] *= factor
        cells = replace(summary, table=np.ascontiguousarray(table), unsure=summary.unsure * factor)
        return cells if table.size else None
    rows, correction = summary.rows, summary.correction
    if correction is not None:
        correction = Correction(correction.guide, *(part * factor for part in correction[1:]))
    kept = rows.w * factor >= least
    rows = Rows(rows.x, rows.w * factor, rows.known)[kept]
    return Sample(rows, summary.noise[kept] * factor**2, correction) if kept.any() else None


def aged(rows: Rows, half_life: float, least: float) -> Rows:
    """Each row with the weight that is left to it once the last has come."""
    rate = np.log(2) / half_life
    later: Array = np.cumsum(rows.w[::-1])[::-1] - rows.w
    # A row of weight w is w rows in turn, so it has begun to fade by its own end.
    w = np.expm1(-rate * rows.w) / np.expm1(-rate) * np.exp(-rate * later)
    return Rows(rows.x, w, rows.known)[w >= min(least, w.max())]


def _calibrated(sample: Sample) -> Sample:
    """With the correction moved into the weights, where it also serves atoms that it never saw.

    This is the regression estimator of survey sampling.
    """
    held, index = sample.correction, np.flatnonzero(sample.noise)
    if held is None or not (held.guide.family.located and held.guide.family.multivariate):
        return sample
    guide, rows, noise = held.guide, sample.rows[index], sample.noise[index]
    goal = np.column_stack([held.counts, held.sums])
    if ROWS_A_STATISTIC * goal.size > len(rows):
        return sample
    each = np.ones((len(rows), *goal.shape))  # each row's own statistics, under each atom
    for start in range(0, len(rows), 64):
        part = rows[start : start + 64]
        theta = np.broadcast_to(guide.theta, (len(part), *guide.theta.shape))
        alone = np.eye(len(part))[:, None].repeat(len(guide), axis=1)
        each[start : start + 64, :, 1:] = guide.family.sums(theta, part.reused(), alone)
    table = (each * guide.posterior(rows).T[..., None]).reshape(len(rows), -1)
    unit = np.sqrt(noise @ table**2) + TINY
    table /= unit
    gram = (table.T * noise) @ table + RIDGE * np.eye(goal.size)
    change = noise * (table @ np.linalg.solve(gram, goal.ravel() / unit))
    change = change.clip(-0.8 * rows.w, 2 * rows.w)
    change -= rows.w * (change.sum() / rows.w.sum())  # so that no row is gained or lost
    w, left = sample.rows.w.copy(), goal - (change @ table * unit).reshape(goal.shape)
    w[index] += change
    if not w.min() > 0:
        return sample
    return Sample(
        replace(sample.rows, w=w), sample.noise, Correction(guide, left[:, 0], left[:, 1:])
    )


def _by_halves(cells: Sequence[Cells]) -> Cells:
    """Each merge blurs the edges a little, so no stream goes through more than log₂ of them."""
    if len(cells) == 1:
        return cells[0]
    return _by_halves(cells[: len(cells) // 2]).merge(_by_halves(cells[len(cells) // 2 :]))
