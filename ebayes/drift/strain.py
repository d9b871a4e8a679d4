"""A short run of rows that the rule did not expect, which should not wait for the next step."""

from typing import NamedTuple

import numpy as np

from ..data import Array

FARTHEST = 3.5  # of a normal score, so that one wild row is not a run
RISE = 1.15  # the factor on the limit at each call, which keeps calls few


class Run(NamedTuple):
    """Page's CUSUMs of normal scores. The numbers are sums of sixteenths."""

    every: int  # rows between looks
    shift: float  # taken off each score
    wider: float  # and off its square
    limit: float


NEW_REGIME = Run(4, 0.8125, 3.0, 5.5)  # quick and often wrong, so it only calls for a step
LOST = Run(16, 3.0, 13.0, 3.5)  # eight rows, each far from every regime: a change
LOST_ROWS = 8


class Strain(NamedTuple):
    sums: Array | float = 0.0  # (3, d): upward, downward and outward
    age: int = 0
    calls: int = 0

    def due(self, run: Run) -> int:
        return run.every - self.age % run.every

    def after(self, scores: Array, run: Run) -> tuple[Strain, int]:
        """Take normal scores (m, d) until a call: the strain then, and how many it took."""
        # In sixteenths the sums are exact, however the stream is cut.
        z = np.rint(16 * np.where(scores == scores, scores, 0).clip(-FARTHEST, FARTHEST)) / 16
        each = np.stack([z - run.shift, -z - run.shift, (z * z - run.wider) * 0.375], axis=1)
        totals = np.cumsum(each, axis=0)
        sums = totals - np.minimum(np.minimum.accumulate(totals), -self.sums)
        limit, due = (run.limit + np.log(z.shape[1]) / 2) * RISE**self.calls, self.due(run)
        if (over := sums[due - 1 :: run.every].max(axis=(1, 2), initial=0) > limit).any():
            taken = due + run.every * int(over.argmax())
            return Strain(0.0, self.age + taken, self.calls + 1), taken
        return Strain(sums[-1], self.age + len(z), self.calls), len(z)
