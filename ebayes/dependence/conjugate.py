"""What a forecast leaves, where the noise is known: a mixture of conjugate priors on the level.

Each is centred on the forecast, and has a worth: the precision, exposure or trials that it counts
as. A row then moves the level by its share of the two together, as in a Kalman filter.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..data import TINY, Array, Rows
from ..families import Binomial, Family, NegativeBinomial, NormalMeans, Poisson
from ..families.base import ARRAYS
from ..inference import Belief, Claims
from .base import Compiled, scores_between
from .residuals import VALUES, One


class Law(ABC):
    """Of a row, when its level has a conjugate prior of mean f and worth c."""

    def information(self, known: Any) -> Any:
        return known

    def worth(self, rung: Any, f: Any) -> Any:
        """For a rung of the ladder, which is a worth at the usual level."""
        return rung

    @abstractmethod
    def variance(self, f: Any) -> Any:
        """Of a row with one unit of information."""

    def level_variance(self, f: Any, c: Any) -> Any:
        return self.variance(f) / c

    @abstractmethod
    def log_density(self, lib: Any, x: Any, known: Any, f: Any, c: Any) -> Any:
        """Less `log_base`."""

    @abstractmethod
    def log_base(self, x: Array, known: Any) -> Array | float: ...

    @abstractmethod
    def cdf(self, x: Array, known: Any, f: Array, c: Array) -> Array: ...


class Location(Law):
    def information(self, se: Any) -> Any:
        return 1 / (se * se + TINY * TINY)

    def variance(self, f: Any) -> Any:
        return 1 + 0 * f

    def log_density(self, lib: Any, x: Any, se: Any, f: Any, c: Any) -> Any:
        return -((x - f) * (x - f) / (total := se * se + 1 / c) + lib.log(total)) / 2

    def log_base(self, x: Array, known: Any) -> float:
        return -math.log(math.tau) / 2

    def cdf(self, x: Array, se: Any, f: Array, c: Array) -> Array:
        return special.ndtr((x - f) / np.sqrt(se * se + 1 / c))


class Rate(Law):
    def worth(self, rung: Any, f: Any) -> Any:
        """A rate wanders in proportion to itself, so a rung is the gamma's shape."""
        return rung / f

    def variance(self, f: Any) -> Any:
        return f

    def log_density(self, lib: Any, x: Any, exposure: Any, f: Any, c: Any) -> Any:
        shape = f * c
        rising = lib.lgamma(x + shape) - lib.lgamma(shape)
        return rising - shape * lib.log1p(exposure / c) - x * lib.log(c + exposure)

    def log_base(self, x: Array, exposure: Any) -> Array:
        return special.xlogy(x, exposure) - special.gammaln(x + 1)

    def cdf(self, x: Array, exposure: Any, f: Array, c: Array) -> Array:
        return (x >= 0) * special.betainc(f * c, x.clip(0) + 1, c / (c + exposure))


class Probability(Law):
    def variance(self, f: Any) -> Any:
        return f * (1 - f)

    def level_variance(self, f: Any, c: Any) -> Any:
        return self.variance(f) / (c + 1)

    def log_density(self, lib: Any, x: Any, trials: Any, f: Any, c: Any) -> Any:
        lgamma, a, b = lib.lgamma, f * c, (1 - f) * c
        after = lgamma(a + x) + lgamma(b + (trials - x)) - lgamma(c + trials)
        return after - lgamma(a) - lgamma(b) + lgamma(c)

    def log_base(self, x: Array, trials: Any) -> Array:
        return -np.log1p(trials) - special.betaln(x + 1, np.maximum(trials - x, 0) + 1)

    def cdf(self, x: Array, trials: Any, f: Array, c: Array) -> Array:
        """That of a binomial with as much variance, since the beta-binomial's is a long sum."""
        share = (c + 1) / (c + trials)
        inside = special.betainc(share * (trials - x).clip(1), share * (x.clip(0) + 1), 1 - f)
        return np.where(x < 0, 0, np.where(x >= trials, 1, inside))


LAWS: dict[type[Family], Law] = {
    NormalMeans: Location(),
    Poisson: Rate(),
    NegativeBinomial: Rate(),
    Binomial: Probability(),
}


@dataclass(frozen=True, eq=False)
class Conjugates(Compiled):
    family: Family
    rungs: Array  # (J,): the last is so wide that the level follows the row all the way
    weights: Array
    lasting: Array  # how much of each prior's variance is the level's; the rest is overdispersion

    @property
    def law(self) -> Law:
        return LAWS[type(self.family)]

    def log_likelihoods(self, rows: Rows) -> Array:
        """(J, m), less the base."""
        x, known, f, c = self._priors(rows)
        with np.errstate(over="ignore"):
            log = self.law.log_density(ARRAYS, x, known, f, c).clip(-1e300)
        return np.where(rows.missing, 0, log)

    def believed(self, rows: Rows) -> Belief:
        shares, mean, worth, f = self._updated(rows)
        lasting, law = self.lasting[:, None], self.law
        level, variance = f + lasting * (mean - f), law.level_variance(mean, worth)
        passing = (1 - lasting) * law.level_variance(f, law.worth(self.rungs[:, None], f))
        parts = level, np.sqrt(lasting * variance), np.sqrt(law.variance(level) + passing)
        return Belief(shares, *(part[..., None] for part in parts))

    def next(self, rows: Rows, known: float) -> tuple[Array, Array]:
        shares, mean, worth, f = self._updated(rows)
        law, family, lasting = self.law, self.family, self.lasting[:, None]
        if (lasting < 1).any():  # the overdispersion is drawn again
            mean = f + lasting * (mean - f)
            worth = law.worth(self.rungs[:, None], mean)
        size = known if family.discrete else 1.0
        variance = law.level_variance(mean, worth) + law.variance(mean) / law.information(known)
        scores = np.linspace(-6, 8 if family.discrete else 6, max(VALUES // len(shares), 48))
        values = size * (mean[:, None] + np.sqrt(variance)[:, None] * scores[:, None])
        widths: Array | float = 1.0
        if family.discrete:  # each value stands for the counts that are nearest to it
            values = values.round().clip(0, known if isinstance(law, Probability) else None)
            edges = np.concatenate([values[:, :1] - 1, values, values[:, -1:] + 1], axis=1)
            widths = edges[:, 2:] - edges[:, :-2]
        log = law.log_density(ARRAYS, values, known, mean[:, None], worth[:, None])
        log += law.log_base(values, known)
        chances = np.exp(log - log.max(axis=1, keepdims=True)) * widths
        chances *= shares[:, None] / chances.sum(axis=1, keepdims=True)
        return values.reshape(-1, len(rows), 1), chances.reshape(-1, len(rows))

    def log_density(self, rows: Rows, width: float) -> Array:
        posterior = Claims(self.log_likelihoods(rows), self.weights[:, None])
        return posterior.log_marginal + self.law.log_base(rows.x, rows.known)

    def scores(self, rows: Rows, first: int) -> Array:
        x, known, f, c = self._priors(rows)
        upto = self.weights @ self.law.cdf(x, known, f, c)
        below = self.weights @ self.law.cdf(x - 1, known, f, c) if self.family.discrete else upto
        return scores_between(below, upto, first)

    @cached_property
    def believed_one(self) -> One:
        law, counted = self.law, self.family.discrete
        terms = np.transpose([self.rungs, np.log(self.weights), self.lasting]).tolist()

        def one(x: float, known: float, ahead: Any) -> list[tuple[float, Any, Any]] | None:
            f, own, parts = ahead[0], law.information(known), []
            error = (x / known if counted else x) - f
            for rung, weight, lasting in terms:
                move = own / (own + (c := law.worth(rung, f) / (1 + ahead[2]))) * error
                sd = math.sqrt(lasting * law.level_variance(f + move, c + own))
                parts.append(
                    (weight + law.log_density(math, x, known, f, c), f + lasting * move, sd)
                )
            top = max(parts)[0]
            return [(math.exp(p[0] - top), p[1], p[2]) for p in parts] if top > -1e300 else None

        return one

    def _priors(self, rows: Rows) -> tuple[Array, Any, Array, Array]:
        """Each row's value and known, or 0 and 1 if it is missing; its forecast; the worths."""
        assert rows.ahead is not None
        absent, f = rows.missing, rows.ahead[:, 0, 0]
        x, known = np.where(absent, 0, rows.x), np.where(absent, 1, rows.known)
        return x, known, f, self.law.worth(self.rungs[:, None], f) / (1 + rows.ahead[:, 2, 0])

    def _updated(self, rows: Rows) -> tuple[Array, Array, Array, Array]:
        """(J, m) thrice: each prior's share, and its mean and worth after the row. The forecast."""
        _, known, f, c = self._priors(rows)
        y = self.family.position(rows)
        own = np.where(said := ~(rows.missing | np.isnan(y)), self.law.information(known), 0)
        shares = Claims(self.log_likelihoods(rows), self.weights[:, None]).probabilities
        return shares, f + own / (own + c) * np.where(said, y - f, 0), c + own, f
