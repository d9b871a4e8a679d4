"""Estimators that only weigh a list of atoms: a `Finite` family's candidates, or a grid."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from pydantic import Field

from ..data import Array, midpoints
from ..families import Family, Listed, listed_atoms
from ..fitting import Band, least_excess, least_squares, most_likely
from ..inference import scaled
from ..step import Choice, Method, StageData

FEWEST, MOST = 100, 400  # points in the default grid


class Weigher(Method):
    def atoms(self, data: StageData) -> Array:
        """(C, p)"""
        return listed_atoms(data.family, type(self).__name__)

    @abstractmethod
    def weights(self, data: StageData, theta: Array) -> Array:
        """(C,), of which many may be 0."""

    def choose(self, data: StageData) -> Choice:
        self.suit(data.family)
        data = replace(data, batch=True)  # with no limit on the order, use fine cells
        theta = self.atoms(data)
        weights = self.weights(data, theta)
        return data.choice(weights[weights > 0], theta[weights > 0])


class Boes(Weigher):
    """Weights over a `Finite` family, by least squares between Q(G) and the empirical cdf.

    With two candidates it is a weighted mean, over x, of (Hₙ − F₂)/(F₁ − F₂), kept within [0, 1].
    """

    def suit(self, family: Family) -> None:
        listed_atoms(family, "Boes's estimator")

    def weights(self, data: StageData, theta: Array) -> Array:
        band = data.band
        return least_squares((band.cdfs(theta) - band.heights) * np.sqrt(masses(band)))


class Gridded(Weigher):
    points: int | None = Field(default=None, ge=2, le=2000)

    def suit(self, family: Family) -> None:
        if family.scaled:
            name = type(family).__name__
            raise ValueError(
                f"{type(self).__name__} sets no limit on the order, and with a free scale such "
                f"mixtures of {name} have no best fit: list the grid, as "
                f"families.Finite({name}(), ...), or use a family whose scale is known"
            )

    def atoms(self, data: StageData) -> Array:
        family, rows = data.family, data.chart.rows
        if family.ability(Listed):
            return super().atoms(data)
        size = self.points or int(np.clip(4 * data.summary.n**0.5, FEWEST, MOST))
        own = family.alone(rows, np.ones(rows.x.shape))
        told = ~np.isnan(family.position(rows)).reshape(len(rows), -1).any(axis=1)
        own = np.unique(own[told] if told.any() else np.nan_to_num(own), axis=0)
        if own.shape[1] > 1 or not family.leeway(own, data.known).any():
            return own[np.unique(np.linspace(0, len(own) - 1, size).round().astype(int))]
        # Half are evenly spaced. Half follow the rows, so that one far row cannot thin the grid.
        follow = np.quantile(own, midpoints(size // 2))
        return np.union1d(np.linspace(own.min(), own.max(), size - size // 2), follow)[:, None]


class DeelyKruse(Gridded):
    """The weights that minimise ‖Q(G) − Hₙ‖, from Deely and Kruse's linear program.

    The atoms are a `Finite` family's candidates, or else a grid of `points` over the rows' range.
    By default it has 4√n of them, from 100 to 400.
    """

    def weights(self, data: StageData, theta: Array) -> Array:
        band = data.band
        return least_excess(band.signs * (band.cdfs(theta) - band.heights))


class NPMLE(Gridded):
    """Kiefer and Wolfowitz's nonparametric maximum likelihood, on the grid of `DeelyKruse`."""

    def weights(self, data: StageData, theta: Array) -> Array:
        return most_likely(scaled(data.problem.log_likelihoods(theta)[0])[0], data.problem.rows.w)


def masses(band: Band) -> Array:
    """The share of the rows that each of the band's points stands for."""
    parts = np.split(band.heights, np.cumsum([len(points) for _, points in band.views])[:-1])
    shares = [np.tile(np.diff(part[len(part) // 2 :], prepend=0).clip(0), 2) for part in parts]
    return np.concatenate(shares) / (2 * len(parts))
