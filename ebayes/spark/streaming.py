"""Structured Streaming with one learner a key, kept in Spark's state store."""

import json
import os
import zlib
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.streaming import StatefulProcessor, StatefulProcessorHandle

from ..data import Array
from ..decision.features import Features
from ..learner import Learner
from .columns import Layout, Names, action_type, arrow, column, listed, require
from .shipping import own_code, ship

PROVIDER = "spark.sql.streaming.stateStore.providerClass"
ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
STATE = "learner"
ADDED = ("action", "expected_loss", "late", "error")
# Keys and rows cross Python as JSON, since pandas rounds long integers and confuses NaN and null.
EXACT = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    "timeZone": "UTC",
    "ignoreNullFields": "false",
}


def decide(
    stream: DataFrame,
    learner: Learner | None = None,
    *,
    key: Names,
    order_by: str,
    columns: Names | None = None,
    features: Names | None = None,
    unit: str | None = None,
    w: str | None = None,
    **known: str | None,
) -> DataFrame:
    """Each row of the stream with `action`, `expected_loss`, `late` and `error`.

    Every key has its own copy of `learner`, which takes the key's rows of each micro-batch in the
    order of `order_by`. A row that comes before one of an earlier micro-batch is decided and learnt
    when it arrives, and marked `late`. A row that a learner would refuse is not learnt: it has a
    null action, and the cause in `error`. It sets the session's state store to RocksDB.

    The `features` are by default those that `learner` knows. Each key learns their effects, and the
    history of each `unit`, from its own rows.
    """
    learner, keys = Learner() if learner is None else learner, listed(key)
    if not stream.isStreaming:
        raise ValueError("decide takes a stream; for a table use fit and apply, or eb.Keyed")
    require(stream, (), ADDED)
    extras = {"w": w, "unit": unit, **known}
    layout = Layout.of(stream, learner.rule.reader, columns, features, extras, [*keys, order_by])
    if layout.features or unit is not None:
        learner.options.histories()  # a learner that takes neither fails now, not in the query
    order, order_type = _order(order_by, stream.schema[order_by].dataType)
    spark = stream.sparkSession
    ship(spark.sparkContext)
    spark.conf.set(PROVIDER, ROCKSDB)
    prepared = stream.select(
        F.to_json(F.struct(*(column(k).alias(f"k{i}") for i, k in enumerate(keys))), EXACT).alias(
            "key"
        ),
        F.coalesce(order, F.lit(0).cast(order_type)).alias("order"),
        order.isNull().alias("unordered"),
        F.to_json(F.struct(*map(column, stream.columns)), EXACT).alias("row"),
        *layout.selected(),
    )
    kinds = action_type(learner.rule, layout.reader), T.DoubleType(), T.BooleanType()
    fields = zip(("row", *ADDED), (T.StringType(), *kinds, T.StringType()), strict=True)
    decided = prepared.groupBy("key").transformWithStateInPandas(
        Decider(learner, layout, order_type),
        T.StructType([T.StructField(*field) for field in fields]),
        outputMode="Append",
        timeMode="None",
    )
    parsed = decided.withColumn("row", F.from_json("row", stream.schema, EXACT))
    return parsed.select("row.*", *ADDED)


def learners(
    spark: SparkSession,
    checkpoint: str | os.PathLike[str],
    keys: Iterable[Hashable] | None = None,
    **own: Any,
) -> dict[Hashable, Learner]:
    """The learners of `decide`, or those of `keys`, as of the last micro-batch that was committed.

    A key of several columns is a tuple, and a date or time is ISO text. Pass your own `loss=`,
    `family=` or `schedule=` again.
    """
    reader = spark.read.format("statestore").option("stateVarName", STATE)
    states = reader.load(os.fspath(checkpoint)).select("key.key", "value.state")
    if keys is not None:
        wanted, texts = set(keys), (row.key for row in states.select("key").collect())
        states = states.where(states.key.isin([text for text in texts if _key(text) in wanted]))
    return {_key(text): Learner.from_bytes(bytes(state), **own) for text, state in states.collect()}


def _key(text: str) -> Hashable:
    parts = json.loads(text, object_pairs_hook=lambda pairs: tuple(value for _, value in pairs))
    return parts if len(parts) > 1 else parts[0]


def in_order(text: Array, order: Array, unordered: Array) -> Array:
    """The rows by `order`. Ties are shuffled, since by value they would look like a trend.

    The shuffle depends only on which rows there are, so a retry repeats it.
    """
    index = np.lexsort((order, unordered))
    if (order[index[1:]] == order[index[:-1]]).any() or unordered.sum() > 1:
        index = np.argsort(text, kind="stable")
        index = np.random.default_rng(zlib.crc32("".join(text[index]).encode())).permutation(index)
        index = index[np.lexsort((order[index], unordered[index]))]
    return index


class Decider(StatefulProcessor):
    def __init__(self, learner: Learner, layout: Layout, order_type: T.DataType) -> None:
        self.first, self.own = learner.to_bytes(), own_code(learner)
        self.layout, self.order_type = layout, order_type

    def init(self, handle: StatefulProcessorHandle) -> None:
        schema = T.StructType().add("state", T.BinaryType()).add("latest", self.order_type)
        self.held = handle.getValueState(STATE, schema)

    def handleInputRows(
        self, key: Any, rows: Iterator[pd.DataFrame], timerValues: Any
    ) -> Iterator[pd.DataFrame]:
        chunks = list(rows)  # a key's rows come in several, in no order
        frame = chunks[0] if len(chunks) == 1 else pd.concat(chunks)
        text, order, unordered = (frame[name].to_numpy() for name in ("row", "order", "unordered"))
        index = in_order(text, order, unordered)
        text, order, ordered = text[index], order[index], ~unordered[index]
        arrays = [frame[f"v{i}"].to_numpy()[index] for i in range(len(self.layout.sources))]

        state, latest = self.held.get() or (self.first, None)
        learner = Learner.from_bytes(bytes(state), **self.own)
        late = ordered & (latest is not None and order < latest)
        if (ahead := order[ordered & ~late]).size:
            latest = ahead[-1:].tolist()[0]
        actions, expected, errors = self._decided(learner, arrays)
        self.held.update((learner.to_bytes(), latest))
        yield pd.DataFrame(
            dict(zip(("row", *ADDED), (text, actions, expected, late, errors), strict=True)),
            copy=False,
        )

    def _decided(self, learner: Learner, arrays: list[Array]) -> tuple[Array, Array, Array]:
        """One bad row must not stop the query: each restart would meet it again."""
        m, known = len(arrays[0]), learner.reader.features
        errors = np.full(m, None)
        try:
            reader, rows = self.layout.rows(arrays, known, learn=True)
        except ValueError:
            errors[:] = [self._fault([a[i : i + 1] for a in arrays], known) for i in range(m)]
            good = pd.isna(errors)
            reader, rows = self.layout.rows([a[good] for a in arrays], known, learn=True)
        actions, expected = learner.take(reader, rows, True, True)
        if actions.ndim > 1 or actions.dtype == object:
            actions = arrow(actions).to_numpy(zero_copy_only=False)
        if len(rows) == m:
            return actions, expected, errors
        padded = np.full((2, m), None)
        padded[0, pd.isna(errors)], padded[1, pd.isna(errors)] = actions, expected
        return padded[0], padded[1], errors

    def _fault(self, row: list[Array], known: Features) -> str | None:
        try:
            self.layout.rows(row, known, learn=True)
        except ValueError as error:
            return str(error).removeprefix("row 0: ")
        return None


def _order(name: str, kind: T.DataType) -> tuple[Column, T.DataType]:
    """The column in a form that sorts the same, and that pandas holds exactly."""
    values = column(name)
    if isinstance(kind, T.TimestampType):
        return F.unix_micros(values), T.LongType()
    if isinstance(kind, T.TimestampNTZType | T.DateType):
        start = F.lit("1970-01-01").cast("timestamp_ntz")
        return F.timestamp_diff("microsecond", start, values.cast("timestamp_ntz")), T.LongType()
    if isinstance(kind, T.IntegralType):
        return values.cast("long"), T.LongType()
    if isinstance(kind, T.NumericType):
        return F.nanvl(values.cast("double"), F.lit(None)), T.DoubleType()
    if isinstance(kind, T.StringType):
        return values, T.StringType()
    raise ValueError(f"order_by needs numbers, times or text, not {kind.simpleString()}")
