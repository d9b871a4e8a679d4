"""Weights that are not frequencies."""

import numpy as np
import pytest
from mixtures import APART, COUNTS, PLANE, QUICK

import ebayes as eb
from ebayes.cli import main


def survey(truth, n, seed=0):
    return truth.sample(n, seed), 300 * np.random.default_rng([seed, 1]).lognormal(0, 0.7, n)


def learner(family=None, **options):
    return eb.Learner(family, schedule=QUICK, frequencies=False, **options)


@pytest.mark.parametrize("truth", [APART, COUNTS, PLANE])
def test_the_order_is_right_at_any_scale(truth):
    (x, w), answers = survey(truth, 2500), []
    for scale in 1, 1e-200:
        online = learner(truth.family)
        online.learn_many(x, w=w * scale)
        fit = eb.fit(x, truth.family, w=w * scale, frequencies=False)
        assert online.steps[-1].order == fit.order == len(truth) and online.n == fit.n == 2500
        assert online.steps[-1].accepted and fit.accepted and not online.changes
        answers.append([online.predict_many(x[:50]), fit.rule().predict_many(x[:50])])
    np.testing.assert_allclose(*answers, atol=1e-6)


def test_the_rows_keep_their_shares_and_add_up_to_kishs_size():
    """A file in the order of its strata, in two shards: no running scale may even them out."""
    rng = np.random.default_rng(0)
    x, w = rng.normal(np.repeat([0, 8], [4500, 500])), np.repeat([100.0, 900], [4500, 500])
    whole, first, second = (learner(detector=None) for _ in range(3))
    whole.learn_many(x, w=w), first.learn_many(x[:4400], w=w[:4400])
    second.summarise_many(x[4400:], w=w[4400:])
    watched = learner()
    with pytest.warns(eb.ChangeWarning):
        watched.learn_many(x, w=w)
    assert watched.changes[0].start == 4500
    for each in whole.pooled(), first.merge(second), watched.pooled():
        assert each.steps[-1].best.weights == pytest.approx([0.5, 0.5], abs=0.002)
        assert each.summary.n == pytest.approx(w.sum() ** 2 / (w @ w))
    with pytest.raises(ValueError, match="frequencies"):
        whole.merge(eb.Learner(schedule=QUICK))


@pytest.mark.parametrize("half_life", [None, 400])
def test_a_loop_that_is_saved_midway_equals_one_batch(half_life):
    x, w = survey(APART, 2200)
    w[::9], w[1::9] = 0, 1
    whole, looped, actions = learner(half_life=half_life), learner(half_life=half_life), []
    for i, (value, weight) in enumerate(zip(x.tolist(), w.tolist(), strict=True)):
        given = {} if weight == 1 else {"w": weight}
        actions.append(looped.process_one(value, **given))
        looped = eb.Learner.from_bytes(looped.to_bytes()) if i == 700 else looped
    assert actions == pytest.approx(whole.process_many(x, w=w))
    assert looped.to_bytes() == whole.to_bytes() and whole.steps[-1].order == 2


def test_keys_are_free_of_the_scale():
    (x, w), keys, actions = (
        survey(APART, 900),
        np.arange(900) % 90 // 4 % 7 * (np.arange(900) % 2),
        [],
    )
    for scale in 1, 1e-6:
        keyed = eb.Keyed(learner())
        keyed.learn_many(keys[:300], x[:300], w=w[:300] * scale)
        keyed = eb.Keyed.from_bytes(keyed.to_bytes())
        actions.append(keyed.process_many(keys[300:], x[300:], w=w[300:] * scale))
        assert keyed.n == 900 and keyed[0].steps[-1].order == keyed.shared.steps[-1].order == 2
    np.testing.assert_allclose(*actions, atol=1e-6)


def test_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", np.column_stack(survey(APART, 300)), "%f", ",", header="x,w", comments="")
    command = [
        "run",
        "in.csv",
        "-c",
        "x",
        "--weight",
        "w",
        "-o",
        "out.csv",
        "--state",
        "s.json",
        "-q",
    ]
    assert main([*command, "--no-frequencies"]) == 0
    saved = eb.Learner.load("s.json")
    assert (saved.n, saved.steps[-1].order) == (300, 2)
    assert main([*command, "--frequencies"]) == 1
    assert "made with --no-frequencies" in capfd.readouterr().err
