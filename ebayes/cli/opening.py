"""Opening the input of a command, and saying where in it a fault lies."""

import gc
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..decision import BadRow
from . import checkpoints
from .reading import BadCell, Batch, Columns, Source
from .request import Request

UNREADABLE = ValueError, EOFError, OSError, NotImplementedError, zlib.error


@contextmanager
def opened(request: Request) -> Iterator[Source]:
    """Once the request's files have been checked, and its state locked."""
    piped, threshold = request.file == "-", gc.get_threshold()
    with open(0 if piped else request.file, "rb", closefd=not piped) as file:
        request.check(file)
        with checkpoints.locked(request.state) if request.state else nullcontext():
            with blaming(request.file):
                source = Source(file, request.file, request.dialect)
            # A block is many small lists, which the collector would walk again and again.
            gc.set_threshold(500_000)
            try:
                yield source
            finally:
                gc.set_threshold(*threshold)


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


@contextmanager
def blaming(file: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise ValueError(f"{name_of(file)}: {error}") from None


def located(bad: BadRow, batch: Batch, columns: Columns, source: Source, first: bool) -> ValueError:
    """With its line and its column. `first` if no row comes before the batch."""
    column = "" if isinstance(bad, BadCell) else f"{columns.blame(bad)}: "
    top = isinstance(bad, BadCell) and first and not bad.index and source.header is not None
    hint = " (if the header is further down, give --skip)" * top
    return ValueError(
        f"{name_of(source.name)}: {batch.place(bad.index)}, {column}{bad.cause}{hint}"
    )
