"""The step on rows that are all at hand."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from .. import step
from ..data import BLOCK, Rows
from ..decision import Reader, Rule
from ..dependence import Dependence, Level, Markov
from ..families import Family, hellinger
from ..inference import Opening, log_density
from ..losses import Loss, SquaredError
from ..memory import Wish, fitted_at_once
from ..methods import Hathaway, MaximumLikelihood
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


@dataclass(frozen=True)
class Fit:
    prior: Prior  # the single best member
    average: Prior = field(repr=False)  # of the leading candidates; it decides better
    log_likelihood: float  # of the rows' point densities
    n: float
    skipped: int  # missing rows
    accepted: bool  # does the fit lie in the band?
    distance: float
    c: float | None  # the constraint that it was fitted under
    dependence: Dependence | None  # with its parameters, if the rows were fitted in order
    _ahead: Any = field(repr=False)
    _reader: Reader = field(repr=False)
    _interval: float = field(repr=False)
    _opening: Opening | None = field(repr=False)

    @property
    def order(self) -> int:
        return len(self.prior)

    def rule(self, loss: Loss | None = None) -> Rule:
        """The Bayes rule that a learner would use; for squared error by default.

        Under a dependence it takes each row as the one after the last that was fitted.
        """
        loss = loss or SquaredError()
        prior = self.average if loss.averaged else self.prior
        return Rule(
            prior, loss, self._reader, self._interval, self._opening, self.dependence, self._ahead
        )


def fit(
    x: Any,
    family: Family | None = None,
    order: int | None = None,
    *,
    w: Any = None,
    c: float | None = None,
    method: Method | None = None,
    resolution: float | None = None,
    seed: int = 0,
    frequencies: bool = True,
    dependence: Literal["auto"] | Markov | Level | None = None,
    **known: Any,
) -> Fit:
    """Fit a mixture. With an order it is Hathaway's constrained maximum-likelihood fit.

    Without one, the order is chosen as in a learner's step. `se`, `exposure` or `trials` may be
    given for each row. For survey or importance weights, give `frequencies=False`. With a
    `dependence`, as for a learner, the order of the rows counts.

    >>> from ebayes import families
    >>> days = [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    >>> round(fit(range(10), families.Poisson(), order=2, w=days).log_likelihood, 3)
    -1989.946
    """
    wanted = Options(method=method or Hathaway(c=c), dependence=dependence)
    if method is None:
        method = wanted.method if order is None else MaximumLikelihood(order=order, c=c)
    elif order is not None or c is not None:
        raise ValueError("give order= and c= to the method itself")
    options = Options(family=family, method=method, resolution=resolution, seed=seed)
    reader, rows = Reader(family, frequencies=frequencies).many(x, w, learn=True, **known)
    absent, turns = rows.missing, rows.as_turns()
    if (unused := absent | (rows.w == 0)).any():
        rows = rows[~unused]
    if not len(rows):
        raise ValueError("there are no rows to fit")
    if order is None and rows.w.sum() < 2 < len(rows):
        raise ValueError(
            f"the weights add up to {rows.w.sum():.3g} rows, too few to choose an order from: "
            "they are frequencies, unless you give frequencies=False"
        )
    n, rows = float(rows.w.sum()), sampling.as_frequencies(rows, sampling.totals_of(rows))
    assert reader.family is not None
    method.admit(reader.family, rows)
    wanted.suit(reader.family)
    (record, data), ahead = _step(options, reader, rows), None
    if wish := wanted.wish:
        record = _in_order(wish, options, record, data, turns, order)
    total = _log_likelihood(record.best, rows)
    if (found := record.dependence) is not None:
        each, state = found.run(found.start(turns), turns)
        total = float(found.log_density(replace(turns, ahead=each)[~unused]) @ rows.w)
        ahead = found.follower(state).ahead
    figures = n, int(absent.sum()), record.accepted, record.distance, record.c, found, ahead
    return Fit(
        record.best, record.prior, total, *figures, reader, record.resolution, record.opening
    )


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
