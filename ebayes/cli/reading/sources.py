"""The input: a local file, which can be read again, or a pipe, which cannot."""

import csv
import gzip
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pydantic_core import from_json
lazy import pyarrow.parquet as pq

from .batches import Batch, JsonLines, Lines, Typed
from .blocks import BLOCK, LONGEST, arriving, whole_lines
from .layout import Dialect, doubtful, find_layout, reader

FORMATS = ("csv", "tsv", "jsonl", "parquet")
SUFFIXES = {f".{name}": name for name in FORMATS} | {".pq": "parquet"}
SUFFIXES |= dict.fromkeys([".ndjson", ".json"], "jsonl")
OTHERS = (".xlsx", ".xls", ".ods", ".zip", ".feather", ".arrow")
SAMPLE = 1000  # lines in which the table must start
ROWS = 2**15  # of Parquet at a time
TOTALS = frozenset(  # the first cell of a row that a spreadsheet added, which is no observation
    case(word) + end
    for word in ("total", "totals", "subtotal", "grand total", "sum")
    for case in (str.lower, str.capitalize, str.title, str.upper)
    for end in ("", ":", " ")
)


def format_of(name: str) -> str | None:
    if (suffix := Path(name.lower().removesuffix(".gz")).suffix) in OTHERS:
        raise ValueError(f"{suffix} is not among the formats: CSV, TSV, JSON Lines and Parquet")
    return SUFFIXES.get(suffix)


class Source:
    """`batches()` gives None whenever there is nothing yet, and starts again if not `live`."""

    def __init__(self, file: BinaryIO, name: str, dialect: Dialect) -> None:
        self.file, self.name, self.dialect = file, name, dialect
        self.status = os.fstat(file.fileno())
        self.live = name == "-" or not stat.S_ISREG(self.status.st_mode)
        self.format = dialect.format or format_of(name)
        self.names: Sequence[str] = []
        self.delimiter = ","
        self.header: str | None = None  # its own text
        self.headed = True
        self.notes: list[str] = []
        self._start = 0
        self._totals = frozenset() if dialect.totals == "keep" else TOTALS
        self._read = 0  # rows of Parquet
        if self.format == "parquet":
            self._open_parquet()
        else:
            self._open_text()

    def batches(self) -> Iterator[Batch | None]:
        if self.format == "parquet":
            return self._typed()
        blocks = self._pipe if self.live else self._lines()
        return self._parsed(blocks, self._json if self.format == "jsonl" else self._delimited)

    def empty(self) -> Batch:
        if self.format == "parquet":
            return Typed(self.names, pa.RecordBatch.from_pylist([], self._parquet.schema_arrow), 0)
        return (JsonLines if self.format == "jsonl" else Lines)(self.names, [], [], [])

    @property
    def share_read(self) -> float:
        if self.format == "parquet":
            return self._read / max(self._parquet.metadata.num_rows, 1)
        return self.file.tell() / max(self.status.st_size, 1)

    # Parquet

    def _open_parquet(self) -> None:
        if self.live:
            raise ValueError("Parquet cannot be read from a pipe: give the file's name")
        self._parquet = pq.ParquetFile(self.file, buffer_size=BLOCK, pre_buffer=False)
        self.names = self._parquet.schema_arrow.names

    def _typed(self) -> Iterator[Batch]:
        before = 0
        for rows in self._parquet.iter_batches(ROWS, use_threads=False):
            self._read = before + len(rows)
            yield Typed(self.names, rows, before)
            before += len(rows)

    # Text

    def _lines(self) -> Iterator[list[str]]:
        if self.live:
            return whole_lines(arriving(self.file.fileno()), self.dialect.encoding)
        self.file.seek(0)
        packed = self.name.lower().endswith(".gz")
        file = gzip.GzipFile(fileobj=self.file) if packed else self.file
        return whole_lines(iter(lambda: file.read(BLOCK), b""), self.dialect.encoding)

    def _open_text(self) -> None:
        blocks, head, skip = self._lines(), list[str](), self.dialect.skip or 0
        for lines in blocks:
            head += lines
            if len(head) > skip + SAMPLE or (self.live and lines and self._started(head)):
                break
        self._pipe = chain([head], blocks)
        head = head[: skip + SAMPLE]
        if not any(map(str.strip, head[skip:])):
            raise ValueError("it is empty")
        if self._is_json(head):
            self.format, self._start = "jsonl", skip
            records = self._json(head[skip:], skip)[0].records
            self.names = list(dict.fromkeys(chain.from_iterable(records)))
            return
        layout = find_layout(head, self.dialect)
        self.delimiter, self._start = layout.delimiter, layout.start
        self.format = "tsv" if self.delimiter == "\t" else "csv"
        if layout.header:
            start, end, cells = layout.header
            self.names = [cell.strip() for cell in cells]
            self.header = "".join(head[start:end]).rstrip("\r\n")
            if any(map(str.strip, head[skip:start])):
                self.notes.append(f"Took line {start + 1} as the header, and left out the title.")
            return
        if layout.first is None:
            raise ValueError("it holds no numbers")
        start, end, cells = layout.first
        below = [cell for row in reader(head[end:], self.delimiter, False) for cell in row]
        if self.dialect.header is None and doubtful(cells, below):
            raise ValueError(
                f"line {start + 1} may be names or data: give --header or --no-header "
                "(or --skip, if it is a title)"
            )
        self.names, self.headed = [f"column{i + 1}" for i in range(layout.width)], False

    def _started(self, head: list[str]) -> bool:
        return self._is_json(head) or find_layout(head, self.dialect).first is not None

    def _is_json(self, head: list[str]) -> bool:
        text = "".join(head[self.dialect.skip :]).lstrip()
        return bool(text) and (self.format == "jsonl" if self.format else text[0] == "{")

    def _parsed(
        self, blocks: Iterator[list[str]], parse: Callable[[list[str], int], Parsed]
    ) -> Iterator[Batch | None]:
        csv.field_size_limit(LONGEST)
        held, before = list[str](), 0  # the lines of a row that is not yet whole
        for block in blocks:
            lines = held + block
            unwanted = min(max(self._start - before, 0), len(lines))
            lines, before = lines[unwanted:], before + unwanted
            if not block:
                yield None
                continue
            batch, used, fault = parse(lines, before)
            if len(batch) and (self.live or not fault):  # a pipe's good rows cannot be had again
                yield batch
            if fault:
                raise ValueError(fault)
            held, before = lines[used:], before + used
        if held:
            raise ValueError(f"line {before + 1} opens a quote that is never closed")

    def _delimited(self, lines: list[str], before: int) -> Parsed:
        try:
            records = list(reader(lines, self.delimiter))
        except csv.Error:
            records = []
        if (
            len(records) != len(lines)
            or set(map(len, records)) != {len(self.names)}
            or any(map(str.isspace, lines))
            or not self._totals.isdisjoint(map(itemgetter(0), records))
        ):
            return self._row_by_row(lines, before)
        texts = [line.rstrip("\r\n") for line in lines]
        numbers = range(before + 1, before + len(lines) + 1)
        return Lines(self.names, texts, records, numbers), len(lines), None

    def _row_by_row(self, lines: list[str], before: int) -> Parsed:
        """For a block with blank lines, totals, rows of several lines, or a fault."""
        texts, records, numbers, used, fault = [], [], [], 0, None
        rows = reader(lines, self.delimiter)
        try:
            for cells in rows:
                text, line = "".join(lines[used : rows.line_num]).rstrip("\r\n"), before + used + 1
                if cells and cells[0] in self._totals:
                    if self.dialect.totals is None:
                        fault = f"line {line} looks like totals: give --totals drop, or keep"
                        break
                elif len(cells) == len(self.names) and text.strip(" "):
                    texts.append(text)
                    records.append(cells)
                    numbers.append(line)
                elif any(map(str.strip, cells)):
                    fault = f"line {line} {self._ragged(len(cells))}"
                    break
                used = rows.line_num
        except csv.Error as error:
            if "unexpected end of data" not in str(error):  # the next block may close the quote
                fault = f"line {before + used + 1} has a quote out of place: {error}"
        return Lines(self.names, texts, records, numbers), used, fault

    def _ragged(self, cells: int) -> str:
        width = len(self.names)
        cause = f"has {cells} cell{'s' * (cells != 1)}, where the table has {width}"
        if self.delimiter == "," and (width, cells) == (1, 2):
            return f"{cause} (if its comma is a decimal mark, give --decimal ,)"
        return cause + " (if the table starts further down, give --skip)" * (not self.headed)

    def _json(self, lines: list[str], before: int) -> Parsed:
        texts, records, numbers, fault = [], [], [], None
        for number, line in enumerate(lines, before + 1):
            if not (text := line.strip()):
                continue
            try:
                record = from_json(text)
            except ValueError as error:
                fault = f"line {number} is not JSON: {str(error).replace('line 1 ', '')}"
                break
            if type(record) is not dict:
                fault = f'line {number} is not a JSON object, such as {{"x": 1.5}}'
                break
            texts.append(text)
            records.append(record)
            numbers.append(number)
        if fault and not self.names and not records:
            raise ValueError(fault)
        return JsonLines(self.names, texts, records, numbers), len(lines), fault


Parsed = tuple[Lines, int, str | None]  # the rows, how many lines they used, and the fault after
