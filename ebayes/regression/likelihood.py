"""A mixture whose parts move, widen and change weight with a design; and its scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data import BLOCK, TINY, Array
from ..families.base import ARRAYS
from ..inference import Claims
from .laws import Law

SHIFT, WIDTH, TILT = 0, 1, 2  # the roles of a coefficient; there may be several tilts


class Frame(NamedTuple):
    """Where the rows lie on the family's own scale. It also gives the law of a wild row."""

    centre: float
    spread: float
    narrowest: float  # of a part's widths
    widest: float
    wild: float  # the weight of a θ that comes from a wide Cauchy

    def widths(self, log: Array) -> Array:
        return self.narrowest + np.exp(np.minimum(log, np.log(self.widest)))

    def log_wild(self, law: Law, x: Any, known: Array | float) -> Array:
        t, slope = law.own(x, known)
        width = np.sqrt(4 * self.spread**2 + law.noise(known, law.link.mean(self.centre)))
        return np.log(slope / (np.pi * width)) - 2 * np.log(np.hypot(1, (t - self.centre) / width))


@dataclass(frozen=True, eq=False)
class Problem:
    law: Law | None  # None if all parts are fixed
    frame: Frame
    x: Array
    known: Array
    w: Array  # they add up to the independent rows that these are worth
    design: Array  # (p, m)
    others: Array  # (F + 1, m): the log densities under the fixed parts and a wild θ, less the base
    restraint: float = 0.0
    offsets: Array | None = None  # shifts that are taken as given

    def only(self, index: Array | slice, w: Array) -> Problem:
        x, known, design = self.x[index], self.known[index], self.design[:, index]
        offsets, others = (
            None if self.offsets is None else self.offsets[index],
            self.others[:, index],
        )
        return replace(self, x=x, known=known, w=w, design=design, others=others, offsets=offsets)

    @property
    def fixed(self) -> int:
        return len(self.others) - 1

    @cached_property
    def blocks(self) -> list[Problem]:
        parts = (slice(i, i + BLOCK // 2) for i in range(0, len(self.w), BLOCK // 2))
        return [self.only(part, self.w[part]) for part in parts]


@dataclass(frozen=True, eq=False)
class Point:
    """K parts, of which the fixed ones come first. Every parameter has a normal prior."""

    parts: Array  # (3, K): the place, log width and log weight of each, for an average row
    anchors: Array  # their prior means
    holds: Array  # and precisions, which are infinite for those that cannot move
    coefs: Array  # (roles, p)
    precisions: Array  # infinite for one that is left out
    tilts: Array  # (K, roles − 2): how each tilt moves the log weights

    @property
    def values(self) -> Array:
        """All parameters, less their prior means."""
        return np.concatenate([(self.parts - self.anchors).ravel(), self.coefs.ravel()])

    @property
    def ridge(self) -> Array:
        return np.concatenate([self.holds.ravel(), self.precisions.ravel()])

    def at(self, values: Array, ridge: Array) -> Point:
        size, shape = self.parts.size, self.coefs.shape
        return replace(
            self,
            parts=self.anchors + values[:size].reshape(3, -1),
            coefs=values[size:].reshape(shape),
            precisions=ridge[size:].reshape(shape),
        )


class Weighed(NamedTuple):
    """Rows under a point. The means and widths are those of the free parts."""

    log: Array  # (m,), less the base
    claims: Array  # (K + 1, m)
    weights: Array
    means: Array
    widths: Array
    restraint: Array | float  # what each row's widening costs, a unit of its weight


def weighed(problem: Problem, point: Point) -> Weighed:
    law, frame, fixed = problem.law, problem.frame, problem.fixed
    effects = [coefs @ problem.design if coefs.any() else 0.0 for coefs in point.coefs[:TILT]]
    if problem.offsets is not None:
        effects[SHIFT] = effects[SHIFT] + problem.offsets
    logits = point.parts[TILT][:, None]
    if point.coefs[TILT:].any():
        logits = logits + (point.tilts @ point.coefs[TILT:]) @ problem.design
    weights = with_wild(logits, frame.wild)
    log, means, widths = problem.others.copy(), np.empty(0), np.empty(0)
    if law is not None:
        means = law.mean(point.parts[SHIFT, fixed:, None] + effects[SHIFT])
        widths = frame.widths(point.parts[WIDTH, fixed:, None] + effects[WIDTH])
        own = law.log_density(ARRAYS, problem.x, problem.known, means, widths)
        log = np.concatenate([log[:-1], own, log[-1:]])
    posterior = Claims(log, weights)
    restraint = problem.restraint * np.exp(np.minimum(2 * effects[WIDTH], 40))
    return Weighed(
        posterior.log_marginal, posterior.probabilities, weights[:-1], means, widths, restraint
    )


def with_wild(logits: Array, wild: float) -> Array:
    """(K + 1, m): the parts' weights, and then that of a wild θ."""
    odds = np.exp(logits - logits.max(axis=0))
    odds *= (1 - wild) / odds.sum(axis=0)
    return np.concatenate([odds, np.full((1, odds.shape[1]), wild)])


class Scores(NamedTuple):
    """Over the wanted parameters."""

    gradient: Array
    information: Array


def scored(problem: Problem, point: Point, found: list[Weighed], wanted: Array) -> Scores:
    """`found` has each block's rows, and `wanted` is a mask of `point.values`."""
    parts, coefs = np.split(wanted, [point.parts.size])
    parts, coefs = parts.reshape(3, -1), coefs.reshape(point.coefs.shape)
    each = _alone if point.parts.shape[1] == 1 and problem.law else _mixed
    blocks = [
        each(block, point, rows, parts, coefs)
        for block, rows in zip(problem.blocks, found, strict=True)
    ]
    gradient, information = (sum(rest, first) for first, *rest in zip(*blocks, strict=True))
    if problem.restraint and (count := np.count_nonzero(coefs[WIDTH])):
        own = slice(
            start := np.count_nonzero(parts) + np.count_nonzero(coefs[SHIFT]), start + count
        )
        for block, rows in zip(problem.blocks, found, strict=True):
            design, cost = block.design[coefs[WIDTH]], block.w * rows.restraint
            gradient[own] -= 2 * design @ cost
            information[own, own] += 4 * (design * cost) @ design.T
    return Scores(gradient, information)


def _slopes(block: Problem, rows: Weighed) -> tuple[Array, Array, Array, Array]:
    """For the free parts: the scores in place and log width, and about their expected squares."""
    law, claims = block.law, rows.claims[block.fixed : -1]
    assert law is not None
    place, width = law.slopes(block.x, block.known, rows.means, rows.widths)
    moving, squares = 1 - block.frame.narrowest / rows.widths, np.square(rows.widths)
    precision = 1 / (squares + law.noise(block.known, rows.means))
    expected = claims * precision, 2 * claims * np.square(squares * precision * moving)
    return claims * place, claims * width * moving, *expected


def _alone(block: Problem, point: Point, rows: Weighed, parts: Array, coefs: Array) -> Scores:
    """One part has Fisher's information, scaled so that wrong tails do not pass for evidence."""
    slopes, w = [each[0] for each in _slopes(block, rows)], block.w
    size = np.count_nonzero(parts) + np.count_nonzero(coefs)
    gradient, information = np.zeros(size), np.zeros((size, size))
    start = np.count_nonzero(parts)
    for head, role in enumerate(np.flatnonzero(parts[:TILT, 0])):
        score, expected = slopes[role] * w, slopes[2 + role] * w
        excess = (score @ slopes[role] + TINY) / (expected.sum() + TINY)
        design = np.concatenate([np.ones((1, len(w))), block.design[coefs[role]]])
        index = np.concatenate([[head], np.arange(start, start := start + len(design) - 1)])
        # Too little would be no safer, where the features have left next to nothing over.
        scale = np.full(len(design), np.clip(excess, 0.5 if role else 0.8, 25.0) ** 0.5)
        scale[0] = min(scale[0], 1.0)
        gradient[index] = design @ score
        design *= np.sqrt(expected)
        information[index[:, None], index] = design @ design.T * scale * scale[:, None]
    return Scores(gradient, information)


def _mixed(block: Problem, point: Point, rows: Weighed, parts: Array, coefs: Array) -> Scores:
    """Several have the outer product of their rows' scores."""
    root, fixed = np.sqrt(block.w), block.fixed
    drawn = (
        rows.claims[:-1] - rows.weights * (1 - rows.claims[-1]) / (1 - block.frame.wild)
    ) * root
    by_part, by_role = [drawn[parts[TILT]]], [0.0, 0.0, *(point.tilts.T @ drawn)]
    short = np.zeros(len(root))
    if block.law is not None:
        place, width, expected, _ = _slopes(block, rows)
        place, width, expected = place * root, width * root, expected.sum(axis=0) * block.w
        by_part[:0] = place[parts[SHIFT, fixed:]], width[parts[WIDTH, fixed:]]
        by_role[:TILT] = (shift := place.sum(axis=0)), width.sum(axis=0)
        # A rare level whose few rows happen to fit would seem to hold no information.
        short = np.maximum(expected * (shift @ shift / (expected.sum() + TINY) / 2) - shift**2, 0)
    roles = zip(coefs, by_role, strict=True)
    scores = np.concatenate([*by_part, *(block.design[used] * score for used, score in roles)])
    information, shifts = scores @ scores.T, block.design[coefs[SHIFT]] * np.sqrt(short)
    own = slice(start := np.count_nonzero(parts), start + len(shifts))
    information[own, own] += shifts @ shifts.T
    return Scores(scores @ root, information)
