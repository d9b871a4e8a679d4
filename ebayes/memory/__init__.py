"""The latest rows in their order, the dependences fitted to them, and the choice among those."""

from .memory import Memory, Wish, fitted_at_once
from .regimes import Regimes, with_atoms
