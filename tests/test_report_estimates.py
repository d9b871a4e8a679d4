"""The picture of shrinkage, and the other pictures under a regression."""

from html import escape

import numpy as np
import pytest
from matplotlib.figure import Figure

import ebayes as eb
from ebayes import families, losses, report

NAME, LEVEL = "<script>$a^{$", "<b>north</b>"
rng = np.random.default_rng(0)
NORTH = rng.random(200) < 0.5
X, FEATURES = rng.normal(rng.normal(6 * NORTH, 0.3)), {NAME: np.where(NORTH, LEVEL, "south")}


def drawn(picture, model, **options):
    return picture(model, Figure().add_subplot(), **options)


def test_a_few_rows_get_a_line_each():
    x, se = [28, 8, None, -3, 7, -1, 1, 18, 12], [15, 10, 1, 16, 11, 9, 11, 10, 18]
    fit = eb.fit(x, families.NormalMeans(), se=se)
    ax, posterior = drawn(report.shrinkage, fit, level=0.8), fit.posterior()
    rows = [int(label.get_text()) - 1 for label in ax.get_yticklabels()]
    bars, raw, shrunk = ax.collections
    assert sorted(rows) == [0, 1, 3, 4, 5, 6, 7, 8]
    np.testing.assert_allclose(raw.get_offsets()[:, 0], posterior.raw[rows])
    np.testing.assert_allclose(shrunk.get_offsets()[:, 0], posterior.mean[rows])
    ends = np.array(bars.get_segments())[..., 0]
    np.testing.assert_allclose(ends, np.transpose(posterior.interval(0.8))[rows])
    with pytest.raises(TypeError, match="no steps"):
        drawn(report.regret, fit)


def test_a_learner_s_rows_are_drawn_with_their_own_features():
    loss = losses.Threshold(3, actions=("keep", "check"))
    budget = eb.Budget(
        eb.Learner(families.NormalMeans(), loss, eb.Schedule(first=40, ratio=2)), "check", 0.1
    )
    budget.process_many(X, features=FEATURES)
    expected = np.column_stack([X, budget.learner.posterior(X, features=FEATURES).mean])
    np.testing.assert_allclose(
        drawn(report.shrinkage, budget).collections[1].get_offsets(), expected
    )
    ax = drawn(report.decisions, budget)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 1], 6 * NORTH, atol=0.7)
    assert "no budget" in ax.texts[0].get_text()
    key = drawn(report.fit, budget).get_legend().get_texts()
    assert [text.get_text() for text in key] == ["rows", "mixture"]  # no value has one action


def test_the_page_of_a_fit_has_its_effects_as_text():
    page = report.html(eb.fit(X, families.NormalMeans(), features=FEATURES))
    assert f"<td>{escape(NAME)}</td><td>{escape(LEVEL)}</td>" in page
    assert "<script" not in page and "<b>" not in page and "BIC" in page
