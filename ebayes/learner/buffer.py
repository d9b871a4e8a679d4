"""The rows that have come since the summary last took any in."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..decision import Reader
from ..decision.one_case import Case, rows_of

MOST_BLOCKS = 64


class Buffer:
    """A single row is appended to `values`; `unusual` notes those with their own w or known."""

    def __init__(self, reader: Reader, blocks: tuple[Rows, ...] = ()) -> None:
        # `usual` is the se, exposure or trials of a row that gives none.
        self.reader, self.usual = reader, (reader.family and reader.family.default_known) or 1.0
        self.blocks, self.in_blocks = blocks, sum(map(len, blocks))
        self.values: list[Any] = []
        self.aheads: list[Any] = []  # of each value, under a dependence
        self.cases: list[Case] = []  # likewise, once rows have brought features or units
        self.unusual: list[tuple[int, float, float]] = []
        self.arrays: list[Array] = []  # the first of the values, already converted

    def __len__(self) -> int:
        return self.in_blocks + len(self.values)

    def append(self, x: Any, w: float, known: float) -> None:
        if w != 1 or known != self.usual:
            self.unusual.append((len(self.values), w, known))
        self.values.append(x)

    def cut(self, size: int) -> None:
        """Back to `size` single rows."""
        self.arrays = []
        del (
            self.values[size:],
            self.aheads[size:],
            self.cases[size:],
            self.unusual[bisect_left(self.unusual, (size,)) :],
        )

    def plus(self, more: Rows) -> Buffer:
        """A new buffer, so that this one can be gone back to."""
        pieces = *self._pieces(), more
        return Buffer(self.reader, pieces if len(pieces) < MOST_BLOCKS else (Rows.join(pieces),))

    def rows(self) -> Rows | None:
        return Rows.join(self._pieces()) if len(self) else None

    def singles(self, start: int = 0) -> Rows:
        """The single rows from `start` on."""
        arrays, done = self.arrays, sum(map(len, self.arrays))
        if values := self.values[done:]:
            vectors = type(values[0]) is not float
            new = np.array(values, float) if vectors else np.fromiter(values, float, len(values))
            self.arrays = arrays = [*arrays, new]
        x = arrays[-1] if values and start == done else np.concatenate(arrays)[start:]
        rows = Rows.of(x, self.usual)
        rows = rows_of(self.cases[start : start + len(x)], rows) if self.cases else rows
        if not self.unusual or self.unusual[-1][0] < start:
            return self.reader.weighed(rows)
        index, w, known = np.transpose(self.unusual[bisect_left(self.unusual, (start,)) :])
        index, each = index.astype(int) - start, rows.each_known
        rows.w[index], each[index] = w, known
        return self.reader.weighed(replace(rows, known=each))

    def _pieces(self) -> tuple[Rows, ...]:
        return (*self.blocks, self.singles()) if self.values else self.blocks
