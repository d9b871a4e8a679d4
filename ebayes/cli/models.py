"""One face for all that can decide rows: a learner, one a key, a classifier, and the limits."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..learner import Learner
from . import answers
from .answers import Answers
from .reading import Values, folded

type Figures = tuple[Array, ...]  # one for each of `Decider.figures`, then an interval's ends


@dataclass(frozen=True)
class Frame:
    """The least that a learner takes as a table with named columns."""

    columns: dict[Hashable, Array]

    def __getitem__(self, name: Hashable) -> Array:
        return self.columns[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.columns)


class Decider:
    """Over a `Learner`."""

    role: ClassVar[str | None] = None  # the option that calls for it
    figures: ClassVar[tuple[str, ...]] = "action", "expected_loss"

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.ahead: Self | None = None  # has learnt a whole frequency table, and decides its rows

    @property
    def learner(self) -> Learner:
        return self.inner

    @property
    def counts(self) -> tuple[float, int]:
        """The weight learnt, and the rows skipped."""
        return self.learner.n, self.learner.skipped

    @property
    def loss(self) -> Any:
        return self.learner.loss

    @property
    def limit(self) -> dict[str, Any]:
        """The settings of a limit, as a request would give them."""
        return {}

    @property
    def categories(self) -> dict[Hashable, str | Literal[False]]:
        """Each feature's first level, or False if it is numbers."""
        return {
            name: levels[0] if levels else False for name, levels in self.learner.reader.features
        }

    @property
    def own_names(self) -> tuple[Hashable, ...]:
        """In the learner's order, which for a classifier is not the order they were given in."""
        return self.learner.reader.columns or ()

    def matched(self, names: Sequence[str]) -> list[Hashable] | None:
        """The learner's spelling of each name, if all its columns are among them."""
        own = self.own_names
        spelling = {folded(name): name for name in own}
        found = [name if name in own else spelling.get(folded(name), name) for name in names]
        return found if set(own) <= set(found) else None

    def ordered(self, names: Sequence[str]) -> Sequence[str]:
        """The names in the learner's order. Names that it does not know go by position."""
        if not (self.own_names and (found := self.matched(names))):
            return names
        return [names[found.index(name)] for name in self.own_names]

    def frame(self, values: Values, names: Sequence[str]) -> Frame:
        return Frame(dict(zip(self.matched(names) or self.own_names, values.x, strict=True)))

    def decide(self, values: Values, names: Sequence[str], level: float) -> dict[str, pa.Array]:
        """Act, then learn. Gives the columns to add, with an interval unless `level` is 0."""
        frame = self.frame(values, names)
        if self.ahead is None:
            figures = self._process(frame, values, level)
        else:
            self.learn(frame, values)
            figures = self.ahead._assess(frame, values, level)
        found = dict(zip((*self.figures, "low", "high"), figures, strict=False))
        if len(names) > 1 and all(np.isnan(column).all() for column in values.x):
            found = self._widened(found, len(names))
        return answers.columns(found, self.ordered(names))

    def copied(self) -> Self:
        return type(self)(copy.deepcopy(self.inner))

    def learn(self, frame: Frame, values: Values) -> None:
        self.inner.learn_many(frame, **values.given)

    @property
    def learners(self) -> list[Learner]:
        """Those that decide rows."""
        return [self.inner]

    def _process(self, frame: Frame, values: Values, level: float) -> Figures:
        return self.inner.asking(*self._checked(frame, values), partial(_assessed, level))

    def _assess(self, frame: Frame, values: Values, level: float) -> Figures:
        rule = self.inner.rule
        reader, rows = rule.reader.many(frame, **values.given)
        return _assessed(level, rule.seen_by(reader), rows)

    def _checked(self, frame: Frame, values: Values) -> tuple[Reader, Rows]:
        return self.learner.reader.many(frame, learn=True, **values.given)

    def _widened(self, found: Answers, dimension: int) -> Answers:
        """Empty rows do not tell a learner its dimension, but the header must suit later rows."""
        if self.role == "label" or self.learner.reader.dimension:
            return found
        row = np.ones((1, dimension))
        like = {"action": self.learner.predict_many(row)}
        if "low" in found:
            like["low"] = like["high"] = self.learner.posterior(row).mean
        size = len(found["action"])
        return found | {
            name: np.full((size, v.shape[1]), np.nan) for name, v in like.items() if v.ndim > 1
        }


class Limited(Decider):
    @property
    def learner(self) -> Learner:
        return self.inner.learner


class Discovering(Limited):
    """Over a `Discoveries`."""

    role = "fdr"
    figures = "action", "expected_loss", "discovery", "lfdr"

    @property
    def limit(self) -> dict[str, Any]:
        return {"fdr": self.inner.fdr, "null": self.inner.null}

    def _process(self, frame: Frame, values: Values, level: float) -> Figures:
        found = self.inner.asking(*self._checked(frame, values), partial(_assessed, level))
        discovery, lfdr, action, expected, *ends = found
        return action, expected, discovery, lfdr, *ends


class Budgeted(Limited):
    """Over a `Budget`."""

    role = "budget"

    @property
    def limit(self) -> dict[str, Any]:
        return {"budget": (str(self.inner.action), self.inner.share)}

    def _process(self, frame: Frame, values: Values, level: float) -> Figures:
        return self.inner.asking(*self._checked(frame, values), partial(answers.interval, level))


class ByKey(Decider):
    """Over a `Keyed`."""

    role = "key"
    _textual = False  # that a state made in Python has keys which a file can name

    @property
    def learner(self) -> Learner:
        return self.inner.shared

    @property
    def counts(self) -> tuple[float, int]:
        return self.inner.n, self.inner.skipped

    @property
    def learners(self) -> list[Learner]:
        return [self.inner[row["key"]] for row in self.inner.table() if not row["young"]]

    def learn(self, frame: Frame, values: Values) -> None:
        self.inner.learn_many(self._keys(values), frame, **values.given)

    def _process(self, frame: Frame, values: Values, level: float) -> Figures:
        return self.inner.process_many(self._keys(values), frame, **values.given, expected=True)

    def _assess(self, frame: Frame, values: Values, level: float) -> Figures:
        return self.inner.predict_many(values.keys, frame, **values.given, expected=True)

    def _keys(self, values: Values) -> Any:
        if not self._textual:
            if any(not isinstance(row["key"], str | None) for row in self.inner.table()):
                raise ValueError("the state has keys that are not text, and a file's keys are text")
            self._textual = True
        return values.keys


class Labelled(Decider):
    """Over a `MixtureClassifier`, which is imported only when needed, since river loads slowly."""

    role = "label"

    @property
    def learner(self) -> Learner:
        return self.inner.learner

    @property
    def loss(self) -> Any:
        return self.inner.loss

    def _process(self, frame: Frame, values: Values, level: float) -> Figures:
        if not len(values.x[0]):
            return np.empty(0, object), np.empty(0)
        rows = [dict(zip(frame, row, strict=True)) for row in np.column_stack(values.x).tolist()]
        return self.inner.process_many(rows, values.labels, **values.given, expected=True)


def _assessed(level: float, rule: Rule, rows: Rows) -> Figures:
    return *rule.assess(rows), *answers.interval(level, rule, rows)
