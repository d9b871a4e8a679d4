"""Learning from a DataFrame, and applying a frozen rule to one."""

import warnings
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from ..decision import Rule
from ..decision.features import Feature
from ..learner import Learner
from .columns import Layout, Names, action_type, arrow, require
from .shipping import own_code, ship

FAN_IN = 64  # partitions merged on an executor, so that the driver gets one summary for them all
SUMMARY = "part long, state binary"


def fit(
    df: DataFrame,
    learner: Learner | None = None,
    *,
    columns: Names | None = None,
    features: Names | None = None,
    w: str | None = None,
    **known: str | None,
) -> Learner:
    """A new learner that has seen what `learner` has, and every row of `df`.

    `features`, `w`, `se`, `exposure` and `trials` name columns. The rows' order means nothing
    here, so no change is looked for among them, and they can have no `unit`.
    """
    learner = Learner() if learner is None else learner
    if learner.options.half_life is not None:
        raise ValueError("a half-life needs rows in order, which a DataFrame does not have")
    if known.get("unit") is not None:
        raise ValueError(
            "fit takes no unit=, since a unit's history needs its rows in order, which a DataFrame "
            "does not have: use decide on a stream, or eb.fit on sorted rows"
        )
    layout = Layout.of(df, learner.rule.reader, columns, features, {"w": w, **known})
    options = learner.options.model_copy(update={"detector": None, "dependence": None})
    own = own_code(Learner.of(options))
    if layout.features:
        learner.options.histories()  # a learner that takes no features fails now, not at the merge
    declared = tuple(Feature(name, () if s.text else None) for name, s in layout.features.items())
    ship(df.sparkSession.sparkContext)

    def summarise(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        part = Learner.of(options)
        task = TaskContext.get()
        assert task is not None
        with warnings.catch_warnings(action="ignore"):  # only the whole can misfit
            for batch in filter(len, batches):
                arrays, seen = layout.arrays(batch.columns), part.reader.features or declared
                part.take(*layout.rows(arrays, seen, learn=True), act=False, ordered=False)
        if part.n or part.skipped:
            yield pa.record_batch({"part": [task.partitionId()], "state": [part.to_bytes()]})

    def combine(table: pa.Table) -> pa.Table:
        table = table.sort_by("part")
        first, *rest = (Learner.from_bytes(data, **own) for data in table["state"].to_pylist())
        with warnings.catch_warnings(action="ignore"):
            state = (first.merge(*rest) if rest else first).to_bytes()
        return pa.table({"part": table["part"][:1], "state": [state]})

    summaries = df.select(*layout.selected()).mapInArrow(summarise, SUMMARY)
    merged = summaries.groupBy(F.floor(F.col("part") / FAN_IN)).applyInArrow(combine, SUMMARY)
    states = sorted((row.part, bytes(row.state)) for row in merged.collect())
    return learner.merge(*(Learner.from_bytes(data, **own) for _, data in states))


def apply(
    df: DataFrame,
    rule: Rule | Learner,
    *,
    columns: Names | None = None,
    features: Names | None = None,
    unit: str | None = None,
    **known: str | None,
) -> DataFrame:
    """`df`, which may be a stream, with each row's `action` and its `expected_loss`.

    Of a learner it takes the rule now in force. Nothing is learnt, so each row is taken as the
    next one of its `unit`. The `features` are by default those that the rule knows.
    """
    frozen = rule.rule if isinstance(rule, Learner) else rule
    require(df, (), ("action", "expected_loss"))
    layout = Layout.of(df, frozen.reader, columns, features, {"unit": unit, **known})
    learnt = [feature.name for feature in frozen.reader.features]
    if learnt and layout.features and layout.features.keys().isdisjoint(learnt):
        raise ValueError(f"none of the features {list(layout.features)} is among {learnt}")
    frozen = frozen.seen_by(layout.reader)
    added = [
        T.StructField("action", action_type(frozen, layout.reader)),
        T.StructField("expected_loss", T.DoubleType()),
    ]
    ship(df.sparkSession.sparkContext)
    places = [df.columns.index(source.name) for source in layout.sources]

    def act(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            _, rows = layout.rows(layout.arrays(map(batch.column, places)), layout.reader.features)
            actions, expected = frozen.assess(rows)
            yield pa.record_batch([*batch.columns, arrow(actions), pa.array(expected)], names)

    # Plain names, since Spark would read a dot in one as a path.
    fields = [*df.schema.fields, *added]
    schema = T.StructType([T.StructField(f"c{i}", f.dataType) for i, f in enumerate(fields)])
    names = schema.names
    return df.toDF(*names[:-2]).mapInArrow(act, schema).toDF(*(field.name for field in fields))
