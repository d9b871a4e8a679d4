"""`ebayes run`: read, decide, write, and keep the state in step with the output."""

import gc
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

import click

from ..decision import BadRow
from ..learner import ChangeWarning, MisfitWarning
from ..state import Envelope, described
from . import checkpoints, models, stopping, summary
from .progress import Learnt, Note, Tally, plan
from .reading import BadCell, Batch, Columns, Roles, Source, folded
from .request import Request
from .sinks import sink_for

BAR = 1000  # steps
NEWS = MisfitWarning, ChangeWarning
UNREADABLE = ValueError, EOFError, OSError, NotImplementedError, zlib.error


def run(request: Request) -> int:
    """Gives the exit status."""
    with ExitStack() as stack:
        piped = request.file == "-"
        file = stack.enter_context(open(0 if piped else request.file, "rb", closefd=not piped))
        request.check(file)
        if request.state:
            stack.enter_context(checkpoints.locked(request.state))
        with _blaming(request.file):
            source = Source(file, request.file, request.dialect)
        try:
            job = Run(request, source)
        except Learnt as learnt:
            click.echo(f"{request.file}: {learnt}", err=True)
            return 0
        if source.live and not request.quiet and job.model.role != "key":
            for news in NEWS:  # a stream may never reach its summary
                warnings.simplefilter("always", news)
        # A block is many small lists, which the collector would walk again and again.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(500_000)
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
        with _blaming(source.name):
            self.batches = source.batches()
            self.first = next(filter(None, self.batches), source.empty())
            roles = _inherited(request.roles, self.note, model, source)
            self.columns = Columns(source, self.first, roles)
        roles = self.columns.roles
        self.model = model or models.fresh(request, roles)
        models.check_against(self.model, request, roles)
        self.sink = sink_for(source, request.output, self.columns.decimal or ".")
        self.sink.resumed, self.note.roles = model is not None, roles
        if source.live:
            self.note = Note(roles=roles, files=self.note.places)
        elif state:
            self._resume()
        self.earlier = self.note.job.done.rows if self.note.job else 0
        if roles.weight and not (source.live or roles.label):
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
        request, name = self.request, _name(self.source.name)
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
        recipe = request.recipe(described(self.model.loss), self.note.roles, sink.format)
        with _blaming(self.source.name):
            self.note, again = plan(self.note, self.source, sink, recipe, now)
        self.batches, self.first = self.source.batches(), self.source.empty()
        assert self.note.job is not None
        if again:
            before = Envelope.from_bytes(self.note.job.before.encode(), str(request.state))
            self.model = models.restored(before, request.own | {"loss": self.model.loss})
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
        with _blaming(self.source.name):
            for batch in chain([self.first], self.batches):
                if batch and (old := self.earlier - self.tally.rows) > 0:
                    self.tally.add(batch[:old])
                    batch = batch[old:]
                yield batch or None
        if not self.decided and not (self.note.job and self.note.job.finished):
            yield self.source.empty()

    def _take(self, batch: Batch) -> None:
        try:
            added = self.model.decide(self.columns.read(batch), self.columns.roles.columns)
        except BadRow as bad:
            if self.source.live and bad.index:  # the rows before it cannot be had again
                self._take(batch[: bad.index])
            column = "" if isinstance(bad, BadCell) else f"{self.columns.blame(bad)}: "
            place = f"{_name(self.source.name)}: {batch.place(bad.index)}"
            headed = self.source.header is not None
            top = isinstance(bad, BadCell) and not (bad.index or self.decided or self.earlier)
            hint = " (if the header is further down, give --skip)" if top and headed else ""
            raise ValueError(f"{place}, {column}{bad.cause}{hint}") from None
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


def _inherited(given: Roles, note: Note, model: models.Decider | None, source: Source) -> Roles:
    """A saved state supplies the roles that are not given, and keeps to its own columns."""
    if model is None:
        return given
    saved = note.roles.columns or tuple(name for name in model.own_names if isinstance(name, str))
    present = set(map(folded, saved)) <= set(map(folded, source.names))
    columns = given.columns
    if saved and present:
        if columns and sorted(map(folded, columns)) != sorted(map(folded, saved)):
            raise ValueError(f"the state has learnt from {', '.join(map(repr, saved))}")
        columns = saved
    elif not columns and source.headed and saved != ("column1",):
        columns = saved
    others = note.roles.others | {role: name for role, name in given if name is not None}
    return Roles.model_validate(others | {"columns": columns})


def _name(file: str) -> str:
    return "standard input" if file == "-" else file


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise ValueError(f"{_name(file)}: {error}") from None
