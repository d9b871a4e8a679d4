"""The saved form: versioned JSON, with no pickle and no code in it."""

from .files import Envelope, Saveable
from .learner import State, described_state, restored_options, restored_state
from .tags import Estimator, Format
from .values import StateError, described, rebuilt, require_known
