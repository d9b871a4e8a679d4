"""Which columns of a DataFrame make up a row, and what column an action makes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..losses import Custom
from ..losses.finite import Table

Names = str | Sequence[str]
SCALARS = {"b": T.BooleanType(), "i": T.LongType(), "f": T.DoubleType()}


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def column(name: str) -> Column:
    """By its exact name, which may hold dots or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def require(df: DataFrame, present: Iterable[str], absent: Iterable[str] = ()) -> None:
    for name in present:
        if name not in df.columns:
            raise ValueError(f"there is no column {name!r}; the columns are {df.columns}")
    if clashes := [name for name in df.columns if name.lower() in absent]:
        raise ValueError(f"the result adds its own column {clashes[0]!r}: rename or drop yours")


@dataclass(frozen=True)
class Layout:
    values: list[str]
    extras: dict[str, str]  # the column of each of w, se, exposure and trials that is given
    reader: Reader

    @classmethod
    def of(
        cls,
        df: DataFrame,
        reader: Reader,
        columns: Names | None,
        extras: Mapping[str, str | None],
        others: Sequence[str] = (),
    ) -> Layout:
        """By default the values are the columns that the reader knows, or else all the rest."""
        given = {keyword: name for keyword, name in extras.items() if name is not None}
        if columns is None:
            rest = [name for name in df.columns if name not in (*given.values(), *others)]
            columns = [str(name) for name in reader.columns or rest]
        values = listed(columns)
        require(df, [*values, *given.values(), *others])
        if not values:
            raise ValueError("no column is left to hold the rows' values: give columns=")
        for name in (*values, *given.values()):
            if not isinstance(kind := df.schema[name].dataType, T.NumericType | T.BooleanType):
                raise ValueError(
                    f"the column {name!r} holds {kind.simpleString()}, not numbers: "
                    "cast it, or name the rows' values with columns="
                )
        family = reader.family_for(len(values))
        width = reader.dimension or family.columns or len(values)
        if len(values) != width or set(values) != set(reader.columns or values):
            wanted = list(reader.columns) if reader.columns else f"{width} of them"
            raise ValueError(f"the columns are {values}, but the learner takes {wanted}")
        layout = cls(
            values,
            given,
            Reader(family, width, reader.columns or tuple(values), reader.frequencies),
        )
        layout.rows(np.empty((0, len(layout.names))))  # a wrong keyword fails here, not in a task
        return layout

    @property
    def names(self) -> list[str]:
        return [*self.values, *self.extras.values()]

    def doubles(self) -> list[Column]:
        return [column(name).cast("double").alias(f"v{i}") for i, name in enumerate(self.names)]

    def rows(self, table: Array, learn: bool = False) -> Rows:
        """Checked, from a table with the columns `names`."""
        d, order = len(self.values), [self.values.index(str(c)) for c in self.reader.columns or ()]
        extras = dict(zip(self.extras, table[:, d:].T, strict=True))
        return self.reader.many(table[:, order], learn=learn, **extras)[1]


def floats(columns: Iterable[pa.Array]) -> Array:
    """(m, columns), with NaN for null."""
    each = [c.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) for c in columns]
    return np.stack(each).T


def action_type(rule: Rule, reader: Reader) -> T.DataType:
    """Actions that are not all booleans, all whole numbers or all floats become text."""
    loss = getattr(rule.loss, "loss", rule.loss)
    if isinstance(loss, Custom):  # a made-up row need not suit the user's function
        actions = Table(names := loss.actions or (0.0,), np.zeros((len(names), 1))).array
    else:
        assert reader.family is not None and reader.dimension is not None
        x = np.ones((1, reader.dimension) if reader.family.multivariate else 1)
        actions = rule.seen_by(reader).actions(Rows.of(x, 2.0))
    if actions.ndim > 1:
        return T.ArrayType(T.DoubleType())
    return SCALARS.get(actions.dtype.kind, T.StringType())


def arrow(actions: Array) -> pa.Array:
    if actions.ndim > 1:
        offsets = np.arange(len(actions) + 1, dtype=np.int32) * actions.shape[1]
        return pa.ListArray.from_arrays(offsets, actions.ravel())
    return pa.array(list(map(str, actions)) if actions.dtype == object else actions)
