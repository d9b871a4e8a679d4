"""What earlier rows say of a row: those of its own unit, and the latest of the whole stream.

A history is Σwy and Σw, faded at several rates. It is kept as if each row had had the features of
the last, so that it stays true while the features' effects are still being learnt.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import TINY, Array, Rows
from ..dependence.level import positions
from ..families import Family
from .laws import LAWS
from .terms import Term, each_at, inputs_of
from .units import MOST_UNITS, Layer, Units, ordered

DECAYS = np.array([0.0, 0.7, 0.95, 1.0])  # from one row to the next
SWEEPS = 8  # times that the cap on units is enforced, in as many rows as it allows units
LAGS = len(DECAYS) + 1  # for each history and column


@dataclass(frozen=True, eq=False)
class Baseline:
    """What the features alone predict, against which a history is judged."""

    family: Family
    centre: Array  # (d,), on the family's own scale
    fences: Array  # (2, d): no row counts as lying beyond them
    terms: tuple[Term, ...] = ()
    worths: Array | None = None  # (2, DECAYS): the Σw at which a history is half believed

    def offsets(self, inputs: Array) -> Array:
        return sum((each[0] for each in each_at(self.terms, inputs)), np.zeros(len(inputs)))

    def moved(self, sums: Array, shifts: Array) -> Array:
        """Sums (m, ..., 2, d), had each row's t been so much higher."""
        if not self.terms:
            return sums
        law, shifts = LAWS[type(self.family)], shifts.reshape(-1, *[1] * (sums.ndim - 2))
        usual = float(law.link.mean(self.centre[0]))
        return np.stack(law.moved(sums[..., 0, :], sums[..., 1, :], shifts, usual), axis=-2)

    def usual(self, inputs: Array) -> Array:
        """(m, d): each row's mean, by its features alone."""
        law, t = LAWS.get(type(self.family)), self.centre + self.offsets(inputs)[:, None]
        return t if law is None else law.mean(t)

    def doubts(self, usual: Array, worths: Array) -> Array:
        """The worths for rows of these means. A rate of 0.01 needs more exposure than one of 1."""
        law = LAWS.get(type(self.family))
        if law is None or not law.counts:
            return worths
        return worths * (law.slope(law.link.mean(self.centre)) / law.slope(usual))

    def lags(self, history: Array, inputs: Array) -> Array:
        """(m, 2 × LAGS × d): each credibility estimate less the usual, then the log doubt left."""
        assert self.worths is not None
        law, usual = LAWS.get(type(self.family)), self.usual(inputs)[:, None, None]
        doubts = self.doubts(usual, self.worths[..., None])
        total, weight = history[..., 0, :], history[..., 1, :]
        estimate = usual + (total - weight * usual) / (weight + doubts)
        if law is not None:
            estimate, usual = law.place(estimate), law.place(usual)
        left = np.log(doubts / (weight + doubts))[:, :, -1:]
        return np.concatenate([estimate - usual, left], axis=2).reshape(len(history), -1)


@dataclass(frozen=True, eq=False)
class Histories:
    """A unit's line is the count when it was last seen, its sums, and its last row's inputs."""

    most: int = MOST_UNITS
    age: int | None = None  # rows, after which a unit that has not been seen is forgotten
    in_order: bool = False  # have the stream's latest rows a say?
    units: Units = Units()
    recent: Array | None = None  # the stream's own line
    n: int = 0

    def placed(self, family: Family, rows: Rows, baseline: Baseline | None) -> Rows:
        """With their histories, were each the next row."""
        return self._run(family, rows, baseline, learn=False)[0]

    def after(self, family: Family, rows: Rows, base: Baseline | None) -> tuple[Rows, Histories]:
        """With their histories as they come in turn; and the histories after them."""
        period, parts, now, start = max(self.most // SWEEPS, 1), [], self, 0
        while start < len(rows) or not parts:
            if not now.n % period:  # at fixed counts, however the rows are cut
                now = replace(now, units=now.units.latest(now.most - period))
            end = start + min(period - now.n % period, 2**15)
            part, now = now._run(family, rows[start:end], base, learn=True)
            parts.append(part)
            start = end
        return Rows.join(parts), now

    def _run(
        self, family: Family, rows: Rows, baseline: Baseline | None, learn: bool
    ) -> tuple[Rows, Histories]:
        m, d, inputs = len(rows), rows.columns.shape[1], inputs_of(family, rows)
        shape, now = (len(DECAYS), 2, d), replace(self, n=self.n + len(rows))
        history, size = np.zeros((m, 2, *shape)), 1 + math.prod(shape)
        width, counts = size + inputs.shape[1], self.n + np.arange(m) * learn
        own = _sums(family, rows, baseline) if learn else None
        if rows.unit is not None and len(index := np.flatnonzero(rows.unit[:, 0] > 0)):
            index = index[ordered(rows.unit[index]).argsort(kind="stable")]
            keys, seen = rows.unit[index], counts[index]
            first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1)) | (not learn)
            starts, age = first.copy(), self.age or math.inf
            starts[1:] |= seen[1:] - seen[:-1] > age
            lines = np.full((starts.sum(), width), np.nan)
            lines[first[starts]] = self.units.lines(keys[first], width)
            lines[seen[starts] - lines[:, 0] > age] = np.nan
            inputs[index] = _carried(inputs[index], starts, lines[:, size:])
            run = _Run(baseline, inputs[index], starts, lines, shape)
            history[index, 0], after = run.through(None if own is None else own[index])
            if learn:
                last = np.append(first[1:], True)
                lines = np.column_stack([seen[last], after[last], inputs[index[last]]])
                now = replace(now, units=self.units.plus(Layer(keys[last], lines)))
        if self.in_order and m:
            starts, line = (np.arange(m) == 0) | (not learn), np.full(width, np.nan)
            if self.recent is not None:
                line[: len(self.recent)] = self.recent[:width]
            run = _Run(baseline, inputs, starts, np.tile(line, (starts.sum(), 1)), shape)
            history[:, 1], after = run.through(own)
            now = replace(now, recent=np.concatenate([[0], after[-1], inputs[-1]]))
        if self.age is not None and learn:
            now = replace(
                now, units=replace(now.units, since=max(now.units.since, now.n - self.age))
            )
        known = rows.known
        if family.known is not None and (absent := np.isnan(rows.columns).all(axis=1)).any():
            known = np.where(absent, np.exp(inputs[:, 0]), known)
        return replace(rows, known=known, features=inputs[:, 1:], unit=None, history=history), now

    def joined(self, others: Sequence[Histories], d: int) -> Histories:
        """Of streams side by side. A unit that is in several has the sums of them all."""
        now, sums = self, slice(1, 1 + 2 * len(DECAYS) * d)
        for other in others:
            for keys, lines in other.units.whole.layers:
                lines = lines.copy()
                lines[:, 0] += now.n
                lines[:, sums] += np.nan_to_num(now.units.lines(keys, sums.stop)[:, sums])
                now = replace(now, units=now.units.plus(Layer(keys, lines)))
            now = replace(now, n=now.n + other.n, recent=now.recent if now.n else other.recent)
        return replace(now, units=now.units.latest(now.most - max(now.most // SWEEPS, 1)))

    def recoded(self, recode: Any, d: int) -> Histories:
        """With the features of each line passed through `recode`."""
        size = 2 + 2 * len(DECAYS) * d

        def new(lines: Array) -> Array:
            return np.hstack([lines[:, :size], recode(lines[:, size:])])

        layers = tuple(Layer(keys, new(lines)) for keys, lines in self.units.layers)
        recent = None if self.recent is None else new(self.recent[None])[0]
        return replace(self, units=replace(self.units, layers=layers), recent=recent)


@dataclass(frozen=True)
class _Run:
    """Rows in groups. Each group starts from a line, which is NaN if there is none."""

    baseline: Baseline | None
    inputs: Array
    starts: Array
    lines: Array
    shape: tuple[int, ...]

    def through(self, own: Array | None) -> tuple[Array, Array]:
        """The sums before each row, and, flattened, after it."""
        size, base = 1 + math.prod(self.shape), self.baseline
        first = np.nan_to_num(self.lines[:, 1:size]).reshape(-1, *self.shape)
        if base is not None:  # they add up as the sums of a row with average features
            offsets = base.offsets(self.inputs)
            first = base.moved(first, -base.offsets(self.lines[:, size:]))
            own = None if own is None else base.moved(own, -offsets)
        before = after = first
        if own is not None:
            kept = np.where(own[:, None, 1:] > 0, DECAYS[:, None, None], 1.0)
            after = own[:, None] + np.zeros(self.shape)
            after[self.starts] += kept[self.starts] * first
            kept[self.starts] = 0
            _scan(kept, after)
            before = np.roll(after, 1, axis=0)
            before[self.starts] = first
        if base is not None:
            before, after = base.moved(before, offsets), base.moved(after, offsets)
        return before, after.reshape(len(after), -1)


def _sums(family: Family, rows: Rows, baseline: Baseline | None) -> Array:
    """(m, 2, d): each row's own."""
    law, y = LAWS.get(type(family)), positions(family, rows)
    weight = (rows.w * (law.weight(rows.known) if law else 1.0))[:, None] + 0 * y
    y = y if baseline is None else y.clip(*baseline.fences)
    return np.nan_to_num(np.stack([weight * y, weight], axis=1))


def _scan(kept: Array, sums: Array) -> None:
    """sums[i] += kept[i] × sums[i − 1] in turn, by doubling. Both arrays are overwritten."""
    step = 1
    while kept[step:, -1].any():
        sums[step:] += kept[step:] * sums[:-step]
        kept[step:] *= kept[:-step]
        kept[kept < TINY] = 0  # or they would be slow subnormals
        step *= 2


def _carried(inputs: Array, starts: Array, stored: Array) -> Array:
    """A row with no features has its unit's last ones; likewise its se, exposure or trials."""
    inputs, rows = inputs.copy(), np.arange(len(inputs))
    for part in slice(1), slice(1, None):
        given = ~np.isnan(inputs[:, part]).all(axis=1)
        if not given.all():
            inputs[starts & ~given, part] = stored[~given[starts], part]
            inputs[:, part] = inputs[np.maximum.accumulate(rows * (given | starts)), part]
    return inputs
