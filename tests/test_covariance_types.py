"""A covariance type holds wherever a fit is made, and means what it does in scikit-learn."""

from pathlib import Path

import numpy as np
import pytest
from family_table import CASES
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from streams import COARSE, learnt, states

import ebayes as eb
from ebayes import families as F
from ebayes import methods
from ebayes.data import Rows
from ebayes.dependence import Markov
from ebayes.families.numerics.covariances import least_root
from ebayes.fitting import Fits, Problem, expect, maximise
from ebayes.model.criteria import parameters
from ebayes.state.values import StateError, described, rebuilt

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXED = ["tied", "diag", "spherical"]
IRIS = load_iris().data


def family(kind):
    return F.MultivariateNormal(covariance_type=kind)


def groups(n, seed=0, source=None):
    """Two groups, whose covariances are of none of the fixed types."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 3))
    first = z @ [[1, 0.4, 0], [0, 1, 0.3], [0, 0, 0.7]]
    second = z @ [[0.6, 0, -0.2], [0, 0.5, 0], [0, 0, 0.8]] + [6, -5, 4]
    source = rng.random(n) < 0.4 if source is None else source
    return np.where(source[:, None], second, first)


def covariances(prior):
    return np.array([atom.cov for atom in prior.atoms])


def assert_of_type(prior, kind):
    cov = covariances(prior)
    eye = np.eye(prior.dimension)
    form = {"tied": cov[:1], "diag": cov * eye, "spherical": cov[:, :1, :1] * eye}[kind]
    assert len(prior) > 1 and prior.family == family(kind)
    np.testing.assert_array_equal(cov, np.broadcast_to(form, cov.shape))
    assert np.linalg.eigvalsh(cov).min() > 0


@pytest.mark.parametrize("kind", ["full", *FIXED])
def test_the_likelihood_and_bic_are_scikit_learns(kind):
    # From k-means, their diagonal fit stops at a lower maximum than ours.
    start = "k-means++" if kind == "diag" else "kmeans"
    theirs = GaussianMixture(3, covariance_type=kind, tol=1e-9, max_iter=1000, init_params=start)
    theirs.set_params(n_init=10, random_state=0).fit(IRIS)
    fit = eb.fit(IRIS, family(kind), order=3, resolution=0)
    assert fit.log_likelihood == pytest.approx(theirs.score(IRIS) * len(IRIS), abs=1e-3)
    bic = parameters(fit.prior, fit.c) * np.log(len(IRIS)) - 2 * fit.log_likelihood
    assert bic == pytest.approx(theirs.bic(IRIS), abs=2e-3)


MESSES = {
    "plain": lambda x, rng: x,
    "gaps": lambda x, rng: np.where(rng.random(x.shape) < 0.15, np.nan, x),
    "constant and empty": lambda x, rng: np.pad(x, [(0, 0), (1, 1)], constant_values=(7, np.nan)),
    "duplicate": lambda x, rng: np.column_stack([x, 2 * x[:, 0]]),
    "flag": lambda x, rng: np.column_stack([x, rng.random(len(x)) < 0.3]),
    "spike": lambda x, rng: np.where(rng.random((len(x), 1)) < 0.2, 0, x * [1, 2, 3]),
}


@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.parametrize("kind", FIXED)
def test_every_fit_has_the_type(kind, mess):
    x = MESSES[mess](groups(120), np.random.default_rng(1))
    assert_of_type(eb.fit(x, family(kind), order=2).prior, kind)
    assert_of_type(eb.fit(x, family(kind)).prior, kind)
    assert_of_type(learnt(x, family(kind), dependence=None).steps[-1].best, kind)


@pytest.mark.parametrize("kind", FIXED)
def test_the_type_outlasts_merging_saving_and_a_new_column(kind):
    one, other = (learnt(groups(100, seed) * (1 + seed), family(kind)) for seed in (0, 1))
    merged = one.merge(other)
    assert_of_type(merged.steps[-1].best, kind)
    again = eb.Learner.from_bytes(merged.to_bytes())
    assert again.steps[-1].best == merged.steps[-1].best
    again.learn_many(groups(200, 2))
    assert again.steps[-1].n > merged.steps[-1].n
    assert_of_type(again.steps[-1].best, kind)

    named = eb.Learner(family(kind), schedule=COARSE)
    named.learn_many([dict(zip("abc", row, strict=True)) for row in groups(60)])
    named.learn_one({"a": 0, "b": 0, "c": 0, "d": 50})
    assert named.steps[-1].best.dimension == 4
    assert_of_type(named.steps[-1].best, kind)


@pytest.mark.parametrize("kind", FIXED)
def test_a_start_must_have_the_type_and_then_keeps_it(kind):
    def started(own):
        start = eb.Prior(family(own), [0.6, 0.4], mean=[[0, 0, 0], [6, -5, 4]], cov=np.eye(3))
        return learnt(groups(30), family(kind), method=methods.Hathaway(start=start))

    assert_of_type(started(kind).steps[-1].best, kind)
    with pytest.raises(ValueError, match=f"starting prior must be of .*{kind}"):
        started("full")


@pytest.mark.long
def test_atoms_that_only_all_the_rows_show_keep_one_covariance():
    """The sample cannot part the first two, so they are fitted apart from the third."""
    rng = np.random.default_rng(5)
    places = rng.choice([0, 1.3, 12], 200_000, p=[0.7, 0.2, 0.1])
    fit = eb.fit(rng.normal(np.outer(places, np.full(8, 8**-0.5))), family("tied"))
    assert fit.order == 3
    assert_of_type(fit.prior, "tied")


def test_regimes_keep_one_covariance():
    """Online EM moves each atom at its own pace."""
    learner = learnt(groups(5000, source=states(5000) > 0), family("tied"), dependence=Markov())
    assert isinstance(learner.steps[-1].dependence, Markov)
    assert_of_type(learner.steps[-1].best, "tied")


@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_hathaways_bound_holds_and_binds(kind):
    x = groups(200)
    x[x[:, 0] < 3] *= 0.05
    fit = eb.fit(x, family(kind), order=2, c=0.5)
    assert least_root(covariances(fit.prior)) == pytest.approx(0.25)


@pytest.mark.parametrize("c, shrink, floor", [(1, 0, 0), (0.8, 0, 0), (0.01, 0, 0.7), (0.3, 6, 0)])
@pytest.mark.parametrize("kind", FIXED)
def test_the_m_step_never_descends(kind, c, shrink, floor):
    rng = np.random.default_rng(0)
    x = MESSES["gaps"](groups(80), rng)
    problem = Problem(family(kind), Rows.of(x), floor * np.array([1, 0.5, 1.2]))
    starts = [family(kind).pack(mean=rng.normal(1, 3, (3, 3)), cov=4 * np.eye(3)) for _ in range(4)]
    # The tied fit's pull toward its diagonal is no part of the value, so it is left out.
    shrink *= kind != "tied"
    fits = Fits.join([Fits.of(np.full(3, 1 / 3), theta, c, shrink) for theta in starts])
    values = []
    for _ in range(25):
        values.append((at := expect(problem, fits)).value)
        fits = maximise(problem, fits, at.resp)
    assert np.diff(values, axis=0).min() > -1e-8 and np.all(values[-1] > values[0] + 10)


@pytest.mark.parametrize(
    "kind, cov, form",
    [
        ("tied", [np.eye(2), 2 * np.eye(2)], "the same"),
        ("diag", [[1, 0.5], [0.5, 1]], "diagonal"),
        ("spherical", np.diag([1, 2]), "identity"),
    ],
)
def test_a_prior_of_another_type_is_refused(kind, cov, form):
    with pytest.raises(ValueError, match=form):
        eb.Prior(family(kind), [0.5, 0.5], mean=[[0, 0], [3, 3]], cov=cov)


def test_what_makes_no_sense_is_refused():
    with pytest.raises(ValueError, match="spherical"):
        family("diagonal")
    with pytest.raises(ValueError, match="cannot be fixed for one atom"):
        eb.fit(groups(20), family("tied"), method=methods.Hathaway(fixed=[{"cov": np.eye(3)}]))


def test_a_file_from_before_the_types_matches_the_default_only():
    path = Path(__file__).parent / "saved/cf9e7f6/multivariate-normal.state.json"
    assert "covariance_type" not in path.read_text()
    assert eb.Learner.load(path, family=F.MultivariateNormal()).prior.family == family("full")
    with pytest.raises(StateError, match="not the saved family"):
        eb.Learner.load(path, family=family("diag"))

    class Own(F.MultivariateNormal): ...

    assert rebuilt({"own": "Own"}, given={"family": Own()}) == Own()
    assert rebuilt(described(family("diag"))) == family("diag")


# With free scales, and with a common one. The weights are included.
COUNTS = {
    "normal": (5, 4),
    "normal means": (5, 5),
    "multivariate normal": (11, 8),
    "negative binomial": (5, 5),
    "gamma": (5, 4),
    "cauchy": (5, 4),
    "cauchy, common scale": (4, 4),
    "translated multivariate t": (5, 5),
    "count and duration": (5, 5),
    "level and amount": (9, 7),
    "normal or cauchy": (5, 5),
    "normals or exponentials": (8, 8),
    "finite": (1, 1),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_parameters_of_each_family(case):
    free, common = COUNTS.get(case.name, (3, 3))
    assert [parameters(case.truth, c) for c in (None, 0.5, 1)] == [free, free, common]


def test_the_parameters_of_nested_parts():
    either = F.Union(F.Normal(), F.Translation(stats.t(4)))
    prior = eb.Prior(either, [0.25] * 4, parts=[{"mean": [0, 5, 9], "sd": 1}, {"loc": 20}])
    assert [parameters(prior, c) for c in (0.1, 1)] == [3 + 6 + 1, 3 + 4 + 1]
    both = F.Product(F.Finite(F.Poisson(), rate=[1, 5]), F.Normal())
    prior = eb.Prior(both, [0.5, 0.5], rate_0=[1, 5], mean_1=[0, 3], sd_1=1)
    assert parameters(prior, 0.1) == 1 + 4


@pytest.mark.parametrize("mess, more", [("constant and empty", 0), ("duplicate", 0), ("flag", 2)])
def test_columns_outside_the_fit_add_no_parameters_to_its_atoms(mess, more):
    fit = eb.fit(MESSES[mess](groups(120), np.random.default_rng(1)), order=2)
    assert parameters(fit.prior, fit.c) == 1 + 2 * (3 + 6) + more
