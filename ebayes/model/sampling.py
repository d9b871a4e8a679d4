"""Weights that are not frequencies, scaled so that they add up to the rows that they are worth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..data import Rows
from ..summary.ties import LEAST_SPIKE_ROWS, LEAST_SPIKE_SHARE

if TYPE_CHECKING:
    from .model import Model

# The largest weight so far, then Σw and Σw² in units of it, where no scale can overflow.
type Totals = tuple[float, float, float]
NO_TOTALS = 0.0, 0.0, 0.0
LIGHTEST = 1e-30  # rows; cells cannot hold moments of much less


def totals_of(rows: Rows) -> Totals:
    if rows.importance is None:
        return NO_TOTALS
    largest = float((w := rows.each("importance")).max())
    return largest, float((w / largest).sum()), float(np.square(w / largest).sum())


def _combined(*parts: Totals) -> Totals:
    if not (largest := max(part[0] for part in parts)):
        return NO_TOTALS
    total = sum(own / largest * total for own, total, _ in parts)
    return largest, total, sum((own / largest) ** 2 * squares for own, _, squares in parts)


def _one_row(totals: Totals) -> float:
    """The weight that counts as one row, so that all add up to Kish's (Σw)² / Σw².

    It is more if the heaviest row would pass for a value that is often repeated.
    """
    largest, total, squares = totals
    heaviest = total / squares
    if LEAST_SPIKE_SHARE * total <= 1:
        heaviest = min(heaviest, 0.99 * LEAST_SPIKE_ROWS)
    return largest / heaviest


def as_frequencies(rows: Rows, totals: Totals) -> Rows:
    if rows.importance is None:
        return rows
    w = np.maximum(rows.w * (rows.importance / _one_row(totals)), LIGHTEST)
    return replace(rows, w=w, importance=None)


def including(model: Model, more: Totals) -> Model:
    """Ready for further rows: what it holds is put on the scale that they will have."""
    return model if more == NO_TOTALS else _rescaled(model, _combined(model.totals, more))


def on_one_scale(models: Sequence[Model]) -> Sequence[Model]:
    totals = _combined(*(model.totals for model in models))
    return models if totals == NO_TOTALS else [_rescaled(model, totals) for model in models]


def _rescaled(model: Model, totals: Totals) -> Model:
    if model.totals == NO_TOTALS:
        return replace(model, totals=totals)
    factor, aside = _one_row(model.totals) / _one_row(totals), model.aside
    if aside is not None:
        earlier = aside.summary.faded(factor, LIGHTEST / 2)
        aside = None if earlier is None else aside._replace(summary=earlier)
    summary = model.summary and model.summary.faded(factor, LIGHTEST / 2)
    return replace(model, summary=summary, aside=aside, totals=totals)
