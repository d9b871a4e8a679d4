"""A frequency table has no last row that a schedule could wait for, so its step runs on demand."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ..drift import Monitor
from ..model import Model, Options
from .buffer import Buffer

FREE_FITS = 32  # past these, a table that is asked about row by row is refitted only as it grows


@dataclass
class Asked:
    """What has been fitted on demand since the table began."""

    fits: int = 0
    rows: int = 0
    model: Model | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """A learner at a moment when its latest rows may be a table. Any thread may ask it."""

    options: Options
    scheduled: Model
    buffer: Buffer
    n: float
    monitor: Monitor
    asked: Asked = field(default_factory=Asked)

    @cached_property
    def evident(self) -> bool:
        return self.monitor.holds_table

    @cached_property
    def fitted(self) -> Model:
        model, held = self.scheduled, self.buffer.rows()
        return refitted(
            self.options, model.absorbing(self.options, held) if held else model, self.n
        )

    @cached_property
    def model(self) -> Model:
        """The one that answers questions."""
        asked, rows = self.asked, self.monitor.table
        if not self.evident:
            return self.scheduled
        if asked.fits < FREE_FITS or rows >= asked.rows * self.options.schedule.ratio:
            asked.fits, asked.rows, asked.model = asked.fits + 1, rows, self.fitted
            return self.fitted
        return max(asked.model or self.scheduled, self.scheduled, key=_last_step)


def refitted(options: Options, model: Model, n: float) -> Model:
    """After a further step at its stage. Fits of a part of a table are no start for the whole."""
    steps = model.steps[:-1] if _last_step(model) == n else model.steps
    # The count of batches seeds the search, and depends on the order of the table's rows.
    start = replace(model, j=max(model.j - 1, 0), fits=None, steps=steps, batches=0)
    again = start.stepping(options, n, ordered=False)
    return replace(again, batches=model.batches) if _last_step(again) == n else model


def _last_step(model: Model) -> float:
    return model.steps[-1].n if model.steps else 0.0
