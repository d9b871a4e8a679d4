"""What each row says by itself, against what is believed of it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from ..data import Array, Rows, midpoints
from ..decision import Posterior
from ..decision.posterior import check_share
from . import canvas
from .axis import Axis
from .canvas import GREY, INK, LIGHT, PALETTE
from .kinds import Labelled, Whole, scene_of
from .scene import Columns, Scene

LINES, BARS = 30, 60  # rows: the most that get a line each, and an interval among many
NO_GROUPS = np.empty((0, 2))


class Estimates(NamedTuple):
    raw: Array
    mean: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, scene: Scene, rows: Rows, column: int, level: float) -> Estimates:
        posterior = Posterior(scene.rule, rows)
        figures = posterior.raw, posterior.mean, *posterior.interval(level)
        return cls(*(values.reshape(len(rows), -1)[:, column] for values in figures))


def shrinkage(
    learner: Any,
    ax: Axes | None = None,
    *,
    columns: Columns = None,
    show: Hashable = None,
    level: float = 0.9,
) -> Axes:
    """Each row's raw value against its estimate, with credible intervals at `level`.

    Up to 30 rows get a line each. Of several columns, `show` picks the one to draw.
    """
    check_share("level", level)
    scene = scene_of(learner, columns)
    if isinstance(scene, Labelled):
        raise TypeError("a classifier gives classes, not estimates")
    ax = canvas.prepared(ax, "Raw and shrunk estimates")
    if not scene.drawable:
        return canvas.blank(ax)
    column = scene.ranked[0] if show is None else scene.index(show)
    rows = scene.sample[~np.isnan(scene.sample.columns[:, column])]
    if scene.per_unit:  # a row with no exposure has no rate
        rows = rows[rows.each_known > 0]
    if not len(rows):
        return canvas.blank(ax, "No row has a value here")
    found = Estimates.of(scene, rows, column, level)
    name, label = scene.rate_name(column), f"estimate and {100 * level:g}% interval"
    (_lines if len(rows) <= LINES else _cloud)(scene, ax, rows, found, name, label)
    return ax


def _lines(scene: Scene, ax: Axes, rows: Rows, found: Estimates, name: str, label: str) -> None:
    order = np.lexsort([found.raw, found.mean])
    raw, mean, low, high = (values[order] for values in found)
    y = np.arange(len(order))
    ax.plot([raw, mean], [y + 0.25, y], color=LIGHT, linewidth=0.8)
    bars = ax.hlines(y, low, high, PALETTE[0], linewidth=1.5)
    alone = ax.scatter(raw, y + 0.25, 18, "white", edgecolors=INK, zorder=3)
    shrunk = ax.scatter(mean, y, 22, PALETTE[0], zorder=4)
    ends = np.concatenate([raw, mean, low, high])
    ends = ends[np.isfinite(ends)]
    margin = 0.0 if np.ptp(ends) else 0.5
    canvas.lay(ax, Axis(name, ends.min() - margin, ends.max() + margin, 0.0))
    what = "rows" if np.all(rows.w == 1) else "distinct rows"
    ax.set(ylim=(-0.7, 1.14 * len(y) + 0.4), yticks=[], ylabel=f"{what}, by their estimates")
    if isinstance(scene, Whole) and len(numbers := scene.numbers) == len(y):
        ax.set_yticks(y, numbers[order].astype(str), fontsize="x-small" if len(y) > 16 else None)
        ax.set_ylabel("row")
    entries: list[Any] = [(alone, "raw"), ((bars, shrunk), label)]
    canvas.legend(ax, entries, flat=True)


def _cloud(scene: Scene, ax: Axes, rows: Rows, found: Estimates, name: str, label: str) -> None:
    raw, mean, low, high = found
    across = Axis.over(f"raw {name}", raw, rows.w, 0.0, NO_GROUPS)
    inside = np.flatnonzero(across.holds(raw))
    barred = inside[_spread_out(raw[inside], rows.w[inside])]
    bars = ax.vlines(raw[barred], low[barred], high[barred], GREY, linewidth=0.7, zorder=2)
    size, known = canvas.area(len(raw)), rows.each_known
    style: dict[str, Any] = {"linewidths": 0, "zorder": 1, "rasterized": True, "color": PALETTE[0]}
    if coloured := scene.varied and known.min() < known.max() and known.max() > 0:
        scale = LogNorm(known[known > 0].min(), known.max(), clip=True)
        style |= {"color": None, "c": known, "norm": scale, "cmap": "viridis"}
    dots = ax.scatter(raw, mean, size, **style)
    if coloured:
        canvas.scale(ax, dots, str(scene.family.known))
    marks = ax.scatter(raw[barred], mean[barred], 5, INK, linewidths=0, zorder=3)
    diagonal = ax.plot(across.limits, across.limits, ":", color=GREY)[0]
    # The widest intervals may run off, or they would flatten the rest.
    ends = np.quantile([low[barred], high[barred]], [0.05, 0.95], axis=1, method="nearest")
    seen = np.concatenate([mean[inside], ends.diagonal()])
    seen = seen[np.isfinite(seen)]
    margin = 0.0 if np.ptp(seen) > 1e-9 * np.abs(seen).max() else abs(seen[0]) / 10 or 0.5
    canvas.lay(ax, across)
    canvas.lay(ax, Axis("estimate", seen.min() - margin, seen.max() + margin, 0.0), vertical=True)
    entries: list[Any] = [((bars, marks), label), (diagonal, "no shrinkage")]
    canvas.legend(ax, entries)
    beyond = 1 - rows.w[inside].sum() / rows.w.sum()
    canvas.footnote(
        ax,
        f"Intervals for {len(barred)} of the {len(raw):,} rows drawn." * (len(barred) < len(raw)),
        f"{canvas.percent(beyond)} lie outside the picture." * (len(inside) < len(raw)),
    )


def _spread_out(raw: Array, w: Array) -> Array:
    """Rows whose intervals will not hide each other: in each stretch of the axis, one at random."""
    if len(raw) <= BARS:
        return np.arange(len(raw))
    order = np.argsort(np.random.default_rng(0).exponential(size=len(raw)) / w)
    stretch = (raw.min() + np.ptp(raw) * midpoints(BARS)).searchsorted(raw[order])
    return order[np.unique(stretch, return_index=True)[1]]
