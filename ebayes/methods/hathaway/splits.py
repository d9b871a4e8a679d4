"""The widest splits of each atom that the rows cannot rule out.

Two atoms that are too close to resolve are fitted as one, and no refit of it comes near them. So
each atom's rows are parted ever more sharply, until the likelihood falls too far below the fit's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ...data import TINY, Array
from ...fitting import EStep, Fits, Member, Problem, expect, maximise, run_em
from ...inference import overlap

# Two atoms that lie z standard errors from one have a log-likelihood N(z²/2, z²) above it. Whatever
# z is, that falls below −c with a chance of at most Φ(−√(2c)), which this makes 2%.
DEFICIT = special.ndtri(0.98) ** 2 / 2
SHARES = 0.5, 0.25, 0.07  # of an atom's rows that are parted from it; then a few rows alone
FEW_ROWS = 4.0
SHARPNESS, HALVINGS = (0.01, 12.0), 8  # of the cut, in log odds a standard score
NEIGHBOURS, TOUCHING = 2, 0.02  # atoms that are refitted with a split one, and their least overlap
PASSES = 3  # of EM, for those
ELEMENTS = 2**21  # of responsibilities at a time


def widest_splits(problem: Problem, at: EStep, noise: float) -> Iterator[Member]:
    """`at` holds one fit, with no padding."""
    weights, theta = at.fits.member(0)
    resp = problem.by_row(at.resp[0])
    shared = overlap(resp, resp, 1 / problem.rows.w) - 2 * np.eye(len(theta))
    for a in np.flatnonzero(resp.sum(axis=1) >= 2).tolist():
        near = np.argsort(-shared[a], kind="stable")[:NEIGHBOURS]
        group = np.sort([a, *near[shared[a, near] > TOUCHING]])
        # The other atoms stay as they are, and so only these atoms' rows are needed.
        w = resp[group].sum(axis=0)
        own = w > 1e-3 * problem.rows.w
        pins = None if problem.pins is None else problem.pins[group[group < problem.fixed]]
        rows = replace(problem.rows[own], w=w[own])
        part = replace(problem, rows=rows, pins=pins, pseudo_count=0.0, min_weight=0.0)
        total, rest = weights[group].sum(), np.delete(np.arange(len(theta)), group)
        fit = Fits.of(weights[group] / total, theta[group], at.fits.c[0], at.fits.shrink[0])
        for shares, atoms in _widest(part, fit, int(group.searchsorted(a)), noise):
            yield np.append(weights[rest], total * shares), np.vstack([theta[rest], atoms])


def _widest(problem: Problem, fit: Fits, a: int, noise: float) -> Iterator[Member]:
    """For each way to cut atom a, the sharpest cut that stays likely enough, by bisection."""
    whole = run_em(problem, expect(problem, fit), 1)
    resp, w = whole.resp[0], problem.rows.w
    if (count := resp[a].sum()) < 1:
        return
    least = whole.log_mix[0] @ w - DEFICIT * noise
    cuts = list(_cuts(problem, resp[a], count / noise))
    parents = np.append(np.arange(len(resp)), a)
    size = max(1, ELEMENTS // (len(parents) * resp.shape[1]))
    for start in range(0, len(cuts), size):
        scores, shares = map(np.array, zip(*cuts[start : start + size], strict=True))
        starts = Fits(fit.weights[:, parents], whole.fits.theta[:, parents], fit.c, fit.shrink)
        starts, found = starts[np.zeros(len(scores), int)], dict[int, Member]()
        low, high = np.log(SHARPNESS)[:, None].repeat(len(scores), axis=1)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            chances = _parted(np.exp(middle)[:, None] * scores, resp[a] / count, shares)
            fits, dealt = starts, np.tile(np.vstack([resp, 0 * resp[0]]), (len(scores), 1, 1))
            # The neighbours make room. The cut is made anew each time, or EM would close it.
            for _ in range(PASSES if len(resp) > 1 else 1):
                both = dealt[:, a] + dealt[:, -1]
                dealt[:, a], dealt[:, -1] = both * (1 - chances), both * chances
                at = expect(problem, maximise(problem, fits, dealt))
                fits, dealt = at.fits, at.resp
            likely = at.log_mix @ w >= least
            found |= {s: at.fits.member(s) for s in np.flatnonzero(likely).tolist()}
            low, high = np.where(likely, middle, low), np.where(likely, high, middle)
        yield from found.values()


def _cuts(problem: Problem, resp: Array, count: float) -> Iterator[tuple[Array, float]]:
    """Each node's standard score along a direction, and the share to part from its upper end."""
    few = FEW_ROWS / count
    shares = [share for share in SHARES[1:] if share > 1.5 * few] + [few] * int(few < SHARES[1])
    for values in _directions(problem, resp):
        scores = _normal_scores(values, resp)
        yield scores, SHARES[0]
        yield from ((side * scores, share) for share in shares for side in (1, -1))


def _directions(problem: Problem, resp: Array) -> list[Array]:
    """In several columns: the longest axis, and those along which the rows look like two groups."""
    x = problem.family.position(problem.nodes).reshape(len(resp), -1)
    seen, share = ~np.isnan(x), resp / resp.sum()
    x = np.where(seen, x - share @ np.where(seen, x, 0) / (share @ seen + TINY), 0)
    if x.shape[1] == 1:
        return [x[:, 0]]
    z = np.clip(x / (np.sqrt(share @ (x * x)) + TINY), -1e3, 1e3)
    roots, axes = np.linalg.eigh((z.T * share) @ z)
    white = z @ (axes / np.sqrt(np.maximum(roots, 1e-9)))
    radial = white.T * (share * np.vecdot(white, white))
    flattest, skew = np.linalg.eigh(radial @ white)[1][:, 0], radial.sum(axis=1)
    return [x @ np.linalg.eigh((x.T * share) @ x)[1][:, -1], white @ flattest, white @ skew]


def _normal_scores(values: Array, w: Array) -> Array:
    """Of the values' ranks, so that a cut means the same in every family."""
    index = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(index, w) / w.sum()
    return special.ndtri((mass.cumsum() - mass / 2).clip(1e-12, 1 - 1e-12))[index]


def _parted(odds: Array, w: Array, shares: Array) -> Array:
    """Chances with these log odds (cuts, nodes), each cut's shifted to have the mean `shares`."""
    shift = special.ndtri(shares) * np.sqrt(3 + np.square(odds) @ w)
    for _ in range(4):  # Newton's method, on the logarithm
        chances = 1 / (1 + np.exp(np.minimum(-odds - shift[:, None], 500)))
        mean = chances @ w
        slope = 1 - np.square(chances) @ w / mean
        shift += np.clip(np.log(shares / mean) / (slope + 1e-3), -4, 4)
    return chances
