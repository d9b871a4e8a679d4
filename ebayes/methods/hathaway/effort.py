"""How hard a search works. It is a few numbers, so that the search itself has one path."""

from typing import NamedTuple

import numpy as np

from ...fitting import Fits
from ...step import StageData

ROUNDS, BATCH_ROUNDS = 4, 64  # of moves in one step; the first bounds a stream's pause
FULL = 12  # cycles of EM, where no later step will finish the work
FEW_ROWS = 2000  # on these a cycle more is not worth its time
LONG = 20_000  # rows; by then a step seldom finds anything new
WIDE = 3  # columns; more tell the atoms apart, so that EM needs few passes


class Effort(NamedTuple):
    rounds: int  # of moves, at most
    enough: float  # the order at which they stop
    patience: int  # rounds that may find nothing; each round has one cycle of EM more than this
    due: float  # what rows that have come since the last fit add to any candidate, a parameter
    cold: int  # cycles of EM on a first fit
    warm: int  # before the first round
    final: int  # after the last

    @classmethod
    def of(cls, data: StageData, rounds: int, enough: float, order: int | None) -> Effort:
        """`enough` is the order that a first fit need reach, and `order` the one known, if any."""
        rows, thinned, wide = data.chart.rows, data.noise > 1, is_wide(data)
        rounds *= not data.settled
        # A fit that a new sample has left behind would make any round look like progress.
        warm = int(rounds > 0 and (data.batch or thinned))
        final = 1 if wide else 2 if rows.w.sum() < FEW_ROWS else 4
        if not data.batch:
            return cls(rounds, np.inf, 0, 0.1, 0, warm, final)
        if not thinned:  # without the cold cycles, two atoms would win by getting there first
            return cls(rounds, np.inf, 1, 0.0, FULL, warm, FULL)
        # A first fit of a thinned sample is searched again, on a sample drawn around it.
        final = final if wide and order is not None else FULL
        return cls(rounds, enough, int(not wide), 0.0, 0, warm, final)


def rounds_of(data: StageData, starts: Fits | None) -> int:
    """While the order stands, only some steps look for new structure: fewer, the larger the fit."""
    if data.batch:
        return BATCH_ROUNDS
    size = data.chart.rows.x.size
    thinned = data.noise > 1 or (data.summary.varied and data.empirical.unsure)
    long = size > 600 or data.summary.n > LONG
    period = 6 if thinned else 3 if size > 2000 else 2 if long else 1
    return 0 if starts and not data.order_changed and data.stage.j % period else ROUNDS


def seeks_groups(data: StageData, starts: Fits | None) -> bool:
    """Many groups show once each has a few rows, so a longer stream is seldom asked again."""
    if data.settled or not rounds_of(data, starts):
        return False
    unsettled = data.batch or data.order_changed or not starts
    return unsettled or data.summary.n < FEW_ROWS or data.stage.j % 12 == 0


def is_wide(data: StageData) -> bool:
    return data.chart.rows.columns.shape[1] > WIDE
