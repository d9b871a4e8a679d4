"""Successes, each count out of its own number of trials."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import special
lazy from scipy.stats import binom

from ..data import MAX_ORDER, TINY, Array, Rows
from .abilities import Coarse
from .base import Constraint, Kernel
from .forms import LEAST_COUNT, Counts

NEARLY_ONE = 1 - 2.0**-50


class Binomial(Counts, Coarse):
    """X ~ Binomial(trials, p), with `trials` known: given with each row, or here for them all."""

    trials: int | None = Field(default=None, ge=1, le=2**53)

    fields: ClassVar = ("p",)
    bounds: ClassVar = ((0.0, 1.0),)
    known: ClassVar = "trials"
    law: ClassVar = ("binom",)

    def __init__(self, trials: int | None = None) -> None:
        super().__init__(**{"trials": trials})

    @property
    def default_known(self) -> float | None:  # type: ignore[override]
        return None if self.trials is None else float(self.trials)

    def fault(self, x: Any, known: Any) -> Any:
        whole = known // 1 if type(known) is float else np.floor(known)
        return (x > known) | (known > whole)

    def states(self, rows: Rows) -> int:
        # n trials reveal only n moments of G, and k atoms have 2k − 1 parameters (Teicher, 1963).
        return int(min(np.max(rows.known) + 1, 2 * MAX_ORDER))

    def kernel(self, lib: Any, p: Any) -> Kernel:
        success, failure = lib.log(p), lib.log1p(-p)
        return lambda x, trials: x * success + (trials - x) * failure

    def log_base(self, rows: Rows) -> Array:
        failures = np.maximum(rows.known - rows.x, 0)
        return -np.log1p(rows.known) - special.betaln(rows.x + 1, failures + 1)

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        whole: Array = np.floor(np.maximum(x, 0))
        failures: Array = np.maximum(known - whole, 1)
        inside: Array = special.betainc(failures, whole + 1, 1 - theta)
        return np.where(x < 0, 0, np.where(x >= known, 1, inside))

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        return binom.ppf(u, known, theta)

    def spread(self, theta: Array, known: float) -> Array:
        return np.sqrt(known * theta[..., 0] * (1 - theta[..., 0]) + 0.25)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        return np.minimum(np.sqrt(a * b.T) + np.sqrt((1 - a) * (1 - b.T)), 1) ** known

    def alone(self, rows: Rows, spread: Array) -> Array:
        return _share(rows.x, rows.each_known - rows.x)[:, None]

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        # This angle has the same standard error at any p, 0 and 1 included.
        turn = z / (2 * np.sqrt(count * np.maximum(known, 1)))
        least = w @ np.sin(turn) ** 2
        angle = np.arcsin(np.sqrt(np.clip((theta[:, 0] - least) / (1 - 2 * least), 0, 1)))
        return np.clip(np.sin(angle + turn) ** 2, TINY, NEARLY_ONE)[..., None]

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        return resp @ np.stack([rows.x, rows.known - rows.x], axis=1)

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        successes, failures = sums[..., :1], sums[..., 1:]
        return np.where(successes + failures > TINY, _share(successes, failures), theta)


def _share(successes: Array, failures: Array) -> Array:
    successes = np.maximum(successes, LEAST_COUNT)
    return np.minimum(successes / (successes + np.maximum(failures, LEAST_COUNT)), NEARLY_ONE)
