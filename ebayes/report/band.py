"""The empirical cdf in its band, which is the test that each step puts to its fit."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ..data import Array, Cdf
from ..dependence import Level
from ..families import Vectors
from . import canvas
from .axis import Axis
from .canvas import ALARM, INK, PALETTE
from .kinds import stream_of
from .scene import Columns, Scene


class View(NamedTuple):
    """Both cdfs at the edges of the cells, where the empirical one is known."""

    axis: Axis
    x: Array
    empirical: Array
    fitted: Array

    @property
    def gap(self) -> Array:
        return self.fitted - self.empirical


def cdf(learner: Any, ax: Axes | None = None, *, columns: Columns = None) -> Axes:
    """The empirical cdf, the last step's band around it, and the fitted mixture's cdf.

    Of several columns it shows the view in which the two cdfs are furthest apart.
    """
    return _draw(stream_of(learner, columns), canvas.prepared(ax, "The cdf in its band"), False)


def gap(learner: Any, ax: Axes | None = None, *, columns: Columns = None) -> Axes:
    """`cdf` with the empirical cdf taken away, so that a narrow band still shows."""
    return _draw(stream_of(learner, columns), canvas.prepared(ax, "The band, close up"), True)


def _draw(scene: Scene, ax: Axes, close: bool) -> Axes:
    if not (scene.drawable and scene.steps):
        return canvas.blank(ax)
    if isinstance(scene.rule.dependence, Level):
        return canvas.blank(ax, "Under a moving level, the band is for the residuals")
    view = max(_views(scene), key=lambda view: np.abs(view.gap).max(), default=None)
    if view is None:
        return canvas.blank(ax, "All the rows are the same")
    radius = scene.steps[-1].delta / 2 + scene.steps[-1].slack
    middle, line = (0 * view.x, view.gap) if close else (view.empirical, view.fitted)
    # Counts jump at whole numbers, and the edges lie half-way between those.
    steps = scene.family.discrete
    style: dict[str, Any] = {"drawstyle": "steps-mid"} if steps else {}
    fill = canvas.tint(PALETTE[0], 0.22)
    if close:
        band: Any = ax.axhspan(-radius, radius, color=fill, lw=0)
    else:
        low, high = (middle - radius).clip(0), (middle + radius).clip(max=1)
        band = ax.fill_between(view.x, low, high, color=fill, lw=0, step="mid" if steps else None)
    entries: list[Any] = [
        (band, f"band: ± {radius:.2g}"),
        (ax.plot(view.x, middle, color=PALETTE[0], linewidth=1.2, **style)[0], "empirical"),
        (ax.plot(view.x, line, color=INK, linewidth=1.2, **style)[0], "fitted"),
    ]
    if (out := np.abs(view.gap) > radius).any():
        entries.append((ax.scatter(view.x[out], line[out], 6, ALARM, zorder=3), "outside"))
    if close:
        reach = max(radius, np.abs(view.gap).max())
        ax.set_ylim(-1.15 * reach, 1.45 * reach)
    ax.set_ylabel("fitted cdf − empirical cdf" if close else "share of rows below")
    canvas.lay(ax, view.axis)
    canvas.legend(ax, entries, flat=close)
    canvas.footnote(ax, scene.pooling)
    return ax


def _views(scene: Scene) -> Iterator[View]:
    family, rows, (width, least) = scene.family, scene.rows, scene.grain
    half = np.where(width > 0, width / 2, 8 * least)  # wide enough to step over a spike
    if not (vectors := family.ability(Vectors)):
        yield _view(scene, scene.axis(), rows.x, half[0], rows.mean_cdf(family.cdf, 32), 1.0)
        return
    for values, direction, function in vectors.views(rows):
        if len(np.unique(values[~np.isnan(values)])) < 2:  # a constant column is not fitted
            continue
        if np.count_nonzero(direction) == 1:
            column = int(direction.argmax())
            far = np.nanargmax(np.abs(values))  # a view of one column may have a unit of its own
            axis, unit = scene.axis(column), float(values[far] / rows.x[far, column])
        else:
            name, unit = "a combination of the columns", 1.0
            axis = Axis.over(name, values, rows.w, 0.0, np.empty((0, 2)))
        yield _view(scene, axis, values, float(direction @ half), function, unit)


def _view(scene: Scene, axis: Axis, values: Array, half: float, function: Cdf, unit: float) -> View:
    assert scene.prior is not None and scene.summary is not None
    low, high, mass = scene.summary.histogram(values)
    after = np.cumsum(mass) / mass.sum()
    x = np.column_stack([low - half, high + half]).ravel()
    empirical = np.column_stack([after - mass / mass.sum(), after]).ravel()
    fitted = scene.prior.weights @ function(scene.prior.theta, x)
    if np.any(np.diff(x) < -1e-6 * half):
        # Rounding intervals overlap, so an edge bounds the cdf from one side only: as the step
        # does, give the fit the benefit of the rounding.
        x = np.column_stack([low, high]).ravel()
        fitted = empirical.clip(fitted[::2].repeat(2), fitted[1::2].repeat(2))
    # Beyond the last rows the empirical cdf is known too.
    ends = np.array([min(axis.limits[0] * unit, x[0]), max(axis.limits[1] * unit, x[-1])])
    if not scene.family.discrete:
        at, beyond = [0, len(x)], scene.prior.weights @ function(scene.prior.theta, ends)
        beyond = beyond.clip([0, fitted[-1]], [fitted[0], 1])
        x, fitted = np.insert(x, at, ends), np.insert(fitted, at, beyond)
        empirical = np.insert(empirical, at, [0, 1])
    return View(axis, x / unit, empirical, fitted)
