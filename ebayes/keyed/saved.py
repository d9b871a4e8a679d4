"""What a saved Keyed holds. A young key is only its rows: its belief follows from them."""

from typing import Any

import numpy as np

from ..decision import Rule
from ..learner import Learner
from ..methods import Hathaway
from ..state import (
    described,
    described_state,
    rebuilt,
    require_known,
    restored_options,
    restored_state,
)
from .common import MOST_ROWS, Common
from .shared import Shared
from .store import Store
from .young import FirstRows

PARTS = ("options", "n", "skipped", "shared", "presumed", "due", "common")
COMMON = ("reference", "known", "correlation", "horizon", "alpha", "tau")


def described_store(store: Store) -> dict[str, Any]:
    shared, reader, heads = store.shared, store.reader, store.heads.values()
    common = None
    if model := shared.common:
        fields = {name: getattr(model, name) for name in COMMON}
        fields |= {"prior": model.prior, "resolution": model.base.resolution}
        fields |= {"opening": model.base.opening}
        common = {name: described(v, {"family": model.prior.family}) for name, v in fields.items()}
    data, size = b"".join(head.rows for head in heads), reader.row_bytes
    table = [(head.fed, head.n, len(head.rows) // size) for head in heads]
    grown = ((i, store.learners.get(key)) for i, key in enumerate(store.heads))
    return {
        "options": {name: described(value) for name, value in store.options},
        "n": store.n,
        "skipped": store.skipped,
        "shared": described_state(shared.having(bytes(store.waiting), reader).__getstate__()),
        "presumed": shared.presumed,
        "due": shared.due,
        "common": common,
        "keys": described(list(store.heads), {}),
        "heads": described(np.reshape(table, (-1, 3))),  # rows fed, their weight, and rows kept
        "rows": described(reader.unpacked(data) if data else None),
        "learners": [(i, described_state(each.__getstate__())) for i, each in grown if each],
    }


def restored_store(saved: dict[str, Any], own: dict[str, Any]) -> Store:
    require_known(saved, [*PARTS, "keys", "heads", "rows", "learners"])
    options = restored_options(saved["options"], own)
    learner = Learner.restored(restored_state(saved["shared"], own | {"detector": None}))
    reader, common = learner.rule.reader, None
    if saved["common"]:
        fields = {
            k: rebuilt(v, given={"family": reader.family}) for k, v in saved["common"].items()
        }
        opening = fields.pop("opening", None) or learner.rule.opening
        rule = Rule(fields.pop("prior"), options.loss, reader, fields.pop("resolution"), opening)
        fields["tau"] *= options.loss.averaged  # the loss may be another
        common = Common(rule, **fields)
    shared = Shared(learner, saved["presumed"], common, 0, tuple(saved["due"]))
    store = Store(options, reader, shared, n=saved["n"], skipped=saved["skipped"])
    keys, rows, size = rebuilt(saved["keys"]), rebuilt(saved["rows"]), reader.row_bytes
    if type(options.method) is Hathaway:  # each key's has its own start
        own = own | {"method": None}
    for i, each in saved["learners"]:
        store.learners[keys[i]] = Learner.restored(restored_state(each, own))
    data, start = rows.table().tobytes() if rows else b"", 0
    for key, (fed, n, kept) in zip(keys, rebuilt(saved["heads"]).tolist(), strict=True):
        store.heads[key] = FirstRows(data[start : (start := start + int(kept) * size)], int(fed), n)
        store.fed += int(fed)
        if fed >= MOST_ROWS and key not in store.learners:  # it was saved under a higher limit
            store.learners[key] = store.grown(store.heads[key].rows, alike=True)
    return store
