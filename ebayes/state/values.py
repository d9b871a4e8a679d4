"""Any saved thing as JSON, and back."""

import base64
import math
import zlib
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any

import numpy as np

from ..data import Array, Rows, Settings
from ..data.settings import MAX_STATE_BYTES
from ..drift import Monitor
from ..drift.cusum import Cusum
from ..inference import Opening
from ..prior import Prior
from ..regression.units import Units
from ..step import Step
from .tags import KINDS, TAGS

LARGE = 64  # numbers; from this many on, an array is compressed
PLAIN = frozenset([bool, int, float, str, type(None)])
type Given = Mapping[str, Any]  # what is kept elsewhere, so that only its name is written


class StateError(ValueError):
    """A state cannot be saved or opened."""


def described(value: Any, given: Given | None = None) -> Any:
    """Without `given` it is a setting, in which the user's own code is named, as {"own": name}."""
    if isinstance(value, np.generic):
        value = value.item()
    if (kind := type(value)) in PLAIN:
        return {"float": str(value)} if kind is float and not math.isfinite(value) else value
    if kind in (tuple, list):
        return [described(item, given) for item in value]
    if isinstance(value, np.ndarray):
        return {"array": _array_to_text(value)}
    if isinstance(value, dict):
        return {"items": described(list(value.items()), given)}
    for name, other in (given or {}).items():
        if value is other or (kind is type(other) and value == other):
            return {"given": name}
    if isinstance(value, Prior):
        return {"prior": described([value.family, value.weights, value.theta, value.ids], given)}
    if kind in TAGS or isinstance(value, Settings):
        head = {"kind": TAGS[kind]} if kind in TAGS else {"own": kind.__name__}
        return head | {name: described(item, given) for name, item in _fields(value).items()}
    if given is not None:
        raise StateError(
            "only text, numbers and tuples of them can be saved as names, keys or labels, and not "
            f"a {kind.__name__}: {value!r:.60}"
        )
    return {"own": getattr(value, "__name__", kind.__name__)}


def rebuilt(description: Any, name: str = "state", given: Given = frozendict()) -> Any:
    """The reverse of `described`. `name` is the keyword under which own code is passed again."""
    try:
        return description if type(description) in PLAIN else _rebuilt(description, name, given)
    except StateError:
        raise
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        raise unreadable(error) from error


def _rebuilt(description: Any, name: str, given: Given) -> Any:
    match description:
        case list():
            return tuple(rebuilt(item, name, given) for item in description)
        case {"own": own}:
            for value in given.values():  # such as the family of a starting prior
                if same_but_for_code(described(value), description):
                    return value
            raise StateError(
                f"the saved {name} uses your own code ({own}), which is never stored: "
                f"pass it again, as {name}=..."
            )
        case {"kind": tag, **rest}:
            return _built(tag, {str(key): rebuilt(item, name, given) for key, item in rest.items()})
        case {"given": key}:
            return given[key]
    ((form, content),) = description.items()
    return _READERS[form](rebuilt(content, name, given))


def same_but_for_code(a: Any, b: Any) -> bool:
    """Do two descriptions agree? The user's own code may have been renamed."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_but_for_code(a[k], b[k]) for k in a if k != "own")
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_but_for_code, a, b, strict=True))
    return bool(a == b)


def require_known(names: Iterable[str], known: Container[str]) -> None:
    for name in names:
        if name not in known:
            raise unreadable(f"this one has no {name!r}")


def unreadable(cause: object) -> StateError:
    """Its checksum holds, so it is as it was written."""
    return StateError(f"the state seems to be from a newer release of ebayes: {cause}")


def _fields(value: Any) -> dict[str, Any]:
    match value:
        case Rows() | Monitor():  # so that how the stream was cut leaves no trace
            value = value.compact()
        case Units():
            value = value.whole
        case Cusum():  # a river detector is the user's own, and starts afresh
            value = value._replace(judges=())
        case Opening():  # there is one a step, so what is empty is left out
            return {name: item for name, item in vars(value).items() if item}
        case Step() if value.prior == value.best:
            value = replace(value, prior=None)  # type: ignore[arg-type]
        case Settings():  # a later field is left out at its default, as it is in earlier files
            return {
                name: getattr(value, name)
                for name, field in type(value).model_fields.items()
                if not (field.exclude_if and field.exclude_if(getattr(value, name)))
            }
    return {name: getattr(value, name) for name in _names(value.__class__)}


def _built(tag: str, values: dict[str, Any]) -> Any:
    kind: Any = KINDS.get(tag)
    require_known([*values] if kind else [tag], _names(kind) if kind else KINDS)
    if kind is Step:
        values["prior"] = values["prior"] or values["best"]
    return kind.model_validate(values) if issubclass(kind, Settings) else kind(**values)


@cache
def _names(kind: Any) -> tuple[str, ...]:
    if issubclass(kind, Settings):
        return tuple(kind.model_fields)
    return kind._fields if issubclass(kind, tuple) else tuple(each.name for each in fields(kind))


def _array_to_text(array: Array) -> str:
    """The shape, then little-endian float64 in base64: exact, and a third the size of decimals."""
    data = np.asarray(array, "<f8").tobytes()
    if array.size >= LARGE:  # like bytes of the numbers go together, and those compress
        data = zlib.compress(np.frombuffer(data, "u1").reshape(-1, 8).T.tobytes(), 1)
    return f"{'x'.join(map(str, array.shape))}:{base64.b64encode(data).decode()}"


def _array_from_text(value: str) -> Array:
    sizes, _, text = value.partition(":")
    shape, data = [int(size) for size in sizes.split("x")], base64.b64decode(text, validate=True)
    if math.prod(shape) >= LARGE:
        data = zlib.decompressobj().decompress(data, min(8 * math.prod(shape), MAX_STATE_BYTES))
        data = np.frombuffer(data, "u1").reshape(8, -1).T.tobytes()
    return np.frombuffer(data, "<f8").reshape(shape).astype(float)


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "items": dict,
    "array": _array_from_text,
    "prior": lambda parts: Prior.of(*parts),
}
