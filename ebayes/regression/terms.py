"""One input's effect, as a table: by level for text, and along a few knots for numbers."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..data import TINY, Array, Rows
from ..families import Family

KNOTS = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])  # quantiles
MOST_LEVELS = 256  # of one feature that get an effect: the commonest
ROUGHNESS = np.array([1.0, 0.8, 0.5, 1.0, 0.7, 0.5])[:, None]  # what is expected of a curve's terms
FINE_ROWS = 200  # from which a curve may have all six


class Kind(IntEnum):
    """Of a group of columns that enter together."""

    MAIN = 0  # a slope, or the levels of a category
    FURTHER = 1  # a curve, or that a value is missing
    FINE = 2  # a curve's further bends
    UNASKED = 3  # a row's own se, exposure or trials, beside features or units


class Term(NamedTuple):
    """Each line of `table` is one quantity. Its last entry is for a missing value.

    A category has no knots. Its entries go by code, and the last but one is for any other level.
    """

    column: int
    knots: Array | None
    table: Array

    @property
    def slopes(self) -> Array:
        """From each knot to the next, and 0 from the last."""
        assert self.knots is not None
        slopes = np.zeros((len(self.table), len(self.knots)))
        slopes[:, :-1] = (self.table[:, 1:-1] - self.table[:, :-2]) / (
            self.knots[1:] - self.knots[:-1]
        )
        return slopes

    def at(self, values: Array) -> Array:
        """(lines, m)"""
        missing, last = np.isnan(values), self.table.shape[1] - 1
        if self.knots is None:
            return self.table.take(
                np.where(missing, last, np.fmin(values, last - 1)).astype(int), 1
            )
        values, entries = np.clip(values, self.knots[0], self.knots[-1]), self.table[:, :-1]
        index = (values >= self.knots[1:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
        found = self.slopes.take(index, 1) * (values - self.knots.take(index)) + entries.take(
            index, 1
        )
        if missing.any():
            found[:, missing] = self.table[:, -1:]
        return found


class Basis(NamedTuple):
    """Columns of a design, about uncorrelated, and each with a mean of 0."""

    term: Term
    kind: Kind
    design: Array  # (columns, m)
    full: bool = True  # may they also widen and tilt?


def inputs_of(family: Family, rows: Rows) -> Array:
    """(m, 1 + features). The first is the log of the se, exposure or trials, where one is given."""
    own = np.full(len(rows), np.nan)
    if family.known is not None:
        own = np.log(np.maximum(rows.each_known, TINY))
        if not np.ndim(rows.known):  # a row that is yet to come need not have the default
            own[rows.missing] = np.nan
    return own[:, None] if rows.features is None else np.column_stack([own, rows.features])


def each_at(terms: Sequence[Term], inputs: Array) -> Iterator[Array]:
    for term in terms:
        absent = term.column >= inputs.shape[1]
        yield term.at(np.full(len(inputs), np.nan) if absent else inputs[:, term.column])


def bases(
    inputs: Array, texts: Sequence[bool], w: Array, curved: Array | None = None
) -> Iterator[Basis]:
    """For the inputs that vary. `texts` says which are categories, and `curved` which may bend."""
    w = w / w.sum()
    for column, (values, text) in enumerate(zip(inputs.T, texts, strict=True)):
        values, bends = np.ascontiguousarray(values), curved is None or curved[column]
        yield from _levels(column, values, w) if text else _curves(column, values, w, bends)


def _levels(column: int, codes: Array, w: Array) -> Iterator[Basis]:
    """The levels' contrasts, turned so as to be uncorrelated. That leaves their prior as it was."""
    size = int(np.fmax.reduce(codes, initial=-1)) + 3
    shares = np.bincount(np.where(np.isnan(codes), size - 1, codes).astype(int), w, size)
    kept = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), MOST_LEVELS)]
    if len(kept) < 2:
        return
    share = shares[kept] / shares[kept].sum()
    turn = np.linalg.eigh(np.diag(share) - np.outer(share, share))[1][:, 1:].T
    table = np.zeros((len(turn), size))
    table[:, kept] = turn - (turn @ share)[:, None]
    yield Basis(term := Term(column, None, table), Kind.MAIN, term.at(codes))


def _curves(column: int, values: Array, w: Array, bends: bool) -> Iterator[Basis]:
    missing = np.isnan(values)
    if missing.all():
        return
    seen = values[~missing] if (gapped := missing.any()) else values
    knots, ranks = _knots(seen)
    own = w * ~missing / (w @ ~missing) if gapped else w

    def centred(table: Array) -> tuple[Array, Array]:
        design = Term(column, knots, np.column_stack([table, np.zeros(len(table))])).at(values)
        mean = (design @ own)[:, None]
        return np.column_stack([table - mean, np.zeros(len(table))]), design - mean * ~missing

    if gapped:
        table = np.append(np.zeros(len(knots)), 1.0)[None] - w @ missing
        yield Basis(Term(column, knots, table), Kind.FURTHER, missing[None] - w @ missing)
    if len(knots) < 2:
        return
    # From 0 to 1, or a far origin would take the digits.
    table, line = centred(((knots - knots[0]) / (knots[-1] - knots[0]))[None])
    if (sd := float(np.sqrt(np.square(line[0]) @ own))) < 1e-9:
        return
    table, line = table / sd, line / sd
    yield Basis(Term(column, knots, table), Kind.MAIN, line)
    if ranks is None or not bends:
        return
    # Curves in the rank, which suit a skewed feature too, less what the slope already does.
    degree = 6 if len(seen) >= FINE_ROWS and len(knots) > 7 else 3
    curves, design = centred(legendre.legvander(2 * ranks - 1, degree).T[1:] * ROUGHNESS[:degree])
    along = (design @ (line[0] * own))[:, None]
    curves, design = curves - along * table, design - along * line
    gram = (design * own) @ design.T
    for kind, part in [(Kind.FURTHER, slice(3)), (Kind.FINE, slice(3, 6))][: degree // 3]:
        sizes, turn = np.linalg.eigh(gram[part, part])
        if sizes[-1] > 1e-3:
            turn = turn.T[sizes > 0.02 * sizes[-1]] / np.sqrt(sizes[-1])
            yield Basis(Term(column, knots, turn @ curves[part]), kind, turn @ design[part])


def _knots(values: Array) -> tuple[Array, Array | None]:
    """With their ranks, if there are enough for a curve. Past the outer two, nothing changes."""
    some = np.sort(values[:: len(values) // 2048 + 1])
    inner = np.unique(some[np.round(KNOTS * (len(some) - 1)).astype(int)])
    if len(distinct := some[np.append(True, some[1:] > some[:-1])]) <= len(KNOTS):
        inner = distinct
    if len(inner) < 2 and len(inner := np.unique([values.min(), values.max()])) < 2:
        return inner, None
    span = inner[-1] - inner[0]
    knots = np.concatenate([[inner[0] - span], inner, [inner[-1] + span]])
    if len(inner) < 3:
        return knots, None
    ranks = (some.searchsorted(inner) + some.searchsorted(inner, "right")) / (2 * len(some))
    return knots, np.concatenate([ranks[:1], ranks, ranks[-1:]])
