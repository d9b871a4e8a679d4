"""Reading rows, the Bayes rule, and its paths for one row."""

from .reader import BadRow, Reader
from .rule import Belief, Rule
