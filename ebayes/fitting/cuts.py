"""Directions in which an atom's rows may be two groups."""

import numpy as np

from ..data import TINY, Array

WIDE = 12  # columns; in more, the fourth moments are too noisy to give a direction at once
PURSUIT = 8  # iterations


def cuts_of(z: Array, share: Array, count: float) -> list[Array]:
    """The standardised rows `z` along each direction, where the atom has this `share` of each.

    The main axis finds groups that lie far apart. The direction of least kurtosis or most skew
    finds those that lie side by side across it. The last cut is of the middle from both ends,
    along the direction of most kurtosis, for groups that cross.
    """
    weighted = z.T * share
    roots, axes = np.linalg.eigh(weighted @ z)
    if count < 2 * z.shape[1] + 4:  # too few rows to have a shape
        return [z @ axes[:, -1] / np.sqrt(roots[-1] + TINY)]
    white = z @ (axes / np.sqrt(np.maximum(roots, 1e-9)))
    radial = white.T * (share * np.einsum("md,md->m", white, white))
    skew = radial.sum(axis=1)
    flat, *_, peaked = np.linalg.eigh(radial @ white)[1].T
    others = np.vstack([white @ flat, white @ skew / (np.linalg.norm(skew) + TINY), z.T])
    if z.shape[1] <= WIDE:
        best = _most_parted(others, share)
    else:
        # Groups add to the variance, so they show among the main axes; m of those take m² rows.
        main = white[:, -int(min(count, len(z)) ** 0.5) :]
        best = _most_parted(np.vstack([others, _pursued(main.T, main, share)]), share)
        best = _most_parted(np.vstack([best, _pursued(best[None], white, share)]), share)
    return [white[:, -1], best, (np.square(white @ peaked) - 0.7) / 2]


def _most_parted(t: Array, share: Array) -> Array:
    """Of standardised projections. Kurtosis less squared skewness is least, at 1, on two points."""
    cube = t * t * t
    index = (cube * t) @ share - (cube @ share) ** 2
    return t[np.where(index > 0.5, index, np.inf).argmin()]  # less is of a constant


def _pursued(t: Array, white: Array, share: Array) -> Array:
    """Each projection turned to lower that index, by the Newton step of FastICA."""
    own = share > 1e-4 * share.mean()
    t, inside, share = t[:, own], white[own], share[own]
    for _ in range(PURSUIT):
        square = t * t
        skew = (square * t) @ share
        direction = ((6 * t + square * (3 * skew[:, None] - 2 * t)) * share) @ inside
        direction /= np.linalg.norm(direction, axis=1, keepdims=True) + TINY
        t = direction @ inside.T
    return direction @ white.T
