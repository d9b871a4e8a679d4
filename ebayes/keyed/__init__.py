"""One learner a key, where new keys start from what the keys have in common."""

from .keyed import Keyed
