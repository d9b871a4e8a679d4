"""A regression and the histories for one row, without NumPy's overhead.

The sums are worked out in the same order as for many rows, so that they agree to the last digit.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from .history import DECAYS, Baseline, Histories, head_of
from .laws import LAWS
from .regression import DOUBT, LOGITS, SHIFT, WIDTH, Regression
from .terms import Term

type Sums = list[tuple[float, float]]  # Σwy and Σw, for each decay
type Parts = list[tuple[float, Any, Any]]  # of a belief: odds, mean and sd
type Believed = Callable[[float, float, Sequence[float], Sequence[Sums]], Parts | None]
NO_SUMS: Sums = [(0.0, 0.0)] * len(DECAYS)
HEAD, RATES = head_of(1), DECAYS.tolist()


def after_one(
    histories: Histories,
    baseline: Baseline,
    inputs: list[float],
    key: complex | None,
    row: tuple[float, float] | None,
) -> tuple[list[Sums], Histories]:
    """A row's two histories; and with the row's value and known, the histories after it."""
    law, offset_of, (low, high), usual = _prepared(baseline)
    offset, n, own = offset_of(inputs), histories.n, None

    def moved(sums: Sums, shift: float) -> Sums:
        return [law.moved(*each, shift, usual) for each in sums] if shift else sums

    if row is not None:
        weight, y = law.weight(row[1]), row[0] / row[1] if law.counts else row[0]
        (own,) = moved([(weight * min(max(y, low), high), weight)], -offset)

    def through(line: list[float] | None, seen: float) -> tuple[Sums, list[float]]:
        sums = NO_SUMS
        if line is not None:
            sums = list(zip(line[2:HEAD:2], line[3:HEAD:2], strict=True))
            sums = moved(sums, line[1] - offset_of(line[HEAD:]))
        after = [seen, offset]
        for rate, (total, weight) in zip(RATES, sums, strict=True) if own else ():
            after += rate * total + own[0], rate * weight + own[1]  # type: ignore[index]
        return moved(sums, offset), after + inputs

    found, units, recent = [NO_SUMS, NO_SUMS], histories.units, histories.recent
    if key is not None:
        found[0], line = through(units.line(key), n)
        units = units.plus_one(key, line) if own else units
    if histories.in_order:
        found[1], line = through(None if recent is None else recent.tolist(), 0.0)
        recent = np.array(line) if own else recent
    if own and histories.age is not None:
        units = replace(units, since=max(units.since, n + 1 - histories.age))
    return found, Histories(histories.most, histories.age, histories.in_order, units, recent, n + 1)


def believing(regression: Regression) -> Believed:
    """From a row, its known, its inputs and its histories. It gives None for a surprise."""
    law, frame, baseline = regression.law, regression.frame, regression.baseline
    assert baseline is not None
    terms, lags = (
        [(t.column, _lookup(t)) for t in ts] for ts in (regression.terms, regression.lags)
    )
    parts = np.vstack([regression.parts, regression.errors[0] ** 2]).T.tolist()
    offset_of, centre, slopes = (
        _prepared(baseline)[1],
        baseline.centre.item(),
        regression.lag_slopes,
    )
    mean_of, place_of = law.link.on_floats
    usual_slope, sharp, widest = (
        law.slope(mean_of(centre)),
        regression.sharp,
        math.log(frame.widest),
    )
    worths, slopes = [] if baseline.worths is None else baseline.worths.tolist(), slopes.tolist()
    log_wild = math.log(frame.wild / (1 - frame.wild))

    def lagged(
        inputs: Sequence[float], history: Sequence[Sums], own: float
    ) -> tuple[list[float], float]:
        usual, values, gain = mean_of(centre + offset_of(inputs)), [], 0.0
        scale, place = usual_slope / law.slope(usual) if law.counts else 1.0, place_of(usual)
        for sums, each, by in zip(history, worths, slopes, strict=True):
            for (total, weight), worth, rate, slope in zip(sums, each, RATES, by, strict=True):
                doubt = worth * scale
                values.append(place_of(usual + (total - weight * usual) / (weight + doubt)) - place)
                gain += slope * own / (own + doubt + rate * weight)
            values.append(math.log(doubt / (weight + doubt)))
        return values, min(max(gain, 0.0), 0.98)

    def believed(
        x: float, known: float, inputs: Sequence[float], history: Sequence[Sums]
    ) -> Parts | None:
        tables, gain = [at(inputs[column]) for column, at in terms], 0.0
        if lags:
            values, gain = lagged(inputs, history, law.weight(known))
            tables += [at(values[column]) for column, at in lags]
        lines = [sum(line) for line in zip(*tables, strict=True)] or [0.0] * (LOGITS + len(parts))
        unsure, y = sum(table[DOUBT] ** 2 for table in tables), x / known if law.counts else x
        found, total = [], 0.0
        for (place, width, logit, error), tilt in zip(parts, lines[LOGITS:], strict=True):
            f = mean_of(place + lines[SHIFT])
            tau = frame.narrowest + math.exp(min(width + lines[WIDTH], widest))
            if sharp:
                share, mean = gain, f + gain * (y - f)
                sd = law.slope(f) * math.sqrt((tau * tau + law.noise(known, f)) * gain * (1 - gain))
            else:
                share, mean, sd = law.updated(x, known, f, tau)
            sd = math.hypot(sd, (1 - share) * law.slope(mean) * math.sqrt(error + unsure))
            total += (odds := math.exp(logit + tilt))
            found.append(
                (math.log(odds) + law.log_density(math, x, known, f, tau), mean, sd, odds * f)
            )
        wild = log_wild + math.log(total) + frame.log_wild(law, x, known) - law.log_base(x, known)
        if (top := max(found)[0]) < wild - 20 or (sharp and top < wild + 3):
            return None
        own = (
            sum(part[3] for part in found) / total
            if sharp and regression.haloed
            else mean_of(law.own(x, known)[0])
        )
        last = math.exp(wild - top), float(own), math.inf
        return [*((math.exp(part[0] - top), *part[1:3]) for part in found), last]

    def guarded(
        x: float, known: float, inputs: Sequence[float], history: Sequence[Sums]
    ) -> Parts | None:
        try:
            return believed(x, known, inputs, history)
        except ArithmeticError, ValueError:  # at the edge of floats, where arrays are clipped
            return None

    return guarded


@lru_cache(16)
def _prepared(
    baseline: Baseline,
) -> tuple[Any, Callable[[Sequence[float]], float], list[float], float]:
    """The law, the offset as a function of the inputs, the fences and the usual mean."""
    law, terms = LAWS[type(baseline.family)], [(t.column, _lookup(t)) for t in baseline.terms]

    def offset_of(inputs: Sequence[float]) -> float:
        offset = 0.0
        for column, at in terms:  # `sum` would keep further digits
            offset += at(inputs[column] if column < len(inputs) else math.nan)[0]
        return offset

    return law, offset_of, baseline.fences[:, 0].tolist(), float(law.link.mean(baseline.centre[0]))


def _lookup(term: Term) -> Callable[[float], list[float]]:
    """`Term.at` for one value."""
    *entries, missing = term.table.T.tolist()
    if term.knots is None:
        return lambda code: missing if code != code else entries[min(int(code), len(entries) - 1)]
    knots = term.knots.tolist()
    slopes = term.slopes.T.tolist()

    def at(value: float) -> list[float]:
        if not knots[0] < value < knots[-1]:
            return missing if value != value else entries[-(value >= knots[-1])]
        past = value - knots[i := bisect(knots, value) - 1]
        return [slope * past + start for slope, start in zip(slopes[i], entries[i])]  # noqa: B905

    return at
