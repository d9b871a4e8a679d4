import numpy as np
import pytest

import ebayes as eb
from ebayes import families, losses
from ebayes.methods.hathaway.method import Hathaway

LINE = eb.Prior(families.Normal(), [0.5, 0.3, 0.2], mean=[0, 3, 7], sd=[1, 1, 0.7])
SPACE = eb.Prior(
    families.MultivariateNormal(), [0.5, 0.3, 0.2], mean=3.5 * np.eye(3, 8), cov=np.eye(8)
)


def summarised(x, family=None, seed=0, **known):
    learner = eb.Learner(family, seed=seed)
    learner.summarise_many(x, **known)
    return learner


def by_component(truth, n, seed):
    atoms = (eb.Prior.of(truth.family, np.ones(1), theta[None]) for theta in truth.theta)
    sizes = np.random.default_rng(seed).multinomial(n, truth.weights)
    return np.concatenate([a.sample(m, [seed, m]) for a, m in zip(atoms, sizes, strict=True)])


@pytest.mark.parametrize("alike", [True, False])
@pytest.mark.parametrize(("truth", "n", "seeds"), [(LINE, 30_000, 3), (SPACE, 50_000, 1)])
@pytest.mark.long
def test_ten_shards_are_as_good_as_one_fit_of_all_the_rows(truth, n, seeds, alike):
    ours = theirs = 0
    for seed in range(seeds):
        x = by_component(truth, n, seed)
        x = np.random.default_rng(seed).permutation(x) if alike else x
        first, *rest = (summarised(part, seed=i) for i, part in enumerate(np.split(x, 10)))
        merged = first.merge(*rest)
        step = merged.steps[-1]
        assert (merged.n, step.order, step.accepted) == (n, 3, True)
        probe = truth.sample(20_000, 9)
        best = eb.Rule(truth, merged.loss).predict_many(probe)
        whole = eb.Rule(eb.fit(x, order=3).prior, merged.loss)
        ours += np.square(merged.predict_many(probe) - best).sum()
        theirs += np.square(whole.predict_many(probe) - best).sum()
    assert ours < 1.5 * theirs


def test_the_parts_are_untouched_and_the_whole_goes_on():
    a, b = eb.Learner(), eb.Learner(seed=1, detector=None)
    a.learn_many([*LINE.sample(300, 0), None])
    b.learn_many(LINE.sample(200, 1))
    a.record(0.0, 0.0, 1.0)
    b.record(0.0, 0.0, 3.0)
    before = a.to_bytes(), b.to_bytes()
    merged = a.merge(b)
    assert (a.to_bytes(), b.to_bytes()) == before
    assert (merged.n, merged.skipped, merged.summary.n) == (500, 1, pytest.approx(500))
    assert merged.regret().realised[::2] == (2.0, 2)
    assert merged.predict_proba_one(7.0).keys() >= {max((p := a.predict_proba_one(7.0)), key=p.get)}
    merged = eb.Learner.from_bytes(merged.to_bytes())
    merged.learn_many(LINE.sample(300, 2))
    assert len(merged.steps) > 1
    report = merged.regret(LINE)
    assert report.since == 500 and sum(period.rows for period in report.history) == 300


def test_empty_and_tiny_learners_merge():
    empty, tiny, full = eb.Learner(), eb.Learner(), eb.Learner()
    tiny.learn_many([1.0, 2.0])
    full.learn_many(LINE.sample(100, 0))
    assert empty.merge(empty).n == 0
    assert empty.merge(tiny).prior is None and tiny.merge(tiny, tiny).prior is not None
    assert empty.merge(tiny, full).summary.n == pytest.approx(102)


def test_shards_of_different_se_merge():
    truth = eb.Prior(families.NormalMeans(), [0.7, 0.3], mean=[0, 4])
    a, b = (summarised(truth.sample(4000, se, se), truth.family, se=se) for se in (1, 2))
    prior = a.merge(b).steps[-1].best
    assert np.sort(prior.theta[:, 0]) == pytest.approx([0, 4], abs=0.12)


def test_counts_merge_exactly():
    x = np.random.default_rng(0).poisson([2, 9] * 1000)
    merged = summarised(x[:700], families.Poisson()).merge(summarised(x[700:], families.Poisson()))
    values, counts = np.unique(x, return_counts=True)
    points = merged.summary.points()
    assert points.x.tolist() == values.tolist() and points.w.tolist() == counts.tolist()


def test_named_columns_are_aligned():
    x = np.random.default_rng(0).normal([0, 10, 20], size=(20_000, 3))

    def shard(rows, names):
        return summarised([{"abc"[i]: row[i] for i in names} for row in rows.tolist()])

    merged = shard(x[:10_000], [0, 1, 2]).merge(shard(x[10_000:], [2, 0, 1]))
    assert merged.steps[-1].best.atoms[0].mean == pytest.approx(x.mean(axis=0), abs=2e-3)
    merged = shard(x[:500], [0, 1]).merge(shard(x[500:1000], [2, 1]))
    expected = {"a": 0, "b": 10, "c": 20}
    assert merged.predict_one(expected) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"family": families.NormalMeans()}, "family"),
        ({"loss": losses.Threshold(1.0)}, "loss"),
        ({"schedule": eb.Schedule(ratio=2)}, "schedule"),
        ({"method": Hathaway(c=0.5)}, "method"),
        ({"resolution": 0.1}, "resolution"),
        ({"half_life": 100}, "half_life"),
    ],
)
def test_other_settings_are_refused(settings, name):
    with pytest.raises(ValueError, match=f"different {name}"):
        eb.Learner(families.Normal()).merge(eb.Learner(**settings))


def test_other_columns_and_other_things_are_refused():
    with pytest.raises(ValueError, match="different columns"):
        summarised(np.eye(2)).merge(summarised(np.eye(3)))
    with pytest.raises(TypeError, match="not a list"):
        eb.Learner().merge([eb.Learner()])


def test_sorted_shards_merged_in_a_tree_find_the_true_groups():
    truth = eb.Prior(families.Normal(), [0.5, 0.3, 0.2], mean=[0, 3, 8], sd=[1, 1, 1.5])
    shards = [eb.Learner() for _ in range(6)]
    for shard, rows in zip(shards, np.split(np.sort(truth.sample(60_000, 0)), 6), strict=True):
        shard.summarise_many(rows)
    merged = eb.Learner().merge(shards[0].merge(*shards[1:4]), shards[4].merge(shards[5]))
    assert merged.steps[-1].order == 3
    assert merged.regret(truth).current < 0.005


def test_learners_that_started_from_different_priors_merge():
    start = eb.Prior(families.Normal(), [1], mean=0, sd=1)
    a, b = eb.Learner(method=eb.methods.Hathaway(start=start)), eb.Learner()
    a.learn_many(start.sample(30, 0)), b.learn_many(start.sample(30, 1))
    assert a.merge(b).n == b.merge(a).n == 60


def test_long_streams_merge_without_false_groups():
    """Merged cells are lumpy, and at this length every lump is significant."""
    a, b = (summarised(LINE.sample(300_000, seed)) for seed in range(2))
    merged = a.merge(b)
    assert merged.steps[-1].order == 3 and merged.regret(LINE).current < 100 / merged.n


def test_a_merge_gives_the_sample_the_moments_of_all_the_rows():
    """So that they serve atoms which the shard's own fit never had."""
    x = np.random.default_rng(0).normal(size=(12_000, 8))
    shard = summarised(x).summary
    rows = shard.merge([summarised(x[:1]).summary], None, None, 10**6).rows
    assert len(rows) < 4100
    assert np.average(rows.x, 0, rows.w) == pytest.approx(x.mean(axis=0), abs=1e-3)
    assert np.cov(rows.x.T, aweights=rows.w, ddof=0) == pytest.approx(np.cov(x.T), abs=2e-3)
