"""Mixing distributions that the rows leave plausible, by a weighted likelihood bootstrap."""

import numpy as np

from ..fitting.em import Fits, climb, expect
from ..prior import Prior
from .averaging import Member
from .correction import at_full_strength, with_correction
from .hathaway import Hathaway
from .method import Method, Situation
from .penalty import CAUTION

ELEMENTS = 2**21  # of responsibilities at a time


def plausible(situation: Situation, method: Method, draws: int) -> list[Prior]:
    """Each draw picks a candidate, of any nearby order, and refits it to randomly weighted rows."""
    if not len(situation.evidence.rows):
        return [situation.prior(np.empty(0), np.empty(0))]
    method = method if isinstance(method, Hathaway) else Hathaway()
    search = method.search(situation)
    situation, rng = search.situation, situation.rng
    ranked = search.run(method.starts(situation), rounds=1 if situation.pool else 32)
    problem, candidates = search.problem, ranked.at.fits
    scores = (ranked.scores - CAUTION * (candidates.order - candidates.order[0])) / search.noise
    if search.noise > 1:  # only the leader has the precision of all the rows
        candidates, scores = at_full_strength(situation, candidates[[0]]), scores[:1]
        problem = with_correction(situation, problem, expect(problem, candidates))
        scores = scores + CAUTION * (candidates.order + 1)
    if smooth := method.smooth(search):
        scores = np.append(scores, smooth[2] / search.noise)
    chances = np.exp(scores - scores.max())
    picks = np.searchsorted(np.cumsum(chances) / chances.sum(), (np.arange(draws) + 0.5) / draws)
    finite, rows = picks[picks < len(candidates)], problem.rows
    members: list[Member] = []
    size = max(1, ELEMENTS // (candidates.weights.shape[1] * len(problem.nodes)))
    for start in range(0, len(finite), size):
        fits = Fits.join([candidates[finite[start : start + size]]])
        w = rng.gamma(rows.w, size=(len(fits), len(rows))) + 1e-9 * rows.w
        fits = climb(problem, expect(problem, fits, w), 10, 0.1, w).fits
        members += map(fits.member, range(len(fits)))
    for _ in range(draws - len(finite)):  # these have only the sample's precision
        w = rng.gamma(rows.w / search.noise, search.noise) + 1e-9 * rows.w
        if drawn := method.smooth(search, w):
            members.append(drawn[:2])
    # Shuffled, so that the first few are a fair sample too.
    return [situation.prior(*members[i]) for i in rng.permutation(len(members))]
