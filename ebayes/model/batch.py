"""The step on rows that are all at hand."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import step
from ..data import BLOCK, Rows
from ..decision import Reader
from ..dependence import Level
from ..families import hellinger
from ..inference import log_density
from ..memory import Wish, fitted_at_once
from ..methods import Hathaway
from ..methods.known_order import KnownOrder
from ..prior import Prior
from ..schedule import Stage
from ..step import Choice, Lineage, Method, StageData, Step
from ..summary import Sample, absorb
from ..summary.sample import SIZE
from . import sampling
from .challenge import challenged
from .model import bound_factor
from .opening import opened
from .options import Options

LEAST_STAGE = 72  # a batch has no later stage to wait for, so it starts where every order is open
PASSES = 12
STILL = 0.3  # a pass that moves the fit less gains about 1 in log-likelihood
LARGEST, MOST_PRODUCTS = 64_000, 2**23  # rows of a sample, and rows × columns²


class Plain(NamedTuple):
    """The step on rows taken with no features."""

    record: Step
    data: StageData
    log_likelihood: float
    ahead: Any = None  # what the rows say of the next, under a dependence


def stepped(
    options: Options, wish: Wish | None, reader: Reader, turns: Rows, order: int | None
) -> Plain:
    used = turns.w > 0
    rows = turns if used.all() else turns[used]
    rows = sampling.as_frequencies(rows, sampling.totals_of(rows))
    record, data = _step(options, reader, rows)
    if wish:
        record = _in_order(wish, options, record, data, turns, order)
    if (found := record.dependence) is None:
        return Plain(record, data, _log_likelihood(record.best, rows))
    each, state = found.run(found.start(turns), turns)
    total = float(found.log_density(replace(turns, ahead=each)[used]) @ rows.w)
    return Plain(record, data, total, found.follower(state).ahead)


def _in_order(
    wish: Wish, options: Options, record: Step, data: StageData, turns: Rows, order: int | None
) -> Step:
    """From the step for the same rows in no order."""
    choice = Choice(record.best, record.prior, record.distance, data.fits, record.c)
    if (fit := fitted_at_once(wish, turns, data, choice, order)) is None:
        return record
    widened = math.sqrt(fit.dependence.inflation)
    new = step.recorded(fit.chosen(choice, data), data, record.n, "geometric", Lineage(), widened)
    if isinstance(fit.dependence, Level):
        new = record
    return opened(options, fit.recorded(new), data.summary)


def _step(options: Options, reader: Reader, rows: Rows) -> tuple[Step, StageData]:
    family, n, rng = reader.family, float(rows.w.sum()), np.random.default_rng(options.seed)
    assert family is not None
    whole = every = Sample.whole(rows) if family.multivariate or np.ptp(rows.known) else None
    if every is not None:
        whole = every.condensed(family, rng) or every
    summary = whole.thinned(None, rng, SIZE) if whole else absorb(None, rows, None, (0,))
    factor = bound_factor(reader, summary)
    j = max(LEAST_STAGE, (options.schedule.locate(n)[0] or Stage(1, 0, 0, 0)).j)
    stage = Stage(j, math.sqrt(2 * math.log(2 * j * factor) / n), int(n), int(n))
    data = StageData(family, summary, stage, rng, None, options.resolution, batch=True)
    record, fits = step.run(options.method, data, n, "geometric", Lineage())
    if whole is not None and summary is not whole:
        record = _refined(options.method, replace(data, fits=fits), record, whole)
        if family.multivariate and isinstance(options.method, Hathaway):
            record = challenged(options.method, data, record, whole)
    if every is not None and whole is not every:  # its cdf is rough, and could hide a misfit
        exact = replace(data, summary=every)
        distance = exact.band.distance(record.prior.weights, record.prior.theta)
        record = replace(record, distance=distance, accepted=distance <= exact.tolerance)
    if options.open:
        summary = whole.thinned(record.best, rng, SIZE) if whole else summary
        record = opened(options, record, summary)
    best, order = record.best, np.argsort(record.best.ids)
    return replace(record, best=Prior.of(family, best.weights[order], best.theta[order])), replace(
        data, fits=fits
    )


def _refined(method: Method, data: StageData, record: Step, whole: Sample) -> Step:
    """Thin again around each fit: rare groups then stay, and the correction brings in every row.

    Where that converges slowly, the sample knows too little about some atom, and so it grows.
    """
    size, before, records = len(data.summary.points()), math.inf, [record]
    largest = max(size, min(LARGEST, MOST_PRODUCTS // whole.rows.columns.shape[1] ** 2))
    # More rows may show more atoms, so a free order is tried on more at least once.
    least = size if isinstance(method, KnownOrder) else min(4 * size, largest)
    for _ in range(PASSES):
        last, summary = record.best, whole.thinned(record.best, data.rng, size)
        data = replace(data, summary=summary)
        record, fits = step.run(method, data, record.n, "geometric", Lineage())
        apart = hellinger(last.family, record.best.theta, last.theta, data.known).min(axis=1)
        moved = record.n * record.best.weights @ apart**2 if record.order == len(last) else math.inf
        if summary is whole or (moved < STILL and size >= least):
            return record
        grow = size < largest and (moved < STILL or moved >= before / 8 or apart.max() > 0.2)
        size, before = (min(4 * size, largest), math.inf) if grow else (size, moved)
        data = replace(data, fits=fits, settled=not grow and moved < math.inf)
        records.append(record)
    alike = [each for each in records if each.order == record.order]
    return max(alike, key=lambda each: _log_likelihood(each.best, whole.rows))


def _log_likelihood(prior: Prior, rows: Rows) -> float:
    scored = prior.family.scorable(rows)
    parts = (scored[i : i + BLOCK] for i in range(0, len(scored), BLOCK))
    return sum(float(log_density(prior, part) @ part.w) for part in parts)
