"""Which columns of a DataFrame make up a row, and what column an action makes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..decision.features import MOST_FEATURES, Features
from ..losses import Custom
from ..losses.finite import Table

Names = str | Sequence[str]
NUMBERS = T.NumericType | T.BooleanType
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


class Source(NamedTuple):
    """A column, and whether it is read as text or as doubles."""

    name: str
    text: bool = False


@dataclass(frozen=True)
class Layout:
    values: list[str]
    extras: dict[str, Source]  # each of w, se, exposure, trials and unit that is given
    features: dict[Hashable, Source]
    reader: Reader

    @classmethod
    def of(
        cls,
        df: DataFrame,
        reader: Reader,
        columns: Names | None,
        features: Names | None,
        extras: Mapping[str, str | None],
        others: Sequence[str] = (),
    ) -> Layout:
        """By default the values are the columns that the reader knows, or else all the rest."""
        given = {keyword: name for keyword, name in extras.items() if name is not None}
        named = _features(df, reader.features, features)
        if columns is None:
            taken = {*given.values(), *others, *(source.name for source in named.values())}
            rest = [name for name in df.columns if name not in taken]
            columns = [str(name) for name in reader.columns or rest]
        values = listed(columns)
        require(df, [*values, *given.values(), *others])
        if not values:
            raise ValueError("no column is left to hold the rows' values: give columns=")
        unit = {"unit": _unit(df, given.pop("unit"))} if "unit" in given else {}
        for name in (*values, *given.values()):
            if not isinstance(kind := df.schema[name].dataType, NUMBERS):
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
            {keyword: Source(name) for keyword, name in given.items()} | unit,
            named,
            replace(
                reader, family=family, dimension=width, columns=reader.columns or tuple(values)
            ),
        )
        # A wrong keyword fails here, not in a task.
        layout.rows([np.empty(0)] * len(layout.sources), reader.features)
        return layout

    @property
    def sources(self) -> list[Source]:
        return [*map(Source, self.values), *self.extras.values(), *self.features.values()]

    def selected(self) -> list[Column]:
        return [
            column(name).cast("string" if text else "double").alias(f"v{i}")
            for i, (name, text) in enumerate(self.sources)
        ]

    def arrays(self, columns: Iterable[pa.Array]) -> list[Array]:
        """From the columns of `sources`. Null becomes NaN, or None among text."""
        kinds = (pa.large_string() if source.text else pa.float64() for source in self.sources)
        return [
            values.cast(kind, safe=False).to_numpy(zero_copy_only=False)
            for values, kind in zip(columns, kinds, strict=True)
        ]

    def rows(
        self, arrays: Sequence[Array], known: Features, learn: bool = False
    ) -> tuple[Reader, Rows]:
        """Checked, from the columns of `sources`; and the reader that has seen them.

        A level's code is its place in `known`, so those must be of whoever takes the rows.
        """
        d, order = len(self.values), [self.values.index(str(c)) for c in self.reader.columns or ()]
        extras = dict(zip(self.extras, arrays[d:], strict=False))
        features = dict(zip(self.features, arrays[d + len(extras) :], strict=True))
        return replace(self.reader, features=known).many(
            np.column_stack([arrays[i] for i in order]),
            extras.pop("w", None),
            learn,
            False,
            features or None,
            **extras,
        )


def _features(df: DataFrame, known: Features, names: Names | None) -> dict[Hashable, Source]:
    """By the learner's name for each, which need not be text."""
    own = {str(feature.name): feature for feature in known}
    if names is None and (lacking := [name for name in own if name not in df.columns]):
        raise ValueError(
            f"there is no column for the feature {lacking[0]!r}: add one, or name those that "
            "there are with features="
        )
    names = list(own) if names is None else listed(names)
    require(df, names)
    if (count := len({*own, *names})) > MOST_FEATURES:
        raise ValueError(f"rows may have at most {MOST_FEATURES} features, not {count}")
    found: dict[Hashable, Source] = {}
    for name in names:
        kind, feature = df.schema[name].dataType, own.get(name)
        if not isinstance(kind, T.StringType | NUMBERS):
            raise ValueError(
                f"the feature {name!r} holds {kind.simpleString()}: give numbers, booleans or text"
            )
        text = isinstance(kind, T.StringType)
        if feature is not None and feature.levels is not None:
            text = text or _whole(kind)  # its numbers are only names, which doubles would round
        elif feature is not None and text:
            raise ValueError(f"the feature {name!r} holds text, but has been numbers so far")
        found[name if feature is None else feature.name] = Source(name, text)
    return found


def _unit(df: DataFrame, name: str) -> Source:
    """Whole numbers go as text, which names the same unit and is never rounded."""
    kind = df.schema[name].dataType
    text = isinstance(kind, T.StringType) or _whole(kind)
    if not (text or isinstance(kind, T.FloatType | T.DoubleType)):
        raise ValueError(f"the unit {name!r} holds {kind.simpleString()}: cast it to text or long")
    return Source(name, text)


def _whole(kind: T.DataType) -> bool:
    return isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and not kind.scale)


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
