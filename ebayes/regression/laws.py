"""The law of a row whose θ lies round a place t, within a width τ, both on the family's own scale.

Where the noise is known, θ has the conjugate prior of that place and width. Where it is free, the
width is the noise itself. `slopes` are those of the log density, in t and in log τ.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .. import families
from ..data import TINY, Array
from ..dependence import conjugate
from ..families.base import POSITIVE, REAL
from ..families.numerics.links import LINKS, UNIT, Link

SHARPEST = 1e-50  # an se; the precision of an exact row must stay finite


class Law(ABC):
    link: ClassVar[Link]
    counts: ClassVar[bool] = False
    highest: ClassVar[float] = 250.0  # of a log rate or log odds

    def __init__(self, free: bool) -> None:
        self.free = free

    @abstractmethod
    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        """Less `log_base`. The mean f is that of the place t."""

    def log_base(self, x: Any, known: Any) -> Array | float:
        return 0.0

    @abstractmethod
    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array: ...

    def mean(self, t: Array) -> Array:
        """Never so near a bound that floats lose it."""
        if self.link.unit == math.inf:
            return t
        return self.link.mean(np.minimum(np.maximum(t, -Law.highest), self.highest))

    def place(self, f: Array) -> Array:
        if self.link.unit == math.inf:
            return f
        return self.link.of(f.clip(*self.mean(np.array([-np.inf, np.inf]))))

    def noise(self, known: Any, f: Any) -> Any:
        """The variance of a row's own estimate of t, beside τ²."""
        return 0.0

    def weight(self, known: Any) -> Any:
        """What a row counts for in an average."""
        return 1.0

    def own(self, x: Any, known: Any) -> tuple[Any, Array | float]:
        """A row's own estimate of t, and its slope in x."""
        return x, 1.0

    def slope(self, f: Any) -> Any:
        """Of the mean, in t."""
        return 1.0

    def moved(self, total: Any, weight: Any, shift: Any, usual: float) -> tuple[Any, Any]:
        """What Σwy and Σw would have been, had t been that much higher. `usual` is the mean y."""
        return total + shift * weight, weight

    def updated(self, x: Any, known: Any, f: Any, tau: Any) -> tuple[Any, Any, Any]:
        """After the row, where the noise is known: its share in θ's mean, that mean, and θ's sd."""
        noise = self.noise(known, f)
        share = tau * tau / (tau * tau + noise)
        mean = f + share * ((x / known if self.counts else x) - f)
        return share, mean, (share * self.noise(known, mean)) ** 0.5 * self.slope(mean)


class Location(Law):
    link: ClassVar = LINKS[REAL]

    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        total = tau * tau + self.noise(known, f)
        return -((x - f) * (x - f) / total + lib.log(total)) / 2

    def log_base(self, x: Any, known: Any) -> float:
        return -math.log(math.tau) / 2

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        total = tau * tau + self.noise(known, f)
        pull = (x - f) / total
        return pull, (pull * (x - f) - 1) * (tau * tau / total)

    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array:
        return special.ndtr((x - f) / np.sqrt(tau * tau + self.noise(known, f)))

    def noise(self, known: Any, f: Any) -> Any:
        return 0.0 if self.free else known * known

    def weight(self, known: Any) -> Any:
        return 1 / (known * known + SHARPEST * SHARPEST)


class Heavy(Law):
    """Cauchy."""

    link: ClassVar = LINKS[REAL]

    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        return lib.log(tau / math.pi) - lib.log(tau * tau + (x - f) * (x - f))

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        total = tau * tau + np.square(x - f)
        return 2 * (x - f) / total, 1 - 2 * tau * tau / total

    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array:
        return np.arctan2(tau, f - x) / math.pi


class Counted(Law):
    """By a conjugate prior, whose worth gives t the variance τ²."""

    counts: ClassVar = True
    prior: ClassVar[conjugate.Law]

    def slope(self, f: Any) -> Any:
        return self.prior.variance(f)

    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        return self.prior.log_density(lib, x, known, f, 1 / (tau * tau * self.slope(f)))

    def log_base(self, x: Any, known: Any) -> Array | float:
        return self.prior.log_base(x, known)

    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array:
        return self.prior.cdf(x, known, f, 1 / (tau * tau * self.slope(f)))

    def noise(self, known: Any, f: Any) -> Any:
        return 1 / (known * self.slope(f))

    def weight(self, known: Any) -> Any:
        return known


class Rate(Counted):
    link: ClassVar = LINKS[POSITIVE]
    prior: ClassVar = conjugate.Rate()

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        shape, mean = 1 / (tau * tau), f * known
        pull = (x - mean) * shape / (mean + shape)
        rising = special.digamma(x + shape) - special.digamma(shape)
        return pull, 2 * (pull - shape * (rising - np.log1p(mean / shape)))

    def own(self, x: Any, known: Any) -> tuple[Array, Array | float]:
        return np.log((x + 0.5) / known), 1 / (x + 0.5)

    def moved(self, total: Any, weight: Any, shift: Any, usual: float) -> tuple[Any, Any]:
        return total, weight * np.exp(-shift)


class Probability(Counted):
    link: ClassVar = LINKS[UNIT]
    prior: ClassVar = conjugate.Probability()
    highest: ClassVar = 27.0

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        a, b, digamma = 1 / (tau * tau * (1 - f)), 1 / (tau * tau * f), special.digamma
        both = digamma(a + b) - digamma(a + b + known)
        by_a = a * (digamma(a + x) - digamma(a) + both)
        by_b = b * (digamma(b + (known - x)) - digamma(b) + both)
        return by_a * f - by_b * (1 - f), -2 * (by_a + by_b)

    def own(self, x: Any, known: Any) -> tuple[Array, Array | float]:
        hits, misses = x + 0.5, known - x + 0.5
        return np.log(hits / misses), 1 / hits + 1 / misses

    def moved(self, total: Any, weight: Any, shift: Any, usual: float) -> tuple[Any, Any]:
        # The rarer outcome is what informs, so it is the other that is scaled.
        hits = total * np.exp(shift * usual)
        return hits, hits + abs(weight - total) * np.exp(shift * (usual - 1))

    def updated(self, x: Any, known: Any, f: Any, tau: Any) -> tuple[Any, Any, Any]:
        share, mean, _ = super().updated(x, known, f, tau)
        return share, mean, (self.slope(mean) / (known / share + 1)) ** 0.5


class Amount(Law):
    """Gamma, with τ its coefficient of variation."""

    link: ClassVar = LINKS[POSITIVE]

    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        shape, ratio = 1 / (tau * tau), (x + TINY) / f
        return shape * (lib.log(shape * ratio) - ratio) - lib.lgamma(shape)

    def log_base(self, x: Any, known: Any) -> Array | float:
        return -np.log(x + (x == 0)) - 1e3 * (x == 0)  # a zero is for a fixed atom

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        shape, ratio = 1 / (tau * tau), (x + TINY) / f
        by_shape = np.log(shape * ratio) + 1 - ratio - special.digamma(shape)
        return shape * (ratio - 1), -2 * shape * by_shape

    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array:
        return special.gammainc(1 / (tau * tau), np.maximum(x, 0) / (f * tau * tau))

    def own(self, x: Any, known: Any) -> tuple[Array, Array | float]:
        return np.log(x + TINY), 1 / (x + (x == 0))

    def slope(self, f: Any) -> Any:
        return f

    def moved(self, total: Any, weight: Any, shift: Any, usual: float) -> tuple[Any, Any]:
        return total * np.exp(shift), weight


class Waiting(Amount):
    """Exponential, whose mean has an inverse gamma prior of mean f and coefficient τ."""

    def log_density(self, lib: Any, x: Any, known: Any, f: Any, tau: Any) -> Any:
        shape = 1 / (tau * tau) + 2
        return lib.log(shape / (scale := (shape - 1) * f)) - (shape + 1) * lib.log1p(x / scale)

    def log_base(self, x: Any, known: Any) -> Array | float:
        return 0.0

    def slopes(self, x: Array, known: Any, f: Array, tau: Array) -> tuple[Array, Array]:
        shape = 1 / (tau * tau) + 2
        ratio = x / ((shape - 1) * f)
        pull = (shape + 1) * ratio / (1 + ratio) - 1
        return pull, -2 * (shape - 2) * (1 / shape - np.log1p(ratio) + pull / (shape - 1))

    def cdf(self, x: Array, known: Any, f: Array, tau: Array) -> Array:
        shape = 1 / (tau * tau) + 2
        return -np.expm1(-shape * np.log1p(np.maximum(x, 0) / ((shape - 1) * f)))

    def noise(self, known: Any, f: Any) -> Any:
        return 1.0

    def updated(self, x: Any, known: Any, f: Any, tau: Any) -> tuple[Any, Any, Any]:
        shape = 1 / (tau * tau) + 2
        return 1 / shape, (mean := f + (x - f) / shape), mean / (shape - 1) ** 0.5


LAWS: dict[type[families.Family], Law] = {
    families.NormalMeans: Location(free=False),
    families.Poisson: Rate(free=False),
    families.Binomial: Probability(free=False),
    families.Exponential: Waiting(free=False),
    families.Normal: Location(free=True),
    families.Cauchy: Heavy(free=True),
    families.NegativeBinomial: Rate(free=True),
    families.Gamma: Amount(free=True),
}
