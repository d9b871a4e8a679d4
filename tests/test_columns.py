"""Ordinary tables of several columns: wide, rounded, with totals, flags or gaps."""

import numpy as np
import pytest
from scipy import stats

import ebayes as eb
from ebayes import families, losses
from ebayes.data import Rows
from ebayes.estimators import MixtureClusterer
from ebayes.families.numerics import gaussian, lattice
from ebayes.fitting import Band
from ebayes.summary import Sample

pytestmark = pytest.mark.filterwarnings("error::ebayes.MisfitWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def groups(rng, n=3000, d=2, gap=5.0, rho=0.0):
    """Two groups, `gap` apart in every column, and each row's group."""
    group = rng.integers(0, 2, n)
    noise = rng.multivariate_normal(rng.random(d), (1 - rho) * np.eye(d) + rho, n)
    return noise + gap * group[:, None], group


def last_step(x, family=None):
    learner = eb.Learner(family)
    learner.learn_many(x)
    return learner.steps[-1]


def errors(fit, x, group):
    wrong = np.mean(np.asarray(fit.rule(losses.ZeroOne()).predict_many(x)) != group)
    return min(wrong, 1 - wrong)


@pytest.mark.parametrize(
    ("d", "shares", "rho", "spread"),
    [(30, [1], 0.9, False), (64, [1 / 3] * 3, 0, False), (40, [0.8, 0.2], 0.8, True)],
)
def test_the_order_in_many_columns(rng, d, shares, rho, spread):
    cov = rho ** np.abs(np.subtract.outer(range(d), range(d)))
    step = rng.normal(size=d) if spread else np.eye(d)[0]
    step *= 9 / np.sqrt(step @ np.linalg.solve(cov, step))
    x = rng.multivariate_normal(np.zeros(d), cov, 1200)
    x += rng.choice(len(shares), (len(x), 1), p=shares) * step
    assert eb.fit(x).order == len(shares)


@pytest.mark.long
def test_a_learner_breeds_no_atoms_in_many_columns(rng):
    assert last_step(groups(rng, 600, 50, 9 / 50**0.5)[0]).order == 2


def test_the_wide_paths_equal_the_plain_formulas(rng):
    d = gaussian.WIDE + 1
    x, mean, root = rng.normal(size=(30, d)), rng.normal(size=(3, d)), rng.normal(size=(d, 2 * d))
    cov = np.array([1, 1, 2])[:, None, None] * (root @ root.T / d)
    theta, family = gaussian.join(mean, cov), families.MultivariateNormal()
    expected = [stats.multivariate_normal(*atom).logpdf(x) for atom in zip(mean, cov, strict=True)]
    np.testing.assert_allclose(family.log_density(theta, Rows.of(x)), expected)
    resp, gaps = rng.normal(size=(3, 30)) * (rng.random((3, 30)) < 0.5), x - mean[:, None]
    first, second = gaussian.split(family.sums(theta, Rows.of(x), resp))
    np.testing.assert_allclose(first, np.einsum("am,ami->ai", resp, gaps))
    np.testing.assert_allclose(second, np.einsum("am,ami,amj->aij", resp, gaps, gaps))


@pytest.mark.parametrize(
    ("n", "d", "rho", "step"),
    [(3000, 2, 0, 1), (3000, 2, 0.9, 1), (50_000, 2, 0, 1.3), (5000, 4, 0.3, 1)],
)
def test_rounded_columns_keep_their_order(rng, n, d, rho, step):
    x = step * np.round(groups(rng, n, d, rho=rho)[0] / step)
    assert eb.fit(x).order == 2
    if n == 3000:
        assert last_step(x).order == 2


def test_the_top_of_a_narrow_rounded_group_is_no_spike(rng):
    narrow = rng.random((30_000, 1)) < 0.5
    x = np.round(rng.normal(size=(30_000, 3)) * np.where(narrow, 0.8, 2.5) + 9 * narrow)
    assert eb.fit(x).order == 2


def test_the_mass_on_a_lattice_sums_to_one():
    x = np.mgrid[-9:10, -9:10].reshape(2, -1).T * [1.0, 0.5]
    mean, cov = np.array([[0.1, 0.0]]), np.array([[[0.3, 0.2], [0.2, 0.18]]])
    density = stats.multivariate_normal(mean[0], cov[0]).pdf(x) * 0.5
    mass = density / np.exp(lattice.log_totals(mean, cov, x, np.array([1.0, 0.5]))[0])
    assert abs(density.sum() - 1) > 0.005 and mass.sum() == pytest.approx(1, abs=1e-5)


def test_a_step_shows_before_any_ties(rng):
    x = rng.normal(size=40)
    assert lattice.step_of(x.round(3) * 7 + 0.3) == pytest.approx(0.007)
    assert lattice.step_of(x) == 0


DERIVED = {
    "total": lambda x: np.column_stack([x, x.sum(axis=1).round()]),
    "total first": lambda x: np.column_stack([x.sum(axis=1).round(3), x]),
    "rounded parts": lambda x: np.column_stack([x, x.sum(axis=1)]).round(1),
    "mean": lambda x: np.column_stack([x, x.mean(axis=1).round()]),
    "difference": lambda x: np.column_stack([x, np.floor(x[:, 0] - x[:, 1])]),
}


@pytest.mark.parametrize("kind", DERIVED)
def test_a_rounded_formula_adds_no_atoms(rng, kind):
    x, group = groups(rng, 2000, 3)
    x = DERIVED[kind](x)
    prior = eb.fit(x).prior
    assert len(prior) == 2
    for own, atom in enumerate(sorted(prior.atoms, key=lambda atom: atom.mean[1])):
        np.testing.assert_allclose(atom.mean, x[group == own].mean(axis=0), atol=0.03)
        np.testing.assert_allclose(atom.cov, np.cov(x[group == own].T), atol=0.3)


def test_a_learner_keeps_its_order_beside_a_rounded_total(rng):
    assert last_step(DERIVED["total"](groups(rng, 1500)[0])).order == 2


def test_groups_that_only_a_rounded_total_shows_are_kept(rng):
    x = rng.normal(size=(2000, 2))
    total = np.round(x.sum(axis=1) + 0.5 * rng.integers(0, 2, len(x)), 1)
    assert eb.fit(np.column_stack([x, total])).order >= 2


UNRELATED = {
    "flag": lambda rng, n: rng.random(n) < 0.5,
    "rare flag": lambda rng, n: rng.random(n) < 0.05,
    "weekday": lambda rng, n: rng.integers(0, 7, n),
    "several": lambda rng, n: rng.integers(0, [2, 2, 3, 5], (n, 4)),
    "one-hot": lambda rng, n: np.eye(4)[rng.integers(0, 4, n)],
}


@pytest.mark.parametrize("kind", UNRELATED)
def test_unrelated_levels_change_no_decision(rng, kind):
    x = groups(rng, 1500, gap=3)[0]
    more = UNRELATED[kind](rng, len(x))
    table = np.column_stack([x, more])
    fit = eb.fit(table)
    actions = fit.rule().predict_many(table)
    assert fit.order == 2 and fit.accepted
    np.testing.assert_allclose(actions[:, :2], eb.fit(x).rule().predict_many(x), atol=0.01)
    np.testing.assert_allclose(actions[:, 2:] - table[:, 2:].mean(axis=0), 0, atol=1e-6)


def test_a_clusterer_ignores_an_unrelated_flag(rng):
    model = MixtureClusterer()
    for a, b in groups(rng, 1500)[0].tolist():
        model.learn_one({"a": a, "b": b, "flag": int(rng.random() < 0.5)})
    assert len(model.centers) == 2


@pytest.mark.parametrize(("gap", "agrees"), [(3, 0.8), (2, 0.9), (1.5, 1)])
def test_a_flag_that_goes_with_the_groups_helps(rng, gap, agrees):
    x, group = groups(rng, d=1, gap=gap)
    table = np.column_stack([x, np.where(rng.random(len(x)) < agrees, group, 1 - group)])
    fit = eb.fit(table)
    assert fit.order == 2 and errors(fit, table, group) < stats.norm.cdf(-gap / 2)


def with_gaps(rng, x, group):
    x = x.astype(float)
    x[(group == 1) & (rng.random(len(x)) < 0.6), 1] = np.nan
    return x


STANDARD = stats.multivariate_normal([0, 0])
VECTORS = {
    "normal": families.MultivariateNormal(),
    "product": families.Product(families.Normal(), families.Normal()),
    "translation": families.Translation(STANDARD),
}


@pytest.mark.parametrize("name", VECTORS)
def test_a_group_that_lacks_a_column_is_accepted(rng, name):
    x = with_gaps(rng, *groups(rng, 1500))
    fit = eb.fit(x, VECTORS[name])
    assert fit.order == 2 and fit.accepted
    if name == "normal":
        assert last_step(x).accepted


def test_a_misfit_in_a_column_with_gaps_is_refused(rng):
    x, group = groups(rng, 5000)
    x[:, 1] = 0.4 * x[:, 1] + 3 * group
    assert not eb.fit(with_gaps(rng, x, group), VECTORS["translation"]).accepted


def test_the_band_compares_the_rows_seen_with_their_own_groups(rng):
    x, group = groups(rng, 60, gap=50)
    x, family = with_gaps(rng, x, group), VECTORS["product"]
    theta = family.pack(mean_0=[0, 50], sd_0=[1, 1], mean_1=[3, 53], sd_1=[1, 1])
    sample, seen = Sample.whole(Rows.of(x)), ~np.isnan(x[:, 1])
    band = Band.around(family, sample.rows, sample.empirical(family, 0, None), np.zeros(2))
    shares = np.bincount(group[seen]) / seen.sum()
    test = stats.kstest(x[seen, 1], lambda t: stats.norm.cdf(t[:, None], [3, 53]) @ shares)
    found = band.distance(np.bincount(group) / len(x), theta)
    assert found == pytest.approx(test.statistic * seen.mean())
