"""The stream loop: rows are decided, buffered, watched, and at fixed counts taken in."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..dependence import Follower
from ..memory import Memory
from ..model import Model, Options, alarmed, strained
from ..regression import Histories
from ..regret import Ledger
from ..state import State
from ..summary import BATCH
from .buffer import Buffer
from .table import Asked, Table, refitted
from .watching import Look, look, watched

STRETCH = 16_000  # rows that a filter takes at a time, to stay in the cache
type Ask = Callable[[Rule, Rows], tuple[Array, ...]]  # each array has an entry for each row
FIRST_GUIDE, GUIDE_RATIO = 2048, 4  # when rows that are only summarised get a fit
# A warning names the user's own line, however many of the package's calls lie between.
_tell = partial(warnings.warn, skip_file_prefixes=(str(Path(__file__).parents[1]) + os.sep,))


class MisfitWarning(UserWarning):
    """No mixture of the family lies in the band around the empirical cdf."""


class ChangeWarning(UserWarning):
    """The stream has changed, and the learner has started again from the latest rows."""


class Stream:
    """The changing part of a learner. However the rows are cut, all happens at the same counts."""

    __slots__ = ("__dict__", "__weakref__", "_live", "_n", "_safe")  # read for each single row

    options: Options
    _model: Model
    _buffer: Buffer
    _size: int  # of the buffer
    _seen: int  # how many of the buffer's single rows the monitor has had
    _due: int  # how many of them call for a look, or fill the buffer
    _safe: float  # below this count, a plain row makes nothing due
    _live: tuple[Rule, Follower] | None  # under a dependence; in one piece, for other threads
    _histories: Histories | None  # once rows have brought features or units
    _ledger: Ledger
    _table: Table | None  # while the latest rows may be a frequency table
    _short_path_rule: Rule | None  # the rule that the short path of `process_one` was set up for

    def __getstate__(self) -> State:
        held, monitor = self._buffer.rows(), self._looked()[0]
        counts, state = (self._n, self._skipped), self._live and self._live[1].state()
        return State(
            self.options, self._model, held, *counts, self._ledger, monitor, state, self._histories
        )

    def __setstate__(self, saved: State) -> None:
        self.options, self._model, held, self._n, self._skipped, self._ledger = saved[:6]
        self._monitor, self._short_path_rule, self._histories = saved.monitor, None, saved.histories
        self._start(self._model, held)
        self._table = None
        self._note_table()
        self._follow(saved.filter)

    def take(
        self, reader: Reader, rows: Rows, act: bool, expected: bool = False, ordered: bool = True
    ) -> tuple[Array, Array]:
        """Learn rows that a reader has checked, all or none.

        Gives their actions and those actions' expected losses, or empty arrays if not asked.
        """
        ask = (lambda rule, part: rule.assess(part, expected)) if act else None
        actions, losses = self.asking(reader, rows, ask, ordered) or (np.empty(0),) * 2
        return actions, losses

    def asking(
        self, reader: Reader, rows: Rows, ask: Ask | None, ordered: bool = True
    ) -> tuple[Array, ...]:
        """The same, with any question put to the rule that is in force for each row."""
        absent, turns, act = rows.missing, rows.as_turns(), ask is not None
        begins = 0 if self._histories else _first_with_more(rows)
        counts = np.cumsum(np.concatenate([[self._n], turns.w]))
        decisions, start = [], 0
        with self._all_or_nothing():
            self._monitor, self._seen = self._looked()[0], len(self._buffer.values)
            if reader != self._model.reader:
                self._read_with(reader, rows)
            # Whoever has learnt a table and now acts, acts on all of it.
            if (
                act
                and len(rows)
                and self._table
                and self._table.evident
                and not self._monitor.acted
            ):
                self._go_on(refitted(self.options, self._absorbed(), self._n))
            while start < len(rows):
                threshold, fresh, tabled = self._threshold(ordered), None, self._monitor.table
                crossing = int(np.searchsorted(counts, max(threshold, self._n), side="right"))
                if start == begins and self._histories is None:
                    self._histories = self.options.histories()
                    self._start(self._absorbed())
                stretch = STRETCH if self._live or self._histories else crossing
                end = min(
                    crossing, len(rows), start + stretch, len(rows) if start >= begins else begins
                )
                followed, state, histories = self._followed(turns[start:end])
                if ordered:  # look first: no row past an alarm is decided by the stale rule
                    self._monitor, taken, fresh = self._watching(followed, counts[start:end])
                    if taken < end - start:
                        followed, state, histories = self._followed(
                            turns[start : (end := start + taken)]
                        )
                if ask:
                    decisions.append(ask(self._model.rule, followed.as_given(rows[start:end])))
                self._hold(replace(followed, ahead=None) if self._live else followed)
                self._follow(state)
                self._histories = histories
                grown, self._n, start = counts[end] > self._n, float(counts[end]), end
                if fresh is None and tabled and not self._monitor.table:
                    self._go_on(refitted(self.options, self._absorbed(), self._n))
                elif fresh is not None or (grown and self._n > threshold):
                    self._step(fresh, ordered)
            if ask and not decisions:
                decisions.append(ask(self.rule, rows))
            self._skipped += int(absent.sum())
            self._plan()
            if len(rows) and (self._table or self._monitor.table):
                self._monitor = self._monitor._replace(acted=act and bool(self._monitor.table))
            self._note_table()
            return tuple(map(np.concatenate, zip(*decisions, strict=True)))

    @property
    def rule(self) -> Rule:
        """As it stands now. It never changes, and takes each row as the next one."""
        if (live := self._live) is not None and not self._table:
            return live[0].at(live[1].ahead)
        rule = self._answering.rule
        return rule.at(self._histories) if rule.regression and self._histories else rule

    def _followed(self, turns: Rows) -> tuple[Rows, Any, Histories | None]:
        """With what is known of each before it comes; then the filter and histories after them."""
        model, histories = self._model, self._histories
        if histories is None:
            turns = turns.alone()
        else:
            turns, histories = histories.after(model.family, turns, model.cases.baseline)
        if self._live is None or (dependence := self._live[0].dependence) is None:
            return turns, None, histories
        ahead, state = dependence.run(self._live[1].state(), turns)
        return replace(turns, ahead=ahead), state, histories

    def _follow(self, state: Any) -> None:
        dependence = self._model.dependence
        self._live = None if dependence is None else (self._model.rule, dependence.follower(state))

    def _threshold(self, ordered: bool) -> float:
        model = self._model
        if ordered:
            return model.threshold
        last = model.steps[-1].n if model.steps else 0
        return max(model.threshold, FIRST_GUIDE, GUIDE_RATIO * last)

    def _hold(self, rows: Rows) -> None:
        """Buffer the rows. The summary takes them in at fixed counts, however they were cut."""
        start = 0
        if not rows.w.all():  # a turn that teaches nothing matters only between rows in order
            begun = np.logical_or.accumulate(rows.w > 0) | (self._n > 0)
            rows = rows[begun if self.options.wish else rows.w > 0]
        while len(rows) - start >= (room := max(self._size - len(self._buffer), 0)):
            self._start(self._absorbed(self._buffer.plus(rows[start : start + room])))
            start += room
        if start < len(rows):
            rest = rows[np.arange(start, len(rows))]  # a copy, so that the batch can be freed
            self._buffer, self._seen = self._buffer.plus(rest), 0

    def _step(self, fresh: Rows | None, ordered: bool) -> None:
        """A step that is due, or one after an alarm over the `fresh` rows."""
        model = self._absorbed()
        if self._monitor.table:  # its rows come in no order that a stream's would
            model = replace(model, memory=Memory())
        options, n, after = self.options, self._n, None
        if fresh is not None:
            after = alarmed(model, options, n, fresh) if len(fresh) else strained(model, options, n)
        if after is None and n <= model.threshold:
            return
        model = after or model.stepping(options, n, ordered)
        if model.changes and not self._model.changes:
            _tell(
                f"the stream changed at about row {model.origin:,.0f}, which was noticed at row "
                f"{n:,.0f}. Learning starts again from there. This is said once: see "
                "learner.changes, and learner.pooled() for a learner over all the rows.",
                ChangeWarning,
            )
        if self._monitor.table:  # a part of a table is like no mixture
            model = replace(model, warned=self._model.warned)
        self._go_on(model)

    def _go_on(self, model: Model) -> None:
        """From a model that has just stepped."""
        if model.warned and not self._model.warned:
            _tell(
                f"after {self._n:,.0f} rows, no mixture of {type(model.family).__name__} fits the "
                "stream; actions go on, from the best fit. See learner.steps for later steps.",
                MisfitWarning,
            )
        self._renew(model)

    def _renew(self, model: Model, held: Rows | None = None) -> None:
        """Go on with another rule."""
        if (
            scored := model.predictor is not None and not self._monitor.table
        ) != self._monitor.scored:
            self._monitor = self._monitor.afresh(scored)  # it is to see other things
        self._start(model, held)
        self._follow(model.filtered())

    def _absorbed(self, buffer: Buffer | None = None) -> Model:
        """The model as it would be with the buffer taken in."""
        held = (buffer or self._buffer).rows()
        return self._model if held is None else self._model.absorbing(self.options, held)

    def _note_table(self) -> None:
        asked, table = self._table.asked if self._table else Asked(), None
        if self._monitor.table:
            table = Table(self.options, self._model, self._buffer, self._n, self._monitor, asked)
        self._table = table

    @property
    def _answering(self) -> Model:
        """The model that questions are put to: after a table, one that has stepped on all of it."""
        table = self._table
        return self._model if table is None else table.model

    def _read_with(self, reader: Reader, rows: Rows) -> None:
        held = self._buffer.rows()
        held = held and held.with_features(len(reader.features))
        if rows.x.ndim == 2:
            held = held and held.widened(rows.x.shape[1])
            self._monitor = self._monitor.widened(rows.x.shape[1])
        model = self._model.reading(self.options, reader, rows)
        if model.dependence is None:
            self._renew(model, held)
        else:  # the columns have only got their names
            self._start(model, held)
            self._follow(self._live and self._live[1].state())

    def _start(self, model: Model, held: Rows | None = None) -> None:
        """Go on from this model, with a new buffer."""
        self._model, self._seen = model, 0
        self._buffer = Buffer(model.reader, (held,) if held else ())
        self._size = BATCH if model.summary is None else model.summary.batch_size
        self._safe = -1.0
        self._plan()

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        self._safe = -1.0
        before, n, live = vars(self).copy(), self._n, self._live
        try:
            yield
        except BaseException:
            vars(self).update(before)
            self._n, self._live = n, live
            raise

    # Watching for change

    @property
    def _watched(self) -> bool:
        return watched(self.options, self._monitor)

    def _watching(self, turns: Rows, counts: Array | None) -> Look:
        return look(self.options, self._model, self._monitor, turns, counts)

    def _looked(self) -> Look:
        """What the monitor makes of the single rows that it has not had."""
        if not self._watched or self._seen == len(self._buffer.values):
            return Look(self._monitor, 0)
        rows, dependence = self._buffer.singles(self._seen), self._model.dependence
        if dependence is not None:
            rows = replace(rows, ahead=dependence.stacked(self._buffer.aheads[self._seen :]))
        return self._watching(rows, None)

    def _plan(self) -> None:
        self._due = self._size - self._buffer.in_blocks
        if self._watched:
            self._due = min(self._due, self._seen + self._monitor.due)
            if run := self._model.alert:
                self._due = min(self._due, self._seen + self._monitor.strain.due(run))


def _first_with_more(rows: Rows) -> int:
    """The first row that has a value, if features or units were given; or else none of them."""
    if rows.features is rows.unit is None or (absent := rows.missing).all():
        return len(rows) + 1
    return int(absent.argmin())
