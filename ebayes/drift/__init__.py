"""Noticing that the stream has changed, by comparing recent rows with like earlier ones."""

from .columns import moved
from .detector import DEFAULT, Change, TwoSample
from .monitor import Monitor

__all__ = ["DEFAULT", "Change", "Monitor", "TwoSample"]
