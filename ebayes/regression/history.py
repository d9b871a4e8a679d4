"""What earlier rows say of a row: those of its own unit, and the latest of the whole stream.

A history is Σwy and Σw, faded at several rates. It is kept as if every row had had average
features. When their effects are learnt better, the unit's last features say how to put that right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Array, Rows
from ..dependence.level import positions
from ..families import Family
from .laws import LAWS
from .terms import Term, each_at, inputs_of
from .units import MOST_UNITS, Layer, Units, ordered

DECAYS = np.array([0.0, 0.7, 0.95, 1.0])  # from one row to the next
SWEEPS = 8  # times that the cap on units is enforced, in as many rows as it allows units
NO_UNITS = Units()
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
        if not shifts.any():
            return sums
        law, shifts = LAWS[type(self.family)], shifts.reshape(-1, *[1] * (sums.ndim - 2))
        usual = float(law.link.mean(self.centre[0]))
        both = np.stack(law.moved(sums[..., 0, :], sums[..., 1, :], shifts, usual), axis=-2)
        return np.where(shifts[..., None] == 0, sums, both)

    def usual(self, inputs: Array) -> Array:
        """(m, d): each row's mean, by its features alone."""
        law, t = LAWS.get(type(self.family)), self.centre + self.offsets(inputs)[:, None]
        return t if law is None else law.mean(t)

    def doubts(self, usual: Array, worths: Any) -> Array:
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
        estimate, weight = credible(history, usual, doubts), history[..., 1, :]
        if law is not None:
            estimate, usual = law.place(estimate), law.place(usual)
        left = np.log(doubts / (weight + doubts))[:, :, -1:]
        return np.concatenate([estimate - usual, left], axis=2).reshape(len(history), -1)


@dataclass(frozen=True, eq=False)
class Histories:
    """A unit's line has its last row's count and offset, its sums, and that row's inputs."""

    most: int = MOST_UNITS
    age: int | None = None  # rows, after which a unit that has not been seen is forgotten
    in_order: bool = False  # have the stream's latest rows a say?
    units: Units = NO_UNITS
    recent: Array | None = None  # the stream's own line
    n: int = 0

    @property
    def period(self) -> int:
        """The rows between two sweeps of the units."""
        return self.most // SWEEPS

    def placed(self, family: Family, rows: Rows, baseline: Baseline | None) -> Rows:
        """With their histories, were each the next row."""
        return self._run(family, rows, baseline, learn=False)[0]

    def after(self, family: Family, rows: Rows, base: Baseline | None) -> tuple[Rows, Histories]:
        """With their histories as they come in turn; and the histories after them."""
        period, now, start = self.period, self, 0
        parts: list[Rows] = []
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
        inputs, now = inputs_of(family, rows), replace(self, n=self.n + len(rows))
        history = no_history(rows)
        own, head = _sums(family, rows, baseline) if learn else None, head_of(history.shape[-1])
        if rows.unit is not None and len(index := np.flatnonzero(rows.unit[:, 0] > 0)):
            index = index[ordered(rows.unit[index]).argsort(kind="stable")]
            keys, seen = rows.unit[index], self.n + index * learn
            first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1)) | (not learn)
            starts, age = first.copy(), self.age or math.inf
            starts[1:] |= seen[1:] - seen[:-1] > age
            lines = np.full((starts.sum(), head + inputs.shape[1]), np.nan)
            lines[first[starts]] = self.units.lines(keys[first], lines.shape[1])
            lines[seen[starts] - lines[:, 0] > age] = np.nan
            inputs[index] = _carried(inputs[index], starts, lines[:, head:])
            part = None if own is None else own[index]
            history[index, 0], after = _through(baseline, lines, starts, inputs[index], part)
            if learn:
                after[:, 0], last = seen, np.append(first[1:], True)
                now = replace(now, units=self.units.plus(Layer(keys[last], after[last])))
        if self.in_order and len(rows):
            starts = (np.arange(len(rows)) == 0) | (not learn)
            lines = np.full((starts.sum(), head + inputs.shape[1]), np.nan)
            if self.recent is not None:
                lines[:, : len(self.recent)] = self.recent[: lines.shape[1]]
            history[:, 1], after = _through(baseline, lines, starts, inputs, own)
            now = replace(now, recent=after[-1].copy())
        if self.age is not None and learn:
            since = max(now.units.since, now.n - self.age)
            now = replace(now, units=replace(now.units, since=since))
        known = rows.known
        if family.known is not None and (absent := np.isnan(rows.columns).all(axis=1)).any():
            known = np.where(absent, np.exp(inputs[:, 0]), known)
        return replace(rows, known=known, features=inputs[:, 1:], unit=None, history=history), now

    def joined(self, others: Sequence[Histories], d: int) -> Histories:
        """Of streams side by side. A unit that is in several has the sums of them all."""
        now, sums = self, slice(2, head_of(d))
        for other in others:
            for keys, lines in other.units.whole.layers:
                lines = lines.copy()
                lines[:, 0] += now.n
                lines[:, sums] += np.nan_to_num(now.units.lines(keys, sums.stop)[:, sums])
                now = replace(now, units=now.units.plus(Layer(keys, lines)))
            now = replace(now, n=now.n + other.n, recent=now.recent if now.n else other.recent)
        return replace(now, units=now.units.latest(now.most - now.period))

    def recoded(self, recode: Any, d: int) -> Histories:
        """With the features of each line passed through `recode`."""
        size = head_of(d) + 1

        def new(lines: Array) -> Array:
            return np.hstack([lines[:, :size], recode(lines[:, size:])])

        layers = tuple(Layer(keys, new(lines)) for keys, lines in self.units.settled.layers)
        recent = None if self.recent is None else new(self.recent[None])[0]
        return replace(self, units=Units(layers, self.units.since), recent=recent)


def credible(history: Array, usual: Array, doubts: Array) -> Array:
    """Bühlmann's estimate, between the usual mean and a history's own."""
    total, weight = history[..., 0, :], history[..., 1, :]
    return usual + (total - weight * usual) / (weight + doubts)


def no_history(rows: Rows) -> Array:
    """By row; the unit's or the stream's; decay; Σwy or Σw; and column."""
    return np.zeros((len(rows), 2, len(DECAYS), 2, rows.columns.shape[1]))


def head_of(d: int) -> int:
    """The numbers in a line before its inputs."""
    return 2 + 2 * len(DECAYS) * d


def _through(
    baseline: Baseline | None, lines: Array, starts: Array, inputs: Array, own: Array | None
) -> tuple[Array, Array]:
    """The sums before each row, and the line after it. Each group of rows starts from a line."""
    head, offsets = lines.shape[1] - inputs.shape[1], np.zeros(len(inputs))
    before = after = np.nan_to_num(lines[:, 2:head]).reshape(len(lines), len(DECAYS), 2, -1)
    if baseline is not None:
        offsets, stale = baseline.offsets(inputs), lines[:, 1] - baseline.offsets(lines[:, head:])
        before = after = baseline.moved(before, np.nan_to_num(stale))
        own = None if own is None else baseline.moved(own, -offsets)
    if own is not None:
        before, after = _faded(before, starts, own)
    after = np.column_stack([np.zeros(len(after)), offsets, after.reshape(len(after), -1), inputs])
    return before if baseline is None else baseline.moved(before, offsets), after


def _faded(first: Array, starts: Array, own: Array) -> tuple[Array, Array]:
    """Row by row in every group at once, so that no digit depends on how the stream was cut."""
    kept = np.where(own[:, None, 1:] > 0, DECAYS[:, None, None], 1.0)
    before, own = np.empty((len(own), *first.shape[1:])), own[:, None]
    rows = np.flatnonzero(starts)
    before[rows], sizes = first, np.diff(rows, append=len(own))
    while len(rows := rows[sizes > 1]) > 1:
        before[rows + 1] = kept[rows] * before[rows] + own[rows]
        rows, sizes = rows + 1, sizes[sizes > 1] - 1
    for i in range(rows[0], rows[0] + sizes.max() - 1) if len(rows) else ():  # the longest group
        np.add(kept[i] * before[i], own[i], out=before[i + 1])
    return before, kept * before + own


def _sums(family: Family, rows: Rows, baseline: Baseline | None) -> Array:
    """(m, 2, d): each row's own."""
    law, y = LAWS.get(type(family)), positions(family, rows)
    weight = (rows.w * (law.weight(rows.known) if law else 1.0))[:, None] + 0 * y
    y = y if baseline is None else y.clip(*baseline.fences)
    return np.nan_to_num(np.stack([weight * y, weight], axis=1))


def _carried(inputs: Array, starts: Array, stored: Array) -> Array:
    """A row with no features has its unit's last ones; likewise its se, exposure or trials."""
    inputs, rows = inputs.copy(), np.arange(len(inputs))
    for part in slice(1), slice(1, None):
        given = ~np.isnan(inputs[:, part]).all(axis=1)
        if not given.all():
            inputs[starts & ~given, part] = stored[~given[starts], part]
            inputs[:, part] = inputs[np.maximum.accumulate(rows * (given | starts)), part]
    return inputs
