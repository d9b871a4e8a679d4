import numpy as np
import pandas as pd
import pytest

import ebayes as eb
from ebayes import families


def test_survey_weights_and_an_infinite_se(spark):
    rng = np.random.default_rng(0)
    x, se = rng.normal(np.repeat([0, 6], 1000)), np.where(np.arange(2000) % 100, 1, np.inf)
    frame = pd.DataFrame({"x": x, "se": se, "w": np.repeat([100.0, 300], 1000)})
    df, blank = spark.createDataFrame(frame), eb.Learner(families.NormalMeans(), frequencies=False)
    learner = eb.spark.fit(df, blank, w="w", se="se")
    assert (learner.n, learner.skipped) == (1980, 20)
    assert sorted(learner.steps[-1].best.weights) == pytest.approx([0.25, 0.75], abs=0.01)
    first = eb.spark.apply(df, learner, se="se").where("se > 1").first()
    assert first.action == pytest.approx(learner.predict_one(None))
