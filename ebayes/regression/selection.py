"""Which effects to keep, and how far to shrink each.

Each group of coefficients is either 0, or normal with a variance from a ladder. The chances of
these come from a quadratic likelihood, and the group gets the one ridge that shrinks it as much as
they do together (after Tipping and Faul, 2003).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..data import TINY, Array

ENTERS, LEAVES = 0.3, 0.2  # chances that an effect is real
HEREDITY = 3.0  # on the odds of an input's other effects, if its main one is real
LEAST = 0.3  # the log Bayes factor that it needs too, however many others are real
SURE = 10.0  # groups that the prior odds are worth, beside the other groups of the kind
ROUNDS = 6


class Groups(NamedTuple):
    """Of the candidate coefficients, which follow the parts' own parameters."""

    starts: Array  # (G,)
    sizes: Array
    variances: Array  # (rungs, coefficients)
    kinds: Array  # (G,): groups of one kind are real about equally often
    absent: Array  # (G,): pseudo-groups of its kind that are not real, beside one that is
    parents: Array  # (G,): the group of the same input's main effect, which may be itself


class Selection(NamedTuple):
    ridge: Array
    evidence: Array  # (G,): each group's log Bayes factor, given the others
    price: float  # in log-likelihood, of the freedom of those kept


def inverse(information: Array, ridge: Array) -> Array:
    """The covariance. The matrix is scaled first, since the rows' units are anything."""
    matrix = information + np.diag(ridge)
    scale = matrix.diagonal() ** -0.5
    matrix *= scale * scale[:, None]
    matrix.flat[:: len(matrix) + 1] += 1e-11
    return np.linalg.inv(matrix) * scale * scale[:, None]


def selected(information: Array, pull: Array, ridge: Array, groups: Groups) -> Selection:
    """`pull` is the gradient at the prior mean. An infinite ridge leaves a coefficient out."""
    starts, sizes, variances, kinds, absent, parents = groups
    head, ridge = len(ridge) - variances.shape[1], ridge.copy()
    kept = np.isfinite(ridge[head:][starts])
    chances, alike = kept * 1.0, np.bincount(kinds)[kinds]
    heirs = parents != np.arange(len(parents))
    for _ in range(ROUNDS):
        precision, gradient = (v[head:] for v in _left_out(information, pull, ridge))
        scaled = variances * precision
        each = gradient * variances * gradient / (1 + scaled) - np.log1p(scaled)
        logs = np.add.reduceat(each, starts, axis=1) / 2
        shares = np.exp(logs - (top := logs.max(axis=0)))
        evidence = top + np.log(shares.mean(axis=0))
        real = np.bincount(kinds, chances)[kinds] - chances
        odds = (SURE + real) / (SURE * absent + alike - 1 - real)
        odds *= np.where(heirs, 0.5 + HEREDITY * chances[parents], 1)
        chances = special.expit(evidence + np.log(odds))
        # One at a time may leave, or two features that say the same would both go.
        best = evidence[~kept & (chances > ENTERS)].max(initial=0)
        new = kept | ((chances > ENTERS) & (evidence > max(min(best / 2, best - 3), LEAST)))
        standing = np.where(kept, np.minimum(chances - LEAVES, evidence - LEAST + 0.4), 1)
        if standing[worst := standing.argmin()] < 0:
            new[worst] = False
        typical = np.add.reduceat(precision, starts) / sizes + TINY**3
        left = np.vecdot(shares, 1 / (1 + variances[:, starts] * typical), axis=0) / shares.sum(0)
        left = 1 - (sure := np.maximum(chances, LEAVES)) + sure * left
        ridges = np.maximum(
            typical * left / np.maximum(1 - left, 1e-9), 0.5 / variances[-1, starts]
        )
        ridge[head:] = np.repeat(np.where(new, ridges, np.inf), sizes)
        kept, settled = new, (new == kept).all()
        if settled:
            break
    price = np.log1p(precision / ridge[head:]).sum() / 2 + np.log1p(1 / odds[kept]).sum()
    return Selection(ridge, evidence * kept, float(price))


def _left_out(information: Array, pull: Array, ridge: Array) -> tuple[Array, Array]:
    """What the rows say of each coefficient, once the others that are kept have had their say."""
    used = np.flatnonzero(np.isfinite(ridge))
    cross = information.take(used, 1)
    covariance = inverse(cross.take(used, 0), ridge[used])
    through = cross @ covariance
    precision = information.diagonal() - np.vecdot(through, cross)
    gradient, own = pull - through @ pull[used], covariance.diagonal()
    precision[used], gradient[used] = 1 / own - ridge[used], covariance @ pull[used] / own
    return np.maximum(precision, 0), gradient
