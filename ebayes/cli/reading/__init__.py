"""From a file or a pipe to batches of rows, each of which knows where it came from."""

from .batches import Batch, JsonLines, Lines, as_text, folded, numeric
from .columns import BadCell, Columns, Roles, Values
from .sources import FORMATS, Dialect, Source, format_of
