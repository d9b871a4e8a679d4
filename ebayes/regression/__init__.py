"""A row's prior from its features, its own se, exposure or trials, and its unit's history."""

from .effects import effects
from .fitting import Fitted, Setting, baseline_of, fitted
from .history import Baseline, Histories
from .laws import LAWS
from .regression import Regression
from .units import MOST_UNITS
