"""Bounded memory must not hide what all the rows together show plainly."""

import numpy as np
import pytest
from scipy import special, stats

import ebayes as eb
from ebayes import families
from ebayes.data import Rows
from ebayes.summary import Sample, absorb


def means(rng, n):
    se = rng.uniform(0.5, 2, n)
    x = rng.normal(2 * (rng.random(n) < 0.01), se)
    return families.NormalMeans(), x, se, [0, 2], stats.norm.logpdf


def claims(rng, n):
    years = rng.lognormal(0.5, 0.8, n)
    x = rng.poisson((1 + (rng.random(n) < 0.01)) * years)
    return families.Poisson(), x, years, [1, 2], lambda x, a, t: stats.poisson.logpmf(x, a * t)


def clicks(rng, n):
    shown = np.ceil(rng.lognormal(5, 1.5, n))
    x = rng.binomial(shown.astype(int), 0.1 + 0.03 * (rng.random(n) < 0.01))
    return families.Binomial(), x, shown, [0.1, 0.13], lambda x, p, m: stats.binom.logpmf(x, m, p)


@pytest.mark.parametrize("draw", [means, claims, clicks])
def test_a_balanced_sample_gives_the_likelihood_ratios_of_all_the_rows(draw):
    family, x, known, (usual, rare), log_f = draw(np.random.default_rng(0), 60_000)
    rows, summary = Rows.of(x.astype(float), known), None
    guide = eb.Prior(family, [1], **{family.fields[0]: usual})  # it knows nothing of the rare rows
    for start in range(0, len(rows), 8000):
        summary = absorb(summary, rows[start : start + 8000], guide, start)

    def ratio(rows, share):
        log = log_f(rows.x, rare, rows.known) - log_f(rows.x, usual, rows.known)
        return np.logaddexp(np.log1p(-share), np.log(share) + log) @ rows.w

    kept = summary.points()
    assert len(kept) <= 4000 and summary.n == pytest.approx(len(rows))
    assert set(zip(kept.x, kept.known, strict=True)) <= set(zip(rows.x, known, strict=True))
    for share in 0.002, 0.01, 0.05:
        assert ratio(kept, share) == pytest.approx(ratio(rows, share), abs=1)


def test_balancing_takes_exact_rows_and_any_units():
    _, x, se, *_ = means(np.random.default_rng(1), 10_000)
    se[:50] = 0
    rows = [Rows.of(unit * x, unit * se) for unit in (1, 2.0**-70)]
    a, b = (Sample.whole(each).condensed(families.NormalMeans(), 0).rows for each in rows)
    np.testing.assert_allclose(a.w, b.w)
    assert len(a) == 4000 and a.w.sum() == pytest.approx(10_000)


def test_a_learner_finds_one_effect_in_a_hundred():
    family, x, se, *_ = means(np.random.default_rng(2), 500_000)
    learner = eb.Learner(family)
    learner.summarise_many(x, se=se)
    bayes = 2 * special.expit(np.log(1 / 99) + np.diff(stats.norm.logpdf(3, [0, 2], 0.7))[0])
    assert learner.pooled().predict_one(3.0, se=0.7) == pytest.approx(bayes, abs=0.15)


def test_a_fit_finds_a_small_spread():
    rng = np.random.default_rng(3)
    se = rng.uniform(0.5, 2, 100_000)
    fit = eb.fit(rng.normal(0, np.hypot(0.03**0.5, se)), families.NormalMeans(), se=se)
    theta, weights = fit.average.theta[:, 0], fit.average.weights
    assert fit.accepted and np.cov(theta, aweights=weights, ddof=0) == pytest.approx(0.03, abs=0.01)


def groups(centres, weights, n, seed):
    """Rows with unit noise, and the regret of a rule on the first of them."""
    rng = np.random.default_rng(seed)
    source = rng.choice(len(centres), n, p=weights)
    x = rng.normal(centres[source])
    log = np.log(weights) - np.square(x[:5000, None] - centres).sum(axis=2) / 2
    bayes = special.softmax(log, axis=1) @ centres
    return x, source, lambda rule: np.square(rule.predict_many(x[:5000]) - bayes).sum(1).mean()


def pair(apart, d):
    return np.outer([0, apart], np.ones(d) / d**0.5)


@pytest.mark.long
def test_a_learner_parts_groups_that_its_sample_cannot():
    x, _, regret = groups(pair(1.8, 10), [0.5, 0.5], 250_000, 4)
    learner = eb.Learner()
    learner.learn_many(x[:230_000])
    copy = eb.Learner.from_bytes(learner.to_bytes())
    learner.learn_many(x[230_000:])
    for piece in np.array_split(x[230_000:], 7):
        copy.learn_many(piece)
    assert learner.steps[-1].order == 2 and regret(learner) < 0.02
    assert copy.to_bytes() == learner.to_bytes()
    assert learner.pooled().steps[-1].order == 2
    assert learner.regret().current < 0.05


def test_a_fit_parts_unequal_groups_that_its_sample_cannot():
    x, _, regret = groups(pair(1.3, 8), [0.8, 0.2], 200_000, 5)
    fit = eb.fit(x)
    assert fit.order == 2 and regret(fit.rule()) < 0.02


@pytest.mark.parametrize("flaw", ["none", "gaps", "idle columns", "wild rows"])
def test_rivals_find_nothing_in_one_group(flaw):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(80_000, 8))
    if flaw == "idle columns":
        x[:, 0], x[:, 1] = 7, x[:, 2] + x[:, 3]
    guide = eb.fit(x[:2000], order=1).prior
    if flaw == "gaps":
        x[:, :2][rng.random((len(x), 2)) < 0.1] = np.nan
    if flaw == "wild rows":
        x[::9001] = 1e9
    sample = Sample.whole(Rows.of(x[:20_000])).thinned(None, 0)
    for piece in np.split(x[20_000:], 10):
        sample = sample.challenged(Rows.of(piece), guide)
        assert sample.rivals.found() is None
    assert np.abs(sample.rivals.mean_theta[0, 0, 2:8]).max() < 0.03


def test_shards_of_overlapping_groups_merge_as_well_as_their_own_means_would():
    centres = np.random.default_rng(7).normal(size=(4, 8)) * 0.8
    x, source, regret = groups(centres, np.full(4, 0.25), 60_000, 8)
    shards = [eb.Learner() for _ in centres]
    for i, shard in enumerate(shards):
        shard.summarise_many(x[source == i])
    merged = shards[0].merge(*shards[1:])
    own = [x[source == i].mean(axis=0) for i in range(4)]
    spread = np.cov((x - np.array(own)[source]).T)
    labelled = eb.Prior(merged.family, np.bincount(source) / len(x), mean=own, cov=spread)
    assert merged.steps[-1].order == 4
    assert regret(merged) < 1.5 * regret(eb.Rule(labelled, merged.loss))


@pytest.mark.long
def test_shards_cut_from_one_group_by_value_stay_one_group():
    x = np.random.default_rng(9).normal(size=(30_000, 8))
    shards = [eb.Learner() for _ in range(3)]
    for shard, rows in zip(shards, np.split(x[x[:, 0].argsort()], 3), strict=True):
        shard.summarise_many(np.random.default_rng(0).permutation(rows))
    assert shards[0].merge(*shards[1:]).steps[-1].order == 1


def test_shards_of_neighbouring_groups_on_a_line_keep_them_apart():
    rng, sds = np.random.default_rng(0), [1, 0.7, 1, 1.2, 1, 0.8]
    shards = [eb.Learner() for _ in sds]
    for i, shard in enumerate(shards):
        shard.summarise_many(rng.normal(3 * i, sds[i], 10_000))
    best = shards[0].merge(*shards[1:]).steps[-1].best
    assert np.sort(best.theta[:, 0]) == pytest.approx(3 * np.arange(6), abs=0.15)
