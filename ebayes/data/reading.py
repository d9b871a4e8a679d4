"""Numbers from what users pass, whatever the family."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .settings import Array


class BadRow(ValueError):
    def __init__(self, index: Any, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = int(index), cause

    def __str__(self) -> str:
        return f"row {self.index}: {self.cause}"


def floats(values: Any, copy: bool = True) -> Array:
    """As float64, with NaN for None and other marks of a missing value."""
    if type(values).__name__ == "MaskedArray":
        return np.array(values.astype(float).filled(np.nan))
    if getattr(getattr(values, "dtype", None), "kind", "f") in "cmM":
        raise ValueError(f"values must be real numbers, not {values.dtype}")
    try:
        return np.array(values, float, copy=copy or None)
    except TypeError, ValueError, OverflowError:
        pass
    table, width = [], None
    for i, row in enumerate(values):
        vector = isinstance(row, Iterable) and not isinstance(row, str | bytes)
        cells = [_float(i, cell) for cell in row] if vector else [_float(i, row)]
        if vector or not math.isnan(cells[0]):
            width = width or len(cells)
            if len(cells) != width:
                raise BadRow(i, f"it has {len(cells)} columns, where {width} should be")
        table.append(cells)
    x = np.array([np.broadcast_to(cells, width or 1) for cells in table])
    return x[:, 0] if x.shape[1] == 1 else x


def frame_floats(frame: Any) -> Array:
    """(m, d), in the order of its columns."""
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"the columns' names must be distinct, not {names}")
    return np.column_stack([floats(frame[name]) for name in names])


def _float(index: int, value: Any) -> float:
    try:
        return math.nan if value is None or str(value) == "<NA>" else float(value)
    except TypeError, ValueError, OverflowError:
        raise BadRow(index, f"{value!r:.60} is not a number") from None


def per_row(name: str, values: Any, m: int) -> Array:
    if hasattr(values, "__iter__") and not hasattr(values, "__len__"):
        values = list(values)
    many = np.ndim(values) != 0
    column = floats(values if many else [values])
    if many and column.shape != (m,):
        raise ValueError(f"{name} must hold one number for each of {m} rows, not {column.shape}")
    return column if many else np.full(m, column[0])
