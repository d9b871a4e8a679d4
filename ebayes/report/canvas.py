"""Colours, axes and text. Every string that a user chose reaches matplotlib through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator
lazy from matplotlib import pyplot

from .axis import Axis

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then a few more.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#7b4fa3", "#8c6d31", "#8a9a00", "#b2182b"),
)
INK, GREY, LIGHT, ALARM = "#222222", "#777777", "#c9c9c9", "#b2182b"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
SIZE = (6.4, 4.0)


def plain(text: object, most: int = 48) -> str:
    """On one line, short enough to leave room for the picture, and with no control characters."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def percent(share: float) -> str:
    style = ".2g" if share < 0.095 else ".1f" if share > 0.99 else ".0f"
    return f"{100 * share:{style}}%"


def hue(code: int) -> str:
    return PALETTE[code % len(PALETTE)]


def tint(colour: str, strength: float = 0.14) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def area(count: int) -> float:
    """Of each of so many dots."""
    return float(np.clip(4000 / count, 2.5, 12))


def prepared(ax: Axes | None, title: str) -> Axes:
    if ax is None:  # through pyplot, so that `pyplot.show()` and notebooks find the figure
        ax = pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", **LITERAL)
    return ax


def blank(ax: Axes, reason: str = "No step has run yet") -> Axes:
    ax.text(0.5, 0.5, reason, ha="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def lay(ax: Axes, axis: Axis, vertical: bool = False) -> None:
    (ax.set_ylabel if vertical else ax.set_xlabel)(plain(axis.name), **LITERAL)
    (ax.set_ylim if vertical else ax.set_xlim)(axis.limits)
    ticks = MaxNLocator(7, integer=axis.step == 1, steps=[1, 2, 5, 10], min_n_ticks=1)
    (ax.yaxis if vertical else ax.xaxis).set_major_locator(ticks)


def footnote(ax: Axes, *notes: str) -> None:
    """Small print under the axes."""
    if text := " ".join(filter(None, notes)):
        ax.annotate(
            text,
            (0.5, 0),
            (0, -3),
            xycoords=("axes fraction", ax.xaxis.label),
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize="x-small",
            color=GREY,
            **LITERAL,
        )


def scale(ax: Axes, dots: Any, label: str) -> None:
    """A colour bar on a log scale, with its numbers written out."""
    bar = ax.figure.colorbar(dots, ax=ax, label=label)
    ticks = np.geomspace(dots.norm.vmin, dots.norm.vmax, 4)
    bar.set_ticks(ticks.tolist(), labels=[f"{float(f'{tick:.2g}'):,g}" for tick in ticks])
    bar.minorticks_off()


def legend(ax: Axes, entries: Sequence[tuple[Artist, object]], flat: bool = False) -> None:
    entries = entries[: len(PALETTE) + 3]
    handles = [handle for handle, _ in entries]
    box = ax.legend(
        handles,
        [" "] * len(entries),
        loc="upper center" if flat else "best",
        ncols=len(entries) if flat else 1 + len(entries) // 7,
        fontsize="small",
        columnspacing=1,
        handlelength=1.5,
        edgecolor="none",
        framealpha=0.85,
    )
    # Set afterwards: matplotlib drops labels that start with an underscore.
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=plain(label, 32), **LITERAL)
