"""Choosing a dependence, what is then a change, and every way in to it."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from streams import COARSE, TWO, learnt, states, walk

import ebayes as eb
from ebayes import families, losses, methods, report
from ebayes.cli import main
from ebayes.dependence import Level, Markov

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stream(name, n=700):
    """A learner's settings, rows with gaps, and what they bring."""
    rng, path, (level, x) = np.random.default_rng(0), states(n), walk(n)
    size, gaps = rng.integers(1, 5, n).astype(float), np.where(rng.random(n) < 0.05, np.nan, 1)
    x[n - 100], x[n - 50 :] = 1e4, x[n - 50 :] + 60
    both = np.column_stack([path, -path])
    chosen, rows, known = {
        "regimes": ({}, rng.normal(3 * path), {}),
        "rounded": ({"loss": losses.Threshold(1, miss=4)}, rng.normal(3 * path).round(), {}),
        "counts": (
            {"family": families.Poisson()},
            rng.poisson((1 + 5 * path) * size),
            {"exposure": size},
        ),
        "plane": ({"loss": losses.ZeroOne()}, rng.normal(3 * both), {}),
        "level": ({"dependence": Level()}, x, {}),
        "side": ({"dependence": Level(), "loss": losses.Threshold(np.median(x), miss=3)}, x, {}),
        "rate": (
            {"family": families.Poisson(), "dependence": Level()},
            rng.poisson(np.exp(level / 4) * 9 * size),
            {"exposure": size},
        ),
        "levels": ({"dependence": Level()}, np.column_stack([x, walk(n, 1)[1]]), {}),
        "weighted": ({"half_life": 400}, rng.normal(3 * path), {"w": rng.uniform(0.5, 1.5, n)}),
    }[name]
    return chosen | {"schedule": COARSE}, (rows.T * gaps).T, known


NAMES = "regimes", "rounded", "counts", "plane", "level", "side", "rate", "levels", "weighted"


@pytest.mark.parametrize("name", NAMES)
def test_any_cutting_and_a_save_at_any_row_give_the_same_actions(name):
    cuts = np.random.default_rng(list(name.encode())).choice(np.arange(1, 700), 7, replace=False)
    chosen, x, known = stream(name)
    whole, cut, actions = eb.Learner(**chosen), eb.Learner(**chosen), []
    expected = whole.process_many(x, **known)
    for i, part in enumerate(np.split(np.arange(len(x)), sorted(cuts))):
        if i % 2:
            actions += [
                cut.process_one(x[t].tolist(), **{k: v[t] for k, v in known.items()}) for t in part
            ]
        else:
            actions += list(cut.process_many(x[part], **{k: v[part] for k, v in known.items()}))
        cut = (
            eb.Learner.from_bytes(cut.to_bytes()) if i % 4 < 2 else pickle.loads(pickle.dumps(cut))
        )
    assert whole.dependence is not None
    assert cut.steps == whole.steps and cut.changes == whole.changes
    np.testing.assert_allclose(actions, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.long
def test_a_long_stream_is_cut_alike_too():
    """Here the summary and the tally take rows in between steps."""
    x = TWO.sample(30_000, 0)
    x[24_000:24_012] += 30
    whole, cut = eb.Learner(schedule=COARSE), eb.Learner(schedule=COARSE)
    actions = [cut.process_many(part) for part in np.split(x[:23_000], 23)]
    actions.append([cut.process_one(value) for value in x[23_000:].tolist()])
    np.testing.assert_allclose(np.concatenate(actions), whole.process_many(x), atol=1e-9)
    assert cut.steps == whole.steps and cut.changes == whole.changes


@pytest.mark.parametrize("name", ["regimes", "level"])
def test_no_action_uses_a_later_row(name):
    chosen, x, _ = stream(name)
    other = np.concatenate([x[:333], x[:332:-1] + 5])
    first, second = (eb.Learner(**chosen).process_many(rows)[:333] for rows in (x, other))
    np.testing.assert_allclose(first, second, atol=1e-12)


@pytest.mark.parametrize("x", [TWO.sample(900, 0), walk(900)[1]], ids=["regimes", "level"])
def test_a_rule_is_a_snapshot_and_takes_each_row_as_the_next(x):
    learner = learnt(x[:800])
    rule, saved = learner.rule, learner.to_bytes()
    asked = learner.predict_many([*x[800:805], None])
    assert learner.to_bytes() == saved
    assert asked == pytest.approx([copy.copy(learner).process_one(v) for v in [*x[800:805], None]])
    assert asked[-1] == pytest.approx(learner.predict_one(None))
    learner.learn_many(x[800:] + 2)
    for old in rule, pickle.loads(pickle.dumps(rule)):
        assert [old(v) for v in [*x[800:805], None]] == pytest.approx(asked)
    assert learner.predict_one(None) != pytest.approx(asked[-1])


def test_a_call_that_fails_leaves_the_filter_as_it_was():
    def fussy(action, theta):
        return abs(action - theta.mean) if theta.mean < 500 else 1 / 0

    learner = learnt(TWO.sample(500, 0), loss=losses.Custom(fussy, actions=[0, 2]))
    before = learner.to_bytes()
    for call, rows in (learner.process_many, [2.0, 2.5, 1e3]), (learner.process_one, 1e3):
        with pytest.raises(ValueError, match="the loss failed"):
            call(rows)
    assert learner.to_bytes() == before


def test_a_late_outcome_is_recorded_beside_what_was_expected_then():
    learner = learnt(TWO.sample(500, 0))
    learner.record(1.0, 1.2, 0.5, expected=0.25)
    assert learner.regret().realised == (0.5, 0.25, 1)


# The choice


def test_independent_rows_are_seldom_taken_for_anything_else():
    steps = [
        step
        for seed in range(6)
        for step in learnt(TWO.prior.sample(600, seed), schedule=None).steps
    ]
    assert np.mean([step.dependence is not None for step in steps]) < 0.02


def test_each_kind_is_chosen_where_it_holds_and_may_be_forced():
    chain, level, plain = TWO.sample(2000, 0), walk(2000)[1], TWO.prior.sample(2000, 0)
    assert [type(learnt(x).dependence) for x in (chain, level, plain)] == [
        Markov,
        Level,
        type(None),
    ]
    assert isinstance(learnt(plain, dependence=Level()).steps[-1].dependence, Level)
    forced = learnt(np.random.default_rng(0).normal(6 * states(2000, stay=0)), dependence=Markov())
    np.testing.assert_allclose(forced.dependence.transition, 0.5, atol=0.04)


@pytest.mark.parametrize(
    "off",
    [{"dependence": None}, {"detector": None}, {"method": methods.MaximumLikelihood(order=2)}],
)
def test_order_may_be_declared_to_mean_nothing(off):
    assert not any(step.dependence for step in learnt(TWO.sample(600, 0), **off).steps)


@pytest.mark.long
def test_sorted_rows_tables_and_merges_have_no_dependence():
    x = TWO.sample(1500, 0)
    values, counts = np.unique(x.round(1), return_counts=True)
    for learner in (
        learnt(np.sort(x)),
        learnt(np.sort(x.round())),
        learnt(values, known={"w": counts}),
    ):
        assert not any(step.dependence for step in learner.steps)
    assert learnt(x).merge(learnt(x, dependence=None)).dependence is None


@pytest.mark.parametrize("wrong", ["markov", Markov, 3])
def test_a_wrong_dependence_is_refused(wrong):
    with pytest.raises(ValueError, match=r"dependence\.Markov"):
        eb.Learner(dependence=wrong)
    with pytest.raises(ValueError, match="default method"):
        eb.Learner(method=methods.NPMLE(), dependence=Markov())


# Change


def test_regimes_that_return_are_no_change():
    assert not any(learnt(TWO.sample(4000, seed), schedule=None).changes for seed in range(2))
    rng = np.random.default_rng(0)
    learner = learnt(rng.normal(np.repeat([0, 8] * 3, 1500)))
    assert len(learner.changes) == 1 and isinstance(learner.dependence, Markov)


def test_a_change_in_regimes_is_noticed_and_names_its_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(np.outer(states(4000), [3, 0, 3]))
    x[3000:, 1] += 1.5
    (change,) = learnt(pd.DataFrame(x, columns=["a", "b", "c"])).changes
    assert abs(change.start - 3000) < 30 and change.columns == ("b",)
    (change,) = learnt(np.vstack([rng.permutation(x[:3000]), rng.permutation(x[3000:])])).changes
    assert change.columns == (1,)


def test_rows_far_from_every_regime_are_soon_a_change():
    (change,) = learnt(np.concatenate([TWO.sample(2500, 0), 30 + TWO.sample(100, 1)])).changes
    assert change.n < 2530


def test_old_atoms_and_their_ids_wait_for_their_rows():
    rng = np.random.default_rng(0)
    learner = eb.Learner(loss=losses.ZeroOne(), schedule=COARSE)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = learner.process_many(rng.normal(rng.choice([0, 10], 1000)))
        names = learner.predict_many([0, 10]).tolist()
        for shift in 30, 60:
            learner.learn_many(rng.normal(shift + rng.choice([0, 10], 1000)))
    assert len(learner.changes) == 2 and [w.category for w in caught] == [eb.ChangeWarning]
    assert set(first[-100:]) == set(names) and not set(names) & set(learner.steps[-1].best.ids)
    assert learner.predict_many([0, 10]).tolist() == names
    learner.learn_many(rng.normal(rng.choice([0, 10], 1000)))
    assert learner.predict_many([0, 10]).tolist() == names


@pytest.mark.parametrize("seed", range(4))
def test_ids_go_back_to_their_places_however_rough_the_first_fit_is(seed):
    rng = np.random.default_rng(seed)
    learner, names = eb.Learner(dependence=[None, "auto"][seed % 2]), []
    for shift in 0, 10, 0:
        learner.learn_many(rng.normal(shift + rng.choice([0, 4], 500)))
        best = learner.steps[-1].best
        names.append([best.ids[np.abs(best.theta[:, 0] - place).argmin()] for place in (0, 4)])
    assert names[0] == names[2]


# Other ways in


@pytest.mark.parametrize("dependence", ["auto", Level()])
def test_each_key_has_its_own(dependence):
    x = np.column_stack([walk(900, 0)[1], 50 + walk(900, 1)[1]])
    keyed = eb.Keyed(eb.Learner(schedule=COARSE, dependence=dependence))
    keyed.learn_many(["a", "b"] * 900, x.ravel())
    keyed = eb.Keyed.from_bytes(keyed.to_bytes())
    assert isinstance(keyed["a"].dependence, Level) and keyed.shared.dependence is None
    assert keyed.predict_many(["a", "b"], [None, None]) == pytest.approx(
        x[-5:].mean(axis=0), abs=1.5
    )
    assert keyed.predict_one("b", None) == keyed["b"].predict_one(None)


def test_the_command_takes_a_dependence_and_resumes_under_it(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = walk(400)[1] + np.tile([0, 5, 1, -3], 100)
    for name, rows in ("a.csv", x[:300]), ("b.csv", x[300:]):
        pd.DataFrame({"x": rows}).to_csv(name, index=False)
    run = ["run", "--state", "s.json", "-o", "out.csv"]
    assert not main([*run, "a.csv", "--dependence", "level(season=4)"])
    assert main([*run, "b.csv", "--dependence", "none"])
    assert not main(["run", "b.csv", "--state", "s.json", "-o", "more.csv"])
    text = capfd.readouterr().err
    assert "repeats every 4 rows" in text and "made with --dependence level(season=4)" in text
    expected = eb.Learner(dependence=Level(4)).process_many(x)[300:]
    np.testing.assert_allclose(pd.read_csv("more.csv").action, expected)
    assert main(["run", "a.csv", "--dependence", "sticky"])
    assert "choose from auto, none, level, markov" in capfd.readouterr().err


def test_the_picture_shows_the_regimes_or_the_band():
    from matplotlib.figure import Figure

    x = TWO.sample(900, 0)
    ax = report.series(learnt(x), Figure().add_subplot())
    low, high = sorted(
        (dots.get_offsets() for dots in ax.collections), key=lambda v: v[:, 1].mean()
    )
    assert len(low) + len(high) == 500
    assert TWO.states(900, 0)[high[:, 0].astype(int) - 1].mean() > 0.85
    learner = learnt(x := walk(900)[1])
    (band,) = report.series(learner, Figure().add_subplot()).collections
    inside = band.get_paths()[0].contains_points(np.column_stack([np.arange(-499, 1), x[-500:]]))
    assert 0.85 < inside.mean() < 0.95
    assert "follow a moving level" in (page := report.html(learner)) and "The latest rows" in page
