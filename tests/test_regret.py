import numpy as np
import pytest
from mixtures import COUNTS, HATHAWAY, PLANE, QUICK, THREE, space
from scipy import integrate, optimize, special, stats

import ebayes as eb
from ebayes import families, losses


def learnt(truth, n, seed=0, **settings):
    learner = eb.Learner(truth.family, **settings)
    learner.learn_many(truth.sample(n, seed))
    return learner


def test_exact_regret_and_bayes_risk_equal_adaptive_quadrature():
    learner = learnt(HATHAWAY, 500)

    def integral(f):
        def term(x):
            return f(x, special.expit(2.5 * x - 3.125)) * stats.norm.pdf(x, [0, 2.5]).mean()

        return integrate.quad(term, -9, 12)[0]

    report = learner.regret(HATHAWAY)
    regret = integral(lambda x, p: (learner.predict_one(x) - 2.5 * p) ** 2)
    assert (report.source, report.current, report.upper) == pytest.approx(("exact", regret, regret))
    assert report.bayes_risk == pytest.approx(integral(lambda x, p: 6.25 * p * (1 - p)))


def test_the_bayes_risk_of_naming_the_atom():
    report = learnt(HATHAWAY, 3000, loss=losses.ZeroOne()).regret(HATHAWAY)
    assert report.bayes_risk == pytest.approx(stats.norm.cdf(-1.25), abs=1e-6)
    assert 0 < report.current < 0.005


@pytest.mark.parametrize(
    ("truth", "known"), [(THREE, None), (COUNTS, None), (COUNTS, "exposure"), (PLANE, None)]
)
def test_each_rules_regret_equals_a_simulation(truth, known):
    rng = np.random.default_rng(0)
    given = {known: rng.choice([0.5, 3.0], 100_000)} if known else {}
    x = truth.sample(100_000, 1, given.get(known))
    learner = eb.Learner(truth.family, schedule=QUICK)
    learner.learn_many(x[:300], **{name: values[:300] for name, values in given.items()})
    bayes = eb.Rule(truth, losses.SquaredError()).predict_many(x, **given)
    report = learner.regret(truth)
    for step, period in zip(learner.steps, report.history[1:], strict=True):
        rule = eb.Rule(step.prior, losses.SquaredError(), opening=step.opening)
        actions = rule.predict_many(x, **given)
        assert period.regret == pytest.approx(np.square(actions - bayes).sum() / len(x), rel=0.12)
    assert sum(period.rows for period in report.history) == 300
    assert report.cumulative == pytest.approx(sum(p.rows * p.regret for p in report.history))


def test_realised_loss_stands_beside_the_predicted():
    rng = np.random.default_rng(0)
    theta = rng.choice([0, 2.5], 3000)
    learner = eb.Learner(loss=losses.Threshold(1, miss=3))
    assert learner.regret().realised is None
    x = rng.normal(theta)
    actions = learner.process_many(x)
    paid = np.where(actions == 1, theta == 0, 3 * (theta > 0))
    for row in zip(x[1000:], actions[1000:], paid[1000:], strict=True):
        learner.record(*row)
    realised = learner.regret().realised
    assert (realised.n, realised.paid) == (2000, pytest.approx(paid[1000:].mean()))
    assert realised.predicted == pytest.approx(realised.paid, rel=0.2)
    with pytest.raises(ValueError, match="not one of the actions"):
        learner.record(0.0, "maybe", 1.0)


def test_an_old_rule_has_the_regret_that_it_had_when_it_was_in_force():
    """The old one is integrated on fewer points."""
    x, learner = THREE.sample(400, 0), eb.Learner(schedule=QUICK)
    learner.learn_many(x[:40])
    then, index = learner.regret(THREE).current, len(learner.steps)
    learner.learn_many(x[40:])
    assert learner.regret(THREE).history[index].regret == pytest.approx(then, rel=1e-6)


@pytest.mark.long
def test_hathaways_mixture_is_learnt():
    learners = [learnt(HATHAWAY, 100_000, seed) for seed in range(4)]
    assert [learner.steps[-1].order for learner in learners] == [2] * 4
    assert np.mean([learner.regret(HATHAWAY).current for learner in learners]) < 1e-3


@pytest.mark.parametrize(
    ("truth", "n", "seeds", "most"),
    [(HATHAWAY, 2 * 10**6, 3, 120_000), (space(8, 5), 500_000, 1, 2_000_000)],
    ids=["line", "eight"],
)
@pytest.mark.long
def test_regret_falls_as_one_over_n_in_bounded_memory(truth, n, seeds, most):
    early, late = [], []
    for seed in range(seeds):
        learner = eb.Learner()
        for part in range(10):
            learner.learn_many(truth.sample(n // 10, [seed, part]))
            assert len(learner.to_bytes()) < most
        history = learner.regret(truth).history
        early += [p.n * p.regret for p in history if 3000 < p.n < 30_000]
        late += [p.n * p.regret for p in history if p.n > n / 4]
    assert np.mean(late) < 3 * np.mean(early)


def test_a_truth_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="Poisson"):
        learnt(COUNTS, 10).regret(THREE)
    assert np.isnan(eb.Learner(families.Normal()).regret().current)


def along(d, weights, places):
    mean = np.outer(places, np.full(d, d**-0.5))
    return eb.Prior(families.MultivariateNormal(), weights, mean=mean, cov=np.eye(d))


UNRESOLVED = [
    eb.Prior(families.Normal(), [0.5, 0.5], mean=[0, 1.4], sd=1),
    eb.Prior(families.NormalMeans(), [0.99, 0.01], mean=[0, 2.2]),
    eb.Prior(families.Poisson(), [0.5, 0.5], rate=[4, 5.5]),
    eb.Prior(families.Gamma(), [0.5, 0.5], shape=[6, 10], scale=1),
    along(4, [0.6, 0.4], [0, 1.8]),
]


@pytest.mark.long
def test_the_bound_covers_two_atoms_that_are_too_close_to_resolve():
    ratios = []
    for seed in range(20):
        truth = UNRESOLVED[seed % 5]
        learner = learnt(truth, 500, seed, schedule=eb.Schedule(ratio=3))
        ratios.append(learner.regret().upper / learner.regret(truth).current)
    assert np.mean(np.greater_equal(ratios, 1)) >= 0.88 and np.median(ratios) < 6


def test_the_bound_is_where_the_likelihood_of_an_even_split_gives_out():
    """The rows are a normal's own quantiles, and the split N(±a, 1 − a²) keeps their variance."""
    n, learner = 100_000, eb.Learner(detector=None, schedule=QUICK)
    learner.learn_many(np.random.default_rng(0).permutation(stats.norm.ppf(np.arange(0.5, n) / n)))
    report, x = learner.regret(), np.linspace(-8, 8, 2001)

    def halves(a):
        return stats.norm.pdf(x, [[-a], [a]], np.sqrt(1 - a * a)).mean(axis=0) * (x[1] - x[0])

    def deficit(a):
        return n * stats.entropy(halves(0), halves(a)) - stats.norm.ppf(0.98) ** 2 / 2

    a = optimize.brentq(deficit, 0.1, 0.9)
    regret = np.square(a * np.tanh(a * x / (1 - a * a))) @ halves(a)
    assert report.upper == pytest.approx(regret, rel=0.15)
    assert report.history[-1].upper == report.upper
