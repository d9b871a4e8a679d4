import datetime as dt
import os
import signal
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

import job
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import released

import ebayes as eb
from ebayes import families, losses
from ebayes.spark.streaming import in_order


def arrive(folder, tables):
    """One file a table, which Spark takes in the order of their times."""
    (folder / "in").mkdir(exist_ok=True)
    for table in tables:
        number = len(list((folder / "in").iterdir()))
        pq.write_table(pa.table(table), path := folder / "in" / f"{number}.parquet")
        os.utime(path, (moment := time.time() - 600 + 10 * number, moment))


def sensors(n, keys=4):
    rng = np.random.default_rng(0)
    key = rng.integers(keys, size=n)
    x = rng.normal(10 * key + rng.choice([0, 4], n))
    return pd.DataFrame({"sensor": [f"s{k}" for k in key], "id": np.arange(n), "x": x})


def shuffled(frame, size):
    parts = (frame[i : i + size].sample(frac=1, random_state=i) for i in range(0, len(frame), size))
    return [part.reset_index(drop=True) for part in parts]


def assert_local(spark, folder, output, frame):
    """Each row is there once, and each key's actions and learner are those of a local learner."""
    output = output.toPandas().sort_values("id")
    assert output.id.tolist() == frame.id.tolist()
    assert output.x.tolist() == frame.x.tolist()
    assert not output.late.any() and output.error.isna().all()
    found = eb.spark.learners(spark, folder / "checkpoint")
    assert set(found) == set(frame.sensor)
    for key, rows in frame.groupby("sensor"):
        local = eb.Learner()
        actions, expected = local.process_many(rows.x, expected=True)
        np.testing.assert_allclose(output.action[output.sensor == key], actions, rtol=1e-12)
        np.testing.assert_allclose(output.expected_loss[output.sensor == key], expected, atol=1e-9)
        assert (found[key].n, found[key].prior) == (len(rows), local.prior)


def test_a_job_killed_mid_batch_loses_and_doubles_nothing(spark, tmp_path):
    frame = sensors(1500)
    arrive(tmp_path, shuffled(frame, 500))
    command = [sys.executable, job.__file__, str(tmp_path), "900"]
    env = os.environ | {"PYTHONPATH": str(Path(eb.__file__).parents[1])}
    process = subprocess.Popen(command, env=env, start_new_session=True)
    try:
        end = time.monotonic() + 400
        while not (tmp_path / "hanging").exists():
            assert process.poll() is None and time.monotonic() < end
            time.sleep(0.2)
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # the driver, its JVM and the executors
        process.wait()
    checkpoint = tmp_path / "checkpoint"
    assert (checkpoint / "offsets" / "1").exists() and not (checkpoint / "commits" / "1").exists()
    assert sum(learner.n for learner in eb.spark.learners(spark, checkpoint).values()) == 500
    # Small Arrow batches, so that a key's rows come in many chunks.
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 37)
    try:
        assert_local(spark, tmp_path, job.run(spark, tmp_path), frame)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    assert list(eb.spark.learners(spark, checkpoint, keys=["s2", "absent"])) == ["s2"]


def test_late_bad_and_missing_rows_with_the_users_own_loss(spark, tmp_path):
    def cost(action, theta):
        return {"pass": 5.0 * (theta.rate > 3), "inspect": 1.0}[action]

    loss = losses.Custom(cost, actions=["pass", "inspect"])
    learner = eb.Learner(families.Poisson(), loss)
    seconds = [*range(10, 30), 5, 30, 31, 32, None]
    counts = [*np.random.default_rng(0).poisson([1, 8] * 10).tolist(), 9, -1, None, 0, 7]
    start = dt.datetime(2024, 3, 31, 0, 59, 50, 123456, dt.UTC)
    table = pa.table(
        {
            "site": pa.array([None] * 25, pa.string()),
            "line.no": [7] * 25,
            "at": [s and start + dt.timedelta(seconds=s) for s in seconds],
            "count": counts,
            "hours": [2.0] * 25,
            "id": range(25),
            "big": [2**60 + 1, None] * 12 + [0],
            "odd`name": [float("nan"), None, 0.1, float("inf"), 1e-300] * 5,
            "price": pa.array([Decimal("1.10")] * 25, pa.decimal128(20, 2)),
        }
    )
    arrive(tmp_path, [table[:20], table[20:].take([4, 3, 2, 1, 0])])
    source = spark.read.parquet(f"{tmp_path}/in")
    names = {"key": ["site", "line.no"], "order_by": "at", "columns": "count", "exposure": "hours"}
    output = job.run(spark, tmp_path, learner, source.schema, **names).sort("id").collect()
    assert [repr(row[:9]) for row in output] == [repr(r[:]) for r in source.sort("id").collect()]
    assert [row.id for row in output if row.late] == [20]
    assert [(r.id, r.action) for r in output if r.error] == [(21, None)]
    assert "outside the support" in output[21].error
    local = learner.process_many(counts[:21] + counts[22:], exposure=2.0)
    assert [row.action for row in output if not row.error] == local.tolist()
    with pytest.raises(eb.StateError, match="loss="):
        eb.spark.learners(spark, tmp_path / "checkpoint")
    found = eb.spark.learners(spark, tmp_path / "checkpoint", loss=loss)[None, 7]
    assert (found.n, found.skipped, found.prior) == (23, 1, learner.prior)


def test_vectors_from_a_learner_that_has_rows(spark, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(rng.choice([0, 5], (260, 1)), 1, (260, 2)), columns=["a", "b"])
    learner = eb.Learner()
    learner.learn_many(frame[:200])
    rest = frame[200:].reset_index(drop=True)
    arrive(tmp_path, shuffled(rest.assign(sensor="s", id=range(60)), 60))
    output = job.run(spark, tmp_path, learner, "b double, a double, sensor string, id long")
    actions = [row.action for row in output.sort("id").collect()]
    np.testing.assert_allclose(actions, learner.process_many(rest), rtol=1e-9)


def test_what_cannot_work_is_refused_before_the_query_starts(spark, tmp_path):
    stream = spark.readStream.schema(job.SCHEMA).parquet(str(tmp_path))
    names = {"key": "sensor", "order_by": "id"}
    forced = eb.Learner(dependence=eb.dependence.Level())
    for df, more, message in [
        (stream, {"key": "other"}, "no column 'other'"),
        (stream, {"columns": "sensor"}, "not numbers"),
        (stream, {"columns": "x", "se": "id"}, "takes no se="),
        (stream, {"learner": forced, "unit": "id"}, "forced dependence"),
        (stream, {"learner": forced, "features": "sensor"}, "forced dependence"),
        (stream.withColumnRenamed("x", "late"), {}, "own column 'late'"),
        (spark.createDataFrame([], job.SCHEMA), {}, "takes a stream"),
    ]:
        with pytest.raises(ValueError, match=message):
            eb.spark.decide(df, **names | more)


def test_ties_are_shuffled_alike_however_they_arrive():
    rng = np.random.default_rng(0)
    day, x = np.arange(900) // 300, rng.normal(size=900)
    text = np.array([f"{d},{v + 9:.9f}" for d, v in zip(day, x, strict=True)], object)
    taken = []
    for arrival in (np.arange(900), rng.permutation(900)):
        taken.append(arrival[in_order(text[arrival], day[arrival], np.zeros(900, bool))])
    assert np.array_equal(*taken) and np.all(np.diff(day[taken[0]]) >= 0)
    assert abs(np.corrcoef(x[taken[0]], np.arange(900) % 300)[0, 1]) < 0.15


@pytest.mark.parametrize("archive", Path(__file__).parents[1].glob("saved/*/spark.tar.gz"))
def test_a_released_checkpoint_goes_on(spark, tmp_path, archive):
    checkpoint = released.unpacked(archive, tmp_path)
    before = eb.spark.learners(spark, checkpoint)
    assert {key: learner.n for key, learner in before.items()} == {0: 60, 1: 60}
    output = released.one_batch(spark, checkpoint)
    assert output.id.tolist() == list(range(released.ROWS, 2 * released.ROWS))
    after = eb.spark.learners(spark, checkpoint)
    for key, rows in output.groupby("key"):
        kept = before[key].summary.points()
        assert kept.x @ kept.w == released.count(np.arange(key, released.ROWS, 2)).sum()
        np.testing.assert_allclose(rows.action, before[key].process_many(rows.x), rtol=1e-12)
        assert (after[key].n, after[key].prior) == (120, before[key].prior)


def test_each_key_follows_its_own_level_across_batches(spark, tmp_path):
    frame, rng = sensors(1200, keys=2), np.random.default_rng(1)
    frame["x"] = rng.normal(pd.Series(rng.normal(size=1200)).groupby(frame.sensor).cumsum())
    arrive(tmp_path, shuffled(frame, 400))
    output = job.run(spark, tmp_path).toPandas().sort_values("id")
    for key, found in eb.spark.learners(spark, tmp_path / "checkpoint").items():
        local = eb.Learner().process_many(frame.x[frame.sensor == key])
        assert isinstance(found.dependence, eb.dependence.Level)
        np.testing.assert_allclose(output.action[output.sensor == key], local, atol=1e-9)
