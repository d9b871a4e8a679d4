"""The `ebayes` command."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

lazy from .commands import invoke

EXTRA = ("click", "filelock", "pyarrow")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    if not all(map(find_spec, EXTRA)):
        print("ebayes: the command needs an extra: pip install 'ebayes[cli]'", file=sys.stderr)
        return 1
    return invoke(arguments)
