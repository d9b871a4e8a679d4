import copy
import json
import multiprocessing
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ebayes as eb
from ebayes import families, losses
from ebayes.data.settings import MAX_STATE_BYTES
from ebayes.methods.hathaway.method import Hathaway
from ebayes.state import Envelope, files

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COARSE = eb.Schedule(ratio=2)
N, CHANGE = 5600, 5000  # past the first thinning of a sample, and then a change


def stream(kind):
    rng = np.random.default_rng(0)
    means = rng.choice([0.0, 5.0], N) + 3 * (np.arange(N) >= CHANGE)
    if kind == "eight":
        return None, rng.normal(means[:, None], 1, (N, 8)), {}
    if kind == "se":
        se = rng.uniform(0.5, 2, N)
        return families.NormalMeans(), rng.normal(means, se), {"se": se}
    if kind == "exposure":
        exposure = rng.uniform(1, 3, N)
        return families.Poisson(), rng.poisson((means + 1) * exposure), {"exposure": exposure}
    return None, rng.normal(means), {}


def run(learner, kind, start, stop):
    _, x, known = stream(kind)
    return learner.process_many(x[start:stop], **{k: v[start:stop] for k, v in known.items()})


@cache
def unbroken(kind):
    learner = eb.Learner(stream(kind)[0], schedule=COARSE)
    actions = run(learner, kind, 0, N)
    assert len(learner.changes) == 1
    return actions, learner.to_bytes()


def young(rows=300, **options):
    learner = eb.Learner(schedule=COARSE, **options)
    run(learner, "one", 0, rows)
    return learner


# Going on


@pytest.mark.parametrize("kind", ["one", "eight", "se", "exposure"])
@settings(max_examples=2)
@given(st.lists(st.integers(0, N), min_size=3, max_size=8))
@example([0, 1, 4, 5, 127, 128, 2048, 4096, 4097, CHANGE + 20, CHANGE + 56, CHANGE + 300])
def test_a_loaded_learner_goes_on_bit_for_bit_from_any_row(kind, stops):
    learner, actions = eb.Learner(stream(kind)[0], schedule=COARSE), []
    for start, stop in zip([0, *sorted(stops)], [*sorted(stops), N], strict=True):
        if start < stop:
            actions.append(run(learner, kind, start, stop))
        learner = eb.Learner.from_bytes(learner.to_bytes())
    assert learner.to_bytes() == unbroken(kind)[1]
    np.testing.assert_allclose(np.concatenate(actions), unbroken(kind)[0], 1e-12, 1e-12)


@pytest.mark.parametrize("kind", ["one", "eight", "se"])
def test_every_kind_of_copy_acts_the_same_row_by_row(kind, tmp_path):
    family, x, known = stream(kind)
    rows = [(x[i].tolist(), {k: v[i] for k, v in known.items()}) for i in range(N)]
    learner = eb.Learner(family, schedule=COARSE)
    run(learner, kind, 0, CHANGE - 100)
    for row, own in rows[CHANGE - 100 : CHANGE + 10]:
        learner.process_one(row, **own)
    learner.save(tmp_path / "state")
    copies = [eb.Learner.load(tmp_path / "state"), pickle.loads(pickle.dumps(learner))]
    actions = []
    for each in (*copies, copy.deepcopy(learner), copy.copy(learner), learner):
        actions.append([each.process_one(row, **own) for row, own in rows[CHANGE + 10 :]])
        assert np.array_equal(actions[-1], actions[0])
        assert each.to_bytes() == unbroken(kind)[1]


def test_settings_names_and_counts_come_back():
    start = eb.Prior(families.MultivariateNormal(), [1.0], ids=[7], mean=[0, 0], cov=np.eye(2))
    method = Hathaway(start=start, fixed=[{"mean": np.zeros(2)}])
    detector = eb.drift.TwoSample(false_alarms=0.2)
    learner = eb.Learner(schedule=COARSE, seed=3, method=method, half_life=50, detector=detector)
    learner.learn_many([{"a": a, (1, "b"): b} for a, b in stream("eight")[1][:40, :2]] + [None])
    learner.record({"a": 0.0}, [0.0, 0.0], 2.0)
    loaded = eb.Learner.from_bytes(learner.to_bytes())
    assert loaded.to_bytes() == learner.to_bytes()
    assert (loaded.options.method.start, loaded.options.detector) == (start, detector)
    assert (loaded.n, loaded.skipped, loaded.regret().realised.paid) == (40, 1, 2.0)
    assert loaded.predict_one({"a": 1.0}) == learner.predict_one({"a": 1.0})
    assert loaded.merge(learner).n == 80


def test_the_users_code_is_named_and_never_stored():
    def my_cost(action, theta):
        return (theta.mean > 2) != action

    loss = losses.Custom(my_cost, actions=[False, True])
    data = young(loss=loss).to_bytes()
    with pytest.raises(eb.StateError, match=r"my_cost.*loss="):
        eb.Learner.from_bytes(data)
    assert eb.Learner.from_bytes(data, loss=loss).predict_many([0, 5]).tolist() == [False, True]
    with pytest.raises(eb.StateError, match="not the saved schedule"):
        eb.Learner.from_bytes(data, loss=loss, schedule=eb.Schedule())


@pytest.mark.parametrize("detector", [eb.drift.DEFAULT, None])
def test_single_rows_fill_the_buffer_at_the_same_counts(detector):
    x = np.random.default_rng(0).normal(size=14_000)
    whole, singly = (eb.Learner(schedule=COARSE, detector=detector) for _ in range(2))
    actions = [singly.process_one(row) for row in x.tolist()]
    np.testing.assert_allclose(actions, whole.process_many(x), 1e-12, 1e-12)
    assert singly.to_bytes() == whole.to_bytes()


# Files


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: pickle.dumps([1]), "not JSON"),
        (lambda data: b"[" * 100_000, "not JSON"),
        (lambda data: b"[1]", "not a saved ebayes learner"),
        (lambda data: data.replace(b'"n":300.0', b'"n":301.0'), "edited"),
        (lambda data: data.replace(b'"version":2', b'"version":3'), "newer release.*version 3"),
    ],
)
def test_a_bad_file_gets_an_error_that_names_the_cause(damage, cause, tmp_path):
    (tmp_path / "state").write_bytes(damage(young(300).to_bytes()))
    with pytest.raises(eb.StateError, match=cause):
        eb.Learner.load(tmp_path / "state")


def test_a_note_travels_under_the_checksum():
    learner = young(20)
    data = Envelope.of(learner, {"line": 21}).to_bytes()
    assert Envelope.from_bytes(data).note == {"line": 21}
    assert eb.Learner.from_bytes(json.dumps(json.loads(data), indent=1).encode()).n == 20
    with pytest.raises(eb.StateError, match="edited"):
        Envelope.from_bytes(data.replace(b'"line":21', b'"line":22'))


def test_the_size_limit_holds_both_ways(tmp_path, monkeypatch):
    path, learner = tmp_path / "state", young(20)
    with path.open("wb") as file:
        file.truncate(MAX_STATE_BYTES + 1)  # sparse
    with pytest.raises(eb.StateError, match="the limit"):
        eb.Learner.load(path)
    learner.save(path)
    monkeypatch.setattr(files, "MAX_STATE_BYTES", path.stat().st_size)
    with pytest.raises(eb.StateError, match="the limit"):
        young(300).save(path)
    assert eb.Learner.load(path).n == 20


def test_saving_keeps_links_and_permissions_and_leaves_no_draft(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    young(20).save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, real] and eb.Learner.load(real).n == 20


def save_for_ever(learner, path):
    while True:
        learner.save(path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of forking
def test_a_kill_during_save_leaves_a_whole_file(tmp_path):
    path, earlier, later = (
        tmp_path / "state",
        young(20),
        eb.Learner.from_bytes(unbroken("eight")[1]),
    )
    caught_writing = 0
    for _ in range(50):
        earlier.save(path)
        child = multiprocessing.get_context("fork").Process(
            target=save_for_ever, args=(later, path)
        )
        child.start()
        deadline = time.monotonic() + 10
        while not any(tmp_path.glob(".*.tmp")) and time.monotonic() < deadline:
            pass
        child.kill()
        child.join()
        assert eb.Learner.load(path).n in (20, N)
        for draft in tmp_path.glob(".*.tmp"):
            caught_writing += 1
            draft.unlink()
        if caught_writing >= 5:
            break
    assert caught_writing >= 5


# Failures and threads


class Failing(Hathaway):
    failures: ClassVar = []

    def choose(self, data):
        choice = super().choose(data)
        if self.failures:
            raise self.failures.pop()
        return choice


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize("start", [500, CHANGE], ids=["step", "alarm"])
def test_a_failure_in_a_step_leaves_the_rule_and_the_rows(failure, singly, start):
    learner, x = young(start, method=Failing()), stream("one")[1]
    steady = copy.copy(learner)
    Failing.failures.append(failure)
    with pytest.raises(failure):
        for part in x[start:].tolist() if singly else [x[start:]]:
            rule, before = learner.rule, copy.copy(learner)
            (learner.process_one if singly else learner.process_many)(part)
    assert learner.rule is rule and learner.to_bytes() == before.to_bytes()
    learner.learn_many(x[learner.n : start + 400])
    steady.learn_many(x[start : start + 400])
    assert learner.to_bytes() == steady.to_bytes()


def test_other_threads_predict_with_whole_rules_while_one_learns():
    learner, done = young(100), False
    rules = {learner.rule}

    def predict():
        answers = set()
        while not done:
            answers.update([learner.predict_one(2.0), learner.predict_many([2.0]).item()])
            assert sum(learner.predict_proba_one(2.0).values()) == pytest.approx(1)
            time.sleep(1e-4)
        return answers

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(predict) for _ in range(2)]
        try:
            for x in stream("one")[1][100:].tolist():
                learner.process_one(x)
                rules.add(learner.rule)
        finally:
            done = True
            sys.setswitchinterval(interval)
    possible = np.array([rule.predict_one(2.0) for rule in rules])
    answers = set().union(*(reader.result() for reader in readers))
    assert len(answers) > 2 and all(np.abs(possible - a).min() < 1e-12 for a in answers)
    assert learner.to_bytes() == unbroken("one")[1]


def test_an_interrupt_while_a_rule_is_compiled_leaves_the_row_unlearnt(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    rng, learner = np.random.default_rng(0), eb.Learner()
    x = rng.normal(rng.choice([0, 4], 4100))
    learner.learn_many(x)
    monkeypatch.setattr("ebayes.decision.rule.cut_points", interrupt)
    with pytest.raises(KeyboardInterrupt):
        learner.process_one(1.0)
    assert learner.n == learner.summary.n == 4100
