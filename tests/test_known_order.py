"""Hathaway's estimator, against formulas and optimisers that share no code with it."""

from itertools import permutations

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import ebayes as eb
from ebayes import families
from ebayes.methods import EM, MaximumLikelihood, MinimumDistance

NORMAL = families.Normal()
START = eb.Prior(NORMAL, [0.3, 0.7], mean=[-1, 1], sd=[1, 2])


def two_groups(seed, weight=0.5, sd=1.0):
    return eb.Prior(NORMAL, [weight, 1 - weight], mean=[0, 2.5], sd=[sd, 1]).sample(200, seed)


def textbook_step(x, weights, mean, sd):
    resp = weights * stats.norm.pdf(x[:, None], mean, sd)
    resp /= resp.sum(axis=1, keepdims=True)
    n = resp.sum(axis=0)
    mean = x @ resp / n
    return n / len(x), mean, np.sqrt((resp * (x[:, None] - mean) ** 2).sum(axis=0) / n)


def general_maximum(x, c, least, more=([0.3, 0, 2.5, -2, 2],)):
    """Over (weight, means, log σ₁, log σ₂/σ₁), in which the constraints are a box."""

    def cost(z):
        sd = np.exp([z[3], z[3] + z[4]])
        density = np.exp(-0.5 * ((x[:, None] - z[1:3]) / sd) ** 2) / sd / np.sqrt(2 * np.pi)
        return -np.log(density @ [z[0], 1 - z[0]] + 1e-300).sum()

    box = [(least, 1 - least), (-9, 9), (-9, 9), (-5, 2), (np.log(c), -np.log(c))]
    starts = [[0.5, a, b, 0, 0] for a, b in [(0, 2.5), (-1, 1), (2, 4)]] + list(more)
    return -min(optimize.minimize(cost, z, bounds=box).fun for z in starts)


def test_unconstrained_iterates_are_the_textbooks():
    x, state = two_groups(0), (START.weights, *START.theta.T)
    for _ in range(5):
        state = textbook_step(x, *state)
    prior = eb.fit(x, method=EM(start=START, c=0, iterations=5)).prior
    assert np.allclose([prior.weights, *prior.theta.T], state)


@pytest.mark.parametrize(("c", "least"), [(1, 0), (0.5, 0), (0.5, 0.3), (0.01, 0.3)])
def test_the_fit_is_the_constrained_maximum(c, least):
    x = two_groups(1, weight=0.15, sd=0.1)
    expected = general_maximum(x, c, least)
    start = eb.Prior(NORMAL, [0.5, 0.5], mean=[0, 2.5], sd=[0.1, 1])
    for method in (
        MaximumLikelihood(order=2, c=c, min_weight=least),
        EM(start=start, c=c, min_weight=least),
    ):
        fit = eb.fit(x, method=method)
        sd = fit.prior.theta[:, 1]
        assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
        assert sd.min() / sd.max() >= c - 1e-12 and fit.prior.weights.min() >= least - 1e-12


def test_every_iterate_is_feasible_and_no_less_likely():
    x, last = two_groups(2, weight=0.1, sd=0.1), -np.inf
    for iterations in range(1, 25):
        fit = eb.fit(x, method=EM(start=START, c=0.6, min_weight=0.25, iterations=iterations))
        sd = fit.prior.theta[:, 1]
        assert sd.min() / sd.max() >= 0.6 - 1e-12 and fit.prior.weights.min() >= 0.25 - 1e-12
        assert fit.log_likelihood >= last
        last = fit.log_likelihood


def test_a_varied_c_avoids_the_spike_that_unconstrained_em_falls_into():
    x = two_groups(3)
    start = eb.Prior(NORMAL, [0.01, 0.99], mean=[x.max(), 1], sd=[0.001, 2])
    assert eb.fit(x, method=EM(start=start, c=0)).prior.theta[:, 1].min() < 1e-6
    first = eb.fit(x, method=EM(start=start, c=1))
    varied = eb.fit(x, method=EM(start=start, c=(1, 0.1)))
    by_hand = eb.fit(x, method=EM(start=first.prior, c=0.1))
    assert varied.c == 0.1 and np.allclose(varied.prior.theta, by_hand.prior.theta)
    assert varied.log_likelihood == pytest.approx(general_maximum(x, 0.1, 1e-3), abs=1e-3)


@pytest.mark.parametrize("c", [1, 0.5, 0.2])
def test_the_roots_are_bounded_in_several_dimensions_in_any_units(c):
    cov = [[[1, 0.99], [0.99, 1]], [[4, 0], [0, 0.01]], np.eye(2)]
    mean = [[0, 0], [9, 0], [0, 9]]
    x = eb.Prior(families.MultivariateNormal(), [0.3, 0.3, 0.4], mean=mean, cov=cov).sample(300, 4)
    fit = eb.fit(x, order=3, c=c)
    roots = [linalg.eigvalsh(a.cov, b.cov)[0] for a, b in permutations(fit.prior.atoms, 2)]
    assert c * c * (1 - 1e-6) <= min(roots) < 1.5 * c * c
    mapped = eb.fit(x * [100, 0.01], order=3, c=c)  # the determinant is 1
    assert mapped.log_likelihood == pytest.approx(fit.log_likelihood, abs=0.01)


@pytest.mark.parametrize("method", [MaximumLikelihood(order=2), EM(start=START)])
def test_theorem_2_1_needs_one_more_distinct_point_than_atoms(method):
    with pytest.raises(ValueError, match=r"at least 3 distinct points.*Theorem 2\.1"):
        eb.fit([1.0, 5.0] * 50, method=method)
    assert np.isfinite(eb.fit([1.0, 5.0, 5.5], method=method).log_likelihood)


def test_an_impossible_floor_is_refused_at_once():
    with pytest.raises(ValueError, match="cannot each be"):
        MaximumLikelihood(order=3, min_weight=0.4)
    with pytest.raises(ValueError, match="cannot each be"):
        EM(start=START, min_weight=0.6)


SPIKED = {
    "three spikes": np.concatenate([two_groups(5), np.repeat([-4.0, 1.0, 9.0], [60, 30, 90])]),
    "many rows": np.append(np.random.default_rng(5).normal(size=5000), np.repeat([0.0, 3], 900)),
    "only spikes": np.repeat([0.0, 1.3, 2.9, 7.1, 20.0], [50, 40, 30, 20, 60]),
    "two columns": np.vstack(
        [np.random.default_rng(5).normal(size=(200, 2)), np.repeat(np.eye(2), 60, 0)]
    ),
}


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("name", SPIKED)
def test_spikes_count_toward_the_order(name, order):
    fit = eb.fit(SPIKED[name], order=order)
    assert fit.order == order and np.isfinite(fit.log_likelihood)


def test_given_constraints_bind_repeated_values_too():
    x = SPIKED["three spikes"]
    prior = eb.fit(x, method=MaximumLikelihood(order=3, c=0.2, min_weight=0.2)).prior
    sd = prior.theta[:, 1]
    assert len(prior) == 3 and sd.min() / sd.max() >= 0.2 - 1e-12 and prior.weights.min() >= 0.2
    assert eb.fit(x, method=MinimumDistance(order=2)).order == 2
    one = eb.fit(x, order=1).prior.atoms[0]
    assert (one.mean, one.sd) == pytest.approx((x.mean(), x.std()))


@pytest.mark.long
def test_the_search_reaches_the_highest_maximum_of_many_starts():
    rng, method = np.random.default_rng(0), MaximumLikelihood(order=2, c=0.1, min_weight=0.1)
    for sample in (0, 5, 8):  # each has a narrow atom inside a wide one as its highest maximum
        x = two_groups(sample)
        found = [eb.fit(x, method=method, seed=seed).log_likelihood for seed in range(2)]
        starts = [[0.15, a, 1.2, -1.2, 1.5] for a in rng.uniform(-1.5, 4, 8)]
        assert min(found) > general_maximum(x, 0.1, 0.1, starts) - 1e-3
