"""The rows of a table, grouped by key."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ..data import Array


def plain(key: Any) -> Hashable:
    """The key as a built-in value. Every mark of a missing key becomes None."""
    if type(key) in (str, int):
        return key
    if isinstance(key, np.datetime64):  # in nanoseconds it would turn into a number
        key = key.astype("datetime64[us]")
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(plain, key))
    if not isinstance(key, Hashable):
        raise ValueError(f"a key must be text, a number or a tuple, not {key!r:.60}")
    return None if str(key) == "<NA>" or key != key else key


def numbered(keys: Any, m: int) -> tuple[list[Hashable], Array]:
    """The distinct keys as they first appear, and each row's place among them."""
    if isinstance(keys, str | bytes | Mapping) or not hasattr(keys, "__iter__"):
        raise ValueError(f"expected one key for each row, not a {type(keys).__name__}")
    if hasattr(keys, "columns"):
        keys = zip(*(keys[name] for name in keys.columns), strict=True)
    elif getattr(getattr(keys, "dtype", None), "kind", "M") != "M":
        keys = keys.tolist()
    keys = list(keys)
    if len(keys) != m:
        raise ValueError(f"there are {m} rows but {len(keys)} keys")
    places: dict[Hashable, int] = {}
    try:
        place = {key: places.setdefault(plain(key), len(places)) for key in dict.fromkeys(keys)}
    except TypeError as error:
        raise ValueError(f"a key must be text, a number or a tuple: {error}") from None
    return list(places), np.fromiter(map(place.__getitem__, keys), np.intp, m)


def earlier(group: Array, counted: Array) -> Array:
    """For each row, how many counted rows of its group come before it."""
    if len(group) < 2:
        return np.zeros(len(group), int)
    order = group.argsort(kind="stable")
    before = np.cumsum(counted[order]) - counted[order]
    first = np.diff(group[order], prepend=-1) != 0
    ranks = np.empty(len(group), int)
    ranks[order] = before - np.maximum.accumulate(before * first)
    return ranks


def split(labels: Array) -> list[Array]:
    """The rows of each label that occurs, from the lowest label up, each in its own order."""
    if len(labels) < 2:
        return [np.zeros(1, int)] * len(labels)
    order = labels.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
