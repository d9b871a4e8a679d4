from decimal import Decimal

import job
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from test_frames import partitions
from test_streaming import arrive

import ebayes as eb
from ebayes import families

REGIONS = {"east": 0.0, "north": 1.0, "south": -0.7, "west": 0.4, None: 1.6}
FEATURES = ["region", "a.ge", "urban"]
BIG = 2**60  # neighbouring longs from here on are one double


def policies(n, units=50):
    rng = np.random.default_rng(0)
    region, unit = rng.choice(list(REGIONS), n), rng.integers(units, size=n)
    age, urban = rng.uniform(-1, 1, n), rng.random(n) < 0.5
    rate = np.exp([REGIONS[r] for r in region] + 0.5 * age + 0.4 * urban + 0.6 * (unit % 2))
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "claims": rng.poisson(rate),
            "region": pd.array(region, "str"),
            "a.ge": age,
            "urban": pd.array(urban, "boolean"),
            "policy": pd.array(BIG + unit, "Int64"),
            "rate": rate,
        }
    )


def forecasts(rule, features):
    return rule.predict_many([None] * len(features), features=features)


def levels(learner):
    return {feature.name: feature.levels for feature in learner.reader.features}


def test_partitions_with_different_levels_and_features(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(eb.spark.batch, "FAN_IN", 4)
    frame = policies(9000).sort_values("region", ignore_index=True)
    frame.loc[:1499, "a.ge"] = np.nan
    frame.loc[3000:4499, "urban"] = None
    df = partitions(spark, tmp_path, frame[["claims", *FEATURES]], 6)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 400)  # levels come late too
    try:
        learner = eb.spark.fit(df, eb.Learner(families.Poisson()), features=FEATURES)
    finally:
        spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    assert learner.n == 9000
    assert sorted(levels(learner)["region"]) == ["east", "north", "south", "west"]
    whole = eb.fit(frame.claims, families.Poisson(), features=frame[FEATURES]).rule()
    ratios = forecasts(learner, frame[FEATURES]) / forecasts(whole, frame[FEATURES])
    assert np.abs(np.log(ratios)).max() < 0.05


def test_a_partition_with_no_features_says_what_null_means(spark, tmp_path):
    frame = policies(4000).sort_values("region", ignore_index=True)[["claims", "region"]]
    null = frame.region.isna()
    frame[~null].to_parquet(tmp_path / "0.parquet", index=False)
    frame[null].to_parquet(tmp_path / "1.parquet", index=False)
    spark.conf.set("spark.sql.files.minPartitionNum", 2)
    df = spark.read.parquet(str(tmp_path))
    assert df.rdd.getNumPartitions() == 2
    learner = eb.spark.fit(df, eb.Learner(families.Poisson()), features="region")
    found = learner.predict_one(None, features={"region": None})
    assert found == pytest.approx(frame.claims[null].mean(), rel=0.05)
    assert eb.spark.fit(df, learner).reader.features == learner.reader.features  # by default


def test_a_frozen_rule_knows_its_features_and_units(spark, tmp_path):
    frame, learner = policies(2300), eb.Learner(families.Poisson())
    past, new = frame[:2000], frame[2000:].copy()
    learner.learn_many(past.claims, features=past[FEATURES], unit=past.policy)
    new.loc[::7, "region"] = "abroad"
    for step, name in enumerate(["claims", "a.ge", "urban", "policy"], 3):
        new[name] = new[name].mask(new.id % step == 0)
    df = partitions(spark, tmp_path, new.drop(columns="rate"), 2)
    decimal = df.withColumn("policy", df.policy.cast("decimal(20)"))
    for source, given, features, unit in [
        (df, {"unit": "policy"}, FEATURES, new.policy),
        (decimal, {"unit": "policy"}, FEATURES, new.policy),
        (df, {"features": ["urban", "id", "region"]}, ["urban", "region"], None),
    ]:
        output = eb.spark.apply(source, learner, columns="claims", **given).sort("id").toArrow()
        local = learner.rule.assess_many(new.claims, features=new[features], unit=unit)
        np.testing.assert_allclose([output["action"], output["expected_loss"]], local, rtol=1e-9)
    assert output["policy"].equals(pa.chunked_array([pa.array(new.policy)]))
    own, unknown = (
        learner.predict_many(new.claims, features=new[FEATURES], unit=unit)
        for unit in (new.policy, None)
    )
    assert np.abs(own / unknown - 1).max() > 0.1  # so the units above did count


def test_long_numbers_as_levels_and_features_by_position(spark):
    shop = BIG + np.arange(600) % 2
    x, learner = np.random.default_rng(0).normal(3 * (shop % 2)), eb.Learner(families.NormalMeans())
    learner.learn_many(x, features=shop.astype(str))
    df = spark.createDataFrame([(None, BIG), (None, BIG + 1)], "x double, `0` long")
    actions = [row.action for row in eb.spark.apply(df, learner).sort("0").collect()]
    assert actions == pytest.approx([0, 3], abs=0.3)


def test_each_key_keeps_its_own_levels_and_units(spark, tmp_path):
    frame = policies(1200, units=20).drop(columns="rate").assign(sensor=["a", "b"] * 600)
    # The keys meet levels in opposite orders, and one of them meets a whole feature late.
    early, first = frame.id < 400, frame.sensor == "a"
    frame.loc[early & first & (frame.region != "west"), "region"] = None
    frame.loc[early & ~first & (frame.region == "west"), "region"] = None
    frame.loc[early & first, "urban"] = None
    frame.loc[frame.id % 11 == 0, "policy"] = None
    frame.loc[500, ["a.ge", "region"]] = np.inf, "refused"
    frame.loc[901, ["claims", "region"]] = -1, "refused"
    frame.loc[1199, ["claims", "sensor"]] = -1, "c"  # a key with no good row
    tables = [pa.table(frame[i : i + 400][::-1].reset_index(drop=True)) for i in (0, 400, 800)]
    arrive(tmp_path, tables[:2])
    schema, blank = spark.read.parquet(f"{tmp_path}/in").schema, eb.Learner(families.Poisson())
    job.run(spark, tmp_path, blank, schema, features=FEATURES, unit="policy")
    arrive(tmp_path, tables[2:])
    output = job.run(spark, tmp_path, blank, schema, features=FEATURES, unit="policy").sort("id")
    assert [row.policy for row in output.collect()] == pa.array(frame.policy).to_pylist()
    output = output.toPandas()
    errors = output.error.dropna()
    assert errors.index.tolist() == [500, 901, 1199] and "'a.ge' is inf" in errors[500]
    found = eb.spark.learners(spark, tmp_path / "checkpoint")
    for key, rows in frame.drop(errors.index).groupby("sensor"):
        local = eb.Learner(families.Poisson())
        actions = local.process_many(rows.claims, features=rows[FEATURES], unit=rows.policy)
        np.testing.assert_allclose(output.action[rows.index], actions, rtol=1e-9)
        assert local.rule.regression is not None
        assert (levels(found[key]), found[key].units) == (levels(local), 20)
    assert levels(found["a"])["region"] != levels(found["b"])["region"]


def test_keys_go_on_from_a_learner_with_features(spark, tmp_path):
    frame, learner = policies(700), eb.Learner(families.Poisson())
    learner.learn_many(frame.claims[:600], features=frame[FEATURES][:600])
    rest = frame[600:].reset_index(drop=True)[["id", "claims", *FEATURES]].assign(sensor="s")
    arrive(tmp_path, [rest])
    output = job.run(spark, tmp_path, learner, spark.read.parquet(f"{tmp_path}/in").schema)
    local = learner.process_many(rest.claims, features=rest[FEATURES])
    np.testing.assert_allclose(output.sort("id").toPandas().action, local, rtol=1e-9)


def test_features_and_units_that_cannot_work_are_refused_on_the_driver(spark):
    df = spark.createDataFrame([(1, "old", Decimal(1))], "x long, age string, price decimal(9,2)")
    df = df.withColumns({"day": F.current_date(), "list": F.array("x")})
    learner = eb.Learner()
    learner.learn_many([1, 2], features={"age": [30, 40]})
    for source, given, message in [
        (df, {"features": "day"}, "'day' holds date"),
        (df, {"features": ["list"]}, "'list' holds array<bigint>"),
        (df, {"features": "height"}, "no column 'height'"),
        (df, {}, "'age' holds text, but has been numbers"),
        (df.drop("age"), {}, "no column for the feature 'age'"),
        (df, {"features": "price"}, "none of the features"),
        (df, {"features": [], "unit": "price"}, "the unit 'price' holds decimal"),
        (df, {"features": [], "unit": "who"}, "no column 'who'"),
    ]:
        with pytest.raises(ValueError, match=message):
            eb.spark.apply(source, learner, columns="x", **given)
    with pytest.raises(ValueError, match="history needs its rows in order"):
        eb.spark.fit(df, columns="x", unit="age")
    with pytest.raises(ValueError, match="forced dependence"):  # a task would refuse the row first
        forced = eb.Learner(families.Poisson(), dependence=eb.dependence.Level())
        eb.spark.fit(df.withColumn("x", -df.x), forced, columns="x", features="age")
