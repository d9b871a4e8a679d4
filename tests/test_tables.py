"""Frequency tables, and streams with weights."""

import copy
import csv
import warnings

import numpy as np
import pytest
from mixtures import APART, PLANE, QUICK

import ebayes as eb
from ebayes import drift, families
from ebayes.cli import main
from ebayes.data import Rows
from ebayes.learner import table

pytestmark = pytest.mark.filterwarnings("error::ebayes.ChangeWarning")
# Efron and Hastie, Computer Age Statistical Inference (2016), Table 6.1.
CLAIMS, POLICIES = np.arange(8.0), np.array([7840.0, 1317, 239, 42, 14, 4, 4, 1])
POISSON = families.Poisson()


def counted(x):
    values, first, counts = np.unique(x, axis=0, return_index=True, return_counts=True)
    return values, counts.astype(float), first


def orders(counts, first):
    up, shuffled = np.arange(len(counts)), np.random.default_rng(0).permutation(len(counts))
    return up, up[::-1], shuffled, np.argsort(-counts, kind="stable"), first.argsort()


@pytest.fixture(scope="module")
def fitted():
    return eb.fit(CLAIMS, POISSON, w=POLICIES).rule().predict_many(CLAIMS)


@pytest.mark.parametrize("detector", [drift.DEFAULT, None])
def test_the_claims_give_what_fit_gives_however_they_come(fitted, detector):
    assert fitted[4] == pytest.approx(1.97, abs=0.01)
    for order in orders(POLICIES, CLAIMS)[:3]:
        many, one, acting = (eb.Learner(POISSON, detector=detector) for _ in range(3))
        many.learn_many(CLAIMS[order], w=POLICIES[order])
        acting.process_many(CLAIMS[order], w=POLICIES[order])
        for i in order:
            one.learn_one(CLAIMS[i], w=POLICIES[i])
        saved = one.to_bytes()
        for learner in many, one, acting, eb.Learner.from_bytes(saved):
            assert learner.predict_many(CLAIMS) == pytest.approx(fitted, abs=0.01)
            assert learner.holds_table and learner.steps[-1].n == 9461
        assert saved == one.to_bytes() == many.to_bytes()


@pytest.mark.parametrize(("truth", "width"), [(APART, 0.25), (APART, 0.02), (PLANE, 1.0)])
def test_a_histogram_in_any_order_gives_what_fit_gives(truth, width):
    values, counts, first = counted(np.round(truth.sample(5000, 0) / width) * width)
    expected = eb.fit(values, w=counts).rule().predict_many(values)
    for order in orders(counts, first):
        learner = eb.Learner(schedule=eb.Schedule(ratio=2))
        learner.learn_many(values[order], w=counts[order])
        assert learner.predict_many(values) == pytest.approx(expected, abs=0.02)
        assert learner.steps[-1].accepted and learner.steps[-1].n == 5000


@pytest.mark.parametrize("more", [1, 70, 400])
def test_rows_that_follow_a_table_are_decided_by_all_of_it(fitted, more):
    x = np.random.default_rng(0).choice(CLAIMS, more, p=POLICIES / POLICIES.sum())
    acting = eb.Learner(POISSON)
    acting.learn_many(CLAIMS, w=POLICIES)
    learning, looped = copy.deepcopy(acting), copy.deepcopy(acting)
    actions = acting.process_many(x)
    assert actions == pytest.approx(fitted[x.astype(int)], rel=0.1)
    assert [looped.process_one(value) for value in x.tolist()] == pytest.approx(actions)
    learning.learn_many(x)
    assert looped.to_bytes() == acting.to_bytes()
    assert learning.predict_one(4) == pytest.approx(1.97, rel=0.1)


def test_a_key_may_be_given_a_table(fitted):
    keyed = eb.Keyed(eb.Learner(POISSON))
    keyed.learn_many(["motor"] * 8, CLAIMS, w=POLICIES)
    assert keyed.predict_one("motor", 4) == pytest.approx(fitted[4], abs=0.01)


def test_asking_after_every_row_of_a_long_table_costs_few_fits(monkeypatch):
    fits = []
    monkeypatch.setattr(table, "refitted", lambda options, model, n: fits.append(n) or model)
    learner = eb.Learner(schedule=eb.Schedule(ratio=2))
    for x, w in zip(*counted(APART.sample(3000, 0).round(2))[:2], strict=True):
        learner.predict_one(x), learner.learn_one(x, w=w)
    assert table.FREE_FITS <= len(fits) < table.FREE_FITS + 10


def test_the_command_decides_each_row_of_a_table_by_all_of_them(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", np.c_[CLAIMS, POLICIES], "%d", ",", header="claims,n", comments="")
    command = "run in.csv -c claims --weight n --family poisson -o out.csv --state s.json -q"
    assert main(command.split()) == 0
    with (tmp_path / "out.csv").open() as file:
        actions = [float(row["action"]) for row in csv.DictReader(file)]
    assert actions == pytest.approx(fitted, abs=0.01)
    assert eb.Learner.load("s.json").predict_many(CLAIMS) == pytest.approx(actions)


def test_the_command_decides_each_keys_table_by_itself(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{key},{x},{n}" for key in "ab" for x, n in zip(CLAIMS, POLICIES, strict=True)]
    (tmp_path / "in.csv").write_text("\n".join(["fleet,claims,n", *rows]))
    command = "run in.csv -c claims --weight n --key fleet --family poisson -o out.csv -q"
    assert main(command.split()) == 0
    with (tmp_path / "out.csv").open() as file:
        actions = [float(row["action"]) for row in csv.DictReader(file)]
    assert actions == pytest.approx(np.tile(fitted, 2), abs=0.01)


def test_copies_of_a_value_are_not_many_groups():
    rng, learner = np.random.default_rng(1), eb.Learner()
    learner.learn_many(rng.normal(rng.choice([0, 4], 1500)), w=np.full(1500, 3))
    assert learner.steps[-1].order == 2 and all(step.order <= step.j for step in learner.steps)


# The detector


def alarm(truth, x, w):
    """The row of the detector's first alarm, with a fit that never moves."""
    monitor, rows, counts, start = drift.Monitor(), Rows(x, w=w), np.cumsum(w) - w, 0
    while start < len(x):
        monitor, taken, since = monitor.after(rows[start:], drift.DEFAULT, truth, 0, counts[start:])
        start += taken
        if since is not None:
            return start
    return None


WEIGHTS = {
    "small": lambda rng, n: rng.integers(1, 6, n) * 1.0,
    "constant": lambda rng, n: np.full(n, 2.0),
    "hundreds": lambda rng, n: rng.integers(200, 900, n) * 1.0,
    "skewed": lambda rng, n: np.ceil(rng.lognormal(0, 1.5, n)),
    "growing": lambda rng, n: 1.0005 ** np.arange(n),
}


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("truth", [APART, PLANE])
@pytest.mark.parametrize("decimals", [1, 9])
def test_a_change_is_noticed_as_without_weights(name, truth, decimals):
    x, w = truth.sample(6000, 0), WEIGHTS[name](np.random.default_rng(1), 6000)
    x[5000:] += 1
    x = x.round(decimals)
    assert 5000 < alarm(truth, x, w) == alarm(truth, x, np.ones(6000))


def test_a_weighted_learner_follows_a_change():
    x, w = APART.sample(3000, 0), np.random.default_rng(1).integers(1, 4, 3000)
    x[2500:] += 30
    learner = eb.Learner(schedule=QUICK)
    with pytest.warns(eb.ChangeWarning):
        actions = learner.process_many(x, w=w)
    assert [change.start for change in learner.changes] == [w[:2500].sum()]
    assert np.sum(np.abs(actions - x) > 10) <= 64


def test_weights_that_depend_on_the_values_raise_no_alarm():
    for seed in range(5):
        x = APART.sample(20_000, seed)
        assert alarm(APART, x, np.ceil(np.exp(x / 2))) is None


@pytest.mark.parametrize(("truth", "width"), [(APART, 0.002), (PLANE, 0.1)])
def test_no_order_of_a_long_table_raises_an_alarm_nor_do_the_rows_after_it(truth, width):
    x = np.round(truth.sample(22_000, 0) / width) * width
    values, counts, first = counted(x[2000:])
    for order in orders(counts, first):
        stream = np.concatenate([values[order], x[:2000]]), np.append(counts[order], [1] * 2000)
        assert alarm(truth, *stream) is None


def test_a_part_of_a_table_is_not_called_a_misfit():
    values, counts, _ = counted(APART.sample(50_000, 0).round(1))
    with warnings.catch_warnings(action="error"):
        eb.Learner(families.NormalMeans(), schedule=QUICK).learn_many(values, w=counts)
