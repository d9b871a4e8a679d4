"""When to look for a change, and through which frames. Immutable, like a learner's model."""

import math
from bisect import bisect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data import Array, Rows
from ..prior import Prior
from . import tables
from .cusum import Cusum
from .detector import RUN, TwoSample, beyond
from .frames import laid_out
from .strain import Strain

WINDOW = 1024  # the latest rows, kept to start again from
BIRTHS = (128, 1024, 8192)  # the ages at which a better frame is made
# The ages at which the rows between looks double, from 64, as the steps' cost a row falls. They
# come sooner for vectors and scores, where a look costs more and a new learner has more to relearn.
SLOWER = {1: (65_536, 131_072, 262_144), 2: (2048, 16_384, 65_536)}
LEAST_LISTED = 8  # rows; fewer may look like a table by chance, and cannot raise an alarm
FULL_BIN = 16  # a mean weight that few streams have
type Last = Callable[[int], Rows]  # so many of the latest rows


class Monitor(NamedTuple):
    age: int = 0  # the rows since the last alarm
    looks: int = 0  # ever; each spends some of the budget for false alarms
    cusums: tuple[Cusum, ...] = ()  # a new one has little to compare with, so the old one overlaps
    window: tuple[Rows, ...] = ()  # in pieces
    held: int = 0  # the rows in `window`
    began: int | None = None  # the age before the first row of what may be a frequency table
    listed: int = 0  # the age at the last look that found one
    acted: bool = False  # on the table's last row
    strain: Strain = Strain()
    scored: bool = False  # are its rows the normal scores of a dependence?

    @property
    def table(self) -> int:
        """How many of the latest rows may be a frequency table."""
        return 0 if self.began is None else self.age - self.began

    @property
    def due(self) -> int:
        """How many more rows until the next look."""
        size = self._block(self.age, self.window[-1].x.ndim if self.window else 1)
        return size - self.age % size

    @property
    def holds_table(self) -> bool:
        """Are the latest rows a frequency table? One that has lasted has passed a look."""
        if not self.table or self.table > self._block(self.age, self.window[-1].x.ndim):
            return bool(self.table)
        rows = Rows.join(self.window)[-self.table :]
        # A stream's first rows often look like a small table. Rows that were acted on are more
        # likely a stream, so they need better evidence.
        if tables.binned(rows) and (not self.acted or rows.w.mean() >= FULL_BIN):
            return True
        return (not self.acted or len(rows) >= LEAST_LISTED) and tables.listed(rows)

    def after(
        self, rows: Rows, detector: Any, best: Prior | None, seed: int, counts: Array | None = None
    ) -> tuple[Monitor, int, Rows | None]:
        """Take rows until an alarm: the monitor then, how many it took, and those since the change.

        It also stops where a table begins or ends. `best` is the fit in force for all these rows,
        and `counts` the count before each. Each row counts once here, whatever its weight.
        """
        age, looks, cusums, taken = self.age, self.looks, self.cusums, 0
        began, listed = self.began, self.listed
        if counts is not None and began is None and np.any(heavy := tables.heavy(rows.w, counts)):
            first = int(np.argmax(heavy))
            rows, began = rows[: first or 1], None if first else age
        while (end := taken + (size := self._block(age, rows.x.ndim)) - age % size) <= len(rows):
            age, taken, before = age + end - taken, end, began
            block = self._last(size, rows, end)
            if began is not None or np.count_nonzero(block.w != 1):
                # A stream that has long been no table is quick to ask, by its block alone.
                span = age - began if began is not None else age if age <= WINDOW else size
                recent = self._last(min(span, WINDOW), rows, end)
                if tables.listed(recent):
                    began, listed = age - span, age if span >= LEAST_LISTED else listed
                elif not tables.binned(recent):
                    began = None
            if detector is not None:
                last = partial(self._last, rows=rows, end=end)
                cusums, looks, since = _looking(cusums, looks, age, block, last, detector, seed)
                if since is not None:
                    if listed < cusums[0].born or age - listed > WINDOW:
                        return self.afresh(self.scored)._replace(looks=looks), end, since
                    cusums = ()  # it was a table that they saw
                if best is not None and age >= BIRTHS[0] and not (cusums and age % WINDOW):
                    cusums = _renewed(cusums, age, block, last, best)
            if (began is None) != (before is None):
                rows = rows[:end]
        window, held = self._keeping(rows)
        age += len(rows) - taken
        return Monitor(age, looks, cusums, window, held, began, listed, *self[7:]), len(rows), None

    def afresh(self, scored: bool) -> Monitor:
        return Monitor(looks=self.looks, strain=Strain(calls=self.strain.calls), scored=scored)

    def compact(self) -> Monitor:
        """The same whatever pieces the rows came in."""
        window = (Rows.join(self.window)[-WINDOW:],) if self.window else ()
        return self._replace(window=window, held=sum(map(len, window)))

    def widened(self, dimension: int) -> Monitor:
        return self._replace(window=tuple(piece.widened(dimension) for piece in self.window))

    def _block(self, age: int, ndim: int) -> int:
        """A stream that has long been steady is looked at less often."""
        return 64 << bisect(SLOWER[2 if self.scored else ndim], age)

    def _last(self, size: int, rows: Rows, end: int) -> Rows:
        """The `size` rows up to `rows[end]`, going back into the window for what is short."""
        if end >= size:
            return rows if size == len(rows) else rows[end - size : end]
        pieces, short = [rows[:end]], size - end
        for piece in reversed(self.window):
            if short <= 0:
                break
            pieces.append(piece[-short:])
            short -= len(piece)
        return Rows.join(pieces[::-1])

    def _keeping(self, rows: Rows) -> tuple[tuple[Rows, ...], int]:
        if rows.x.base is not None or len(rows) > WINDOW:  # copy, so that the batch can be freed
            rows = rows[np.arange(max(len(rows) - WINDOW, 0), len(rows))]
        window, held = (*self.window, rows), self.held + len(rows)
        while held - (first := len(window[0])) >= WINDOW:
            window, held = window[1:], held - first
        return (window if len(window) < 64 else (Rows.join(window),)), held


def _looking(
    cusums: tuple[Cusum, ...],
    looks: int,
    age: int,
    block: Rows,
    last: Last,
    detector: Any,
    seed: int,
) -> tuple[tuple[Cusum, ...], int, Rows | None]:
    """The evidence and the count of looks after a block, and at an alarm the changed rows."""
    updated, ours = [], isinstance(detector, TwoSample)
    for cusum in cusums:
        looks += 1
        places = cusum.frame.places(block, (seed, looks), ordered=not ours)
        cusum = cusum.after(places)
        if ours:
            found = cusum.sums.max() > detector.limit(looks) + math.log(cusum.sums.size)
        else:
            cusum, found = cusum.judged(places, detector)
        if found:
            recent = last(min(WINDOW, age - cusum.born))
            return cusums, looks, recent[np.arange(-cusum.lasted(recent, (seed, 0)), 0)]
        updated.append(cusum)
    # The latest rows are quick to ask, but one phase of a cycle would pass there.
    suspect = cusums and ours and beyond(block.x[-2 * RUN :])
    if suspect and detector.climbs(last(min(WINDOW, age)), looks):
        return cusums, looks, block[np.arange(-RUN, 0)]
    return tuple(updated), looks, None


def _renewed(
    cusums: tuple[Cusum, ...], age: int, block: Rows, last: Last, best: Prior
) -> tuple[Cusum, ...]:
    if not cusums or _outdated(cusums[-1], age, block):
        return *cusums[-1:], Cusum.of(laid_out(best, last(min(WINDOW, age))), age)
    return cusums[-1:] if age - cusums[-1].born >= min(cusums[-1].born, BIRTHS[-1]) else cusums


def _outdated(newest: Cusum, age: int, block: Rows) -> bool:
    """The rows' values have no say in this, which the bound on false alarms needs."""
    return bisect(BIRTHS, newest.born) < bisect(BIRTHS, age) or not newest.frame.suits(block)
