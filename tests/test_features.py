"""Features: against scipy, scikit-learn and the Bayes rule of someone who knows the effects."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from streams import COARSE

import ebayes as eb
from ebayes import families, losses
from ebayes.families.base import ARRAYS
from ebayes.regression import LAWS, sample

MEANS, COUNTS = families.NormalMeans(), families.Poisson()


def table(n, seed=0):
    """Two features that matter and one that does not, and what they add up to."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.normal(40, 10, n), "region": rng.choice(["n", "s", "w"], n)})
    frame["junk"] = rng.normal(size=n)
    return rng, frame, ((frame.age - 40) / 20 + 0.8 * (frame.region == "s")).to_numpy()


@cache
def shifted():
    rng, frame, t = table(2000)
    x = rng.normal(theta := rng.normal(t, 0.5))
    return frame, t, theta, x, eb.fit(x, MEANS, features=frame)


def close(found, wanted, share):
    return np.sqrt(np.mean(np.square(found - wanted))) < share * np.std(wanted)


SCIPY = {
    families.NormalMeans: lambda k, f, tau: stats.norm(f, np.hypot(k, tau)),
    families.Normal: lambda k, f, tau: stats.norm(f, tau),
    families.Cauchy: lambda k, f, tau: stats.cauchy(f, tau),
    families.Poisson: lambda k, f, tau: stats.nbinom(tau**-2, 1 / (1 + f * k * tau**2)),
    families.Binomial: lambda k, f, tau: stats.betabinom(k, tau**-2 / (1 - f), tau**-2 / f),
    families.Gamma: lambda k, f, tau: stats.gamma(tau**-2, scale=f * tau**2),
    families.Exponential: lambda k, f, tau: stats.lomax(tau**-2 + 2, scale=f * (tau**-2 + 1)),
}


@pytest.mark.parametrize("kind", SCIPY)
def test_a_law_is_scipys_and_its_slopes_are_its_own(kind):
    law, x, known = LAWS[kind], np.array([1.0, 2.0, 5.0]), 7

    def log(t, s):
        return law.log_density(ARRAYS, x, known, law.mean(np.array(t)), np.exp(s))

    f, tau, h = float(law.mean(np.array(-0.4))), np.exp(-0.7), 1e-6
    theirs = SCIPY[kind](known, f, tau)
    wanted = theirs.logpmf(x) if law.counts else theirs.logpdf(x)
    assert log(-0.4, -0.7) + law.log_base(x, known) == pytest.approx(wanted)
    assert law.cdf(x, known, f, tau) == pytest.approx(
        theirs.cdf(x), abs=0.03 if kind is families.Binomial else 1e-9
    )
    slopes = [
        (log(-0.4 + a, -0.7 + b) - log(-0.4 - a, -0.7 - b)) / (2 * h) for a, b in h * np.eye(2)
    ]
    assert np.array(law.slopes(x, known, f, tau)) == pytest.approx(np.array(slopes), abs=1e-6)


def test_estimates_are_those_of_someone_who_knows_the_effects():
    frame, t, _, x, fit = shifted()
    assert close(fit.rule().predict_many(x, features=frame), t + 0.2 * (x - t), 0.1)
    assert fit.posterior().sd.mean() == pytest.approx(0.2**0.5, rel=0.15)
    assert close(fit.rule().predict_many([None] * len(x), features=frame), t, 0.1)


def test_effects_can_be_read():
    effects = pd.DataFrame(shifted()[4].effects()).set_index("feature")
    region, age = effects.loc["region"].set_index("value"), effects.loc["age"]
    assert region["shift"]["s"] - region["shift"]["n"] == pytest.approx(0.8, abs=0.15)
    assert np.polyfit(age.value.astype(float), age["mean"].astype(float), 1)[0] == pytest.approx(
        0.05, rel=0.15
    )
    assert 0.02 < region.se.min() <= region.se.max() < 0.08
    assert effects.loc[["junk"], "shift"].abs().max() < 0.1


@pytest.mark.parametrize("kind", ["normal", "poisson", "trials", "gamma", "exponential"])
def test_forecasts_are_near_scikit_learns(kind):
    rng, frame, t = table(3000, 1)
    family, x, peer = {
        "normal": (None, rng.normal(t), LinearRegression()),
        "poisson": (COUNTS, rng.poisson(np.exp(t)), PoissonRegressor(alpha=0)),
        "trials": (
            families.Binomial(1),
            rng.binomial(1, special.expit(2 * t)),
            LogisticRegression(),
        ),
        "gamma": (families.Gamma(), rng.gamma(5, np.exp(t) / 5), PoissonRegressor(alpha=0)),
        "exponential": (
            families.Exponential(),
            rng.exponential(np.exp(t)),
            PoissonRegressor(alpha=0),
        ),
    }[kind]
    z = stats.zscore(pd.get_dummies(frame.drop(columns="junk"), drop_first=True).to_numpy(float))
    peer.fit(z, x)
    wanted = peer.predict_proba(z)[:, 1] if kind == "trials" else peer.predict(z)
    found = eb.fit(x, family, features=frame).rule().predict_many([None] * len(x), features=frame)
    assert close(found, wanted, 0.15)


def test_a_feature_may_tilt_the_weights_and_not_shift():
    rng = np.random.default_rng(2)
    z = rng.normal(size=1500)
    x = rng.normal(3.0 * (rng.random(1500) < special.expit(2 * z)))
    chance = special.expit(2 * z + 3 * x - 4.5)
    fit = eb.fit(x, MEANS, features=z)
    assert close(fit.posterior().mean, 3 * chance, 0.08)
    named = fit.rule(losses.ZeroOne())
    high = named.prior.ids[np.argmax(named.prior.theta[:, 0])]
    assert np.mean((named.predict_many(x, features=z) == high) == (chance > 0.5)) > 0.97


def test_rows_of_several_columns_have_their_weights_tilted():
    rng = np.random.default_rng(3)
    shop = rng.choice(["a", "b"], 800)
    x = rng.normal(size=(800, 2)) + 3 * (rng.random(800) < np.where(shop == "a", 0.9, 0.1))[:, None]
    rule = eb.fit(x, features={"shop": shop}).rule()
    found = rule.predict_many([None, None], features={"shop": ["a", "b"]})
    assert found == pytest.approx(np.array([[2.7, 2.7], [0.3, 0.3]]), abs=0.25)


def test_exact_zeros_stay_a_spike_while_the_amounts_shift():
    rng, frame, t = table(1500, 4)
    x = rng.gamma(4, np.exp(t) / 4) * (rng.random(1500) < 0.6)
    rule = eb.fit(x, families.Gamma(), features=frame).rule()
    assert close(rule.predict_many([None] * 1500, features=frame), 0.6 * np.exp(t), 0.2)
    assert rule.predict_one(0.0, features=frame.iloc[0]) < 0.01


def test_a_rows_own_trials_is_a_feature_only_where_it_pays():
    rng = np.random.default_rng(5)
    trials = np.round(np.exp(rng.uniform(1, 6, 800)))
    rate = special.expit(rng.normal(0.3 * np.log(trials) - 2.5, 0.1))
    hits = rng.binomial(trials.astype(int), rate)
    fits = [
        eb.fit(hits, families.Binomial(), trials=trials, known_as_feature=on)
        for on in (True, False)
    ]
    with_it, without = (np.mean(np.square(fit.posterior().mean - rate)) for fit in fits)
    assert with_it < without / 3 and fits[0].effects()[0]["feature"] == "(trials)"
    assert fits[0].prior == fits[1].prior and fits[0].log_likelihood == fits[1].log_likelihood
    unrelated = rng.binomial(trials.astype(int), rng.permutation(rate))
    assert eb.fit(unrelated, families.Binomial(), trials=trials).effects() == []
    learner = eb.Learner(families.Binomial(), schedule=COARSE)
    learner.learn_many(hits, trials=trials)
    assert learner.predict_one(None, trials=300) > 1.5 * learner.predict_one(None, trials=5)
    assert learner.predict_one(1, trials=5) == pytest.approx(
        learner.predict_many([1], trials=[5])[0]
    )


def test_ten_useless_features_cost_little():
    frame, _, theta, x, fit = shifted()
    junk = pd.DataFrame(np.random.default_rng(6).normal(size=(len(x), 10))).add_prefix("junk")
    fits = fit, eb.fit(x, MEANS, features=frame.join(junk))
    few, many = (np.mean(np.square(each.posterior().mean - theta)) for each in fits)
    assert many < 1.03 * few


def test_every_form_of_features_gives_the_same():
    frame, _, _, x, fit = shifted()
    rule, part = fit.rule(), frame[:20]
    wanted = rule.predict_many(x[:20], features=part)
    columns, records = part.to_dict("list"), part.to_dict("records")
    forms = [columns, records, pl.DataFrame(columns), pa.table(columns), part[part.columns[::-1]]]
    forms += [part.astype({"region": "category"}), part[["age", "region", "junk"]].to_numpy()]
    for form in forms:
        assert np.array_equal(rule.predict_many(x[:20], features=form), wanted)
    for form in records[3], part.iloc[3], part.iloc[3:4], list(part.iloc[3]):
        assert rule.predict_one(x[3], features=form) == pytest.approx(wanted[3])


def test_an_unseen_level_or_a_missing_value_gets_the_average():
    rule = shifted()[4].rule()
    levels = rule.predict_many(
        [None] * 5, features={"age": 40, "region": ["n", "s", "w", "new", None]}
    )
    assert levels[3] == levels[4] == pytest.approx(levels[:3].mean(), abs=0.03)
    assert rule.predict_one(None, features={"region": "new"}) == pytest.approx(levels[3], abs=0.03)
    assert rule.predict_one(None) == pytest.approx(0.8 / 3, abs=0.08)


def test_that_a_value_is_missing_can_itself_tell():
    rng = np.random.default_rng(7)
    absent = rng.random(500) < 0.3
    income = np.where(absent, np.nan, rng.normal(size=500))
    rule = eb.fit(
        rng.normal(2.0 * absent), features={"income": income, "flag": absent[::-1]}
    ).rule()
    assert rule.predict_many([None] * 2, features={"income": [None, 0.3]}) == pytest.approx(
        [2, 0], abs=0.2
    )


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"age": [30, "old"]}, "row 1: its feature 'age' is the text 'old'"),
        ({"age": ["31", "32"]}, "row 0: its feature 'age' is the text '31'"),
        ({"size": ["n/a", 31]}, "row 1: its feature 'size' is the number 31"),
        ({"age": np.array([1, np.inf])}, "row 1: its feature 'age' is inf"),
        ({"age": [1, 2, 3]}, "'age' must have one value for each of 2 rows"),
        ({"when": pd.to_datetime(["2020-01-01"] * 2)}, "'when' holds datetime"),
        ({"tags": [["a"], ["b"]]}, "'tags' must hold numbers or text"),
        (np.zeros((2, 3)), "3 features have no names"),
        ("age", "must be a dict, a frame or an array"),
        (dict.fromkeys(range(300), 1), "at most 256 features"),
    ],
)
def test_bad_features_are_named_and_nothing_is_lost(features, message):
    learner = eb.Learner()
    learner.learn_many([1.0, 2.0], features={"age": [30, 40]})
    before = learner.to_bytes()
    with pytest.raises(ValueError, match=message):
        learner.process_many([1.0, 2.0], features=features)
    assert learner.to_bytes() == before


def test_what_cannot_take_features_says_so():
    given = {"features": {"a": [1, 2]}}
    with pytest.raises(ValueError, match="Keyed takes neither"):
        eb.Keyed().learn_many(["k", "k"], [1.0, 2.0], **given)
    with pytest.raises(ValueError, match="forced dependence"):
        eb.Learner(dependence=eb.dependence.Markov()).learn_many([1.0, 2.0], **given)
    with pytest.raises(ValueError, match="need the default method"):
        eb.fit([1.0, 2.0], order=1, **given)
    with pytest.raises(ValueError, match=r"none of the features \['a'\]"):
        shifted()[4].rule().predict_many([1.0, 2.0], **given)


def test_wild_rows_and_wild_features_do_no_harm():
    frame, t, _, x, _ = shifted()
    x, frame = x.copy(), frame.copy()
    x[5], frame.loc[9, "age"] = 1e9, -1e12
    post = eb.fit(x, MEANS, features=frame).posterior()
    assert post.mean[5] == 1e9 and post.novel[5] == pytest.approx(1)
    assert close(post.mean[10:], (t + 0.2 * (x - t))[10:], 0.1)


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_units_of_measure_do_not_matter(scale):
    frame, _, _, x, fit = shifted()
    other = eb.fit(x * scale, MEANS, se=scale, features=frame.assign(age=frame.age / scale))
    assert other.posterior().mean / scale == pytest.approx(fit.posterior().mean, abs=1e-3)


def test_losses_act_on_each_rows_own_posterior():
    frame, t, _, x, fit = shifted()
    frame, x, truth = frame[:200], x[:200], stats.norm((t + 0.2 * (x - t))[:200], 0.2**0.5)

    def acts(loss):
        return fit.rule(loss).predict_many(x, features=frame)

    assert close(acts(losses.Quantile(0.9)), truth.ppf(0.9), 0.15)
    assert np.mean(acts(losses.Threshold(1.0, miss=4)) == (truth.sf(1.0) > 0.2)) > 0.93
    later = stats.norm(truth.mean(), 1.2**0.5).ppf(0.9)
    assert close(acts(losses.NextObservation(losses.Quantile(0.9))), later, 0.15)
    own = losses.Custom(lambda a, theta: (a - theta.mean) ** 2, actions=[-1, 0, 1, 2])
    assert np.mean(acts(own) == truth.mean().round().clip(-1, 2)) > 0.9


def test_the_log_likelihood_and_bic_are_the_regressions():
    frame, t, _, x, fit = shifted()
    assert fit.log_likelihood == pytest.approx(stats.norm(t, 1.25**0.5).logpdf(x).sum(), abs=12)
    assert fit.bic == pytest.approx(fit.parameters * np.log(2000) - 2 * fit.log_likelihood)
    assert 5 <= fit.parameters <= 12 and fit.bic < eb.fit(x, MEANS).bic - 300
    again = pickle.loads(pickle.dumps(fit.rule()))
    assert np.array_equal(again.predict_many(x, features=frame), fit.posterior().mean)


def test_learners_with_other_levels_and_features_merge():
    rng = np.random.default_rng(8)
    rates, parts = {"a": 1, "b": 3, "c": 6, None: 9}, []
    for levels in ["a", "b"], ["c", "b"], None:
        shop = rng.choice(levels, 400).tolist() if levels else [None] * 400
        parts.append(learner := eb.Learner(COUNTS, schedule=COARSE))
        learner.summarise_many(
            rng.poisson([rates[s] for s in shop]), features=levels and {"shop": shop}
        )
    merged = parts[0].merge(*parts[1:])
    found = merged.predict_many([None] * 4, features={"shop": list(rates)})
    assert found == pytest.approx(list(rates.values()), rel=0.15)


def test_the_sample_is_bounded_and_keeps_the_rare_events(monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 3000)
    rng = np.random.default_rng(9)
    risky = rng.random(60_000) < 0.5
    claims, learner = (
        rng.poisson(np.where(risky, 0.015, 0.005)),
        eb.Learner(COUNTS, schedule=COARSE),
    )
    learner.summarise_many(claims, features={"risky": risky})
    assert len(learner.cases) <= 3000 and np.count_nonzero(
        learner.cases.x
    ) > 0.9 * np.count_nonzero(claims)
    found = learner.pooled().predict_many([None] * 2, features={"risky": [False, True]})
    assert found == pytest.approx([claims[~risky].mean(), claims[risky].mean()], rel=0.15)


def test_a_change_in_an_effect_is_found_and_a_new_level_is_none():
    rng = np.random.default_rng(10)
    z, later = rng.normal(size=3000), np.arange(3000) >= 2000
    learner = eb.Learner(schedule=COARSE)
    with pytest.warns(eb.ChangeWarning):  # the rows' own histogram stays as it was
        learner.learn_many(rng.normal(np.where(later, -2, 2) * z), features=z)
    assert learner.predict_one(None, features=1.0) == pytest.approx(-2, abs=0.3)
    learner = eb.Learner(schedule=COARSE)
    learner.learn_many(
        rng.normal(z + 4 * later), features={"z": z, "shop": np.where(later, "b", "a")}
    )
    found = learner.predict_many([None] * 2, features={"z": 0, "shop": ["a", "b"]})
    assert not learner.changes and found == pytest.approx([0, 4], abs=0.4)


def test_the_latest_rows_have_a_say_beside_the_features():
    rng = np.random.default_rng(11)
    level, sale = 0.15 * rng.normal(size=1500).cumsum(), rng.random(1500) < 0.2
    x = rng.normal(theta := level + 3 * sale)
    errors = eb.Learner(schedule=COARSE).process_many(x, features={"sale": sale}) - theta
    assert np.mean(errors[700:] ** 2) < 1.5 * 0.139  # the Kalman filter's, told the sales' effect


def test_regret_is_that_of_the_regression():
    frame, _, _, x, _ = shifted()
    learner = eb.Learner(MEANS, schedule=COARSE)
    learner.learn_many(x, features=frame)
    regret = learner.regret()
    assert regret.bayes_risk == pytest.approx(0.2, rel=0.25) and 5e-4 < regret.current < 0.02


def test_a_frequency_table_with_features_is_fitted_whole():
    rng = np.random.default_rng(12)
    group = rng.integers(4, size=50_000)
    rows = pd.DataFrame({"group": group.astype(str), "y": rng.poisson(0.2 * np.exp(group / 2))})
    cells, learner = rows.value_counts().sort_index().reset_index(), eb.Learner(COUNTS)
    learner.learn_many(cells.y, w=cells["count"], features=cells[["group"]])
    found = learner.predict_many([None] * 4, features={"group": list("0123")})
    assert learner.holds_table and found == pytest.approx(rows.groupby("group").y.mean(), rel=0.03)


def test_a_few_odd_exposures_are_no_ground_for_a_slope():
    rng, frame, t = table(3000, 13)
    exposure = np.where(rng.random(3000) < 0.01, rng.uniform(0.5, 0.9, 3000), 1.0)
    x = rng.poisson(np.exp(t) / exposure**2)
    rule = eb.fit(x, COUNTS, exposure=exposure, features=frame).rule()
    usual, brief = rule.predict_many([None] * 2, exposure=[1, 0.05], features=frame.iloc[[0, 0]])
    assert brief == pytest.approx(usual)


def test_a_category_that_is_rich_in_signal_keeps_the_false_discovery_rate():
    rng = np.random.default_rng(14)
    pathway = rng.integers(20, size=8000)
    real = rng.random(8000) < np.where(pathway < 3, 0.7, 0.01)
    fit = eb.fit(rng.normal(2.5 * real), MEANS, features={"pathway": pathway.astype(str)})
    found = fit.posterior().discoveries(0.1)
    assert np.mean(~real[found]) < 0.135 and found[real].mean() > 0.75


def test_the_report_takes_effects_that_have_no_standard_error():
    rng, frame, t = table(400, 15)
    unit = np.arange(400) % 40
    fit = eb.fit(
        rng.poisson(np.exp(t + rng.normal(size=40)[unit])), COUNTS, features=frame, unit=unit
    )
    assert any(each["mean"] and each["se"] is None for each in fit.effects())
    assert "region" in eb.report.html(fit)
