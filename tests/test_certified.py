"""The certified schedule, the bounds N(c, d) and M(c, d), and the search for δⱼ."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import ebayes as eb
from ebayes import Schedule, families
from ebayes.distances import levy, sup_norm
from ebayes.step import Choice

THREE = families.Finite(families.Normal(), mean=[0, 2, 4], sd=1)
RATES = families.Finite(families.Poisson(), rate=[1, 4, 9])
SCALES = families.Finite(families.Normal(), mean=[0, 0, 3], sd=[1, 3, 1])
# A stream may leave the band by chance: that is the 1/j in (18).
pytestmark = pytest.mark.filterwarnings("ignore::ebayes.MisfitWarning")


class Stubborn(eb.methods.Method):
    """All the weight on the first candidate, whatever the rows."""

    def choose(self, data):
        prior = eb.Prior.of(data.family, np.ones(1), data.family.candidates[:1])
        return Choice(prior, prior, 0.0)


@pytest.mark.parametrize("family", [THREE, RATES, SCALES])
def test_kappa_is_the_least_ratio_of_the_two_norms(family):
    theta, x = family.candidates, np.linspace(-12, 25, 3701)
    cdfs = (
        stats.poisson.cdf(x, theta) if family.discrete else stats.norm.cdf(x, *theta.T[..., None])
    )
    grid = np.stack(np.meshgrid(*theta.T), axis=-1).reshape(-1, theta.shape[1])
    orthants = (theta[:, None] <= grid).all(axis=2)
    angle = np.linspace(0, np.pi, 1440, endpoint=False)  # every direction that G − G′ can take
    v = np.stack([np.cos(angle), np.sin(angle), -np.cos(angle) - np.sin(angle)], axis=1)
    least = (np.abs(v @ cdfs).max(axis=1) / np.abs(v @ orthants).max(axis=1)).min()
    schedule = Schedule.certified(family)
    assert least * 0.99 < schedule.kappa <= least * (1 + 1e-4)
    assert all(stage.delta < least / stage.j for stage in schedule.stages(20))


@pytest.mark.parametrize("almost_sure", [False, True])
@pytest.mark.parametrize(("family", "method"), [(THREE, None), (RATES, Stubborn())])
def test_18_holds_over_many_streams(family, method, almost_sure):
    schedule, last, errors = Schedule.certified(family, almost_sure=almost_sure), 6, []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        truth = eb.Prior.of(family, rng.dirichlet(np.ones(3)), family.candidates)
        x = truth.sample(schedule.threshold(schedule.stages(last)[-1]) + 1, rng)
        learner = eb.Learner(family, schedule=schedule, method=method)
        learner.learn_many(x)
        errors.append([levy(step.prior, truth) for step in learner.steps])
        for step in learner.steps:
            assert step.guarantee == "certified" and step.prior == step.best
            assert step.order <= step.j
            # The proof: whenever G is a member and lies in the band, the step finds one near it.
            if step.j >= 3 and sup_norm(truth, x[: step.n]) <= step.delta / 2:
                assert step.accepted and levy(step.prior, truth) < 1 / step.j
    j, errors = np.arange(3, last + 1), np.array(errors)[:, 2:]
    assert np.all((errors > 1 / j).mean(axis=0) < 1 / j)
    if almost_sure:
        worst_later = np.maximum.accumulate(errors[:, ::-1], axis=1)[:, ::-1]
        assert np.all((worst_later > 1 / j).mean(axis=0) <= 2.0 ** (1 - j))


def test_a_certified_learner_is_saved_and_reports_regret(tmp_path):
    truth = eb.Prior(THREE, [0.3, 0.7], mean=[0, 4], sd=1)
    x, learner = truth.sample(6000, 0), eb.Learner(THREE, schedule=Schedule.certified(THREE))
    learner.learn_many(x[:2000])
    learner.save(tmp_path / "state")
    loaded = eb.Learner.load(tmp_path / "state")
    assert np.array_equal(learner.process_many(x[2000:]), loaded.process_many(x[2000:]))
    assert loaded.steps == learner.steps
    assert max(learner.regret(truth).current, learner.regret().current) < 0.01


def test_steps_that_the_proof_does_not_cover_say_so():
    family = families.Finite(families.NormalMeans(), mean=[0, 2])
    for se in (np.full(500, 6.0), np.linspace(0.5, 2, 500)):
        learner = eb.Learner(family, schedule=Schedule.certified(family))
        learner.learn_many(np.random.default_rng(0).normal(0, se), se=se)
        assert learner.steps[-1].guarantee == "uncertified"


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        (families.Normal(), "Finite"),
        (families.Finite(families.Normal(), mean=np.linspace(0, 1, 20), sd=1), "dependent"),
        (
            families.Finite(families.MultivariateNormal(), mean=np.eye(2), cov=np.eye(2)),
            "one column",
        ),
    ],
)
def test_what_cannot_be_certified_is_refused(family, cause):
    with pytest.raises(ValueError, match=cause):
        Schedule.certified(family)


@pytest.mark.parametrize(("c", "d"), [(0.3, 0.5), (0.1, 0.05), (0.05, 0.2), (0.02, 0.01)])
def test_massey_is_the_smallest_count(c, d):
    n = Schedule(bound="massey").rows_needed(c, d)
    assert stats.kstwo.sf(c, n) >= d > stats.kstwo.sf(c, np.arange(n + 1, n + 20)).max()
    assert n < Schedule().rows_needed(c, d)


def test_massey_against_simulation_and_the_published_table():
    schedule = Schedule(bound="massey")
    assert schedule.rows_needed(0.41, 0.05) == 9  # ten rows' 5% point is 0.409
    n = schedule.rows_needed(0.15, 0.25) + 1
    u = np.sort(np.random.default_rng(0).random((20_000, n)))
    gap = np.abs(u - (np.arange(n) + 0.5) / n).max(axis=1) + 0.5 / n
    assert (gap > 0.15).mean() == pytest.approx(0.245, abs=0.015)
    assert all(a.N <= b.N for a, b in zip(schedule.stages(50), Schedule().stages(50), strict=True))


@pytest.mark.parametrize("dimension", [1, 2, 8])
@pytest.mark.parametrize("c", [0.3, 0.03])
def test_devroye_counts_meet_his_inequality(dimension, c):
    def bound(n):
        return 4 * np.exp(4 * c + 4 * c * c + dimension * np.log(n * n + 1.0) - 2 * n * c * c)

    schedule = Schedule(bound="devroye", dimension=dimension)
    n, m = schedule.rows_needed(c, 0.1), schedule.rows_needed_forever(c, 5)
    assert bound(n + 1) < 0.1 < bound(n - 2)
    assert bound(np.arange(m + 1, 5 * m)).sum() < 2**-5 < bound(np.arange(int(0.9 * m), m)).sum()


@pytest.mark.parametrize(("j", "known"), [(2, 1.2e-2), (3, 2.9e-4), (4, 5.6e-6), (5, 8.4e-8)])
def test_witnesses_are_worse_than_binomial_pairs(j, known):
    found = Schedule.witness(families.NormalMeans(), j, mean=(-j, j), tries=300)
    a, b = found.pair
    for prior in found.pair:
        assert len(prior) <= j and np.abs(prior.theta).max() <= j
        assert np.all(np.diff(np.sort(prior.theta[:, 0])) >= 1 / j)
    assert levy(a, b) >= 1 / j - 1e-12
    x = np.linspace(-12, 12, 24_001)
    gap = np.abs(a.weights @ stats.norm.cdf(x, a.theta) - b.weights @ stats.norm.cdf(x, b.theta))
    assert gap.max() <= found.sup_norm < min(known, 1.01 * gap.max())
    assert 0.5 * gap.max() < found.delta_at_most <= found.sup_norm
    assert found.rows_at_least == pytest.approx(
        2 * math.log(2 * j) / found.delta_at_most**2, abs=1, rel=1e-9
    )


def test_a_witness_of_one_atom_has_the_levy_distance_of_a_shift():
    exact = optimize.brentq(lambda e: 2 * stats.norm.cdf((1 - e) / 2) - 1 - e, 0, 1)
    found = Schedule.witness(families.NormalMeans(), 1, mean=(-1, 1), tries=50)
    assert exact <= found.delta_at_most < 1.002 * exact
    with pytest.raises(ValueError, match="too small"):
        Schedule.witness(families.NormalMeans(), 1, mean=(0, 0.5))
