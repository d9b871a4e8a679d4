"""What a saved Keyed holds. A young key is only its rows: its belief follows from them."""

from typing import Any, ClassVar

import numpy as np

from ..decision import Rule
from ..learner import Learner
from ..methods import Hathaway
from ..state import SavedLearner, StateError
from ..state.files import Saved
from ..state.parts import SavedPrior
from ..state.schema import restored_options
from ..state.values import Floats, described, rebuilt
from .common import Common
from .shared import Shared
from .store import Store
from .young import FirstRows


class SavedCommon(Saved):
    prior: SavedPrior
    resolution: float
    reference: Floats
    known: float
    correlation: float
    horizon: float
    alpha: float
    tau: float

    @classmethod
    def of(cls, common: Common) -> SavedCommon:
        plain = {name: getattr(common, name) for name in list(cls.model_fields)[2:]}
        return cls(prior=SavedPrior.of(common.prior), resolution=common.base.resolution, **plain)

    def restored(self, shared: Rule) -> Common:
        assert shared.reader.family is not None
        plain = dict(self)
        prior = plain.pop("prior").restored(shared.reader.family)
        rule = Rule(prior, shared.loss, shared.reader, plain.pop("resolution"))
        plain["tau"] *= shared.loss.averaged  # the loss may be another
        return Common(rule, **plain)


class SavedKeyed(Saved):
    format: ClassVar = "ebayes keyed learner"

    options: dict[str, Any]
    n: float
    skipped: int
    shared: SavedLearner
    presumed: bool
    due: tuple[int, int]
    common: SavedCommon | None
    keys: list[Any]
    heads: Floats  # (keys, 3): the rows fed, their weight, and the bytes of them that are kept
    rows: Floats
    learners: list[tuple[int, SavedLearner]]  # with the key's place in `keys`

    @classmethod
    def of(cls, store: Store) -> SavedKeyed:
        shared, heads = store.shared, store.heads.values()
        keys = described(list(store.heads))
        try:
            rebuilt(keys, "keys")
        except StateError:
            kinds = sorted({type(key).__name__ for key in store.heads})
            raise StateError(
                f"only text, numbers and tuples of them can be saved as keys; these are {kinds}"
            ) from None
        whole = shared.having(bytes(store.waiting), store.reader)
        return cls(
            options={name: described(value) for name, value in store.options},
            n=store.n,
            skipped=store.skipped,
            shared=SavedLearner.of(whole.__getstate__()),
            presumed=shared.presumed,
            due=shared.due,
            common=SavedCommon.of(shared.common) if shared.common else None,
            keys=keys,
            heads=np.reshape([(head.fed, head.n, len(head.rows)) for head in heads], (-1, 3)),
            rows=np.frombuffer(b"".join(head.rows for head in heads)),
            learners=[
                (i, SavedLearner.of(store.learners[key].__getstate__()))
                for i, key in enumerate(store.heads)
                if key in store.learners
            ],
        )

    def restored(self, own: dict[str, Any]) -> Store:
        options = restored_options(self.options, own)
        learner = Learner.restored(self.shared.restored(own | {"detector": None}))
        common = self.common.restored(learner.rule) if self.common else None
        shared = Shared(learner, self.presumed, common, 0, self.due)
        store = Store(options, learner.rule.reader, shared, n=self.n, skipped=self.skipped)
        keys, data, start = rebuilt(self.keys, "keys"), self.rows.tobytes(), 0
        for key, (fed, n, size) in zip(keys, self.heads.tolist(), strict=True):
            store.heads[key] = FirstRows(data[start : (start := start + int(size))], int(fed), n)
            store.fed += int(fed)
        if type(options.method) is Hathaway:  # each key's has its own start
            own = own | {"method": None}
        for i, saved in self.learners:
            store.learners[keys[i]] = Learner.restored(saved.restored(own))
        return store
