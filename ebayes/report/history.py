"""The course of the stream: regret and atoms against the number of rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter

from ..model import Truth
from . import canvas, plane
from .axis import Axis
from .canvas import ALARM, GREY, INK, LIGHT, PALETTE
from .kinds import Labelled, stream_of
from .scene import Columns, Scene

DECADES = 7  # of regret shown; a rule that is all but exact would stretch the axis without end


def regret(learner: Any, ax: Axes | None = None, *, truth: Truth = None) -> Axes:
    """The regret a row of each step's rule, with its 90% bound; exact if the true G is given."""
    scene = stream_of(learner, truth=truth)
    if isinstance(scene, Labelled):
        raise TypeError("a classifier has no estimate of regret: see its cost")
    ax = canvas.prepared(ax, "Regret")
    if not scene.steps:
        return canvas.blank(ax)
    periods, source = [p for p in scene.regret.history if p.j], scene.regret.source
    edges = np.array([*(period.n for period in periods), scene.learner.n], float)
    values = np.array([(period.regret, period.upper) for period in periods])
    positive = values[values > 0]
    top = positive.max() if len(positive) else 1.0
    floor = max(positive.min(), top / 10**DECADES) if len(positive) else 1e-3
    if hidden := np.any(values[:, 0] < floor):  # a level of its own, clear of the true values
        floor = 10 ** np.floor(np.log10(floor / 3))
    mean, upper = np.maximum(np.vstack([values, values[-1]]), floor).T
    line = ax.step(edges, mean, where="post", color=PALETTE[0], zorder=3)[0]
    entries: list[Any] = [(line, source)]
    if source == "estimated":
        fill = canvas.tint(PALETTE[0], 0.25)
        band = ax.fill_between(edges, mean, upper, step="post", color=fill, linewidth=0)
        entries.append((band, "up to its 90% bound"))
    ax.set(yscale="log", ylim=(floor / 2.5, top * 2), ylabel="regret a row")
    for misfit, colour, label in ((False, GREY, "step"), (True, ALARM, "step with misfit")):
        if at := [step.n for step in scene.steps if step.misfit == misfit]:
            place = ax.get_xaxis_transform()
            marks = ax.plot(at, [0.02] * len(at), "|", color=colour, markersize=6, transform=place)
            entries.append((marks[0], label))
    canvas.legend(ax, entries + _timeline(scene, ax, edges[0] / 1.1))
    if hidden:
        canvas.footnote(ax, f"Regret from 0 to {floor:.1g} is drawn at {floor:.1g}.")
    return ax


def atoms(
    learner: Any, ax: Axes | None = None, *, columns: Columns = None, show: Hashable = None
) -> Axes:
    """Where each step put its atoms, with areas in proportion to their weights.

    Of several columns, `show` picks the one to draw.
    """
    scene = stream_of(learner, columns)
    ax = canvas.prepared(ax, "Atoms over time")
    if not (scene.drawable and scene.steps):
        return canvas.blank(ax)
    column = scene.ranked[0] if show is None else scene.index(show)
    tracks: dict[int, list[tuple[float, float, float]]] = {}
    for step in scene.steps:
        best = step.best
        for name, weight, atom in zip(best.ids, best.weights, best.atoms, strict=True):
            place = np.ravel(scene.family.target(atom))[column]
            tracks.setdefault(name, []).append((step.n, place, weight))
    colours = dict(zip(scene.steps[-1].best.ids, scene.colours, strict=True))
    for name, track in tracks.items():
        n, place, weight = np.transpose(track)
        colour, layer = colours.get(name, LIGHT), 2 + (name in colours)
        ax.plot(n, place, color=colour, linewidth=0.8, zorder=layer)
        ax.scatter(n, place, 3 + 45 * weight, colour, linewidths=0, zorder=layer)
    place = np.concatenate(list(tracks.values()))[:, 1]
    last = np.array([tracks[name][-1][1] for name in colours])
    label = f"centre of {scene.rate_name(column)}"
    axis = Axis.over(label, place, np.ones(len(place)), 0.0, np.column_stack([last, last]))
    canvas.lay(ax, axis, vertical=True)
    ax.set_ylim(axis.low - (margin := (axis.high - axis.low) / 12), axis.high + margin)
    start = scene.steps[0].n / 1.2
    room = (scene.learner.n / start) ** 0.03  # for the ids, which are moved apart if they meet
    height = -np.inf
    for place_now, name in sorted(zip(last, colours, strict=True)):
        if axis.holds(place_now):
            height = max(place_now, height + 0.7 * margin)
            plane.tag(ax, name, (scene.learner.n * room, height), colours[name])
    if entries := _timeline(scene, ax, start, room**2):
        canvas.legend(ax, entries)
    canvas.footnote(
        ax, "Some atoms lie outside the picture." * (not axis.holds(place).all()), scene.pooling
    )
    return ax


def _timeline(scene: Scene, ax: Axes, start: float, room: float = 1.05) -> list[Any]:
    """The axis of rows, with a line at each change. Returns what the legend needs."""
    ax.set(xscale="log", xlim=(start, scene.learner.n * room), xlabel="rows learnt")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    starts = [change.start for change in scene.learner.changes]
    lines = [ax.axvline(n, color=INK, linestyle="--", linewidth=0.8) for n in starts]
    return [(line, "change") for line in lines[:1]]
