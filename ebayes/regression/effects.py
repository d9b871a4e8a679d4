"""What a regression has learnt, as people read it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data import Array, Rows
from .history import LAGS
from .likelihood import with_wild
from .regression import DOUBT, LOGITS, SHIFT, WIDTH, Regression
from .sample import typical
from .terms import Term, each_at, inputs_of

ROWS = 512  # that a mean is taken over
HISTORIES = "(the unit's history)", "(the latest rows)"


def effects(
    regression: Regression | None, features: Sequence[Any], rows: Rows | None
) -> list[dict[str, Any]]:
    """A feature that does not pay has one record, with `used` False.

    A mean is that of θ, had all the `rows` had that value of the feature.
    """
    terms = {term.column: term for term in regression.terms} if regression else {}
    records: list[dict[str, Any]] = []
    if regression and 0 in terms:
        records += _records(regression, f"({regression.family.known})", terms[0], None, rows)
    for column, (name, levels) in enumerate(features, 1):
        if regression and column in terms:
            records += _records(regression, name, terms[column], levels, rows)
        else:
            records.append(_record(name, None, False, None, 0.0, None, 1.0))
    if regression and regression.baseline:
        size = LAGS * len(regression.baseline.centre)
        for i in sorted({term.column // size for term in regression.lags}):
            records.append(_record(HISTORIES[i], None, True, None, None, None, None))
    return records


def _records(
    regression: Regression, name: Any, term: Term, levels: Sequence[str] | None, rows: Rows | None
) -> Iterator[dict[str, Any]]:
    table, shown = term.table, list[Any](levels or ())[: term.table.shape[1] - 2]
    places = list(range(len(shown)))
    if term.knots is not None and len(term.knots) > 1:
        places = list(range(1, len(term.knots) - 1))
        values = np.exp(term.knots[places]) if term.column == 0 else term.knots[places]
        shown = [float(f"{value:.10g}") for value in values]
    if table[[SHIFT, WIDTH, *range(LOGITS, len(table))], -1].any():
        places, shown = [*places, -1], [*shown, None]
    rest = np.zeros((len(table), 1))
    if rows is not None:
        rows = typical(rows, ROWS)
        rest = regression.lines(rows) - next(each_at([term], inputs_of(regression.family, rows)))
    for place, value in zip(places, shown, strict=True):
        line = table[:, place]
        figures = float(line[SHIFT]), float(line[DOUBT]) or None, float(np.exp(line[WIDTH]))
        yield _record(name, value, True, _mean(regression, rest + line[:, None]), *figures)


def _mean(regression: Regression, lines: Array) -> Any:
    weights, fixed = with_wild(regression.parts[2][:, None] + lines[LOGITS:], 0.0), regression.fixed
    mean = 0.0
    if (atoms := regression.atoms) is not None:
        mean = weights[:fixed].mean(axis=1) @ atoms.family.targets(atoms.theta)
    if regression.moves:
        means = regression.law.mean(regression.parts[0, fixed:, None] + lines[SHIFT])
        mean = mean + np.vecdot(weights[fixed:-1], means, axis=0).mean()
    return np.asarray(mean).tolist()


def _record(*values: Any) -> dict[str, Any]:
    return dict(
        zip(("feature", "value", "used", "mean", "shift", "se", "spread"), values, strict=True)
    )
