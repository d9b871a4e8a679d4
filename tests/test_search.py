"""Mixtures on which EM is known to stop at a local optimum. benchmarks/ runs 20 seeds of each."""

import numpy as np
import pytest
from mixtures import space
from scipy import stats

import ebayes as eb
from ebayes import families


def best(truth, n, seed):
    learner = eb.Learner()
    learner.learn_many(truth.sample(n, seed))
    return learner.steps[-1].best


@pytest.mark.long
def test_sixteen_unequal_blobs():
    rng = np.random.default_rng(0)
    centres = (
        np.array([(i, j) for i in range(4) for j in range(4)]) * 7 + rng.normal(size=(16, 2)) / 2
    )
    weights = rng.dirichlet(np.full(16, 2)) * 0.84 + 0.01
    cov = np.eye(2) * rng.uniform(0.4, 1.3, (16, 1, 1))
    found = best(eb.Prior(families.MultivariateNormal(), weights, mean=centres, cov=cov), 8000, 0)
    assert len(found) == 16
    assert np.linalg.norm(found.theta[:, None, :2] - centres, axis=2).min(axis=0).max() < 0.5


@pytest.mark.parametrize("angle", [0, 0.6])
def test_parallel_cigars(angle):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mean, cov = [[0, 0], turn @ [0, 5]], turn @ np.diag([400, 1]) @ turn.T
    found = best(eb.Prior(families.MultivariateNormal(), [0.5, 0.5], mean=mean, cov=cov), 2000, 0)
    assert sorted(found.theta[:, :2] @ turn[:, 1]) == pytest.approx([0, 5], abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_group_in_the_shoulder_of_a_large_one(seed):
    found = best(eb.Prior(families.Normal(), [0.9, 0.1], mean=[0, 2.5], sd=1), 20_000, seed)
    assert sorted(found.weights) == pytest.approx([0.1, 0.9], abs=0.02)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.long
def test_one_row_in_a_thousand(d):
    weights, mean = [0.5, 0.499, 0.001], np.outer([0, 4, 9], np.eye(d)[0])
    truth = eb.Prior(families.MultivariateNormal(), weights, mean=mean, cov=np.eye(d))
    assert sorted(best(truth, 300_000, 0).weights) == pytest.approx(sorted(weights), rel=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_settles_around_a_rare_group_in_the_tail(seed):
    truth = eb.Prior(families.Normal(), [0.999, 0.001], mean=[0, 5], sd=1)
    assert len(best(truth, 10**6, seed)) == 2


@pytest.mark.parametrize(("order", "gap"), [(8, 4.0), (20, 5.0), (40, 6.0)])
def test_a_row_of_many_groups_is_found(order, gap):
    """No split in two gains anything on an atom that covers several of them."""
    truth = eb.Prior(
        families.Normal(), np.full(order, 1 / order), mean=np.arange(order) * gap, sd=1
    )
    x, learner = truth.sample(100_000, 0), eb.Learner()
    learner.learn_many(x)
    assert learner.steps[-1].order == eb.fit(x[:5000]).order == order
    assert learner.regret(truth).current < 3 * order * gap**2 / len(x)


def test_a_slanted_row_of_groups_is_found():
    mean = np.outer(np.arange(12) * 5.5, [0.6, 0.8, 0])
    truth = eb.Prior(families.MultivariateNormal(), np.full(12, 1 / 12), mean=mean, cov=np.eye(3))
    assert eb.fit(truth.sample(3000, 0)).order == 12


@pytest.mark.parametrize("order", [3, None])
@pytest.mark.long
def test_a_fit_of_many_rows_parts_groups_that_a_small_sample_cannot(order):
    mean, cov = [[0, 0], [1.2, 0.3], [6, 0]], [np.eye(2), [[1, 0.4], [0.4, 0.7]], np.eye(2)]
    truth = eb.Prior(families.MultivariateNormal(), [0.4, 0.2, 0.4], mean=mean, cov=cov)
    x = truth.sample(40_000, 0)
    parts = zip(truth.weights, mean, cov, strict=True)
    at_truth = np.log(sum(w * stats.multivariate_normal.pdf(x, m, c) for w, m, c in parts)).sum()
    assert eb.fit(x, order=order).log_likelihood > at_truth


@pytest.mark.parametrize("far", [[1e6], [1e9, -9999]])
def test_a_known_order_keeps_its_groups_beside_outliers(far):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(6 * rng.integers(5, size=2000)), far)
    means = np.sort([atom.mean for atom in eb.fit(x, order=5 + len(far)).prior.atoms])
    assert means == pytest.approx(np.sort([0, 6, 12, 18, 24, *far]), abs=0.2)


def test_a_known_order_wastes_no_atom_on_a_thinned_sample():
    rng, rates = np.random.default_rng(0), (3 * np.arange(10) + 1.0) ** 2
    exposure = rng.uniform(0.5, 2, 20_000)
    x = rng.poisson(rng.choice(rates, 20_000) * exposure)
    found = eb.fit(x, families.Poisson(), 10, exposure=exposure).prior
    assert np.sort(found.theta[:, 0]) == pytest.approx(rates, rel=0.1)


@pytest.mark.long
def test_many_columns_breed_no_false_groups():
    assert len(best(space(64, 5), 1500, 0)) == 5
