"""The classifier: its labels, its experts, and how they are weighed."""

from .classifier import MixtureClassifier
from .decisions import Cost
