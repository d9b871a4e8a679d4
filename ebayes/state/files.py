"""Writing a saved form atomically, and reading it back checked."""

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ..data.settings import MAX_STATE_BYTES

VERSION = 1


class StateError(ValueError):
    """A saved file cannot be opened."""


class Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    format: ClassVar[str]  # of the models that make up a whole file


def dumps(saved: Saved, note: Any = None) -> bytes:
    """`note` is any JSON that the caller wants kept with the state; `peek` gives it back."""
    content = {"state": saved.model_dump(mode="json")} | ({} if note is None else {"note": note})
    head = {"format": saved.format, "version": VERSION, "sha256": _digest(content)}
    return json.dumps(head | content, separators=(",", ":")).encode()


def loads[Form: Saved](form: type[Form], data: bytes, name: str = "the state") -> Form:
    envelope = _opened(data, name, form.format)
    try:
        return form.model_validate(envelope.get("state"))
    except ValidationError as error:
        raise StateError(f"{name} is damaged: {error}") from None


def peek(data: bytes, name: str = "the state") -> tuple[str, Any]:
    """The format and the note of a checked file."""
    envelope = _opened(data, name, None)
    return envelope["format"], envelope.get("note")


def _opened(data: bytes, name: str, wanted: str | None) -> dict[str, Any]:
    _within_limit(len(data), name)
    try:
        envelope = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise StateError(f"{name} is truncated, or is not JSON: {error}") from None
    found = envelope.get("format") if isinstance(envelope, dict) else None
    if not isinstance(found, str) or wanted not in (None, found):
        raise StateError(f"{name} is not a saved {wanted or 'state'}: its format is {found!r}")
    version = envelope.get("version")
    if isinstance(version, int) and version > VERSION:
        raise StateError(f"{name} has version {version}, newer than this ebayes reads ({VERSION})")
    content = {key: envelope[key] for key in envelope.keys() - {"format", "version", "sha256"}}
    if version != VERSION or envelope.get("sha256") != _digest(content):
        raise StateError(f"{name} was edited or damaged: its version or checksum does not match")
    return envelope


def write(saved: Saved, path: str | os.PathLike[str], note: Any = None) -> None:
    """The file at `path` is always whole: the earlier one until the new one is on disk."""
    data, target = dumps(saved, note), Path(path).resolve()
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


def read[Form: Saved](form: type[Form], path: str | os.PathLike[str]) -> Form:
    _within_limit(os.path.getsize(path), path)
    return loads(form, Path(path).read_bytes(), str(path))


def _within_limit(size: int, path: object) -> None:
    if size > MAX_STATE_BYTES:
        raise StateError(f"{path} has {size:,} bytes; the limit for a state is {MAX_STATE_BYTES:,}")


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
