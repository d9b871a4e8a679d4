"""The classifier's step: more atoms than the likelihood alone would ask for."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from ..data import MAX_ORDER, Rows
from ..fitting import Allocation, expect, maximise, single, started
from ..fitting.geometry import RobustScale, assigned, k_means, sampled
from ..step import Choice, Method, StageData

ROWS_AN_ATOM = 10
MOST_PARAMETERS = 2**16
PASSES = 2  # on a sample of the rows, before one on them all
C, SHRINK = 1e-3, 2.0


class KMeansEM(Method):
    """A few passes of EM from k-means, with an atom for every ten rows, up to `max_order`.

    An atom too many costs a classifier little, and one too few confuses two classes for good.
    """

    max_order: int = Field(default=16, ge=1, le=MAX_ORDER)

    def choose(self, data: StageData) -> Choice:
        problem = replace(data.problem, pseudo_count=1.0)
        rows, size = problem.rows, single(problem, C, SHRINK).theta.size
        order = min(self.max_order, len(rows) // ROWS_AN_ATOM, MOST_PARAMETERS // size)
        sample = sampled(rows, data.rng)
        z = RobustScale.of(sample).filled(sample)
        group = assigned(z, k_means(z, order))
        w = np.full(len(z), min(1.0, rows.w.sum() / len(z)))
        few = replace(
            problem, rows=Rows(sample.reshape(-1, *rows.x.shape[1:]), w=w), resolution=0.0
        )
        resp = (group == np.unique(group)[:, None]) * w
        theta = single(few, C, SHRINK).theta.repeat(len(resp), axis=0)
        fits = started(few, [Allocation(theta, resp, C, SHRINK)])
        for part in [few] * PASSES + [problem]:
            fits = maximise(part, fits, expect(part, fits).resp)
        return data.choice(*fits.member(0), c=C)
