"""In several rounded columns, the top of a narrow group can look like a spike."""

from dataclasses import replace

import numpy as np

from .empirical import Empirical
from .ties import SPIKE_RATIO


def without_summits(empirical: Empirical) -> Empirical:
    """A spike that is not far above every row one step away from it is a row like any other."""
    rows, spikes, steps = empirical.rows, empirical.spikes, empirical.resolution
    if not len(spikes) or not np.any(steps):
        return empirical
    summit = np.zeros(len(spikes), bool)
    for i, (x, w) in enumerate(zip(spikes.x, spikes.w, strict=True)):
        gaps = np.abs(rows.x[rows.w > w / SPIKE_RATIO] - x)
        summit[i] = np.any((gaps <= 1.5 * steps).all(axis=1))
    if not summit.any():
        return empirical
    return without_summits(replace(empirical.plus(spikes[summit]), spikes=spikes[~summit]))
