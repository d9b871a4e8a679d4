"""What a regression has learnt, as people read it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..data import Array
from .history import LAGS
from .regression import DOUBT, LOGITS, SHIFT, WIDTH, Regression
from .terms import Term

HISTORIES = "(the unit's history)", "(the latest rows)"


def effects(regression: Regression | None, features: Sequence[Any]) -> list[dict[str, Any]]:
    """A feature that does not pay has one record, with `used` False."""
    terms = {term.column: term for term in regression.terms} if regression else {}
    records: list[dict[str, Any]] = []
    if regression and 0 in terms:
        records += _records(regression, f"({regression.family.known})", terms[0], None)
    for column, (name, levels) in enumerate(features, 1):
        if regression and column in terms:
            records += _records(regression, name, terms[column], levels)
        else:
            records.append(_record(name, None, False, None, 0.0, None, 1.0))
    if regression and regression.baseline:
        size = LAGS * len(regression.baseline.centre)
        for i in sorted({term.column // size for term in regression.lags}):
            records.append(_record(HISTORIES[i], None, True, None, None, None, None))
    return records


def _records(
    regression: Regression, name: Any, term: Term, levels: Sequence[str] | None
) -> Iterator[dict[str, Any]]:
    table, shown = term.table, list[Any](levels or ())[: term.table.shape[1] - 2]
    places = list(range(len(shown)))
    if term.knots is not None and len(term.knots) > 1:
        places = list(range(1, len(term.knots) - 1))
        values = np.exp(term.knots[places]) if term.column == 0 else term.knots[places]
        shown = [float(f"{value:.10g}") for value in values]
    if table[[SHIFT, WIDTH, *range(LOGITS, len(table))], -1].any():
        places, shown = [*places, -1], [*shown, None]
    for place, value in zip(places, shown, strict=True):
        line = table[:, place]
        figures = float(line[SHIFT]), float(line[DOUBT]) or None, float(np.exp(line[WIDTH]))
        yield _record(name, value, True, _mean(regression, line), *figures)


def _mean(regression: Regression, line: Array) -> Any:
    """Of θ, for a row that is average in all else."""
    logits, atoms = regression.parts[2] + line[LOGITS:], regression.atoms
    means = [] if atoms is None else [atoms.family.targets(atoms.theta)]
    if regression.moves:
        means.append(regression.law.mean(regression.parts[0, regression.fixed :] + line[SHIFT]))
    return np.average(np.concatenate(means), 0, np.exp(logits - logits.max())).tolist()


def _record(*values: Any) -> dict[str, Any]:
    return dict(
        zip(("feature", "value", "used", "mean", "shift", "se", "spread"), values, strict=True)
    )
