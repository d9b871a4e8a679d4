"""Messy rows and wrong requests, for the families that each can touch."""

import warnings

import numpy as np
import pytest
from family_table import CASES, COV
from scipy import optimize, stats

import ebayes as eb
from ebayes import families as F
from ebayes import inference
from ebayes.data.rows import Rows

BY_NAME = {case.name: case for case in CASES}
FEW_STEPS = eb.Schedule(ratio=1.8)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def named(*names):
    return pytest.mark.parametrize("case", [BY_NAME[name] for name in names], ids=names)


def targets(prior):
    return np.sort([prior.family.target(atom) for atom in prior.atoms], axis=0)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (F.Gamma(), stats.gamma(2, scale=2)),
        (F.Exponential(), stats.expon(scale=3)),
        (F.Cauchy(), stats.cauchy(0.3)),
        (F.Translation(stats.t(4)), stats.t(4, 0.3)),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_rounded_rows_are_one_atom(family, law, seed):
    values, copies = np.unique(law.rvs(10**6, random_state=seed).round(), return_counts=True)
    fit = eb.fit(values, family, w=copies)
    assert (fit.order, fit.accepted) == (1, True)
    assert family.quantile(fit.prior.theta, np.array([0.5]), 1.0) == pytest.approx(
        law.median(), 0.02
    )


def test_a_rounded_column_of_amounts_has_no_spike_at_zero(rng):
    x = np.column_stack([rng.normal(0, 2, 5000), rng.exponential(5, 5000)]).round()
    assert eb.fit(x, F.Product(F.Normal(), F.Exponential())).order == 1


@pytest.mark.parametrize(
    ("family", "law"),
    [(F.Gamma(), stats.gamma(225, scale=30 / 225)), (F.Exponential(), stats.expon(scale=30))],
)
def test_exact_zeros_are_an_atom(family, law, rng):
    x = law.rvs(2000, random_state=rng) * (np.arange(2000) % 5 >= 2)
    fit = eb.fit(x, family)
    assert fit.accepted and np.isfinite(fit.log_likelihood)
    assert np.sort(fit.prior.weights) == pytest.approx([0.4, 0.6], abs=0.01)
    assert family.spread(fit.prior.theta, 1.0).max() == pytest.approx(law.std(), rel=0.1)
    rule = eb.Rule(fit.prior, eb.losses.SquaredError())
    assert rule.predict_many([0, 30]) == pytest.approx([0, x[x > 0].mean()], abs=0.01)
    both = eb.fit(np.column_stack([rng.poisson(3, 2000), x]), F.Product(F.Poisson(), family))
    assert np.sort(both.prior.weights) == pytest.approx([0.4, 0.6], abs=0.01)


def test_one_zero_does_not_bend_a_gamma(rng):
    x = rng.gamma(5, 2, 2000)
    prior = eb.fit([0, *x], F.Gamma()).prior
    assert prior.atoms[prior.weights.argmax()].shape == pytest.approx(
        stats.gamma.fit(x, floc=0)[0], 0.05
    )


@named(
    "gamma",
    "exponential",
    "negative binomial",
    "cauchy",
    "translated t",
    "translated gumbel",
    "translated poisson",
    "translated multivariate t",
    "count and duration",
    "normals or exponentials",
)
def test_an_outlier_changes_no_other_decision(case):
    x, learners = case.sample(600), [eb.Learner(case.family, schedule=FEW_STEPS) for _ in range(2)]
    learners[0].learn_many(x)
    learners[1].learn_many(np.insert(x, 0, 9999, axis=0))
    # By the best fits: which lesser ones are averaged in at 600 rows is partly chance.
    rules = (eb.Rule(learner.steps[-1].best, learner.loss) for learner in learners)
    clean, spoilt = (rule.predict_many(x) for rule in rules)
    # Far in the tail, a row may rightly be thought to share the outlier's atom.
    assert np.quantile(np.abs(clean - spoilt), 0.9) < 0.15 * clean.std(axis=0).mean()


@pytest.mark.parametrize(
    ("family", "noise"),
    [
        (F.Cauchy(), stats.cauchy()),
        (F.Translation(stats.t(4)), stats.t(4)),
        (F.Gamma(), stats.norm()),
    ],
)
def test_near_groups_are_told_apart_beside_a_far_one(family, noise):
    x = noise.rvs(3000, random_state=0) + [20, 28, 100_000] * 1000
    assert targets(eb.fit(x, family).prior) == pytest.approx([20, 28, 100_000], abs=0.3)


@pytest.mark.parametrize("family", [F.Cauchy(), F.Translation(stats.cauchy())])
def test_the_furthest_cauchy_row_earns_no_atom(family):
    x = stats.cauchy.rvs(size=300, random_state=0)
    assert eb.fit([*x, 1e5], family).order == 1
    assert eb.fit([*x, *(1e5 + x[:5])], family).order == 2


@named("gamma", "negative binomial", "cauchy", "translated gumbel")
def test_the_largest_value_allowed_can_be_learnt(case):
    learner = eb.Learner(case.family, schedule=FEW_STEPS)
    with warnings.catch_warnings(action="ignore", category=eb.MisfitWarning):
        actions = learner.process_many([1, 2, 1e100, *case.sample(30)])
    assert np.isfinite(actions).all() and np.isfinite(learner.prior.sample(5, seed=0)).all()


def test_no_atom_is_fitted_to_the_points_of_a_cell(rng):
    learner = eb.Learner(F.NegativeBinomial(), schedule=FEW_STEPS)
    learner.learn_many(rng.poisson(rng.gamma(2, [1e3, 1e6] * 10_000)))
    best = learner.steps[-1].best
    assert max(atom.size for atom in best.atoms) < 50
    assert best.weights[best.theta[:, 0] < 1e4].sum() == pytest.approx(0.5, abs=0.02)


@named("gamma", "exponential", "negative binomial", "cauchy", "translated t", "level and amount")
def test_a_stream_that_starts_with_equal_rows(case):
    learner, x = eb.Learner(case.family, schedule=FEW_STEPS), case.sample(1500)
    with warnings.catch_warnings(action="ignore", category=eb.MisfitWarning):
        learner.learn_many(np.zeros((100, *x.shape[1:])))
        learner.learn_many(x)
    bayes = eb.Rule(case.truth, learner.loss).predict_many(x)
    assert np.median(np.abs(learner.predict_many(x) - bayes)) < 0.3 * bayes.std(axis=0).mean()


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (F.Exponential(), stats.gamma(20)),
        (F.NegativeBinomial(), stats.binom(10, 0.9)),
        (F.Binomial(20), stats.randint(9, 12)),
        (F.Translation(stats.t(4)), stats.norm(0, 0.3)),
        (F.Finite(F.NormalMeans(), mean=[0, 1]), stats.norm(3)),
    ],
)
def test_a_misfit_is_told_once_and_actions_still_come(family, law):
    learner = eb.Learner(family)
    with pytest.warns(eb.MisfitWarning) as told:
        actions = learner.process_many(law.rvs(500, random_state=0))
    assert len(told) == 1 and not learner.steps[-1].accepted and np.isfinite(actions).all()
    if isinstance(family, F.Finite):
        assert set(learner.prior.theta[:, 0]) <= {0, 1}


@named("count and duration", "translated multivariate t", "normals or exponentials")
def test_missing_columns_are_marginalised(case, rng):
    x = case.sample(1500)
    if "t" in case.name.split():
        margins = [stats.t(4, law.loc[0], COV[0, 0] ** 0.5) for law in case.laws]
    else:
        margins = [
            law.columns[0] if hasattr(law, "columns") else stats.norm(4) for law in case.laws
        ]
    joint = np.array([(m.pmf if hasattr(m.dist, "pmf") else m.pdf)(x[:20, 0]) for m in margins])
    joint *= case.truth.weights[:, None]
    half = Rows.of(x[:20] * [1, np.nan])
    np.testing.assert_allclose(inference.log_density(case.truth, half), np.log(joint.sum(axis=0)))
    np.testing.assert_allclose(
        inference.claims(case.truth, half), joint / joint.sum(axis=0), atol=1e-12
    )
    x[rng.random(x.shape) < 0.3] = np.nan
    assert targets(eb.fit(x, case.family).prior) == pytest.approx(targets(case.truth), abs=0.5)


def test_a_constant_column_changes_no_decision():
    x = BY_NAME["gamma"].sample(1000)
    with_it = eb.fit(np.column_stack([x, x * 0 + 7]), F.Product(F.Gamma(), F.Normal()))
    rule, plain = (
        eb.Rule(f.prior, eb.losses.SquaredError()) for f in (with_it, eb.fit(x, F.Gamma()))
    )
    assert with_it.accepted
    for other in (7, 8):
        found = rule.predict_many(np.column_stack([x, x * 0 + other]))[:, 0]
        np.testing.assert_allclose(found, plain.predict_many(x), atol=0.1)


def test_each_row_may_have_its_own_trials(rng):
    trials, learner = rng.integers(0, 30, 2000), eb.Learner(F.Binomial())
    x = rng.binomial(trials, [0.2, 0.6] * 1000)
    learner.learn_many(x, trials=trials)
    assert targets(learner.steps[-1].best) == pytest.approx([0.2, 0.6], abs=0.02)
    assert learner.predict_one(0, trials=0) == pytest.approx(learner.predict_one(None, trials=1))
    both = np.column_stack([x, rng.poisson([2, 6] * 1000)])
    fit = eb.fit(both, F.Product(F.Binomial(), F.Poisson()), trials=trials)
    assert fit.accepted and targets(fit.prior) == pytest.approx(np.array([[0.2, 2], [0.6, 6]]), 0.1)
    for row, given in ((4, 3), (1, 2.5)):
        with pytest.raises(ValueError, match="cannot occur under Binomial"):
            learner.learn_one(row, trials=given)


def test_binomial_order_is_capped_where_it_is_identifiable(rng):
    x = rng.binomial(4, [0.1, 0.5, 0.9] * 10_000)
    assert eb.fit(x, F.Binomial(4)).order == 2
    with pytest.raises(ValueError, match="identifiable only up to 2 atoms"):
        eb.fit(x, F.Binomial(4), order=3)
    answers = rng.random((1000, 6)) < np.array([[0.2], [0.8]] * 500)
    assert eb.fit(answers, F.Product(*[F.Binomial(1)] * 6)).order == 2


def test_a_product_checks_each_column():
    learner = eb.Learner(BY_NAME["count and duration"].family)
    learner.learn_many(BY_NAME["count and duration"].sample(30))
    for row in ([1.5, 2], [-1, 2], [1, -2]):
        with pytest.raises(ValueError, match="cannot occur"):
            learner.process_one(row)
    assert learner.n == 30


@pytest.mark.parametrize(
    ("family", "law", "free"),
    [
        (F.Gamma(), lambda a, b: stats.gamma(a, scale=b), {"shape": 3, "scale": 2}),
        (F.Cauchy(), stats.cauchy, {"loc": 3, "scale": 2}),
        (F.NegativeBinomial(), lambda m, r: stats.nbinom(r, r / (r + m)), {"mean": 6, "size": 2}),
    ],
)
@pytest.mark.parametrize("held", [None, 0, 1])
def test_the_m_step_reaches_the_maximum_given_what_is_held(family, law, free, held):
    start, mask = np.array(list(free.values())) * 1.3, np.arange(2) == held
    x = law(*free.values()).rvs(500, random_state=0).astype(float)
    theta, resp = start[None, None], np.ones((1, 1, 500))
    constraint = F.Constraint(np.ones(1), np.zeros(1), 0.0, mask[None])
    for _ in range(60):
        new = family.maximise(theta, resp.sum(2), family.sums(theta, Rows.of(x), resp), constraint)
        theta = np.where(mask, start, new)

    def cost(values):
        frozen = law(*np.where(mask, start, values))
        return -(frozen.logpmf if family.discrete else frozen.logpdf)(x).sum()

    best = optimize.minimize(cost, start, bounds=[(0.1, None)] * 2).x
    assert theta[0, 0] == pytest.approx(best, rel=1e-3)


def test_free_scales_obey_the_constraint(rng):
    x = np.concatenate([rng.gamma(2, 1, 300), rng.gamma(5000, 0.01, 300)])
    for family in (F.Gamma(), F.Cauchy()):
        scales = family.scales(eb.fit(x, family, order=2, c=0.9).prior.theta)
        assert scales.min() / scales.max() == pytest.approx(0.9)
    common = eb.fit(x, F.Cauchy(common_scale=True), order=2).prior
    assert common.atoms[0].scale == common.atoms[1].scale


@pytest.mark.parametrize(
    "law",
    [
        stats.triang(0.3),
        stats.beta(2, 0.7),
        stats.lognorm(1),
        stats.cauchy(1e6, 1e-2),
        stats.pareto(2),
        stats.skewnorm(4),
        stats.rv_histogram(([1, 5, 2], [0, 1, 2, 3]))(),
        stats.geom(0.01),
        stats.skellam(3, 2),
        stats.binom(5, 0.3),
    ],
    ids=lambda law: law.dist.name,
)
def test_translation_tabulates_any_distribution(law):
    family, x = F.Translation(law), law.rvs(2000, random_state=0).astype(float)
    expected = law.logpmf(x) if family.discrete else law.logpdf(x)
    np.testing.assert_allclose(family.log_kernel(np.zeros(1), Rows.of(x)), expected, atol=1e-6)
    score = family.scorer(np.zeros((1, 1)))
    np.testing.assert_allclose([score(v, 1.0)[0] for v in x.tolist()], expected, atol=1e-6)


def test_a_distribution_of_your_own_is_passed_again(tmp_path):
    family = F.Translation(stats.Normal(mu=0, sigma=2))
    learner = eb.Learner(family)
    learner.learn_many(np.random.default_rng(0).normal(5, 2, 50))
    learner.save(tmp_path / "state.json")
    with pytest.raises(eb.StateError, match="pass it again, as family="):
        eb.Learner.load(tmp_path / "state.json")
    assert eb.Learner.load(tmp_path / "state.json", family=family).prior == learner.prior


def test_a_list_of_distributions_is_a_product():
    parts = stats.t(4), stats.poisson(2)
    assert F.Translation(parts) == F.Product(*map(F.Translation, parts))


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (F.Uniform, "free ends are not identifiable"),
        (lambda: F.Union(F.Gamma(), F.Exponential()), "belong to both"),
        (lambda: F.Union(F.Normal(), F.NormalMeans()), "belong to both"),
        (lambda: F.Union(F.Exponential(), F.Translation(stats.expon())), "belong to both"),
        (lambda: F.Union(F.Finite(F.Cauchy(), loc=0, scale=1), F.Cauchy()), "belong to both"),
        (lambda: F.Union(F.MultivariateNormal(), F.Product(F.Normal(), F.Normal())), "to both"),
        (lambda: F.Union(F.Normal(), F.Poisson()), "a probability and a density"),
        (lambda: F.Union(F.Normal(), F.Product(F.Gamma(), F.Gamma())), "the same columns"),
        (lambda: F.Product(F.MultivariateNormal()), "of one column"),
        (lambda: F.Product(F.Poisson), "must be a family"),
        (lambda: F.Finite(F.Poisson(), rate=[1, 1]), "listed twice"),
        (lambda: F.Finite(F.Poisson(), rate=[1, 2]).pack(rate=3), "not one of the candidates"),
        (lambda: F.Translation(stats.t), "freeze the distribution"),
        (lambda: F.Translation(stats.t(-1)), "not valid"),
        (lambda: F.Translation(stats.dirichlet([1, 2])), "Translation needs"),
        (lambda: F.Translation(("describe",)), "no distribution called"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(request_, cause):
    with pytest.raises(ValueError, match=cause):
        request_()


def test_check_family_names_each_broken_rule():
    class Careless(F.Exponential):
        def kernel(self, lib, *parameters):
            return lambda x, known: -parameters[0] * x

    with pytest.raises(F.FamilyError) as error:
        F.check_family(Careless(), rate=[2, 0.1])
    assert "is the log density of cdf" in str(error.value)
    assert "EM never lowers" in str(error.value)
    assert "quantile inverts" not in str(error.value)
