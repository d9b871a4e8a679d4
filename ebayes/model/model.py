"""All that a learner has learnt, and how rows change it. Immutable, so a failure undoes itself."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, field_validator, model_validator

from .. import drift, step
from ..data import Array, Rows, Settings
from ..decision import Reader, Rule
from ..families import Family
from ..fitting import Fits
from ..losses import Loss, SquaredError
from ..methods import Hathaway
from ..prior import Prior
from ..schedule import Schedule, Stage
from ..step import Method, StageData, Step
from ..step.naming import renamed
from ..summary import Sample, Summary, absorb, merging
from ..summary.sample import SIZE

MOST_STEPS = 512  # kept, of a stream that changes or is forgotten
MOST_CHANGES = 10_000
ASIDE = 4 * SIZE  # rows; a correction made under one stretch's atoms may not suit the pool's
FORGOTTEN = 1e-3  # of a new row's weight


class Options(Settings):
    family: Family | None = None
    loss: Loss = Field(default_factory=SquaredError)
    schedule: Schedule = Field(default_factory=Schedule)
    method: Method = Field(default_factory=Hathaway)
    resolution: float | None = Field(default=None, ge=0)
    seed: int = Field(default=0, ge=0)
    detector: Any = drift.DEFAULT
    half_life: float | None = Field(default=None, ge=10)

    @field_validator("detector")
    @classmethod
    def _detects(cls, detector: Any) -> Any:
        rivers = all(hasattr(detector, name) for name in ("update", "drift_detected", "clone"))
        if isinstance(detector, drift.TwoSample | None) or (rivers and not callable(detector)):
            return detector
        raise ValueError("give None, drift.TwoSample() or a river drift detector, such as ADWIN()")

    @model_validator(mode="after")
    def _provable(self) -> Options:
        if self.schedule.guarantee == "certified" and self.half_life is not None:
            raise ValueError("the certified bound is for rows that count alike: give no half_life")
        return self


class Shard(NamedTuple):
    """A summary of some of the rows, and a fit of them."""

    summary: Summary
    guide: Prior | None


@dataclass(frozen=True)
class Model:
    rule: Rule
    threshold: float = 0.0  # the next step runs when the count exceeds it
    summary: Summary | None = None  # of the rows since the last alarm
    fits: Fits | None = None
    steps: tuple[Step, ...] = ()
    batches: int = 0  # taken into the summary; it seeds what is random
    j: int = 0  # the last stage since the last change
    next_id: int = 0
    warned: bool = False  # of a misfit
    since: float = 0.0  # the count from which `steps` tells which rule was in force
    changes: tuple[drift.Change, ...] = ()
    aside: Shard | None = None  # every row up to the last alarm
    borrowed: Rows | None = None  # those of them that came after the change

    @classmethod
    def of(cls, options: Options) -> Model:
        if options.family is not None:
            options.method.suit(options.family)
        initial = options.method.initial
        rule = Rule(initial, options.loss, Reader(options.family))
        return cls(rule, next_id=0 if initial is None else max(initial.ids) + 1)

    @property
    def reader(self) -> Reader:
        return self.rule.reader

    @property
    def family(self) -> Family:
        assert self.reader.family is not None
        return self.reader.family

    @property
    def best(self) -> Prior | None:
        return self.steps[-1].best if self.steps else None

    @property
    def origin(self) -> float:
        """The count at which the schedule last started."""
        return self.changes[-1].start if self.changes else 0.0

    @cached_property
    def current(self) -> Summary | None:
        """Of the rows since the last change: what a step sees."""
        if self.borrowed is None:
            return self.summary
        return absorb(self.summary, self.borrowed, self.best, (self.batches,))

    @property
    def factor(self) -> float:
        return bound_factor(self.reader, self.current)

    def size(self, options: Options, n: float) -> float:
        """The weight behind a step at the count n."""
        if options.half_life is None:
            return n - self.origin
        return 0.0 if self.current is None else self.current.n

    def parts(self) -> list[Shard]:
        """Every row, once."""
        own = None if self.summary is None else Shard(self.summary, self.best)
        return [part for part in (self.aside, own) if part is not None]

    def reading(self, options: Options, reader: Reader, rows: Rows) -> Model:
        """Ready for rows that have settled the columns, or added some."""
        old, model = self.reader, self
        if old.family is None and reader.family is not None:
            options.method.suit(reader.family)
        if old.dimension and reader.dimension and reader.dimension > old.dimension:
            model = self._widened(
                np.nanmedian(rows.x[:, old.dimension :][~np.isnan(rows.x).all(1)], 0)
            )
        prior = model.steps[-1].prior if model.steps else options.method.initial
        model = replace(model, rule=Rule(prior, options.loss, reader, self.rule.resolution))
        if self.steps or reader.dimension is None:
            return model
        return replace(model, threshold=options.schedule.locate(0, model.factor)[1])

    def absorbing(self, options: Options, rows: Rows) -> Model:
        summary, borrowed = self.summary, self.borrowed
        if options.half_life is not None:
            factor, least = 0.5 ** (rows.w.sum() / options.half_life), _least(rows)
            summary = summary and merging.faded(summary, factor, least)
            if borrowed is not None:
                borrowed = Rows(borrowed.x, borrowed.w * factor, borrowed.known)
                borrowed = borrowed[borrowed.w >= least] or None
            rows = merging.aged(rows, options.half_life, least)
        summary = absorb(summary, rows, self.best, (options.seed, self.batches))
        return replace(self, summary=summary, borrowed=borrowed, batches=self.batches + 1)

    def stepping(self, options: Options, n: float, thorough: bool = False) -> Model:
        """After the step of the highest stage that has been reached at the count n."""
        size, factor = self.size(options, n), self.factor
        stage, threshold = options.schedule.locate(size, factor)
        if options.half_life is None:
            threshold += self.origin
            if stage is not None and stage.j <= self.j:  # the factor has grown
                stage = None
        else:  # the weight held levels off, and steps must go on
            threshold += n - (size if stage is None else options.schedule.threshold(stage))
        if stage is None:
            return replace(self, threshold=threshold)
        # After a change the last fit is far from the next, so the search must go on to the end.
        data = self.stage_data(options, stage, thorough or bool(self.changes and not self.j))
        last, guarantee = self.best or options.method.initial, options.schedule.guarantee
        record, candidates = step.run(options.method, data, plain(n), guarantee, last, self.next_id)
        if self.changes and (stale := self._stale()) is not None:
            record = renamed(record, stale, not self.j, self.next_id, data.known)
        rule = Rule(record.prior, options.loss, self.reader, record.resolution)
        rule.policy  # noqa: B018  # a loss that fails must fail here, not at some later row
        steps, since = (*self.steps, record), self.since
        if len(steps) > MOST_STEPS and (options.half_life or self.changes):
            steps, since = steps[-MOST_STEPS:], steps[-MOST_STEPS].n
        return replace(
            self,
            rule=rule,
            threshold=threshold,
            fits=candidates,
            steps=steps,
            j=stage.j,
            next_id=max(self.next_id, max(record.best.ids) + 1),
            warned=self.warned or record.misfit,
            since=since,
        )

    def restarting(self, options: Options, n: float, fresh: Rows) -> Model:
        """After an alarm at the count n. `fresh` are the last rows absorbed: the changed ones."""
        change = drift.Change(plain(n), plain(n - float(fresh.w.sum())))
        if options.half_life is not None:
            fresh = merging.aged(fresh, options.half_life, _least(fresh))
        return replace(
            self,
            summary=None,
            j=0,
            changes=(*self.changes, change)[-MOST_CHANGES:],
            aside=joined(
                self.parts(), np.random.default_rng([options.seed, self.batches]), size=ASIDE
            ),
            borrowed=fresh,
        ).stepping(options, n)

    def stage_data(self, options: Options, stage: Stage, thorough: bool = False) -> StageData:
        assert self.current is not None
        rng = np.random.default_rng([options.seed, self.batches, stage.j])
        return StageData(
            self.family,
            self.current,
            stage,
            rng,
            self.fits,
            options.resolution,
            options.loss.averaged,
            thorough,
            restless=len({record.order for record in self.steps[-2:]}) > 1,
        )

    def _stale(self) -> Prior | None:
        """The best fit from before the last change."""
        earlier = [s for s in self.steps if s.n < self.changes[-1].n]
        return next((s.best for s in reversed(earlier) if s.n <= self.origin), None)

    def _widened(self, values: Array) -> Model:
        family, candidates, aside = self.family, self.fits, self.aside
        dimension = (self.reader.dimension or 0) + len(values)

        def wide(prior: Prior) -> Prior:
            return Prior.of(family, prior.weights, family.widen(prior.theta, values), prior.ids)

        def longer(summary: Summary) -> Sample:
            assert isinstance(summary, Sample)
            return Sample(summary.rows.widened(dimension), summary.noise)

        return replace(
            self,
            summary=self.summary and longer(self.summary),
            fits=candidates and replace(candidates, theta=family.widen(candidates.theta, values)),
            steps=tuple(replace(s, best=wide(s.best), prior=wide(s.prior)) for s in self.steps),
            aside=aside and Shard(longer(aside.summary), aside.guide and wide(aside.guide)),
            borrowed=self.borrowed and self.borrowed.widened(dimension),
        )


def joined(
    parts: list[Shard], rng: np.random.Generator, guide: Prior | None = None, size: int = 0
) -> Shard:
    """One part for all. Unless a fit of them all is given, their own fits make do."""
    if guide is None and (fitted := [part for part in parts if part.guide is not None]):
        priors = [part.guide for part in fitted if part.guide is not None]
        known = fitted[0].summary.points().typical_known() or 1.0
        guide = merging.united(priors, [part.summary.n for part in fitted], known)
    return Shard(merging.merged([part.summary for part in parts], guide, rng, size), guide)


def bound_factor(reader: Reader, summary: Summary | None) -> float:
    """What multiplies the band's bound: the views, and e if rows differ in what they bring."""
    assert reader.family is not None and reader.dimension is not None
    varied = isinstance(summary, Sample) and np.ptp(summary.rows.known) > 0
    return reader.family.view_count(reader.dimension) * (math.e if varied else 1.0)


def plain(count: float) -> float:
    """As an integer, if it is one."""
    return int(count) if float(count).is_integer() else count


def _least(rows: Rows) -> float:
    return FORGOTTEN * min(float(rows.w.mean()), 1.0)
