"""Decisions under a limit that binds all the rows together."""

from .budget import Budget
from .discoveries import Discoveries
