"""Some rows of the input, kept as they came."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data import Array

type Batch = Lines | Typed


def folded(name: object) -> str:
    """A column's name, less what people do not mean as a difference."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


def numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_nested(values.type) or "binary" in str(values.type):
        cells = [v if v is None else json.dumps(v, default=str) for v in values.to_pylist()]
        return pa.array(cells, pa.string())
    return pc.cast(values, pa.string())


def floats(values: pa.Array) -> Array:
    """With NaN for null."""
    return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Lines:
    """Delimited text. Each row's own text is kept, so that it can go out unchanged."""

    names: Sequence[str]
    texts: list[str]
    records: list[Any]
    lines: Sequence[int]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> Lines:
        return replace(
            self, texts=self.texts[rows], records=self.records[rows], lines=self.lines[rows]
        )

    def column(self, index: int) -> pa.Array:
        """Numbers or text."""
        return pa.array(list(map(itemgetter(index), self.records)), pa.string())

    def text(self, index: int) -> pa.Array:
        """Each cell as a name, which is the same whatever the other rows hold."""
        return self.column(index)

    def holds_text(self, index: int) -> bool | None:
        """None if the format does not say."""
        return None

    def place(self, row: int) -> str:
        """Where to look for that row in the input."""
        return f"line {self.lines[row]}"

    def content(self) -> bytes:
        """What tells these rows from others. It adds up alike however the rows are cut."""
        return "\n".join([*self.texts, ""]).encode()

    def table(self) -> pa.RecordBatch:
        return pa.record_batch([self.column(i) for i in range(len(self.names))], list(self.names))


class JsonLines(Lines):
    def column(self, index: int) -> pa.Array:
        values = self._values(index)
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {float}:
            return pa.array(values, pa.float64())
        return _json_cells(values)

    def text(self, index: int) -> pa.Array:
        values = self._values(index)  # 7 and 7.0 are one name
        return _json_cells([int(v) if type(v) is float and v.is_integer() else v for v in values])

    def _values(self, index: int) -> list[Any]:
        name = self.names[index]
        return [r[name] if name in r else _respelt(r, name) for r in self.records]


@dataclass(frozen=True)
class Typed:
    """Rows of a Parquet file."""

    names: Sequence[str]
    rows: pa.RecordBatch
    before: int

    def __len__(self) -> int:
        return self.rows.num_rows

    def __getitem__(self, rows: slice) -> Typed:
        return Typed(self.names, self.rows[rows], self.before + (rows.start or 0))

    def column(self, index: int) -> pa.Array:
        values = self.rows.column(index)
        return values if numeric(values.type) else as_text(values)

    def text(self, index: int) -> pa.Array:
        values = self.rows.column(index)
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        return as_text(values)

    def holds_text(self, index: int) -> bool | None:
        kind = self.rows.column(index).type
        return not (numeric(kind) or pa.types.is_boolean(kind))

    def place(self, row: int) -> str:
        return f"row {self.before + row + 1}"

    def content(self) -> bytes:
        columns = [floats(values) for values in self.rows.columns if numeric(values.type)]
        if columns:
            return np.column_stack(columns).tobytes()
        return "".join(f"{row}\n" for row in self.rows.to_pylist()).encode()

    def table(self) -> pa.RecordBatch:
        return self.rows


def _respelt(record: dict[str, Any], name: str) -> Any:
    return next((value for key, value in record.items() if folded(key) == folded(name)), None)


def _json_cells(values: list[Any]) -> pa.Array:
    cells = [v if v is None or type(v) is str else _json_text(v) for v in values]
    return pa.array(cells, pa.string())


def _json_text(value: Any) -> str:
    return repr(value) if type(value) in (int, float) else json.dumps(value)
