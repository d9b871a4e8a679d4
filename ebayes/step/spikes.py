"""For methods that cannot give every repeated value an atom of its own."""

from dataclasses import replace

import numpy as np

from ..rows import Rows
from ..settings import Array
from ..summary import Evidence
from ..summary.evidence import Steps


def at_most(evidence: Evidence, most: int | None) -> Evidence:
    """The heaviest `most` spikes stay, and the others are rows like any other."""
    if most is None or len(evidence.spikes) <= most:
        return evidence
    ranked = np.argsort(-evidence.spikes.w, kind="stable")
    spikes, plain, steps = evidence.spikes[ranked[:most]], evidence.spikes[ranked[most:]], None
    if evidence.steps is not None:
        cells = np.hstack([evidence.steps, [plain.x, plain.x, plain.w]])
        low, first, index = np.unique(cells[0], return_index=True, return_inverse=True)
        steps = Steps(low, cells[1, first], np.bincount(index, cells[2]))

    def padded(by_row: Array | None) -> Array | None:
        return None if by_row is None else np.pad(by_row, (0, len(plain)))

    return replace(
        evidence,
        rows=Rows.join([evidence.rows, plain]),
        spikes=spikes,
        steps=steps,
        blur=padded(evidence.blur),
        noise=padded(evidence.noise),
    )
