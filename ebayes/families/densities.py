"""True densities at any rows. A fit's kernels give a finite stand-in where there is none."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..data import MAX_MAGNITUDE, TINY, Array, Rows, floats, frame_floats, per_row
from .abilities import faults
from .base import Family


def log_densities(family: Family, theta: Array, rows: Rows) -> Array:
    """(k, m): 0 for a missing row, and −inf for one that cannot occur."""
    absent = rows.missing
    never = np.isinf(rows.columns).any(axis=1) | impossible(family, rows.x, rows.known)
    log = np.tile(np.where(absent, 0.0, -np.inf), (len(theta), 1))
    if (usable := ~absent & ~never).any():
        with np.errstate(all="ignore"):  # a row so far out that it overflows has no density left
            found = family.exact_log_density(theta, rows[usable])
        log[:, usable] = np.where(np.isnan(found), -np.inf, found)
    return log


def impossible(family: Family, x: Any, known: Any) -> Any:
    """Which of these values, or rows, the family cannot take. Missing ones it can."""
    if family.multivariate:
        return faults(family, x, known)
    low, high = family.support
    outside = (x < low) | (x > high) | faults(family, x, known)
    if not family.discrete:
        return outside
    return outside | (x % 1 > 0 if type(x) is float else x > np.floor(x))


def known_of(family: Family, given: dict[str, Any], x: Array) -> Array | float:
    """The se, exposure or trials of these rows, from the keywords that a user gave."""
    for name, values in given.items():
        if values is not None and name != family.known:
            raise ValueError(f"{type(family).__name__} takes no {name}=")
    values = given.get(family.known or "")
    if values is not None:
        known = per_row(str(family.known), values, len(x))
        return np.where(np.abs(known) < TINY, 0.0, known)
    if family.default_known is None and not (len(x) and np.isnan(x).all()):
        raise ValueError(f"{type(family).__name__} needs each row's {family.known}=")
    return family.default_known or 1.0


def queried(family: Family, d: int, X: Any, given: dict[str, Any]) -> tuple[Rows, bool]:
    """The rows whose density is asked for, in the support or not, and whether X was one row."""
    x, one = _table(X, d)
    x = x if family.multivariate else x[:, 0]
    known, name = np.broadcast_to(known_of(family, given, x), len(x)), family.known
    if name == "se":
        if (known == 0).any():
            raise ValueError("a row with se=0 has no density")
        known = np.where(known == np.inf, np.nan, known)  # it says nothing
    if (bad := (known < 0) | (known > MAX_MAGNITUDE)).any():
        raise ValueError(f"{name} must be from 0 to {MAX_MAGNITUDE}, not {known[bad][0]}")
    if name == "trials" and (bad := known > np.floor(known)).any():
        raise ValueError(f"trials must be whole numbers, not {known[bad][0]}")
    return Rows.of(x, known), one


def _table(X: Any, d: int) -> tuple[Array, bool]:
    if hasattr(X, "columns"):
        x = frame_floats(X)
    elif isinstance(X, str | bytes | Mapping):
        raise ValueError(f"expected numbers, an array or a frame, not a {type(X).__name__}")
    elif hasattr(X, "__len__") and getattr(X, "ndim", None) != 0:
        x = floats(X)
    else:
        x = floats(list(X)) if isinstance(X, Iterator) else floats([X]).reshape(())
    one = x.ndim == 0 or (x.ndim == 1 and d > 1 and len(x) > 0)
    if x.ndim < 2:
        x = x.reshape(1, -1) if one else x.reshape(-1, d)
    if x.shape[1:] != (d,):
        raise ValueError(f"each row must have {d} column{'s' * (d > 1)}, not shape {x.shape[1:]}")
    return x, one
