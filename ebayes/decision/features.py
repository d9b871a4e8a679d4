"""Reading features and units."""

import hashlib
import math
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..data import MAX_MAGNITUDE, Array, BadRow

PLAIN = float, int, np.floating, np.integer
NUMBERS = Real, Decimal, np.bool_
MOST_FEATURES = 256
MOST_NAMED = 1000  # levels of one feature; later ones are all taken as unseen


class Feature(NamedTuple):
    name: Hashable
    levels: tuple[str, ...] | None = None  # None for numbers. A level's code is its place here


type Features = tuple[Feature, ...]


def encoded(known: Features, given: Any, m: int, learn: bool) -> tuple[Features, Array]:
    """The features once these rows are seen, and the rows' numbers and codes (m, features)."""
    features, found = {feature.name: feature for feature in known}, {}
    columns = {} if given is None else _columns(given, known, m)
    if known and columns and m > 1 and not learn and not features.keys() & columns.keys():
        raise ValueError(f"none of the features {list(columns)} is among {list(features)}")
    new: dict[Hashable, int] = {}
    for name, values in columns.items():
        if learn or name in features:
            feature, found[name] = _codes(name, features.get(name), values, learn)
            if feature is not None:
                if name not in features:
                    new[name] = int(np.isnan(found[name]).argmin())
                features[name] = feature
    if len(features) > MOST_FEATURES:
        raise ValueError(f"rows may have at most {MOST_FEATURES} features, not {len(features)}")
    # In the order in which they first have a value, so that it is the same row by row.
    names = [*(feature.name for feature in known), *sorted(new, key=new.__getitem__)]
    table = np.full((m, len(names)), np.nan)
    for i, name in enumerate(names):
        table[:, i] = found.get(name, np.nan)
    return tuple(features[name] for name in names), table


def quick(known: Features) -> Callable[[Any], list[float] | None]:
    """For a dict of plain numbers and known levels: its numbers and codes, or None."""
    places = {f.name: (i, None if f.levels is None else places_of(f)) for i, f in enumerate(known)}

    def read(given: Any) -> list[float] | None:
        if given is not None and type(given) is not dict:
            return None
        row, said = [math.nan] * len(known), not known
        for name, value in (given or {}).items():
            if (found := places.get(name)) is None:
                return None
            i, levels = found
            if levels is not None and isinstance(value, str) and value in levels:
                row[i], said = levels[value], True
            elif (
                levels is None
                and isinstance(value, PLAIN)
                and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE
            ):
                row[i], said = float(value), True
            elif not (value is None or (type(value) is float and value != value)):
                return None
        return row if said else None  # a row with none has its unit's last

    return read


def key_of(unit: Any) -> complex | None:
    """`hashed` for one unit."""
    first, second = struct.unpack("<2Q", digest(unit))
    return complex((first >> 12) + 1, (second >> 12) + 1) if first else None


def of_one_row(given: Any) -> Any:
    """As those of many."""
    if given is None or hasattr(given, "columns"):
        return given
    if hasattr(given, "items"):  # a pandas row too
        return [dict(given.items())]
    return [list(given) if np.ndim(given) else [given]]


def hashed(units: Any, m: int) -> Array:
    """(m, 2): each unit's name as 104 bits, or zeros if it has none. 7, 7.0 and "7" are one."""
    values = _listed("unit", units, m)
    try:
        places = {value: i for i, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise ValueError(f"a unit must be text, a number or a tuple of them: {error}") from None
    digests = np.frombuffer(b"".join(map(digest, places)), "<u8").reshape(-1, 2)
    keys = (digests >> 12) + (digests > 0) * 1.0
    return keys.take(np.fromiter(map(places.__getitem__, values), int, m), 0)


def digest(unit: Any) -> bytes:
    if type(unit) is not str or not unit:
        if _absent(unit):
            return bytes(16)
        unit = repr(tuple(map(_label, unit))) if isinstance(unit, tuple) else _label(unit)
    return hashlib.blake2b(unit.encode(errors="surrogatepass"), digest_size=16).digest()


def united(every: Sequence[Features]) -> Features:
    """Those of several learners."""
    found: dict[Hashable, Feature] = {}
    for name, levels in (feature for features in every for feature in features):
        before = found.get(name, Feature(name, levels)).levels
        if (before is None) != (levels is None):
            raise ValueError(f"the feature {name!r} is text in one learner, and numbers in another")
        both = tuple(dict.fromkeys((*(before or ()), *(levels or ()))))[:MOST_NAMED]
        found[name] = Feature(name, None if levels is None else both)
    if len(found) > MOST_FEATURES:
        raise ValueError(f"rows may have at most {MOST_FEATURES} features, not {len(found)}")
    return tuple(found.values())


def recoded(table: Array, old: Features, new: Features) -> Array:
    names, found = [feature.name for feature in new], np.full((len(table), len(new)), np.nan)
    for (name, levels), values in zip(old, table.T, strict=False):
        if levels is not None:
            codes = {level: i for i, level in enumerate(new[names.index(name)].levels or ())}
            codes_of = np.array([*(codes.get(level, MOST_NAMED) for level in levels), MOST_NAMED])
            values = codes_of[np.fmin(values, len(levels)).astype(int)] + 0 * values
        found[:, names.index(name)] = values
    return found


def _columns(given: Any, known: Features, m: int) -> dict[Hashable, Any]:
    """By name: an array of numbers, or a list."""
    if hasattr(given, "columns"):
        names = list(getattr(given, "column_names", given.columns))
        if len(set(names)) < len(names):
            raise ValueError(f"the features' names must be distinct, not {names}")
        given = {name: given[name] for name in names}
    elif getattr(given, "name", None) not in (None, "") and np.ndim(given) == 1:
        given = {given.name: given}
    elif not isinstance(given, Mapping):
        given = _by_column(given, known, m)
    if len(given) > MOST_FEATURES:
        raise ValueError(f"rows may have at most {MOST_FEATURES} features, not {len(given)}")
    return {name: _column(name, values, m) for name, values in given.items()}


def _by_column(rows: Any, known: Features, m: int) -> dict[Hashable, Any]:
    """From records, or from a table whose columns go by position."""
    if isinstance(rows, str | bytes) or not hasattr(rows, "__iter__"):
        raise ValueError(f"features must be a dict, a frame or an array, not {rows!r:.40}")
    if not hasattr(rows, "shape"):
        rows = list(rows)
        if any(isinstance(row, Mapping) for row in rows):
            if bad := [i for i, row in enumerate(rows) if not isinstance(row, Mapping | None)]:
                raise BadRow(bad[0], "its features have no names, but those of other rows do")
            names = dict.fromkeys(name for row in rows for name in row or ())
            return {name: [row.get(name) if row else None for row in rows] for name in names}
        rows = np.array(rows, object)
    if rows.ndim not in (1, 2) or len(rows) != m:
        raise ValueError(f"features must have one line for each of {m} rows, not {rows.shape}")
    columns = [rows] if rows.ndim == 1 else list(rows.T)
    if all(type(feature.name) is int for feature in known):
        return dict(enumerate(columns))
    if len(columns) != len(known):
        names = dict.fromkeys(feature.name for feature in known)
        raise ValueError(f"{len(columns)} features have no names; the features are {list(names)}")
    return {feature.name: column for feature, column in zip(known, columns, strict=True)}


def _column(name: Hashable, values: Any, m: int) -> Any:
    kind = str(getattr(values, "dtype", None) or getattr(values, "type", "")).lower()
    if kind.startswith(("float", "int", "uint", "bool", "double")) and "interval" not in kind:
        numbers = np.asanyarray(values)
        if numbers.dtype.kind in "biuf" and numbers.shape == (m,):
            return np.ma.filled(numbers.astype(float), np.nan)
    if kind.startswith(("date", "time", "duration")):
        raise ValueError(
            f"the feature {name!r} holds {kind}: give a number, or text such as a weekday"
        )
    listed = _listed(f"the feature {name!r}", values, m)
    if kind.startswith(("categor", "enum", "dictionary")):  # its numbers are only names
        labels = {value: None if _absent(value) else _label(value) for value in set(listed)}
        return list(map(labels.__getitem__, listed))
    return listed


def _listed(what: str, values: Any, m: int) -> list[Any]:
    """One value stands for every row."""
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        return [values] * m
    for method in "to_pylist", "tolist", "to_list":
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    if len(values := list(values)) != m:
        raise ValueError(f"{what} must have one value for each of {m} rows, not {len(values)}")
    return values


def _codes(
    name: Hashable, feature: Feature | None, values: Any, learn: bool
) -> tuple[Feature | None, Array]:
    """The first value settles whether a feature is text. Until there is one, it is no feature."""
    if isinstance(values, np.ndarray) and not (feature and feature.levels is not None):
        if (huge := np.abs(values) > MAX_MAGNITUDE).any():
            raise BadRow(huge.argmax(), _too_large(name, values[huge][0]))
        return feature or (None if np.isnan(values).all() else Feature(name)), values
    values = values.tolist() if isinstance(values, np.ndarray) else values
    codes: dict[Any, float] = {}
    levels = None if feature is None or feature.levels is None else places_of(feature)
    try:
        distinct = dict.fromkeys(values)
    except TypeError as error:
        raise ValueError(f"the feature {name!r} must hold numbers or text: {error}") from None
    for value in distinct:
        text, cause = isinstance(value, str | Enum), None
        if _absent(value):
            codes[value] = math.nan
            continue
        if feature is None:
            feature, levels = Feature(name), {} if text else None
        if not (text or isinstance(value, NUMBERS)):
            cause = f"its feature {name!r} is {value!r:.60}, which is neither a number nor text"
        elif levels is not None and learn and not text and _label(value) not in levels:
            cause = f"its feature {name!r} is the number {value}, but has been text so far"
        elif levels is not None:
            if learn and len(levels) < MOST_NAMED:
                levels.setdefault(_label(value), len(levels))
            codes[value] = levels.get(_label(value), MOST_NAMED)
        elif text:
            cause = f"its feature {name!r} is the text {value!r:.60}, but has been a number so far"
        elif abs(value) > MAX_MAGNITUDE:
            cause = _too_large(name, value)
        else:
            codes[value] = float(value)
        if cause:
            raise BadRow(next(i for i, v in enumerate(values) if v is value), cause)
    if levels is not None:
        feature = Feature(name, tuple(levels))
    return feature, np.fromiter(map(codes.__getitem__, values), float, len(values))


def places_of(feature: Feature) -> dict[str, int]:
    return {level: i for i, level in enumerate(feature.levels or ())}


def _too_large(name: Hashable, value: Any) -> str:
    return f"its feature {name!r} is {value}, and must lie within ±{MAX_MAGNITUDE}"


def _absent(value: Any) -> bool:
    return value is None or str(value) in ("", "<NA>", "NaT") or value != value


def _label(value: Any) -> str:
    """A number is written one way, whatever its type."""
    number: Any = value
    if isinstance(value, NUMBERS) and abs(number) < math.inf and number == int(number):
        return str(int(number))
    return str(value)
