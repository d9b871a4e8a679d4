"""The default detector's setting, and what an alarm leaves."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ..data import Array, Rows, Settings

OFFSET = 16  # spreads the budget over the first looks
RUN = 32  # the last rows, which in a climbing stream lie beyond all the others
APART = math.log(math.comb(2 * RUN, RUN) / 2)  # at least the log e-value of that, in one column
RUN_SHARE = 0.01  # of each look's budget; the looks' own shares leave more than this over


class Change(NamedTuple):
    n: float  # the count at the alarm
    start: float  # the count after which the rows are thought to differ
    columns: tuple[Hashable, ...] = ()  # that moved: by name, or else by place


class TwoSample(Settings):
    """A distribution-free test of the latest rows against the earlier ones, repeated for ever.

    On independent rows of one law, whatever it is, the chance of ever raising an alarm is at most
    `false_alarms`. `docs/change.md` derives that.
    """

    false_alarms: float = Field(default=0.01, gt=0, lt=1)

    def limit(self, look: int) -> float:
        """The log e-value that raises an alarm at this look (1, 2, …), were there one bet.

        Look i spends the share ln(a) / ((i + a) ln²(i + a)) of the budget. By the integral test the
        shares sum to less than 1.
        """
        i = look + OFFSET
        return math.log(i * math.log(i) ** 2 / math.log(OFFSET) / self.false_alarms)

    def climbs(self, rows: Rows, look: int) -> bool:
        """Do the last rows lie wholly beyond all those before them, in some column?

        A stream that keeps climbing leaves a frame's cells behind, and no bet on them can see it.
        """
        x = rows.columns
        if self.limit(look) + math.log(x.shape[1] / RUN_SHARE) >= APART:
            return False
        present = (column[column == column] for column in x.T)
        if not any(len(values) >= 2 * RUN and beyond(values) for values in present):
            return False
        # A greater exposure, say, could explain it, unless earlier rows had as great, and as small.
        known = np.broadcast_to(rows.known, len(x))
        before, last = np.sort(known[:-RUN]), np.sort(known[-RUN:])
        return bool((before[:RUN] <= last).all() and (last <= before[-RUN:]).all())


def beyond(x: Array) -> bool:
    """In some column, are the last rows all above, or all below, the rest?"""
    ends = 0, len(x) - RUN
    return bool(np.count_nonzero(np.fmin.reduceat(x, ends) > np.fmax.reduceat(x, ends)[::-1]))


DEFAULT = TwoSample()
