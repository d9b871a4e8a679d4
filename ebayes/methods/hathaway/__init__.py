"""The default method: its search, the effort of that search, and its penalty."""

from .method import Hathaway
