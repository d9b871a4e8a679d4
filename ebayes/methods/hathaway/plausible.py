"""Mixing distributions that the rows leave plausible, by a weighted likelihood bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data import midpoints
from ...fitting import Fits, Member, Problem, constrained, expect, run_em
from ...prior import Prior
from ...step import Method, StageData
from ...step.correction import at_full_strength, held, with_correction
from .method import Hathaway
from .penalty import CAUTION
from .splits import ELEMENTS, widest_splits


class Plausible(NamedTuple):
    draws: Sequence[Prior] = ()  # equally likely
    extremes: Sequence[Prior] = ()  # with one atom more, which the rows cannot rule out


@dataclass(frozen=True, eq=False)
class Extremes(Sequence[Prior]):
    """Found when first asked for, since they are slow and only the upper bound needs them."""

    data: StageData
    problem: Problem
    best: Fits

    @cached_property
    def _found(self) -> list[Prior]:
        splits = widest_splits(self.problem, expect(self.problem, self.best), self.data.noise)
        return [self.data.prior(*member) for member in splits]

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, index: Any) -> Any:
        return self._found[index]


def plausible(data: StageData, method: Method, draws: int) -> Plausible:
    """Each draw picks a candidate, of any nearby order, and refits it to randomly weighted rows."""
    if not len(data.empirical.rows):
        return Plausible([data.prior(np.empty(0), np.empty(0))])
    method = method if isinstance(method, Hathaway) else Hathaway()
    search = method.search(data)
    data, rng = search.data, data.rng
    ranked = search.run(method.starts(data), rounds=1 if data.fits else 32)
    problem, candidates = search.problem, ranked.at.fits
    scores = (ranked.scores - CAUTION * (candidates.order - candidates.order[0])) / search.noise
    # The halves of a split atom are narrower than the others, so the scales must be free.
    best = constrained(Fits.join([candidates[[int(scores.argmax())]]]), *search.ladder[-1])
    extremes = Extremes(data, problem, best)
    if search.noise > 1:  # only the leader has the precision of all the rows
        candidates, scores = at_full_strength(data, candidates[[0]]), scores[:1]
        problem, candidates = held(data, problem, candidates, method.c)
        problem = with_correction(data, problem, expect(problem, candidates))
        scores = scores + CAUTION * (candidates.order + 1)
    if smooth := method.smooth(search):
        scores = np.append(scores, smooth[2] / search.noise)
    chances = np.exp(scores - scores.max())
    picks = np.searchsorted(np.cumsum(chances) / chances.sum(), midpoints(draws))
    finite, rows = picks[picks < len(candidates)], problem.rows
    members: list[Member] = []
    size = max(1, ELEMENTS // (candidates.weights.shape[1] * len(problem.nodes)))
    for start in range(0, len(finite), size):
        fits = Fits.join([candidates[finite[start : start + size]]])
        w = rng.gamma(rows.w, size=(len(fits), len(rows))) + 1e-9 * rows.w
        fits = run_em(problem, expect(problem, fits, w), 10, 0.1, w).fits
        members += map(fits.member, range(len(fits)))
    for _ in range(draws - len(finite)):  # these have only the sample's precision
        w = rng.gamma(rows.w / search.noise, search.noise) + 1e-9 * rows.w
        if drawn := method.smooth(search, w):
            members.append(drawn[:2])
    # Shuffled, so that the first few are a fair sample too.
    shuffled = [data.prior(*members[i]) for i in rng.permutation(len(members))]
    return Plausible(shuffled, extremes)
