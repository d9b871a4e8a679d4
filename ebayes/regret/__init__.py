"""Regret: exact under a known truth, estimated under plausible ones, and realised."""

from .report import DRAWS, Ledger, Regret, Segment
from .risks import Course, simulated
