"""Looking among all the rows of a batch for groups that its sample cannot tell apart."""

from dataclasses import replace

import numpy as np

from .. import step
from ..data import BLOCK
from ..fitting import Fits
from ..inference import log_density
from ..step import Lineage, Method, StageData, Step
from ..summary import Sample

PASSES = 3  # over the rows; only one if that finds nothing


def challenged(method: Method, data: StageData, record: Step, whole: Sample) -> Step:
    """`record`, or a step with more atoms if the rivals of its own prove better on all the rows."""
    best, rows, sample = record.best, whole.rows, data.summary.as_sample()
    for _ in range(PASSES):
        order = data.rng.permutation(len(rows))
        for start in range(0, len(rows), sample.batch_size):
            sample = sample.challenged(rows[order[start : start + sample.batch_size]], best)
        if not (sample.rivals and sample.rivals.found()):
            return record
    summary = replace(whole.thinned(best, data.rng), rivals=sample.rivals)
    fits = Fits.of(best.weights, best.theta, record.c or 1.0)
    data = replace(data, summary=summary, fits=fits, settled=True)
    new = step.run(method, data, record.n, "geometric", Lineage())[0]
    more = (new.order - record.order) * (best.dimension + 1)  # a place and a weight for each atom
    parts = (best.family.scorable(rows[i : i + BLOCK]) for i in range(0, len(rows), BLOCK))
    gain = sum((log_density(new.best, part) - log_density(best, part)) @ part.w for part in parts)
    return new if gain > more / 2 * np.log(record.n) > 0 else record
