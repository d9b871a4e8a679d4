"""How far each file was learnt: the note that `--state` keeps beside the learner.

A file is known by a digest of the rows already learnt, so it may grow, or be mended further down.
The note also keeps the learner from before the last file, so that an output which was lost can be
made again, without any row counting twice.
"""

import hashlib
from collections.abc import Iterable
from operator import not_
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from .reading import Batch, Roles, Source
from .sinks import Mark, Sink

HEAD = 100  # rows; fewer than these may well be alike in two files
REMEMBERED = 1000  # files


class Place(BaseModel, defer_build=True):
    """The first `rows` rows of a file, and the output up to there."""

    name: str
    rows: int = 0
    head_rows: int = 0
    head: str = Mark().sha256  # of the first `head_rows`
    sha256: str = Mark().sha256
    output: Mark | None = Mark()


class Job(BaseModel, defer_build=True):
    """One pass over a file's new rows, however many runs it takes."""

    before: str  # the saved learner at `start`
    recipe: str
    start: Place
    done: Place
    finished: bool = False
    delivered: bool = True  # False if rows were learnt whose output could not be written


class Note(BaseModel, defer_build=True):
    roles: Roles = Roles()
    files: list[Place] = []
    job: Job | None = None
    interval: float = Field(default=0.0, exclude_if=not_)  # its level, or 0 for none

    @property
    def places(self) -> list[Place]:
        return [*self.files, *([self.job.done] if self.job else [])]


class Tally:
    """Digests of the rows so far."""

    def __init__(self) -> None:
        self.rows, self.head, self.digest = 0, hashlib.sha256(), hashlib.sha256()

    def add(self, batch: Batch) -> None:
        if self.rows < HEAD:
            self.head.update(batch[: HEAD - self.rows].content())
        self.digest.update(batch.content())
        self.rows += len(batch)

    def place(self, name: str, output: Mark | None) -> Place:
        head, digest = self.head.hexdigest(), self.digest.hexdigest()
        first: dict[str, Any] = {"head_rows": min(self.rows, HEAD), "head": head}
        return Place(name=name, rows=self.rows, sha256=digest, output=output, **first)


class Learnt(Exception):
    """Every row of the file is in the state, and their decisions cannot be made again."""


def plan(note: Note, source: Source, sink: Sink, recipe: str, now: str) -> tuple[Note, bool]:
    """The note with this run's job, and whether to go back to the learner at the job's start.

    The run goes on from `job.done`, and the sink is left ready to go on from there.
    """
    job, name = note.job, Path(source.name).name
    place, more = _recognise(note, source, name)
    if job and place is job.done and not (job.finished and more):
        intact = sink.holds(place.output) if sink.named else not sink.blank
        if intact and job.delivered and job.recipe == recipe:
            return note, False
    elif not (job and place is job.start):
        if place and not more:
            raise Learnt(f"All {place.rows:,} rows were learnt before, so nothing was written.")
        files = [other for other in note.places if other is not place and other.rows]
        start = _continued(place or Place(name=name), sink)
        job = Job(before=now, recipe=recipe, start=start, done=start)
        return note.model_copy(update={"files": files[-REMEMBERED:], "job": job}), False
    start = _continued(job.start, sink)
    job = Job(before=job.before, recipe=recipe, start=start, done=start)
    return note.model_copy(update={"job": job}), True


def _continued(place: Place, sink: Sink) -> Place:
    """Decisions from before the job cannot be made again, so their file is never overwritten."""
    if not (sink.path and sink.named) or sink.holds(place.output) or not place.rows:
        return place
    if not sink.blank:
        raise ValueError(
            f"its first {place.rows:,} rows were decided in an earlier run, and the rest cannot "
            f"be added to {sink.path}: give another --output"
        )
    return place.model_copy(update={"output": Mark(name=sink.path.name)})


def _recognise(note: Note, source: Source, name: str) -> tuple[Place | None, bool]:
    """The furthest place that this file has reached before, and whether it has rows beyond."""
    job, places = note.job, note.places
    unfinished = job.done if job and not job.finished else None
    places = [p for p in places if p.name == name or p.rows >= HEAD or p is unfinished]
    heads, _ = _digests(source, (p.head_rows for p in places))
    alike = [p for p in places if heads.get(p.head_rows) == p.head]
    starts = [job.start] if job and unfinished and unfinished.name == name else []
    digests, seen = _digests(source, (p.rows for p in alike + starts))
    same = [p for p in alike if digests.get(p.rows) == p.sha256 and (p.rows or p.name == name)]
    # A file that was mended after its run had stopped is taken again from the job's start.
    same += [p for p in starts if digests.get(p.rows) == p.sha256]
    if same:
        place = max(same, key=lambda p: p.rows)
        return place, seen > place.rows
    if changed := [p for p in alike if p.name == name and p.rows >= HEAD]:
        raise ValueError(
            f"it has changed within the {changed[-1].rows:,} rows that the state has learnt from "
            "it: use a new --state, or rename the file if all its rows are new"
        )
    return None, True


def _digests(source: Source, counts: Iterable[int]) -> tuple[dict[int, str], int]:
    """The digest of the first n rows for each count n, and the rows seen: more, if there are."""
    wanted, found, tally = sorted(set(counts)), {0: Mark().sha256}, Tally()
    if not wanted:
        return found, 0
    for batch in filter(None, source.batches()):
        while wanted and (short := wanted[0] - tally.rows) <= len(batch):
            tally.add(batch[:short])
            found[wanted.pop(0)], batch = tally.digest.hexdigest(), batch[short:]
        tally.add(batch)
        if not wanted and tally.rows > max(found):
            break
    return found, tally.rows
