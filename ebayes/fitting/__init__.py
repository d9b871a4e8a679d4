"""One weighted EM, the moves that start it, and fits by distance."""

from .band import Band, nearest
from .em import EStep, Fits, Member, Problem, constrained, expect, maximise, run_em
from .moves import Allocation, Neighbours, scattered, single, started
from .transitions import GAP, Turns, transitions
from .weights import least_excess, least_squares, most_likely
