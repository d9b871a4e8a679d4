"""The open prior: rows that the atoms do not explain get right answers, and honest doubt."""

import numpy as np
import pytest
from family_table import CASES
from scipy import integrate, stats

import ebayes as eb
from ebayes import families as F
from ebayes import losses, methods
from ebayes.cli import main
from ebayes.decision.places import copies

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ALARM = losses.Threshold(2, miss=20, actions=["pass", "inspect"])
SENSOR = eb.Prior(F.Normal(), weights=[0.95, 0.05], mean=[0, 4], sd=[1, 1])
BY_NAME = {"ids": lambda case: case.name}


def learnt(x, *settings, **known):
    learner = eb.Learner(*settings)
    learner.learn_many(x, **known)
    return learner


def two_groups(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(rng.choice([0, 4], n))


# Far rows


@pytest.mark.parametrize("seed", range(6))
def test_a_far_reading_is_inspected_and_a_far_low_one_passes(seed):
    learner = learnt(SENSOR.sample(1000, seed), F.Normal(), ALARM)
    high = np.geomspace(4, 1e200, 60)
    assert set(learner.predict_many(high)) == {"inspect"} == set(map(learner.predict_one, high))
    assert set(learner.predict_many(-high)) == {"pass"}


@pytest.mark.parametrize("case", [c for c in CASES if c.name != "finite"], **BY_NAME)
def test_a_far_row_is_estimated_as_itself_in_every_family(case):
    """Under a Cauchy's tails no row is far, so there the loss must only be on the right side."""
    x = case.sample(300)
    far = np.full(x.shape[1:], 12.0 if case.name == "binomial" else 1e6)
    learner = learnt(x[x < 6] if case.name == "binomial" else x, case.family)
    one, many = learner.predict_one(far.tolist()), learner.predict_many([far])[0]
    np.testing.assert_allclose(one, many)
    if "cauchy" in case.name:
        assert one > np.median(x)
    else:
        np.testing.assert_allclose(one, far / (12 if case.name == "binomial" else 1), rtol=0.05)


@pytest.mark.parametrize(
    ("family", "x", "far", "known", "right"),
    [
        (F.NormalMeans(), two_groups(2000) / 2, 50, {"se": 0.1}, 50),
        (F.Poisson(), np.random.default_rng(0).poisson([1, 5] * 500), 200, {}, 200),
        (F.Poisson(), np.zeros(500), 30, {"exposure": 0.5}, 60),
        (F.Binomial(50), np.zeros(500), 40, {}, 0.8),
        (F.Product(F.Poisson(), F.Poisson()), np.ones((200, 2)), [1, 80], {}, [1, 80]),
    ],
)
def test_a_learner_a_fit_and_a_key_agree_on_a_far_row(family, x, far, known, right):
    keyed = eb.Keyed(eb.Learner(family))
    keyed.learn_many(np.arange(len(x)) % 40, x)
    found = [keyed.predict_one(key, far, **known) for key in (0, "new")]
    found += [m.predict_one(far, **known) for m in (learnt(x, family), eb.fit(x, family).rule())]
    np.testing.assert_allclose(found, [right] * 4, rtol=0.01)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_what_is_far_does_not_depend_on_units(unit):
    learner = learnt(unit * np.random.default_rng(0).normal(size=200), F.NormalMeans(), se=unit)
    assert learner.predict_one(50 * unit, se=unit) / unit == pytest.approx(50)


class OwnExponential(F.Exponential):
    """With only what follows from the core methods."""

    around, targets = F.Family.around, F.Family.targets


class OwnPoisson(F.Poisson):
    around, targets = F.Family.around, F.Family.targets


@pytest.mark.parametrize("family", [OwnExponential(), OwnPoisson()], ids=["amounts", "counts"])
def test_a_family_of_ones_own_is_open(family):
    x = np.random.default_rng(0).poisson(20, 200)
    low, usual, high = learnt(x, family, losses.AbsoluteError()).predict_many([0, 20, 5000])
    assert 0 <= low <= usual == pytest.approx(20, abs=1) and high == pytest.approx(5000, rel=0.01)


def test_a_new_group_is_right_from_its_first_row():
    rng, learner = np.random.default_rng(1), learnt(two_groups(1000))
    mean = rng.choice([0, 4, 1000], 300, p=[0.4, 0.4, 0.2])
    assert np.abs(learner.process_many(rng.normal(mean)) - mean)[mean == 1000].max() < 4


def test_a_new_theta_has_the_posterior_of_its_row_alone():
    x, se = two_groups(500), 3.0
    for q in 0.1, 0.5, 0.9:
        action = learnt(x, F.NormalMeans(), losses.Quantile(q)).predict_one(500, se=se)
        assert action == pytest.approx(stats.norm.ppf(q, 500, se), abs=0.25 * se)
    rule = learnt(x, F.NormalMeans()).rule
    assert rule.assess_many([500], se=se)[1] == pytest.approx(se**2)
    assert rule.expected_losses(500, [490], se=se)[490] == pytest.approx(100 + se**2)


def test_every_kind_of_loss_reaches_a_new_theta():
    x = np.random.default_rng(0).poisson([1, 5] * 150)
    squared = losses.Custom(lambda a, theta: (a - theta.rate) ** 2, bounds=(0, 500))
    listed = losses.Custom(lambda a, theta: abs(a - theta.rate), actions=[1, 5, 190, 400])
    stock = losses.NextObservation(losses.Quantile(0.9))
    found = [learnt(x, F.Poisson(), loss).predict_one(200) for loss in (squared, listed, stock)]
    # A gamma posterior makes the next count negative binomial.
    assert found == pytest.approx([200, 190, stats.nbinom.ppf(0.9, 200, 0.5)], rel=0.01)


def test_a_custom_loss_is_not_called_for_ordinary_rows():
    calls = []
    loss = losses.Custom(lambda a, theta: calls.append(a) or abs(a - theta.mean), actions=[0, 4])
    learner = learnt(two_groups(1000), F.Normal(), loss)
    calls.clear()
    learner.predict_many(np.linspace(-2, 6, 100))
    assert not calls
    assert learner.predict_one(100) == 4 and calls


def test_a_far_row_goes_to_the_nearest_cluster_and_not_the_widest():
    rng, model = np.random.default_rng(0), eb.MixtureClusterer()
    model.learn_many([{"x": x} for x in rng.normal([0, 10] * 300, [2, 0.5] * 300)])
    assert model.predict_one({"x": 9999}) == model.predict_one({"x": 10})
    assert model.predict_one({"x": -9999}) == model.predict_one({"x": 0})


def test_a_constant_column_that_moves_is_followed():
    x = np.column_stack([two_groups(300), two_groups(300, 1), np.full(300, 7.0)])
    learner = learnt(x)
    for row in [0, 0, 7], [0, 0, 50]:
        assert learner.predict_one(row)[2] == pytest.approx(row[2])


def test_the_command_line_is_open_too(tmp_path):
    (rows := tmp_path / "rows.csv").write_text(
        "x\n" + "\n".join(map(str, [*two_groups(300), 9999]))
    )
    assert main(["run", str(rows), "-o", str(tmp_path / "out.csv"), "--quiet"]) == 0
    last = (tmp_path / "out.csv").read_text().splitlines()[-1].split(",")
    assert float(last[1]) == pytest.approx(9999, rel=1e-3)


@pytest.mark.parametrize("family", [F.Normal(), F.Gamma(), F.NegativeBinomial()], ids=repr)
@pytest.mark.parametrize("share", [0, 0.03, 0.2])
def test_a_crowd_of_zeros_is_no_sign_of_heavy_tails(family, share):
    rng = np.random.default_rng(0)
    x = (rng.poisson if family.discrete else rng.gamma)(5, size=1000) * (rng.random(1000) < share)
    assert learnt(x, family).predict_one(9999) == pytest.approx(9999, rel=0.02)


def test_an_amount_far_below_the_atoms_is_new():
    rng = np.random.default_rng(0)
    learner = learnt(rng.gamma(20, rng.choice([0.05, 0.2], 1000)), F.Gamma())
    assert learner.predict_one(0.001) < 0.01


def test_under_cauchy_noise_no_row_is_far():
    truth = eb.Prior(F.Cauchy(), [0.5, 0.5], loc=[0, 6], scale=1)
    learner = learnt(truth.sample(120, 0), F.Cauchy())
    assert -1 < learner.predict_one(1e7) < 7 and learner.regret(truth).current < 0.5


@pytest.mark.parametrize(
    ("family", "x"),
    [(F.Exponential(), [0.85, 0.14, 56.6, 3.6, 0.62]), (F.Poisson(), [0, 9, 0, 0, 7, 11])],
)
def test_a_forecast_from_a_few_unlike_rows_is_near_their_mean(family, x):
    assert learnt(x, family).predict_one(None) == pytest.approx(np.mean(x), rel=0.3)


def test_a_new_key_is_forecast_like_any_other():
    rng, keyed = np.random.default_rng(0), eb.Keyed()
    keys = rng.permutation(np.arange(200) % 50)
    keyed.learn_many(keys, rng.normal(rng.normal(1000, 100, 50)[keys]))
    assert keyed.predict_one("new", None) == pytest.approx(1000, abs=50)


# A wide G, and heavy tails


def wide(kind, rng, n=1500):
    if kind == "rates":
        return F.Poisson(), (rate := rng.lognormal(5, 1.5, n)), rng.poisson(rate)
    mean = 30.0 * rng.integers(100, size=n) if kind == "groups" else rng.normal(0, kind, n)
    return F.NormalMeans(), mean, rng.normal(mean)


@pytest.mark.parametrize("kind", ["rates", 20, 100, "groups"])
@pytest.mark.long
def test_a_wide_prior_is_no_worse_than_the_raw_rows(kind):
    family, theta, x = wide(kind, np.random.default_rng(0))
    error = np.square(eb.Learner(family).process_many(x) - theta).sum()
    assert error < 1.1 * np.square(x - theta).sum()


@pytest.mark.long
def test_precise_rows_keep_their_values_and_noisy_ones_are_shrunk():
    rng = np.random.default_rng(0)
    mean, se = rng.normal(size=2000), 10 ** rng.uniform(-3, 0.5, 2000)
    x = rng.normal(mean, se)
    found = eb.Learner(F.NormalMeans()).process_many(x, se=se)
    assert np.mean(np.abs(found - x) > 5 * se) < 0.001
    assert np.square(found - mean).sum() < 1.15 * np.square(x / (1 + se**2) - mean).sum()


def test_a_row_too_noisy_to_surprise_is_not_taken_at_its_word():
    rng = np.random.default_rng(0)
    counts = learnt(rng.poisson(rng.gamma(2, 0.05, 300)), F.Poisson())
    assert counts.predict_one(1, exposure=0.01) < 0.5  # by itself it says 100
    assert abs(learnt(two_groups(100), F.NormalMeans()).predict_one(3000, se=1000) - 2) < 1


@pytest.mark.parametrize("seed", range(4))
def test_heavy_tails_round_one_mean_are_not_new_means(seed):
    learner = learnt(stats.t(3).rvs(2000, random_state=seed))
    assert np.abs(learner.predict_many([-40, -25, 25, 40])).max() < 10
    assert learner.predict_one(1e5) == pytest.approx(1e5, rel=0.01)


@pytest.mark.parametrize("d", [8, 40])
def test_ordinary_rows_in_many_columns_are_not_new(d):
    x = np.random.default_rng(d).normal(size=(700, d))
    assert np.square(learnt(x[:200]).predict_many(x[200:])).sum(axis=1).mean() < 0.05 * d


# Few rows


def test_the_first_rows_give_a_forecast():
    assert learnt([1200, 1210]).predict_one(None) == pytest.approx(1205)
    assert learnt([3, 9], F.Poisson(), exposure=[1, 3]).predict_one(None) == pytest.approx(3)
    assert 0.01 < learnt([0, 0, 0], F.Poisson()).predict_one(None) < 1 / 3


def test_unlike_keys_are_forecast_from_their_own_rows():
    rng, keyed = np.random.default_rng(0), eb.Keyed(eb.Learner(F.Poisson()))
    x = rng.poisson(rng.lognormal(3, 1.5, 150), (3, 150))
    keyed.learn_many(np.tile(np.arange(150), 3), x.ravel())
    found = keyed.predict_many(np.arange(150), [None] * 150)
    np.testing.assert_allclose(found, x.mean(axis=0), atol=0.1)
    assert found.min() > 0.01


@pytest.mark.parametrize("family", [F.NormalMeans(), F.Poisson(), F.Normal()], ids=repr)
def test_the_first_rows_expect_the_loss_that_they_pay(family):
    expected = paid = 0
    for rng in map(np.random.default_rng, range(20)):
        theta = rng.choice([1, 5], 20)
        x = rng.poisson(theta) if family.discrete else rng.normal(theta)
        actions, each = eb.Learner(family).process_many(x, expected=True)
        expected, paid = expected + each.sum(), paid + np.square(actions - theta).sum()
    assert 1 / 1.5 < expected / paid < 1.5


def test_an_atom_is_known_to_its_standard_error():
    x = np.random.default_rng(0).normal(size=400)
    fit = eb.fit(x, F.NormalMeans(), method=methods.Hathaway(max_order=1))
    assert fit.rule().assess_many([0.0])[1] == pytest.approx(1 / 400, rel=0.01)
    doubt = fit.rule(losses.Threshold(x.mean() - 1 / 20)).assess_many([0.0])[1]
    assert doubt == pytest.approx(stats.norm.sf(1), abs=0.05)


def test_a_fixed_atom_and_a_spike_have_no_error():
    rng, above = np.random.default_rng(0), losses.Threshold(0)
    mean = rng.choice([0, 8], 500)
    null = eb.fit(rng.normal(mean), F.NormalMeans(), method=methods.Hathaway(fixed=[{"mean": 0}]))
    for fit in null, eb.fit(mean * rng.normal(1, 0.1, 500)):
        action, expected = fit.rule(above).assess_many([0.0])
        assert action == 0 and expected < 0.1


# The parts


@pytest.mark.parametrize("case", CASES, **BY_NAME)
def test_the_points_round_an_atom_keep_its_mean_and_have_its_error(case):
    truth, family = case.truth, case.family
    known = family.default_known
    places, mixing = copies(truth, np.full(len(truth), 100.0), known, 21)
    centres = family.centre(places.theta, known).reshape(len(places), -1)
    mean = mixing.T @ centres
    sd = np.sqrt(np.maximum(mixing.T @ centres**2 - mean**2, 0))
    spread = family.spread(truth.theta, known).reshape(sd.shape)
    assert np.all(np.abs(mean - family.centre(truth.theta, known).reshape(sd.shape)) < spread / 50)
    if case.name not in ("finite", "translated poisson"):  # their atoms cannot move by degrees
        np.testing.assert_allclose(sd, spread / 10, rtol=0.1)


def test_the_density_of_a_new_theta_sums_to_the_chance_that_it_shows():
    tails = learnt(10 * two_groups(300), F.NormalMeans()).rule.row_prior.tails
    x = np.sinh(np.linspace(-16, 16, 20_001))
    for se in 0.1, 1.0:
        log, shown = tails.log_novel(eb.data.Rows.of(x, se))
        assert integrate.trapezoid(np.exp(log), x) == pytest.approx(shown, rel=0.01)


@pytest.mark.parametrize("case", CASES, **BY_NAME)
def test_one_row_paths_agree_with_many_from_the_bulk_to_the_far_tail(case):
    x = case.sample(120)
    rows = x[:40] * np.geomspace(1, 300, 40).reshape(-1, *[1] * (x.ndim - 1))
    rows = np.minimum(rows.round(), 12) if case.name == "binomial" else rows.round()
    first = losses.Threshold(3, target=lambda atom: np.ravel(case.family.target(atom))[0])
    for loss in losses.SquaredError(), first, losses.ZeroOne():
        rule = learnt(x, case.family, loss, eb.Schedule(ratio=2)).rule
        ones = [rule.predict_one(row) for row in rows.tolist()]
        np.testing.assert_allclose(ones, rule.predict_many(rows), rtol=1e-9, atol=1e-12)


def test_the_papers_estimators_and_a_given_prior_stay_exact():
    x = two_groups(300)
    finite = F.Finite(F.Normal(), mean=[0, 4], sd=1)
    certified = learnt(x, finite, None, eb.Schedule.certified(finite)).rule
    for rule in eb.fit(x, order=2).rule(), eb.Rule(SENSOR, losses.SquaredError()), certified:
        assert rule.predict_one(9999) in [pytest.approx(atom.mean) for atom in rule.prior.atoms]
