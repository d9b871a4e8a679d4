"""Posterior, Discoveries and Budget."""

from functools import cache

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from streams import COARSE, TWO, learnt, walk

import ebayes as eb
from ebayes import families, losses

MEANS = families.NormalMeans()
INSPECTION = losses.Threshold(1.5, miss=20, actions=("pass", "inspect"))


@cache
def normal():
    rng = np.random.default_rng(0)
    theta, se = rng.normal(size=2000), rng.uniform(0.7, 1.4, 2000)
    x = rng.normal(theta, se)
    return theta, x, se, eb.fit(x, MEANS, se=se)


def screen(n, share, size, seed=0):
    rng = np.random.default_rng(seed)
    theta = size * (rng.random(n) < share)
    return theta, rng.normal(theta)


def test_a_known_prior_gives_bayess_theorem():
    prior = eb.Prior(families.Poisson(), [0.5, 0.3, 0.2], rate=[1, 3, 8])
    x, exposure, rates = np.array([0, 4, 9]), np.array([1, 2, 1.5]), np.array([[1], [3], [8]])
    joint = prior.weights[:, None] * stats.poisson.pmf(x, rates * exposure)
    p, post = (
        joint / joint.sum(axis=0),
        eb.Rule(prior, losses.ZeroOne()).posterior(x, exposure=exposure),
    )
    assert post.mean == pytest.approx(mean := (p * rates).sum(axis=0))
    assert post.sd == pytest.approx(np.sqrt((p * (rates - mean) ** 2).sum(axis=0)))
    assert post.above([1, 3, 2]) == pytest.approx([p[1:, 0].sum(), p[2, 1], p[1:, 2].sum()])
    assert post.log_density == pytest.approx(np.log(joint.sum(axis=0)))
    for q in 0.05, 0.5, 0.95:
        assert post.quantile(q).tolist() == rates[(p.cumsum(axis=0) < q).sum(axis=0), 0].tolist()
    assert not post.novel.any() and post.raw == pytest.approx(x / exposure)


def test_a_smooth_g_gives_the_conjugate_posterior():
    _, x, se, fit = normal()
    post, truth = fit.posterior(), stats.norm(x / (1 + se**2), se / np.hypot(1, se))
    assert np.array_equal(post.mean, fit.posterior(x, se=se).mean)
    assert post.mean == pytest.approx(fit.rule().predict_many(x, se=se))
    pairs = [(post.mean, truth.mean()), (post.sd, truth.std()), (post.above(0.5), truth.sf(0.5))]
    for found, wanted in [*pairs, (post.quantile(0.8), truth.ppf(0.8))]:
        assert np.abs(found - wanted).mean() < 0.06


def test_intervals_cover_and_are_not_much_wider_than_they_need_be():
    theta, _, se, fit = normal()
    low, high = fit.posterior().interval(0.9)
    assert 0.87 < np.mean((low < theta) & (theta < high)) < 0.94
    assert np.mean((high - low) / (2 * 1.645 * se / np.hypot(1, se))) < 1.12


def test_intervals_on_short_tables_allow_for_the_estimate():
    inside = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        theta = rng.gamma(4, 0.25, 12)
        post = eb.fit(rng.poisson(4 * theta), families.Poisson(), exposure=4).posterior()
        low, high = post.interval(0.9)
        inside.append((low < theta) & (theta < high))
    assert 0.85 < np.mean(inside) < 0.97


def test_intervals_cover_where_rows_are_more_precise_than_the_atoms():
    rng = np.random.default_rng(4)
    theta = rng.beta(2, 10, 600)
    fit = eb.fit(rng.binomial(100_000, theta), families.Binomial(100_000))
    low, high = fit.posterior().interval(0.9)
    assert 0.85 < np.mean((low < theta) & (theta < high)) < 0.95


def test_one_row_gives_numbers_and_a_far_row_is_novel():
    learner = learnt(normal()[1][:500], MEANS)
    far, near = learner.posterior_one(60.0, se=2), learner.posterior_one(0.5)
    assert (far.mean, far.sd, far.novel) == pytest.approx((60, 2, 1), rel=0.01)
    assert far.interval(0.9) == pytest.approx(stats.norm(60, 2).interval(0.9), abs=0.1)
    assert type(near.mean) is float and near.mean == pytest.approx(learner.predict_one(0.5))
    assert near.table()[0].keys() == {"raw", "mean", "sd", "low", "high", "lfsr", "novel"}
    assert learner.posterior([]).interval()[0].shape == learner.posterior([]).lfsr.shape == (0,)
    assert eb.Learner(MEANS).posterior_one(3.0).interval(0.9) == pytest.approx(
        (1.355, 4.645), abs=0.01
    )


@pytest.mark.parametrize("kind", ["known noise", "rounded", "features", "level"])
def test_the_log_density_integrates_to_one(kind):
    x, given = normal()[1][:300], {}
    if kind == "features":
        source, given = (
            eb.fit(x + 2 * np.sign(x[::-1]), features=np.sign(x[::-1])),
            {"features": {0: 1}},
        )
    elif kind == "level":
        source = learnt(walk(300)[1], MEANS, dependence=eb.dependence.Level())
    else:
        source = learnt(x.round()) if kind == "rounded" else eb.fit(x, MEANS)
    grid = np.sinh(np.linspace(-7, 7, 6001))
    assert integrate.trapezoid(
        np.exp(source.posterior(grid, **given).log_density), grid
    ) == pytest.approx(1, abs=3e-3)


def test_the_mean_is_the_action_under_regimes_and_in_several_columns():
    chain, plane = learnt(TWO.sample(600, 0)), learnt(load_iris().data[np.arange(150) * 7 % 150])
    assert chain.dependence and chain.posterior([1.0]).mean == pytest.approx(
        chain.predict_many([1.0])
    )
    rows = load_iris().data[::40]
    post = plane.posterior(rows)
    low, high = post.interval()
    assert post.mean == pytest.approx(plane.predict_many(rows)) and np.all(low < high)
    assert post.above(3.0).shape == low.shape == rows.shape


def test_bounds_hold_the_true_posterior_mean_and_narrow_with_rows():
    rng, widths = np.random.default_rng(1), []
    for n in 500, 20_000:
        fit = eb.fit(rng.poisson(rng.gamma(2, 1, n)), families.Poisson())
        low, high = fit.posterior([0, 1, 3, 1]).bounds(0.95)
        assert np.all((low < [1, 1.5, 2.5, 1.5]) & (high > [1, 1.5, 2.5, 1.5])) and low[1] == low[3]
        widths.append(high - low)
    assert np.all(widths[1] < 0.4 * widths[0])
    low, high = learnt(normal()[1] / normal()[2], MEANS).posterior_one(1.0).bounds()
    assert 0 < low < 0.5 < high < 1.2


def test_bounds_on_single_trials_are_the_bands_own():
    """With one trial the band holds E[θ] alone, so the mean after a success may be up to 1."""
    post = eb.fit([0, 1], families.Binomial(1), w=[700, 300]).posterior([1])
    low, high = post.bounds(0.95)
    assert low == pytest.approx(0.3 - np.sqrt(np.log(40) / 2000), abs=0.005)
    assert high == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.interval(90), "level must be one number between 0 and 1"),
        (lambda p: p.quantile(0), "q must be"),
        (lambda p: p.discoveries(1.5), "fdr must be"),
        (lambda p: p.above([1, 2, 3]), "one for each of 2 rows"),
        (lambda p: p.lfdr(-1), "null must lie from 0"),
        (lambda p: p.bounds(), "need the rows that were learnt"),
    ],
)
def test_a_bad_question_is_named(ask, message):
    rule = eb.Rule(eb.Prior(families.Poisson(), [1], rate=[2]), losses.SquaredError())
    with pytest.raises(ValueError, match=message):
        ask(rule.posterior([1, 2]))


def test_bic_is_scikit_learns():
    x = load_iris().data
    peer = GaussianMixture(2, tol=1e-8, random_state=0).fit(x)
    assert eb.fit(x, order=2).bic == pytest.approx(peer.bic(x), abs=0.05)


def test_discoveries_in_a_table_are_about_the_oracles():
    theta, z = screen(4000, 0.1, 3.0)
    post = eb.fit(z, MEANS).posterior()
    true = 1 / (1 + np.exp(3 * z - 4.5) / 9)
    found, oracle = (
        post.discoveries(0.1),
        np.sum(np.sort(true).cumsum() <= 0.1 * np.arange(1, 4001)),
    )
    assert np.abs(post.lfdr() - true).mean() < 0.03 and np.all(post.lfsr >= post.lfdr())
    assert found.sum() == pytest.approx(oracle, rel=0.12) and np.mean(theta[found] == 0) < 0.14


def test_a_wide_hump_is_not_taken_for_thousands_of_effects():
    z = 1.13 * stats.norm.ppf((np.arange(6033) + 0.5) / 6033)
    plain = np.sum(stats.false_discovery_control(2 * stats.norm.sf(np.abs(z))) < 0.1)
    assert eb.fit(z, MEANS).posterior().discoveries(0.1).sum() <= 2 * plain + 10


def test_discoveries_among_counts():
    rng = np.random.default_rng(2)
    rates, exposure = np.where(rng.random(1500) < 0.1, 3.0, 1.0), rng.uniform(3, 8, 1500)
    fit = eb.fit(rng.poisson(rates * exposure), families.Poisson(), exposure=exposure)
    found = fit.posterior().discoveries(0.1, null=1)
    assert np.mean(rates[found] == 1) < 0.16 and found[rates > 1].mean() > 0.75


def calling():
    return eb.Discoveries(eb.Learner(MEANS, schedule=COARSE), fdr=0.1)


def inspecting(share=0.03):
    return eb.Budget(eb.Learner(MEANS, INSPECTION, COARSE), "inspect", share)


def test_online_discoveries_hold_their_rate_and_beat_a_fixed_cut():
    theta, z = screen(6000, 0.1, 3.0)
    found = (limited := calling()).process_many(z)
    assert np.mean(theta[found] == 0) < 0.125 and limited.expected_fdr <= 0.1
    assert np.sum(found & (theta > 0)) > np.sum(
        stats.false_discovery_control(2 * stats.norm.sf(np.abs(z)))[theta > 0] < 0.1
    )


def test_with_no_signal_there_is_seldom_a_discovery():
    streams = np.random.default_rng(3).normal(size=(25, 200))
    assert sum(calling().process_many(z).any() for z in streams) <= 2


@pytest.mark.parametrize("make", [calling, inspecting])
def test_a_limit_decides_alike_however_the_rows_come(make, tmp_path):
    z = screen(330, 0.15, 4.0)[1]
    z[40] = np.nan
    whole, cut = make(), make()
    wanted, found = whole.process_many(z), [cut.process_one(value) for value in z[:100]]
    cut.save(tmp_path / "state.json")
    cut = type(cut).load(tmp_path / "state.json")
    with pytest.raises(ValueError, match="not finite"):
        cut.process_many([1.0, np.inf])
    found += [*cut.process_many(z[100:233]), *cut.process_many([]), *cut.process_many(z[233:])]
    assert found == wanted.tolist() and len(set(found)) == 2 and repr(cut) == repr(whole)


def test_a_budget_is_never_passed_and_loses_little_to_hindsight():
    theta, z = screen(12_000, 0.05, 3.0)
    taken = inspecting().process_many(z) == "inspect"
    assert np.all(taken.cumsum() <= 0.03 * np.arange(1, 12_001))
    saved = np.where(theta > 0, 20.0, -1.0)
    whole, best = 20 * np.sum(theta > 0), saved[np.argsort(-z)][:360].cumsum().max()
    assert whole - saved[taken].sum() < 1.08 * (whole - best)


def test_a_budget_is_not_spent_where_it_saves_nothing():
    z = screen(2000, 0.02, 5.0)[1]
    taken = inspecting(0.5).process_many(z)
    free = eb.Learner(MEANS, INSPECTION, COARSE).process_many(z)
    assert np.all(free[taken == "inspect"] == "inspect") and np.mean(taken == free) > 0.995


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eb.Budget(eb.Learner(), "inspect", 0.1), "listed actions"),
        (lambda: eb.Budget(eb.Learner(loss=INSPECTION), "abstain", 0.1), "not one of the actions"),
        (lambda: inspecting(2), "share must be"),
        (lambda: eb.Discoveries(eb.Learner(families.Binomial()), null=2), "null must lie"),
        (lambda: calling().process_many([1.0], w=[2]), "takes no w="),
        (lambda: eb.Discoveries(eb.Learner()).process_many([[1.0, 2.0]]), "one column"),
    ],
)
def test_a_bad_limit_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
