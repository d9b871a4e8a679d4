import copy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import APART, COUNTS, PLANE, QUICK, SPARSE, THREE

import ebayes as eb
from ebayes import families, losses

STREAMS = {
    "squared": (THREE, None, None),
    "threshold": (THREE, losses.Threshold(2, miss=5, abstain=0.3), None),
    "median": (THREE, losses.AbsoluteError(), None),
    "counts": (COUNTS, None, None),
    "exposure": (COUNTS, losses.Threshold(2), "exposure"),
    "se": (SPARSE, None, "se"),
    "plane": (PLANE, None, None),
    "clusters": (PLANE, losses.ZeroOne(), None),
}


def stream(name, n, seed, weighted=False):
    truth, loss, keyword = STREAMS[name]
    rng = np.random.default_rng(seed)
    known = rng.uniform(0.5, 2, n) if keyword else None
    given = {keyword: known} if keyword else {}
    if weighted:
        given["w"] = rng.choice([0, 0.3, 1, 1, 1, 2], n)
    return eb.Learner(truth.family, loss, QUICK), truth.sample(n, seed, known), given


def same(a, b):
    if np.asarray(b).dtype.kind == "f":
        np.testing.assert_allclose(np.array(a, float), b, atol=1e-11)
    else:
        assert list(a) == list(b)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", STREAMS)
def test_process_many_equals_a_loop(name, weighted):
    whole, x, given = stream(name, 2500 if weighted else 9000, 0, weighted)
    looped = copy.deepcopy(whole)
    rows = zip(x.tolist(), *(v.tolist() for v in given.values()), strict=True)
    actions = [looped.process_one(v, **dict(zip(given, rest, strict=True))) for v, *rest in rows]
    same(actions, whole.process_many(x, **given))
    assert looped.steps == whole.steps and looped.n == whole.n


@given(
    name=st.sampled_from(list(STREAMS)),
    cuts=st.lists(st.integers(0, 40) | st.integers(0, 5000), max_size=8),
    weighted=st.booleans(),
)
def test_any_cutting_gives_the_same_actions(name, cuts, weighted):
    whole, x, given = stream(name, 5000, len(cuts), weighted)
    cut, actions = copy.deepcopy(whole), []
    for a, b in pairwise([0, *sorted(cuts), len(x)]):
        actions.extend(cut.process_many(x[a:b], **{k: v[a:b] for k, v in given.items()}))
    same(actions, whole.process_many(x, **given))
    assert cut.steps == whole.steps


@settings(max_examples=8)
@given(power=st.integers(-40, 40), shift=st.floats(-1e3, 1e3), seed=st.integers(0, 99))
def test_any_change_of_units_changes_no_decision(power, shift, seed):
    x, scale = THREE.sample(400, seed), 3.0**power
    plain = eb.Learner(schedule=QUICK).process_many(x)
    changed = eb.Learner(schedule=QUICK).process_many((x + shift) * scale)
    np.testing.assert_allclose(changed / scale - shift, plain, atol=1e-6)


def test_predicting_changes_nothing_and_one_seed_gives_one_result():
    x = PLANE.sample(600, 0)
    quiet, asked = eb.Learner(seed=3), eb.Learner(seed=3)
    for part in np.split(x, 6):
        asked.predict_many(x), asked.predict_one({"a": 1, "b": 2}), asked.predict_proba_one(x[0])
        assert np.array_equal(quiet.process_many(part), asked.process_many(part))
    asked.regret()
    assert quiet.to_bytes() == asked.to_bytes()


def test_the_caller_may_reuse_its_array():
    x, kept, reused = THREE.sample(300, 0), eb.Learner(), eb.Learner()
    buffer = np.empty(10)
    for part in x.reshape(-1, 10):
        buffer[:] = part
        kept.learn_many(part), reused.learn_many(buffer)
    assert kept.steps == reused.steps


def test_before_the_first_step_each_row_is_judged_alone():
    assert eb.Learner().process_many([3.5, -1]).tolist() == [3.5, -1]
    assert eb.Learner(families.Poisson()).predict_one(6, exposure=2) == 3
    assert eb.Learner(loss=losses.Threshold(2)).predict_many([1, 3]).tolist() == [0, 1]
    assert eb.Learner().predict_one({"a": 1, "b": 2}) == {"a": 1, "b": 2}


def test_each_step_lies_in_its_compact_set_and_in_the_band():
    x, learner = THREE.sample(3000, 0), eb.Learner()
    learner.learn_many(x)
    for step in learner.steps:
        seen = x[: step.n]
        for prior in (step.best, step.prior):
            mean, sd = prior.theta.T
            total = sd[:, None] ** 2 + sd**2
            shared = np.sqrt(2 * np.outer(sd, sd) / total)
            shared *= np.exp(-((mean[:, None] - mean) ** 2) / (4 * total))
            assert np.all(np.sqrt(1 - shared[np.triu_indices(len(sd), 1)]) >= 1 / step.j)
            assert len(prior) == len(set(prior.ids)) <= step.j
            assert seen.min() - 1e-9 <= mean.min() and mean.max() <= seen.max() + 1e-9
        assert step.accepted and step.distance <= step.delta / 2


def test_ids_persist():
    learner = eb.Learner(loss=losses.ZeroOne())
    x = APART.sample(20_000, 0)
    names = learner.process_many(x)[100:]
    assert len(set(names[x[100:] < 1])) == len(set(names[x[100:] > 5])) == 1
    assert set(learner.predict_proba_one(3.0)) == set(names[-999:])


def test_thyrions_claims():
    policies = [7840, 1317, 239, 42, 14, 4, 4, 1]
    learner = eb.Learner(families.Poisson())
    learner.learn_many(np.random.default_rng(0).permutation(np.repeat(range(8), policies)))
    estimates = learner.predict_many(range(8))
    assert np.all(np.diff(estimates) > 0)
    assert estimates[:2] == pytest.approx([0.168, 0.36], abs=0.02)


BAD = {
    "infinity": (THREE, np.inf, {}, "not finite"),
    "too large": (THREE, 1e200, {}, "too large"),
    "text": (THREE, "x", {}, "not a number"),
    "a vector": (THREE, [1, 2], {}, "2 columns"),
    "negative weight": (THREE, 1.0, {"w": -1}, "weight"),
    "no weight": (THREE, 1.0, {"w": np.nan}, "weight"),
    "negative count": (COUNTS, -1, {}, "support"),
    "fraction": (COUNTS, 1.5, {}, "whole number"),
    "count without exposure": (COUNTS, 2, {"exposure": 0}, "exposure"),
    "negative se": (SPARSE, 1.0, {"se": -1}, "se"),
    "short": (PLANE, [1.0], {}, "1 column"),
    "long": (PLANE, [1.0, 2, 3], {}, "3 columns"),
    "infinite column": (PLANE, [1.0, -np.inf], {}, "not finite"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_row_is_named_and_nothing_is_taken(name):
    truth, row, given, cause = BAD[name]
    learner, x = eb.Learner(truth.family, schedule=QUICK), truth.sample(90, 0).tolist()
    for value in x[:30]:
        learner.process_one(value)
    before = learner.to_bytes()
    with pytest.raises(ValueError, match=cause):
        learner.process_one(row, **given)
    with pytest.raises(ValueError, match=f"row 60: .*{cause}"):
        learner.process_many([*x[30:], row], **{k: [1] * 60 + [v] for k, v in given.items()})
    assert learner.to_bytes() == before


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda learner: learner.process_one(1.0, se=1), "takes no se"),
        (lambda learner: learner.learn_many([1, 2], w=[1]), "each of 2 rows"),
        (lambda learner: learner.learn_many(3.0), "many rows"),
        (lambda learner: learner.learn_many(np.zeros((2, 2, 2))), "shape"),
        (lambda learner: learner.learn_many(np.array([1j])), "real"),
        (lambda learner: learner.learn_one(np.zeros(10**6)), "at most 256 columns"),
        (lambda learner: learner.learn_one(dict.fromkeys(range(10**5), 1)), "at most 256 columns"),
    ],
)
def test_a_bad_call_is_explained(call, cause):
    learner = eb.Learner()
    with pytest.raises(ValueError, match=cause):
        call(learner)
    assert learner.n == 0 and learner.family is None


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: float("nan")])
def test_a_failing_loss_names_the_action_and_nothing_is_taken(fault):
    def cost(action, theta):
        return fault() if action == "go" and theta.mean > 50 else 1.0

    learner = eb.Learner(loss=losses.Custom(cost, actions=["stop", "go"]))
    learner.learn_many(APART.sample(50, 0))
    before = learner.to_bytes()
    with pytest.raises(ValueError, match="action 'go'"):
        learner.process_many([*APART.sample(99, 1), *APART.sample(99, 2) + 100])
    assert learner.to_bytes() == before


def test_a_second_positional_argument_is_not_taken_for_a_weight():
    learner = eb.Learner()
    with pytest.raises(TypeError, match="by name"):
        learner.process_one(1.0, 2.0)
    assert learner.n == 0
