"""Fitting a moving level: a forecaster, and then a law for what it leaves."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .. import step
from ..data import TINY, Array, Rows
from ..dependence import Dependence, Level
from ..dependence.conjugate import LAWS, Conjugates
from ..dependence.level import FITTED_AS, positions, precisions
from ..dependence.residuals import Mixture, group_centres, smeared, standardised
from ..families import Binomial, Family, NegativeBinomial
from ..fitting import Fits
from ..inference import Opening, claims, scaled
from ..methods import Hathaway
from ..schedule import Stage
from ..step import Choice, Lineage, StageData, Step
from ..summary import absorb
from .regression import HUBER, regressed
from .window import Test, Window, evenly, price_of, random_weights

RESIDUALS = 2**13  # numbers; the mixture is fitted to so many of the latest
BEFORE_CHANGE = 256  # rows that those from before a change count as
NEW = 0.1  # the share of its rows that must be new, for a level to be fitted again
MOST_ATOMS, ROWS_AN_ATOM = 6, 50  # a forecaster flatters few residuals, and atoms would again
DRAWS = 16
JUMPS = 0.5  # of a row: the weight of a residual that no atom explains
STEADY_GAIN = 50.0  # ordinary rows' worth of belief that an atom's gain is the forecaster's
AVERAGED = 500  # residuals; on fewer, their mixture is an average of candidates
CYCLES = 100  # of EM, on the weights of conjugate priors
RUNGS, FIRST_RUNG = 7, 20.0  # of conjugate priors; and the rows that the narrowest starts with


@dataclass(frozen=True, eq=False)
class Levels:
    dependence: Level
    price: float
    test: Test  # of the residuals, against their law
    fits: Fits | None = None  # the residuals' candidates
    seasons: tuple[int, ...] = ()
    first: int = 0  # the turns before which it has too few to forecast from
    age: int = 0  # the memory's, when it was fitted

    @classmethod
    def fitted(cls, window: Window, last: Levels | None, season: int | None) -> Levels:
        rows = min(len(window.turns), window.age + BEFORE_CHANGE)
        if last and 0 <= window.age - last.age < NEW * rows:
            return last
        seasons = (
            (season,) if season else last.seasons if last and window.data.stage.j % 2 else None
        )
        return cls._of(window, season, seasons, last.fits if last else None)

    @classmethod
    def _of(
        cls, window: Window, season: int | None, seasons: tuple[int, ...] | None, fits: Fits | None
    ) -> Levels:
        data, turns = window.data, window.turns
        family, seen = data.family, ~turns.missing
        y, known = positions(family, turns), turns[seen].typical_known() or 1.0
        rounding = np.broadcast_to(data.empirical.resolution * (not family.discrete), y.shape[1:])
        least = np.maximum(rounding / 4, data.empirical.least_scale)
        if family.discrete:  # one event is never an outlier
            least = np.full(1, 1 / HUBER / known)
        precision = precisions(family, turns.known, known)
        w, old = np.zeros(len(turns)), max(len(turns) - window.age, 0)
        w[seen] = evenly(turns[seen]).w
        w[:old] *= min(BEFORE_CHANGE / max(old, 1), 1)
        # A level's own changes limit what a precise row can tell of the forecaster.
        worth = w / (0.2 + 0.8 / precision)
        fit = regressed(y, precision, worth, _limits(family, y, known), seasons, least)
        level = Level(season or fit.season, family=family, forecaster=fit.forecaster, known=known)
        rows = replace(level.followed(turns), w=w, importance=None)
        # Stray values and jumps are left to the room that is kept for what no atom explains.
        if np.count_nonzero(kept := fit.ordinary.any(axis=1) & seen) >= 3:
            x, seen = np.where(fit.ordinary, rows.columns, np.nan).reshape(rows.x.shape), kept
            rows = replace(rows, x=x)
        first = max(fit.first, old - BEFORE_CHANGE, len(rows) - max(RESIDUALS // y.shape[1], 1024))
        rows = rows[min(first, int(np.flatnonzero(seen)[-3:][0])) :]
        if type(family) in LAWS:
            found = _with_conjugates(level, rows[~rows.missing], fit.price)
        else:
            found = _with_mixture(level, rows, fit.price, rounding, fits, data)
        return replace(found, seasons=fit.seasons, first=fit.first, age=window.age)

    def chosen(self, choice: Choice, data: StageData) -> Choice:
        return choice

    def drawn(self, window: Window) -> list[Dependence]:
        turns = window.turns
        weights = random_weights(window.data.rng, DRAWS, len(turns)) * turns.w
        # Only the parameters move, since random weights would breed atoms and seasons.
        data = replace(window.data, settled=True)
        windows = (replace(window, turns=replace(turns, w=w), data=data) for w in weights)
        return [self._of(each, None, self.seasons, self.fits).dependence for each in windows]

    def recorded(self, record: Step) -> Step:
        return replace(record, dependence=self.dependence, **self.test._asdict())


def _limits(family: Family, y: Array, known: float) -> Array:
    """A forecast of a rate, an amount or a probability keeps off its bounds."""
    if family.located:
        return np.tile([[-np.inf], [np.inf]], y.shape[1])

    def least(values: Array) -> float:
        values = values[values == values]
        mean = (values.sum() + family.discrete * 0.5 / known) / max(len(values), 1)
        low = np.quantile(values, 0.01) / 2 if len(values) else 0.0
        return max(low, min(mean / 10, 0.25 / known) if family.discrete else mean / 100, TINY)

    return np.array([[least(y)], [1 - least(1 - y) if isinstance(family, Binomial) else 1e150]])


def _stage(n: float, views: int) -> Stage:
    """That of a stream as long as the residuals, which a change does not start again."""
    j = max(int(6 * math.log(max(n / 3, 1))), 2)
    return Stage(j, math.sqrt(2 * math.log(2 * j * views) / n), int(n), int(n))


def _with_mixture(
    level: Level,
    turns: Rows,
    price: float,
    rounding: Array,
    fits: Fits | None,
    whole: StageData,
) -> Levels:
    family = FITTED_AS[type(level.family)] or level.family
    ratios, seen = not family.located, ~turns.missing
    _, scale, every = standardised(smeared(turns, rounding, ratios, 0), ratios)
    rows = evenly(every[seen])
    stage = _stage(len(rows), 2 * len(rounding) + 3 * family.multivariate - 1)
    data = StageData(family, absorb(None, rows, None, (0,)), stage, whole.rng, fits, 0.0)
    data = replace(data, average=len(rows) < AVERAGED, settled=whole.settled and fits is not None)
    method = Hathaway(max_order=min(1 + len(rows) // ROWS_AN_ATOM, MOST_ATOMS))
    record, fits = step.run(method, data, len(rows), "", Lineage())
    prior = record.prior
    # An atom's gain is more than the forecaster's as far as its errors come again in the next row.
    centres = group_centres(prior)
    errors = np.nan_to_num((every.columns[1:] - ratios) * scale[1:] / scale[:-1])
    own = np.nan_to_num(every.columns[:-1] - centres[:, None])
    usual = np.square(np.abs(errors).mean(axis=0)) * math.pi / 2
    errors = errors.clip(-(most := np.abs(own) + 3 * np.sqrt(usual)), most)
    shares = claims(prior, every[:-1])[..., None] * own * seen[1:, None]
    more = (shares * errors).sum(axis=1) / ((shares * own).sum(axis=1) + STEADY_GAIN * usual + TINY)
    gains = (level.forecaster.gain + more * (len(prior) > 1)).clip(0, 1)
    opening = Opening(len(rows), 1.0, JUMPS / (len(rows) + 1))
    residuals = Mixture(prior, centres, gains, opening, np.array(rounding, float))
    test = Test(record.delta, record.distance, record.slack, record.accepted)
    price += price_of(record.best, len(rows))
    return Levels(replace(level, residuals=residuals), price, test, fits)


def _with_conjugates(level: Level, rows: Rows, price: float) -> Levels:
    """The narrowest prior gives the forecaster's own gain, and the rows weigh the wider ones."""
    family, law, rows = level.family, LAWS[type(level.family)], evenly(rows)
    assert rows.ahead is not None
    f, gain = rows.ahead[:, 0, 0], float(level.forecaster.gain.clip(1 / (len(rows) + 2), 0.9)[0])
    usual, typical = law.information(level.known), float(np.median(f))
    narrowest = usual * (1 - gain) / gain / law.worth(1.0, typical)
    squares = np.nan_to_num(np.square(positions(family, rows)[:, 0] - f)) / law.variance(f)
    widest = min(1 / (4 * (squares * law.worth(1.0, f)).max() + TINY), narrowest / 1e3)
    widest = max(widest, 0.5 * family.discrete) if narrowest > 1 else max(widest, narrowest / 10)
    rungs, before = np.geomspace(narrowest, widest, RUNGS), np.full(RUNGS, 0.02)
    before[[0, -1]] = FIRST_RUNG, JUMPS / 4
    weights = before / before.sum()  # where they stay if rows cannot tell, as single trials cannot
    log = Conjugates(family, rungs, weights, np.ones(RUNGS)).log_likelihoods(rows)
    table = scaled(log)[0]
    for _ in range(CYCLES):
        counts = weights * (table @ (rows.w / (weights @ table))) + before
        weights = counts / counts.sum()
    kept = (counts > 0.5) | (rungs == widest)
    rungs, weights = rungs[kept], weights[kept] / weights[kept].sum()
    lasting = np.ones(len(rungs))
    if isinstance(family, NegativeBinomial):  # its noise is free, so only the gain tells them apart
        lasting[:-1] = np.minimum(gain * (1 + law.worth(rungs[:-1], typical) / usual), 1)
    level = replace(level, residuals=Conjugates(family, rungs, weights, lasting))
    levels, n = np.sort(special.ndtr(level.scores(rows, 0))), len(rows)
    distance, delta = float(np.abs(levels - (np.arange(n) + 0.5) / n).max()), _stage(n, 1).delta
    test = Test(delta, distance, 0.0, distance <= delta / 2)
    return Levels(level, price + np.log(n), test)
