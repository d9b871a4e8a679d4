import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, drift, evaluate, metrics, naive_bayes, preprocessing
from scipy import stats

import ebayes as eb
from ebayes import families, losses

pytestmark = pytest.mark.filterwarnings("ignore::ebayes.MisfitWarning")

KINDS = [
    eb.MixtureClassifier,
    eb.MixtureClusterer,
    eb.MixtureTransformer,
    eb.MixtureAnomalyDetector,
]
CORNERS = np.array([[0, 0], [7, 7], [0, 7], [7, 0]])
REFER = losses.CostMatrix(
    {"a": {"a": 0, "b": 1}, "b": {"a": 1, "b": 0}, "refer": {"a": 0.2, "b": 0.2}}
)
COARSE = eb.Schedule(ratio=2)


def corners(n, seed=0):
    """Four groups; opposite corners share a class."""
    rng = np.random.default_rng(seed)
    group = rng.integers(4, size=n)
    X = pd.DataFrame(CORNERS[group] + rng.normal(size=(n, 2)), columns=["v", "u"])
    return X, np.array(list("aabb"), object)[group]


def some(y, every):
    return [label if i % every == 0 else None for i, label in enumerate(y)]


def answer(model, x):
    for name in ("predict_proba_one", "transform_one", "score_one"):
        if hasattr(model, name):
            return getattr(model, name)(x)


def teach(model, X, y):
    model.learn_many(X, some(y, 7)) if model._supervised else model.learn_many(X)


@pytest.mark.parametrize("family", [None, families.MultivariateNormal()])
def test_a_class_may_have_several_components(family):
    (X, y), (test, truth) = corners(600), corners(500, 1)
    model = eb.MixtureClassifier(family=family)
    model.learn_many(X, some(y, 30))
    assert (model.predict_many(test) == truth).mean() > 0.97


@pytest.mark.parametrize("family", [None, families.MultivariateNormal()])
def test_a_mixed_component_gets_its_shares(family):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=1500)
    X = rng.normal(size=(1500, 2)) + 8 * group[:, None]
    y = np.where(group, rng.random(1500) < 0.7, False)
    model = eb.MixtureClassifier(family=family)
    model.learn_many(X, some(y.tolist(), 2))
    belief = model.predict_proba_many(X)[:, model.classes.index(True)]
    assert belief[group == 1].mean() == pytest.approx(0.7, abs=0.07)
    assert belief[group == 0].mean() < 0.05
    assert 1 / 1.5 < model.cost.predicted / model.cost.realised < 1.5


@pytest.mark.parametrize("family", [None, families.MultivariateNormal()])
def test_a_late_label_counts_at_once_and_its_row_does_not(family):
    X, y = corners(500)
    model = eb.MixtureClassifier(family=family)
    model.learn_many(X, [label if label == "a" else None for label in some(y, 10)])
    x, steps = {"v": 0.0, "u": 7.0}, model.learner.steps
    model.label_one(x, "new")
    assert model.predict_one(x) == "new"
    before = model.predict_proba_one(x)["new"]
    for _ in range(6):
        model.label_one(x, "a")
        assert before > (before := model.predict_proba_one(x)["new"])
    assert model.learner.n == 500 and model.learner.steps == steps


@pytest.mark.parametrize("family", [None, families.MultivariateNormal()])
def test_unlabelled_rows_move_the_boundary(family):
    """The two labels alone would put it at 3.25, and be wrong for 11% of the rows; Bayes, 2.3%."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=2000)
    X = rng.normal(size=(2000, 2)) + np.outer(group, [4, 0])
    model = eb.MixtureClassifier(family=family)
    model.learn_many(X)
    model.learn_many([[1.0, 0.0], [5.5, 0.0]], [0, 1])
    assert (model.predict_many(X) != group).mean() < 0.035


def test_a_rare_class_that_overlaps_a_common_one_keeps_its_odds():
    """A tenth of the rows, 2 sd from the rest. The Bayes rule errs on 7%, and even odds on 16%."""
    errors, shares = [], []
    for rng in map(np.random.default_rng, range(4)):
        y = rng.random(3000) < 0.1
        X, model = rng.normal(2 * y)[:, None], eb.MixtureClassifier()
        model.learn_many(X[:300], y[:300])
        errors.append((model.predict_many(X[300:]) != y[300:]).mean())
        shares.append(model.predict_proba_many(X[300:])[:, model.classes.index(True)].mean())
    assert np.mean(errors) < 0.09 and np.mean(shares) == pytest.approx(0.1, abs=0.04)


def test_the_action_has_the_least_expected_cost():
    X, y = corners(400)
    model = eb.MixtureClassifier(REFER)
    assert model.predict_one({"v": 0.0, "u": 0.0}) == "refer"
    model.learn_many(X, some(y, 5))
    line = [{"v": v, "u": 0.0} for v in np.linspace(0, 7, 141)]
    for x in line:
        p = model.predict_proba_one(x)
        costs = {"a": p["b"], "b": p["a"], "refer": 0.2}
        assert model.expected_costs(x) == pytest.approx(costs)
        assert model.predict_one(x) == min(costs, key=costs.get)
    assert set(model.predict_many(line)) == {"a", "b", "refer"}


def test_cost_is_what_was_paid_and_predicted_before_each_label():
    X, y = corners(200)
    model, w = eb.MixtureClassifier(REFER), np.arange(200) % 3 + 1.0
    actions, expected = model.process_many(X, some(y, 4), w, expected=True)
    paid = [REFER.costs[action][label] for action, label in zip(actions, y, strict=True)]
    means = [np.average(np.array(c)[::4], weights=w[::4]) for c in (paid, expected)]
    assert model.cost == pytest.approx((*means, w[::4].sum()))
    model = eb.MixtureClassifier(REFER)
    model.learn_many(X)
    model.label_one({"v": 0.0, "u": 0.0}, "a", action="b")
    assert model.cost == (1.0, 0.5, 1)


def test_batches_act_as_a_loop_does():
    X, y = corners(300)
    loop, batches, actions = eb.MixtureClassifier(), eb.MixtureClassifier(), []
    for x, label in zip(X.to_dict("records"), labels := some(y, 6), strict=True):
        actions.append(loop.predict_one(x))
        loop.learn_one(x, label)
    cuts = [(0, 1), (1, 1), (1, 130), (130, 300)]
    assert [a for i, j in cuts for a in batches.process_many(X[i:j], labels[i:j])] == actions
    assert batches.cost == loop.cost


@pytest.mark.parametrize("kind", KINDS)
def test_saving_pickling_and_cutting_change_nothing(kind, tmp_path):
    X, y = corners(280)
    X.loc[:49, "v"] = np.nan  # a column that appears late
    whole, part = kind(schedule=COARSE), kind(schedule=COARSE)
    teach(whole, X, y)
    teach(part, X[:168], y[:168])
    part.save(tmp_path / "model.json")
    for model in kind.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(part)):
        teach(model, X[168:], y[168:])
        for x in {"v": 3.0, "u": 1.0}, {"u": 2.0, "other": 5.0}:
            assert answer(model, x) == answer(whole, x)
    with pytest.raises(eb.StateError, match=kind.__name__):
        KINDS[KINDS.index(kind) - 1].load(tmp_path / "model.json")


@pytest.mark.parametrize("kind", KINDS)
def test_empty_rows_and_unused_models(kind, tmp_path):
    kind().save(tmp_path / "model.json")
    model = kind.load(tmp_path / "model.json")
    answer(model, {})
    model.learn_one({})
    teach(model, *corners(40))
    model.learn_one({"v": None})
    assert (model.learner.n, model.learner.skipped) == (40, 2)
    for x in {}, {"other": 1.0}, {"v": 1e300, "u": -1e300}:
        values = answer(model, x)
        assert all(0 <= p <= 1 for p in (values.values() if type(values) is dict else [values]))


def test_a_river_detector_is_passed_again_to_load(tmp_path):
    model = eb.MixtureClassifier(REFER, detector=drift.ADWIN())
    teach(model, *corners(50))
    model.save(tmp_path / "model.json")
    with pytest.raises(eb.StateError, match="detector="):
        eb.MixtureClassifier.load(tmp_path / "model.json")
    loaded = eb.MixtureClassifier.load(tmp_path / "model.json", detector=drift.ADWIN())
    assert loaded.loss == REFER and loaded.cost == model.cost


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_come_back_in_kind(frame):
    X, y = corners(100)
    X = frame(X.to_dict("list"))
    if frame is pd.DataFrame:
        X.index = X.index * 2 + 5
    mixed = losses.CostMatrix({0: {0: 0, 1: 1}, 1: {0: 1, 1: 0}, "refer": {0: 0.1, 1: 0.1}})
    classifier, *others = (
        eb.MixtureClassifier(mixed),
        *(kind(schedule=COARSE) for kind in KINDS[1:]),
    )
    labels = some((y == "a").astype(int).tolist(), 3)
    taken = classifier.process_many(X, (pd.Series if frame is pd.DataFrame else pl.Series)(labels))
    assert set(taken) == {0, 1, "refer"}
    for model in others:
        model.learn_many(X)
    clusterer, transformer, detector = others
    results = [taken, classifier.predict_many(X), classifier.predict_proba_many(X)]
    results += [clusterer.predict_many(X), clusterer.predict_proba_many(X)]
    for result in [*results, transformer.transform_many(X), detector.score_many(X)]:
        assert type(result).__module__[:6] == frame.__module__[:6] and len(result) == 100
        assert frame is pl.DataFrame or result.index.equals(X.index)


def test_bad_input_is_refused_whole():
    X, y = corners(60)
    model = eb.MixtureClassifier(REFER)
    model.learn_many(X, some(y, 5))
    before, x = model.to_bytes(), {"v": 1.0, "u": 2.0}
    for call, cause in [
        (lambda: model.learn_one(x, "c"), "prices the labels"),
        (lambda: model.learn_one(x, ["a"]), "hashable"),
        (lambda: model.learn_one(x, "a", w=-1), "weight"),
        (lambda: model.label_one(x, "a", w=math.nan), "weight"),
        (lambda: model.label_one(x, "a", action="wait"), "not one of the actions"),
        (lambda: model.learn_one({"v": "red", "u": 1}, "a"), "not a number"),
        (lambda: model.learn_many([x, x], ["a", "c"]), "row 1"),
        (lambda: model.learn_many([x, {"v": math.inf}], ["a", "b"]), "row 1"),
        (lambda: model.learn_many([x, x], ["a"]), "2 rows but 1 labels"),
        (lambda: losses.CostMatrix({"a": {"a": 0}, "b": {"b": 0}}), "no cost for"),
        (lambda: losses.CostMatrix({"a": {"a": math.nan}}), "finite"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert model.to_bytes() == before


def test_counts_under_their_own_family():
    rng = np.random.default_rng(0)
    high = rng.random(1000) < 0.3
    model = eb.MixtureClassifier(family=families.Poisson())
    model.learn_many(rng.poisson(np.where(high, 12, 2)), some(high.tolist(), 10))
    for count in 2, 6, 12:
        odds = 0.3 * stats.poisson.pmf(count, 12) / (0.7 * stats.poisson.pmf(count, 2))
        assert model.predict_proba_one(count)[True] == pytest.approx(odds / (1 + odds), abs=0.15)


def test_class_names_survive_a_change():
    X, y = corners(1500)
    model = eb.MixtureClassifier()
    model.learn_many(X, some(y, 20))
    later, truth = corners(3000, 1)
    kept = ((later.v > 3.5) | (later.u > 3.5)).to_numpy()  # one group has gone
    with pytest.warns(eb.learner.ChangeWarning):
        model.learn_many(later[kept])
    assert (model.predict_many(later[kept]) == truth[kept]).mean() > 0.97


def test_a_pipeline_with_delayed_labels_beats_naive_bayes():
    def accuracy(model):
        pipeline = (preprocessing.StandardScaler() | model).clone()
        data = datasets.Phishing().take(600)
        return evaluate.progressive_val_score(data, pipeline, metrics.Accuracy(), delay=10).get()

    assert accuracy(eb.MixtureClassifier()) >= accuracy(naive_bayes.GaussianNB())


def test_cluster_ids_persist():
    X, _ = corners(2400)
    model, probes = eb.MixtureClusterer(), [{"v": v, "u": u} for v, u in CORNERS.tolist()]
    model.learn_many(X[:300])
    ids = [model.predict_one(x) for x in probes]
    model.learn_many(X[300:])
    assert [model.predict_one(x) for x in probes] == ids and len(set(ids)) == 4
    for atom, x in zip(ids, probes, strict=True):
        assert model.centers[atom] == pytest.approx(x, abs=0.2)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_threshold_is_a_false_alarm_rate_though_the_family_is_wrong(hidden):
    rng = np.random.default_rng(0)
    X, fresh = rng.standard_t(2, size=(9000, 2)), rng.standard_t(2, size=(40_000, 2))
    model = eb.MixtureAnomalyDetector(schedule=COARSE)
    model.learn_many(X)
    if hidden:
        fresh[:, 0] = np.nan
    scores = model.score_many(fresh)
    for rate in 0.5, 0.1, 0.01:
        assert (scores > 1 - rate).mean() == pytest.approx(rate, abs=4 * math.sqrt(rate / 3000))
    assert 0.999 < model.score_one([0, 1e4]) < model.score_one([0, 1e5])


def test_a_wild_labelled_row_does_no_harm():
    (X, y), (test, truth) = corners(300), corners(300, 1)
    X.loc[50, "v"], X.loc[90, "u"] = 1e99, -1e60
    model = eb.MixtureClassifier()
    model.learn_many(X, some(y, 10))
    assert (model.predict_many(test) == truth).mean() > 0.97


def test_units_change_no_decision():
    X, y = corners(200)
    models = eb.MixtureClassifier(REFER), eb.MixtureClassifier(REFER)
    plain = models[0].process_many(X, some(y, 8))
    assert (models[1].process_many(X * [1e-6, 1e4] + [3, -1e5], some(y, 8)) == plain).all()


def test_a_group_that_no_label_has_reached_is_referred():
    X, y = corners(800)
    unnamed = ((X.v > 3.5) & (X.u > 3.5)).to_numpy()
    model = eb.MixtureClassifier(REFER)
    model.learn_many(X, some(np.where(unnamed, None, y), 50))
    referred = (model.predict_many(X) == "refer").to_numpy()
    assert referred[unnamed].mean() > 0.8 and referred[~unnamed].mean() < 0.1


def test_labels_may_come_before_any_row():
    model = eb.MixtureClassifier()
    model.label_one({"v": 0.0, "u": 0.0}, "a")
    model.label_one({"v": 5.0, "u": 5.0}, "b")
    assert (model.learner.n, model.predict_one({"v": 4.0, "u": 4.0})) == (0, "b")


def test_a_common_class_does_not_push_out_a_rare_one():
    rng = np.random.default_rng(0)
    model = eb.MixtureClassifier(detector=None)
    model.learn_many(rng.normal(size=(5, 2)) + 8, ["rare"] * 5)
    model.learn_many(rng.normal(size=(1500, 2)), ["common"] * 1500)
    assert model.predict_one([8, 8]) == "rare"
    assert len(model._kept()["labels.x"]) < 300


def test_image_segments_with_one_label_in_twenty():
    """A random forest, refitted as the stream grows, pays 0.15 to 0.21 a row."""
    X, y = zip(*datasets.ImageSegments(), strict=True)
    classes = sorted(set(y))
    costs = {action: {label: action != label for label in classes} for action in classes}
    costs["refer"] = dict.fromkeys(classes, 0.3)
    model = eb.MixtureClassifier(losses.CostMatrix(costs))
    actions, expected = model.process_many(list(X), some(y, 20), expected=True)
    paid = np.mean([costs[action][label] for action, label in zip(actions, y, strict=True)])
    assert paid < 0.16 and 1 / 1.5 < expected.mean() / paid < 1.5


@pytest.mark.parametrize("kind", KINDS)
def test_batches_ignore_features_never_learnt(kind):
    X, y = corners(60)
    model = kind(schedule=COARSE)
    names = "predict_proba_many", "transform_many", "score_many"
    many = next(getattr(model, name) for name in names if hasattr(model, name))
    assert len(many(X.assign(note="text"))) == 60
    teach(model, X, y)
    for rows in X[:3].assign(note="text"), pd.DataFrame({"other": [1.0, 2.0]}):
        records = rows.to_dict("records")
        each = [answer(model, x) for x in records]
        each = np.array([list(a.values()) if type(a) is dict else a for a in each])
        for batch in rows, pl.from_dicts(records), records:
            assert np.asarray(many(batch)) == pytest.approx(each)


@pytest.mark.parametrize("kind", KINDS)
def test_no_weight_is_one_and_labels_are_no_weights(kind):
    model, plain = kind(), kind()
    row = [{"v": 1.0, "u": 2.0}] + ["a"] * model._supervised
    model.learn_one(*row, w=None)
    plain.learn_one(*row)
    if model._supervised:
        model.label_one(*row, w=None)
        plain.label_one(*row)
    else:
        with pytest.raises(TypeError):
            model.learn_many(row, [3])
        with pytest.raises(TypeError):
            model.learn_one(*row, 3)
    assert model.to_bytes() == plain.to_bytes()
