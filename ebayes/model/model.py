"""All that a learner has learnt, and how rows change it. Immutable, so a failure undoes itself."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import drift, step
from ..data import Array, Rows
from ..decision import Reader, Rule
from ..dependence import Dependence, Level, Markov
from ..drift.strain import LOST, NEW_REGIME, Run
from ..families import Extensible, Family, Vectors
from ..fitting import Fits
from ..memory import Memory
from ..prior import Prior
from ..regression import Regression
from ..schedule import Stage
from ..step import Lineage, StageData, Step
from ..summary import Correction, Sample, Summary, absorb
from ..summary.sample import SIZE
from . import earlier, sampling
from .cases import NO_CASES, Cases, regressed
from .opening import first_rule, opened, rule_of
from .options import Options
from .shards import Shard, joined

MOST_STEPS = 512  # kept, of a stream that changes or is forgotten
MOST_CHANGES = 10_000
ASIDE = 4 * SIZE  # rows; a correction made under one stretch's atoms may not suit those of all
GUESS_RATIO = 1.2  # of the counts at which the rule changes before the first step
ALERT = 20, 20_000  # rows; before these steps are close together, and after them looks would cost
IDLE_PERIOD = 4  # stages
NO_MEMORY = Memory()
FORGOTTEN = 1e-3  # of a new row's weight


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
    totals: sampling.Totals = sampling.NO_TOTALS  # of weights that are not frequencies
    memory: Memory = NO_MEMORY
    alert: Run | None = None  # the run of unexpected rows to look out for, until the next step
    cases: Cases = NO_CASES

    @classmethod
    def of(cls, options: Options) -> Model:
        if options.family is not None:
            options.suit(options.family)
        initial = options.method.initial
        rule = first_rule(options, Reader(options.family, frequencies=options.frequencies))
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
    def dependence(self) -> Dependence | None:
        return self.rule.dependence

    @property
    def predictor(self) -> Dependence | Regression | None:
        """What a row is compared with in the search for change, unless that is Gₙ alone."""
        return self.rule.regression if self.cases.rows and self.rule.regression else self.dependence

    @cached_property
    def independent(self) -> Markov:
        """Gₙ, for rows that do not depend on each other."""
        return Markov(prior=self.steps[-1].prior, resolution=self.steps[-1].resolution)

    @property
    def origin(self) -> float:
        """The count at which the schedule last started."""
        return self.changes[-1].start if self.changes else 0.0

    @cached_property
    def current(self) -> Summary | None:
        """Of the rows since the last change: what a step sees."""
        if self.borrowed is None:
            return self.summary
        borrowed = sampling.as_frequencies(self.borrowed, self.totals)
        return absorb(self.summary, borrowed, self.best, (self.batches,))

    @property
    def regressed(self) -> Rows:
        """The rows that a regression would be fitted to."""
        assert self.current is not None
        return self.cases.rows or self.current.points()

    @property
    def factor(self) -> float:
        return bound_factor(self.reader, self.current)

    def size(self, options: Options, n: float) -> float:
        """The weight behind a step at the count n."""
        if options.half_life is None:
            return n - self.origin
        return 0.0 if self.current is None else self.current.n

    def filtered(self) -> Any:
        """The state of the dependence in force, after the rows absorbed."""
        return self.dependence and self.memory.filtered(self.dependence)

    def shards(self) -> list[Shard]:
        """Every row, once."""
        own = None if self.summary is None else Shard(self.summary, self.best)
        return [shard for shard in (self.aside, own) if shard is not None]

    def reading(self, options: Options, reader: Reader, rows: Rows) -> Model:
        """Ready for rows that have settled the columns, or added some."""
        old, model = self.reader, self
        if old.family is None and reader.family is not None:
            options.suit(reader.family)
        if old.dimension and reader.dimension and reader.dimension > old.dimension:
            values = np.nanmedian(rows.x[~rows.missing, old.dimension :], 0)
            model = self.with_columns(values, np.arange(reader.dimension))
        if model.steps:
            return replace(model, rule=rule_of(options, model.steps[-1], reader))
        model = replace(model, rule=first_rule(options, reader))
        if reader.dimension is None:
            return model
        return model._waiting(options, 0.0, options.schedule.locate(0, model.factor)[1])

    def absorbing(self, options: Options, rows: Rows) -> Model:
        """A row of weight 0 teaches nothing, but it has had its turn."""
        model = self
        if rows.history is not None:
            cases = self.cases.absorbing(options, self.family, rows, self.batches)
            model, rows = replace(self, cases=cases), rows.alone()
        if wish := options.wish:
            model = replace(model, memory=self.memory.absorbing(wish, rows))
            if not rows.w.all() and not (rows := rows[rows.w > 0]):
                return model
        model = sampling.including(model, sampling.totals_of(rows))
        summary, borrowed = model.summary, model.borrowed
        if options.half_life is not None:
            factor, least = 0.5 ** (rows.w.sum() / options.half_life), _least(rows)
            summary = summary and summary.faded(factor, least)
            if borrowed is not None:
                borrowed = replace(borrowed, w=borrowed.w * factor)
                borrowed = borrowed[borrowed.w >= least] or None
            rows = _aged(rows, options.half_life, least)
        rows = sampling.as_frequencies(rows, model.totals)
        summary = absorb(summary, rows, self.best, (options.seed, self.batches))
        return replace(model, summary=summary, borrowed=borrowed, batches=self.batches + 1)

    def stepping(
        self, options: Options, n: float, ordered: bool = True, urgent: bool = False
    ) -> Model:
        """After the step of the highest stage that has been reached at the count n.

        Rows that are not `ordered` get a search to the end. An `urgent` step need not be due.
        """
        size, factor = self.size(options, n), self.factor
        stage, threshold = options.schedule.locate(size, factor)
        if options.half_life is None:
            threshold += self.origin
            if stage is not None and stage.j <= self.j and not urgent:  # the factor has grown
                stage = None
        else:  # the weight held levels off, and steps must go on
            threshold += n - (size if stage is None else options.schedule.threshold(stage))
        if stage is None:
            return self._waiting(options, n, threshold)
        if not options.frequencies and self.current is not None:  # the rows are worth fewer
            stage = stage._replace(delta=stage.delta * math.sqrt(size / self.current.n))
        # After a change the last fit is far from the next, so the search must go on to the end.
        data = self.stage_data(options, stage, not ordered or bool(self.changes and not self.j))
        record, fits, memory = self._step(options, data, plain(n), ordered, urgent)
        last = self.steps[-1] if self.j and ordered and not urgent else None
        record, cases = regressed(options, self.reader, self.cases, record, data, memory, last)
        rule = rule_of(options, record, self.reader)
        rule.policy  # noqa: B018  # a loss that fails must fail here, not at some later row
        steps, since = (*self.steps, record), self.since
        if len(steps) > MOST_STEPS and (options.half_life or self.changes):
            steps, since = steps[-MOST_STEPS:], steps[-MOST_STEPS].n
        return replace(
            self,
            rule=rule,
            threshold=threshold,
            fits=fits,
            steps=steps,
            j=stage.j,
            next_id=max(self.next_id, max(record.best.ids) + 1),
            warned=self.warned or (record.misfit and not record.regression),
            since=since,
            memory=memory,
            alert=None if cases.rows and record.regression else _alert(memory, record.dependence),
            cases=cases,
        )

    def _step(
        self, options: Options, data: StageData, n: float, ordered: bool, urgent: bool
    ) -> tuple[Step, Fits | None, Memory]:
        data, memory = replace(data, most_spikes=options.method.most_spikes), NO_MEMORY
        stage, before = data.stage, _widening(self.dependence if ordered else None)
        data = replace(data, stage=stage._replace(delta=stage.delta * before))
        # Far behind, a fit of the rows in no order need only keep up with them.
        regression = self.rule.regression if self.cases.rows else None
        behind = self.memory.decided or (regression and regression.moves)
        idle = behind and data.fits and not data.batch and stage.j % IDLE_PERIOD
        data = replace(data, settled=True, average=False) if idle else data
        choice, guarantee = step.chosen(options.method, data, options.schedule.guarantee)
        if ordered and regression and regression.uses_units:  # no dependence would be taken
            memory = self.memory.resting()
        elif ordered and (wish := options.wish):
            memory = self.memory.stepping(wish, data, choice, urgent)
        fit, old = memory.fit, earlier.stale(earlier.stretches(self.steps, self.changes))
        lineage = Lineage(self.best or options.method.initial, self.next_id, old, not self.j)
        widened = _widening(fit.dependence if fit else None) / before
        chosen = fit.chosen(choice, data) if fit else choice
        record = step.recorded(chosen, data, n, "dependent" if fit else guarantee, lineage, widened)
        record = opened(
            options, fit.recorded(record) if fit else record, data.summary, *self.steps[-1:]
        )
        if old is not None and options.open:
            record = earlier.with_dormant(record, old, data.summary.n, data.known)
        return record, choice.fits, memory

    def restarting(self, options: Options, change: drift.Change, fresh: Rows) -> Model:
        """`fresh` are the last rows absorbed: the changed ones."""
        memory = self.memory.restarted(len(fresh))
        if options.half_life is not None:
            fresh = _aged(fresh, options.half_life, _least(fresh))
        return replace(
            self,
            summary=None,
            j=0,
            changes=(*self.changes, change)[-MOST_CHANGES:],
            aside=joined(self.shards(), (options.seed, self.batches), size=ASIDE),
            borrowed=fresh,
            cases=self.cases.restarted(self.family, len(fresh)),
            memory=memory,
        ).stepping(options, change.n)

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
            order_changed=len({record.order for record in self.steps[-2:]}) > 1,
        )

    def unordered(self, options: Options) -> Model:
        """With Gₙ alone as every row's prior, and no regard to their order from here on."""
        if self.dependence is self.rule.regression is None:
            return replace(self, memory=NO_MEMORY, alert=None)
        last = replace(self.steps[-1], dependence=None, regression=None)
        steps, rule = (*self.steps[:-1], last), rule_of(options, last, self.reader)
        return replace(self, rule=rule, steps=steps, memory=NO_MEMORY, alert=None)

    def reopened(self, options: Options) -> Model:
        """A rule of format 1 has no opening, and gets the one that these rows give it."""
        if self.rule.opening is not None or not options.open:
            return self
        if not self.steps:
            return replace(self, rule=first_rule(options, self.reader), threshold=0.0)
        assert self.current is not None
        last = opened(options, self.steps[-1], self.current)
        return replace(
            self, rule=rule_of(options, last, self.reader), steps=(*self.steps[:-1], last)
        )

    def _waiting(self, options: Options, n: float, threshold: float) -> Model:
        """For the step at this threshold. Until the first, the rule follows the rows so far."""
        if self.rule.prior is not None or self.rule.opening is None:
            return replace(self, threshold=threshold)
        rule = first_rule(options, self.reader, self.current.points() if self.current else None)
        # These pauses are no batches, so a step's seed does not depend on whether its rule is open.
        return replace(self, rule=rule, threshold=min(threshold, GUESS_RATIO * n), batches=0)

    def with_columns(self, values: Array, order: Array) -> Model:
        """With further columns, which lie near `values`, and then column `order[i]` in place i."""
        if not (family := self.family.ability(Extensible)):
            raise ValueError(f"{type(self.family).__name__} has its columns in a fixed order")
        if self.cases.rows:
            raise ValueError("the columns are fixed once rows have brought features or units")

        def moved(theta: Array) -> Array:
            return family.reordered(family.widen(theta, values) if len(values) else theta, order)

        def prior(old: Prior) -> Prior:
            return Prior.of(family, old.weights, moved(old.theta), old.ids)

        def rows(old: Rows) -> Rows:
            return replace(old, x=old.widened(len(order)).x.take(order, 1))

        def summary(old: Summary) -> Sample:
            sample = old.as_sample()
            held = None if len(values) else sample.correction  # it knows nothing of new columns
            held = held and Correction(prior(held.guide), held.counts, moved(held.sums))
            return Sample(rows(sample.rows), sample.noise, held)

        fits, aside = self.fits, self.aside
        return replace(
            self,
            summary=self.summary and summary(self.summary),
            fits=fits and replace(fits, theta=moved(fits.theta)),
            steps=tuple(
                replace(s, best=prior(s.best), prior=prior(s.prior), dependence=None)
                for s in self.steps
            ),
            memory=NO_MEMORY,
            alert=None,
            aside=aside and Shard(summary(aside.summary), aside.guide and prior(aside.guide)),
            borrowed=self.borrowed and rows(self.borrowed),
        )


def _alert(memory: Memory, dependence: Dependence | None) -> Run | None:
    if memory.age < ALERT[0] or isinstance(dependence, Level):  # a level follows any run
        return None
    return NEW_REGIME if memory.untried else LOST if dependence and memory.age < ALERT[1] else None


def _widening(dependence: Dependence | None) -> float:
    """What the band's width is multiplied by."""
    return math.sqrt(dependence.inflation) if dependence else 1.0


def bound_factor(reader: Reader, summary: Summary | None) -> float:
    """What multiplies the band's bound: the views, and e if rows differ in what they bring."""
    assert reader.family is not None and reader.dimension is not None
    varied = summary is not None and summary.varied
    vectors = reader.family.ability(Vectors)
    return (vectors.view_count(reader.dimension) if vectors else 1) * (math.e if varied else 1.0)


def plain(count: float) -> float:
    """As an integer, if it is one."""
    return int(count) if float(count).is_integer() else count


def _least(rows: Rows) -> float:
    return FORGOTTEN * min(float(rows.w.mean()), 1.0)


def _aged(rows: Rows, half_life: float, least: float) -> Rows:
    """Each row with the weight that is left to it once the last has come."""
    rate = np.log(2) / half_life
    later: Array = np.cumsum(rows.w[::-1])[::-1] - rows.w
    # A row of weight w is w rows in turn, so it has begun to fade by its own end.
    w = np.expm1(-rate * rows.w) / np.expm1(-rate) * np.exp(-rate * later)
    return replace(rows, w=w)[w >= min(least, w.max())]
