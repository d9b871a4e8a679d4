"""How a row depends on those before it: through regimes, or through a moving level."""

from .base import Dependence, Follower
from .level import Level
from .markov import Markov

__all__ = ["Dependence", "Level", "Markov"]
