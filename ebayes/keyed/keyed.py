"""The public face of many keys."""

from collections.abc import Hashable, Iterator
from typing import Any, Self

import numpy as np

from ..data import Rows
from ..decision import Reader
from ..learner import Learner
from ..model import Options
from ..prior import Prior
from ..state import Format, Saveable
from .common import MOST_ROWS
from .groups import numbered, plain
from .saved import described_store, restored_store
from .shared import Shared
from .store import NEW, Answers, Store

ONE = np.zeros(1, int)
APART = "Keyed takes neither: use one Learner, and give the key as a feature or as the unit"


class Keyed(Saveable):
    """One learner a key, each with the settings of `learner`, which is itself left as it is.

    Where the keys have proved alike, a new key starts from what they have in common. If `learner`
    has rows already, new keys start from its prior. A call that fails changes nothing.

    >>> rng = np.random.default_rng(0)
    >>> keyed = Keyed(Learner())
    >>> keyed.learn_many(np.arange(3000) % 300, rng.normal(rng.choice([0, 6], 3000)))
    >>> len(keyed), round(keyed.predict_one("new", 4.5))
    (300, 6)
    """

    format = Format.KEYED

    def __init__(self, learner: Learner | None = None) -> None:
        learner = Learner() if learner is None else learner
        if not isinstance(learner, Learner):
            raise TypeError(f"Keyed takes a Learner, not a {type(learner).__name__}")
        if learner.reader.features or learner.units:
            raise ValueError(f"this learner has had features or units. {APART}")
        # A young key has a belief over common atoms, which no regression could move.
        options = learner.options.model_copy(update={"known_as_feature": False})
        self._store = Store(options, learner.rule.reader, Shared.of(learner))

    # What has been learnt

    @property
    def options(self) -> Options:
        return self._store.options

    @property
    def n(self) -> float:
        """The total weight of the rows learnt, over all keys."""
        return int(n) if (n := self._store.n).is_integer() else n

    @property
    def skipped(self) -> int:
        """How many rows were not learnt, since they were missing."""
        return self._store.skipped

    @property
    def shared(self) -> Learner:
        """A new learner that has seen the first rows of every key."""
        return self._store.shared.having(bytes(self._store.waiting), self._store.reader)

    def __len__(self) -> int:
        return len(self._store.heads)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._store.heads)

    def __contains__(self, key: Any) -> bool:
        return plain(key) in self._store.heads

    def __getitem__(self, key: Any) -> Learner:
        """The key's learner. A young key has none, so it gets a new one, which is not kept."""
        store, key = self._store, plain(key)
        if key in store.learners:
            return store.learners[key]
        return store.grown(store.heads[key].rows, alike=True)

    def prior(self, key: Any) -> Prior | None:
        """The key's Gₙ; None while its rows are decided one by one. The key may be new."""
        return self._store.prior(plain(key))

    def table(self) -> list[dict[str, Any]]:
        """One record a key, ready for a data frame."""
        learners = self._store.learners
        return [
            {"key": key, "n": float(learners.get(key, head).n), "young": key not in learners}
            for key, head in self._store.heads.items()
        ]

    def __repr__(self) -> str:
        young, family = len(self) - len(self._store.learners), self._store.reader.family
        name = type(family).__name__ if family else "no family yet"
        head = f"Keyed({name}, {type(self.options.loss).__name__}): {self.n:,} rows"
        return f"{head}, {len(self):,} keys ({young:,} young)"

    # Acting

    def predict_one(self, key: Any, x: Any, **known: Any) -> Any:
        """The Bayes action against the key's Gₙ. The key may be new."""
        store, key = self._store, plain(key)
        if key in store.learners:
            return store.learners[key].predict_one(x, **_alone(known))
        reader, rows = store.reader.one(x, **_alone(known))
        return self._answer(x, reader, self._predict([key], ONE, reader, rows, False)[0])

    def predict_many(self, keys: Any, X: Any, *, expected: bool = False, **known: Any) -> Any:
        """The actions; with `expected`, also each one's posterior expected loss."""
        reader, rows = self._store.reader.many(X, **_alone(known))
        found = self._predict(*numbered(keys, len(rows)), reader, rows, expected)
        return found if expected else found[0]

    # Learning

    def process_one(self, key: Any, x: Any, *, w: Any = 1.0, **known: Any) -> Any:
        """Act with the key's rule in force, then learn from the row."""
        return self._one(key, x, w, known, act=True)

    def learn_one(self, key: Any, x: Any, *, w: Any = 1.0, **known: Any) -> None:
        self._one(key, x, w, known, act=False)

    def process_many(
        self, keys: Any, X: Any, *, w: Any = None, expected: bool = False, **known: Any
    ) -> Any:
        """The same as `process_one` on each row in turn. The rows are taken all or not at all.

        With `expected`, it returns the actions and each one's posterior expected loss.
        """
        reader, rows = self._store.reader.many(X, w, learn=True, **_alone(known))
        answers = self._take(*numbered(keys, len(rows)), reader, rows, Answers(True, expected))
        if not len(rows):
            answers.by_rule(np.empty(0, int), self._store.alone, rows)
        return answers.in_order() if expected else answers.in_order()[0]

    def learn_many(self, keys: Any, X: Any, *, w: Any = None, **known: Any) -> None:
        reader, rows = self._store.reader.many(X, w, learn=True, **_alone(known))
        self._take(*numbered(keys, len(rows)), reader, rows, Answers(False, False))

    # Saving

    def _described(self) -> dict[str, Any]:
        return described_store(self._store)

    @classmethod
    def _restored(cls, saved: dict[str, Any], own: dict[str, Any]) -> Self:
        keyed = object.__new__(cls)
        keyed._store = restored_store(saved, own)
        return keyed

    def _one(self, key: Any, x: Any, w: Any, known: dict[str, Any], act: bool) -> Any:
        store, key = self._store, plain(key)
        if store.heads.get(key, NEW).fed >= MOST_ROWS and not (
            isinstance(x, dict) and x.keys() - set(store.reader.columns or ())
        ):
            learner = store.learners[key]
            n, skipped = learner.n, learner.skipped
            action = (learner.process_one if act else learner.learn_one)(x, w=w, **_alone(known))
            store.n += learner.n - n
            store.skipped += learner.skipped - skipped
            return action
        reader, rows = store.reader.one(x, w, learn=True, **_alone(known))
        answers = self._take([key], ONE, reader, rows, Answers(act, False))
        return self._answer(x, reader, answers.parts[0][1]) if act else None

    def _take(
        self, names: list[Hashable], codes: Any, reader: Reader, rows: Rows, answers: Answers
    ) -> Answers:
        old = self._store.reader
        if old.dimension not in (None, reader.dimension):
            new = list(reader.columns or ())[old.dimension :]
            raise ValueError(
                f"the rows have the new columns {new}; "
                f"those of a Keyed are fixed by its first rows, at {list(old.columns or ())}"
            )
        self._store.take(names, codes, reader, rows, answers)
        return answers

    def _predict(
        self, names: list[Hashable], codes: Any, reader: Reader, rows: Rows, expected: bool
    ) -> Any:
        store, answers = self._store, Answers(True, expected)
        if store.heads or store.shared.common:
            store.predict(names, codes, rows, answers)
        if not answers.parts:  # no rows, or none yet to settle the columns
            answers.by_rule(np.arange(len(rows)), store.alone.seen_by(reader), rows)
        return answers.in_order()

    def _answer(self, x: Any, reader: Reader, actions: Any) -> Any:
        action = actions.tolist()[0]
        return self._store.alone.seen_by(reader).answer(x, action) if actions.ndim > 1 else action


def _alone(known: dict[str, Any]) -> dict[str, Any]:
    if known and (known.get("features") is not None or known.get("unit") is not None):
        raise ValueError(f"the rows have features or a unit. {APART}")
    return known
