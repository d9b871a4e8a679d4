"""A learner scores each row, and a running account says which rows are taken."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..learner import Learner
from ..state import Saveable, described, described_state, rebuilt, require_known, restored_state

WINDOW = 8192  # the latest scores, which stand for those to come


class Limited(Saveable, ABC):
    saved: ClassVar[tuple[str, ...]]  # the settings and the account

    def __init__(self, learner: Learner, window: int = WINDOW) -> None:
        if not isinstance(learner, Learner):
            raise TypeError(
                f"{type(self).__name__} takes a Learner, not a {type(learner).__name__}"
            )
        self.learner, self.n, self._window = learner, 0, window
        self._scores, self._looked = np.empty(0), 0  # `_looked` of them have been ranked
        self._ranked = self._scores

    def process_one(self, x: Any, **known: Any) -> Any:
        """Decide the row, then learn from it. It takes what a learner does, but no weight."""
        return self.asking(*self.learner.reader.one(x, None, True, **_unweighted(known)))[
            0
        ].tolist()[0]

    def process_many(self, X: Any, **known: Any) -> Array:
        """The same as `process_one` on each row in turn. The rows are taken all or not at all."""
        return self.asking(*self.learner.reader.many(X, None, True, **_unweighted(known)))[0]

    def asking(self, reader: Reader, rows: Rows, also: Any = None) -> tuple[Array, ...]:
        """For checked rows: the decisions, a figure behind each, and the answers to `also`."""
        count = 0

        def ask(rule: Rule, part: Rows) -> tuple[Array, ...]:
            nonlocal count
            count = len(own := self._asked(rule, part))
            return *own, *(also(rule, part) if also else ())

        answers = self.learner.asking(reader, rows, ask)
        return *self._decided(*answers[:count]), *answers[count:]

    @abstractmethod
    def _asked(self, rule: Rule, rows: Rows) -> tuple[Array, ...]: ...

    @abstractmethod
    def _decided(self, *answers: Any) -> tuple[Array, Array]: ...

    def _stretches(self, scores: Array) -> Iterator[slice]:
        """Of these rows. Between them, at fixed counts, the latest scores are ranked again."""
        start = 0
        while start < len(scores):
            period = min(1 << max(self.n.bit_length() - 5, 0), self._window // 16)
            end = min(start + period - self.n % period, len(scores))
            yield slice(start, end)
            self._scores, self.n = np.append(self._scores, scores[start:end]), self.n + end - start
            if not self.n % period:
                self._scores = self._scores[-self._window :]
                self._ranked, self._looked = np.sort(self._scores), len(self._scores)
            start = end

    def _described(self) -> dict[str, Any]:
        names = *self.saved, "n", "_window", "_scores", "_looked"
        own = {name.lstrip("_"): described(getattr(self, name), {}) for name in names}
        return own | {"learner": described_state(self.learner.__getstate__())}

    @classmethod
    def _restored(cls, saved: dict[str, Any], own: dict[str, Any]) -> Self:
        names, new = (*cls.saved, "n", "_window", "_scores", "_looked"), object.__new__(cls)
        require_known(saved, ["learner", *(name.lstrip("_") for name in names)])
        vars(new).update({name: rebuilt(saved[name.lstrip("_")]) for name in names})
        new.learner = Learner.restored(restored_state(saved["learner"], own))
        new._ranked = np.sort(new._scores[: new._looked])
        return new


def _unweighted(known: dict[str, Any]) -> dict[str, Any]:
    if "w" in known:
        raise ValueError("each row is decided by itself here, so it takes no w=")
    return known
