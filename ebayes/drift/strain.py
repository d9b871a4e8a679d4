"""A short run of rows that the rule did not expect. It calls for a step, and claims no change.

A new regime would otherwise be misjudged until the next step. So this is quick, and often wrong.
"""

from typing import NamedTuple

import numpy as np

from ..data import Array

EVERY = 4  # rows between looks
FARTHEST = 3.5  # of a normal score, so that one wild row is not a run
SHIFT, WIDER = 0.8125, 3.0  # what Page's CUSUMs take off each score, and off its square
LIMIT, RISE = 5.5, 1.15  # and the factor on it at each call, which keeps calls few


class Strain(NamedTuple):
    sums: Array | float = 0.0  # (3, d): upward, downward and outward
    age: int = 0
    calls: int = 0

    @property
    def due(self) -> int:
        return EVERY - self.age % EVERY

    def after(self, scores: Array) -> tuple[Strain, int]:
        """Take normal scores (m, d) until a call: the strain then, and how many it took."""
        # In sixteenths the sums are exact, however the stream is cut.
        z = np.rint(16 * np.where(scores == scores, scores, 0).clip(-FARTHEST, FARTHEST)) / 16
        totals = np.cumsum(
            np.stack([z - SHIFT, -z - SHIFT, (z * z - WIDER) * 0.375], axis=1), axis=0
        )
        sums = totals - np.minimum(np.minimum.accumulate(totals), -self.sums)
        limit = (LIMIT + np.log(z.shape[1]) / 2) * RISE**self.calls
        if (over := sums[self.due - 1 :: EVERY].max(axis=(1, 2), initial=0) > limit).any():
            taken = self.due + EVERY * int(over.argmax())
            return Strain(0.0, self.age + taken, self.calls + 1), taken
        return Strain(sums[-1], self.age + len(z), self.calls), len(z)
