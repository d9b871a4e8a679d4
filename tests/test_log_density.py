"""`Prior.log_density` is a true density, whatever the rows that the prior was fitted to."""

import numpy as np
import pandas as pd
import pytest
from family_table import CASES, COV, log_density
from scipy import integrate, special, stats
from streams import learnt

import ebayes as eb
from ebayes import families as F

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAMED = {case.name: case for case in CASES}
NORMAL, PLANE = NAMED["normal"].truth, NAMED["multivariate normal"].truth
MEANS, POISSON = NAMED["normal means"].truth, NAMED["poisson"].truth
BINOMIAL = eb.Prior(F.Binomial(), [0.6, 0.4], p=[0.2, 0.7])
LEAST = 1e-300


def mixed(weights, laws, x):
    each = [log_density(law, x) for law in laws]
    return special.logsumexp(each, axis=0, b=np.array(weights)[:, None])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_it_is_scipys_inside_the_support_and_outside(case):
    x = case.sample(30)
    x = np.concatenate([x, -x, x + 0.5, 7 * x, 0 * x[:1]])
    expected = mixed(case.weights, case.laws, x)
    np.testing.assert_allclose(case.truth.log_density(x), expected, rtol=1e-9)
    one = case.truth.log_density(x[0].tolist())
    assert type(one) is float and one == pytest.approx(expected[0])
    odd = np.multiply.outer([np.nan, np.inf, -np.inf], np.ones(x.shape[1:]))
    assert case.truth.log_density(odd).tolist() == [0, -np.inf, -np.inf]
    assert np.all(case.truth.log_density(np.full_like(x[:1], 1e300)) < -600)


def test_each_row_has_its_own_se_exposure_or_trials():
    x, known = np.array([0, 3, 5, 2]), np.array([1, 4, 4, 9])
    for prior, name, laws in [
        (MEANS, "se", [stats.norm(mean, known) for mean in (-3, 0, 4)]),
        (POISSON, "exposure", [stats.poisson(rate * known) for rate in (2, 9)]),
        (BINOMIAL, "trials", [stats.binom(known, p) for p in (0.2, 0.7)]),
    ]:
        found = prior.log_density(x, **{name: known})
        np.testing.assert_allclose(found, mixed(prior.weights, laws, x))
        assert prior.log_density(3, **{name: 4}) == pytest.approx(found[1])
        assert prior.log_density(3, **{name: np.nan}) == 0
    assert POISSON.log_density([0, 1], exposure=0) == pytest.approx([0, -np.inf])
    assert MEANS.log_density(1, se=np.inf) == 0


@pytest.mark.parametrize(
    "name, laws",
    [
        ("multivariate normal", [stats.norm(0, COV[1, 1] ** 0.5), stats.norm(-2, 1)]),
        ("translated multivariate t", [stats.t(4, loc, COV[1, 1] ** 0.5) for loc in (0, -2)]),
        ("count and duration", [stats.expon(scale=1), stats.expon(scale=5)]),
        ("normals or exponentials", [stats.norm(3, COV[1, 1] ** 0.5), stats.expon(scale=2)]),
    ],
)
def test_a_missing_column_is_integrated_out(name, laws):
    prior, y = NAMED[name].truth, np.array([-1, 0.5, 4])
    found = prior.log_density([[None, value] for value in y] + [[1, 1]])
    np.testing.assert_allclose(found, [*mixed(prior.weights, laws, y), prior.log_density([1, 1])])


def test_any_container_will_do():
    x = np.array([[0, 1], [np.nan, 2], [3, -2]])
    expected = PLANE.log_density(x)
    for form in (x.tolist(), iter(x.tolist()), pd.DataFrame(x, dtype="Int64", columns=["b", "a"])):
        np.testing.assert_array_equal(PLANE.log_density(form), expected)
    expected = NORMAL.log_density(x[:, 0])
    for form in (x[:, :1], (0, None, 3), pd.Series([0, pd.NA, 3]), pd.DataFrame(x[:, :1])):
        np.testing.assert_array_equal(NORMAL.log_density(form), expected)
    assert NORMAL.log_density(np.array(3.0)) == NORMAL.log_density(np.int8(3)) == expected[2]
    assert NORMAL.log_density(None) == 0
    assert NORMAL.log_density([]).shape == PLANE.log_density([]).shape == (0,)
    many = np.linspace(-5, 5, 20_001)
    np.testing.assert_allclose(NORMAL.log_density(many), mixed([0.6, 0.4], CASES[0].laws, many))


@pytest.mark.parametrize(
    "prior, x, known, message",
    [
        (NORMAL, "3", {}, "not a str"),
        (NORMAL, {"x": 1}, {}, "not a dict"),
        (NORMAL, [1, "a"], {}, "row 1: 'a' is not a number"),
        (NORMAL, object(), {}, "is not a number"),
        (NORMAL, np.array([1j]), {}, "real numbers"),
        (NORMAL, [[1, 2]], {}, "must have 1 column,"),
        (PLANE, [1, 2, 3], {}, "must have 2 columns"),
        (PLANE, 1, {}, "must have 2 columns"),
        (PLANE, np.zeros((2, 2, 2)), {}, "must have 2 columns"),
        (PLANE, [[1, 2], [3]], {}, "row 1: it has 1 columns"),
        (NORMAL, 1, {"se": 1}, "takes no se="),
        (MEANS, [1, 2], {"se": [1, 2, 3]}, "each of 2 rows"),
        (MEANS, 1, {"se": 0}, "no density"),
        (POISSON, 1, {"exposure": -1}, "exposure must be from 0"),
        (BINOMIAL, 1, {}, "needs each row's trials="),
        (BINOMIAL, 1, {"trials": 2.5}, "whole numbers"),
    ],
)
def test_bad_input_is_refused(prior, x, known, message):
    with pytest.raises(ValueError, match=message):
        prior.log_density(x, **known)


def nodes(family, theta, column=0):
    """Points and weights for a sum over whole numbers, or for Gauss's rule round every atom."""
    if family.discrete:
        return np.arange(-50.0, 2000), np.ones(2050)
    centres, spreads = (
        np.reshape(values, (len(theta), -1))[:, [column]]
        for values in (family.centre(theta, 1.0), family.spread(theta, 1.0))
    )
    steps = np.geomspace(0.5, 1e9 if family.law != ("norm",) else 16, 24)
    edges = [(centres + spreads * [*-steps, 0, *steps]).ravel()]
    if not family.multivariate:  # where a density may jump, or have a kink
        edges.append(family.quantile(theta, np.array([1e-12, 1 - 1e-12]), 1.0).ravel())
    if family.support[0] == 0:
        edges.append(np.geomspace(LEAST, 1, 600))
    edges = np.unique(np.concatenate(edges))
    edges = edges[edges >= LEAST] if family.support[0] == 0 else edges
    z, w = special.roots_legendre(6)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + z)).ravel(), (half * w).ravel()


def priors(x, family):
    fit, learner = eb.fit(x, family), learnt(x, family, dependence=None)
    return fit.prior, fit.average, learner.prior


def coarse(case, spiked):
    x = case.sample(150)
    if not spiked:
        return x.round()
    x[::3] = 0
    return x


@pytest.mark.parametrize("spiked", [False, True], ids=["rounded", "zeros"])
@pytest.mark.parametrize(
    "case", [case for case in CASES if not case.family.multivariate], ids=lambda case: case.name
)
def test_it_integrates_to_one_on_a_line(case, spiked):
    for prior in priors(coarse(case, spiked), case.family):
        x, w = nodes(prior.family, prior.theta)
        total = np.exp(prior.log_density(x) + np.log(w)).sum()
        if case.name == "gamma":  # the atom for zeros has a quarter of its mass below any float
            total += sum(
                weight * stats.gamma(atom.shape, scale=atom.scale).cdf(LEAST)
                for weight, atom in zip(prior.weights, prior.atoms, strict=True)
            )
        assert total == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("spiked", [False, True], ids=["rounded", "zeros"])
def test_it_integrates_to_one_on_a_plane(spiked):
    case = NAMED["multivariate normal"]
    for prior in priors(coarse(case, spiked), case.family):
        (x, u), (y, v) = (nodes(prior.family, prior.theta, column) for column in (0, 1))
        some = slice(None, None, len(x) // 12)
        grid = np.stack(np.meshgrid(x[some], y, indexing="ij"), axis=-1)
        # Each line across integrates to the margin there, and the margin integrates to 1.
        lines = np.exp(prior.log_density(grid.reshape(-1, 2))).reshape(-1, len(y)) @ v
        margin = np.exp(prior.log_density(np.column_stack([x, np.nan * x])))
        np.testing.assert_allclose(lines, margin[some], rtol=1e-4, atol=1e-9)
        assert margin @ u == pytest.approx(1, abs=1e-5)


def test_it_sums_and_integrates_to_one_over_a_count_and_a_rounded_duration():
    case, counts = NAMED["count and duration"], np.arange(60.0)
    for prior in priors(case.sample(150).round(), case.family):
        log_t = np.linspace(-40, 8, 400)
        grid = np.stack(np.meshgrid(counts, np.exp(log_t)), axis=-1).reshape(-1, 2)
        summed = np.exp(prior.log_density(grid)).reshape(len(log_t), -1).sum(axis=1)
        assert integrate.trapezoid(summed * np.exp(log_t), log_t) == pytest.approx(1, abs=1e-5)


def test_a_gamma_is_exact_at_zero_and_next_to_it():
    x = np.array([0, 1e-250, 1e-190, 1e-100])
    for shape in (0.002, 1, 3):
        prior = eb.Prior(F.Gamma(), 1, shape=shape, scale=2)
        np.testing.assert_allclose(prior.log_density(x), stats.gamma(shape, scale=2).logpdf(x))
