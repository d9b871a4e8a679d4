"""Reading rows, the Bayes rule, and its paths for one row."""

from ..data import BadRow
from .posterior import Posterior
from .reader import Reader
from .rule import Rule, Shares
