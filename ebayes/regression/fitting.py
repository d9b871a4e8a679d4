"""From rows to a regression."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data import TINY, Array, Rows
from ..dependence.level import positions
from ..families import Family
from ..inference import log_likelihoods
from ..prior import Prior
from .history import DECAYS, Baseline
from .laws import LAWS, Law
from .likelihood import SHIFT, TILT, Frame, Problem
from .regression import DOUBT, LOGITS, Regression
from .sample import effective, standing_for, thinned
from .search import MOST_PARTS, Found, Search, contrasts
from .selection import inverse
from .terms import Basis, Term, bases, inputs_of

SEARCHED = 2048  # rows, on which the parts are sought
MOST_COLUMNS = 768  # of a design
# In log-likelihood: the price of the rows' mean factor on the variance of θ. Noisy rows cannot tell
# a width, which would otherwise run away just where it decides most. benchmarks/features.py tune
RESTRAINT = 1.0
WILD = 0.1  # rows
FULL_TILT = 6  # atoms; more share a few tilts
WORTHS = 3.0 ** np.arange(-2, 7)  # in rows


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
    family = setting.family
    law = LAWS[type(family)] if setting.most else None
    if law is not None and law.counts and not np.all(rows.known):
        rows = rows[rows.known > 0]
    w, inputs = effective(family, rows), inputs_of(family, rows)
    if not setting.own:
        inputs[:, 0] = np.nan
    problem, told = _problem(setting, law, rows, w), family.max_order(rows) > 1
    baseline, weights = _bare(family, law, rows, problem.frame), w
    if law is not None:
        noise = law.noise(problem.known, law.mean(np.array(problem.frame.centre)))
        weights = w / (problem.frame.spread**2 + noise)
    own = _within(list(bases(inputs, [False, *setting.texts], weights)), MOST_COLUMNS)
    lags: list[Basis] = []
    if rows.history is not None and rows.history.any():
        if law is not None and own:
            first = _searched(setting._replace(most=1), problem, rows, own, told)[0]
            terms = _terms(own, first.point.coefs[:1], np.empty((0, 0)))
            baseline = replace(baseline, centre=first.point.parts[0, -1:], terms=terms)
        baseline = replace(baseline, worths=_worths(baseline, rows, inputs, w))
        table = baseline.lags(rows.history, inputs)
        lags = _within(list(bases(table, [False] * table.shape[1], weights)), MOST_COLUMNS // 4)
    found, bare = _searched(setting, problem, rows, own + lags, told)
    point, size = found.point, sum(len(basis.design) for basis in own)
    used, errors = np.isfinite(point.ridge), np.zeros(len(point.ridge))
    assert found.covariance is not None
    # Each as if the others were known, since they err together and mostly cancel.
    errors[used] = inverse(found.covariance, np.zeros(used.sum())).diagonal().clip(TINY**3) ** -0.5
    lines = np.vstack([point.coefs[:TILT], 0 * point.coefs[0], point.tilts @ point.coefs[TILT:]])
    shifts = np.flatnonzero(np.isfinite(point.precisions[SHIFT]))
    start, covariance = np.isfinite(point.holds).sum(), np.zeros((lines.shape[1],) * 2)
    block = slice(start, start + len(shifts))
    covariance[np.ix_(shifts, shifts)] = found.covariance[block, block]
    covariance = _apportioned(covariance, own + lags, weights)
    terms = _terms(own, lines[:, :size], covariance[:size, :size])
    if law is not None and not lags:
        baseline = replace(baseline, terms=tuple(t._replace(table=t.table[:1]) for t in terms))
    regression = Regression(
        family,
        setting.atoms,
        point.parts,
        errors[: point.parts.size].reshape(3, -1),
        problem.frame,
        terms,
        _terms(lags, lines[:, size:], covariance[size:, size:]),
        baseline,
        rows.typical_known() or 1.0,
        setting.resolution,
        law is not None and (law.free or not told),
        int(used.sum()) - (point.parts.shape[1] > 1),
    )
    log = sum(each.log @ b.w for each, b in zip(found.rows, problem.blocks, strict=True))
    return Fitted(regression, found.score - bare, log - found.score, found.evidence)


def _searched(
    setting: Setting, problem: Problem, rows: Rows, design: list[Basis], told: bool
) -> tuple[Found, float]:
    """The best that is found, and the score of the start."""
    columns = np.concatenate([np.empty((0, len(rows))), *(basis.design for basis in design)])
    sizes = np.array([len(basis.design) for basis in design], int)
    kinds, most = (
        np.array([b.kind for b in design], int),
        min(setting.most, MOST_PARTS if told else 1),
    )
    inputs = np.cumsum(np.diff([b.term.column for b in design], prepend=-1) != 0) - 1
    whole = search = Search(replace(problem, design=columns), sizes, kinds, inputs, most)
    if len(rows) > 1.5 * SEARCHED and most > 1:
        index, inflation = thinned(setting.family, rows, SEARCHED, 0)
        part = standing_for(rows, index, inflation)
        search = replace(whole, problem=whole.problem.only(index, effective(setting.family, part)))
    weights = np.empty(0) if setting.atoms is None else setting.atoms.weights
    tilts = contrasts(len(weights) + 1) if most else _tilts(setting.atoms)
    bare = search.climbed(search.start(weights, tilts, told), False)
    found = search.climbed(bare, True)
    gain = found.score - bare.score
    if most > 1 and (found.evidence > 0 or search is not whole):
        found = search.grown(found, True)
        # What one part takes for a shift may be a change in the weights of several.
        if gain > 0 and search.proposed(bare)[0] > max(gain / 4, search.part_price):
            other = search.grown(search.climbed(search.grown(bare, False), True), True)
            found = max(found, other, key=lambda each: each.score)
    if search is whole:
        return found, bare.score
    start = whole.at(bare.point).score
    return whole.climbed(whole.at(found.point, found.price), True), start


def _problem(setting: Setting, law: Law | None, rows: Rows, w: Array) -> Problem:
    x, known, logs = rows.x, rows.each_known, []
    base: Array | float
    if setting.atoms is not None:
        logs.append(log_likelihoods(setting.atoms, rows, whole=True))
    if law is None:
        frame, base = Frame(0.0, 1.0, 1.0, 1.0, 0.0), 0.0
        logs.append(np.full((1, len(w)), -np.inf))
    else:
        free = w if setting.atoms is None else w * _off_spikes(setting.atoms, rows)
        frame, base = _frame(law, x, known, free, setting.resolution), law.log_base(x, known)
        logs.append(frame.log_wild(law, x, known)[None])
    restraint = RESTRAINT / w.sum() if law and not law.free else 0.0
    others = np.concatenate(logs) - base
    return Problem(law, frame, x, known, w, np.empty((0, len(w))), others, restraint)


def _off_spikes(atoms: Prior, rows: Rows) -> Array:
    on = np.isin(rows.x, atoms.family.centre(atoms.theta, 1.0)) & atoms.family.can_spike(rows.x)
    return (
        ~(on | ((rows.x == 0) & atoms.family.can_spike(rows.x) & (atoms.family.support[0] == 0)))
        + TINY
    )


def _frame(law: Law, x: Array, known: Array, w: Array, resolution: float) -> Frame:
    """From the rows that are not wild."""
    t, bounded = law.own(x, known)[0], law.link.unit < math.inf
    some = np.sort((t if w.min() > 10 * TINY else t[w > w.max() * 1e-50])[:: len(t) // 1024 + 1])
    low, high = some[[len(some) // 5, -1 - len(some) // 5]]
    reach = max(8 * (high - low) or some[-1] - some[0], 6.0 * law.counts)
    w = w * ((t >= low - reach) & (t <= high + reach))
    n, centre = w.sum(), float(w @ t / w.sum())
    spread = math.sqrt(w @ np.square((t - centre) * (w > 0)) / n)
    if bounded:
        mean = np.array([w @ x]), np.array([w @ known if law.counts else n])
        centre = law.own(*mean)[0].item() if law.counts else math.log(mean[0].item() / n + TINY)
    noise = np.sort(np.ravel(law.noise(known[:: len(t) // 256 + 1], law.mean(np.array(centre)))))
    sharp, usual = np.sqrt(noise[[len(noise) // 10, len(noise) // 2]])
    spread = max(spread, usual, resolution * (not bounded)) or 1e-9 * (abs(centre) or 1.0)
    spread, narrowest = min(spread, 1.5) if bounded else spread, 0.4 * resolution * (not bounded)
    narrowest = max(
        min(sharp, spread) / 100, narrowest * law.free, spread * (1e-4 if bounded else 1e-7)
    )
    return Frame(centre, spread, narrowest, 4.0 if bounded else 30 * spread, WILD / (n + 1))


def _bare(family: Family, law: Law | None, rows: Rows, frame: Frame) -> Baseline:
    """With no effects. A row whose noise may be wild enters a history as a merely far one."""
    y = positions(family, rows[:: len(rows) // 1024 + 1])
    y = np.where(np.isnan(y).all(axis=0), 0, y)
    low, middle, high = (
        np.nanquantile(y, [0.02, 0.5, 0.98], axis=0) if law is None or law.free else (y[0],) * 3
    )
    reach = np.where((high > low) & (not family.discrete), 3 * (high - low), np.inf)
    centre = middle if law is None else np.array([frame.centre])
    return Baseline(family, centre, np.array([low - reach, high + reach]))


def _worths(baseline: Baseline, rows: Rows, inputs: Array, w: Array) -> Array:
    """For each history and decay, the worth at which its credibility estimate errs least."""
    some, law = slice(None, None, len(rows) // 4096 + 1), LAWS.get(type(baseline.family))
    rows, w, usual = rows[some], w[some], baseline.usual(inputs[some])
    assert rows.history is not None
    errors = np.nan_to_num(positions(baseline.family, rows).clip(*baseline.fences) - usual)
    one = law.weight(rows.typical_known() or 1.0) if law else 1.0
    scale = np.square(errors).mean(axis=0) + TINY
    if law is not None:
        noise, slope = law.noise(rows.each_known[:, None], usual), law.slope(usual)
        beside = max(np.mean(np.square(errors / slope) - noise), 0.1 * np.mean(noise), TINY)
        scale = np.square(slope) * (noise + beside)
    weight = rows.history[..., 1, :]
    pull, costs = rows.history[..., 0, :] - weight * usual[:, None, None], []
    for worth in one * WORTHS:
        doubts = np.reshape(baseline.doubts(usual, worth), (-1, 1, 1, 1))
        left = errors[:, None, None] - pull / (weight + doubts)
        costs.append(np.einsum("mhkd,md->hk", left * left, w[:, None] / scale))
    return one * WORTHS[np.argmin(costs, axis=0)].reshape(2, len(DECAYS))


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
    groups = np.repeat(np.arange(len(design)), [len(b.design) for b in design])[used]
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
            seen = table[DOUBT] > 0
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
