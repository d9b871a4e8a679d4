"""Arrays and settings as JSON."""

import base64
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from ..data import Array, Settings
from ..data.settings import MAX_STATE_BYTES
from ..prior import Prior
from .files import StateError

LARGE = 64  # numbers; from this many on, an array is compressed


def _array_to_text(array: Array) -> str:
    data = np.asarray(array, "<f8").tobytes()
    if array.size >= LARGE:  # like bytes of the numbers go together, and those compress
        data = zlib.compress(np.frombuffer(data, "u1").reshape(-1, 8).T.tobytes(), 1)
    return f"{'x'.join(map(str, array.shape))}:{base64.b64encode(data).decode()}"


def _array_from_text(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    sizes, _, text = str(value).partition(":")
    shape, data = [int(size) for size in sizes.split("x")], base64.b64decode(text, validate=True)
    if math.prod(shape) >= LARGE:
        try:
            data = zlib.decompressobj().decompress(data, min(8 * math.prod(shape), MAX_STATE_BYTES))
        except zlib.error as error:
            raise ValueError(error) from None
        data = np.frombuffer(data, "u1").reshape(8, -1).T.tobytes()
    return np.frombuffer(data, "<f8").reshape(shape).astype(float)


# The shape, then little-endian float64 in base64: exact, and a third the size of decimals.
Floats = Annotated[Any, PlainValidator(_array_from_text), PlainSerializer(_array_to_text)]


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "items": dict,
    "array": _array_from_text,
    "prior": lambda parts: Prior.of(*parts),
}


def described(value: Any) -> Any:
    """A setting or a name as JSON. The user's own code is only named, as {"own": name}."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (tuple, list):
        return [described(item) for item in value]
    if isinstance(value, dict):
        return {"items": [described(pair) for pair in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": _array_to_text(value)}
    if isinstance(value, Prior):
        return {"prior": described([value.family, value.weights, value.theta, value.ids])}
    if isinstance(value, Settings):
        settings = {name: described(item) for name, item in value}
        return {"kind" if _built_in(type(value)) else "own": type(value).__name__, **settings}
    return {"own": getattr(value, "__name__", type(value).__name__)}


def rebuilt(description: Any, name: str) -> Any:
    if isinstance(description, list):
        return tuple(rebuilt(item, name) for item in description)
    if not isinstance(description, dict):
        return description
    if "own" in description:
        raise StateError(
            f"the saved {name} uses your own code ({description['own']}), which is never stored: "
            f"pass it again, as {name}=..."
        )
    if "kind" not in description:
        ((form, content),) = description.items()
        return _READERS[form](rebuilt(content, name))
    settings = {key: rebuilt(item, name) for key, item in description.items() if key != "kind"}
    for kind in _kinds(Settings):
        if kind.__name__ == description["kind"].replace("Rich", "KMeansEM") and _built_in(kind):
            return kind.model_validate(settings)
    raise StateError(
        f"the saved {name} is a {description['kind']}, which this ebayes does not have"
    )


def same_but_for_code(a: Any, b: Any) -> bool:
    """Do two descriptions agree? The user's own code may have been renamed."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_but_for_code(a[k], b[k]) for k in a if k != "own")
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_but_for_code, a, b, strict=True))
    return bool(a == b)


def _built_in(kind: type) -> bool:
    return kind.__module__.startswith("ebayes.")


def _kinds(base: type[Settings]) -> Iterator[type[Settings]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)
