"""The rules and priors that a model's regret is worked out from."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from ..chain import Chain
from ..data import Array, midpoints, quantiles
from ..decision import Reader
from ..dependence import Markov
from ..methods.hathaway.plausible import Plausible, plausible
from ..prior import Prior
from ..regression.sample import typical
from ..regret import DRAWS, Course, Ledger, Regret, Segment, simulated
from ..step import Step
from .model import Model
from .opening import first_rule, rule_of
from .options import Options

type Truth = Prior | Chain | Mapping[float, Prior | Chain] | None
LEVELS = 16  # of se, exposure or trials
EXACT_ROWS, ROWS = 2**16, 2**12  # of a chain: for a truth, and for an estimate of the past


def regret_of(options: Options, model: Model, n: float, ledger: Ledger, truth: Truth) -> Regret:
    truths: Mapping[float, Prior | Chain]
    truths = truth if isinstance(truth, Mapping) else {} if truth is None else {0: truth}
    starts, reader = sorted(truths), model.reader
    if truth is not None and (not starts or starts[0] > 0):
        raise ValueError(f"the first truth must hold from the count 0; the counts are {starts}")
    for each in truths.values():
        reader = _reader_for(reader, each.prior if isinstance(each, Chain) else each)
    levels = np.array([(reader.family.default_known if reader.family else None) or 1.0])
    if model.current is not None:
        rows = model.family.scorable(model.current.points())
        levels = quantiles(rows.each_known, rows.w, midpoints(LEVELS if np.ptp(rows.known) else 1))

    def known(start: float) -> Prior | Course:
        own = truths[start]
        return simulated(own, levels, EXACT_ROWS) if isinstance(own, Chain) else own

    if isinstance(truth, Mapping):
        segments = [Segment(end, known(start)) for start, end in pairwise(starts) if end <= n]
    else:
        segments = _estimated_segments(model, options.half_life if truth is None else None, levels)
    priors: Sequence[Prior | Course]
    priors, extremes = Plausible()
    if truths:
        priors = [known(starts[len(segments) if isinstance(truth, Mapping) else 0])]
    elif model.current is not None:
        stage = options.schedule.locate(model.size(options, n), model.factor)[0]
        data = model.stage_data(options, stage or options.schedule.stages(1)[0])
        if (regression := model.rule.regression) is not None and model.rule.prior is not None:
            rng, rows = np.random.default_rng(0), typical(model.regressed, ROWS // 4)
            priors = [
                Course(model.rule.prior, None, rows, regression.drawn(rng)) for _ in range(DRAWS)
            ]
        elif model.dependence is not None and (wish := options.wish) and model.best is not None:
            drawn, turns = model.memory.plausible(wish, data)
            priors = [Course(getattr(each, "prior", model.best), each, turns) for each in drawn]
        else:
            priors, extremes = plausible(data, options.method, DRAWS)
    rules = [(s.j, s.n, rule_of(options, s, reader)) for s in model.steps]
    if not rules or model.steps[0].n > model.since:
        rules.insert(0, (0, model.since, first_rule(options, reader)))
    source = "estimated" if truth is None else "exact"
    return Regret(
        source, ledger.realised, model.since, rules, n, priors, levels, segments, extremes
    )


def _reader_for(reader: Reader, truth: Prior) -> Reader:
    if not isinstance(truth, Prior):
        raise TypeError(f"the truth must be a Prior or a Chain, not a {type(truth).__name__}")
    if reader.family is None:
        return Reader(truth.family, truth.dimension)
    if type(truth.family) is not type(reader.family):
        raise ValueError(f"the truth must be of {type(reader.family).__name__}, as the learner is")
    if reader.dimension not in (None, truth.dimension):
        raise ValueError(f"the truth has {truth.dimension} columns, not {reader.dimension}")
    return reader


def _estimated_segments(model: Model, half_life: float | None, levels: Array) -> list[Segment]:
    """Each stretch between changes, or of one half-life, with the last estimate made in it."""
    ends, counts = [change.start for change in model.changes], [step.n for step in model.steps]
    if half_life is not None:
        last = 0.0
        for count in counts:
            if last + half_life <= count <= counts[-1] - half_life:
                ends.append(last := count)
    latest = ((end, bisect_right(counts, end) - 1) for end in sorted(ends))
    return [Segment(end, _believed(model, model.steps[i], levels)) for end, i in latest if i >= 0]


def _believed(model: Model, step: Step, levels: Array) -> Prior | Course:
    """The rows that an earlier level followed are gone, so the latest stand in for them."""
    if step.regression is not None:
        return Course(step.prior, None, typical(model.regressed, ROWS // 4), step.regression)
    if isinstance(markov := step.dependence, Markov):
        return simulated(Chain(markov.prior, markov.transition), levels, ROWS)
    turns = model.memory.turns
    if step.dependence is None or turns is None or turns.missing[len(turns) // 8 :].all():
        return step.prior
    return Course(step.prior, step.dependence, turns)
