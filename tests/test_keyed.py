import copy
import datetime as dt
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from ebayes import families, losses
from ebayes.keyed.groups import earlier
from ebayes.keyed.likeness import correlations
from ebayes.keyed.variants import variants

QUICK = eb.Schedule(ratio=1.6)  # fewer steps


def keyed(family=None, loss=None, **settings):
    return eb.Keyed(eb.Learner(family, loss, QUICK, **settings))


def alike(n, keys, seed=0, shift=0.0):
    """Each row's key, θ and value."""
    rng = np.random.default_rng(seed)
    key = rng.integers(keys, size=n)
    theta = rng.choice([0.0, 4.0], n) + rng.normal(0, shift, keys)[key]
    return key, theta, rng.normal(theta)


def mixed(kind):
    """Many light keys, a heavy one and an odd one, with weights and missing rows."""
    rng, n = np.random.default_rng(0), 700
    key = np.where(rng.random(n) < 0.25, 0, rng.integers(1, 40, n))
    high, odd, known = rng.choice([0, 1], n), key == 7, {}
    if kind == "counts":
        known = {"exposure": rng.choice([1.0, 2.0], n)}
        x = rng.poisson((1 + 7 * high + 60 * odd) * known["exposure"]).astype(float)
    else:
        x = rng.normal(4 * high + 50 * odd + rng.normal(0, 0.4, 40)[key])
    if kind == "vectors":
        x = np.column_stack([x, np.where(rng.random(n) < 0.1, np.nan, rng.normal(2 * high))])
    x[rng.random(n) < 0.03] = np.nan
    return key, x, {"w": rng.choice([0, 0.3, 1, 1, 1, 2], n), **known}


KINDS = {
    "numbers": (None, None),
    "counts": (families.Poisson(), losses.Threshold(4, abstain=0.2)),
    "vectors": (None, None),
}


def same(a, b):
    if a.dtype == object:
        assert a.tolist() == list(b)
    else:
        np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_tables_equal_a_loop_however_they_are_cut_or_saved(kind, tmp_path):
    key, x, extra = mixed(kind)
    whole, cut, loop = (keyed(*KINDS[kind]) for _ in range(3))
    actions, expected = whole.process_many(key, x, expected=True, **extra)
    young = [row["young"] for row in whole.table()]
    assert 0 < sum(young) < len(young) and whole.prior("new") is not None
    parts = []
    for i, (a, b) in enumerate(pairwise([0, 1, 30, 301, 302, 555, 700])):
        parts.append(cut.process_many(key[a:b], x[a:b], **{k: v[a:b] for k, v in extra.items()}))
        cut.save(tmp_path / "state")
        cut = eb.Keyed.load(tmp_path / "state") if i % 2 else pickle.loads(pickle.dumps(cut))
    same(actions, np.concatenate(parts))
    ones = []
    for i in range(len(x)):
        known = {name: values[i] for name, values in extra.items() if name != "w"}
        if i % 20 == 19:
            ahead, risk = loop.predict_many(key[i : i + 1], x[i : i + 1], expected=True, **known)
            same(actions[i : i + 1], ahead)
            same(actions[i : i + 1], [loop.predict_one(key[i], x[i], **known)])
            same(expected[i : i + 1], risk)
        ones.append(loop.process_one(key[i], x[i], w=extra["w"][i], **known))
    same(actions, ones)
    absent = np.isnan(x.reshape(700, -1)).all(axis=1)
    for each in (whole, cut, loop):
        assert list(each) == list(whole) and each.skipped == absent.sum()
        assert each.n == pytest.approx(extra["w"][~absent].sum())
        assert sum(row["n"] for row in each.table()) == pytest.approx(each.n)


@pytest.mark.long
def test_similar_keys_have_under_half_the_regret_of_separate_learners():
    key, theta, x = alike(50_000, 1000, shift=0.4)
    low = np.array([theta[key == k].min() for k in range(1000)])[key]
    oracle = low + 4 / (1 + np.exp(8 - 4 * (x - low)))
    regret = np.square(eb.Keyed().process_many(key, x) - oracle).sum() / 1000
    separate = [eb.Learner().process_many(x[key == k]) - oracle[key == k] for k in range(12)]
    assert regret < 0.5 * np.square(np.concatenate(separate)).sum() / 12


@pytest.mark.parametrize("family", [families.Normal(), families.NormalMeans()])
def test_unlike_keys_act_as_separate_learners(family):
    key, _, x = alike(900, 6)
    x += 30 * key
    actions = keyed(family).process_many(key, x)
    for k in range(6):
        same(actions[key == k], eb.Learner(family, schedule=QUICK).process_many(x[key == k]))


@pytest.mark.parametrize(
    "family",
    [
        families.Exponential(),
        families.NegativeBinomial(),
        families.Cauchy(),
        families.Finite(families.Poisson(), rate=[3, 10, 30]),
        families.Product(families.Poisson(), families.Normal()),
        families.Union(families.Normal(), families.Gamma()),
    ],
    ids=lambda family: type(family).__name__,
)
def test_every_kind_of_family_shares_its_prior(family):
    rng, learner = np.random.default_rng(0), keyed(family)
    key = rng.integers(100, size=1500)
    mean = rng.choice([3, 30], 1500) * rng.lognormal(0, 0.1, 100)[key]
    x = rng.poisson(mean) if family.discrete else rng.gamma(mean)
    if family.multivariate:
        x = np.column_stack([rng.poisson(mean), rng.normal(mean)])
    assert np.isfinite(learner.process_many(key, x)).all()
    assert sum(row["young"] for row in learner.table()) > 80
    assert np.isfinite(variants(learner.prior("new"), 0.5, 1.0).theta).all()


def test_odd_keys_among_similar_ones_are_not_pulled_towards_them():
    key, theta, x = alike(12_000, 600)
    away = np.where(np.arange(600) % 40, 0, np.random.default_rng(1).uniform(30, 300, 600))[key]
    learner, odd = keyed(), away > 0
    errors = np.square(learner.process_many(key, x + away) - theta - away)
    assert errors[odd].mean() < 3 and errors[~odd].mean() < 0.5
    assert all(row["young"] != (row["key"] % 40 == 0) for row in learner.table()[:40:2])


def test_a_key_moves_from_the_common_prior_to_its_own():
    learner = keyed(loss=losses.ZeroOne())
    key, _, x = alike(4000, 400)
    learner.learn_many(key, x)
    low, high = learner.predict_many(["a", "a"], [0.0, 4.0])
    assert low != high and "a" not in learner
    rng = np.random.default_rng(1)
    learner.learn_many(["a"] * 2000, rng.normal(rng.choice([0, 4], 2000, p=[0.65, 0.35])))
    prior = learner["a"].prior
    assert learner["a"].n == 2000 and prior == learner.prior("a")
    assert prior.weights[prior.ids.index(low)] == pytest.approx(0.65, abs=0.04)
    assert learner[3].n == (key == 3).sum() and learner.shared.n == 4000 + 128
    with pytest.raises(KeyError):
        learner["b"]


def test_new_keys_start_from_a_learner_that_has_rows():
    learner = eb.Learner(schedule=QUICK)
    learner.learn_many(alike(2000, 1)[2])
    assert eb.Keyed(learner).process_one("a", 3.0) == pytest.approx(4, abs=0.2)
    assert eb.Keyed(learner).process_one("a", 50.0) == 50 and learner.n == 2000


@pytest.mark.long
def test_a_young_key_is_small():
    key, _, x = alike(100_000, 2000, shift=0.3)
    learner = keyed()
    learner.learn_many(key, x)
    assert len(pickle.dumps(learner)) / len(learner) < 3000


@pytest.mark.long
def test_a_failure_in_the_middle_of_a_table_changes_nothing():
    def cost(action, theta):
        if theta.mean > 500:
            raise KeyboardInterrupt
        return abs(theta.mean - action)

    key, x, _ = mixed("numbers")
    learner = keyed(loss=losses.Custom(cost, actions=[0, 4]))
    learner.learn_many(key[:400], x[:400])
    twin = copy.deepcopy(learner)
    with pytest.raises(KeyboardInterrupt):
        learner.learn_many([*key[400:], *["far"] * 9], [*x[400:], *range(1000, 1009)])
    with pytest.raises(ValueError, match="row 1: inf is not finite"):
        learner.learn_many([0, 1], [1.0, np.inf])
    assert (learner.table(), learner.n, learner.shared.n) == (twin.table(), twin.n, twin.shared.n)
    same(learner.process_many(key, x), twin.process_many(key, x))


def test_the_users_own_loss_is_given_again_at_load(tmp_path):
    loss = losses.Custom(lambda action, theta: abs(theta.mean - action), actions=[0, 4])
    learner, (key, x, _) = keyed(loss=loss), mixed("numbers")
    learner.learn_many(key, x)
    learner.save(tmp_path / "state")
    with pytest.raises(eb.StateError, match="loss="):
        eb.Keyed.load(tmp_path / "state")
    with pytest.raises(eb.StateError, match="not a saved ebayes learner"):
        eb.Learner.load(tmp_path / "state")
    loaded = eb.Keyed.load(tmp_path / "state", loss=loss)
    same(loaded.predict_many(key, x), learner.predict_many(key, x))


def test_kinds_of_key(tmp_path):
    learner = keyed()
    keys = ["1", 1, np.int64(1), None, float("nan"), pd.NA, ("a", 2), 2.5]
    learner.learn_many(keys, np.arange(8.0))
    learner.learn_many(pd.DataFrame({"site": ["a"], "line": [2]}), [0.0])
    learner.save(tmp_path / "state")
    counts = {row["key"]: row["n"] for row in eb.Keyed.load(tmp_path / "state").table()}
    assert counts == {"1": 1, 1: 2, None: 3, ("a", 2): 2, 2.5: 1}
    for bad, message in (("ab", "one key for each"), ([1], "2 rows but 1"), ([[1], [2]], "a key")):
        with pytest.raises(ValueError, match=message):
            learner.learn_many(bad, [0.0, 1.0])
    learner.learn_one(dt.date(2024, 1, 1), 0.0)
    with pytest.raises(eb.StateError, match="date"):
        learner.save(tmp_path / "state")


def test_named_columns_and_empty_input(tmp_path):
    learner = keyed()
    assert len(learner.process_many([], [])) == len(learner.predict_many([], [])) == 0
    learner.learn_one("a", None)
    learner.save(tmp_path / "state")
    learner = eb.Keyed.load(tmp_path / "state")
    assert (len(learner), learner.skipped) == (0, 1)
    row = {"u": 1.0, "v": 2.0}
    assert learner.predict_one("a", row) == learner.process_one("a", row) == row
    assert learner.process_one("b", {"v": 5.0, "u": 3.0}) == {"u": 3.0, "v": 5.0}
    with pytest.raises(ValueError, match=r"new columns \['z'\]"):
        learner.learn_one("a", {**row, "z": 0.0})


def test_the_correlation_within_keys_is_that_of_the_dirichlet():
    rng = np.random.default_rng(0)
    group = np.arange(4000).repeat(rng.integers(2, 9, 4000))
    values = rng.random(len(group)) < rng.beta(1.2, 2.8, 4000)[group]
    assert correlations(values[:, None] * 1.0, group)[0] == pytest.approx(1 / (1 + 4), abs=0.02)


def test_earlier_counts_the_rows_of_the_same_key():
    rng = np.random.default_rng(0)
    group, counted = rng.integers(5, size=60), rng.random(60) < 0.7
    naive = [(counted[:i] & (group[:i] == group[i])).sum() for i in range(60)]
    assert earlier(group, counted).tolist() == naive


def test_copies_of_a_normal_atom_mix_back_to_it():
    copies = variants(eb.Prior(families.Normal(), [1], mean=5, sd=2), 0.5, 1.0)
    mean, sd = copies.theta.T
    assert copies.weights @ mean == pytest.approx(5)
    assert copies.weights @ (mean - 5) ** 2 == pytest.approx(1, rel=0.06)
    np.testing.assert_allclose(sd**2, 3)
