"""A known noise distribution at an unknown location."""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special
lazy from scipy import stats

from ..data import EPSILON, TINY, Array, Rows, midpoints
from .abilities import Searching
from .base import REAL, Atom, Constraint, Kernel, Law, affinity_of_cells, ranks, remembered
from .composites.product import Product
from .elliptical import EllipticalTranslation
from .numerics import swaps
from .numerics.noise import Noise
from .scales import remoteness

LADDER = np.outer([1, 1 / 4, 1 / 16, 1 / 64], [-1, 1]).ravel()  # of moves, in spreads
HALF = 0.499999  # so that rounding never decides between the two middle rows
SHARES = midpoints(256)
SPECIAL_CASES: dict[str, Law] = {
    "expon": ("gamma", 1.0),
    "erlang": ("gamma",),
    "chi2": ("gamma",),
    "geom": ("nbinom", 1.0),
    "bernoulli": ("binom", 1.0),
}


class Translation(Searching):
    """X = loc + Z, where Z has the given frozen scipy distribution.

    A discrete distribution moves by whole numbers. For several dimensions give a list of
    distributions, one a column, or a `multivariate_normal` or `multivariate_t`.

    >>> from scipy import stats
    >>> Translation(stats.t(4, scale=2))
    Translation(distribution=('t', ('df', 4.0), ('scale', 2.0)))
    """

    distribution: Any  # one of scipy's own as (name, *parameters), so that it can be saved

    fields: ClassVar = ("loc",)
    bounds: ClassVar = (REAL,)
    located: ClassVar = True
    estimated: ClassVar = "loc"

    def __new__(cls, distribution: Any = None) -> Any:
        if isinstance(distribution, list | tuple) and not _is_named(distribution):
            return Product(*map(Translation, distribution))
        if hasattr(distribution, "dim"):
            return EllipticalTranslation.of(distribution)
        return super().__new__(cls)

    def __init__(self, distribution: Any) -> None:
        super().__init__(**{"distribution": _named(distribution)})
        self._noise  # noqa: B018  # a distribution that cannot serve must fail here

    @cached_property
    def _noise(self) -> Noise:
        if not _is_named(self.distribution):
            return Noise(self.distribution)
        name, *parameters = self.distribution
        kind = getattr(stats, name, None)
        if not isinstance(kind, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"scipy has no distribution called {name!r}")
        return Noise(kind(**dict(parameters)))

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self._noise.discrete)

    @property
    def law(self) -> Law:  # type: ignore[override]
        if not _is_named(self.distribution):
            return (id(self.distribution),)
        name, *given = self.distribution
        shapes = [v / (1 + (name == "chi2")) for key, v in given if key not in ("loc", "scale")]
        if (name, shapes) == ("t", [1]):
            name, shapes = "cauchy", []
        return (*SPECIAL_CASES.get(name, (name,)), *shapes, dict(given).get("scale", 1.0))

    def kernel(self, lib: Any, loc: Any) -> Kernel:
        noise = self._noise
        return noise.at(loc) if lib is math else lambda x, known: noise.log_density(x - loc)

    def exact_log_density(self, theta: Array, rows: Rows) -> Array:
        return self._noise.true_log_density(rows.x - theta)

    def cdf(self, theta: Array, x: Array, known: Array | float) -> Array:
        return self._noise.cdf(x - theta)

    def quantile(self, theta: Array, u: Array, known: Array | float) -> Array:
        return theta + self._noise.ppf(u)

    def affinity(self, a: Array, b: Array, known: float) -> Array:
        def tabled(theta: Array, u: Array, known: float) -> Array:
            return theta + self._quantiles[(u * len(SHARES)).astype(int)]

        return affinity_of_cells(self, a, b, known, tabled)

    def spread(self, theta: Array, known: float) -> Array:
        return np.full(theta.shape[:-1], self._noise.spread)

    def centre(self, theta: Array, known: float) -> Array:
        return theta[..., 0] + self._noise.median

    def atom(self, theta: Array) -> Atom:
        loc = float(theta[0])
        return Atom(loc=loc, mean=loc + self._mean) if math.isfinite(self._mean) else Atom(loc=loc)

    def pack(self, **fields: Any) -> Array:
        theta = super().pack(**fields)
        if self.discrete and (theta % 1).any():
            raise ValueError(f"a discrete distribution moves by whole numbers, not {theta[:, 0]}")
        return theta

    def partial(self, **fields: Any) -> Array:
        theta = super().partial(**fields)
        return self.pack(loc=theta)[0] if fields else theta

    def blend(self, theta: Array, shares: Array) -> Array:
        return self._whole(shares @ theta)

    def around(self, theta: Array, z: Array, w: Array, count: Array, known: Any) -> Array:
        points, noise = super().around(theta, z, w, count, known), self._noise
        if not noise.heavy:  # a single row leaves the noise's own shape, turned round
            own = theta + noise.median - noise.ppf(special.ndtr(z))[..., None]
            points = np.where(count[:, None] == 1, own, points)
        return self._whole(points)

    def leeway(self, theta: Array, known: float) -> Array:
        return np.full(theta.shape, self._noise.spread * (not self.discrete))

    def position(self, rows: Rows) -> Array:
        return ranks(rows) if self._noise.heavy else rows.x

    def alone(self, rows: Rows, spread: Array) -> Array:
        return self._whole(rows.x[:, None] - self._noise.median)

    def sums(self, theta: Array, rows: Rows, resp: Array) -> Array:
        """Each atom's count times its move by Fisher scoring, where the density is smooth."""
        return self._scoring(theta, rows.x, resp)[..., None] * (not self._noise.bounded)

    def search(self, theta: Array, rows: Rows, resp: Array) -> Array:
        counts = resp.sum(axis=-1)
        used, loc = counts > 0, theta[..., 0].copy()
        loc[used] = self._maximised(loc[used], rows, resp[used], counts[used])
        if self._noise.bounded or self.discrete:
            loc = self._stepped(theta, loc, rows, resp)
        return (counts * (loc - theta[..., 0]))[..., None]

    def maximise(self, theta: Array, counts: Array, sums: Array, constraint: Constraint) -> Array:
        return self._whole(theta + sums / (counts[..., None] + TINY))

    def log_prior(self, theta: Array, counts: Array, constraint: Constraint) -> Array | float:
        if not self._noise.heavy:
            return 0.0
        return -remoteness(np.abs(theta - theta.mT) / self._noise.spread, counts, constraint.shrink)

    def _maximised(self, loc: Array, rows: Rows, resp: Array, counts: Array) -> Array:
        """EM's move: to the rows' median if that is far off, or by Fisher scoring; never down."""
        noise, order = self._noise, remembered(rows, self, _order)
        best, loc = np.vecdot(resp, noise.log_density(rows.x - loc[:, None])), loc.copy()

        def attempt(atoms: Array, to: Array) -> Array:
            value = np.vecdot(resp[atoms], noise.log_density(rows.x - to[:, None]))
            better = value > best[atoms]
            loc[atoms[better]], best[atoms[better]] = to[better], value[better]
            return ~better

        middle = (resp[:, order].cumsum(axis=1) >= HALF * counts[:, None]).argmax(axis=1)
        to = self._whole(rows.x[order[middle]] - noise.median)
        if len(far := np.flatnonzero(np.abs(to - loc) > 0.5 * noise.spread)):
            attempt(far, to[far])
        if self.discrete or self._edge is not None:
            return loc
        longest = 2 * noise.spread
        move = np.clip(self._scoring(loc[:, None], rows.x, resp) / counts, -longest, longest)
        atoms = np.arange(len(loc))
        for fraction in (1, 0.3, 0.05):
            atoms = atoms[np.abs(fraction * move[atoms]) > 1e-7 * noise.spread]
            if len(atoms):
                atoms = atoms[attempt(atoms, loc[atoms] + fraction * move[atoms])]
        return loc

    def _stepped(self, theta: Array, loc: Array, rows: Rows, resp: Array) -> Array:
        """Try a ladder of moves. In each fit, the one atom that gains most by it takes its best."""
        noise, (fits, atoms) = self._noise, np.nonzero(resp.sum(axis=-1) > 0)
        own, total = resp[fits, atoms], resp.sum(axis=1)[fits]
        to: Array = loc[fits, atoms, None] + self._ladder
        if self._edge is not None:
            to[:, 1:] = self._touching(to[:, 1:], rows, own.sum(axis=1, keepdims=True))
        old = noise.log_density(rows.x - theta[fits, atoms])
        changes = (noise.log_density(rows.x - t) - old for t in to.T[..., None])
        gains = np.column_stack([swaps.gain(own, total, change) for change in changes])
        extra, chosen = np.zeros(loc.shape), loc.copy()
        extra[fits, atoms] = gains.max(axis=1) - gains[:, 0]
        chosen[fits, atoms] = to[np.arange(len(to)), gains.argmax(axis=1)]
        moves = (np.arange(loc.shape[1]) == extra.argmax(axis=1, keepdims=True)) & (extra > 1e-9)
        return np.where(moves, chosen, loc)

    def _touching(self, loc: Array, rows: Rows, counts: Array) -> Array:
        """The locations moved in until the edge nearly meets a row, by half that row's share."""
        edge, sign = self._edge or (0.0, 1)
        order = remembered(rows, self, _order)[::sign]
        x = rows.x[order]
        first = np.searchsorted(sign * x, sign * (loc + edge)).clip(0, len(x) - 1)
        share = np.minimum(rows.w[order[first]] / (2 * counts), 0.25)
        gap = np.interp(share, [0, *SHARES], [0, *np.abs(self._quantiles[::sign] - edge)])
        return x[first] - edge - sign * np.maximum(gap, 8 * EPSILON * np.abs(x[first]))

    def _scoring(self, theta: Array, x: Array, resp: Array) -> Array:
        return -np.vecdot(resp, self._noise.slope(x - theta)) / self._information

    def _whole(self, loc: Array) -> Array:
        return np.round(loc) if self.discrete else loc

    @cached_property
    def _quantiles(self) -> Array:
        return self._noise.ppf(SHARES)

    @cached_property
    def _information(self) -> float:
        fisher = np.square(self._noise.slope(self._quantiles)).mean()
        return max(float(fisher), 0.25 / self._noise.spread**2)

    @cached_property
    def _mean(self) -> float:
        return float(self._noise.distribution.mean())

    @cached_property
    def _ladder(self) -> Array:
        moves = self._whole(LADDER * self._noise.spread)
        return np.concatenate([[0], np.setdiff1d([*moves, *[-1, 1] * self.discrete], 0)])

    @cached_property
    def _edge(self) -> tuple[float, int] | None:
        """An end of the support at which the density jumps, and the direction inward from it."""
        noise = self._noise
        for end, sign in ((noise.low, 1), (noise.high, -1)):
            if math.isfinite(end) and not self.discrete:
                height = noise.log_density(np.array(end + sign * 1e-6 * noise.spread))
                if height + math.log(noise.spread) > -5:
                    return end, sign
        return None


def Uniform(width: float | None = None) -> Translation:
    """Uniform distributions on (loc, loc + width). With free ends they are refused."""
    if width is None:
        raise ValueError(
            "mixtures of uniform distributions with free ends are not identifiable: U(0, 2) is "
            "also ½U(0, 1) + ½U(1, 2), so no amount of data can settle the atoms. With a known "
            "width they are: use Uniform(width=...)"
        )
    if not 0 < width < np.inf:
        raise ValueError(f"the width must be positive and finite, not {width}")
    return Translation(("uniform", ("scale", float(width))))


def _order(rows: Rows) -> Array:
    return rows.x.argsort(kind="stable")


def _is_named(distribution: Any) -> bool:
    return isinstance(distribution, tuple) and any(isinstance(v, str) for v in distribution[:1])


def _named(distribution: Any) -> Any:
    """(name, *parameters) if scipy can make the distribution again from that; otherwise itself."""
    if _is_named(distribution):
        return distribution
    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        if distribution.shapes:
            name, shapes = distribution.name, distribution.shapes
            raise ValueError(f"freeze the distribution with its parameters: {name}({shapes})")
        distribution = distribution()
    if not all(hasattr(distribution, name) for name in ("support", "cdf")):
        raise ValueError(
            "Translation needs a frozen scipy distribution on the line, a list of them, or a "
            f"multivariate_normal or multivariate_t, not a {type(distribution).__name__}"
        )
    if np.size(distribution.support()) != 2:
        raise ValueError("for several columns, give a list of distributions, one a column")
    kind = getattr(distribution, "dist", distribution)
    scipys: Any = getattr(stats, getattr(kind, "name", ""), None)
    if type(kind) is not type(scipys):
        return distribution
    names = [*(kind.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, distribution.args, strict=False)) | distribution.kwds
    if any(np.ndim(value) for value in given.values()):
        return distribution
    return (kind.name, *((name, float(given[name])) for name in names if name in given))
