"""The figures that go out with each row, and the columns that hold them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..data import Array, Rows
from ..decision import Posterior, Rule

type Answers = dict[str, Array]  # each has a number, a name or a vector for every row


def interval(level: float, rule: Rule, rows: Rows) -> tuple[Array, ...]:
    """Its two ends, or nothing if `level` is 0. It is slow, so equal rows share one."""
    if not level:
        return ()
    index: Array | slice = slice(None)
    if len(rows) > 1 and rows.ahead is rows.history is None:
        table = np.ascontiguousarray(rows.table("w", "importance"))
        _, first, index = np.unique(table.view(f"V{table[0].nbytes}")[:, 0], True, True)
        rows = rows[first]
    return tuple(end[index] for end in Posterior(rule, rows).interval(level))


def columns(answers: Answers, names: Sequence[str]) -> dict[str, pa.Array]:
    """A vector takes one column for each part, named after the rows' own if it has as many."""
    added = {}
    for name, values in answers.items():
        if values.ndim == 1:
            added[name] = _arrow(values)
        else:
            width = values.shape[1]
            parts = names if width == len(names) else range(1, width + 1)
            added |= {f"{name}_{part}": _arrow(values[:, i]) for i, part in enumerate(parts)}
    return added


def _arrow(values: Array) -> pa.Array:
    if values.dtype == object:  # of mixed kinds, such as 0, 1 and "abstain"
        return pa.array([a if a is None else str(a) for a in values.tolist()], pa.string())
    return pa.array(np.ascontiguousarray(values), mask=values != values)
