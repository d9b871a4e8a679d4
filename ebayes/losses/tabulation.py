"""A loss over an interval of actions, as parabolas. Each θ is refined only where it needs to be."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..data import Array

type Cost = Callable[[float], float]
type Point = tuple[float, float]  # an action and its loss

FIRST_PANELS = 16
PANELS, LEAST_PANELS = 8192, 128  # for all the θ together, and for each: enough for two jumps
HALVINGS = 44  # of a first panel; floats have few digits left by then
TOLERANCE, ROUNDING = 1e-9, 1e-13  # of the loss's size
JUMP = 0.01  # a parabola that still misses by this much would overshoot, so a line is drawn
SCOUTS, MOST_SCOUTS = 256, 8192  # calls that look for a dip: at one θ, and while a loss is flat


class Panel(NamedTuple):
    low: float
    high: float
    left: float  # the loss at `low`
    middle: float
    right: float

    @property
    def centre(self) -> float:
        return (self.low + self.high) / 2

    def at(self, action: float) -> float:
        low, high, left, middle, right = self
        t = (2 * action - low - high) / (high - low)
        return middle + t * ((right - left) / 2 + t * ((right + left) / 2 - middle))


def tabulated(
    costs: Sequence[Cost], hints: Sequence[Sequence[float]], low: float, high: float
) -> tuple[Array, Array]:
    """The ends and middles of panels, and each loss (a column) there.

    No grid is sure to meet a narrow dip. So each loss is also tried at its `hints`, of which the
    first is θ's target, and where the dips of the θ before it suggest.
    """
    targets = [each[0] for each in hints]
    most = max(PANELS // (len(costs) + 3), LEAST_PANELS)
    curves: list[list[Panel]] = [[] for _ in costs]
    dips: list[tuple[float, float]] = []  # targets, each with its best action
    spare = 2 * MOST_SCOUTS
    for i in sorted(range(len(costs)), key=lambda i: (not low <= targets[i] <= high, targets[i])):
        cost, guesses = costs[i], _guesses(dips, targets[i])
        tried = {*hints[i], *guesses, min(targets), max(targets)}
        seen = [(action, cost(action)) for action in tried if low <= action <= high]
        panels = _refined(cost, seen, low, high, most)
        hidden = _flat(panels) and (not guesses or low <= guesses[0] <= high)
        scouts = min(MOST_SCOUTS, spare) if hidden else SCOUTS * (not dips)
        for action in _scattered(scouts, (guesses or hints[i])[0], low, high):
            spare -= 1
            panel = panels[bisect_right(panels, action, key=lambda panel: panel.low) - 1]
            if (value := cost(action)) < min(panel[2:]) - (max(panel[2:]) - min(panel[2:])):
                panels = _refined(cost, [*seen, (action, value)], low, high, most)
                break
        if not _flat(panels):
            dips.append((targets[i], min(panels, key=lambda panel: panel.middle).centre))
        curves[i] = panels
    return _together(curves)


def _flat(panels: Sequence[Panel]) -> bool:
    return len(panels) == 1 and panels[0].left == panels[0].right == panels[0].middle


def _guesses(dips: Sequence[tuple[float, float]], target: float) -> list[float]:
    """The last best action, moved as the last two suggest, or with the target, or in proportion."""
    if not dips:
        return []
    (before, earlier), (last, action) = dips[-min(2, len(dips))], dips[-1]
    slopes = [(action - earlier) / (last - before)] if last != before else []
    return [action + slope * (target - last) for slope in (*slopes, 1, last and action / last)]


def _scattered(count: int, near: float, low: float, high: float) -> list[float]:
    """By turns evenly over the bounds, and at every scale of distance from `near`."""
    if count <= 0:
        return []
    u = np.arange(1, count // 2 + 1) * (math.sqrt(5) - 1) % 2 - 1
    around = near + np.sign(u) * (high - low) * 1e-9 ** np.abs(u)
    actions = np.column_stack([low + (high - low) * (u + 1) / 2, around]).ravel()
    return actions[(low < actions) & (actions < high)].tolist()


def _refined(cost: Cost, seen: list[Point], low: float, high: float, most: int) -> list[Panel]:
    """Halve each panel whose parabola misses the loss at its quarters or at a point `seen`."""
    nodes = np.linspace(low, high, 2 * FIRST_PANELS + 1).tolist()
    values, seen = [cost(action) for action in nodes], sorted(seen)
    least = min(*values, *(value for _, value in seen))
    # The size of the loss among sensible actions, since that at a far bound may be vast.
    nearby = max((value - least for _, value in seen), default=0) or math.inf
    usual = min(sorted(values)[len(values) // 10] - least, nearby) + abs(least) + 1e-300
    narrowest = (high - low) / FIRST_PANELS / 2**HALVINGS

    def miss(panel: Panel, points: Sequence[Point]) -> float:
        errors = (abs(v - panel.at(a)) / (abs(v - least) + usual) for a, v in points)
        return min(max(errors, default=0.0), 1.0)

    first = (Panel(*nodes[i : i + 3 : 2], *values[i : i + 3]) for i in range(0, len(nodes) - 1, 2))
    # The worst first, and among equals the widest.
    waiting, done = [(-math.inf, 0.0, panel, 1.0) for panel in first], list[Panel]()
    while waiting:
        _, _, panel, worst = heapq.heappop(waiting)
        start, end, centre = panel.low, panel.high, panel.centre
        if end - start <= max(narrowest, 64 * math.ulp(centre)) or len(waiting) + len(done) >= most:
            line = panel._replace(middle=(panel.left + panel.right) / 2)
            done.append(line if worst > JUMP else panel)
            continue
        quarters = [(a, cost(a)) for a in ((start + centre) / 2, (centre + end) / 2)]
        missed = miss(panel, quarters)
        for half in (
            Panel(start, centre, panel.left, quarters[0][1], panel.middle),
            Panel(centre, end, panel.middle, quarters[1][1], panel.right),
        ):
            inside = seen[bisect_left(seen, (half.low,)) : bisect_left(seen, (half.high,))]
            if (worst := max(missed, miss(half, inside))) > TOLERANCE:
                # An action that costs vastly more than the usual needs few digits.
                urgency = worst / (1 + abs(min(half[2:]) - least) / usual)
                heapq.heappush(waiting, (-urgency, half.low - half.high, half, worst))
            else:
                done.append(half)
    return _joined(sorted(done), usual)


def _joined(panels: Sequence[Panel], usual: float) -> list[Panel]:
    """With one panel for neighbours that lie on one parabola, as those beside a jump or kink do."""
    kept = [panels[0]]
    for b in panels[1:]:
        a = kept[-1]
        wider = a if a.high - a.low > b.high - b.low else b
        both = Panel(a.low, b.high, a.left, wider.at((a.low + b.high) / 2), b.right)
        points = (a.centre, a.middle), (b.low, b.left), (b.centre, b.middle)
        if all(abs(both.at(x) - value) <= ROUNDING * (abs(value) + usual) for x, value in points):
            kept[-1] = both
        else:
            kept.append(b)
    return kept


def _together(curves: Sequence[Sequence[Panel]]) -> tuple[Array, Array]:
    """On the panels that all their ends make."""
    tables = [np.array(panels) for panels in curves]
    ends = np.unique(np.concatenate([table[:, :2].ravel() for table in tables]))
    nodes = np.insert(ends, np.arange(1, len(ends)), (ends[:-1] + ends[1:]) / 2)
    values = np.empty((len(nodes), len(tables)))
    for i, table in enumerate(tables):
        low, high, left, middle, right = table[table[:, 0].searchsorted(nodes, "right") - 1].T
        t = ((nodes - low) - (high - nodes)) / (high - low)
        inner = middle + t * ((right - left) / 2 + t * ((right + left) / 2 - middle))
        values[:, i] = np.where(t == -1, left, np.where(t == 1, right, inner))
    return nodes, values
