"""The places where new things plug in: the row's prior, a field of the rows, and a family."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from family_table import CASES, log_density
from mixtures import COUNTS, PLANE, THREE
from scipy import special, stats

import ebayes as eb
from ebayes import families, losses
from ebayes.data import Rows
from ebayes.decision import rule
from ebayes.inference import Claims, RowPrior, blended, claims
from ebayes.summary import Sample, Summary, absorb


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_posterior_is_bayess_theorem(case):
    x, truth = case.sample(40), case.truth
    joint = np.array([log_density(law, x) for law in case.laws]) + np.log(case.weights)[:, None]
    bayes = eb.Rule(truth, losses.ZeroOne())
    one = [bayes.shares_one(row) for row in x.reshape(len(x), -1)]
    for found in bayes.predict_proba_many(x), one:
        np.testing.assert_allclose(found, special.softmax(joint, axis=0).T, atol=1e-7)


def test_each_row_may_have_weights_of_its_own():
    rng = np.random.default_rng(0)
    likelihoods, weights = rng.random((3, 50)), rng.dirichlet(np.ones(3), 50).T
    weights[0, 0] = 0
    posterior, marginal = Claims(np.log(likelihoods), weights), (weights * likelihoods).sum(0)
    np.testing.assert_allclose(
        posterior.probabilities, weights * likelihoods / marginal, 1e-12, 1e-99
    )
    np.testing.assert_allclose(posterior.log_marginal, np.log(marginal))


class Reversed(RowPrior):
    def weights(self, rows):
        return super().weights(rows)[::-1]


class ReversedRowByRow(Reversed):
    def weights(self, rows):
        return super().weights(rows).repeat(len(rows), axis=1)


@pytest.mark.parametrize("adjusted", [Reversed, ReversedRowByRow])
@pytest.mark.parametrize("truth", [THREE, COUNTS, PLANE], ids=["normal", "poisson", "plane"])
def test_every_path_follows_the_rows_prior(truth, adjusted, monkeypatch):
    """Past the count at which one-row paths find their cut points."""
    x, other = truth.sample(600, 0), eb.Prior.of(truth.family, truth.weights[::-1], truth.theta)
    kinds = [
        losses.SquaredError(),
        losses.ZeroOne(),
        losses.Quantile(0.8, lambda a: np.max(a.mean)),
    ]
    expected = [eb.Rule(other, loss).predict_many(x) for loss in kinds]
    assert not np.allclose(expected[0], eb.Rule(truth, kinds[0]).predict_many(x))
    monkeypatch.setattr(rule, "RowPrior", adjusted)
    for loss, actions in zip(kinds, expected, strict=True):
        bayes = eb.Rule(truth, loss)
        np.testing.assert_allclose(bayes.predict_many(x), actions, atol=1e-9)
        np.testing.assert_allclose(
            [bayes.predict_one(row) for row in x.tolist()], actions, atol=1e-9
        )
    posterior = bayes.shares_one(np.atleast_1d(x[0]))
    np.testing.assert_allclose(posterior, claims(other, Rows.of(x[:1]))[:, 0], atol=1e-12)


@dataclass(frozen=True, eq=False, kw_only=True)
class Featured(Rows):
    features: np.ndarray | None = None


@pytest.mark.parametrize("shape", [(), (3,)], ids=["line", "vectors"])
def test_a_new_field_stays_with_its_row(shape):
    """Through indexing, joining, thinning, fading, merging and packing."""
    x = np.random.default_rng(0).normal(size=(3000, *shape))
    first = x.reshape(len(x), -1)[:, :1]
    rows = Featured(x, w=np.ones(len(x)), features=first * [1, 2])
    halves = [Sample.of(part) for part in (rows[::2], rows[np.arange(1, len(x), 2)])]
    kept = halves[0].faded(0.5, 0).merge(halves[1:], None, 0, 500).points()
    assert len(kept) == 500
    np.testing.assert_array_equal(kept.features, kept.columns[:, :1] * [1, 2])
    unpacked = rows[:0].like(kept.table())
    assert all(np.array_equal(v, getattr(unpacked, name)) for name, v in kept.fields.items())
    twins = Rows.join([rows[:5], replace(rows[:5], features=np.zeros((5, 2))), rows[:5]])
    assert sorted(Sample.whole(twins).rows.w) == [1] * 5 + [2] * 5


def test_levels_stand_for_the_rows_se():
    rng = np.random.default_rng(0)
    rows = Rows(np.zeros(500), w=rng.random(500), known=rng.lognormal(size=500))
    u = (np.arange(8) + 0.5) / 8
    expected = np.quantile(rows.known, u, weights=rows.w, method="inverted_cdf")
    np.testing.assert_array_equal(rows.levels(8), [expected, np.full(8, 1 / 8)])
    t, cdf = np.linspace(-2, 2, 5), rows.mean_cdf(families.NormalMeans().cdf, 500)
    each = stats.norm.cdf(t[:, None], scale=rows.known)
    np.testing.assert_allclose(cdf(np.zeros((1, 1)), t)[0], np.average(each, 1, rows.w))


def test_close_atoms_blend_and_keep_the_mean():
    weights, theta = np.array([0.1, 0.2, 0.3, 0.4]), np.array([[1.0], [9.0], [2.0], [3.0]])
    found = blended(families.Poisson(), weights, theta, np.abs(theta - theta.T) < 1.5)
    np.testing.assert_allclose(found[0], [0.4, 0.2, 0.4])  # 3 is close to 2, but 1 took that
    np.testing.assert_allclose(found[1][:, 0], [1.75, 9, 3])


@pytest.mark.parametrize("varied", [False, True], ids=["cells", "sample"])
def test_both_summaries_keep_the_protocol(varied):
    rng = np.random.default_rng(0)
    rows = Rows.of(rng.normal(size=900), rng.uniform(1, 2, 900) if varied else 1.0)
    summary = absorb(None, rows, None, 0)
    assert all(hasattr(summary, name) for name in Summary.__protocol_attrs__)
    assert summary.varied == varied
    both = summary.merge([summary.faded(0.5, 0)], None, 0, 0)
    points = both.points()
    assert both.n == pytest.approx(1350) == both.histogram(points.x).mass.sum()
    assert points.x @ points.w == pytest.approx(1.5 * rows.x.sum())


def test_check_family_catches_sums_that_switch_on_a_sign():
    class Switching(families.NormalMeans):
        def sums(self, theta, rows, resp):
            return super().sums(theta, rows, resp) * (1 if resp.min() < 0 else 2)

    with pytest.raises(families.FamilyError, match="sums is linear"):
        families.check_family(Switching(), mean=[0, 5])


@pytest.mark.parametrize("noise", [stats.t(4), stats.laplace()], ids=["t", "laplace"])
def test_a_thinned_samples_correction_restores_a_translations_sums(noise):
    family = families.Translation([noise, noise])
    guide = eb.Prior(family, [0.5, 0.5], loc_0=[0, 4], loc_1=[0, 3])
    rows = Rows.of(guide.sample(3000, 0) + 0.3)
    sample = Sample.of(rows).thinned(guide, 0, 300)

    def sums(rows):
        return family.sums(guide.theta[None], rows, (claims(guide, rows) * rows.w)[None])[0]

    np.testing.assert_allclose(sums(sample.rows) + sample.correction.sums, sums(rows), 1e-9)


def test_a_wrapped_family_passes_on_the_abilities_that_still_hold():
    listed = families.Finite(PLANE.family, mean=[[0, 0], [5, 3]], cov=np.eye(2))
    assert listed.ability(families.Listed) is listed
    assert listed.ability(families.Vectors) == PLANE.family
    assert PLANE.family.ability(families.Extensible) and not listed.ability(families.Extensible)
    line = families.Union(families.Normal(), families.Exponential())
    assert line.ability(families.Kinds) and not line.ability(families.Vectors)


def test_a_union_of_unlike_products_names_the_cause():
    two, three = (families.Product(*[families.Poisson()] * d) for d in (2, 3))
    with pytest.raises(ValueError, match=r"not identifiable|same columns"):
        families.Union(two, three)
