"""Where θ may lie: points round each atom, and round the estimate that a row gives by itself."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data import MAX_MAGNITUDE, TINY, Array, Rows
from ..families import Family
from ..inference import Belief, Opening, scores
from ..inference.likelihood import SHARP
from ..losses import Loss, Policy
from ..prior import Prior

LARGEST = 1e150  # of a row's own estimate; its square is finite
NEGLIGIBLE = 1e-12  # of a surprising row's posterior: the loss is not asked about such an atom
MOST_NUMBERS = 2**20  # in the points of one group of rows


@dataclass(frozen=True, eq=False)
class Places:
    """Binds a loss to those points. Without an opening, each atom and each row is one point."""

    loss: Loss
    atoms: Prior
    counts: Array | None  # the rows that each atom is worth; None if there is no Gₙ yet
    opening: Opening | None

    @cached_property
    def policy(self) -> Policy:
        """Over the atoms, each with the loss that it has on average within its standard error."""
        places, mixing = self._copies
        policy = self.loss.bind(places)
        return policy if places is self.atoms else policy.through(mixing)

    def believed(self, rows: Rows, posterior: Array, novel: Array | None) -> Belief:
        """The atoms, each within its standard error; and last, the row's own estimate."""
        family, (places, mixing) = self.atoms.family, self._copies
        mean, sd = (v[:, None] for v in _moments(family, places.theta, mixing))
        own_mean, own_sd = np.zeros((2, 1, len(rows), mean.shape[2]))
        novel = np.zeros(len(rows)) if novel is None else novel
        surprising = np.flatnonzero(novel)
        for group in (surprising[i : i + 64] for i in range(0, len(surprising), 64)):
            points = self._own(rows[group], posterior[:, group])
            own_mean[0, group], own_sd[0, group] = _moments(family, *points)
        shape = len(mean), *own_mean.shape[1:]
        mean, sd = (
            np.vstack([np.broadcast_to(a, shape), b]) for a, b in [(mean, own_mean), (sd, own_sd)]
        )
        return Belief(np.vstack([posterior * (1 - novel), novel]), mean, sd, sd)

    def beyond(self, rows: Rows, posterior: Array, novel: Array) -> tuple[Policy, Array]:
        """For rows whose θ may be new: a policy and a posterior over their own points too."""
        family, (theta, weights) = self.atoms.family, self._own(rows, posterior)
        weights, old = weights * novel, posterior * (1 - novel)
        if (old := old * (old > NEGLIGIBLE)).any():
            places, mixing = self._copies
            used = (old := mixing @ old).any(axis=1)
            theta, weights = np.vstack([theta, places.theta[used]]), np.vstack([weights, old[used]])
            weights /= weights.sum(axis=0)
        return self.loss.bind(Prior.of(family, weights.mean(axis=1), theta)), weights

    @property
    def points(self) -> int:
        return 1 if self.opening is None else self.loss.points

    @property
    def together(self) -> int:
        """How many rows `beyond` can take."""
        return min(self.loss.together, MOST_NUMBERS // self.points // self.atoms.theta.shape[1] + 1)

    @cached_property
    def _copies(self) -> tuple[Prior, Array]:
        counts = np.full(len(self.atoms), np.inf)
        if self.opening is not None and self.points > 1:
            counts = np.array([max(self.opening.n, 1)]) if self.counts is None else self.counts
            # The atoms of a smooth G are no estimates: their spread is the doubt itself.
            exact = np.isin(self.atoms.ids, self.opening.exact)
            exact |= np.less(self.atoms.ids, 0) & (not self.atoms.free_noise)
            counts = np.where((counts > self.loss.sure) | exact, np.inf, counts)
        return copies(self.atoms, counts, self._known, self.points)

    def _own(self, rows: Rows, posterior: Array) -> tuple[Array, Array]:
        family, near = self.atoms.family, self.atoms.theta[posterior.argmax(axis=0)]
        known: Any = rows.known  # one for each of these atoms
        centre = family.centre(near, known)
        most = LARGEST * (np.clip(np.min(rows.known), TINY, 1) if family.discrete else 1)
        rows = replace(rows, x=np.where(np.isnan(rows.x), centre, rows.x.clip(-most, most)))
        return own(family, rows, self._noise(rows, near, centre), self.points)

    def _noise(self, rows: Rows, near: Array, centre: Array) -> Array | None:
        """The spread of each row's own atom, if its nearest atom or the first rows show one."""
        family, opening = self.atoms.family, self.opening
        if not self.atoms.free_noise or opening is None or not opening.n:
            return None
        spread = family.spread(near, self._known)
        if self.counts is None:  # half the variance of the rows so far, this one included
            before = spread * np.sqrt(max(1 - 1 / opening.n, 0))
            return np.hypot(before, (rows.x - centre) / np.sqrt(opening.n + 1)) / np.sqrt(2)
        if family.support[0] == 0:  # larger amounts vary more
            return spread * np.minimum(rows.x / (centre + TINY), MAX_MAGNITUDE)
        return spread

    @property
    def _known(self) -> float:
        return (self.opening and self.opening.known) or self.atoms.family.default_known or 1.0


def copies(prior: Prior, counts: Array, known: float, points: int) -> tuple[Prior, Array]:
    """Each atom as points within its standard error, and which are whose (copies, k).

    An atom with an infinite count stays one point.
    """
    unsure, eye = np.isfinite(counts), np.eye(len(prior))
    if not unsure.any():
        return prior, eye
    z, weights = scores(points, prior.dimension)
    moved = prior.family.around(prior.theta[unsure], z, weights, counts[unsure], known)
    theta = np.vstack([prior.theta[~unsure], *moved])
    mixing = np.vstack([eye[~unsure], *(weight * eye[unsure] for weight in weights)])
    return Prior.of(prior.family, mixing @ prior.weights, theta), mixing


def own(family: Family, rows: Rows, spread: Array | None, points: int) -> tuple[Array, Array]:
    """What m rows say of their θs, each by itself: points (P × m, p), and whose (P × m, m).

    A free scale is set from `spread`, or else is next to nothing.
    """
    x = rows.x
    sharp = SHARP * np.where(x == 0, 1, np.abs(x).clip(1e-100, 1e100))
    spread = sharp if spread is None else np.where(spread > 0, spread, sharp)
    theta = family.alone(rows, spread)
    z, weights = scores(points, rows.columns.shape[1])
    if points > 1:
        theta = family.around(theta, z, weights, np.ones(len(x)), rows.known).reshape(
            -1, theta.shape[1]
        )
    return theta, (weights[:, None, None] * np.eye(len(x))).reshape(-1, len(x))


def nearest(belief: Belief, prior: Prior, known: float) -> Array:
    """(k, m): the chance that each row's θ is more like that atom than any other."""
    family, found = prior.family, np.zeros((len(prior), belief.shares.shape[1]))
    size = MOST_NUMBERS // (64 * len(prior)) + 1
    for start in range(0, found.shape[1], size):
        part = Belief(*(v[:, start : start + size] for v in belief))
        values, noises, chances = part.spread_out(family, 9)
        theta = family.alone(Rows.of(values.ravel()), noises.ravel())
        alike = family.affinity(theta, prior.theta, known)
        gaps = np.abs(values.reshape(-1, 1) - family.targets(prior.theta))
        best = np.where(alike.max(axis=1) > 1e-9, alike.argmax(axis=1), gaps.argmin(axis=1))
        np.add.at(
            found, (best.reshape(chances.shape), start + np.arange(chances.shape[1])), chances
        )
    return found


def _moments(family: Family, theta: Array, mixing: Array) -> tuple[Array, Array]:
    """(mixtures, d) twice: the mean and sd of the target, in each column of `mixing`."""
    values = family.targets(theta).reshape(len(theta), -1)
    mean = mixing.T @ values
    point, whose = np.nonzero(mixing)
    squares = np.zeros(mean.shape)
    np.add.at(squares, whose, mixing[point, whose, None] * np.square(values[point] - mean[whose]))
    return mean, np.sqrt(squares)
