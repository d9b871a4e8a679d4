"""The file around a saved state: its version and checksum, and writing it atomically."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from ..data.settings import MAX_STATE_BYTES
from .migrations import MIGRATIONS, Json
from .tags import Format
from .values import StateError, unreadable

VERSION = len(MIGRATIONS) + 1
type Where = str | os.PathLike[str]


class Saveable:
    """Whatever has a file of its own."""

    __slots__ = ()
    format: ClassVar[Format]

    def save(self, path: Where) -> None:
        """Write versioned JSON, atomically. The user's own code is not stored."""
        Envelope.of(self).write(path)

    @classmethod
    def load(cls, path: Where, **own: Any) -> Self:
        """Continue as if never stopped. Pass your own code again, as `loss=`, `family=`, …"""
        return Envelope.read(path).restored(cls, own)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return Envelope.of(self).to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes, **own: Any) -> Self:
        return Envelope.from_bytes(data).restored(cls, own)

    def _described(self) -> Json:
        raise NotImplementedError

    @classmethod
    def _restored(cls, saved: Json, own: dict[str, Any]) -> Self:
        raise NotImplementedError


class Envelope(NamedTuple):
    """A file's content, in today's format."""

    format: str
    state: Json
    note: Any = None  # any JSON that the caller wants kept with the state
    name: str = "the state"

    @classmethod
    def of(cls, model: Saveable, note: Any = None) -> Envelope:
        return cls(model.format, model._described(), note)

    def restored[T: Saveable](self, kind: type[T], own: dict[str, Any]) -> T:
        if self.format != kind.format:
            cause = f"its format is {self.format!r}"
            raise StateError(f"{self.name} is not a saved {kind.format}: {cause}")
        try:
            return kind._restored(self.state, own)
        except (LookupError, AttributeError) as error:
            raise unreadable(repr(error)) from error

    def to_bytes(self) -> bytes:
        content = {"state": self.state} | ({} if self.note is None else {"note": self.note})
        head = {"format": self.format, "version": VERSION, "sha256": _digest(content)}
        return json.dumps(head | content, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the state") -> Envelope:
        _within_limit(len(data), name)
        try:
            whole = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise StateError(f"{name} is truncated, or is not JSON: {error}") from None
        if not (
            isinstance(whole, dict) and str(format := whole.pop("format", "")).startswith("ebayes")
        ):
            raise StateError(f"{name} is not a saved ebayes learner or estimator")
        version, digest = whole.pop("version", None), whole.pop("sha256", None)
        if isinstance(version, int) and version > VERSION:
            raise StateError(
                f"{name} is from a newer release of ebayes: it has version {version}, newer than "
                f"the {VERSION} that this one reads. Upgrade ebayes to open it"
            )
        if version not in range(1, VERSION + 1) or digest != _digest(whole):
            raise StateError(
                f"{name} was edited or damaged: its version or checksum does not match"
            )
        try:
            state, note = whole["state"], whole.get("note")
            for migrate in MIGRATIONS[int(version) - 1 :]:
                state, note = migrate(format, state, note)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            raise StateError(f"{name} was edited or damaged: {error!r}") from error
        return cls(format, state, note, name)

    def write(self, path: Where) -> None:
        """The file at `path` is always whole: the earlier one until the new one is on disk."""
        data, target = self.to_bytes(), Path(path).resolve()
        _within_limit(len(data), path)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def read(cls, path: Where) -> Envelope:
        _within_limit(os.path.getsize(path), path)
        return cls.from_bytes(Path(path).read_bytes(), str(path))


def _within_limit(size: int, path: object) -> None:
    if size > MAX_STATE_BYTES:
        raise StateError(f"{path} has {size:,} bytes; the limit for a state is {MAX_STATE_BYTES:,}")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
