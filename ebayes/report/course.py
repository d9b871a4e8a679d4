"""The latest rows in their order, with their regimes or with the band that was forecast."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from ..data import Array, Rows, quantiles
from ..dependence import Level, Markov
from . import canvas
from .axis import Axis
from .canvas import INK, PALETTE
from .kinds import stream_of
from .scene import Columns, Scene

ROWS, SEASONS, MOST_ROWS = 500, 5, 2000  # drawn
BAND = 0.05, 0.95


def series(
    learner: Any, ax: Axes | None = None, *, columns: Columns = None, show: Hashable = None
) -> Axes:
    """The latest rows in order: coloured by regime, or in the 90% band that a level forecast.

    Both are as today's fit sees them, from the rows up to each. `show` picks a column.
    """
    scene = stream_of(learner, columns)
    ax, turns = canvas.prepared(ax, "The latest rows"), scene.learner.latest
    if turns is None or not scene.drawable:
        return canvas.blank(ax, "No rows are kept in their order")
    dependence = scene.rule.dependence
    column = scene.ranked[0] if show is None else scene.index(show)
    size = min(max(ROWS, SEASONS * (getattr(dependence, "season", None) or 0)), MOST_ROWS)
    rows = (dependence.followed(turns) if dependence else turns)[-size:]
    t = np.arange(1 - len(rows), 1)
    y = rows.columns[:, column] * (scene.unit(rows.known) if scene.varied else 1)
    entries: list[Any] = []
    ax.plot(t, y, color=INK if isinstance(dependence, Level) else canvas.LIGHT, linewidth=0.6)
    if isinstance(dependence, Level):
        low, high = _band(scene, dependence, rows, column)
        band = ax.fill_between(t, low, high, color=canvas.tint(PALETTE[0], 0.35), linewidth=0)
        entries = [(ax.lines[0], "rows"), (band, "90% forecast, one row ahead")]
    elif isinstance(dependence, Markov) and scene.best is not None:
        likeliest = np.array(dependence.prior.ids)[scene.rule.shares(rows).argmax(axis=0)]
        for name, colour in zip(scene.best.ids, scene.colours, strict=True):
            if (own := likeliest == name).any():
                entries.append((ax.scatter(t[own], y[own], 6, colour, zorder=3), f"regime {name}"))
    else:
        ax.scatter(t, y, 6, PALETTE[0], zorder=3)
    label = scene.names[column] + f" / {scene.family.known}" * (scene.per_unit and scene.varied)
    if (seen := y == y).any():
        axis = Axis.over(label, y[seen], np.ones(seen.sum()), 0.0, np.empty((0, 2)))
        canvas.lay(ax, axis, vertical=True)
        ax.set_ylim(axis.low - (margin := (axis.high - axis.low) / 12), axis.high + 2.5 * margin)
    ax.set_xlabel("rows before the last")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if entries:
        canvas.legend(ax, entries, flat=len(entries) <= 4)
    return ax


def _band(scene: Scene, level: Level, rows: Rows, column: int) -> Array:
    """(2, m), for a row of the usual se, exposure or trials."""
    unseen = replace(rows, x=np.full(rows.x.shape, np.nan))
    parts = (level.residuals.next(unseen[i : i + 32], level.known) for i in range(0, len(rows), 32))
    ends = [
        quantiles(own, weights, BAND)
        for values, chances in parts
        for own, weights in zip(values[..., column].T, chances.T, strict=True)
    ]
    return np.transpose(ends).clip(*scene.family.support) * (
        scene.unit(level.known) if scene.varied else 1
    )
