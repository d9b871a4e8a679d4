"""The rules and priors that a model's regret is worked out from."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ..data import midpoints, quantiles
from ..decision import Reader
from ..methods.hathaway.plausible import Plausible, plausible
from ..prior import Prior
from ..regret import DRAWS, Ledger, Regret, Segment
from .model import Model
from .opening import first_rule, rule_of
from .options import Options

type Truth = Prior | Mapping[float, Prior] | None
LEVELS = 16  # of se, exposure or trials


def regret_of(options: Options, model: Model, n: float, ledger: Ledger, truth: Truth) -> Regret:
    if isinstance(truth, Mapping):
        starts = sorted(truth)
        if not starts or starts[0] > 0:
            raise ValueError(f"the first truth must hold from the count 0; the counts are {starts}")
        segments = [Segment(end, truth[start]) for start, end in pairwise(starts) if end <= n]
        truth = truth[starts[len(segments)]]
    else:
        segments = _estimated_segments(model, options.half_life if truth is None else None)
    reader, (priors, extremes) = model.reader, Plausible()
    if truth is not None:
        reader, priors = _reader_for(reader, truth), [truth]
    elif model.current is not None:
        stage = options.schedule.locate(model.size(options, n), model.factor)[0]
        data = model.stage_data(options, stage or options.schedule.stages(1)[0])
        priors, extremes = plausible(data, options.method, DRAWS)
    levels = np.array([(priors[0].family.default_known if priors else None) or 1.0])
    if model.current is not None:
        rows = model.family.scorable(model.current.points())
        levels = quantiles(rows.each_known, rows.w, midpoints(LEVELS if np.ptp(rows.known) else 1))
    rules = [(s.j, s.n, rule_of(options, s, reader)) for s in model.steps]
    if not rules or model.steps[0].n > model.since:
        rules.insert(0, (0, model.since, first_rule(options, reader)))
    source = "estimated" if truth is None else "exact"
    return Regret(
        source, ledger.realised, model.since, rules, n, priors, levels, segments, extremes
    )


def _reader_for(reader: Reader, truth: Prior) -> Reader:
    if reader.family is None:
        return Reader(truth.family, truth.dimension)
    if type(truth.family) is not type(reader.family):
        raise ValueError(f"the truth must be of {type(reader.family).__name__}, as the learner is")
    if reader.dimension not in (None, truth.dimension):
        raise ValueError(f"the truth has {truth.dimension} columns, not {reader.dimension}")
    return reader


def _estimated_segments(model: Model, half_life: float | None) -> list[Segment]:
    """Each stretch between changes, or of one half-life, with the last estimate made in it."""
    ends, counts = [change.start for change in model.changes], [step.n for step in model.steps]
    if half_life is not None:
        last = 0.0
        for count in counts:
            if last + half_life <= count <= counts[-1] - half_life:
                ends.append(last := count)
    latest = ((end, bisect_right(counts, end) - 1) for end in sorted(ends))
    return [Segment(end, model.steps[i].prior) for end, i in latest if i >= 0]
