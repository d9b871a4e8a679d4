"""The rule in force: what it does with each row, and what it expects that to cost."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..data import Array, Rows, quantiles
from ..decision import Posterior
from ..families import faults
from ..losses.base import Targeted
from ..losses.finite import Table
from . import canvas, plane
from .axis import Axis
from .canvas import GREY, LIGHT, PALETTE
from .kinds import scene_of
from .scene import Columns, Pair, Scene

LEAST, BEFORE = "expected loss of the best action", "mean of the row's own prior"


def decisions(
    learner: Any, ax: Axes | None = None, *, columns: Columns = None, show: Pair = None
) -> Axes:
    """A number as the action is drawn against the row; listed actions, by their expected losses."""
    scene = scene_of(learner, columns)
    ax = canvas.prepared(ax, "The rule")
    if not scene.drawable:
        return canvas.blank(ax)
    if len(scene.names) > 1:
        _surface(scene, ax, scene.pair(show))
        return ax
    if scene.by_features:
        _each_row(scene, ax)
    elif not scene.actions:
        _curves(scene, ax)
    elif scene.varied:
        _funnel(scene, ax)
    else:
        _losses(scene, ax)
    canvas.footnote(ax, scene.caveat)
    return ax


def _numbers(scene: Scene, rows: Rows) -> Array:
    return np.asarray(scene.policy.decode(scene.codes(rows)), float).reshape(len(rows), -1)


def _possible(scene: Scene, t: Array, known: float) -> tuple[Array, Rows]:
    """The rows nearest to the axis's values t that can occur, and where they lie on the axis."""
    family, unit = scene.family, scene.unit(known)[0] if scene.rates else 1.0
    x = np.unique((t / unit).round()) if family.discrete else t / unit
    x = x[~np.broadcast_to(faults(family, x, known), x.shape)]
    return x * unit, scene.rows_at(x, known)


def _curves(scene: Scene, ax: Axes) -> None:
    axis, positive = scene.axis(rates=scene.rates), scene.rows.each_known > 0
    levels, entries = np.array([scene.known]), []
    if scene.varied:
        levels = quantiles(scene.rows.each_known[positive], scene.rows.w[positive], [0.1, 0.5, 0.9])
    t = axis.grid(600) if scene.rates else plane.line(scene, axis, 600)
    for known, colour in zip(np.unique(levels).tolist(), PALETTE, strict=False):
        x, rows = _possible(scene, t, known)
        marker = "o" if len(x) < 60 else ""
        lines = ax.plot(x, _numbers(scene, rows), color=colour, marker=marker, markersize=3)
        label = f"{scene.family.known} = {known:.3g}" if scene.varied else "Bayes action"
        entries.append((lines[0], label))
    loss = scene.rule.loss
    of_mean = isinstance(loss, Targeted) and loss.target in (None, "mean")
    if of_mean and (scene.rates or np.all(scene.unit(levels) == 1)):
        ends = np.array([axis.low, axis.high])
        entries.append((ax.plot(ends, ends, ":", color=GREY, scaley=False)[0], "the row alone"))
    ax.set_ylabel("action")
    canvas.lay(ax, axis)
    canvas.legend(ax, entries)


def _losses(scene: Scene, ax: Axes) -> None:
    axis, policy = scene.axis(), scene.policy
    assert isinstance(policy, Table)
    x, rows = _possible(scene, plane.line(scene, axis, 600), scene.known)
    losses = policy.table @ scene.posterior(rows)
    least, marker = losses.min(axis=0), "o" if len(x) < 60 else ""
    entries: list[Any] = [(ax.plot(x, least, color=LIGHT, linewidth=6)[0], "the least")]
    few = len(losses) <= len(PALETTE)
    for code in range(len(losses)) if few else np.unique(losses.argmin(axis=0)).tolist():
        line = ax.plot(x, losses[code], color=canvas.hue(code), marker=marker, markersize=3)[0]
        entries.append((line, scene.actions[code]))
    # A dear mistake would hide where the lines cross.
    floor, height = least.min(), np.ptp(least)
    if 0 < 6 * height < losses.max() - floor and height > 1e-3 * (losses.max() - floor):
        ax.set_ylim(floor - height / 8, floor + 3 * height)
    ax.set_ylabel("expected loss of each action")
    canvas.lay(ax, axis)
    canvas.legend(ax, entries)


def _funnel(scene: Scene, ax: Axes) -> None:
    """The cut points move with the se, exposure or trials, which gets an axis of its own."""
    axis, family = scene.axis(rates=scene.rates), scene.family
    rows = scene.rows[scene.rows.each_known > 0]
    low, high = quantiles(rows.each_known, rows.w, [0.002, 0.998])
    y = np.geomspace(low / 1.1, high * 1.1, plane.POINTS)
    if family.discrete and np.all(rows.each_known % 1 == 0):
        y = np.unique(y.round().clip(1))
    t = axis.grid(plane.POINTS) if family.discrete else plane.grid(scene, axis, 0, plane.POINTS)
    codes = []
    for known in y.tolist():
        x, possible = _possible(scene, t, known)
        codes.append(scene.codes(possible)[np.abs(t[:, None] - x).argmin(axis=1)])
    plane.regions(ax, t, y, np.array(codes))
    plane.dots(ax, np.column_stack([scene.positions(rows), rows.each_known]), rows.w)
    ax.set(yscale="log" if high > 5 * low else "linear", ylim=(y[0], y[-1]), ylabel=family.known)
    canvas.lay(ax, axis)
    canvas.legend(ax, plane.key(scene, np.array(codes)))


def _each_row(scene: Scene, ax: Axes) -> None:
    """No curve holds for all rows, so each is shown with what was expected of it beforehand."""
    rows = scene.sample[scene.sample.each_known > 0] if scene.per_unit else scene.sample
    raw = Posterior(scene.rule, rows).raw
    before = Posterior(scene.rule, replace(rows, x=np.full(rows.x.shape, np.nan))).mean
    if scene.actions:
        codes = scene.codes(rows)
        colours = np.array(PALETTE)[codes % len(PALETTE)]
        plane.dots(ax, np.column_stack([raw, before]), rows.w, colours)
        canvas.legend(ax, plane.key(scene, codes))
    else:
        actions = _numbers(scene, rows)[:, 0]
        dots = ax.scatter(raw, actions, canvas.area(len(rows)), before, lw=0, rasterized=True)
        ax.figure.colorbar(dots, ax=ax, label=BEFORE)
    canvas.lay(ax, Axis.over(scene.rate_name(0), raw, rows.w, 0.0, np.empty((0, 2))))
    ax.set_ylabel(BEFORE if scene.actions else "action")


def _surface(scene: Scene, ax: Axes, pair: tuple[int, int]) -> None:
    notes = [plane.frame(scene, ax, pair), scene.caveat]
    if not scene.actions and _numbers(scene, scene.rows[:1]).shape[1] == len(scene.names):
        rows = scene.judged[:: len(scene.judged) // 300 + 1]
        start, end = rows.x[:, pair], _numbers(scene, rows)[:, pair]
        ax.plot(*np.stack([start, end]).transpose(2, 0, 1), color=LIGHT, linewidth=0.5)
        before = ax.scatter(start[:, 0], start[:, 1], s=8, c=GREY, lw=0, zorder=3)
        after = ax.scatter(end[:, 0], end[:, 1], s=8, c=PALETTE[1], lw=0, zorder=3)
        canvas.legend(ax, [(before, "row"), (after, "its action")])
    elif scene.by_features:  # no map holds for all rows
        rows = scene.sample
        z = scene.rule.assess(rows)[1] if scene.actions else _numbers(scene, rows)[:, 0]
        dots = ax.scatter(rows.x[:, pair[0]], rows.x[:, pair[1]], 6, z, lw=0, rasterized=True)
        ax.figure.colorbar(dots, ax=ax, label=LEAST if scene.actions else "action")
    else:
        x, y, rows = plane.mesh(scene, pair)
        if scene.actions:
            posterior = scene.posterior(rows)
            z = scene.policy.expected(posterior, scene.policy.choose(posterior))
            label, colours = LEAST, "Oranges"
        else:
            z, label, colours = _numbers(scene, rows)[:, 0], "action", "Blues"
        image = ax.pcolormesh(x, y, z.reshape(len(y), -1), cmap=colours, zorder=0, rasterized=True)
        ax.figure.colorbar(image, ax=ax, label=label)
        plane.dots(ax, scene.rows.x[:, pair], scene.rows.w)
        if len(scene.names) > 2:
            notes.append("Shading is for these two columns alone.")
    canvas.footnote(ax, *notes)
