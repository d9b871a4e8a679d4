"""What is kept of the stream, in bounded memory. Summaries are immutable."""

import numpy as np

from ..data.rows import Rows
from ..prior import Prior
from .cells import Cells
from .empirical import Empirical
from .sample import Sample

__all__ = ["Cells", "Empirical", "Sample", "Summary", "absorb", "batch_size"]

Summary = Cells | Sample


def batch_size(summary: Summary | None) -> int:
    """How many rows wait in the buffer before the summary takes them in."""
    if isinstance(summary, Sample):
        return 8192 if summary.rows.x.ndim == 2 else 4096  # vectors cost more to thin
    # The buffer then fills where the monitor looks, which saves a pause of its own.
    return 2048 - (round(summary.n) % 512 if summary else 0)


def absorb(
    summary: Summary | None, rows: Rows, guide: Prior | None, seed: tuple[int, ...]
) -> Summary:
    """Add rows. Cells serve one column with one se, exposure or trials; a sample serves the rest.

    `guide` is the best fit so far, which tells a sample what to keep.
    """
    if not isinstance(summary, Sample):
        known = float(rows.each_known[0]) if summary is None else summary.known
        if rows.x.ndim == 1 and not np.count_nonzero(rows.known != known):
            return (summary or Cells.empty(known)).absorb(rows)
        summary = Sample.of(rows[:0] if summary is None else summary.points())
    return summary.absorb(rows, guide, np.random.default_rng(seed))
