"""`ebayes run`: read, decide, write, and keep the state in step with the output."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import click

from ..decision import BadRow
from ..learner import ChangeWarning, MisfitWarning
from ..state import Envelope, described
from . import building, checkpoints, checks, inheritance, models, stopping, summary
from .opening import UNREADABLE, blaming, located, name_of, opened
from .progress import Learnt, Note, Tally, plan
from .reading import Batch, Columns, Source
from .request import Request
from .sinks import sink_for

BAR = 1000  # steps
NEWS = MisfitWarning, ChangeWarning


def run(request: Request) -> int:
    """Gives the exit status."""
    checks.stream(request)
    with opened(request) as source:
        try:
            job = Run(request, source)
        except Learnt as learnt:
            click.echo(f"{request.file}: {learnt}", err=True)
            return 0
        if source.live and not request.quiet and job.model.role != "key":
            for news in NEWS:  # a stream may never reach its summary
                warnings.simplefilter("always", news)
        status = job.go()
    job.conclude(status)
    return status


class Run:
    def __init__(self, request: Request, source: Source) -> None:
        self.request, self.source, self.tally = request, source, Tally()
        self.decided, self.unsaved, state = 0, False, request.state
        self.checkpoints = state and checkpoints.Checkpoints(state, request.checkpoint)
        model, self.note = None, Note()
        if state and state.exists():
            model, self.note = checkpoints.read(state, request.own)
        with blaming(source.name):
            self.batches = source.batches()
            self.first = next(filter(None, self.batches), source.empty())
            roles = inheritance.roles(request, self.note, model, source)
            self.columns = Columns(source, self.first, roles)
        roles = self.columns.roles
        self.model = model or building.fresh(request, roles)
        inheritance.check(self.model, request, roles, self.note)
        if request.interval is not None:
            self.note.interval = request.interval
        self.sink = sink_for(source, request.output, self.columns.decimal or ".")
        self.sink.resumed, self.note.roles = model is not None, roles
        if source.live:
            self.note = Note(roles=roles, files=self.note.places, interval=self.note.interval)
        elif state:
            self._resume()
        self.earlier = self.note.job.done.rows if self.note.job else 0
        self.columns.categories |= self.model.categories
        # Read ahead, a row would be in its own unit's history.
        if roles.weight and not (source.live or roles.label or roles.unit):
            self.model.ahead = self._read_ahead()
            self.batches, self.first = source.batches(), source.empty()

    def go(self) -> int:
        """Take every row, or stop between batches. Either way the state matches the output."""
        hidden = self.request.quiet or self.source.live or not sys.stderr.isatty()
        hidden = hidden or (self.request.output is None and sys.stdout.isatty())
        bar = click.progressbar(length=BAR, label="Deciding", file=sys.stderr, hidden=hidden)
        with stopping.deferred() as signals, bar:
            try:
                for batch in self._batches():
                    if signals:
                        break
                    if batch is not None:
                        self._take(batch)
                    if self.unsaved and self.checkpoints and self.checkpoints.due:
                        self._save()
                    if not hidden:
                        bar.update(round(BAR * self.source.share_read) - bar.pos)
            except BaseException as error:
                self._abandon(error)
                raise
            self.sink.close(keep=True)
            if self.note.job and not signals:
                self.note.job.finished = True
            self._save()
        return 128 + signals[0] if signals else 0

    def conclude(self, status: int) -> None:
        request, name = self.request, name_of(self.source.name)
        if not request.quiet:
            used = ", ".join(map(repr, self.columns.roles.columns))
            lines = [*self.source.notes, f"Decided {self.decided:,} rows of {name}, from {used}."]
            if self.model.ahead:
                lines.append("They are a frequency table, so each was decided by the fit of all.")
            if self.earlier:
                lines.append(f"Its first {self.earlier:,} rows were decided in an earlier run.")
            if status:
                lines.append("Stopped." + " Run it again to go on." * bool(self.note.job))
            if not status or self.source.live:
                lines += summary.lines(self.model, from_file=not self.source.live)
            click.echo("\n".join(lines), err=True)
        if request.report and not (status and not self.source.live):
            summary.write_report(self.model, request.report, self.columns.roles.columns, name)

    def _resume(self) -> None:
        request, sink = self.request, self.sink
        now = self.model.inner.to_bytes().decode()
        recipe = request.recipe(
            described(self.model.loss), self.note.roles, sink.format, self.note.interval
        )
        with blaming(self.source.name):
            self.note, again = plan(self.note, self.source, sink, recipe, now)
        self.batches, self.first = self.source.batches(), self.source.empty()
        assert self.note.job is not None
        if again:
            before = Envelope.from_bytes(self.note.job.before.encode(), str(request.state))
            self.model = building.restored(before, request.own | {"loss": self.model.loss})
        if self.note.job.done is self.note.job.start and self.note.job.start.rows:
            self._save()  # so that a half-written output is known for this job's own

    def _read_ahead(self) -> models.Decider | None:
        """The rows above one row of a frequency table are no sample to decide it by."""
        ahead, old = self.model.copied(), self.earlier
        with warnings.catch_warnings(action="ignore"), suppress(*UNREADABLE):  # `go` will tell
            for batch in filter(None, self.source.batches()):
                batch, old = batch[old:], max(old - len(batch), 0)
                if batch:
                    values = self.columns.read(batch)
                    ahead.learn(ahead.frame(values, self.note.roles.columns), values)
                    if not (ahead.learners and all(each.holds_table for each in ahead.learners)):
                        return None
            grown = ahead.counts[0] > self.model.counts[0]
            return ahead if grown and all(each.steps for each in ahead.learners) else None
        return None

    def _batches(self) -> Iterator[Batch | None]:
        """Those that are new. If none is, an empty one, to write the header or cut a torn line."""
        with blaming(self.source.name):
            for batch in chain([self.first], self.batches):
                if batch and (old := self.earlier - self.tally.rows) > 0:
                    self.tally.add(batch[:old])
                    batch = batch[old:]
                yield batch or None
        if not self.decided and not (self.note.job and self.note.job.finished):
            yield self.source.empty()

    def _take(self, batch: Batch) -> None:
        try:
            values = self.columns.read(batch)
            added = self.model.decide(values, self.columns.roles.columns, self.note.interval)
        except BadRow as bad:
            if self.source.live and bad.index:  # the rows before it cannot be had again
                self._take(batch[: bad.index])
            first = not (self.decided or self.earlier)
            raise located(bad, batch, self.columns, self.source, first) from None
        self.unsaved = True
        if self.note.job:
            self.tally.add(batch)
        self.sink.write(batch, added)
        self.decided += len(batch)

    def _abandon(self, error: BaseException) -> None:
        """A file can be read again, so its last checkpoint stands. A pipe's rows must be kept."""
        closed = isinstance(error, BrokenPipeError)
        with suppress(OSError):
            self.sink.close(keep=self.source.live)
        if self.note.job and closed:
            self.note.job.delivered = False
        if self.unsaved and (self.source.live or closed):
            self._save()

    def _save(self) -> None:
        if not self.checkpoints:
            return
        if (job := self.note.job) and self.unsaved:
            job.done = self.tally.place(job.start.name, self.sink.mark())
        self.checkpoints.write(self.model, self.note)
        self.unsaved = False
