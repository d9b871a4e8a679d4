"""The saved form of a learner: versioned JSON, with no pickle and no code in it."""

import os
from typing import Any

from .files import StateError, dumps, loads, read, write
from .schema import SavedLearner, State

__all__ = ["SavedLearner", "State", "StateError", "from_bytes", "load", "save", "to_bytes"]


def save(state: State, path: str | os.PathLike[str]) -> None:
    write(SavedLearner.of(state), path)


def load(path: str | os.PathLike[str], own: dict[str, Any]) -> State:
    return read(SavedLearner, path).restored(own)


def to_bytes(state: State) -> bytes:
    return dumps(SavedLearner.of(state))


def from_bytes(data: bytes, own: dict[str, Any]) -> State:
    return loads(SavedLearner, data).restored(own)
