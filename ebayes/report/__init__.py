"""Pictures of what a learner or a fit has learnt, and one HTML page that holds them all.

Each picture draws on the axes given, or on new ones, and returns them.
"""

try:
    import matplotlib
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "pictures and reports need matplotlib: pip install 'ebayes[plot]'", name="matplotlib"
    ) from error

from .actions import decisions
from .band import cdf, gap
from .course import series
from .estimates import shrinkage
from .history import atoms, regret
from .mixture import fit
from .page import html, write

__all__ = [
    "atoms",
    "cdf",
    "decisions",
    "fit",
    "gap",
    "html",
    "regret",
    "series",
    "shrinkage",
    "write",
]
