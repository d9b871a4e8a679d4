"""When to look for a change, and through which frames. Immutable, like a learner's model."""

import math
from bisect import bisect
from typing import Any, NamedTuple

import numpy as np

from ..data import Rows
from ..prior import Prior
from .cusum import Cusum
from .detector import RUN, TwoSample, beyond
from .frames import laid_out

WINDOW = 1024  # the latest rows, kept to start again from
BIRTHS = (128, 1024, 8192)  # the ages at which a better frame is made
# The ages at which the rows between looks double, from 64, as the steps' cost a row falls. They
# come sooner for vectors, where a look costs more and a new learner has more to relearn.
SLOWER = {1: (65_536, 131_072, 262_144), 2: (2048, 16_384, 65_536)}
TABLE = 1 / 8  # with a larger share of weighted rows, a block is part of a frequency table


class Monitor(NamedTuple):
    age: int = 0  # the rows since the last alarm
    looks: int = 0  # ever; each spends some of the budget for false alarms
    cusums: tuple[Cusum, ...] = ()  # a new one has little to compare with, so the old one overlaps
    window: tuple[Rows, ...] = ()  # in pieces
    held: int = 0  # the rows in `window`

    @property
    def due(self) -> int:
        """How many more rows until the next look."""
        size = _block(self.age, self.window[-1].x.ndim if self.window else 1)
        return size - self.age % size

    def after(
        self, rows: Rows, detector: Any, best: Prior | None, seed: int
    ) -> tuple[Monitor, int, Rows | None]:
        """Take rows until an alarm: the monitor then, how many it took, and those since the change.

        `best` is the fit in force for all these rows.
        """
        age, looks, cusums, taken = self.age, self.looks, self.cusums, 0
        while (end := taken + (size := _block(age, rows.x.ndim)) - age % size) <= len(rows):
            age, taken = age + end - taken, end
            block = self._last(size, rows, end)
            if weighted := np.count_nonzero(block.w != 1):
                if weighted > TABLE * size:
                    continue
                block = block[block.w == 1]
            updated = []
            for cusum in cusums:
                looks += 1
                places = cusum.frame.places(block, (seed, looks))
                cusum = cusum.after(places)
                if isinstance(detector, TwoSample):
                    found = cusum.sums.max() > detector.limit(looks) + math.log(cusum.sums.size)
                else:
                    cusum, found = cusum.judged(places, detector)
                if found:
                    recent = self._last(min(WINDOW, age - cusum.born), rows, end)
                    since = recent[np.arange(-cusum.lasted(recent, (seed, 0)), 0)]
                    return Monitor(looks=looks), end, since
                updated.append(cusum)
            cusums = tuple(updated)
            # The latest rows are quick to ask, but one phase of a cycle would pass there.
            ours = cusums and isinstance(detector, TwoSample)
            suspect = ours and beyond(block.columns[-2 * RUN :]).any()
            if suspect and detector.climbs(self._last(min(WINDOW, age), rows, end), looks):
                return Monitor(looks=looks), end, block[np.arange(-RUN, 0)]
            if best is None or age < BIRTHS[0] or (cusums and age % WINDOW):
                continue
            if not cusums or _outdated(cusums[-1], age, block):
                frame = laid_out(best, self._last(min(WINDOW, age), rows, end))
                cusums = (*cusums[-1:], Cusum.of(frame, age))
            elif age - cusums[-1].born >= min(cusums[-1].born, BIRTHS[-1]):
                cusums = cusums[-1:]
        window, held = self._keeping(rows)
        return Monitor(age + len(rows) - taken, looks, cusums, window, held), len(rows), None

    def compact(self) -> Monitor:
        """The same whatever pieces the rows came in."""
        window = (Rows.join(self.window)[-WINDOW:],) if self.window else ()
        return self._replace(window=window, held=sum(map(len, window)))

    def widened(self, dimension: int) -> Monitor:
        return self._replace(window=tuple(piece.widened(dimension) for piece in self.window))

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


def _block(age: int, ndim: int) -> int:
    """A stream that has long been steady is looked at less often."""
    return 64 << bisect(SLOWER[ndim], age)


def _outdated(newest: Cusum, age: int, block: Rows) -> bool:
    """The rows' values have no say in this, which the bound on false alarms needs."""
    return bisect(BIRTHS, newest.born) < bisect(BIRTHS, age) or not newest.frame.suits(block)
