"""What is kept of each key's first rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Array, Rows
from ..decision import Reader
from .common import Common
from .groups import split

SAMPLE_ROWS, ROWS_A_KEY = 6000, 32  # by which the keys' likeness is judged


class FirstRows(NamedTuple):
    """Bytes rather than arrays, which would cost more than a young key's rows."""

    rows: bytes = b""  # packed; only the first few, once the key has its own learner
    fed: int = 0  # how many of its rows the shared learner has had
    n: float = 0.0  # their weight
    epoch: int = -1  # of the common model that `belief` refers to
    belief: bytes = b""


def joined(parts: Sequence[bytes], reader: Reader) -> tuple[Rows, Array, Array]:
    """The rows, each one's part, and its place within that part."""
    sizes = np.array([len(part) for part in parts], int) // reader.row_bytes
    group = np.arange(len(parts)).repeat(sizes)
    rank = np.arange(len(group)) - (np.cumsum(sizes) - sizes)[group]
    return reader.unpacked(b"".join(parts)), group, rank


def sample(heads: Iterable[FirstRows], reader: Reader) -> tuple[Rows, Array] | None:
    """The first rows of keys that have at least two, and each row's key."""
    parts, size, each = [], 0, reader.row_bytes
    for head in heads:
        if head.fed > 1:
            parts.append(head.rows[: ROWS_A_KEY * each])
            if (size := size + len(parts[-1])) > SAMPLE_ROWS * each:
                break
    if not parts:
        return None
    rows, group, _ = joined(parts, reader)
    assert reader.family is not None
    return reader.family.scorable(rows), group


def beliefs(heads: Sequence[FirstRows], common: Common, epoch: int, reader: Reader) -> Array:
    """One for each key. Those that refer to an earlier model are worked out again from the rows."""
    fresh = common.fresh.tobytes()
    held = bytearray().join([head.belief if head.epoch == epoch else fresh for head in heads])
    table = np.frombuffer(held).reshape(len(heads), -1)
    stale = [b"" if head.epoch == epoch else head.rows for head in heads]
    if any(stale):
        rows, group, rank = joined(stale, reader)
        common.follow(table, group, rank, rows)
    return table


def counts(start: Sequence[float], group: Array, rank: Array, w: Array) -> Array:
    """The weight that each row's key has before it, added up in turn so that cuts cannot matter."""
    total, before = np.array(start), np.empty(len(w))
    for index in split(rank):
        before[index] = total[group[index]]
        np.add.at(total, group[index], w[index])
    return before


def dealt(rows: Rows, group: Array, start: Sequence[float]) -> Iterator[tuple[int, bytes, float]]:
    """Each key that has rows, as they first appear: its packed rows, and its weight after them."""
    total, order = np.array(start), group.argsort(kind="stable")
    np.add.at(total, group, rows.w)
    table = rows.table()[order]
    data, size, totals = table.tobytes(), 8 * table.shape[1], total.tolist()
    ends = (np.bincount(group, minlength=len(total)).cumsum() * size).tolist()
    for i in dict.fromkeys(group.tolist()):
        yield i, data[ends[i - 1] if i else 0 : ends[i]], totals[i]
