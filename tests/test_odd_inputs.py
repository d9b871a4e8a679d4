"""Narrow losses on wide bounds, and rows with an infinite se."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mixtures import QUICK, SPARSE

import ebayes as eb
from ebayes import families, losses
from ebayes.cli import main

# Each loss, with its bounds and the best action at θ.
NARROW = {
    "box": (lambda a, t: abs(a - t) > 0.5, (0, 1000), lambda t: t),
    "vast bounds": (lambda a, t: abs(a - t) > 0.5, (-1e9, 1e9), lambda t: t),
    "off centre": (lambda a, t: abs(a - t - 3) > 0.5, (0, 1e6), lambda t: t + 3),
    "elsewhere": (lambda a, t: abs(a - 2 * t - 100) > 0.5, (0, 1000), lambda t: 2 * t + 100),
    "sloping": (lambda a, t: (abs(a - t - 3) > 0.5) + a / 1e4, (0, 1000), lambda t: t + 2.5),
    "bell": (lambda a, t: -math.exp(-8 * (a - t) ** 2), (0, 1e5), lambda t: t),
    "capped": (lambda a, t: min((a - t) ** 2, 1), (0, 1e5), lambda t: t),
    "bid": (lambda a, t: -a * (a <= t), (0, 1e5), lambda t: t),
}


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("means", [[40.0], [40.0, 71.3, 128.0]])
def test_a_narrow_loss_finds_its_best_action(name, means):
    cost, bounds, best = NARROW[name]
    prior = eb.Prior(families.NormalMeans(), np.ones(len(means)) / len(means), mean=means)
    rule = eb.Rule(prior, losses.Custom(lambda a, theta: cost(a, theta.mean), bounds=bounds))
    actions, expected = rule.assess_many(means)
    assert actions == pytest.approx(best(np.array(means)), abs=1e-4)
    assert [rule.predict_one(x) for x in means] == pytest.approx(actions)
    assert expected == pytest.approx(np.vectorize(cost, [float])(actions, means), abs=1e-6)


def test_close_atoms_get_the_action_that_a_fine_grid_gives_in_few_calls():
    means, calls = np.random.default_rng(0).normal(40, 1.5, 30), []

    def cost(action, theta):
        calls.append(action)
        return abs(action - theta.mean) > 0.5

    prior = eb.Prior(families.NormalMeans(), np.ones(30) / 30, mean=means)
    rule, x = eb.Rule(prior, losses.Custom(cost, bounds=(0, 1000))), np.linspace(36, 44, 50)
    posterior, grid = rule.predict_proba_many(x), np.linspace(30, 50, 100_001)
    paid = np.vecdot(posterior, np.abs(rule.predict_many(x)[:, None] - means) > 0.5)
    assert paid == pytest.approx(((np.abs(grid[:, None] - means) > 0.5) @ posterior.T).min(axis=0))
    assert len(calls) < 500 * len(means)


def test_a_learner_with_a_narrow_loss():
    loss = losses.Custom(lambda a, theta: abs(a - theta.mean) > 0.5, bounds=(0, 1000))
    learner = eb.Learner(loss=loss, schedule=QUICK)
    assert learner.predict_one(40) == pytest.approx(40)
    learner.learn_many(np.random.default_rng(0).normal([40, 700] * 200))
    assert learner.predict_many([40, 700]) == pytest.approx([40, 700], abs=0.5)


X, SE = SPARSE.sample(120, 0), np.where(np.arange(120) % 7, 1.0, np.inf)
ABSENT = np.where(np.isinf(SE), np.nan, X)


def test_an_infinite_se_is_a_missing_row():
    missing, many, one = (eb.Learner(SPARSE.family, schedule=QUICK) for _ in range(3))
    expected = missing.process_many(ABSENT)
    assert many.process_many(X, se=SE) == pytest.approx(expected)
    assert [one.process_one(x, se=se) for x, se in zip(X, SE, strict=True)] == pytest.approx(
        expected
    )
    assert (many.n, many.skipped) == (one.n, one.skipped) == (102, 18)
    assert many.predict_one(50, se=math.inf) == many.predict_one(None)
    assert eb.fit(X, SPARSE.family, se=SE).prior == eb.fit(ABSENT, SPARSE.family).prior
    keyed = eb.Keyed(eb.Learner(SPARSE.family))
    assert np.isfinite(keyed.process_many(np.arange(120) % 9, X, se=SE)).all()
    assert keyed.skipped == 18
    for family, known in (
        (SPARSE.family, {"se": -np.inf}),
        (families.Poisson(), {"exposure": np.inf}),
    ):
        with pytest.raises(ValueError, match="must be from 0"):
            eb.Learner(family).learn_one(1, **known)


FILES = {
    "a.csv": "x,s\n1.5,1\n9,inf\n9,Inf\n9,Infinity\n",
    "b.csv": "x;s\n1,5;1\n9;inf\n9;+Inf\n9;∞\n",
    "c.jsonl": '{"x":1.5,"s":1}\n{"x":9,"s":Infinity}\n{"x":9,"s":"inf"}\n{"x":9,"s":1e999}\n',
    "d.parquet": None,
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_may_hold_an_infinite_se(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if FILES[name]:
        (tmp_path / name).write_text(FILES[name], "utf-8")
    else:
        pq.write_table(pa.table({"x": [1.5, 9, 9, 9], "s": [1, *[math.inf] * 3]}), name)
    assert main(f"run {name} -c x --se s --state s.json -o out.jsonl -q".split()) == 0
    learner = eb.Learner.load("s.json")
    assert (learner.n, learner.skipped) == (1, 3)
