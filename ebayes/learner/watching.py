"""What the monitor is shown: the rows themselves, or how far they are from what was predicted."""

from typing import NamedTuple

import numpy as np

from ..data import Array, Rows
from ..drift import Monitor
from ..drift.frames import standard
from ..drift.strain import LOST, LOST_ROWS
from ..model import Model, Options


class Look(NamedTuple):
    monitor: Monitor
    taken: int  # of the turns
    fresh: Rows | None = None  # at an alarm, the rows behind it; none, if it only calls for a step


def watched(options: Options, monitor: Monitor) -> bool:
    """With no detector, the monitor starts at the first weighted row, to look for tables."""
    return options.detector is not None or monitor.age > 0


def look(
    options: Options, model: Model, monitor: Monitor, turns: Rows, counts: Array | None
) -> Look:
    """Take turns until something happens. `counts` has the count before each."""
    if not turns.w.all():
        if not len(kept := np.flatnonzero(turns.w)):
            return Look(monitor, len(turns))
        found = look(options, model, monitor, turns[kept], None if counts is None else counts[kept])
        ended = found.fresh is not None or bool(found.monitor.table) != bool(monitor.table)
        stopped = ended or found.taken < len(kept)
        return found._replace(taken=int(kept[found.taken - 1]) + 1 if stopped else len(turns))
    if not (run := model.alert) or options.detector is None or monitor.table:
        return _for_change(options, model, monitor, turns, counts)
    scores = (model.dependence or model.independent).scores(turns, monitor.strain.age)
    strain, taken = monitor.strain.after(scores.reshape(len(turns), -1), run)
    found = _for_change(
        options, model, monitor, turns[:taken], None if counts is None else counts[:taken]
    )
    if found.fresh is not None:
        return found
    if found.taken < taken:
        strain = monitor.strain.after(scores[: found.taken].reshape(found.taken, -1), run)[0]
    later, fresh = found.monitor._replace(strain=strain), turns[:0]
    if strain.calls == monitor.strain.calls:
        return Look(later, found.taken)
    if run == LOST:
        later, fresh = later.afresh(True), Rows.join(later.window)[-LOST_ROWS:]
    return Look(later, found.taken, fresh)


def _for_change(
    options: Options, model: Model, monitor: Monitor, rows: Rows, counts: Array | None
) -> Look:
    detector, seed = options.detector, options.seed
    if (predictor := model.predictor) is not None and monitor.scored:
        if detector is None:
            return Look(monitor, len(rows))
        scores = Rows.of(predictor.scores(rows, monitor.age))
        return Look(*monitor.after(scores, detector, standard(rows.x.shape[1:]), seed))
    weighted, rows = rows.w != 1, rows.alone()
    if not watched(options, monitor) and not weighted[0]:
        return Look(monitor, int(weighted.argmax()) or len(rows))
    return Look(
        *monitor.after(rows, detector, model.best, seed, counts if weighted.any() else None)
    )
