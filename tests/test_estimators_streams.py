"""The estimators on streams that change, grow, or come sorted."""

import numpy as np
import pytest

import ebayes as eb

pytestmark = [
    pytest.mark.filterwarnings("ignore::ebayes.MisfitWarning"),
    pytest.mark.filterwarnings("ignore::ebayes.ChangeWarning"),
]
COARSE = eb.Schedule(ratio=2)


@pytest.mark.parametrize("label", [0, 1])
def test_a_label_counts_at_once_in_a_group_that_had_none(label, tmp_path):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=3000)
    X = rng.normal(size=(3000, 2)) + np.array([[0, 0], [6, 0], [0, 6]])[group]
    model = eb.MixtureClassifier()
    model.learn_many(X, np.where((group < 2) & (rng.random(3000) < 0.3), group, None))
    model.label_one([0, 6], label)
    assert model.predict_one([0, 6]) == label
    assert (model.predict_many(X) == np.where(group < 2, group, label)).mean() > 0.9
    model.save(tmp_path / "model.json")
    loaded = eb.MixtureClassifier.load(tmp_path / "model.json")
    assert loaded.predict_proba_many([[1, 6]])[0, 0] == pytest.approx(
        model.predict_proba_one([1, 6])[model.classes[0]]
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_class_shares_follow_a_change_with_no_new_label(seed):
    """The Bayes rule is right for 96% of the later rows, and the old one for 84%."""
    rng = np.random.default_rng(seed)
    y = np.concatenate([rng.random(4000) < 0.5, rng.random(4000) < 0.05])
    X = rng.normal(2 * y)[:, None]
    model = eb.MixtureClassifier()
    model.learn_many(X[:4000], np.where(rng.random(4000) < 0.2, y[:4000], None))
    model.learn_many(X[4000:6000])
    assert (model.predict_many(X[4000:]) == y[4000:]).mean() > 0.94
    assert model.predict_one([4.0])


def test_anomalies_are_seen_while_a_feature_is_new():
    rng = np.random.default_rng(0)
    model = eb.MixtureAnomalyDetector(schedule=COARSE)
    model.learn_many([{"a": a, "b": b} for a, b in rng.normal(size=(2050, 2))])
    scores = []
    for row in rng.normal(size=(400, 3)):
        scores.append(model.score_one(x := dict(zip("abc", row, strict=True))))
        model.learn_one(x)
        assert model.score_one({"a": 9, "b": 9, "c": 0}) > 0.99
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)


def test_anomalies_are_seen_just_after_a_change():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(2000, 2)), rng.normal(9, size=(300, 2))])
    loop, batch = (eb.MixtureAnomalyDetector(schedule=COARSE) for _ in range(2))
    loop.learn_many(X[:2000])
    for x in X[2000:]:
        loop.learn_one(x)
        assert loop.score_one([1e3, 1e3]) > 0.99
    batch.learn_many(X)
    assert loop.learner.changes and (loop.score_many(X) == batch.score_many(X)).all()


@pytest.mark.parametrize("size", [81, 10_001])
@pytest.mark.long
def test_a_threshold_is_a_false_alarm_rate_on_a_sorted_frequency_table(size):
    values = np.linspace(-4, 4, size)[:, None]
    counts = np.round(1e4 * np.exp(-(values[:, 0] ** 2) / 2))
    model, cut = (eb.MixtureAnomalyDetector(schedule=COARSE) for _ in range(2))
    model.learn_many(values, w=counts)
    scores = model.score_many(values)
    for rate in 0.5, 0.1, 0.01:
        assert np.average(scores > 1 - rate, weights=counts) == pytest.approx(rate, rel=0.25)
    assert min(scores[0], scores[-1]) > 0.99
    for part in np.array_split(np.arange(size), 7):
        cut.learn_many(values[part], w=counts[part])
    assert cut.score_many(values) == pytest.approx(scores)


def test_settled_regions_keep_the_right_odds_and_hear_a_label_against_them():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.5
    X = rng.normal(size=(6000, 2)) + np.outer(y, [5, 0])
    model = eb.MixtureClassifier()
    model.learn_many(X, np.where(rng.random(6000) < 0.2, y, None))
    column = model.classes.index(True)
    many = model.predict_proba_many(X[:500])[:, column]
    assert len(np.unique(many)) < 400  # rows of one settled region share a belief
    assert many == pytest.approx([model.predict_proba_one(x)[True] for x in X[:500]])
    assert np.abs(many - 1 / (1 + np.exp(12.5 - 5 * X[:500, 0]))).mean() < 0.02
    before = model.predict_proba_one([-0.5, 0])[True]
    model.label_one([-0.5, 0], True, w=30)
    assert model.predict_proba_one([-0.5, 0])[True] > 2 * before
