"""Which rules are open, and the opening of each: from a step, from a start, or from first rows."""

from dataclasses import replace

import numpy as np

from ..data import Array, Rows
from ..decision import Reader, Rule
from ..decision.places import own
from ..families import Family
from ..inference import Opening, opening_of
from ..methods import Hathaway
from ..prior import Prior
from ..step import Step
from ..summary import Summary
from ..summary.ties import LEAST_SPIKE_ROWS
from .options import Options

PERIOD = 4  # stages; an opening that stands is weighed again once in so many
SETTLED = 0.02  # the weight beside the atoms, below which it may stand


def opened(options: Options, step: Step, summary: Summary, last: Step | None = None) -> Step:
    """With the opening of its Gₙ, which was fitted to this summary. `last` is the step before."""
    if not options.open:
        return step
    if last and last.opening and _stands(step, last):
        return replace(step, opening=replace(last.opening, n=summary.n))
    opening = opening_of(step.prior, step.best, rows := summary.points(), step.resolution)
    exact = _exact(options, step.prior, rows, opening.known or 1.0)
    return replace(step, opening=replace(opening, exact=exact))


def rule_of(options: Options, step: Step, reader: Reader) -> Rule:
    given = step.resolution, step.opening, step.dependence, None, step.regression
    return Rule(step.prior, options.loss, reader, *given)


def first_rule(options: Options, reader: Reader, rows: Rows | None = None) -> Rule:
    """Before any step, after these rows."""
    start, opening = options.method.initial, None
    if isinstance(method := options.method, Hathaway) and options.open:
        opening = Opening()
        if start is not None:
            n = method.start_rows
            opening = Opening(n, novel=1 / (n + 2), exact=_exact(options, start, None, 1.0))
        elif rows is not None and reader.family is not None:
            guess, known = _guess(reader.family, rows), rows.typical_known() or 1.0
            opening = Opening(float(rows.w.sum()), known, guess=guess)
    return Rule(start, options.loss, reader, 0.0, opening)


def _stands(step: Step, last: Step) -> bool:
    """Can the weights wait? They move slowly while the same atoms explain nearly every row."""
    assert last.opening is not None
    same = last.j < step.j and sorted(step.best.ids) == sorted(last.best.ids) and step.accepted
    return same and step.j % PERIOD > 0 and last.opening.novel + last.opening.between < SETTLED


def _guess(family: Family, rows: Rows) -> Prior:
    """One atom with the rows' mean and variance."""
    seen, n = ~np.isnan(rows.columns), rows.w.sum()
    x, total = np.where(seen, rows.columns, 0), np.maximum(rows.w @ seen, 1e-9 * n)
    mean, known = rows.w @ x / total, float(rows.w @ rows.each_known / n)
    sd = np.sqrt(rows.w @ np.square((x - mean) * seen) / np.maximum(total - 1, total / 2))
    shape = (1, *rows.x.shape[1:])
    theta = own(family, Rows.of(mean.reshape(shape), known), sd.reshape(shape), 1)[0]
    return Prior.of(family, np.ones(1), theta)


def _exact(options: Options, prior: Prior, rows: Rows | None, known: float) -> tuple[int, ...]:
    """The ids of the atoms that the user has fixed, and of those that sit on a spike."""
    family, exact = prior.family, np.zeros(len(prior), bool)
    for fields in options.method.fixed if isinstance(options.method, Hathaway) else ():
        pins: Array = family.partial(**fields)
        given = ~np.isnan(pins)
        exact |= (prior.theta[:, given] == pins[given]).all(axis=1) & given.any()
    if rows is not None and (tied := (rows.w >= LEAST_SPIKE_ROWS) & family.can_spike(rows.x)).any():
        centres = family.centre(prior.theta, known).reshape(len(prior), -1)
        values = {
            tuple(row)
            for row in rows.columns[
                tied & (rows.w > 0.5 * rows.w.sum() * prior.weights.min())
            ].tolist()
        }
        exact |= [tuple(centre) in values for centre in centres.tolist()]
    return tuple(np.array(prior.ids)[exact].tolist())
