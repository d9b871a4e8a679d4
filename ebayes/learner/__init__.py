"""The public face, the stream loop, and its buffer."""

from .learner import Learner
from .stream import ChangeWarning, MisfitWarning
