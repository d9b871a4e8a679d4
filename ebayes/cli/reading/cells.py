"""Numbers as people write them. What could be read in two ways is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ...data import Array
from ...decision import BadRow
from .batches import floats

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
GAPS = " '’\u00a0\u202f"  # these mark thousands, and never decimals
PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Wider than what is read, so that a column of prices is not passed over for a column of ids.
NUMBER_LIKE = re.compile(
    rf"[-+−($€£¥ ]*(\d{{1,3}}([.,{GAPS}]\d{{3}})+([.,]\d*)?|\d+[.,]?\d*|[.,]\d+)"
    r"(e[+-]?\d+)?[-)%$€£¥\s]*",
    re.IGNORECASE,
)


def number_like(cell: str) -> bool:
    return NUMBER_LIKE.fullmatch(cell.strip()) is not None


def absent(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def grouped(mark: str) -> str:
    """The pattern of a whole number whose thousands have that mark."""
    return rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove, if any does: 1,5 and 0,250 are proof, and 1,250 is not."""
    marked = [cell.strip() for cell in cells if number_like(cell)]
    votes = {
        mark: sum(
            bool(re.search(rf"[{mark}][^.,]*$", cell)) and not re.fullmatch(grouped(mark), cell)
            for cell in marked
        )
        for mark in ".,"
    }
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def numbers(cells: pa.Array, decimal: str | None, sure: bool) -> Array:
    """Floats, with NaN for what is missing.

    With no `decimal`, the file leaves it open, so 1.250 is refused. Only if the mark is `sure`
    is the other one taken to mark thousands in a cell that has no decimals.
    """
    if not pa.types.is_string(cells.type):
        return floats(cells)
    if decimal == ".":
        with suppress(pa.ArrowInvalid):  # some cell needs more care
            return floats(cells)
    mark, other = (",", ".") if decimal == "," else (".", ",")
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "−", "-")
    text = pc.replace_substring(text, "∞", "inf")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    decimals = rf"([{mark}]\d*)"
    thousands = f"^({grouped(GAPS)}{decimals}?|{grouped(other)}{decimals}{'?' * sure})$"
    if pc.any(long := pc.match_substring_regex(text, thousands)).as_py():
        text = pc.if_else(long, pc.replace_substring_regex(text, f"[{GAPS}{other}]", ""), text)
    plain = pc.replace_substring(text, mark, ".")
    bad = pc.or_(pc.match_substring(text, other), pc.invert(pc.match_substring_regex(plain, PLAIN)))
    if decimal is None:
        bad = pc.or_(bad, pc.match_substring_regex(text, f"^{grouped('.')}$"))
    if (index := pc.index(bad, True).as_py()) >= 0:
        raise BadRow(index, _cause(cells[index].as_py(), decimal if sure else None))
    return floats(plain)


def _cause(cell: str, decimal: str | None) -> str:
    if not re.fullmatch(r"[+-]?\d*([.,]\d+)+", cell.strip()):
        return f"{cell!r:.60} is not a number"
    if decimal:
        return f"{cell!r:.60} is not a number when the decimal mark is {decimal!r}"
    return f"it is unclear what the mark in {cell!r:.60} means: give --decimal . or --decimal ,"
