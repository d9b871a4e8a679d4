"""What the estimators share: one Learner, rows read by name, and the saved form."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from .. import drift
from ..data import Array, Rows
from ..decision import Reader
from ..families import Family, MultivariateNormal
from ..learner import Learner
from ..losses import ZeroOne
from ..schedule import Schedule
from ..state import (
    Estimator,
    Format,
    Saveable,
    StateError,
    described,
    described_state,
    rebuilt,
    require_known,
    restored_state,
)
from ..step import Method

Row = Mapping[Any, Any]


class MixtureEstimator(base.Estimator, Saveable):
    """The arguments are `Learner`'s. The default family is the normal, in any number of columns."""

    format = Format.ESTIMATOR
    tag: ClassVar[Estimator]
    _names: frozenset[Any] = frozenset()  # columns that the learner is known to have

    def __init__(
        self,
        family: Family | None = None,
        schedule: Schedule | None = None,
        seed: int = 0,
        *,
        method: Method | None = None,
        detector: Any = "default",
        half_life: float | None = None,
    ) -> None:
        self.family, self.schedule, self.seed = family, schedule, seed
        self.method, self.detector, self.half_life = method, detector, half_life
        self.learner = Learner(loss=ZeroOne(), seed=seed, half_life=half_life, **self._settings())
        self._start()

    def _settings(self) -> dict[str, Any]:
        return {
            "family": self.family or MultivariateNormal(),
            "schedule": self.schedule,
            "method": self.method,
            # river allows only plain values as defaults.
            "detector": drift.DEFAULT if self.detector == "default" else self.detector,
            "dependence": None,
        }

    def _start(self) -> None:
        """Make what the estimator keeps beside its learner."""

    # Rows

    def _values(self, x: Any) -> Any:
        """One row in the learner's columns: NaN for absent ones, and unknown ones left out."""
        rule = self.learner.rule
        if (row := rule.quick(x, None, None, None)) is not None:
            return row[0]
        return rule.reader.one(self._known(x))[1].x[0]

    def _rows(self, X: Any) -> Rows:
        """Likewise many rows. Unknown columns are never read, so they may hold anything."""
        reader = self.learner.rule.reader
        if hasattr(X, "columns"):
            if reader.columns or reader.dimension is None:
                names = [name for name in reader.columns or () if name in X.columns]
                X = X[names] if names else [{}] * len(X)
        elif isinstance(X, list | tuple | Iterator):
            X = [self._known(x) for x in X]
        return reader.many(X)[1]

    def _known(self, x: Any) -> Any:
        reader = self.learner.rule.reader
        if isinstance(x, Mapping) and (reader.columns or reader.dimension is None):
            return {name: x.get(name) for name in reader.columns or ()}
        return x

    def _learn(self, x: Any, w: float) -> None:
        """Columns join in the order of their names, so that shuffling them changes nothing."""
        if isinstance(x, dict) and x.keys() != self._names:
            self._names = frozenset(self.learner.rule.reader.columns or ())
            x = {name: x[name] for name in sorted(x, key=_by_name)}
        self.learner.learn_one(x, w=w)

    def _checked(self, X: Any, w: Any) -> tuple[Reader, Rows]:
        """A batch to learn from, which is refused whole if any row is bad."""
        return self.learner.rule.reader.many(X, w, learn=True)

    def _learn_batch(self, reader: Reader, rows: Rows) -> None:
        """The rows go one at a time until the columns are settled, just as in a loop."""
        start = 0
        while start < len(rows) and self._unsettled(reader, rows.columns[start:]):
            self._learn(given(reader, rows.x[start]), float(rows.w[start]))
            start += 1
        if start < len(rows):
            self.learner.learn_many(self._placed(reader, rows.x[start:]), w=rows.w[start:])

    def _unsettled(self, reader: Reader, x: Array) -> bool:
        known = self.learner.rule.reader.columns or ()
        new = [i for i, name in enumerate(reader.columns or ()) if name not in known]
        return not np.isnan(x[:, new]).all()

    def _placed(self, reader: Reader, x: Array) -> Array:
        """Values read by `reader`, in the order of the learner's columns."""
        columns = self.learner.rule.reader.columns
        if columns is None or reader.columns is None or x.ndim == 1:
            return x
        return x[:, [reader.columns.index(name) for name in columns]]

    # Saving

    def _described(self) -> dict[str, Any]:
        return {
            "kind": self.tag,
            "arguments": {name: described(getattr(self, name)) for name in self._get_params()},
            "learner": described_state(self.learner.__getstate__()),
            "kept": {name: described(value, {}) for name, value in self._kept().items()},
        }

    @classmethod
    def _restored(cls, saved: dict[str, Any], own: dict[str, Any]) -> Self:
        if saved["kind"] not in (cls.tag, cls.__name__):  # format 1 had a subclass's own name
            raise StateError(f"the saved estimator is a {saved['kind']}, not a {cls.__name__}")
        require_known(saved, ["kind", "arguments", "learner", "kept"])
        if cls.__module__.startswith("ebayes."):  # a subclass may take any keywords
            require_known(saved["arguments"], inspect.signature(cls).parameters)
        rest = {name: rebuilt(v, name) for name, v in saved["arguments"].items() if name not in own}
        model = cls(**rest, **own)
        options = {name: getattr(model.learner.options, name) for name in own if name != "loss"}
        model.learner.__setstate__(restored_state(saved["learner"], options))
        model._resume({name: rebuilt(value) for name, value in saved["kept"].items()})
        return model

    def _kept(self) -> dict[str, Any]:
        """What is kept beside the learner."""
        return {}

    def _resume(self, kept: dict[str, Any]) -> None:
        """The reverse of `_kept`."""


def given(reader: Reader, x: Any) -> Any:
    """One of the rows that `reader` has read, as a user would pass it."""
    if reader.columns is None:
        return x.tolist()
    return dict(zip(reader.columns, np.atleast_1d(x).tolist(), strict=True))


def _by_name(name: Any) -> tuple[bool, Any]:
    return (False, name) if isinstance(name, int) else (True, repr(name))
