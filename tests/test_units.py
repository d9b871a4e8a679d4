"""Units: against credibility, a Kalman filter, and a plain dict."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from streams import COARSE, kalman

import ebayes as eb
from ebayes import families, losses
from ebayes.regression.units import Layer, Units

COUNTS = families.Poisson()


@cache
def policies():
    """Five years of 400 policies, whose rates are gamma(2) round what their age says."""
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 400)
    usual, unit = np.exp((age - 45) / 30), np.tile(np.arange(400), 5)
    x = rng.poisson((usual * rng.gamma(2, 0.5, 400))[unit])
    learner = eb.Learner(COUNTS, schedule=COARSE)
    learner.learn_many(x, features={"age": age[unit]}, unit=unit)
    return learner, age, usual, unit, x


def test_a_forecast_is_the_credibility_premium():
    learner, age, usual, unit, x = policies()
    wanted = usual * (2 + np.bincount(unit, x)) / (2 + 5 * usual)
    for rule in learner, eb.fit(x, COUNTS, features={"age": age[unit]}, unit=unit).rule():
        found = rule.predict_many([None] * 400, features={"age": age}, unit=np.arange(400))
        assert np.sqrt(np.mean(np.square(found - wanted))) < 0.2 * wanted.std()
        assert rule.predict_one(None, features={"age": 45}, unit="new") == pytest.approx(
            1, rel=0.15
        )


def test_a_unit_keeps_its_features_and_any_spelling_of_its_number():
    learner, age, *_ = policies()
    wanted = learner.predict_one(None, features={"age": age[7]}, unit=7)
    assert [learner.predict_one(None, unit=u) for u in (7, 7.0, "7", np.int32(7))] == [wanted] * 4
    assert learner.predict_one(None, unit="07") == learner.predict_one(None, unit=None) != wanted


def test_predicting_adds_nothing_and_a_rule_stays_as_it_was():
    learner = eb.Learner.from_bytes(before := policies()[0].to_bytes())
    rule, first = learner.rule, learner.predict_one(None, unit=3)
    assert len(set(learner.predict_many([30] * 3, unit=[3] * 3))) == 1
    assert learner.to_bytes() == before
    learner.learn_one(30, unit=3)
    assert learner.predict_one(None, unit=3) > 1.5 * first == 1.5 * rule.predict_one(None, unit=3)


def test_a_fit_judges_each_row_by_the_earlier_rows_of_its_unit():
    _, age, _, unit, x = policies()
    fit = eb.fit(x, COUNTS, features={"age": age[unit]}, unit=unit)
    strangers = fit.posterior(x, features={"age": age[unit]}).mean
    assert fit.posterior().mean[:400] == pytest.approx(strangers[:400])
    assert np.abs(fit.posterior().mean - strangers)[400:].mean() > 0.1


@pytest.mark.parametrize("family", [families.NormalMeans(), families.Normal()])
def test_a_unit_that_drifts_is_followed_as_by_a_kalman_filter(family):
    rng = np.random.default_rng(1)
    theta = rng.normal(0, 3, 40) + 0.4 * rng.normal(size=(60, 40)).cumsum(axis=0)
    x, unit = rng.normal(theta), np.tile(np.arange(40), 60)
    found = eb.fit(x.ravel(), family, unit=unit).posterior().mean.reshape(60, 40)
    best = np.transpose([kalman(each, 0.4) for each in x.T])
    assert np.square(found - theta).mean() < 1.15 * np.square(best - theta).mean()


def test_units_that_come_in_turn_are_no_season():
    rng = np.random.default_rng(2)
    rates, unit = rng.lognormal(5, 0.5, 30), np.tile(np.arange(30), 12)
    learner = eb.Learner(COUNTS, schedule=COARSE)
    learner.learn_many(rng.poisson(rates[unit]), unit=unit)
    assert learner.predict_many([None] * 30, unit=np.arange(30)) == pytest.approx(rates, rel=0.15)


def test_a_units_history_names_its_group_in_several_columns():
    rng = np.random.default_rng(3)
    high, unit = rng.random(200) < 0.5, np.tile(np.arange(200), 6)
    x = rng.normal(size=(1200, 2)) + 3 * high[unit, None]
    found = eb.fit(x, unit=unit).rule().predict_many([None] * 200, unit=np.arange(200))
    assert np.mean((found[:, 0] > 1.5) == high) > 0.98


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("exposure", {"max_units": 32}),
        ("trials", {"max_unit_age": 50}),
        ("se", {"loss": losses.Threshold(0.5), "half_life": 200}),
        ("none", {}),
    ],
)
def test_rows_one_by_one_give_the_same_actions_and_state(kind, options):
    rng, n = np.random.default_rng(4), 420
    unit, z, shop = rng.integers(60, size=n), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    t, known = 0.7 * z + (shop == "a") + rng.normal(size=60)[unit], rng.integers(1, 9, n)
    family, x = {
        "exposure": (COUNTS, rng.poisson(np.exp(t) * known)),
        "trials": (families.Binomial(), rng.binomial(known, special.expit(t))),
        "se": (families.NormalMeans(), rng.normal(t, known / 8)),
        "none": (None, rng.normal(t, 0.5)),
    }[kind]
    x = np.where(rng.random(n) < 0.03, np.nan, x)
    columns = {"unit": [None if u == 5 else u for u in unit.tolist()]}
    columns["features"] = [
        {"z": a, "shop": b} | {"late": 1.0 * i}
        for i, (a, b) in enumerate(zip(z, shop, strict=True))
    ]
    for row in columns["features"][:100]:
        del row["late"]
    columns |= {} if kind == "none" else {kind: (known / (8 if kind == "se" else 1)).tolist()}
    whole, single = (eb.Learner(family, schedule=COARSE, **options) for _ in range(2))
    wanted, found = whole.process_many(x, **columns), []
    for i in range(n):
        single = eb.Learner.from_bytes(single.to_bytes()) if i == 300 else single
        single = pickle.loads(pickle.dumps(single)) if i == 350 else single
        found.append(single.process_one(x[i], **{k: v[i] for k, v in columns.items()}))
    assert found == pytest.approx(wanted.tolist(), rel=1e-9) and whole.rule.regression.uses_units
    assert single.to_bytes() == whole.to_bytes()


def test_units_are_capped_by_count_and_by_age():
    rng = np.random.default_rng(5)
    unit = np.arange(1500) // 3
    x = rng.normal(rng.normal(0, 3, 500)[unit])
    counted, aged = (
        eb.Learner(schedule=COARSE, **cap) for cap in ({"max_units": 80}, {"max_unit_age": 150})
    )
    for learner, kept in (counted, range(70, 81)), (aged, [50]):
        learner.learn_many(x, unit=unit)
        old, new, last = learner.predict_many([None] * 3, unit=[400, "new", 460])
        assert learner.units in kept and old == new != last


def test_merged_learners_know_the_units_of_both():
    first, age, _, unit, x = policies()
    second = eb.Learner(COUNTS, schedule=COARSE)
    second.summarise_many(x, features={"age": age[unit]}, unit=unit + 1000)
    merged = first.merge(second)
    own, others = (merged.predict_many([None] * 400, unit=np.arange(400) + k) for k in (0, 1000))
    assert merged.units == 800 and own == pytest.approx(others, rel=0.1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sets(st.integers(1, 900), min_size=1, max_size=400), max_size=8), st.booleans())
def test_the_table_of_units_is_a_dict(batches, singly):
    units, plain = Units(), {}
    for turn, batch in enumerate(batches):
        plain |= dict.fromkeys(batch, turn)
        keys = np.array([[k, 1.0] for k in batch])
        for key in batch if singly and turn % 2 else ():
            units = units.plus_one(complex(key, 1), [0.0, turn])
        if not (singly and turn % 2):
            units = units.plus(Layer(keys, np.tile([0.0, turn], (len(keys), 1))))
    every = np.column_stack([np.arange(1.0, 901), np.ones(900)])
    wanted = [plain.get(k, np.nan) for k in range(1, 901)]
    assert np.array_equal(units.lines(every, 2)[:, 1], wanted, equal_nan=True)
    assert [(units.line(complex(k, 1)) or [0, None])[1] for k in range(1, 901, 7)] == [
        plain.get(k) for k in range(1, 901, 7)
    ]
    assert len(units) == len(plain)
