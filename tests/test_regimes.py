"""θ follows a Markov chain."""

from itertools import product

import numpy as np
import pytest
from family_table import CASES, log_density
from scipy import stats
from streams import COARSE, TWO, forward, learnt, states

import ebayes as eb
from ebayes import families, losses
from ebayes.dependence import Markov
from ebayes.inference.filtering import predicted, smoothed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(("k", "m"), [(1, 5), (2, 1), (2, 17), (3, 1000), (7, 3001)])
def test_the_filter_equals_a_naive_forward_pass(k, m):
    rng = np.random.default_rng([k, m])
    table = np.maximum(rng.random((2, k, m)) ** 30, 1e-100)
    table /= table.max(axis=1, keepdims=True)
    first, moves = rng.dirichlet(np.ones(k), 2), rng.dirichlet(np.full(k, 0.3), (2, k)) + 1e-12
    for own, *chain in zip(
        predicted(table, first, moves) * table, table, first, moves, strict=True
    ):
        np.testing.assert_allclose((own / own.sum(axis=0)).T, forward(chain[0].T, *chain[1:]))


def test_smoothing_equals_a_sum_over_all_paths():
    rng, k, m = np.random.default_rng(0), 3, 6
    table, first, moves = (
        rng.random((k, m)),
        rng.dirichlet(np.ones(k)),
        rng.dirichlet(np.ones(k), k),
    )
    each, counts = np.zeros((k, m)), np.zeros((k, k))
    for path in map(np.array, product(range(k), repeat=m)):
        chance = first[path[0]] * moves[path[:-1], path[1:]].prod() * table[path, range(m)].prod()
        each[path, range(m)] += chance
        np.add.at(counts, (path[:-1], path[1:]), chance)
    found, total = smoothed(table[None], first[None], moves[None]), each[:, 0].sum()
    np.testing.assert_allclose(found.probabilities[0], each / total)
    np.testing.assert_allclose(found.moves[0], counts / total)
    assert found.log_marginal.sum() == pytest.approx(np.log(total))


def test_a_learners_beliefs_are_the_forward_pass_of_its_own_chain():
    x = TWO.sample(3000, 0)
    x[2900::7] = np.nan
    learner = learnt(x[:2800])
    prior, steps, found = learner.prior, len(learner.steps), []
    for value in x[2800:].tolist():
        found.append(list(learner.predict_proba_one(value).values()))
        learner.learn_one(value)
    table = np.nan_to_num(stats.norm(*prior.theta.T).pdf(x[:, None]), nan=1.0)
    naive = forward(table, prior.weights, learner.dependence.transition)
    assert len(learner.steps) == steps
    np.testing.assert_allclose(found, naive[2800:], atol=1e-9)
    ahead = naive[-1] @ learner.dependence.transition
    assert learner.predict_one(None) == pytest.approx(ahead @ prior.theta[:, 0])


def test_a_chain_simulates_its_transitions_from_its_stationary_law():
    path = TWO.states(200_000, 1)
    counts = np.bincount(2 * path[:-1] + path[1:]).reshape(2, 2)
    np.testing.assert_allclose(counts / counts.sum(axis=1)[:, None], TWO.transition, atol=0.003)
    np.testing.assert_allclose(TWO.prior.weights, [5 / 8, 3 / 8])
    assert stats.kstest(TWO.sample(200_000, 1) - 2 * path, "norm").statistic < 0.005


@pytest.mark.parametrize(
    ("transition", "cause"),
    [([[1]], "shape"), ([[0.5, 0.4], [0.5, 0.5]], "sum to 1"), (np.eye(2), "reach every atom")],
)
def test_a_bad_chain_is_refused(transition, cause):
    with pytest.raises(ValueError, match=cause):
        eb.Chain(TWO.prior, transition)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_regimes_are_found_in_every_family(case):
    rng, path = np.random.default_rng(0), states(700, k=(k := len(case.laws)))
    x = np.array([law.rvs(size=700, random_state=rng) for law in case.laws], float)[
        path, range(700)
    ]
    table = np.exp([log_density(law, x) for law in case.laws]).T
    x[gaps := rng.random(700) < 0.1], table[gaps] = np.nan, 1
    learner = learnt(x[:500], case.family, losses.ZeroOne())
    named = learner.process_many(x[500:])
    assert isinstance(learner.dependence, Markov)
    right = sum(np.bincount(path[500:][named == name]).max() for name in set(named))
    best = forward(table, np.ones(k), 0.95 * np.eye(k) + 0.05 / k).argmax(axis=1) == path
    assert right / 200 > best[500:].mean() - 0.06


@pytest.mark.parametrize("name", ["se", "exposure", "trials"])
def test_rows_may_bring_their_own_noise(name):
    rng, path = np.random.default_rng(0), states(1500)
    known = rng.integers(1, 6, 1500).astype(float)
    family, values, law = {
        "se": (families.NormalMeans(), np.array([0, 4]), lambda t, k: stats.norm(t, k)),
        "exposure": (families.Poisson(), np.array([0.5, 1.5]), lambda t, k: stats.poisson(t * k)),
        "trials": (
            families.Binomial(),
            np.array([0.2, 0.7]),
            lambda t, k: stats.binom(k.astype(int), t),
        ),
    }[name]
    x = law(values[path], known).rvs(random_state=rng)
    table = np.exp([log_density(law(value, known), x) for value in values]).T
    truth = forward(table, np.ones(2), 0.95 * np.eye(2) + 0.025) @ values
    errors = [
        np.square(
            eb.Learner(family, None, COARSE, dependence=d).process_many(x, **{name: known}) - truth
        )
        for d in ("auto", None)
    ]
    assert errors[0][500:].mean() < 0.1 * errors[1][500:].mean()


def test_a_spike_is_a_regime():
    rng, path = np.random.default_rng(0), states(1500)
    learner = learnt(path * rng.normal(5, 1, 1500))
    assert sorted(learner.prior.theta[:, 0].round()) == [0, 5] and not learner.changes
    runs = np.bincount(path) / (np.count_nonzero(np.diff(path)) / 2)
    assert np.sort(learner.dependence.durations) == pytest.approx(np.sort(runs), rel=0.15)


def test_regimes_that_the_histogram_hides_are_found():
    x = np.random.default_rng(0).normal(0.8 * states(4000, stay=0.98))
    assert (learnt(x, dependence=None).steps[-1].order, learnt(x).steps[-1].order) == (1, 2)


def test_all_the_rows_count_and_a_regime_that_is_long_absent_stays():
    rng = np.random.default_rng(0)
    start = rng.normal(np.array([0, 2, 9])[states(1500, k=3)])
    learner = learnt(
        np.concatenate([start, TWO.sample(150_000, 1)]), detector=None, dependence=Markov()
    )
    means = np.sort(learner.prior.theta[:, 0])
    # From the 2048 rows of a search alone, the standard error would be 0.03.
    assert means[:2] == pytest.approx([0, 2], abs=0.012) and means[2] == pytest.approx(9, abs=0.2)
    assert len(learner.to_bytes()) < 300_000


def test_exact_regret_is_against_the_true_filter():
    learner, x = (
        learnt(TWO.sample(400, 3), detector=None, dependence=Markov()),
        TWO.sample(40_000, 4),
    )
    means = [
        forward(stats.norm(*p.theta.T).pdf(x[:, None]), p.weights, moves) @ p.theta[:, 0]
        for p, moves in (
            (learner.prior, learner.dependence.transition),
            (TWO.prior, TWO.transition),
        )
    ]
    report = learner.regret(TWO)
    assert report.current == pytest.approx(np.mean(np.square(np.subtract(*means))), rel=0.15)
    assert report.bayes_risk == pytest.approx(np.mean(means[1] * (2 - means[1])), rel=0.05)
    ignorant = learnt(x[:400], dependence=None).regret(TWO).current
    assert report.current < ignorant / 5 < learner.regret(TWO.prior).current


@pytest.mark.long
def test_the_estimate_and_the_band_allow_for_dependence():
    learners = [learnt(TWO.sample(1200, seed)) for seed in range(6)]
    exact = np.array([learner.regret(TWO).current for learner in learners])
    reports = [learner.regret() for learner in learners]
    assert 0.4 < np.mean([report.current for report in reports]) / exact.mean() < 3
    assert sum(report.upper > each for report, each in zip(reports, exact, strict=True)) >= 5
    plain = COARSE.locate(1200)[0].delta
    assert all(each.steps[-1].accepted and each.steps[-1].delta > 3 * plain for each in learners)


@pytest.mark.parametrize("order", [None, 2])
def test_a_batch_fit_has_the_chain_and_its_likelihood(order):
    x = TWO.sample(6000, 0)
    fit = eb.fit(x, order=order, dependence=Markov())
    ranked, moves = fit.prior.theta[:, 0].argsort(), fit.dependence.transition
    np.testing.assert_allclose(moves[np.ix_(ranked, ranked)], TWO.transition, atol=0.012)
    table = stats.norm(*fit.prior.theta.T).pdf(x[:, None])
    filtered = forward(table, fit.prior.weights, moves)
    ahead = np.vstack([fit.prior.weights, filtered @ moves])
    assert fit.log_likelihood == pytest.approx(np.log(np.vecdot(ahead[:-1], table)).sum())
    assert fit.rule().predict_one(None) == pytest.approx(ahead[-1] @ fit.prior.theta[:, 0])
    assert eb.fit(x).dependence is None
