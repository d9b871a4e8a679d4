"""Drawing over two columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from ..data import Array, Rows
from . import canvas
from .axis import Axis
from .canvas import INK, PALETTE, hue, tint
from .scene import Scene

POINTS = 220  # a side of the grid on which the rule is asked
HELD = (0.9, 0.5)  # the shares of an atom's rows inside its outlines


def components(scene: Scene, ax: Axes, pair: tuple[int, int]) -> None:
    notes = [frame(scene, ax, pair), scene.pooling]
    colours: Any = INK
    if scene.drawable:
        for i in range(len(scene.colours)):
            _outline(scene, ax, pair, i)
        if scene.actions:
            codes = taken = scene.codes(scene.judged)
            if not scene.by_features:  # or else no region has one action
                x, y, rows = mesh(scene, pair)
                regions(ax, x, y, codes := scene.codes(rows))
            canvas.legend(ax, key(scene, np.concatenate([codes, taken])))
            notes.append(scene.caveat)
            colours = np.array(PALETTE)[taken % len(PALETTE)]
            if len(scene.names) > 2 and not scene.by_features:
                notes.append("Shading: the action on these two columns alone. Dots: on them all.")
    dots(ax, scene.judged.x[:, pair], scene.judged.w, colours)
    canvas.footnote(ax, *notes)


def frame(scene: Scene, ax: Axes, pair: tuple[int, int]) -> str:
    """Lay out both axes, and say how many rows fall outside them."""
    x, inside = scene.rows.x[:, pair], np.ones(len(scene.rows), bool)
    for i, column in enumerate(pair):
        axis = scene.axis(column)
        canvas.lay(ax, axis, vertical=bool(i))
        inside &= axis.holds(x[:, i]) | np.isnan(x[:, i])
    return outside(scene, ~inside)


def outside(scene: Scene, beyond: Array) -> str:
    share = scene.rows.w @ beyond / scene.rows.w.sum()
    return f"{canvas.percent(share)} of the rows lie outside the picture." if share > 1e-12 else ""


def grid(scene: Scene, axis: Axis, column: int, most: int) -> Array:
    """Values across the picture that a row could have."""
    wide = scene.draws(stretch=3.0)[..., column]
    if axis.step == 1 and np.all(wide % 1 == 0):
        return axis.grid(most)
    low, high = axis.limits
    start, end = min(axis.low, wide.min()), max(axis.high, wide.max())
    return np.linspace(max(low, start), min(high, end), most)


def line(scene: Scene, axis: Axis, most: int) -> Array:
    """`grid` for the only column, with the atoms' centres: a spike would fall between points."""
    x, centres = grid(scene, axis, 0, most), np.median(scene.typical[..., 0], axis=1)
    return x if scene.family.discrete else np.union1d(x, centres[axis.holds(centres)])


def mesh(scene: Scene, pair: tuple[int, int], most: int = POINTS) -> tuple[Array, Array, Rows]:
    x, y = (grid(scene, scene.axis(column), column, most) for column in pair)
    return x, y, _crossed(scene, pair, x, y)


def regions(ax: Axes, x: Array, y: Array, codes: Array) -> None:
    colours = ListedColormap([tint(colour) for colour in PALETTE])
    codes = codes.reshape(len(y), len(x)) % len(PALETTE)
    ax.pcolormesh(x, y, codes, cmap=colours, vmin=0, vmax=len(PALETTE), zorder=0, rasterized=True)


def key(scene: Scene, codes: Array) -> list[tuple[Patch, object]]:
    """Legend entries for the actions that are taken."""
    return [
        (Patch(facecolor=tint(hue(code)), edgecolor=hue(code)), scene.actions[code])
        for code in np.unique(codes).tolist()
    ]


def dots(ax: Axes, places: Array, w: Array, colours: Any = INK) -> None:
    """A kept row may stand for many, so its area follows its weight."""
    x, y = places.T
    area = canvas.area(len(x)) * np.clip(w / np.median(w), 0.3, 8)
    alpha = 0.65 if len(x) < 1000 else 0.4
    ax.scatter(x, y, area, colours, alpha=alpha, linewidths=0, zorder=1, rasterized=True)


def tag(ax: Axes, name: int, place: Any, colour: str, lift: float = 0) -> None:
    """An atom's id, as in the table of atoms."""
    ax.annotate(
        str(name),
        tuple(place),
        (0, lift),
        textcoords="offset points",
        ha="center",
        va="center",
        fontsize="x-small",
        color="white",
        fontweight="bold",
        bbox={"boxstyle": "round,pad=0.25", "facecolor": colour, "edgecolor": "white", "lw": 0.5},
        zorder=5,
    ).set_in_layout(False)


def _crossed(scene: Scene, pair: tuple[int, int], x: Array, y: Array) -> Rows:
    """Every x with every y. The other columns are missing, so densities are marginal."""
    rows = np.full((len(x) * len(y), len(scene.names)), np.nan)
    rows[:, pair] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    return Rows.of(rows, scene.known)


def _outline(scene: Scene, ax: Axes, pair: tuple[int, int], i: int) -> None:
    """Contours of the atom's density, on a grid of its own so that a small atom is smooth too."""
    assert scene.best is not None
    theta, draws = scene.best.theta[i : i + 1], scene.typical[i][:, pair]
    sides = []
    for values in draws.T:
        low, high = np.quantile(values, [0.001, 0.999])
        whole = np.all(values % 1 == 0) and high - low < 1e6
        side = np.linspace(low, high, 90)
        sides.append(np.unique(side.round() if whole else side))
    x, y = sides
    if min(len(x), len(y)) > 1:
        rows = np.full(scene.typical[i].shape, np.nan)
        rows[:, pair] = draws
        own = scene.family.log_density(theta, Rows.of(rows, scene.known))[0]
        levels = np.unique(np.quantile(own, 1 - np.array(HELD)))
        height = scene.family.log_density(theta, _crossed(scene, pair, x, y))
        height = np.maximum(height, levels[0] - 50).reshape(len(y), len(x))
        ax.contour(
            x, y, height, levels, colors=scene.colours[i], linewidths=1.2, linestyles="solid"
        )
    tag(ax, scene.best.ids[i], np.median(draws, axis=0), scene.colours[i])
