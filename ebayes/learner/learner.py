"""The learner, as users see it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

from .. import drift
from ..data import Array, Rows, html_table
from ..decision import Posterior, Reader
from ..decision.features import recoded
from ..dependence import Dependence, Level, Markov
from ..families import Family
from ..losses import Loss
from ..model import Model, Options, Truth, check_alike, merged, plain, regret_of
from ..prior import Prior
from ..regression import MOST_UNITS, effects
from ..regret import Ledger, Regret
from ..schedule import Schedule
from ..state import Format, Saveable, State, described_state, restored_state
from ..step import Method, Step
from ..summary import Summary
from .singles import Singles


class Learner(Singles, Saveable):
    """Learns the mixing distribution from unlabelled rows, and acts by the Bayes rule against it.

    When `detector` finds that the stream has changed, learning starts again from the change. It may
    be None, or any river drift detector. With a `half_life`, in rows, old rows fade as well.

    With `dependence="auto"` it finds regimes, a moving level or a season in the order of the rows.
    `dependence.Markov()` or `dependence.Level()` forces one, and None takes rows as independent.

    A row's weight `w` is a number of equal rows. For survey or importance weights, whose scale
    means nothing, give `frequencies=False`.

    Rows may bring `features=` and a `unit=`, and each then has a prior of its own. Its se, exposure
    or trials is a feature too where that pays, unless `known_as_feature` is False. At most
    `max_units` units are kept, and none that has not been seen for `max_unit_age` rows.

    A call that fails leaves the learner as it was. Other threads may predict while one learns.

    >>> import numpy as np
    >>> learner, rng = Learner(), np.random.default_rng(0)
    >>> learner.learn_many(rng.normal(rng.choice([0, 6], 1000)))
    >>> learner.steps[-1].order, round(learner.predict_one(4.5))
    (2, 6)
    """

    format = Format.LEARNER

    def __init__(
        self,
        family: Family | None = None,
        loss: Loss | None = None,
        schedule: Schedule | None = None,
        seed: int = 0,
        *,
        method: Method | None = None,
        resolution: float | None = None,
        detector: Any = drift.DEFAULT,
        half_life: float | None = None,
        frequencies: bool = True,
        dependence: Literal["auto"] | Markov | Level | None = "auto",
        known_as_feature: bool = True,
        max_units: int = MOST_UNITS,
        max_unit_age: int | None = None,
    ) -> None:
        given = {"family": family, "loss": loss, "schedule": schedule, "method": method}
        settings: dict[str, Any] = {name: v for name, v in given.items() if v is not None}
        options = Options(
            **settings,
            seed=seed,
            resolution=resolution,
            detector=detector,
            half_life=half_life,
            frequencies=frequencies,
            dependence=dependence,
            known_as_feature=known_as_feature,
            max_units=max_units,
            max_unit_age=max_unit_age,
        )
        self.__setstate__(State(options, Model.of(options)))

    @classmethod
    def of(cls, options: Options) -> Learner:
        """A new learner with the options of another."""
        return cls.restored(State(options, Model.of(options)))

    # What has been learnt

    @property
    def n(self) -> float:
        """The rows learnt: their total weight, if weights are frequencies."""
        return plain(self._n)

    @property
    def n_current(self) -> float:
        """The weight of the rows since the last change, as far as a half-life has left it."""
        model = self._model if self.options.half_life is None else self._absorbed()
        return plain(model.size(self.options, self._n))

    @property
    def skipped(self) -> int:
        """How many rows were not learnt, since they were missing."""
        return self._skipped

    @property
    def family(self) -> Family | None:
        return self._model.reader.family

    @property
    def reader(self) -> Reader:
        """The family and the columns, as far as the rows have settled them."""
        return self._model.reader

    @property
    def holds_table(self) -> bool:
        """Are the latest rows taken for a frequency table?"""
        return self._table is not None and self._table.evident

    @property
    def loss(self) -> Loss:
        return self.options.loss

    @property
    def schedule(self) -> Schedule:
        return self.options.schedule

    @property
    def dependence(self) -> Dependence | None:
        """What is in force, with its parameters; None for independent rows."""
        return self._answering.dependence

    @property
    def prior(self) -> Prior | None:
        """Gₙ, or None before the first step."""
        return self._answering.rule.prior

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._answering.steps

    @property
    def changes(self) -> tuple[drift.Change, ...]:
        return self._model.changes

    @property
    def summary(self) -> Summary | None:
        """What is kept of the rows since the last change."""
        return self._absorbed().current

    @property
    def latest(self) -> Rows | None:
        """The latest rows in their order, with NaN for gaps, unless order is to mean nothing."""
        return self._absorbed().memory.turns

    @property
    def units(self) -> int:
        """How many are remembered."""
        return 0 if self._histories is None else len(self._histories.units)

    @property
    def cases(self) -> Rows | None:
        """A sample of the rows with their features and histories, if they have brought any."""
        rows = self._absorbed().cases.rows
        return rows and rows.with_features(len(self.reader.features))

    def effects(self) -> list[dict[str, Any]]:
        """What was learnt of each feature: one record for each level, or for a few values."""
        model = self._answering
        regression = model.rule.regression
        return effects(regression, self.reader.features, model.regressed if regression else None)

    def __repr__(self) -> str:
        family = type(self.family).__name__ if self.family else "no family yet"
        head = f"Learner({family}, {type(self.loss).__name__}): {self.n:,} rows"
        head += f", {self.skipped:,} skipped" * bool(self.skipped) + f", {len(self.steps)} steps"
        if self.changes:
            head += f", last changed at about row {self.changes[-1].start:,.0f}"
        if not self.steps:
            return head
        head += f", {self.dependence}" * bool(self.dependence)
        return f"{head}{'' if self.steps[-1].accepted else ', misfit'}\n{self.steps[-1].best}"

    def _repr_html_(self) -> str:
        head = repr(self).partition("\n")[0]
        return html_table(head, self.steps[-1].best.table() if self.steps else [])

    def table(self) -> list[dict[str, Any]]:
        """One record a step, ready for a data frame."""
        names = "j", "n", "delta", "distance", "accepted", "order", "c", "dependence"
        return [{name: getattr(step, name) for name in names} for step in self.steps]

    # Acting

    def predict_one(
        self,
        x: Any,
        *,
        se: Any = None,
        exposure: Any = None,
        trials: Any = None,
        features: Any = None,
        unit: Any = None,
    ) -> Any:
        """The Bayes action, were x the next row. For None, the action before that row is seen."""
        rule = self._model.rule  # a call is slow
        if self._table is not None or rule.dependence is not None or self._histories:
            rule = self.rule
        return rule.predict_one(
            x, se=se, exposure=exposure, trials=trials, features=features, unit=unit
        )

    def predict_many(self, X: Any, **known: Any) -> Array:
        return self.rule.predict_many(X, **known)

    def predict_proba_one(self, x: Any, **known: Any) -> dict[int, float]:
        """The posterior, as {atom id: probability}."""
        return self.rule.predict_proba_one(x, **known)

    def posterior(self, X: Any, **known: Any) -> Posterior:
        """What is believed of each row's θ, were it the next row."""
        return self.rule.posterior(X, **known).among(self._points())

    def posterior_one(self, x: Any, **known: Any) -> Posterior:
        return self.rule.posterior_one(x, **known).among(self._points())

    def _points(self) -> Callable[[], Summary | None]:
        """The summary as it is now, though it is worked out only if it is asked for."""
        model, held, options = self._model, self._buffer.rows(), self.options
        return lambda: (model.absorbing(options, held) if held else model).current

    # Learning; `process_one` and `learn_one` are in `Singles`

    def process_many(self, X: Any, *, w: Any = None, expected: bool = False, **known: Any) -> Any:
        """The same as `process_one` on each row in turn. The rows are taken all or not at all.

        With `expected`, the actions come paired with their posterior expected losses.
        """
        both = self.take(*self._model.reader.many(X, w, learn=True, **known), True, expected)
        return both if expected else both[0]

    def learn_many(self, X: Any, *, w: Any = None, **known: Any) -> None:
        self.take(*self._model.reader.many(X, w, learn=True, **known), act=False)

    def summarise_many(self, X: Any, *, w: Any = None, **known: Any) -> None:
        """Take in rows whose order means nothing, with few steps and no search for change.

        The rule lags behind them until the next row is learnt, or until `merge` or `pooled`.
        """
        self.take(*self._model.reader.many(X, w, learn=True, **known), act=False, ordered=False)

    # Putting streams together

    def merge(self, *others: Learner) -> Learner:
        """A new learner, after one step on all the rows of this one and of the others."""
        for other in others:
            if not isinstance(other, Learner):
                raise TypeError(f"only learners can merge, not a {type(other).__name__}")
            check_alike(self.options, other.options)
        every = (self, *others)
        n, skipped = sum(each._n for each in every), sum(each._skipped for each in every)
        ledger = Ledger(*map(sum, zip(*(each._ledger for each in every), strict=True)))
        model = merged(self.options, [each._absorbed() for each in every], n)
        d, features = model.reader.dimension or 1, model.reader.features
        each = [
            own.recoded(partial(recoded, old=one.reader.features, new=features), d)
            for one in every
            if (own := one._histories)
        ]
        histories = self.options.histories().joined(each, d) if each else None
        return self.restored(
            State(self.options, model, None, n, skipped, ledger, histories=histories)
        )

    def pooled(self) -> Learner:
        """A new learner over all the rows, those from before each change too."""
        return self.merge()

    # Regret

    def record(
        self, x: Any, action: Any, loss: float, *, expected: float | None = None, **known: Any
    ) -> None:
        """Note a loss that was paid, beside the loss that was `expected` of that action.

        By default that is what the rule expects of it now. Under a dependence, a late outcome
        needs the figure that came with its action.
        """
        if not math.isfinite(paid := float(loss)):
            raise ValueError(f"the loss paid for action {action!r} must be finite, not {loss}")
        if expected is None:
            (expected,) = self.rule.expected_losses(x, [action], **known).values()
        elif not math.isfinite(expected):
            raise ValueError(
                f"the expected loss of action {action!r} must be finite, not {expected}"
            )
        self._ledger = self._ledger.plus(paid, float(expected))

    def regret(self, truth: Truth = None) -> Regret:
        """Exact if the true G is given, and otherwise estimated.

        For a stream that changes, give {count: the G of the rows after that count}.
        """
        model = table.fitted if (table := self._table) and table.evident else self._absorbed()
        return regret_of(self.options, model, self._n, self._ledger, truth)

    # Saving

    def _described(self) -> dict[str, Any]:
        return described_state(self.__getstate__())

    @classmethod
    def _restored(cls, saved: dict[str, Any], own: dict[str, Any]) -> Self:
        return cls.restored(restored_state(saved, own))

    @classmethod
    def restored(cls, saved: State) -> Self:
        learner = object.__new__(cls)
        learner.__setstate__(saved)
        return learner
