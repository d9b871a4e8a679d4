"""The labelled rows that are kept."""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from ...data import Array

SIZE = 512  # rows in all, shared equally among the classes
LEAST = 8  # rows of each class, however many classes there are
LEAST_WORTH = 4.0  # labels; fading stops here, so that a class keeps its name
MAX_CLASSES = 256


class Labelled(NamedTuple):
    x: Array  # (m, d)
    y: Array  # (m,) the index of each row's class
    w: Array  # (m,)
    totals: Array  # (classes,) the weight of all the labels of each class, kept or not
    stale: Array  # (classes,) the part of it from before the last change


class Labels:
    """The latest rows of each class, so that a common class cannot push out a rare one."""

    def __init__(self, classes: Iterable[Hashable] = ()) -> None:
        self.index: dict[Hashable, int] = {}
        self.rows: list[deque[tuple[float, Array]]] = []
        self.totals: list[float] = []
        self.stale: list[float] = []
        for label in classes:
            self.include(label)

    def include(self, label: Hashable) -> int:
        if label not in self.index:
            self.index[label] = len(self.index)
            size = max(SIZE // len(self.index), LEAST)
            self.rows = [deque(rows, size) for rows in [*self.rows, []]]
            self.totals.append(0.0)
            self.stale.append(0.0)
        return self.index[label]

    def add(self, x: Array, y: int, w: float) -> None:
        self.rows[y].append((w, x))
        self.totals[y] += w

    def discount(self, factor: float) -> None:
        for y, rows in enumerate(self.rows):
            if rows:
                self.stale[y] *= factor
                kept = max(factor, min(1.0, LEAST_WORTH / sum(w for w, _ in rows)))
                self.rows[y] = deque(((w * kept, x) for w, x in rows), rows.maxlen)
                self.totals[y] = max(self.totals[y] * factor, sum(w for w, _ in self.rows[y]))

    def table(self, dimension: int) -> Labelled:
        """Columns that came after a row are missing in it."""
        held = [row for rows in self.rows for row in rows]
        x = np.full((len(held), dimension), np.nan)
        for values, (_, row) in zip(x, held, strict=True):
            values[: len(row)] = row
        y = np.repeat(np.arange(len(self.rows)), np.array([len(r) for r in self.rows], int))
        return Labelled(
            x, y, np.array([w for w, _ in held]), np.array(self.totals), np.array(self.stale)
        )
