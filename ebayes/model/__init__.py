"""A learner's options and its immutable state; merging states, and fitting a batch."""

from .batch import Fit, fit
from .model import Model, Options, plain
