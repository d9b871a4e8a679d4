"""The rows that a regression is fitted to, and whether it pays at a step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Array, Rows
from ..decision import Reader
from ..decision.features import Features, recoded
from ..families import Family
from ..inference import Claims, claims, log_likelihoods
from ..memory import Memory
from ..methods import Hathaway
from ..prior import Prior
from ..regression import LAWS, Baseline, Fitted, Regression, Setting, fitted
from ..regression.history import no_history
from ..regression.sample import LATEST, effective, together
from ..regression.search import MOST_PARTS
from ..step import StageData, Step
from ..summary import Summary
from .options import Options

# In log-likelihood, after all prices: the lead that a regression needs. A row's own se, exposure
# or trials is tried though no one asked, so it needs more. benchmarks/features.py tune
MARGIN, OWN_MARGIN = 1.0, 4.0
FEWEST, FEWEST_OWN = 8, 30  # rows
# Steps that pass between two fits; and while only a row's own se, exposure or trials is tried.
REST, IDLE_REST = 1, 3
YOUNG = 64  # rows, before which every step has a fit
FARTHEST = 15.0  # in log density: the most that one row counts for, either way


@dataclass(frozen=True)
class Cases:
    rows: Rows | None = None  # a sample of those since the last change, in their order
    earlier: Rows | None = None  # and of those before
    baseline: Baseline | None = None  # of the last fit, whether or not that paid
    rested: int = 0  # the steps since then

    def absorbing(self, options: Options, family: Family, rows: Rows, batches: int) -> Cases:
        if not (rows := rows[rows.w > 0]):
            return self
        old = self.rows
        if options.half_life is not None:
            later = np.cumsum(rows.w[::-1])[::-1] - rows.w
            old = old and replace(old, w=old.w * 0.5 ** (rows.w.sum() / options.half_life))
            rows = replace(rows, w=rows.w * 0.5 ** (later / options.half_life))
        both = together(family, [old, rows] if old else [rows], (options.seed, batches))
        return replace(self, rows=both[both.w >= 1e-3 * min(both.w[-1], 1)])

    def latest(self, count: int) -> Rows:
        assert self.rows is not None
        return self.rows[-min(count, LATEST) :]

    def restarted(self, family: Family, count: int) -> Cases:
        """After a change that came so many rows ago."""
        if self.rows is None:
            return self
        fresh = self.latest(count)
        parts = [part for part in (self.earlier, self.rows[: -len(fresh)]) if part]
        return replace(self, rows=fresh, earlier=together(family, parts, 0) if parts else None)


NO_CASES = Cases()


def pooled(family: Family, every: Sequence[tuple[Cases, Features]], features: Features) -> Cases:
    parts = [
        replace(rows, features=recoded(rows.each("features"), own, features))
        for cases, own in every
        for rows in (cases.earlier, cases.rows)
        if rows
    ]
    return Cases(together(family, parts, 0)) if parts else NO_CASES


def featureless(summary: Summary) -> Cases:
    """A summary's rows, each with no feature and no history."""
    rows = _counted(summary)
    return Cases(replace(rows, features=np.empty((len(rows), 0)), history=no_history(rows)))


def _counted(summary: Summary) -> Rows:
    """A row that stands for several is still only one, for what it shows beside its own value."""
    sample = summary.as_sample()
    rows = sample.rows
    stands = np.maximum(rows.w, 1) if sample.balanced else 1 + sample.noise / rows.w
    return replace(rows, w=rows.w / stands, importance=stands)


def regressed(
    options: Options,
    reader: Reader,
    cases: Cases,
    step: Step,
    data: StageData,
    memory: Memory,
    last: Step | None,
) -> tuple[Step, Cases]:
    """The step, with the regression that pays, if any. With no `last` step, a fit is due."""
    before = last and last.regression
    rest = REST if before or cases.rows else IDLE_REST
    young = cases.rows is not None and len(cases.rows) < YOUNG
    if last and cases.rested < rest and not young and (not before or before.moves):
        kept = None if step.dependence and not cases.rows else before
        step = replace(step, regression=kept, dependence=None) if kept else step
        return step, replace(cases, rested=cases.rested + 1)
    cases = replace(cases, rested=0)
    if cases.rows is None:
        return replace(step, regression=by_own(options, reader, step, data)), cases
    if too_few(cases.rows):
        return step, cases
    regression, baseline = paying(options, reader, cases.rows, step, data)
    cases = replace(cases, baseline=baseline)
    if regression is None:
        return step, cases
    # Units that come in turn pass for a season, which is no use for asking about any one of them.
    if (dependence := step.dependence) and memory.turns and not regression.uses_units:
        turns = dependence.followed(memory.turns)
        turns = turns[turns.w > 0][-len(latest := cases.latest(LATEST)) :]
        if lead(regression, latest[-len(turns) :], dependence.log_density(turns)) < 0:
            return step, cases
    return replace(step, regression=regression, dependence=None), cases


def too_few(rows: Rows) -> bool:
    return bool(np.count_nonzero(rows.w * rows.known > 0) < 2 or rows.w.sum() < FEWEST)


def by_own(options: Options, reader: Reader, step: Step, data: StageData) -> Regression | None:
    """On the rows' own se, exposure or trials, for which the summary's rows will do."""
    wanted = options.known_as_feature and options.open and options.loss.points > 1
    if not (wanted and data.summary.varied and type(reader.family) in LAWS) or step.dependence:
        return None
    rows = _counted(data.summary)
    enough = rows.w.sum() >= FEWEST_OWN and np.count_nonzero(rows.known) >= FEWEST
    return paying(options, reader, rows, step, data)[0] if enough else None


def setting_of(options: Options, reader: Reader, resolution: float) -> Setting:
    method = options.method
    assert reader.family is not None and isinstance(method, Hathaway)
    texts = [feature.levels is not None for feature in reader.features]
    most = min(MOST_PARTS, method.max_order)
    return Setting(reader.family, texts, None, most, options.known_as_feature, resolution)


def paying(
    options: Options,
    reader: Reader,
    rows: Rows,
    step: Step,
    data: StageData,
    done: Fitted | None = None,
) -> tuple[Regression | None, Baseline | None]:
    """The better of a regression with parts of its own, and new weights on Gₙ's atoms.

    `done` is the first, if it has been fitted already with no fixed atoms.
    """
    setting, asked = setting_of(options, reader, data.interval), rows.history is not None
    family, prior, exact = setting.family, step.prior, _exact(step, rows)
    leads: list[tuple[float, Fitted]] = []
    if type(family) in LAWS and options.loss.points > 1 and len(exact) < len(prior):
        atoms = _kept(prior, exact) if exact else None
        own = done if done and not exact else fitted(setting._replace(atoms=atoms), rows)
        plain = Claims(log_likelihoods(prior, rows, whole=True), prior.weights[:, None])
        # Gₙ has been fitted to these rows too, and pays for its atoms as a regression does.
        price = step.order * (1 + math.log(effective(family, rows).sum() + 1) / 2) + 1
        ahead = lead(own.regression, rows, plain.log_marginal) - own.price + price
        leads.append((min(ahead, own.gain) if own.evidence > 0 else -math.inf, own))
    # Gₙ may have more atoms than a regression can, and so take back most of what the effects gain.
    crowded = not leads or leads[0][0] < leads[0][1].evidence / 2
    if asked and len(prior) > 1 and crowded and (not leads or leads[0][1].evidence > 0):
        weighed = fitted(setting._replace(atoms=prior, most=0), rows)
        leads.append((weighed.gain if weighed.evidence > 0 else -math.inf, weighed))
    if not leads:
        return None, None
    ahead, best = max(leads, key=lambda each: each[0])
    pays = ahead > (MARGIN if asked else OWN_MARGIN)
    return best.regression if pays else None, best.regression.baseline


def lead(regression: Regression, rows: Rows, other: Array) -> float:
    """In log-likelihood, over these log densities."""
    apart = np.nan_to_num(regression.log_density(rows) - other).clip(-FARTHEST, FARTHEST)
    return float(apart @ effective(regression.family, rows))


def _exact(step: Step, rows: Rows) -> tuple[int, ...]:
    """The ids of the atoms that must not move: the opening's, and those of an amount's zeros."""
    prior, exact = step.prior, step.opening.exact if step.opening else ()
    if rows.x.ndim > 1 or prior.family.support[0] < 0 or prior.family.discrete or rows.x.all():
        return exact
    zeros = claims(prior, Rows.of(np.zeros(1)))[:, 0] > 1e-3
    return tuple({*exact, *np.array(prior.ids)[zeros].tolist()})


def _kept(prior: Prior, ids: Sequence[int]) -> Prior:
    """These atoms, with the weights that they have among all."""
    kept = np.isin(prior.ids, ids)
    return Prior.of(prior.family, prior.weights[kept], prior.theta[kept], np.array(prior.ids)[kept])
