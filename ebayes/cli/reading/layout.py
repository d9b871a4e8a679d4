"""Where the table starts in delimited text, and what parts its cells.

One stated rule settles it, from the first row that holds a number, so that a pipe need not wait for
more. Sniffers that weigh a sample would take a ragged row, or a decimal comma, as a reason to drop
the lines above it.
"""

import csv
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ...data import Settings
from .cells import absent, number_like

DELIMITERS = "\t;|,"  # the comma comes last, since it may be a decimal mark


class Dialect(Settings):
    """What the user has said of the input."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    skip: int | None = None
    totals: str | None = None


class Record(NamedTuple):
    start: int  # the index of its first line
    end: int
    cells: list[str]


class Layout(NamedTuple):
    delimiter: str
    header: Record | None
    first: Record | None  # the first row that holds a number
    start: int  # the index of the line at which the rows begin

    @property
    def width(self) -> int:
        record = self.header or self.first
        return len(record.cells) if record else 0

    @property
    def even(self) -> bool:
        return self.first is not None and len(self.first.cells) == self.width


def reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=delimiter != " ")


def find_layout(lines: Sequence[str], dialect: Dialect) -> Layout:
    """Under the first delimiter that cuts the header and the first row alike."""
    if dialect.delimiter:
        return _layout(lines, dialect.delimiter, dialect)
    layouts = {delimiter: _layout(lines, delimiter, dialect) for delimiter in DELIMITERS}
    if dialect.decimal == "," and layouts[";"].even:  # perhaps of one column
        return layouts[";"]
    tables = [layout for layout in layouts.values() if layout.width > 1]
    even = [layout for layout in tables if layout.even]
    # The rows of a table under one delimiter are not a title under another.
    top = min((t.first.end for t in even if t.header and t.first), default=len(lines))
    even = [layout for layout in even if layout.start < top]
    return even[0] if even else tables[-1] if tables else layouts[","]


def doubtful(first: Sequence[str], below: Sequence[str]) -> bool:
    """Might a first line with numbers be a header: of years, say, or a data frame's 0?"""
    if not all(cell.strip().isdigit() for cell in first if number_like(cell)):
        return False
    if not all(map(number_like, first)):
        return True
    numbered = list(first) == [str(i) for i in range(len(first))]
    return numbered and len(below) > 1 and not any(cell.isdigit() for cell in below)


def _layout(lines: Sequence[str], delimiter: str, dialect: Dialect) -> Layout:
    above: list[Record] = []
    first, skip = None, dialect.skip or 0
    records, start = reader(lines[skip:], delimiter, strict=False), skip
    with suppress(csv.Error):  # the reading proper reports it, with its line
        for cells in records:
            record, start = Record(start, skip + records.line_num, cells), skip + records.line_num
            if any(map(number_like, cells)) and (above or not dialect.header):
                first = record
                break
            if any(map(str.strip, cells)):
                above.append(record)
    if dialect.header is False or (
        not dialect.header and all(all(map(absent, record.cells)) for record in above)
    ):
        return Layout(delimiter, None, first, skip)
    if not above:
        return Layout(delimiter, None, None, skip)
    header = above[0] if first is None or dialect.skip is not None else _header(above, first)
    return Layout(delimiter, header, first, header.end)


def _header(above: list[Record], first: Record) -> Record:
    """A line as wide as the table that names its last number. Lines above that are a title."""
    last = max(i for i, cell in enumerate(first.cells) if number_like(cell))
    fitting = [r for r in above if len(r.cells) == len(first.cells) and not absent(r.cells[last])]
    if not fitting:
        return max(reversed(above), key=lambda record: len(record.cells))
    header = fitting.pop()
    # The topmost of adjacent lines, comments aside, or a bad first row would pass as the header.
    while fitting and fitting[-1].end == header.start and fitting[-1].cells[0][:2] != "# ":
        header = fitting.pop()
    return header
