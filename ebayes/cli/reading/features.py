"""The cells of a feature or a unit: numbers, or names."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from ...data import Array
from ...decision import BadRow
from .batches import Batch, floats, numeric
from .cells import MISSING, number_like, numbers

CODE = r"^0\d+$"  # such as the postcode 02139
TRUTHS = {"false": "0", "true": "1"}


def names(batch: Batch, index: int, literal: bool = False) -> pa.Array:
    """With null for what is missing. If `literal`, NA and its like are names too."""
    cells = pc.utf8_trim_whitespace(batch.text(index))
    return pc.if_else(
        pc.is_in(pc.utf8_lower(cells), pa.array([""] if literal else MISSING)), None, cells
    )


def first_level(batch: Batch, index: int) -> str | Literal[False] | None:
    """Of a category; False for a column of numbers, and None while it has no value.

    The first value settles it, since no more is there to see in every pipe and at every cut.
    """
    if not len(cells := names(batch, index).drop_null()):
        return None
    first = cells[0].as_py()
    if (text := batch.holds_text(index)) is None:
        number = number_like(first) or first.lower().lstrip("+-") in (*TRUTHS, "inf", "infinity")
        text = not number or re.match(CODE, first) is not None
    return text and first


def levels(batch: Batch, index: int, first: str) -> list[str | None]:
    """Numbers after a first word are refused: that may only have been a spoilt number."""
    cells = names(batch, index)
    if batch.holds_text(index) is None and not re.match(CODE, first):
        for cell in cells.drop_null().unique().to_pylist():
            if number_like(cell) and not re.match(CODE, cell):
                cause = f"{cell!r:.60} is a number, but the column began with {first!r:.60}"
                raise BadRow(pc.index(cells, cell).as_py(), cause)
    return cells.to_pylist()


def amounts(batch: Batch, index: int, decimal: str | None, sure: bool) -> Array:
    """True and false are 1 and 0. A code is refused, as any other text is."""
    if numeric((cells := batch.column(index)).type):
        return floats(cells)
    cells = pc.utf8_trim_whitespace(cells)
    lower = pc.utf8_lower(cells)
    for word, number in TRUTHS.items():
        cells = pc.if_else(pc.equal(lower, word), number, cells)
    if (code := pc.index(pc.match_substring_regex(cells, CODE), True).as_py()) < 0:
        return numbers(cells, decimal, sure)
    numbers(cells[:code], decimal, sure)  # an earlier fault comes first
    raise BadRow(code, f"{cells[code].as_py()!r:.60} is a code, not a number")
