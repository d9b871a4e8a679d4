"""A parameter's own scale: the mean, the log rate or the log odds, by its bounds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..base import POSITIVE, REAL

UNIT = (0.0, 1.0)


class Link(NamedTuple):
    """A natural parameter t. The conjugate prior with mean m is ∝ exp(m t − cumulant)ᵏ."""

    of: Callable[[Any], Any]
    mean: Callable[[Any], Any]  # θ, from t
    cumulant: Callable[[Any], Any]
    variance: Callable[[Any], Any]  # which is also the slope of `mean`
    unit: float  # a width that is large, whatever the noise
    on_floats: tuple[Callable[[float], float], Callable[[float], float]]  # `mean` and `of`


LINKS = {
    REAL: Link(np.asarray, np.asarray, lambda t: t * t / 2, np.ones_like, np.inf, (float, float)),
    POSITIVE: Link(np.log, np.exp, np.exp, np.exp, 1.0, (math.exp, math.log)),
    UNIT: Link(
        special.logit,
        special.expit,
        lambda t: np.logaddexp(0, t),
        lambda t: special.expit(t) * special.expit(-t),
        1.0,
        (lambda t: 1 / (1 + math.exp(-t)), lambda p: math.log(p / (1 - p))),
    ),
}
