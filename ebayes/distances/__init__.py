"""Yakowitz's Lévy distance (3) and the sup norm, in any number of dimensions."""

import numpy as np
from numpy.typing import ArrayLike

from ..data.rows import Rows
from ..families import coordinates, known_or_default
from ..prior import Prior
from . import atoms
from .empirical import Comparison, mixture_cdf

__all__ = ["levy", "sup_norm"]


def levy(
    a: Prior,
    b: Prior | ArrayLike,
    *,
    w: ArrayLike | None = None,
    known: ArrayLike | None = None,
    tolerance: float = 1e-9,
) -> float:
    """The least ε with F(x − ε) − ε ≤ H(x) ≤ F(x + ε) + ε for all x, where ε shifts every axis.

    Between two priors, F and H are their cdfs over θ, and the answer is exact. If `b` is rows, F is
    the mixture Q(a) and H their empirical cdf; the answer is then at most `tolerance` too high.
    `w` is the rows' weights, and `known` their se, exposure or trials.

    >>> from ebayes import families
    >>> near = Prior(families.Poisson(), weights=[0.5, 0.5], rate=[1, 4])
    >>> levy(near, Prior(families.Poisson(), weights=[0.5, 0.5], rate=[1.25, 4]))
    0.25
    """
    return _distance(a, b, w, known, tolerance, shift=True)


def sup_norm(
    a: Prior,
    b: Prior | ArrayLike,
    *,
    w: ArrayLike | None = None,
    known: ArrayLike | None = None,
    tolerance: float = 1e-9,
) -> float:
    """The largest gap between the two cdfs that `levy` compares. It is never below `levy`."""
    return _distance(a, b, w, known, tolerance, shift=False)


def _distance(
    a: Prior,
    b: Prior | ArrayLike,
    w: ArrayLike | None,
    known: ArrayLike | None,
    tolerance: float,
    shift: bool,
) -> float:
    if isinstance(b, Prior):
        if w is not None or known is not None:
            raise ValueError("w= and known= describe rows, and two priors have none")
        if a.family.fields != b.family.fields or a.theta.shape[1] != b.theta.shape[1]:
            raise ValueError("the two priors must have the same parameters")
        here, there = (coordinates(prior.family, prior.theta) for prior in (a, b))
        return atoms.distance(a.weights, here, b.weights, there, shift)
    rows = _rows(a, b, w, known)
    cdf = mixture_cdf(a.family, a.weights, a.theta, rows)
    low, high = Comparison(cdf, rows, shift).bounds(tolerance)
    if high > low + tolerance:
        raise ValueError(
            f"the distance lies between {low:.4g} and {high:.4g}, and there are too many orthants "
            "to search further: give a larger tolerance="
        )
    return high


def _rows(prior: Prior, x: ArrayLike, w: ArrayLike | None, known: ArrayLike | None) -> Rows:
    family, values = prior.family, np.asarray(x, float)
    shape = (prior.dimension,) if family.multivariate else ()
    if not values.ndim or values.shape[1:] != shape or not np.isfinite(values).all():
        raise ValueError(f"the rows must be finite, and each of shape {shape}")
    weights = np.ones(len(values)) if w is None else np.asarray(w, float)
    if weights.shape != values.shape[:1] or np.any(weights < 0) or not 0 < weights.sum() < np.inf:
        raise ValueError("there must be rows, each with a finite weight of 0 or more")
    given = known_or_default(family, known)
    return Rows(values, w=weights, known=np.broadcast_to(np.asarray(given, float), len(values)))
