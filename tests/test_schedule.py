import math

import numpy as np
import pydantic
import pytest

import ebayes as eb


def test_thresholds_follow_the_formulas():
    for j, delta, n, m in eb.Schedule(delta=lambda j: 0.5 / j).stages(30):
        assert delta == 0.5 / j
        assert n == math.ceil(2 * math.log(2 * j) / delta**2)
        assert m == math.ceil(2 * (1 + (j + 1) * math.log(2)) / delta**2)


def test_geometric_tolerances_follow_their_thresholds():
    stages = eb.Schedule(first=10, ratio=2).stages(12)
    assert [stage.N for stage in stages] == [10 * 2**i for i in range(12)]
    for j, delta, n, m in stages:
        assert delta == pytest.approx(math.sqrt(2 * math.log(2 * j) / n))
        assert m > n


def test_views_widen_the_default_band_and_delay_the_users():
    for one, many in zip(eb.Schedule().stages(9), eb.Schedule().stages(9, 12), strict=True):
        assert many.N == one.N
        assert 12 * 2 * math.exp(-2 * many.N * (many.delta / 2) ** 2) == pytest.approx(1 / many.j)
    assert math.ceil(2 * math.log(24) / 0.01) == eb.Schedule(delta=[0.1]).stages(1, 12)[0].N


def test_thresholds_rise_strictly_whatever_the_tolerances():
    stages = eb.Schedule(delta=[0.1, 0.9, 0.9, 0.05]).stages(9)
    assert len(stages) == 4
    assert np.all(np.diff([(stage.N, stage.M) for stage in stages], axis=0) > 0)


@pytest.mark.parametrize("setting", [{"ratio": 1}, {"first": 0}, {"delta": [-1]}, {"ration": 2}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(pydantic.ValidationError, match=next(iter(setting))):
        eb.Schedule(**setting)


def deviation(u):
    """‖Hₙ − F‖ for each row of uniform draws."""
    u, n = np.sort(u, axis=1), u.shape[1]
    return np.maximum(np.arange(1, n + 1) / n - u, u - np.arange(n) / n).max(axis=1)


@pytest.mark.parametrize("j", [2, 5, 12, 25])
def test_deviations_after_nj_are_as_rare_as_promised(j):
    stage = eb.Schedule().stages(j)[-1]
    u = np.random.default_rng(j).random((20_000, stage.N + 1))
    rate = np.mean(deviation(u) > stage.delta / 2)
    assert 0.3 / j < rate < 1 / j  # the inequality is nearly sharp, so the rate is not idly low


@pytest.mark.parametrize("j", [1, 3, 6])
def test_deviations_at_any_time_after_mj_are_as_rare_as_promised(j):
    stage = eb.Schedule().stages(j)[-1]
    u = np.random.default_rng(j).random((4000, 6 * stage.M))
    worst = np.max([deviation(u[:, :n]) for n in range(stage.M + 1, u.shape[1])], axis=0)
    assert 0 < np.mean(worst > stage.delta / 2) < 2.0**-j


@pytest.mark.parametrize("almost_sure", [False, True])
def test_a_step_runs_exactly_when_the_count_first_exceeds_a_threshold(almost_sure):
    schedule = eb.Schedule(almost_sure=almost_sure, ratio=1.5)
    learner = eb.Learner(schedule=schedule, dependence=None)  # a new regime calls for a step too
    for x in np.random.default_rng(0).normal(size=300).tolist():
        learner.learn_one(x)
    due = [s for s in schedule.stages(20) if (s.M if almost_sure else s.N) < 300]
    expected = [(s.j, (s.M if almost_sure else s.N) + 1, s.delta) for s in due]
    assert [(step.j, step.n, step.delta) for step in learner.steps] == expected


def test_a_heavy_row_runs_one_step_at_the_highest_stage():
    learner = eb.Learner(eb.families.Poisson(), schedule=eb.Schedule(first=10, ratio=2))
    learner.learn_many([1, 2, 0], w=[4, 4, 100])
    assert [(step.j, step.n) for step in learner.steps] == [(4, 108)]
