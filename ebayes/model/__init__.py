"""A learner's options and its immutable state; merging states, and fitting a batch."""

from .alarms import alarmed, strained
from .assessment import Truth, regret_of
from .fit import Fit, fit
from .merge import merged
from .model import Model, plain
from .opening import first_rule
from .options import Options, check_alike
from .shards import Shard
