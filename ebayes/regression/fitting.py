"""From rows to a regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..families import Family
from ..prior import Prior
from .framing import bare_baseline, problem_of, with_worths
from .history import LAGS, Baseline
from .laws import LAWS, Law
from .likelihood import SHIFT, TILT, WIDTH, Problem
from .regression import DOUBT, LOGITS, Regression
from .sample import effective, standing_for, thinned
from .search import MOST_PARTS, Found, Search, contrasts
from .selection import inverse
from .terms import Basis, Kind, Term, bases, inputs_of

SEARCHED = 2048  # rows, on which the parts are sought
MOST_COLUMNS = 768  # of a design
ODD = 0.02  # of the rows, at either end of their se, exposure or trials
NARROW = 32  # columns; a category of more only shifts
# Of the unit's lags and then the stream's. The stream's whole past would only count the rows.
FULL_LAGS, IDLE_LAGS = (2, LAGS - 1, LAGS + 1), (2 * LAGS - 2, 2 * LAGS - 1)
FULL_TILT = 6  # atoms; more share a few tilts


class Setting(NamedTuple):
    family: Family
    texts: Sequence[bool] = ()  # which features are categories
    atoms: Prior | None = None  # that do not move
    most: int = MOST_PARTS  # free parts
    own: bool = True  # is a row's se, exposure or trials a feature?
    resolution: float = 0.0


class Fitted(NamedTuple):
    regression: Regression
    gain: float  # in log-likelihood less all prices, over one with no effects and one free part
    price: float
    evidence: float  # the largest log Bayes factor of any effect


def fitted(setting: Setting, rows: Rows) -> Fitted:
    """The rows all have a value and a weight. Their histories count, if they have any."""
    table = _Table.of(setting, rows)
    problem, own, history = table.problem, table.design, table.rows.history
    if history is not None and table.rows.w.max() > 1:
        # Equal rows did not come one after another, so the latest rows say nothing of them.
        history = history * np.array([1, 0]).reshape(2, 1, 1, 1)
    if history is None or not history.any():
        found, bare = table.searched(problem, own, setting.most)
        regression = table.regression(found, [], table.bare)
        shifts = tuple(term._replace(table=term.table[:1]) for term in regression.terms)
        baseline = replace(table.bare, terms=shifts if table.law else ())
        return table.result(replace(regression, baseline=baseline), found, bare)
    baseline, usual, first, bare = table.first_stage()
    design = _lag_bases(baseline.lags(history, table.inputs), table.precisions)
    if first is None or not history[:, 0].any():
        found, bare = table.searched(problem, own + design, setting.most)
        return table.result(table.regression(found, design, baseline), found, bare)
    # A unit's history is measured from those effects, so only what it changes in them is sought.
    problem = replace(problem, offsets=baseline.offsets(table.inputs))
    found = table.searched(problem, own + design, setting.most)[0]
    found = found._replace(
        score=found.score - first.price, evidence=max(found.evidence, first.evidence)
    )
    return table.result(table.regression(found, design, baseline, usual), found, bare)


def baseline_of(setting: Setting, rows: Rows) -> Baseline:
    """The one that `fitted` will measure these rows' histories from."""
    return _Table.of(setting, rows).first_stage()[0]


@dataclass(frozen=True)
class _Table:
    setting: Setting
    law: Law | None
    rows: Rows
    problem: Problem

    @classmethod
    def of(cls, setting: Setting, rows: Rows) -> _Table:
        law = LAWS[type(setting.family)] if setting.most else None
        if law is not None and law.counts and not np.all(rows.known):
            rows = rows[rows.known > 0]
        w = effective(setting.family, rows)
        return cls(setting, law, rows, problem_of(law, setting.atoms, rows, w, setting.resolution))

    @cached_property
    def inputs(self) -> Array:
        inputs = inputs_of(self.setting.family, self.rows)
        if not self.setting.own:
            inputs[:, 0] = np.nan
        elif self.setting.family.known is not None:  # a few odd rows are no ground for a slope
            low, high = np.quantile(inputs[:: len(inputs) // 2048 + 1, 0], [ODD, 1 - ODD])
            inputs[:, 0] = inputs[:, 0].clip(low, high)
        return inputs

    @cached_property
    def told(self) -> bool:
        """Can such rows tell a width? Single trials cannot."""
        return self.setting.family.max_order(self.rows) > 1

    @cached_property
    def precisions(self) -> Array:
        law, problem = self.law, self.problem
        noise = law.noise(problem.known, law.mean(np.array(problem.frame.centre))) if law else 0
        return problem.w / (1 + noise / problem.frame.spread**2)

    @cached_property
    def design(self) -> list[Basis]:
        found = map(
            _level_beyond, bases(self.inputs, [False, *self.setting.texts], self.precisions)
        )
        design = _within(list(found), MOST_COLUMNS)
        if self.rows.history is None:  # no features or units were given
            return design
        # What the user gave comes first: a row's own exposure may only stand in for it.
        return [
            b if b.term.column else b._replace(kind=Kind.UNASKED)
            for b in design
            if b.term.column or b.kind != Kind.FINE
        ]

    @cached_property
    def bare(self) -> Baseline:
        return bare_baseline(self.setting.family, self.law, self.rows, self.problem.frame)

    def first_stage(self) -> tuple[Baseline, Array, Found | None, float]:
        """One part, with slopes and levels alone: a unit's many rows would pass for a curve.

        Also its coefficients in the whole design, what was found, and the score with no effects.
        """
        baseline, found, bare, width = self.bare, None, 0.0, 1.0
        mains = np.repeat([b.kind == Kind.MAIN for b in self.design], _sizes(self.design))
        usual = np.zeros(len(mains))
        if self.law is not None:
            found, bare = self.searched(
                self.problem, [b for b in self.design if b.kind == Kind.MAIN], 1
            )
            usual[mains.astype(bool)], (place, log_width) = (
                found.point.coefs[SHIFT],
                found.point.parts[:TILT, -1:],
            )
            terms = _terms(self.design, usual[None], np.empty((0, 0)))
            baseline, width = (
                replace(baseline, centre=place, terms=terms),
                self.problem.frame.widths(log_width).item(),
            )
        baseline = with_worths(baseline, self.rows, self.inputs, self.problem.w, width)
        return baseline, usual, found, bare

    def searched(self, problem: Problem, design: list[Basis], most: int) -> tuple[Found, float]:
        """The best that is found, and the score of the start."""
        family, atoms, rows = self.setting.family, self.setting.atoms, self.rows
        columns = np.concatenate([np.empty((0, len(rows))), *(basis.design for basis in design)])
        kinds, most = np.array([b.kind for b in design], int), most if self.told else min(most, 1)
        inputs = np.cumsum(np.diff([b.term.column for b in design], prepend=-1) != 0) - 1
        sizes = _sizes(design)
        full = np.array([b.full for b in design], bool) & (sizes <= NARROW) & (kinds != Kind.FINE)
        whole = search = Search(replace(problem, design=columns), sizes, kinds, inputs, full, most)
        if len(rows) > 1.5 * SEARCHED and most > 1:
            index, inflation = thinned(family, rows, SEARCHED, 0)
            w = effective(family, standing_for(rows, index, inflation))
            search = replace(whole, problem=whole.problem.only(index, w))
        weights = np.empty(0) if atoms is None else atoms.weights
        tilts = contrasts(len(weights) + 1) if most else _tilts(atoms)
        bare = search.climbed(search.start(weights, tilts, self.told), False)
        found = search.best(bare, sure=search is not whole)
        if search is whole:
            return found, bare.score
        return whole.climbed(whole.at(found.point, found.price), True), whole.at(bare.point).score

    def regression(
        self, found: Found, lags: list[Basis], baseline: Baseline, usual: Array | float = 0.0
    ) -> Regression:
        point, size, setting = found.point, _sizes(self.design).sum(), self.setting
        used, errors = np.isfinite(point.ridge), np.zeros(len(point.ridge))
        assert found.covariance is not None
        # Each as if the others were known, since they err together and mostly cancel.
        errors[used] = inverse(found.covariance, 0 * errors[used]).diagonal().clip(TINY**3) ** -0.5
        lines = np.vstack(
            [point.coefs[:TILT], 0 * point.coefs[0], point.tilts @ point.coefs[TILT:]]
        )
        lines[SHIFT, :size] += usual
        shifts = np.flatnonzero(np.isfinite(point.precisions[SHIFT]))
        head, covariance = np.isfinite(point.holds).sum(), np.zeros((lines.shape[1],) * 2)
        block = slice(head, head + len(shifts))
        covariance[np.ix_(shifts, shifts)] = found.covariance[block, block]
        covariance = _apportioned(covariance, self.design + lags, self.precisions)
        free = np.isfinite(point.holds).sum() + np.count_nonzero(lines[SHIFT])
        free += np.count_nonzero(point.coefs[WIDTH:]) - (point.parts.shape[1] > 1)
        return Regression(
            setting.family,
            setting.atoms,
            point.parts,
            errors[: point.parts.size].reshape(3, -1),
            self.problem.frame,
            _terms(self.design, lines[:, :size], covariance[:size, :size]),
            _terms(lags, lines[:, size:], covariance[size:, size:]),
            baseline,
            self.rows.typical_known() or 1.0,
            setting.resolution,
            self.law is not None and (self.law.free or not self.told),
            int(free),
        )

    def result(self, regression: Regression, found: Found, bare: float) -> Fitted:
        log = float(np.concatenate([each.log for each in found.rows]) @ self.problem.w)
        return Fitted(regression, found.score - bare, log - found.score, found.evidence)


def _level_beyond(basis: Basis) -> Basis:
    """An se, exposure or trials beyond those seen has the effect of the nearest that was."""
    column, knots, table = basis.term
    if column or knots is None or len(knots) < 4:
        return basis
    table = table.copy()
    table[:, 0], table[:, -2] = table[:, 1], table[:, -3]
    return basis._replace(term=Term(column, knots, table))


def _lag_bases(lags: Array, w: Array) -> list[Basis]:
    """A history's estimates are much alike, so only one of them may curve, widen and tilt."""
    d = lags.shape[1] // (2 * LAGS)
    whose = np.arange(lags.shape[1]) // d
    lags[:, np.isin(whose, IDLE_LAGS)] = np.nan
    full = np.isin(whose, FULL_LAGS)
    found = bases(lags, [False] * len(whose), w, full)
    return _within([b._replace(full=full[b.term.column]) for b in found], MOST_COLUMNS // 4)


def _sizes(design: list[Basis]) -> Array:
    return np.array([len(basis.design) for basis in design], int)


def _within(design: list[Basis], most: int) -> list[Basis]:
    """The narrowest, as far as there is room."""
    sizes = np.array([len(basis.design) + basis.kind * 0.5 for basis in design])
    order = sizes.argsort(kind="stable")
    return [design[i] for i in np.sort(order[sizes[order].cumsum() <= most])]


def _apportioned(covariance: Array, design: list[Basis], w: Array) -> Array:
    """Scaled so that the groups' variances add up to that of their sum, on the average row."""
    some = slice(None, None, len(w) // 2048 + 1)
    columns = np.concatenate([np.empty((0, len(w[some]))), *(b.design[:, some] for b in design)])
    used = np.flatnonzero(covariance.diagonal())
    groups = np.repeat(np.arange(len(design)), _sizes(design))[used]
    products = covariance[np.ix_(used, used)] * ((columns[used] * w[some]) @ columns[used].T)
    whole = np.bincount(groups, products.sum(axis=1))
    alone = np.bincount(groups, (products * (groups == groups[:, None])).sum(axis=1))
    scale = np.zeros(len(covariance))
    scale[used] = np.sqrt((whole / (alone + TINY**3)).clip(0.01, 1))[groups]
    return covariance * scale * scale[:, None]


def _terms(design: list[Basis], lines: Array, covariance: Array) -> tuple[Term, ...]:
    """One for each input that has any effect. `lines` has the coefficients of each quantity."""
    terms: dict[int, Term] = {}
    start = 0
    for (column, knots, table), *_ in design:
        own = slice(start, start := start + len(table))
        if lines[:, own].any():
            effects = lines[:, own] @ table
            if len(lines) > LOGITS:
                effects[DOUBT] = np.vecdot(covariance[own, own] @ table, table, axis=0).clip(0)
            earlier = terms[column].table if column in terms else 0
            terms[column] = Term(column, knots, effects + earlier)
    for _, knots, table in terms.values() if len(lines) > LOGITS else ():
        if knots is None:  # a level that has not been seen differs as much as the others do
            seen = table[[SHIFT, DOUBT]].any(axis=0)
            table[DOUBT, ~seen] = (table[DOUBT] + table[SHIFT] ** 2).sum() / max(seen.sum(), 1)
        table[DOUBT] **= 0.5
    return tuple(terms.values())


def _tilts(atoms: Prior | None) -> Array:
    """(k, r): a full softmax for a few atoms; for many, along their means and the squares."""
    assert atoms is not None
    if len(atoms) <= FULL_TILT:
        return contrasts(len(atoms))
    weights = atoms.weights
    t = atoms.family.centre(atoms.theta, 1.0).reshape(len(atoms), -1)
    t = t - weights @ t
    t = (t / (np.sqrt(weights @ t**2) + TINY)).clip(-3, 3)
    t = np.hstack([t, (t * t - 1) / 2, np.eye(len(atoms))[:, np.argsort(-weights)[:3]]])
    t -= weights @ t
    return t @ np.linalg.eigh((t.T * weights) @ t)[1][:, :-FULL_TILT:-1]
