import copy
import itertools
import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import drift as river_drift
from scipy import stats

import ebayes as eb
from ebayes import drift, families
from ebayes.data.rows import Rows
from ebayes.drift.cusum import Cusum
from ebayes.drift.detector import APART, RUN, RUN_SHARE
from ebayes.drift.frames import laid_out
from ebayes.model import model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COARSE = eb.Schedule(ratio=2)  # few steps, where the steps are not what is tested


def normal(weights, means):
    return eb.Prior(families.Normal(), weights, mean=means, sd=1)


def in_eight(prior):
    means = np.outer(prior.theta[:, 0], np.full(8, 8**-0.5))
    return eb.Prior(families.MultivariateNormal(), prior.weights, mean=means, cov=np.eye(8))


BEFORE = normal([0.5, 0.5], [0, 4])
AFTER = {
    "mean": normal([0.5, 0.5], [0, 5]),
    "weights": normal([0.8, 0.2], [0, 4]),
    "new": normal([0.45, 0.45, 0.1], [0, 4, 8]),
}
JUMP = np.concatenate([BEFORE.sample(700, 0), normal([0.5, 0.5], [0, 7]).sample(500, 1)])


def learnt(x, *settings, w=None, known=(), **options):
    learner = eb.Learner(*settings, **{"schedule": COARSE, **options})
    learner.learn_many(x, w=w, **dict(known))
    return learner


def regret(truth, x, actions):
    return np.square(actions - eb.Rule(truth, eb.losses.SquaredError()).predict_many(x)).sum()


def alarms(prior, rows):
    """Of the detector alone, with a fit that never moves."""
    return drift.Monitor().after(rows, drift.DEFAULT, prior, 0)[2] is not None


def id_at(learner, x):
    posterior = learner.predict_proba_one(x)
    return max(posterior, key=posterior.get)


@pytest.fixture(scope="module")
def old():
    return learnt(BEFORE.sample(50_000, 0), schedule=None)


# Finding a change


@pytest.mark.parametrize("name", AFTER)
def test_regret_is_near_that_of_a_learner_told_of_the_change(old, name):
    learner, x = copy.deepcopy(old), AFTER[name].sample(10_000, 1)
    with pytest.warns(eb.ChangeWarning, match="changed at about row") as caught:
        ours = regret(AFTER[name], x, learner.process_many(x))
    told = regret(AFTER[name], x, eb.Learner().process_many(x))
    (change,) = learner.changes
    assert caught[0].filename == __file__
    assert abs(change.start - 50_000) < 150 and 50_000 < change.n < 50_500
    assert (learner.n, learner.n_current) == (60_000, 60_000 - change.start)
    assert [id_at(learner, x) for x in (0.0, 4.5)] == [id_at(old, x) for x in (0.0, 4.5)]
    assert ours < 5 * told


@pytest.mark.parametrize("name", AFTER)
def test_changes_are_found_in_eight_dimensions(name):
    before = in_eight(BEFORE)
    x = np.concatenate([before.sample(20_000, 0), in_eight(AFTER[name]).sample(2000, 1)])
    _, taken, since = drift.Monitor().after(Rows.of(x), drift.DEFAULT, before, 0)
    assert 20_000 < taken < 21_300 and abs(taken - len(since) - 20_000) < 300


def test_a_new_group_between_two_others_is_found():
    before, after = normal([0.5, 0.5], [0, 12]), normal([0.47, 0.47, 0.06], [0, 12, 6])
    assert alarms(before, Rows.of(np.concatenate([before.sample(9000, 0), after.sample(300, 1)])))


@pytest.mark.parametrize("family", [families.NormalMeans(), families.Poisson()])
def test_a_change_is_found_among_rows_of_varied_se_or_exposure(family):
    known = np.random.default_rng(0).uniform(0.5, 2, 7000)
    before, after = (eb.Prior.of(family, [0.5, 0.5], [[1.0], [far]]) for far in (5.0, 7.0))
    x = np.concatenate([before.sample(6000, 0, known[:6000]), after.sample(1000, 1, known[6000:])])
    (change,) = learnt(x, family, known={family.known: known}).changes
    assert abs(change.start - 6000) < 100


def test_the_detector_follows_the_rows_to_another_se():
    family, se = families.NormalMeans(), np.repeat([1.0, 0.3], [9000, 6000])
    before = eb.Prior(family, [0.5, 0.5], mean=[0, 4])
    x = before.sample(15_000, 0, se)
    assert not alarms(before, Rows.of(x, se))
    assert alarms(before, Rows.of(x + 0.3 * (np.arange(15_000) > 14_000), se))


def test_units_change_nothing():
    assert learnt(JUMP * 1e-9).changes == learnt(JUMP + 1.7e9).changes == learnt(JUMP).changes != ()
    x = np.column_stack([JUMP, np.random.default_rng(0).normal(size=len(JUMP))])
    assert learnt(x * [1e-3, 1e6]).changes == learnt(x).changes != ()


def test_an_atom_far_from_every_old_one_has_a_new_id():
    learner = learnt(JUMP[:700])
    before = set(learner.steps[-1].best.ids)
    learner.learn_many(BEFORE.sample(400, 1) + 100)
    assert learner.changes[0].start == 700 and not before & set(learner.steps[-1].best.ids)


def test_a_rare_atom_gets_its_id_back():
    learner = learnt(normal([0.48, 0.48, 0.04], [0, 4, -20]).sample(2000, 0))
    rare = id_at(learner, -20.0)
    learner.learn_many(normal([0.5, 0.5], [0, 7]).sample(200, 1))
    assert learner.changes and rare not in learner.steps[-1].best.ids
    learner.learn_many(normal([0.49, 0.49, 0.02], [0, 7, -20]).sample(900, 1))
    assert id_at(learner, -20.0) == rare


# No false alarms


def test_the_budget_sums_to_less_than_the_whole():
    spent = sum(math.exp(-drift.DEFAULT.limit(look)) for look in range(1, 200_000))
    rest = 0.01 * math.log(16) / math.log(200_000 + 15)  # the integral
    assert 0.0095 < (spent + rest) * (1 + RUN_SHARE) < 0.01


def test_each_bet_has_a_mean_of_at_most_one_over_all_orders_of_the_rows():
    x = np.array([-1.0, 0.1, 0.1, 2.0, 4.0, 9.0, 30.0])
    made = laid_out(BEFORE, Rows.of(x))
    start = Cusum.of(made, 0)
    start = start._replace(sums=start.sums + 100)  # clear of the CUSUM's floor
    values = []
    for last in itertools.combinations(range(7), 2):
        places = made.places(Rows.of(x), (0, 0))
        earlier = start.after(np.delete(places, last))
        values.append(np.exp(earlier.after(places[list(last)]).sums - earlier.sums))
    assert 0.99 < np.mean(values, axis=0).max() <= 1 + 1e-9


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: rng.normal(0, 0.2, n),
        lambda rng, n: rng.poisson(1.0, n).astype(float),
        lambda rng, n: rng.exponential(30, n) * (rng.random(n) < 0.6),
    ],
)
def test_a_wrong_fit_raises_no_alarm(draw):
    rng = np.random.default_rng(0)
    assert not any(alarms(BEFORE, Rows.of(draw(rng, 50_000))) for _ in range(5))
    assert not alarms(in_eight(BEFORE), Rows.of(draw(rng, (30_000, 8))))


@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize("family", [families.NormalMeans(), families.Poisson()])
def test_a_shift_in_se_or_exposure_raises_no_alarm_even_under_a_wrong_fit(family, spread):
    rng = np.random.default_rng(0)
    known = np.repeat([1.0, 1.2, 4.0, 0.3], 15_000) * np.exp(rng.normal(0, spread, 60_000))
    theta = rng.gamma(2, 2, len(known))
    x = rng.poisson(theta * known) if family.discrete else rng.normal(theta, known)
    assert not alarms(eb.Prior.of(family, [0.5, 0.5], [[2.0], [5.0]]), Rows.of(x * 1.0, known))


@pytest.mark.long
def test_columns_that_vanish_or_appear_raise_no_alarm():
    x = in_eight(BEFORE).sample(7000, 0)[:, :4] + 50
    x[:1500, 3] = x[3000:, 0] = np.nan
    x[4000:][np.random.default_rng(0).random((3000, 4)) < 0.2] = np.nan
    x[6500:, 3] += 3
    rows = [{name: v for name, v in zip("abcd", row, strict=True) if v == v} for row in x.tolist()]
    learner = learnt(rows[:1500])
    learner.learn_many(rows[1500:6500])
    assert not learner.changes
    learner.learn_many(rows[6500:])  # the late column is watched too
    assert learner.changes and learner.pooled().summary.n == pytest.approx(learner.n)


def test_a_frequency_table_takes_no_part():
    values, counts = np.unique(BEFORE.sample(40_000, 0).round(3), return_counts=True)
    assert (counts == 1).sum() > 1000 and not learnt(values, w=counts).changes


def test_detection_can_be_off():
    assert not learnt(JUMP, detector=None).changes
    learner = eb.Learner()
    learner.summarise_many(JUMP)
    assert not learner.changes and learner.summary.n == pytest.approx(len(JUMP))


@pytest.mark.parametrize("detector", ["adwin", river_drift.ADWIN, True])
def test_what_is_no_detector_is_refused(detector):
    with pytest.raises(ValueError, match="river drift detector"):
        eb.Learner(detector=detector)


# After a change


@pytest.mark.parametrize("half_life", [None, 300])
@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, len(JUMP)), max_size=5), singly=st.integers(0, 1))
@pytest.mark.long
def test_any_cutting_gives_the_same_learner(half_life, cuts, singly):
    w = np.where(np.arange(len(JUMP)) % 50, 1.0, 2.5)
    whole, cut = (eb.Learner(schedule=COARSE, half_life=half_life) for _ in range(2))
    expected, actions = whole.process_many(JUMP, w=w), []
    for i, (x, v) in enumerate(zip(*(np.split(a, sorted(cuts)) for a in (JUMP, w)), strict=True)):
        if i % 2 == singly:
            actions += [
                cut.process_one(a, w=b) for a, b in zip(x.tolist(), v.tolist(), strict=True)
            ]
        else:
            actions += cut.process_many(x, w=v).tolist()
    assert whole.changes and cut.to_bytes() == whole.to_bytes()
    assert actions == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_a_sorted_stream_never_outruns_the_detector(seed, sign):
    x = sign * np.sort(BEFORE.sample(1500, seed))
    alarms = [change.n for change in learnt(x).changes]
    assert np.diff([0, *alarms, len(x)]).max() <= 256


@pytest.mark.parametrize("half_period", [32, 40, 48])
def test_a_quick_cycle_is_no_climb(half_period):
    x = np.random.default_rng(0).normal(9 * (np.arange(4000) // half_period % 2))
    assert not learnt(x).changes


def test_a_run_is_judged_at_its_exact_chance():
    """Of the orders of 64 distinct rows, this share has its halves apart, one way or the other."""
    assert np.exp(-APART) == pytest.approx(2 * stats.hypergeom(2 * RUN, RUN, RUN).pmf(RUN))
    detector, steps = eb.drift.DEFAULT, np.repeat([0.0, 1.0], RUN)
    assert detector.climbs(Rows.of(steps), 1) and not detector.climbs(Rows.of(0 * steps), 1)
    assert not detector.climbs(Rows.of(steps, known=1 + steps), 1)  # the exposure explains it


@pytest.mark.long
def test_the_pooled_fit_of_a_sorted_stream_is_that_of_the_shuffled_one():
    x = BEFORE.sample(6000, 0)
    learner = learnt(np.sort(x))
    pooled, shuffled = learner.pooled(), learnt(x).pooled()
    assert len(learner.changes) > 20 and not pooled.changes
    assert pooled.n == 6000 == pytest.approx(pooled.summary.n)
    grid = np.linspace(-2, 6, 33)
    assert pooled.predict_many(grid) == pytest.approx(shuffled.predict_many(grid), abs=0.03)


@pytest.mark.long
def test_regret_is_charged_to_the_g_that_each_row_came_from(old):
    learner, x = copy.deepcopy(old), AFTER["mean"].sample(3000, 1)
    before = old.regret(BEFORE).cumulative
    paid = regret(AFTER["mean"], x, learner.process_many(x))
    exact = learner.regret({0: BEFORE, 50_000: AFTER["mean"]})
    assert exact.cumulative - before == pytest.approx(paid, rel=0.2)
    assert sum(period.rows for period in exact.history) == learner.n
    for report in (learner.regret(), learner.regret(AFTER["mean"])):
        assert report.cumulative == pytest.approx(exact.cumulative, rel=0.5)


def test_what_is_kept_is_bounded_over_many_changes(monkeypatch):
    monkeypatch.setattr(model, "MOST_STEPS", 6)
    learner, sizes, rng = eb.Learner(schedule=COARSE, dependence=None), [], np.random.default_rng(0)
    for i in range(12):
        learner.learn_many(rng.normal(10 * (i % 2), 1, 640))
        sizes.append(len(learner.to_bytes()))
    assert [change.start for change in learner.changes] == list(range(640, 12 * 640, 640))
    assert len(learner.steps) == 6 and max(sizes[6:]) < 1.2 * max(sizes[:6])
    report = learner.regret()
    assert sum(period.rows for period in report.history) == learner.n - report.since
    assert learner.pooled().steps[-1].best.weights == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_misfit_and_a_change_are_each_told_once():
    x = np.random.default_rng(0).normal(np.repeat([0, 5, 10], 1500), 0.3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(learnt(x, families.NormalMeans()).changes) == 2
    kinds = [warning.category for warning in caught]
    assert (kinds.count(eb.MisfitWarning), kinds.count(eb.ChangeWarning)) == (1, 1)


# The other ways


@pytest.mark.parametrize("columns", [1, 8])
@pytest.mark.parametrize("kind", [river_drift.ADWIN, river_drift.binary.HDDMA])
def test_a_river_detector_serves(kind, columns):
    if kind is river_drift.ADWIN:
        detector = kind()
    else:
        detector = kind(drift_confidence=1e-6, two_sided_test=True)
    before, after = BEFORE, normal([0.5, 0.5], [0, 9])
    if columns > 1:
        before, after = in_eight(before), in_eight(after)
    x = np.concatenate([before.sample(1500, 0), after.sample(500, 1)])
    learner = learnt(x, detector=detector)
    assert 1500 < learner.changes[0].n < 1900 and abs(learner.changes[0].start - 1500) < 50
    with pytest.raises(eb.StateError, match="detector="):
        eb.Learner.from_bytes(learner.to_bytes())
    assert eb.Learner.from_bytes(learner.to_bytes(), detector=detector).changes == learner.changes


@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_half_life_weighs_rows_by_their_age(shape):
    n, half_life = 9000, 800
    x = np.random.default_rng(0).normal(size=(n, *shape))
    x += np.linspace(0, 2, n).reshape(n, *[1] * len(shape))
    learner = learnt(x, half_life=half_life, detector=None, schedule=eb.Schedule(ratio=1.5))
    w, points = 0.5 ** (np.arange(n)[::-1] / half_life), learner.summary.points()
    assert learner.n == n and learner.n_current == pytest.approx(w.sum(), rel=2e-3)
    assert points.w @ points.x / points.w.sum() == pytest.approx(w @ x / w.sum(), abs=0.02)
    assert learner.steps[-1].n > n - half_life
    assert learner.predict_one(x.mean(axis=0)) == pytest.approx(w @ x / w.sum(), abs=0.25)
    assert math.isfinite(learner.regret().cumulative)


def test_a_certified_schedule_takes_no_half_life():
    family = families.Finite(families.Normal(), mean=[0, 2], sd=1)
    with pytest.raises(ValueError, match="half_life"):
        eb.Learner(family, schedule=eb.Schedule.certified(family), half_life=100)


@pytest.mark.long
def test_a_climb_is_followed_when_each_row_has_its_own_se():
    x, rng = np.arange(4000.0), np.random.default_rng(0)
    learner = eb.Learner(families.NormalMeans(), None, COARSE, dependence=None)  # or it is a level
    learner.learn_many(x, se=rng.uniform(0.9, 1.1, len(x)))
    assert len(learner.changes) > 10 and learner.predict_one(4000, se=1) > 3700


def test_a_climb_is_seen_through_gaps():
    x = np.column_stack([np.arange(200.0), np.random.default_rng(0).normal(size=200)])
    x[::20, 0] = np.nan
    assert eb.drift.DEFAULT.climbs(Rows.of(x), 1)
    x[40:-10, 0] = np.nan  # too few are left to be sure
    assert not eb.drift.DEFAULT.climbs(Rows.of(x), 1)


def test_a_climb_in_exposure_is_no_change():
    exposure = np.repeat([1.0, 30, 1000, 30_000], [480, 512, 512, 512])
    learner = eb.Learner(families.Poisson())
    learner.learn_many(np.random.default_rng(0).poisson(5 * exposure), exposure=exposure)
    assert not learner.changes
    rows = Rows.of(5 * exposure[:512], exposure[:512])
    assert not eb.drift.DEFAULT.climbs(rows, 1) and eb.drift.DEFAULT.climbs(Rows.of(rows.x), 1)
