"""For methods that cannot give every repeated value an atom of its own."""

from dataclasses import replace

import numpy as np

from ..data import Array, Rows
from ..summary import Empirical
from ..summary.empirical import Histogram


def at_most(empirical: Empirical, most: int | None) -> Empirical:
    """The heaviest `most` spikes stay, and the others are rows like any other."""
    if most is None or len(empirical.spikes) <= most:
        return empirical
    ranked = np.argsort(-empirical.spikes.w, kind="stable")
    spikes, plain, histogram = (
        empirical.spikes[ranked[:most]],
        empirical.spikes[ranked[most:]],
        None,
    )
    if empirical.histogram is not None:
        cells = np.hstack([empirical.histogram, [plain.x, plain.x, plain.w]])
        low, first, index = np.unique(cells[0], return_index=True, return_inverse=True)
        histogram = Histogram(low, cells[1, first], np.bincount(index, cells[2]))

    def padded(by_row: Array | None) -> Array | None:
        return None if by_row is None else np.pad(by_row, (0, len(plain)))

    return replace(
        empirical,
        rows=Rows.join([empirical.rows, plain]),
        spikes=spikes,
        histogram=histogram,
        blur=padded(empirical.blur),
        noise=padded(empirical.noise),
    )
