"""Ordinary data that mixture tools get wrong, all at the default settings."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mixtures import APART, COUNTS, PLANE, QUICK, SPARSE, by_centre, space
from scipy import special, stats

import ebayes as eb
from ebayes import families, losses

pytestmark = pytest.mark.filterwarnings("error::ebayes.MisfitWarning")

T = APART.sample(2000, 0)
T2 = PLANE.sample(1000, 0)
GRID = np.array([-2.0, 0, 1.5, 4.5, 6, 8])


def learnt(x, family=None, **given):
    learner = eb.Learner(family)
    learner.learn_many(x, **given)
    return learner


def orders(learner):
    return [step.order for step in learner.steps]


@pytest.fixture(scope="module")
def clean():
    learner = eb.Learner()
    return learner, learner.process_many(T)


@pytest.fixture(scope="module")
def clean_plane():
    learner = eb.Learner()
    return learner, learner.process_many(T2)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
def test_units_change_nothing(clean, scale, shift):
    learner = eb.Learner()
    actions = (learner.process_many(T * scale + shift) - shift) / scale
    assert orders(learner) == orders(clean[0])
    np.testing.assert_allclose(actions, clean[1], atol=1e-3 if shift else 1e-6)


@pytest.mark.long
def test_a_far_origin_changes_no_early_decision():
    for x in (APART.sample(120, seed) for seed in range(12)):
        far = eb.Learner().process_many(x + 1.7e9) - 1.7e9
        np.testing.assert_allclose(far, eb.Learner().process_many(x), atol=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [([1000, 1], 0), ([1e-9, 1e9], 0), (1, [1.7e9, 0])])
def test_each_column_may_have_its_own_units(clean_plane, scale, shift):
    learner = eb.Learner()
    actions = (learner.process_many(T2 * scale + shift) - shift) / scale
    assert orders(learner) == orders(clean_plane[0])
    np.testing.assert_allclose(actions, clean_plane[1], atol=1e-3)


KINDS = {
    "float32": lambda x: x.astype(np.float32),
    "integers": lambda x: x.astype(np.int16),
    "ints": lambda x: [int(v) for v in x],
    "decimals": lambda x: [Decimal(int(v)) for v in x],
    "scalars": lambda x: [np.float32(v) for v in x],
    "generator": lambda x: (v for v in x.tolist()),
    "column": lambda x: x[:, None],
    "pandas": lambda x: pd.Series(x, index=-np.arange(len(x))),
    "nullable": lambda x: pd.DataFrame({"x": pd.array(x, dtype="Int64")}),
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"x": x}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_number_gives_the_result_of_float64(kind):
    x = np.round(T[:60] * 100)
    expected = eb.Learner(schedule=QUICK).process_many(x)
    assert np.array_equal(eb.Learner(schedule=QUICK).process_many(KINDS[kind](x)), expected)
    if isinstance(values := KINDS[kind](x), list | np.ndarray):
        learner = eb.Learner(schedule=QUICK)
        np.testing.assert_allclose([learner.process_one(v) for v in values], expected)


def test_frames_are_read_by_name(clean_plane):
    frame = pd.DataFrame(T2, columns=["a", "b"])
    learner = eb.Learner()
    first = learner.process_many(frame[:500])
    second = learner.process_many(pl.DataFrame({"b": T2[500:, 1], "a": T2[500:, 0]}))
    np.testing.assert_allclose(np.vstack([first, second]), clean_plane[1], atol=1e-12)


@pytest.mark.parametrize("sd", [1, 0.5, 30])
def test_rounded_rows_are_one_atom(sd):
    learner = learnt(np.round(np.random.default_rng(0).normal(0.2, sd, 10**6)))
    step = learner.steps[-1]
    assert step.order == 1 and step.accepted
    assert step.best.atoms[0].sd == pytest.approx(sd, rel=0.005)


def test_rounding_is_found_from_gaps_not_digits():
    x = np.round(np.random.default_rng(1).normal(size=50_000)) * np.pi / 7 + np.e
    (atom,) = learnt(x).steps[-1].best.atoms
    assert atom.sd == pytest.approx(np.pi / 7, rel=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_rounded_columns_are_not_stripes(seed):
    assert learnt(np.random.default_rng(seed).normal(size=(5000, 2)).round()).steps[-1].order == 1


@pytest.mark.parametrize("place", [700, 9000, 10_500])
def test_an_outlier_in_the_plane_spoils_no_step(place):
    rng = np.random.default_rng(3)
    group = 8.0 * rng.integers(0, 2, (place * 3 // 2, 1))
    x = rng.normal(size=(len(group), 2)) + group
    x[place] = 9999
    assert np.abs(eb.Learner().process_many(x) - group)[place + 1 :].max() < 1


@pytest.mark.parametrize("d", [1, 2, 4])
def test_a_wide_group_does_not_shatter_beside_a_narrow_one(d):
    rng = np.random.default_rng(1)
    narrow = rng.random((1000, 1)) < 0.5
    x = np.where(narrow, rng.normal(1, 0.01, (1000, d)), rng.normal(200, 50, (1000, d)))
    assert {step.order for step in learnt(x).steps if step.n > 300} == {2}


def test_weights_that_sum_to_one_are_refused():
    with pytest.raises(ValueError, match="frequencies"):
        eb.fit(T, w=np.full(len(T), 1 / len(T)))


def test_rounded_columns_breed_no_spikes():
    step = learnt(np.round(PLANE.sample(20_000, 1))).steps[-1]
    assert step.order == 2 and step.accepted


@pytest.mark.parametrize("digits", [None, 0, 2])
def test_exact_zeros_are_an_atom(digits):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(5000) < 0.4, 0, rng.normal(30, 2, 5000))
    x = x if digits is None else x.round(digits)
    for prior in (learnt(x).steps[-1].best, eb.fit(x).prior, eb.fit(x, order=2).prior):
        (zeros, spike), (_, rest) = by_centre(prior)
        assert zeros == pytest.approx(0.4, abs=0.02) and spike.mean == 0
        assert rest.sd == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_exact_zeros_in_several_dimensions(columns):
    rng = np.random.default_rng(0)
    x = rng.normal(30, 2, (6000, 2))
    x[np.ix_(rng.random(len(x)) < 0.4, columns)] = 0
    (zeros, _), (_, rest) = by_centre(learnt(x).steps[-1].best)
    assert zeros == pytest.approx(0.4, abs=0.02)
    np.testing.assert_allclose(np.sqrt(np.diag(rest.cov)), 2, rtol=0.05)


@pytest.mark.parametrize("place", [0, 1000, 2000])
@pytest.mark.parametrize("outlier", [9999, -1e17])
def test_an_outlier_changes_no_other_decision(clean, place, outlier):
    x = np.insert(T, place, outlier)
    learner = eb.Learner()
    actions = np.delete(learner.process_many(x), place)
    assert np.mean((actions > 3) != (clean[1] > 3)) < 0.005
    for rule in (learner.rule, eb.fit(x).rule()):
        np.testing.assert_allclose(rule.predict_many(GRID), clean[0].predict_many(GRID), atol=0.1)


@pytest.mark.parametrize("outlier", [[9999, 0], [1e12, 1e12]])
@pytest.mark.parametrize("place", [0, 500])
def test_an_outlier_in_the_plane(clean_plane, place, outlier):
    learner, queries = learnt(np.insert(T2, place, outlier, axis=0)), [[0, 0], [5, 3]]
    expected = clean_plane[0].predict_many(queries)
    np.testing.assert_allclose(learner.predict_many(queries), expected, atol=0.05)


@pytest.mark.parametrize("truth", [COUNTS, SPARSE], ids=["counts", "means"])
def test_an_outlier_where_no_scale_is_free(truth):
    x, queries = truth.sample(2000, 0), [0, 1, 5]
    spoilt = learnt(np.insert(x, 700, 9999), truth.family)
    expected = learnt(x, truth.family).predict_many(queries)
    np.testing.assert_allclose(spoilt.predict_many(queries), expected, atol=0.1)


@pytest.mark.parametrize("centre", [1, 200])
def test_scales_5000_apart_are_both_learnt(centre):
    x = eb.Prior(families.Normal(), [0.5, 0.5], mean=[centre, 200], sd=[0.01, 50]).sample(2000, 0)
    for prior in (learnt(x).steps[-1].best, eb.fit(x).prior, eb.fit(x, order=2).prior):
        assert sorted(atom.sd for atom in prior.atoms) == pytest.approx([0.01, 50], rel=0.1)


@pytest.mark.parametrize("dimension", [1, 2])
def test_a_far_group_hides_no_near_ones(dimension):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, dimension)) + rng.choice([0, 5, 100_000], (2000, 1))
    for prior in (learnt(x).steps[-1].best, eb.fit(x).prior):
        means = [np.ravel(atom.mean)[0] for _, atom in by_centre(prior)]
        assert means == pytest.approx([0, 5, 100_000], abs=0.2)


@pytest.mark.parametrize(
    "extra", [np.full(len(T2), 7.0), np.zeros(len(T2)), T2.sum(axis=1), 3 * T2[:, 0] + 1]
)
def test_a_redundant_column_changes_no_decision(clean_plane, extra):
    learner = eb.Learner()
    actions = learner.process_many(np.column_stack([T2, extra]))
    assert learner.steps[-1].order == 2
    np.testing.assert_allclose(actions[:, :2], clean_plane[1], atol=1e-4)


def test_a_column_that_starts_to_vary_is_learnt():
    x = np.column_stack([T2, np.where(np.arange(len(T2)) < 100, 0, 1e6 * T2[:, 0] ** 2)])
    learner = learnt(x[:101])
    assert learner.predict_one([5, 3, 1e9])[0] == pytest.approx(5, abs=0.6)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], 36)
    x = rng.normal(size=(36, 50)) + 3 * side[:, None]
    actions = eb.Learner().process_many(x)
    assert np.array_equal(np.sign(actions[12:].mean(axis=1)), side[12:])


@pytest.mark.parametrize("value", [0.0, 3.0, 1e6])
def test_a_constant_start_does_not_spoil_the_rest(value):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eb.ChangeWarning)
        learner = learnt(np.concatenate([np.full(500, value), T]))
    np.testing.assert_allclose(learner.predict_many([-1, 0.5, 7]), [0, 0, 6], atol=0.15)


def test_a_constant_start_in_the_plane():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eb.ChangeWarning)
        learner = learnt(np.vstack([np.ones((500, 2)), T2]))
    np.testing.assert_allclose(learner.predict_many([[-1, 0], [5, 4]]), [[0, 0], [5, 3]], atol=0.2)


@pytest.mark.parametrize(
    ("truth", "query"),
    [(APART, 1e17), (APART, -1e300), (SPARSE, 1e17), (COUNTS, 10**6), (PLANE, [1e17, -1e200])],
)
def test_a_far_query_has_a_finite_action(truth, query):
    learner = learnt(truth.sample(200, 0), truth.family)
    assert np.isfinite(learner.predict_one(query)).all()
    assert sum(learner.predict_proba_one(query).values()) == pytest.approx(1)


def test_a_row_with_no_error_is_its_own_estimate():
    x, se = SPARSE.sample(500, 0), np.where(np.arange(500) % 50, 1.0, 0.0)
    x[se == 0] = 4
    learner = eb.Learner(families.NormalMeans())
    assert np.all(learner.process_many(x, se=se)[se == 0] == 4)
    assert learner.process_one(1.234, se=0) == learner.predict_one(1.234, se=1e-160) == 1.234
    assert learner.steps[-1].order == 2


def test_no_exposure_gives_the_priors_action():
    learner = learnt(COUNTS.sample(300, 0), families.Poisson())
    mean = learner.prior.weights @ [atom.rate for atom in learner.prior.atoms]
    assert learner.process_one(0, exposure=0) == pytest.approx(mean, rel=1e-4)
    learner.learn_many(np.zeros(300), exposure=np.zeros(300))
    assert learner.predict_one(0, exposure=0) == pytest.approx(mean, rel=0.1)


@pytest.mark.parametrize("absent", [None, float("nan"), pd.NA, {}])
@pytest.mark.parametrize("x", [T[:200], T2[:200]], ids=["line", "plane"])
def test_a_missing_row_gets_the_priors_action_and_is_counted(x, absent):
    learner = learnt(x)
    mean = learner.prior.weights @ [atom.mean for atom in learner.prior.atoms]
    action = learner.process_one(absent)
    np.testing.assert_allclose(list(action.values()) if isinstance(action, dict) else action, mean)
    assert (learner.n, learner.skipped) == (200, 1)
    assert "1 skipped" in repr(learner)


def test_missing_rows_in_a_batch_change_no_other_action(clean):
    x = np.insert(T, [0, 0, 9, 700], np.nan)
    learner = eb.Learner()
    np.testing.assert_allclose(learner.process_many(x)[~np.isnan(x)], clean[1], atol=1e-13)
    assert learner.skipped == 4


@pytest.mark.parametrize("row", [[2.5, None], [2.5, np.nan], {0: 2.5}])
def test_a_missing_column_is_marginalised_in_deciding(row):
    log = [stats.norm.logpdf(2.5, a.mean[0], np.sqrt(a.cov[0, 0])) for a in PLANE.atoms]
    posterior = eb.Rule(PLANE, losses.ZeroOne()).predict_proba_one(row)
    np.testing.assert_allclose(list(posterior.values()), special.softmax(log + np.log([0.6, 0.4])))


@pytest.mark.long
def test_missing_columns_are_marginalised_in_learning():
    x = PLANE.sample(12_000, 2)
    x[x[:, 0] > np.where(x[:, 0] < 2.5, 0.3, 5.3), 1] = np.nan  # dropping these rows would bias it
    x[::7, 0] = np.nan
    x[::7, 1] = PLANE.sample(len(x[::7]), 3)[:, 1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eb.MisfitWarning)  # the margin seen is not the true one
        priors = learnt(x).steps[-1].best, eb.fit(x, order=2).prior
    for prior in priors:
        for (_, found), true in zip(by_centre(prior), PLANE.atoms, strict=True):
            np.testing.assert_allclose(found.mean, true.mean, atol=0.08)
            np.testing.assert_allclose(found.cov, true.cov, atol=0.12)


def test_a_key_that_appears_late_is_learnt():
    x = np.column_stack([T2, 100 + 10 * (T2[:, 0] > 2.5) + T[:1000] % 1])
    learner = eb.Learner()
    for i, (a, b, c) in enumerate(x.tolist()):
        learner.process_one({"a": a, "b": b} if i < 200 else {"c": c, "a": a, "b": b})
    assert learner.predict_one({"c": 110.5})["a"] == pytest.approx(5, abs=0.3)


@pytest.mark.filterwarnings("ignore::ebayes.MisfitWarning")
def test_heavy_tails_keep_the_order_and_the_state_bounded(tmp_path):
    learner = learnt(np.random.default_rng(0).standard_cauchy(300_000))
    learner.save(tmp_path / "state")
    assert max(orders(learner)) <= 24
    assert (tmp_path / "state").stat().st_size < 150_000
    assert abs(learner.predict_one(0.0)) < 0.3


def test_a_misfit_is_recorded_and_told_once():
    x = np.random.default_rng(0).normal(0, 0.5, 5000)
    learner = eb.Learner(families.NormalMeans(se=1))
    with pytest.warns(eb.MisfitWarning) as told:
        actions = learner.process_many(x)
    assert len(told) == 1
    assert not any(step.accepted for step in learner.steps if step.n > 300)
    assert all(step.accepted == (step.distance <= step.delta / 2) for step in learner.steps)
    assert np.abs(actions[300:]).max() < 0.2


@pytest.mark.long
def test_a_wild_row_leaves_a_thinned_sample_its_precision():
    truth = space(8, 2)
    x = truth.sample(30_000, 0)
    wild = x.copy()
    wild[[9000, 15_000]] = [[1e12], [-1e10]]
    assert learnt(wild).predict_many(x[:500]) == pytest.approx(
        learnt(x).predict_many(x[:500]), abs=0.1
    )
