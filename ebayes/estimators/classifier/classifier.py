"""Classification from few labels, under the user's costs."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from ...data import Array, Rows
from ...decision import BadRow
from ...families import Family
from ...fitting.geometry import SAMPLE, sampled
from ...losses import CostMatrix
from ...methods.k_means import KMeansEM
from ...regret import Ledger
from ...schedule import Schedule
from ...state import Estimator
from ...step import Method
from .. import frames
from ..base import MixtureEstimator, Row, given
from .decisions import Cost, Decisions
from .labels import MAX_CLASSES, SIZE, Labelled, Labels
from .panel import Panel
from .shift import shifted
from .votes import Votes

RARE = 4  # each of a class's first labels starts a fit, unless the classes are many
# The growth in the number of labels from one fit to the next, and the same once the store is full.
GROWTH, LATER_GROWTH = 1.15, 1.5
LONGEST = 4096  # labels between fits
AFTER_CHANGE = 0.25  # of its weight, what a label keeps when the stream changes


class MixtureClassifier(MixtureEstimator, base.Classifier):
    """Unlabelled rows shape a mixture, and labels name its components.

    `predict_one` is the action of least expected cost under `loss`; by default it is the most
    probable label. The other arguments are `Learner`'s.

    >>> model = MixtureClassifier()
    >>> rng = np.random.default_rng(0)
    >>> for value in rng.normal(rng.choice([0, 9], 200)):
    ...     model.learn_one({"x": value}, None)
    >>> model.learn_one({"x": 1.0}, "low"); model.learn_one({"x": 8.0}, "high")
    >>> model.predict_one({"x": -2.0}), model.predict_one({"x": 11.0})
    ('low', 'high')
    """

    tag = Estimator.CLASSIFIER

    def __init__(
        self,
        loss: CostMatrix | None = None,
        family: Family | None = None,
        schedule: Schedule | None = None,
        seed: int = 0,
        *,
        method: Method | None = None,
        detector: Any = "default",
        half_life: float | None = None,
    ) -> None:
        if not isinstance(loss, CostMatrix | None):
            raise TypeError(f"loss must be a losses.CostMatrix or None, not {loss!r}")
        self.loss = loss
        super().__init__(
            family, schedule, seed, method=method, detector=detector, half_life=half_life
        )

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        if self._by_panel:
            settings["method"] = KMeansEM()
            settings["schedule"] = self.schedule or Schedule(ratio=1.5)
        return settings

    @property
    def _by_panel(self) -> bool:
        """Users who name a family or a method get the Bayes rule of that mixture and no other."""
        return self.family is None and self.method is None

    def _start(self) -> None:
        self._labels = Labels(self.loss.labels if self.loss else ())
        self._model: Panel | Votes | None = None
        self._rule = self.learner.rule  # that the model was fitted under
        self._count = self._due = 0  # labels so far, and at the next fit
        self._fitted_at = 0.0  # the learner's count
        self._decisions, self._ledger = Decisions(self.loss, self.classes), Ledger()

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def classes(self) -> tuple[Hashable, ...]:
        """The cost matrix's labels, or else those seen so far."""
        return tuple(self._labels.index)

    @property
    def cost(self) -> Cost:
        return Cost(*(self._ledger.realised or (math.nan, math.nan, 0)))

    @property
    def shares(self) -> dict[int, dict[Hashable, float]]:
        """{atom id: {label: probability}} for the learner's atoms, once there are labels."""
        prior = self.learner.prior
        if prior is None or not self._count:
            return {}
        votes = Votes.fit(self.learner.rule, self._evidence(None)[0])
        return {
            atom: dict(zip(self.classes, row, strict=True))
            for atom, row in zip(prior.ids, votes.shares.tolist(), strict=True)
        }

    # Acting

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        return self._decisions.decide(self._belief(self._vector(x)))[0]

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        return dict(zip(self._labels.index, self._belief(self._vector(x)), strict=True))

    def expected_costs(self, x: Row) -> dict[Any, float]:
        """{action: what it is expected to cost for this row}."""
        costs = self._decisions.table @ self._belief(self._vector(x))
        return dict(zip(self._decisions.actions, costs.tolist(), strict=True))

    def predict_many(self, X: Any) -> Any:
        return self.assess_many(X)[0]

    def predict_proba_many(self, X: Any) -> Any:
        return frames.table(self._beliefs(X), self.classes, X)

    def assess_many(self, X: Any) -> tuple[Any, Any]:
        """Each row's action, and that action's expected cost."""
        return self._decisions.answers(
            [self._decisions.decide(belief) for belief in self._beliefs(X).tolist()], X
        )

    # Learning

    def learn_one(self, x: Row, y: Any = None, w: float | None = 1.0) -> None:
        """`y` is None for a row with no label."""
        w = 1.0 if w is None else w
        if y is None or (y := self._label(y)) is None:
            self._learn(x, w)
        else:
            belief = self._belief(values := self._vector(x))
            self._learn(x, w)
            if self.learner.rule is not self._rule:  # the row may have brought new columns
                values = self._vector(x)
            self._name(values, y, float(w), belief, self._decisions.decide(belief)[0])
        if self.learner.rule is not self._rule:
            self._fit()

    def label_one(self, x: Row, y: Any, w: float | None = 1.0, action: Any = None) -> None:
        """A late label for a row that has been learnt already, which is not counted again.

        `action` is the one that was taken, for `cost`; by default, the one that would be now.
        """
        w = 1.0 if w is None else w
        self.learner.rule.reader.one(x, w, learn=True)
        if action is not None and action not in self._decisions.actions:
            raise ValueError(f"{action!r} is not one of the actions {self._decisions.actions}")
        if (y := self._label(y)) is not None:
            if self.learner.rule.reader.dimension is None:
                self._learn(x, 0.0)  # settles the columns
            belief = self._belief(values := self._vector(x))
            action = self._decisions.decide(belief)[0] if action is None else action
            self._name(values, y, float(w), belief, action)

    def learn_many(self, X: Any, y: Any = None, w: Any = None) -> None:
        for row in self._batch(X, y, w):
            self.learn_one(*row)

    def process_many(self, X: Any, y: Any = None, w: Any = None, expected: bool = False) -> Any:
        """Act on each row and then learn from it. If `expected`, give the expected costs too."""
        decisions = []
        for x, label, weight in self._batch(X, y, w):
            decisions.append(self._decisions.decide(self._belief(self._vector(x))))
            self.learn_one(x, label, weight)
        answers = self._decisions.answers(decisions, X)
        return answers if expected else answers[0]

    # From rows to actions

    def _vector(self, x: Row) -> Array:
        values = self._values(x)
        return values if type(values) is np.ndarray else np.array([values])

    def _belief(self, x: Array) -> list[float]:
        if self._model is None:
            return [1 / len(self._labels.index) for _ in self._labels.index]
        return self._model.one(x)

    def _beliefs(self, X: Any) -> Array:
        x = self._rows(X).columns
        if self._model is None or not len(x):
            return np.full((len(x), len(self.classes)), 1 / max(len(self.classes), 1))
        return self._model.probabilities(x)

    # Labels

    def _label(self, y: Any, more: int = 0) -> Any:
        """The label, checked, or None for any mark of a missing one."""
        try:
            if y in self._labels.index:
                return y
        except TypeError:
            raise ValueError(f"a label must be hashable, unlike {y!r:.60}") from None
        if y is None or type(y).__name__ == "NAType" or y != y:
            return None
        if self.loss is not None:
            self.loss.check(y)
        if len(self._labels.index) + more >= MAX_CLASSES:
            raise ValueError(f"there may be at most {MAX_CLASSES} classes, and {y!r} is one more")
        return y.item() if isinstance(y, np.generic) else y

    def _batch(self, X: Any, y: Any, w: Any) -> Any:
        """(x, y, w) for each row, once all have been checked."""
        reader, rows = self._checked(X, w)
        labels = [None] * len(rows) if y is None else list(y)
        if len(labels) != len(rows):
            raise ValueError(f"there are {len(rows)} rows but {len(labels)} labels")
        new: set[Any] = set()
        for i, label in enumerate(labels):
            try:
                labels[i] = label = self._label(label)
                if label is not None and label not in self._labels.index and label not in new:
                    new.add(self._label(label, len(new)))
            except ValueError as error:
                raise BadRow(i, str(error)) from None
        return zip((given(reader, x) for x in rows.x), labels, rows.w.tolist(), strict=True)

    def _name(self, x: Array, y: Any, w: float, belief: list[float], action: Any) -> None:
        if not w or (x[0] != x[0] and np.isnan(x).all()):
            return
        labels = self._labels
        first = y not in labels.index
        index = labels.include(y)
        if first:
            self._decisions = Decisions(self.loss, self.classes)
        if belief:
            costs = self._decisions.costs[self._decisions.actions.index(action)]
            predicted = math.sumprod(costs[: len(belief)], belief)
            self._ledger = self._ledger.plus(costs[index], predicted, w)
        rare = len(labels.rows[index]) < (RARE if len(labels.rows) <= 16 else 1)
        labels.add(x, index, w)
        self._count += 1
        stale = self.learner.rule is not self._rule
        if self._model is not None and not stale:
            self._model.note(x, index, w)
        if rare or stale or self._count >= self._due:
            self._fit()

    def _fit(self) -> None:
        learner, labels = self.learner, self._labels
        if learner.changes and learner.changes[-1].n > self._fitted_at:
            labels.discount(AFTER_CHANGE)
            labels.stale = list(labels.totals)
        if self.half_life:
            labels.discount(0.5 ** ((learner.n - self._fitted_at) / self.half_life))
        self._rule, self._fitted_at = learner.rule, learner.n
        growth = GROWTH if self._count < SIZE else LATER_GROWTH
        self._due = min(math.ceil(self._count * growth), self._count + LONGEST)
        if not self._count:
            return
        last = self._model if isinstance(self._model, Panel) else None
        labelled, sample, typical = self._evidence(last)
        votes = Votes.fit(learner.rule, labelled)
        if self._by_panel:
            self._model = Panel.fit(votes, labelled, sample, typical, last, self._decisions.doubt)
        else:
            self._model = votes

    def _evidence(self, last: Panel | None) -> tuple[Labelled, Array, Array]:
        """The labels and a sample of the rows, reconciled as `shifted` describes."""
        labelled = self._labels.table(self.learner.rule.reader.dimension or 1)
        return shifted(self.learner.rule, labelled, self._sample(last, labelled))

    def _sample(self, last: Panel | None, labelled: Labelled) -> Array:
        """A full sample serves until the next step."""
        if last and last.votes.rule is self._rule and len(last.sample) == SAMPLE:
            return last.sample
        summary = self.learner.summary
        rows = Rows.of(labelled.x) if summary is None else summary.points()
        return sampled(rows, np.random.default_rng([self.seed, self._count]))

    # Saving

    def _kept(self) -> dict[str, Any]:
        values = {
            "classes": self.classes,
            "counts": (self._count, self._due, self._fitted_at),
            "ledger": tuple(self._ledger),
        }
        table = self._labels.table(self.learner.rule.reader.dimension or 1)
        arrays = {f"labels.{name}": array for name, array in table._asdict().items()}
        return values | arrays | (self._model.arrays() if self._model else {})

    def _resume(self, kept: dict[str, Any]) -> None:
        if self.loss and set(self.loss.labels) - set(kept["classes"]):
            raise ValueError(f"the loss must price the saved labels, {kept['classes']}, only")
        labels = Labels(kept["classes"])
        x, y, w, totals, stale = (kept[f"labels.{name}"] for name in Labelled._fields)
        for row in zip(x, y.astype(int).tolist(), w.tolist(), strict=True):
            labels.add(*row)
        labels.totals, labels.stale = totals.tolist(), stale.tolist()
        self._labels, self._rule = labels, self.learner.rule
        self._count, self._due, self._fitted_at = kept["counts"]
        self._ledger = Ledger(*kept["ledger"])
        if "votes" in kept:
            votes = Votes(self._rule, kept["votes"])
            self._model = Panel.restored(votes, kept) if self._by_panel else votes
        self._decisions = Decisions(self.loss, self.classes)
