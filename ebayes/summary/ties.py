"""What repeated values say: the resolution of a measurement, and true spikes."""

import numpy as np

from ..data import EPSILON, Array

LEAST_SPIKE_ROWS, LEAST_SPIKE_SHARE = 5, 1e-3
AROUND = np.array([0, 1, 2, 4, 5, 6])
SPIKE_RATIO = 6  # times as frequent as the values around it


def resolution(values: Array, count: Array, exact: Array | bool = True) -> float:
    """The spacing of the lattice that sorted distinct values lie on, or 0 if they show none."""
    tied = (count >= 2) & exact
    ties = np.count_nonzero(tied)
    if ties < 2 or ties < 0.2 * np.broadcast_to(exact, tied.shape).sum():
        return 0.0
    gaps = np.diff(values)
    gaps = np.sort(gaps[tied[1:] & tied[:-1] & (gaps > 8 * EPSILON * np.abs(values[1:]))])
    if len(gaps) < 2:
        return 0.0
    # A lattice repeats its gap; copies of continuous values do not.
    same = np.abs(gaps / gaps[(len(gaps) - 1) // 2] - 1) < 0.01
    return float(gaps[same].mean()) if same.sum() >= max(2, len(gaps) / 2) else 0.0


def spikes(level: Array, exact: Array, total: float, beside: Array | float = 0.0) -> Array:
    """Which values stand far above the rows a value (`level`) of those around them."""
    found = exact & (level >= max(LEAST_SPIKE_ROWS, LEAST_SPIKE_SHARE * total))
    found &= level > SPIKE_RATIO * beside
    index = np.flatnonzero(found)
    if len(index):
        around = np.pad(level, 3, constant_values=0.5)[index[:, None] + AROUND]
        found[index] = level[index] > SPIKE_RATIO * np.sort(around, axis=1)[:, 3]
    return found


def least_scale(values: Array) -> float:
    """Far below the usual gap between sorted distinct values, and above their rounding error."""
    middle = abs(float(values[len(values) // 2]))
    if len(values) == 1:
        return 1e-9 * (middle or 1.0)
    gaps = np.sort(np.diff(values))
    return max(1e-6 * float(gaps[(len(gaps) - 1) // 2]), 4 * EPSILON * middle, 1e-140)
