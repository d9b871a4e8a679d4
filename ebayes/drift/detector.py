"""The default detector's setting, and what an alarm leaves."""

import math
from typing import NamedTuple

from pydantic import Field

from ..data import Settings

OFFSET = 16  # spreads the budget over the first looks


class Change(NamedTuple):
    n: float  # the count at the alarm
    start: float  # the count after which the rows are thought to differ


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


DEFAULT = TwoSample()
