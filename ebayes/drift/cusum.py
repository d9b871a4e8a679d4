"""The evidence of change that one frame has gathered.

Let f be a bet's likelihood ratio, and f̄ its mean over all the rows of a group, the latest block
included. If those rows are exchangeable, the block is a sample of them without replacement, so
Π f / f̄ over the block has a mean of at most 1 (Hoeffding, 1963). Going back in time, the products
over several blocks are a supermartingale, and their maximum is a CUSUM. By Ville's inequality it
passes h with probability at most 1/h.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
lazy from river.base import BinaryDriftDetector

from ..data import Array, Rows
from .frames import Frame

EMPTY = 1e-300  # keeps f̄ of a group with no rows at 1
LEAST_ROWS = 4  # that a change is taken to have lasted
HIGH = 0.75  # the rank that a detector of failures takes for one


class Cusum(NamedTuple):
    frame: Frame
    born: int  # the monitor's age when the frame was made; only later rows are counted
    bag: Array  # Σ f for each bet, then the count; a column a group, if there are several
    sums: Array  # the CUSUMs of the log e-values, of each bet and, unless the bet is joint, group
    judges: tuple[Any, ...] = ()  # copies of a river detector, one for each of the frame's ranks

    @classmethod
    def of(cls, frame: Frame, born: int) -> Cusum:
        nothing = frame.totals(np.empty(0, int))
        sums = np.zeros(frame.bets) if frame.joint else nothing[: frame.bets]
        return cls(frame, born, nothing[frame.bets :] + EMPTY, sums)

    def after(self, places: Array) -> Cusum:
        frame = self.frame
        totals = frame.totals(places)
        bag = self.bag + totals[frame.bets :]
        gain = totals[: frame.bets] - totals[-1] * np.log(bag[:-1] / bag[-1])
        sums = self.sums + (gain.sum(axis=1) if frame.joint else gain)
        return Cusum(frame, self.born, bag, np.maximum(sums, 0.0), self.judges)

    def judged(self, places: Array, detector: Any) -> tuple[Cusum, bool]:
        """After a river detector has seen the rows' ranks, and whether it found a change."""
        ranks = self.frame.ranks(places)
        series = (ranks > HIGH if isinstance(detector, BinaryDriftDetector) else ranks).tolist()
        judges, found = copy.deepcopy(self.judges) or (detector.clone(), detector.clone()), False
        for judge, values in zip(judges, series, strict=True):
            for value in values:
                judge.update(value)
                found = found or judge.drift_detected
        return self._replace(judges=judges), found

    def lasted(self, rows: Rows, seed: tuple[int, int]) -> int:
        """How many of the last of these rows came after the change, by the leading bet."""
        frame = self.frame
        bet, group = divmod(int(self.sums.argmax()), self.sums.size // frame.bets)
        gains = frame.table[bet] - np.log(self.bag[bet] / self.bag[-1]).reshape(-1, 1)
        if not frame.joint:
            gains[np.arange(len(gains)) != group] = 0
        each = np.append(gains, 0)[frame.places(rows, seed)].reshape(len(rows), -1).sum(axis=1)
        return max(int(each[::-1].cumsum().argmax()) + 1, LEAST_ROWS)
