"""What a saved learner holds."""

import math
from typing import Any, ClassVar, NamedTuple

from ..data import Rows
from ..decision import Reader, Rule
from ..drift import Change, Monitor
from ..fitting import Fits
from ..model import Model, Options
from ..regret import Ledger
from .files import Saved, StateError
from .parts import (
    SavedCells,
    SavedFits,
    SavedMonitor,
    SavedRows,
    SavedSample,
    SavedShard,
    SavedStep,
    saved_summary,
)
from .values import described, rebuilt, same_but_for_code

PLAIN = ("batches", "j", "next_id", "warned", "since")  # of a model, saved as they are


class State(NamedTuple):
    options: Options
    model: Model
    pending: Rows | None = None
    n: float = 0.0
    skipped: int = 0
    ledger: Ledger = Ledger()
    monitor: Monitor = Monitor()


class SavedLearner(Saved):
    format: ClassVar = "ebayes learner"

    options: dict[str, Any]
    family: Any  # as the first row settled it, if the user did not
    dimension: int | None
    columns: list[Any] | None
    n: float
    skipped: int
    ledger: tuple[float, float, int]
    threshold: float | None  # None once no stage is left
    batches: int
    steps: list[SavedStep]
    pool: SavedFits | None
    summary: SavedCells | SavedSample | None
    pending: SavedRows | None
    j: int
    next_id: int
    warned: bool
    since: float
    changes: list[tuple[int | float, int | float]]
    aside: SavedShard | None
    borrowed: SavedRows | None
    monitor: SavedMonitor

    @classmethod
    def of(cls, state: State) -> SavedLearner:
        model, reader = state.model, state.model.reader
        columns = described(reader.columns)
        try:
            rebuilt(columns, "columns")
        except StateError:
            raise StateError(
                f"only text and numbers can be saved as column names: {reader.columns}"
            ) from None
        return cls(
            options={name: described(value) for name, value in state.options},
            family=None if state.options.family else described(reader.family),
            dimension=reader.dimension,
            columns=columns,
            n=state.n,
            skipped=state.skipped,
            ledger=state.ledger,
            threshold=None if math.isinf(model.threshold) else model.threshold,
            **{name: getattr(model, name) for name in PLAIN},
            steps=[SavedStep.of(step) for step in model.steps],
            pool=None if model.fits is None else SavedFits(**vars(model.fits)),
            summary=None if model.summary is None else saved_summary(model.summary),
            pending=None if state.pending is None else SavedRows.of(state.pending),
            changes=list(model.changes),
            aside=None if model.aside is None else SavedShard.of(model.aside),
            borrowed=None if model.borrowed is None else SavedRows.of(model.borrowed),
            monitor=SavedMonitor.of(state.monitor),
        )

    def restored(self, own: dict[str, Any]) -> State:
        options = restored_options(self.options, own)
        family = options.family or rebuilt(self.family, "family")
        steps = tuple(step.restored(family) for step in self.steps)
        reader = Reader(family, self.dimension, rebuilt(self.columns, "columns"))
        rule = Rule(options.method.initial, options.loss, reader)
        if steps:
            rule = Rule(steps[-1].prior, options.loss, reader, steps[-1].resolution)
        model = Model(
            rule,
            math.inf if self.threshold is None else self.threshold,
            None if self.summary is None else self.summary.restored(family),
            None if self.pool is None else Fits(**dict(self.pool)),
            steps,
            changes=tuple(Change(*change) for change in self.changes),
            aside=None if self.aside is None else self.aside.restored(family),
            borrowed=None if self.borrowed is None else self.borrowed.restored(),
            **{name: getattr(self, name) for name in PLAIN},
        )
        pending = None if self.pending is None else self.pending.restored()
        ledger, monitor = Ledger(*self.ledger), self.monitor.restored(family)
        return State(options, model, pending, self.n, self.skipped, ledger, monitor)


def restored_options(saved: dict[str, Any], own: dict[str, Any]) -> Options:
    """What the user passes again must be what was saved; only the loss may be another."""
    own = {name: value for name, value in own.items() if value is not None}
    for name, value in own.items():
        fixed = name != "loss" and saved.get(name) is not None
        if fixed and not same_but_for_code(described(value), saved[name]):
            raise StateError(f"{name}={value!r} is not the saved {name}, {saved[name]}")
    rest = {name: rebuilt(value, name) for name, value in saved.items() if name not in own}
    return Options(**rest, **own)
