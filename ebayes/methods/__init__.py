"""The ways to choose Gₙ, for `Learner(method=...)` and `fit(method=...)`."""

from ..step import Method
from .baseline import robbins
from .em import EM
from .grid import NPMLE, Boes, DeelyKruse
from .hathaway import Hathaway
from .known_order import MaximumLikelihood
from .minimum_distance import MinimumDistance
from .printed import AsPrinted

__all__ = [
    "EM",
    "NPMLE",
    "AsPrinted",
    "Boes",
    "DeelyKruse",
    "Hathaway",
    "MaximumLikelihood",
    "Method",
    "MinimumDistance",
    "robbins",
]
