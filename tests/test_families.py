"""The same tests for every family in the table."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
from family_table import CASES, log_density

import ebayes as eb
from ebayes import families, losses
from ebayes.data.rows import Rows
from ebayes.distances import levy
from ebayes.families import Constraint, faults, searched
from ebayes.inference import claims
from ebayes.inference import log_density as mixture_density

BY_NAME = {case.name: case for case in CASES}
EARLY, LATE, LATE_VECTORS = 150, 200_000, 15_000
FEW_STEPS = eb.Schedule(ratio=1.8)
# Where a density jumps, cells blur the edge, and an atom may be split in several close ones.
JUMPS = {"translated exponential", "translated uniform"}

every_family = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@cache
def learnt(name):
    """A learner early in a seeded stream, and another late in it."""
    case = BY_NAME[name]
    learner = eb.Learner(case.family, schedule=FEW_STEPS)
    learner.learn_many(case.sample(EARLY))
    early = copy.deepcopy(learner)
    learner.learn_many(case.sample(LATE_VECTORS if case.family.multivariate else LATE, seed=2))
    return early, learner


@cache
def exact_regrets(name):
    return [learner.regret(BY_NAME[name].truth) for learner in learnt(name)]


def first_column(atom, family):
    return float(np.ravel(family.target(atom))[0])


@every_family
def test_density_and_cdf_match_scipy(case):
    family, theta, x = case.family, case.truth.theta, case.sample(200)
    expected = np.array([log_density(law, x) for law in case.laws])
    found = family.log_density(theta, Rows.of(x, family.default_known))
    possible = np.isfinite(expected)
    np.testing.assert_allclose(found[possible], expected[possible], rtol=1e-7, atol=1e-8)
    assert np.all(found[~possible] < -50)
    cdfs = np.array([law.cdf(x[:5]) for law in case.laws])
    integrated = 1e-3 if family.multivariate else 1e-12
    np.testing.assert_allclose(
        family.cdf(theta, x[:5], family.default_known), cdfs, atol=integrated
    )


@every_family
def test_it_passes_check_family(case):
    assert families.check_family(case.family, **case.fields) is None


@every_family
def test_hellinger_distance_matches_simulation(case):
    known, x = case.family.default_known, case.laws[0].rvs(20_000, random_state=0)
    y = np.concatenate([x, case.laws[1].rvs(20_000, random_state=1)])
    gap = log_density(case.laws[0], y) - log_density(case.laws[1], y)
    expected = np.mean(1 / np.cosh(np.clip(gap / 2, -100, 100)))  # 2√(fg)/(f + g) under the mixture
    theta = case.truth.theta
    assert case.family.affinity(theta, theta, known)[0, 1] == pytest.approx(expected, abs=0.06)


@every_family
def test_em_never_lowers_the_likelihood(case):
    """From a start that ignores the groups."""
    family, rows = case.family, Rows.of(case.sample(300), case.family.default_known)
    theta, constraint = case.truth.theta[None], Constraint(np.array([0.01]), np.zeros(1), 1e-9)
    resp, values = np.random.default_rng(0).dirichlet(np.ones(theta.shape[1]), 300).T[None], []
    for _ in range(25):
        counts = resp.sum(axis=2)
        theta = family.maximise(theta, counts, searched(family, theta, rows, resp), constraint)
        prior = eb.Prior.of(family, counts[0] / 300, theta[0])
        values.append(mixture_density(prior, rows).sum())
        resp = claims(prior, rows)[None]
    assert np.diff(values).min() > -1e-6


@every_family
def test_a_stream_gives_the_true_order_and_nears_the_truth(case):
    (early, late), truth = learnt(case.name), case.truth
    step = late.steps[-1]
    assert step.accepted
    if case.name in JUMPS:
        near = np.abs(step.best.theta - truth.theta.T) < 0.1
        assert step.best.weights @ near == pytest.approx(truth.weights, abs=0.03)
    else:
        assert step.order == len(truth)
    assert levy(late.prior, truth) < levy(early.prior, truth)


@every_family
def test_regret_falls(case):
    early, late = exact_regrets(case.name)
    # The rows grow 100-fold or more. An early rule may be lucky, so being near Bayes is enough too.
    near = 0.05 if case.name in JUMPS else 0.001
    assert late.current < max(early.current / 15, near * late.bayes_risk)


def test_a_cauchy_in_a_union_leaves_the_regret_finite():
    (case,) = (case for case in CASES if case.name == "normal or cauchy")
    assert exact_regrets(case.name)[0].current < 5  # far rows are no new θ


@every_family
def test_estimated_regret_is_of_the_right_size(case):
    (early, late), (first, last) = learnt(case.name), exact_regrets(case.name)
    assert early.regret().upper > first.current / 2
    # By now sampling error in the Bayes risk is a few per cent at most.
    assert late.regret().bayes_risk == pytest.approx(last.bayes_risk, rel=0.05)


@every_family
def test_batch_fit_is_at_least_as_likely_as_the_truth(case):
    x, truth = case.sample(400), case.truth
    fit = eb.fit(x, case.family, order=len(truth))
    true = np.log(truth.weights @ np.exp([log_density(law, x) for law in case.laws])).sum()
    assert fit.order == len(truth)
    assert true - (15 if case.name in JUMPS else 0.5) < fit.log_likelihood < true + 20


@every_family
def test_every_loss_acts_alike_on_one_row_and_on_many(case):
    prior, x = case.truth, case.sample(30, seed=1)

    def target(atom):
        return first_column(atom, case.family)

    middle = np.mean([target(atom) for atom in prior.atoms])
    for loss in [
        losses.SquaredError(),
        losses.AbsoluteError(target),
        losses.Quantile(0.8, target),
        losses.Threshold(middle, target=target),
        losses.ZeroOne(),
        losses.Custom(lambda a, atom: a * (middle - target(atom)), actions=[0, 1]),
        losses.NextObservation(losses.SquaredError()),
    ]:
        rule = eb.Rule(prior, loss)
        many = rule.predict_many(x)
        np.testing.assert_allclose([rule.predict_one(row) for row in x.tolist()], many, 1e-9, 1e-9)
        assert len(np.unique(many)) > 1, loss


@pytest.mark.parametrize("case", [c for c in CASES if c.rescaled], ids=lambda case: case.name)
def test_a_change_of_units_changes_no_decision(case):
    x, queries, early = case.sample(EARLY), case.sample(200, seed=1), learnt(case.name)[0]
    for unit in (1e-9, 1e9):
        learner = eb.Learner(case.rescaled(unit), schedule=FEW_STEPS)
        learner.learn_many(x * unit)
        assert learner.steps[-1].order == early.steps[-1].order
        found = learner.predict_many(queries * unit) / unit
        np.testing.assert_allclose(found, early.predict_many(queries), atol=0.02)


@every_family
def test_a_saved_learner_goes_on_as_if_never_stopped(case, tmp_path):
    learner, x = copy.deepcopy(learnt(case.name)[0]), case.sample(130, seed=1)
    learner.save(tmp_path / "state.json")
    others = eb.Learner.load(tmp_path / "state.json"), pickle.loads(pickle.dumps(learner))
    actions = learner.process_many(x)
    for other in others:
        np.testing.assert_array_equal(other.process_many(x), actions)
        assert other.prior == learner.prior


@every_family
def test_far_and_missing_queries(case):
    learner, row = learnt(case.name)[1], case.sample(2)[0]
    for far in (1e6, 1e17):
        if np.any(faults(case.family, row * 0 + far, case.family.default_known)):
            continue
        assert np.isfinite(learner.predict_one(row * 0 + far)).all()
        assert sum(learner.predict_proba_one(row * 0 + far).values()) == pytest.approx(1)
    np.testing.assert_allclose(
        list(learner.predict_proba_one(None).values()), learner.prior.weights
    )
