"""Finding the parts and the effects: Newton's steps, with selection between them."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from ..data import TINY, Array, quantiles
from ..families.base import ARRAYS
from .likelihood import SHIFT, TILT, WIDTH, Point, Problem, Weighed, scored, weighed
from .selection import Groups, inverse, selected
from .terms import Kind

MOST_PARTS = 10
RUNGS = 8
STILL = 0.1  # in log-likelihood: what a further step must promise
CHOICES, SLACK = 5, 6.0  # times that the effects may change in a climb; and what that may cost
RECALLED = 4  # steps, which correct the information
STEPS, LONGEST = 30, 1.5  # in a climb; and of one step, in any log
# benchmarks/features.py tune tries other values of these three.
PART = 2.0  # in log-likelihood, and half the log of the rows: the price of a further part
PROMISE = 1.0  # what a new part must gain before any other has made room for it
RARELY = 4.0  # groups that are not real for each that is, but for slopes and levels that shift
WIDTH_SD, WEIGHT_SD = 1.5, 3.0  # of the priors on a part's log width and log weight
TRIED = np.array([0.02, 0.1, 0.5, 0.9, 0.98, 0.25, 0.75, 0.5])  # quantiles, for a further part
NARROWER = np.array([0.4] * 5 + [0.1] * 2 + [3.0])
SHARES = np.array([0.02, 0.1, 0.3])  # of the weight, that it is tried with
SPLITS, APART = (
    np.array([0.2, 0.5, 0.8]),
    0.9,
)  # the upper half's share; how far they lie, in widths
TRIED_ON = 768  # rows


class Found(NamedTuple):
    point: Point
    rows: list[Weighed]
    score: float  # the log-likelihood less the base, and less the prices
    price: float = 0.0  # of the effects
    evidence: float = 0.0  # the largest for any effect
    covariance: Array | None = None  # of the parameters that are in use


@dataclass(frozen=True, eq=False)
class Search:
    problem: Problem
    sizes: Array  # of the groups of columns in the design
    kinds: Array
    inputs: Array  # which each is of
    full: Array  # which may also widen and tilt, where parts can shift
    most: int = MOST_PARTS

    def start(self, weights: Array, tilts: Array, known: bool) -> Found:
        """With no effects. `weights` are the fixed parts', and `known` if widths can be told."""
        frame, fixed, p = self.problem.frame, self.problem.fixed, len(self.problem.design)
        size = fixed + (self.problem.law is not None)
        weights = np.append(weights, max(1 - weights.sum(), 0.05))[:size]
        width = math.log(frame.spread / 2) if known else -700.0
        anchors = np.array([[frame.centre] * size, [width] * size, np.log(weights)])
        holds = np.array([[0.01 / frame.spread**2], [WIDTH_SD**-2], [WEIGHT_SD**-2]]).repeat(
            size, 1
        )
        holds[:TILT, :fixed] = np.inf
        holds[WIDTH] += 0 if known else np.inf
        holds[TILT] += np.inf if size == 1 else 0
        coefs = np.zeros((TILT + tilts.shape[1], p))
        point = Point(
            anchors + np.array([[0], [0.4], [0]]), anchors, holds, coefs, coefs + np.inf, tilts
        )
        return self.at(point)

    def at(self, point: Point, price: float = 0.0) -> Found:
        rows, used = [weighed(block, point) for block in self.problem.blocks], point.ridge < np.inf
        both = zip(rows, self.problem.blocks, strict=True)
        log = sum((each.log - each.restraint + b.restraint) @ b.w for each, b in both)
        values, free = point.values[used], point.parts.shape[1] - self.problem.fixed
        penalty = values @ (point.ridge[used] * values) / 2 + price + self.part_price * free
        return Found(point, rows, float(log - penalty), price)

    @cached_property
    def part_price(self) -> float:
        return PART + math.log(self.problem.w.sum() + 1) / 2

    def climbed(self, found: Found, choosing: bool, goal: float = -math.inf) -> Found:
        """To the top. Unless `choosing`, the effects and their ridges stay as they are.

        It gives up early if the `goal` is out of reach.
        """
        candidates, groups = self._candidates(found)
        choosing, best, choices = choosing and bool(candidates.any()), None, 0
        every = np.concatenate([np.isfinite(found.point.holds).ravel(), candidates.ravel()])
        trail: list[tuple[Array, Array]] = []
        for turn in range(STEPS):
            point, price, evidence = found.point, found.price, found.evidence
            ridge, values = point.ridge, point.values
            wanted = every if choosing else ridge < np.inf
            gradient, information = scored(self.problem, point, found.rows, wanted)
            if choosing:
                pull = gradient + information @ values[wanted]
                ridge[wanted], each, price = selected(information, pull, ridge[wanted], groups)
                evidence = float(each.max())
            used, same = ridge < np.inf, np.array_equal(ridge < np.inf, point.ridge < np.inf)
            # What is dropped must be made up for by the rest, in the same step.
            start, index = np.where(used, values, 0), np.flatnonzero(used[wanted])
            gradient = (gradient + information @ (values - start)[wanted])[index]
            information = information[index[:, None], index]
            trail = [*trail[-RECALLED:], (start[used], gradient)] if same else []
            if point.parts.shape[1] > 1:
                information = _corrected(information, trail)
            covariance, move = inverse(information, ridge[used]), np.zeros(len(values))
            move[used] = covariance @ (slope := gradient - ridge[used] * start[used])
            promise = float(move[used] @ slope / 2)
            found = self._repriced(found, point.at(start, ridge), price)
            done = (same and promise < STILL) or (turn > 1 and found.score + 8 * promise < goal)
            if not done and (further := self._stepped(found, move, promise)) is not None:
                found, gain = further, further.score - found.score
                done = same and (gain < STILL / 2 or promise < 4 * STILL)
            else:
                done = True
            found, choices = (
                found._replace(evidence=evidence, covariance=covariance),
                choices + (not same),
            )
            # The choice is made on a quadratic, which may mislead far from the top.
            best = found if best is None or found.score > best.score - SLACK else best
            if done:
                break
            choosing = choosing and choices < CHOICES
        assert best is not None
        return best

    def best(self, bare: Found, sure: bool) -> Found:
        """From one with no effects. Unless it is `sure` to be wanted, it stops if it finds none."""
        found = self.climbed(bare, True)
        if self.most < 2 or not (sure or found.evidence > 0):
            return found
        gain, found = found.score - bare.score, self.grown(found, True)
        # What one part takes for a shift may be a change in the weights of several.
        if gain > 0 and self.proposed(bare)[0] > max(gain / 16, PART):
            other = self.grown(self.climbed(self.grown(bare, False), True), True)
            return max(found, other, key=lambda each: each.score)
        return found

    def grown(self, found: Found, choosing: bool) -> Found:
        """With further parts, for as long as each pays."""
        while found.point.parts.shape[1] - self.problem.fixed < self.most:
            gain, point = self.proposed(found)
            if gain < PROMISE:
                break
            tried = self.climbed(self.at(point, found.price), False, found.score - self.part_price)
            if choosing and tried.score > found.score - self.part_price:
                tried = self.climbed(tried, True)
            if tried.score <= found.score:
                break
            found = tried
        return found

    def proposed(self, found: Found) -> tuple[float, Point]:
        """The best of a few further parts and splits, and its gain while all else stays."""
        point, problem, law = found.point, self.problem, self.problem.law
        assert law is not None
        stride, frame, fixed = len(problem.w) // TRIED_ON + 1, problem.frame, problem.fixed
        rows = problem.only(slice(None, None, stride), problem.w[::stride] * stride)
        now, (shift, stretch) = weighed(rows, point), point.coefs[:TILT] @ rows.design
        shift = shift if rows.offsets is None else shift + rows.offsets
        logits = point.parts[TILT] - np.logaddexp.reduce(point.parts[TILT])
        j = fixed + int(np.argmax(logits[fixed:] + point.parts[WIDTH, fixed:]))
        place, width = point.parts[:TILT, j]
        left = law.own(rows.x, rows.known)[0] - shift
        precision = 1 / (frame.widths(width) ** 2 + law.noise(rows.known, law.mean(left)))
        # A split keeps the part's mean and variance.
        apart = (
            APART * frame.widths(width) * np.sqrt([SPLITS / (1 - SPLITS), (1 - SPLITS) / SPLITS])
        )
        halves = place + apart * [[-1], [1]], width + math.log(1 - APART**2) / 2
        places = np.append(halves[0], quantiles(left, rows.w * precision, TRIED))
        widths = np.append([halves[1]] * apart.size, width + np.log(NARROWER))
        means, taus = law.mean(places[:, None] + shift), frame.widths(widths[:, None] + stretch)
        ratios = np.exp(
            np.minimum(law.log_density(ARRAYS, rows.x, rows.known, means, taus) - now.log, 50)
        )
        (lower, upper), added = (
            ratios[: apart.size].reshape(2, len(SPLITS), -1),
            ratios[apart.size :],
        )
        both = now.weights[j] * (lower + SPLITS[:, None] * (upper - lower))
        split = np.log(np.maximum(1 - now.claims[j], 1e-9) + both) @ rows.w
        gains = np.log1p(SHARES[:, None, None] * (added - 1)) @ rows.w
        parts = np.vstack([point.parts[:TILT], logits])
        if split.max() > gains.max():
            i, (low, high) = split.argmax(), halves[0][:, split.argmax()]
            parts[:, j] = low, halves[1], logits[j] + math.log(1 - SPLITS[i])
            part = high, halves[1], logits[j] + math.log(SPLITS[i])
        else:
            share, i = np.unravel_index(gains.argmax(), gains.shape)
            part = places[apart.size + i], widths[apart.size + i], special.logit(SHARES[share])
        return max(split.max(), gains.max()), _with_part(
            point, np.column_stack([parts, part]), width
        )

    def _repriced(self, found: Found, point: Point, price: float) -> Found:
        """Under other ridges. The rows need weighing again only if an effect has been dropped."""
        if not np.array_equal(point.coefs, found.point.coefs):
            return self.at(point, price)
        values, used = point.coefs[point.coefs != 0], point.coefs != 0
        more = values @ ((point.precisions[used] - found.point.precisions[used]) * values) / 2
        return Found(point, found.rows, found.score - more - price + found.price, price)

    def _stepped(self, found: Found, move: Array, promise: float) -> Found | None:
        point, law = found.point, self.problem.law
        logs = np.abs(move[: point.parts.size]).reshape(3, -1)
        logs = logs[law is None or law.link.unit == math.inf :]
        size = LONGEST / max(logs.max(), LONGEST)
        for _ in range(6):
            tried = self.at(point.at(point.values + size * move, point.ridge), found.price)
            if (gain := tried.score - found.score) > 0:
                return tried
            # To the top of the parabola that has this slope and this end.
            size *= max(size * promise / (2 * size * promise - gain), 0.1)
        return None

    def _candidates(self, found: Found) -> tuple[Array, Groups]:
        point, problem, law = found.point, self.problem, self.problem.law
        allowed = np.tile(self.full, (len(point.coefs), 1))
        allowed[SHIFT] = law is not None
        allowed[WIDTH] &= np.isfinite(point.holds[WIDTH, -1])
        allowed[TILT:] |= (law is None) & (self.kinds != Kind.FINE)
        least = spread = problem.frame.spread
        if law is not None:
            least = min(spread, float(np.median(found.rows[0].widths)) + problem.frame.narrowest)
            least = max(least, spread / 4) if not law.free else least
        ends = np.array([[least / 20, 2 * spread], [0.05, 1.0], [0.15, 8.0]])
        roles, which = np.nonzero(allowed)
        sizes, role = self.sizes[which], np.minimum(roles, TILT)
        kinds = len(Kind) * role + self.kinds[which]
        low, high = np.log(ends[role]).T
        variances = np.exp(2 * (low + np.linspace(0, 1, RUNGS)[:, None] * (high - low)))
        main = (role == (SHIFT if law else TILT)) & (self.kinds[which] == Kind.MAIN)
        places, mains = np.arange(len(which)), np.full(len(self.sizes), -1)
        first = (role == SHIFT) & (np.diff(self.inputs, prepend=-1) != 0)[which]
        main |= (unasked := first & (self.kinds[which] == Kind.UNASKED))
        mains[self.inputs[which[main]]] = places[main]
        parents = np.where(main | ((parents := mains[self.inputs[which]]) < 0), places, parents)
        starts, absent = sizes.cumsum() - sizes, np.where(main, 1, RARELY)
        absent = np.where(unasked, RARELY, absent)
        groups = Groups(starts, sizes, variances.repeat(sizes, 1), kinds, absent, parents)
        return allowed.repeat(self.sizes, axis=1), groups


def _corrected(information: Array, trail: list[tuple[Array, Array]]) -> Array:
    """By the gradients along the latest steps: the update of BFGS, with Powell's damping."""
    for (start, before), (end, after) in pairwise(trail):
        pushed, felt = information @ (move := end - start), before - after
        if (expected := move @ pushed) > 1e-9:
            share = min(0.8 * expected / max(expected - move @ felt, TINY), 1.0)
            felt = share * felt + (1 - share) * pushed
            information += np.outer(felt, felt / (move @ felt)) - np.outer(
                pushed, pushed / expected
            )
    return information


@cache
def contrasts(size: int) -> Array:
    """(size, size − 1), Helmert's. Those of one part more begin with the same."""
    table = np.triu(np.ones((size, size - 1))) - np.eye(size, size - 1, -1) * np.arange(1, size)
    return table / np.linalg.norm(table, axis=0)


def _with_part(point: Point, parts: Array, width: float) -> Point:
    """With these parts, of which the last is new. Its weight does not yet depend on anything."""
    anchors, holds = (np.column_stack([v, v[:, -1]]) for v in (point.anchors, point.holds))
    anchors[WIDTH, -1], anchors[TILT], holds[TILT] = (
        width,
        -math.log(parts.shape[1]),
        WEIGHT_SD**-2,
    )
    none = np.zeros((1, point.coefs.shape[1]))
    coefs, precisions = np.vstack([point.coefs, none]), np.vstack([point.precisions, none + np.inf])
    return Point(parts, anchors, holds, coefs, precisions, contrasts(parts.shape[1]))
