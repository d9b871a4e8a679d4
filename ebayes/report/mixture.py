"""The rows with the fitted components and the decision regions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from ..data import Array
from . import canvas, plane
from .axis import Axis
from .canvas import GREY, INK, LIGHT, percent
from .kinds import scene_of
from .scene import Columns, Pair, Scene


def fit(
    learner: Any, ax: Axes | None = None, *, columns: Columns = None, show: Pair = None
) -> Axes:
    """The rows, each fitted component and, for listed actions, where each one is taken.

    `columns` names the columns. Of more than two, `show` picks the two to draw.
    """
    scene = scene_of(learner, columns)
    ax = canvas.prepared(ax, "Rows and fitted components")
    if scene.summary is None:
        return canvas.blank(ax, "No rows yet")
    if len(scene.names) > 1:
        plane.components(scene, ax, scene.pair(show))
    else:
        _histogram(scene, ax)
    return ax


def _histogram(scene: Scene, ax: Axes) -> None:
    axis = scene.axis(rates=scene.rates)
    values = scene.positions(scene.rows)
    edges = axis.edges(int(np.clip(2 * np.sqrt(scene.rows.w.sum()), 8, 64)))
    shares = np.diff(_share_below(scene, values, edges, axis.step))
    bars = ax.stairs(shares, edges, fill=True, color=LIGHT, zorder=1)
    entries: list[Any] = [(bars, "rows")]
    top, peaks, strips = shares.max(), np.empty((0, 2)), False
    if scene.best is not None and scene.prior is not None:
        # A curve is the share of a bin centred on each point, so a spike compares with its bar.
        lumpy, width = scene.family.discrete, edges[1] - edges[0]
        x = edges[:-1] + width / 2 if lumpy else np.linspace(*axis.limits, 600)
        style: dict[str, Any] = {"marker": "o", "markersize": 3} if lumpy and len(x) < 40 else {}
        each = _bin_shares(scene, scene.best, x, width)
        whole = _bin_shares(scene, scene.prior, x, width).sum(axis=0)
        entries.append((ax.plot(x, whole, color=INK, linewidth=1.8, **style)[0], "mixture"))
        for curve, colour in zip(each, scene.colours, strict=True):
            ax.plot(x, curve, color=colour, linewidth=1.2, **style)
        top, peaks = max(top, whole.max()), np.column_stack([x[each.argmax(1)], each.max(1)])
        if strips := bool(scene.actions) and not (scene.varied or scene.by_features):
            entries += _strips(scene, ax, axis)
    _heights(ax, shares, edges, top, logarithmic=scene.family.discrete and not scene.rates)
    _name_peaks(scene, ax, peaks)
    canvas.lay(ax, axis)
    canvas.legend(ax, entries)
    outside = plane.outside(scene, (values < edges[0]) | (values > edges[-1]))
    canvas.footnote(ax, outside, scene.pooling, scene.caveat * strips)


def _share_below(scene: Scene, values: Array, edges: Array, step: float) -> Array:
    """The empirical cdf, with each cell's rows spread evenly over it."""
    assert scene.summary is not None
    low, high, mass = scene.summary.histogram(values)
    width = high - low + step
    reached = edges[:, None] - low + step / 2
    part = np.where(width > 0, reached.clip(0, width) / np.where(width > 0, width, 1), reached > 0)
    return part @ mass / mass.sum()


def _bin_shares(scene: Scene, prior: Any, centres: Array, width: float) -> Array:
    """(k, m): each atom's share of the rows in each bin, over the rows' se, exposure or trials."""
    ends, total = np.concatenate([centres - width / 2, centres + width / 2]), 0.0
    levels, shares = scene.rows.levels(200 if scene.family.discrete else 32)
    if scene.rates:  # a row with no exposure has no rate
        levels, shares = levels[levels > 0], shares[levels > 0] / shares[levels > 0].sum()
    for known, share in zip(levels.tolist(), shares, strict=True):
        x = ends / scene.unit(known) if scene.rates else ends
        total += share * scene.family.cdf(prior.theta, scene.rows_at(x).x, known)
    below, above = np.split(np.asarray(total), 2, axis=1)
    return prior.weights[:, None] * (above - below)


def _strips(scene: Scene, ax: Axes, axis: Axis) -> list[Any]:
    x = plane.line(scene, axis, 2000)
    codes = scene.codes(scene.rows_at(x))
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    cuts = (x[starts[1:]] + x[starts[1:] - 1]) / 2
    ends = [axis.limits[0], *cuts, axis.limits[1]]
    for code, low, high in zip(codes[starts], ends, ends[1:], strict=False):
        ax.axvspan(low, high, color=canvas.tint(canvas.hue(code)), linewidth=0, zorder=0)
    for cut in cuts:
        ax.axvline(cut, color=GREY, linewidth=0.7, linestyle="--")
    return plane.key(scene, codes)


def _heights(ax: Axes, shares: Array, edges: Array, top: float, logarithmic: bool) -> None:
    """Keep one or two towering bars from flattening the rest."""
    ax.set_ylabel("share of rows")
    ranked = np.sort(shares[shares > 0])[::-1]
    if logarithmic and len(ranked) > 1 and ranked[0] > 0.7:
        ax.set_yscale("log")
        ax.set_ylim(max(ranked[-1] / 3, 1e-9), 2)
    elif len(ranked) > 8 and ranked[0] > 4 * ranked[2]:
        top = 1.5 * ranked[1 if ranked[0] > 4 * ranked[1] else 2]
        cut = np.flatnonzero(shares > top)
        # Bars with no room for labels between them share one, on the side that has room.
        for bars in np.split(cut, np.flatnonzero(np.diff(cut) > len(shares) / 3) + 1):
            label = f" ↑ {', '.join(map(percent, shares[bars]))} "
            x, side = edges[bars[-1] + 1], "left"
            if bars[-1] > 0.75 * len(shares):
                x, side = edges[bars[0]], "right"
            ax.text(x, top, label, ha=side, fontsize="small", color=INK)
        ax.set_ylim(0, 1.1 * top)
    else:
        ax.set_ylim(0, 1.15 * top)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))


def _name_peaks(scene: Scene, ax: Axes, peaks: Array) -> None:
    if scene.best is None:
        return
    low, high = ax.get_ylim()
    for (x, y), name, weight, colour in zip(
        peaks, scene.best.ids, scene.best.weights, scene.colours, strict=True
    ):
        if y > max(low, 1e-3 * weight):
            plane.tag(ax, name, (x, min(y, 0.88 * high)), colour, lift=9)
