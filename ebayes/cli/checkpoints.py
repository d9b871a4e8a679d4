"""The state file of a run: held by one run at a time, and written now and then."""

import glob
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import filelock

from ..state import Envelope
from . import building, models
from .progress import Note

LEAST_WORK = 10  # times what a checkpoint took, before the next


class Checkpoints:
    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds
        self._next = time.monotonic() + seconds

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def write(self, model: models.Decider, note: Note) -> None:
        start = time.monotonic()
        Envelope.of(model.inner, note.model_dump(mode="json")).write(self.path)
        end = time.monotonic()
        self._next = end + max(self.seconds, LEAST_WORK * (end - start) * bool(self.seconds))


def read(path: Path, own: dict[str, Any]) -> tuple[models.Decider, Note]:
    saved = Envelope.read(path)
    return building.restored(saved, own), Note.model_validate(saved.note or {})


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Two runs on one state would each undo what the other learnt."""
    target = path.resolve()
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        held = lock.acquire()
    except filelock.Timeout:
        raise ValueError(f"{path} is in use by another run") from None
    with held:
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 32}.tmp"):
            draft.unlink()  # left by a run that was killed as it saved
        yield
