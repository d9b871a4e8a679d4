"""The default method: its search, the effort of that search, and its penalty."""

from .effort import BATCH_ROUNDS, ROUNDS, is_wide
from .method import Hathaway
from .search import Ranked, Restriction, Search
