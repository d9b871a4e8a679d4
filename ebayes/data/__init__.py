"""Rows, and what every layer shares: settings, limits and display."""

from .display import brief, html_table
from .reading import BadRow, floats, frame_floats, per_row
from .rows import Cdf, Rows, mid_ranks, midpoints, quantiles
from .settings import BLOCK, EPSILON, MAX_DIMENSION, MAX_MAGNITUDE, MAX_ORDER, TINY, Array, Settings
