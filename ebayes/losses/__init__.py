"""What an action costs."""

from .base import Loss
from .custom import Custom
from .estimation import AbsoluteError, Quantile, SquaredError
from .finite import CostMatrix, Threshold, ZeroOne
from .next_observation import NextObservation
from .policy import Policy

__all__ = [
    "AbsoluteError",
    "CostMatrix",
    "Custom",
    "Loss",
    "NextObservation",
    "Policy",
    "Quantile",
    "SquaredError",
    "Threshold",
    "ZeroOne",
]
