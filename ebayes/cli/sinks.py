"""The output: each row as it came, with the cells that were worked out for it."""

import hashlib
import json
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from .reading import Batch, JsonLines, Lines, Source, as_text, folded, format_of, numeric

Added = Mapping[str, pa.Array]
FORMULA = r"^([=@\t\r]|[+-].*[(|!])"  # what a spreadsheet would run


class Mark(NamedTuple):
    """How much of an output file was written, and what."""

    size: int = 0
    sha256: str = hashlib.sha256().hexdigest()
    name: str | None = None  # if set, no file of another name will do


class Sink:
    """Text, to a file or to standard output. A file is not touched before the first write."""

    def __init__(self, source: Source, path: Path | None, decimal: str) -> None:
        self.source, self.path = source, path
        textual = "csv" if source.format == "parquet" else source.format
        self.format = (path and format_of(path.name)) or textual
        if source.format == "jsonl" != self.format:
            raise ValueError(f"rows of JSON Lines go out as JSON Lines, so {path} will not do")
        same = self.format == source.format
        self.delimiter = source.delimiter if same else "\t" if self.format == "tsv" else ","
        self.decimal = decimal
        # Only a file that is given by name can be checked, and cut back to a checkpoint.
        self.named = path is not None and (path.is_file() or not path.exists())
        self.resumed = False  # if so, `>>` is adding to rows that have their header
        self.file: Any = None
        self._size, self._digest = 0, hashlib.sha256()

    @property
    def blank(self) -> bool:
        """Is it a file with nothing in it? What went down a pipe before is taken to be kept."""
        return self._file_size() == 0

    def holds(self, mark: Mark | None) -> bool:
        """Does the file begin with what was written up to that mark? If so, go on from there."""
        if not (mark and self.path and self.named and mark.name in (None, self.path.name)):
            return False
        if (self._file_size() or 0) < mark.size:
            return False
        digest = hashlib.sha256()
        if mark.size:
            with self.path.open("rb") as file:
                for start in range(0, mark.size, 2**20):
                    digest.update(file.read(min(2**20, mark.size - start)))
        if digest.hexdigest() != mark.sha256:
            return False
        self._size, self._digest = mark.size, digest
        return True

    def write(self, batch: Batch, added: Added) -> None:
        added, text = _apart(added, self.source.names), ""
        if self.file is None:
            first = not (self._size if self.named else self.resumed and self._file_size())
            if self.source.headed and self.format != "jsonl":
                header = self._header(list(added))
                text = header if first else ""
                if self.named and not first:
                    self._require(header.encode())
            self.file = self._open()
        rows = self._objects(batch, added) if self.format == "jsonl" else self._rows(batch, added)
        data = text.encode() + rows
        self.file.write(data)
        self.file.flush()
        self._size += len(data)
        self._digest.update(data)

    def mark(self) -> Mark | None:
        """Once all that was written is on disk."""
        if not self.named:
            return None
        if self.file is not None and not self.file.closed:
            os.fsync(self.file.fileno())
        return Mark(self._size, self._digest.hexdigest())

    def close(self, keep: bool) -> None:
        if self.file is not None and self.named:
            self.mark()
            self.file.close()

    def _require(self, header: bytes) -> None:
        """Rows are added only under the header that they would have had."""
        assert self.path is not None
        with self.path.open("rb") as file:
            if file.read(len(header)) != header:
                raise ValueError(
                    f"the rows in {self.path} have other columns than this run writes: "
                    "give the --interval that they were written with, or another --output"
                )

    def _open(self) -> BinaryIO:
        if self.path is None:  # buffered, so no write is cut short
            return open(sys.stdout.fileno(), "wb", closefd=False)
        file = self.path.open("ab")
        if self.named:
            file.truncate(self._size)
        return file

    def _file_size(self) -> int | None:
        if self.path is not None and not self.path.exists():
            return 0
        status = os.fstat(sys.stdout.fileno()) if self.path is None else self.path.stat()
        return status.st_size if stat.S_ISREG(status.st_mode) else None

    def _header(self, added: list[str]) -> str:
        own = self.source.header if self.format == self.source.format else None
        names = self._cells(pa.array(added if own else [*self.source.names, *added])).to_pylist()
        return self.delimiter.join([own, *names] if own else names) + "\n"

    def _rows(self, batch: Batch, added: Added) -> bytes:
        if isinstance(batch, Lines) and self.format == self.source.format:
            cells = [pa.array(batch.texts, pa.string())]
        else:
            cells = [self._cells(values) for values in batch.table().columns]
        cells += [self._cells(_inert(values)) for values in added.values()]
        return _lines(pc.binary_join_element_wise(*cells, self.delimiter))

    def _cells(self, values: pa.Array) -> pa.Array:
        text = as_text(values).fill_null("")
        if numeric(values.type):
            if self.decimal == ".":
                return text
            text = pc.replace_substring(text, ".", self.decimal)
        special = pc.or_(
            pc.match_substring(text, self.delimiter), pc.match_substring_regex(text, '["\r\n]')
        )
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(special, quoted, text)

    def _objects(self, batch: Batch, added: Added) -> bytes:
        if isinstance(batch, JsonLines):
            pairs = zip(batch.texts, batch.records, strict=True)
            starts = [text[:-1] + ", " * bool(record) for text, record in pairs]
            parts = [pa.array(starts, pa.string())]
        else:
            table = batch.table()
            parts = ["{", *_members(table.schema.names, table.columns), ", "]
        parts += _members(list(added), list(added.values()))
        return _lines(pc.binary_join_element_wise(*parts, "}", ""))


class ParquetSink(Sink):
    """A Parquet file is of no use until it is closed, so it is written aside and then moved."""

    def __init__(self, source: Source, path: Path, decimal: str) -> None:
        super().__init__(source, path, decimal)
        if not self.named:
            raise ValueError(f"Parquet must go to an ordinary file, which {path} is not")
        self.target = path.resolve()
        self.draft = self.target.with_name(f".{self.target.name}.partial")

    def holds(self, mark: Mark | None) -> bool:
        return mark is not None and not mark.size and super().holds(mark)

    def write(self, batch: Batch, added: Added) -> None:
        table = batch.table()
        for name, values in _apart(added, self.source.names).items():
            table = table.append_column(name, values)
        if self.file is None:
            self.draft.unlink(missing_ok=True)
            self.file = self.draft.open("xb")
            repeating = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
            self.writer = pq.ParquetWriter(self.file, table.schema, use_dictionary=repeating)
        self.writer.write_batch(table.cast(self.writer.schema))

    def mark(self) -> Mark | None:
        return None

    def close(self, keep: bool) -> None:
        if self.file is None or self.file.closed:
            return
        with self.file:
            self.writer.close()
            self.file.flush()
            os.fsync(self.file.fileno())
        if keep:
            self.draft.replace(self.target)
        self.draft.unlink(missing_ok=True)


def sink_for(source: Source, path: Path | None, decimal: str) -> Sink:
    if path and path.suffix.lower() == ".gz":
        raise ValueError(f"the output is not compressed, so {path} will not do: pipe it to gzip")
    if path and format_of(path.name) == "parquet":
        return ParquetSink(source, path, decimal)
    return Sink(source, path, decimal)


def _apart(added: Added, names: Sequence[str]) -> Added:
    """Under names that the input does not have."""
    taken = set(map(folded, names))
    while taken.intersection(map(folded, added)):
        added = {f"ebayes_{name}": values for name, values in added.items()}
    return added


def _inert(values: pa.Array) -> pa.Array:
    if not pa.types.is_string(values.type):
        return values
    marked = pc.binary_join_element_wise("'", values, "")
    return pc.if_else(pc.match_substring_regex(values, FORMULA), marked, values)


def _members(names: list[str], columns: list[pa.Array]) -> list[Any]:
    parts = []
    for i, (name, values) in enumerate(zip(names, columns, strict=True)):
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_finite(values), values, None)
        if numeric(values.type):
            cells = as_text(values).fill_null("null")
        else:
            texts = [json.dumps(v, default=str, ensure_ascii=False) for v in values.to_pylist()]
            cells = pa.array(texts, pa.string())
        parts += [f"{', ' * bool(i)}{json.dumps(name, ensure_ascii=False)}: ", cells]
    return parts


def _lines(rows: pa.Array) -> bytes:
    if not len(rows):
        return b""
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
    return whole[0].as_buffer().to_pybytes() + b"\n"
